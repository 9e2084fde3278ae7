"""The targets and weights of each label's model."""

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp

from ogive.encoders import encode_labels
from ogive.errors import InputError, OgiveWarning
from ogive.estimators.inputs import (
    check_class_count,
    check_length,
    resolve_class_weight,
    validate_labels,
    validate_sample_weight,
)


class LabelSet:
    """`y` as a sparse column of indicators for each model, with the sample and class weights."""

    def __init__(self, y: Any, row_count: int, sample_weight: Any, class_weight: Any) -> None:
        self.classes, self._indicators, self.is_matrix = _encode_indicators(y, row_count)
        weights = validate_sample_weight(sample_weight, row_count)
        self._weights = np.ones(row_count) if weights is None else weights
        self.positive_weights = self._indicators.T @ self._weights
        counts = self._indicators.T @ (self._weights > 0).astype(np.intp)
        is_always_present = counts == np.count_nonzero(self._weights)
        negative_weights = np.where(is_always_present, 0, self._weights.sum() - self.positive_weights)

        self._class_factors = np.ones((len(counts), 2))
        require_two = len(counts) == 1 and not self.is_matrix
        for index, sums in enumerate(np.column_stack([negative_weights, self.positive_weights])):
            if (factors := resolve_class_weight(class_weight, np.arange(2), sums, require_two)) is not None:
                self._class_factors[index] = factors
        if len(constant := np.flatnonzero((counts == 0) | is_always_present)):
            warnings.warn(
                f"{len(constant)} of the labels in y, the first at index {constant[0]}, are in "
                "every training row or in none, so their models predict a constant.",
                OgiveWarning,
                stacklevel=3,
            )

    def get_columns(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """See `LabelSource`."""
        Y, factors = self._indicators[:, indices].toarray(order="C"), self._class_factors[indices]
        return Y, np.where(Y, factors[:, 1], factors[:, 0]) * self._weights[:, None]


def _encode_indicators(y: Any, row_count: int) -> tuple[np.ndarray, sp.csc_array, bool]:
    """Return the classes, the indicators, and whether `y` is a matrix of labels."""
    values = y if y is None or sp.issparse(y) else np.asarray(y)
    if values is not None and values.ndim == 2:
        stored = sp.csr_array(values).data if sp.issparse(values) else values
        if values.shape[1] and ((stored == 0) | (stored == 1)).all():
            check_length(np.empty(values.shape[0]), row_count, "y")
            return np.arange(values.shape[1]), sp.csc_array(values != 0).astype(np.uint8), True
        if values.shape[1] != 1 or sp.issparse(values):
            raise InputError("A two-dimensional y must hold only 0 and 1, with a column for each label.")
    classes, codes = encode_labels(validate_labels(values, row_count), None)
    check_class_count(classes)
    indicators = sp.eye_array(len(classes), dtype=np.uint8, format="csr")[codes.astype(np.intp)].tocsc()
    return classes, indicators[:, 1:] if len(classes) == 2 else indicators, False
