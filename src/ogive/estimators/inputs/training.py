"""Conversion of the arguments of `fit` to a `Dataset`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ogive.backends.array_api import Device, DeviceMatrix, copy_to_host, is_foreign_array
from ogive.data import DevicePartition, Partition, apply_class_weights
from ogive.encoders import encode_labels
from ogive.errors import InputError
from ogive.estimators.inputs import devices, targets
from ogive.estimators.inputs.features import (
    check_columns,
    check_finite,
    encode_columns,
    extract_numeric_columns,
)
from ogive.estimators.inputs.frames import CategoricalColumn, convert_record_batch, find_categorical_columns
from ogive.families import get_family


@dataclass
class TrainingSet:
    """The encoded training rows, and the metadata of their encoding."""

    data: Partition  # with sample weights but without class weights
    classes: np.ndarray
    categories: list[CategoricalColumn]
    class_weight: np.ndarray | None

    def apply_class_weights(self) -> Partition:
        """Return the rows as the objective weights them."""
        data = self.data if self.class_weight is None else self.copy_vectors_to_host()
        return data.map_partitions(apply_class_weights, self.class_weight)

    def copy_vectors_to_host(self) -> Partition:
        """Return `data` with its labels, weights and offset as NumPy arrays, wherever X is."""
        return self.data.copy_vectors_to_host() if isinstance(self.data, DevicePartition) else self.data

    @contextmanager
    def locate_non_finite_values(self) -> Iterator[None]:
        """Scan X for NaN and infinity only if the optimiser, which detects them at no cost, has failed."""
        try:
            yield
        except InputError:
            if isinstance(self.data.X, DeviceMatrix):
                devices.check_finite_on_device(self.data.X)
                raise
            for block in self.data.X.to_blocks():
                if block is not None:
                    check_finite(block)
            raise


def build_training_set(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    offset: Any = None,
    *,
    drop_first: bool = False,
    classes: np.ndarray | None = None,
    reset: bool = True,
) -> TrainingSet:
    """Validate and encode the arguments of `fit`.

    With `drop_first`, the first level of each category has no coefficient. If `classes` is given, y may lack
    some of them. Unless `reset`, X must have the columns that the estimator was fitted on.
    """
    device = devices.select_device(estimator, X) if reset else None
    if device and is_foreign_array(X):
        return _build_on_device(estimator, X, y, sample_weight, offset, device)
    X, numeric, categories = validate_features(estimator, X, sample_weight, drop_first, reset)
    row_count = numeric.shape[0]

    require_two = classes is None
    classes, codes = encode_labels(targets.validate_labels(y, row_count), classes)
    targets.check_class_count(classes)
    family = get_family(len(classes))
    weights, class_weight = targets.validate_sample_weight(sample_weight, row_count), None
    if weights is not None or estimator.class_weight is not None:
        weight_sums = family.sum_class_weights(codes, weights)
        class_weight = targets.resolve_class_weight(estimator.class_weight, classes, weight_sums, require_two)
    offset = targets.validate_offset(offset, row_count, family)
    data = Partition(encode_columns(numeric, X, categories), codes, weights, offset, family)
    data = DevicePartition.upload(data, device) if device else data
    return TrainingSet(data, classes, categories, class_weight)


def validate_features(
    estimator: Any, X: Any, sample_weight: Any, drop_first: bool = False, reset: bool = True
) -> tuple[Any, Any, list[CategoricalColumn]]:
    """Return X on the host, its numeric columns and its categories. See `build_training_set`."""
    X = convert_record_batch(copy_to_host(X))
    categories = [] if reset else estimator._categories
    if reset and (indices := find_categorical_columns(X)):
        weights = targets.validate_sample_weight(sample_weight, len(X))
        categories = [CategoricalColumn.fit(X, index, weights, drop_first) for index in indices]
    numeric = extract_numeric_columns(X, categories)
    check_columns(estimator, X, reset)
    if not numeric.shape[0]:
        raise InputError("X has no rows.")
    return X, numeric, categories


def _build_on_device(
    estimator: Any, X: Any, y: Any, sample_weight: Any, offset: Any, device: Device
) -> TrainingSet:
    """`build_training_set` for an X of the device's library. Valid arguments are not copied to the host."""
    matrix = devices.wrap_matrix(X, device)
    check_columns(estimator, X, reset=True)
    row_count, class_weight = matrix.shape[0], None
    with matrix.activate_device():
        classes, codes = devices.encode_device_labels(y, row_count, device)
        targets.check_class_count(classes)
        family = get_family(len(classes))
        validate = partial(targets.validate_sample_weight, row_count=row_count)
        weights = devices.validate_on_device(sample_weight, (row_count,), 0, device, validate)
        offset = devices.validate_device_offset(offset, row_count, family, device)
    data = DevicePartition(matrix, codes, weights, offset, family)
    if weights is not None or estimator.class_weight is not None:
        class_weight = targets.resolve_class_weight(estimator.class_weight, classes, data.sum_class_weights())
    return TrainingSet(data, classes, [], class_weight)
