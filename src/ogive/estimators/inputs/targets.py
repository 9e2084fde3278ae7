"""Validation of the labels, weights and offsets. The messages are those that scikit-learn's checks expect."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from ogive.backends.array_api import copy_to_host
from ogive.errors import InputError
from ogive.families import Family


def check_length(values: np.ndarray, row_count: int, name: str) -> None:
    """Raise unless there is one value for each row of X."""
    if len(values) != row_count:
        raise InputError(
            f"Found input variables with inconsistent numbers of samples: X has {row_count} and {name} has "
            f"{len(values)}."
        )


def validate_labels(y: Any, row_count: int) -> np.ndarray:
    """Return y as a vector."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    labels = np.asarray(copy_to_host(y))
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = column_or_1d(labels, warn=True)
    if labels.ndim != 1:
        raise InputError(f"y should be a 1d array, got an array of shape {labels.shape} instead.")
    check_length(labels, row_count, "y")
    return labels


def check_class_count(classes: np.ndarray) -> None:
    """Raise if there is only one class."""
    if len(classes) < 2:
        raise InputError(f"A fit needs at least 2 classes, but y has only one class: {classes.item(0)!r}.")


def validate_floats(values: Any, name: str) -> np.ndarray:
    """Return the values as a finite float64 array."""
    try:
        floats = np.asarray(copy_to_host(values), dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers.") from error
    if not np.isfinite(floats).all():
        raise InputError(f"Input {name} contains NaN or infinity.")
    return floats


def validate_sample_weight(sample_weight: Any, row_count: int) -> np.ndarray | None:
    """Return one weight for each row, or None if none was given."""
    if sample_weight is None:
        return None
    weights = validate_floats(sample_weight, "sample_weight")
    if weights.ndim == 0:
        weights = np.full(row_count, weights)
    if weights.ndim != 1:
        raise InputError(f"sample_weight must be a 1d array, not one of shape {weights.shape}.")
    check_length(weights, row_count, "sample_weight")
    if weights.min(initial=0) < 0:
        raise InputError(f"Negative values in sample_weight: row {weights.argmin()} has {weights.min():g}.")
    return weights


def validate_offset(offset: Any, row_count: int, family: Family) -> np.ndarray | None:
    """Return the offset in the shape of the linear predictor, or None if none was given."""
    if offset is None:
        return None
    values, width = np.atleast_1d(validate_floats(offset, "offset")), family.predictor_count
    check_length(values, row_count, "offset")
    expected = (row_count,) if width == 1 else (row_count, width)
    if values.shape not in (expected, (row_count, width)):
        raise InputError(f"offset must have shape {expected} for these classes, not {values.shape}.")
    return values.reshape(row_count, width)


def resolve_class_weight(
    class_weight: Any, classes: np.ndarray, weight_sums: np.ndarray, require_two: bool = True
) -> np.ndarray | None:
    """Return the weight of each class under scikit-learn's rules, given its sum of sample weights."""
    labels = classes.tolist()
    if class_weight is None:
        factors = None
    elif isinstance(class_weight, str) and class_weight == "balanced":
        factors = np.divide(weight_sums.mean(), weight_sums, out=np.ones(len(labels)), where=weight_sums > 0)
    elif isinstance(class_weight, dict) and all(isinstance(value, Real) for value in class_weight.values()):
        unknown = [label for label in class_weight if label not in labels]
        # A fold may lack a class, so an unknown key is an error only if some class has no key.
        if unknown and not all(label in class_weight for label in labels):
            raise InputError(f"class_weight names {unknown[0]!r}, which is not among the classes {labels}.")
        factors = validate_floats([class_weight.get(label, 1.0) for label in labels], "class_weight")
        if factors.min() < 0:
            raise InputError("Negative values in class_weight.")
    else:
        raise InputError(f"class_weight must be 'balanced' or a dict of numbers, not {class_weight!r}.")
    weight_sums = weight_sums if factors is None else weight_sums * factors
    if not weight_sums.any():
        raise InputError("Every row's weight is zero.")
    if require_two and np.count_nonzero(weight_sums) < 2:
        name = labels[weight_sums.argmax()]
        raise InputError(f"A fit needs at least 2 classes, but only one class has any weight: {name!r}.")
    return factors
