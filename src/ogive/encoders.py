"""The label encoder and the categorical encoder that tables and estimators share.

This module needs only NumPy, so that fitting an array never imports polars.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ogive.errors import InputError

_MAX_BINCOUNT_LABEL = 1 << 16


class LabelEncoder:
    """Maps labels to their indices among known ones. An unknown label gets `len(labels)`."""

    def __init__(self, labels: Iterable[Any]) -> None:
        self.indices = {label: index for index, label in enumerate(labels)}
        self.unknown_index = len(self.indices)

    def encode(self, labels: Sequence[Any]) -> np.ndarray:
        """The index of each label. Callers pass a column's distinct values, not its rows."""
        return np.array([self.indices.get(label, self.unknown_index) for label in labels], dtype=np.int32)


@dataclass(frozen=True)
class CategoricalEncoder:
    """The levels of one column, with their weighted relative frequencies in training.

    The level "" or None stands for a missing value. An unseen level is encoded as the mean of the
    known ones, with `level_frequencies` as weights.
    """

    column: str
    levels: list[Any]
    level_frequencies: list[float]
    baseline: Any
    """The reference level."""

    @classmethod
    def from_weights(cls, column: str, level_weights: Mapping[Any, float]) -> Self:
        """Keep the levels of positive weight, in the order given. The first is the reference level."""
        levels = [level for level, weight in level_weights.items() if weight > 0]
        total = sum(level_weights.values())
        return cls(column, levels, [float(level_weights[level] / total) for level in levels], levels[0])

    @cached_property
    def label_encoder(self) -> LabelEncoder:
        """Maps labels to indices into `levels`."""
        return LabelEncoder(self.levels)

    @property
    def names(self) -> list[str]:
        """The term name of each level, such as `island[Dream]`."""
        missing_name = "(blank)" if "missing" in self.levels else "missing"
        return [f"{self.column}[{missing_name if level in ('', None) else level}]" for level in self.levels]


def encode_labels(labels: np.ndarray, classes: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The classes (sorted, unless they are given) and each row's class index as float64."""
    try:  # The first two methods need no sort.
        found, codes = _factorize_binary(labels) or _factorize_small_integers(labels) or _factorize(labels)
    except TypeError as error:
        raise InputError("y has missing values, or mixes text with numbers.") from error
    if found.dtype.kind not in "biuUS":
        for label in found.tolist():
            _validate_label(label)
    if classes is None or np.array_equal(found, classes):
        return found if classes is None else classes, codes
    indices = LabelEncoder(classes.tolist()).encode(found.tolist())
    if unknown := found[indices == len(classes)].tolist():
        raise InputError(f"y holds {unknown[0]!r}, which is not among the classes {classes.tolist()}.")
    return classes, indices.astype(np.float64)[codes.astype(np.intp)]


def _factorize_binary(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    differs = labels != labels[0]
    other_index = differs.argmax()
    if not other_index:
        return None
    is_other = labels == labels[other_index]
    if np.count_nonzero(is_other) != np.count_nonzero(differs):
        return None
    if labels[0] < labels[other_index]:
        return labels[[0, other_index]], is_other.astype(np.float64)
    return labels[[other_index, 0]], (~is_other).astype(np.float64)


def _factorize_small_integers(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    if labels.dtype.kind not in "iu" or labels.min() < 0 or labels.max() > _MAX_BINCOUNT_LABEL:
        return None
    is_present = np.bincount(labels.astype(np.intp, copy=False)) > 0
    codes = labels.astype(np.float64) if is_present.all() else (np.cumsum(is_present) - 1.0)[labels]
    return np.flatnonzero(is_present).astype(labels.dtype), codes


def _factorize(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if labels.dtype != object:
        classes = np.unique(labels)
        return classes, np.searchsorted(classes, labels).astype(np.float64)
    indices = LabelEncoder(sorted(set(labels))).indices
    return np.array(list(indices), object), np.fromiter(map(indices.get, labels), np.float64, len(labels))


def _validate_label(label: object) -> None:
    """Reject what cannot be a class, in the words that scikit-learn's estimator checks expect."""
    if label is None or label != label:
        raise InputError("Input y contains NaN.")
    if isinstance(label, complex):
        raise InputError("Complex data not supported as class labels.")
    if isinstance(label, float) and not label.is_integer():
        if np.isinf(label):
            raise InputError("Input y contains infinity.")
        raise InputError(f"Unknown label type: continuous. y must hold classes, and it holds {label}.")
