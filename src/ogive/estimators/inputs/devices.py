"""Estimators on a GPU: the choice of device, and the arguments, predictions and attributes on it."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import logit
from sklearn import get_config

from ogive.backends.array_api import (
    Device,
    DeviceArray,
    DeviceMatrix,
    copy_to_host,
    get_device,
    get_row_loss,
    is_foreign_array,
    is_in_host_memory,
    resolve_device,
)
from ogive.encoders import encode_labels
from ogive.errors import InputError
from ogive.estimators.inputs import targets
from ogive.families import Family

_ARRAYS_PER_PREDICTION = 5  # That a block holds at once, each of one float64 for each row and class.


def get_input_device(X: Any) -> Device | None:
    """Return the device of X, or None if X counts as NumPy input, as a CPU tensor does without dispatch."""
    if is_foreign_array(X) and (not is_in_host_memory(X) or get_config()["array_api_dispatch"]):
        return get_device(X)
    return None


def is_device_involved(estimator: Any, X: Any) -> bool:
    """Return whether the estimator has a device path, and X or its coefficients are not NumPy's arrays."""
    is_foreign = is_foreign_array(X) or is_foreign_array(vars(estimator).get("coef_"))
    return is_foreign and hasattr(estimator, "device")


def select_device(estimator: Any, X: Any) -> Device | None:
    """Return the device to fit on, or None for the CPU backend."""
    if not hasattr(estimator, "device"):
        if is_foreign_array(X) and not is_in_host_memory(X):
            raise InputError(f"{type(estimator).__name__} cannot run on {X.device}: copy X to the CPU.")
        return None
    if estimator.device is None:
        return get_input_device(X)
    if (name := str(estimator.device)) == "cpu":
        return None
    if sp.issparse(X):
        raise InputError(f'Sparse X cannot be fitted with device={name!r}: use X.toarray(), or device="cpu".')
    return resolve_device(name, X)


def wrap_matrix(X: DeviceArray, device: Device) -> DeviceMatrix:
    """Check the shape and dtype of X, and wrap it. It is copied only if it is not on `device`."""
    if "sparse" in str(getattr(X, "layout", "")):
        raise InputError("Sparse X cannot be used on a device: use X.to_dense(), or a SciPy sparse matrix.")
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"X must have two dimensions and some values, but its shape is {tuple(X.shape)}.")
    if get_device(X).xp.isdtype(X.dtype, "complex floating"):
        raise InputError("Complex data not supported in X.")
    if "float64" not in device.xp.__array_namespace_info__().dtypes(device=device.handle):
        raise InputError(f'The device {device.handle} has no float64, which a fit needs: set device="cpu".')
    with device.activate(DeviceMatrix(X).required_bytes):
        return DeviceMatrix(device.upload(X))


def encode_device_labels(y: Any, row_count: int, device: Device) -> tuple[np.ndarray, DeviceArray]:
    """Return the classes, and each row's class index on `device`. Two integer labels are encoded there."""
    xp = device.xp
    if is_foreign_array(y) and tuple(y.shape) == (row_count,):
        labels = device.upload(y)
        if labels.dtype == xp.bool or xp.isdtype(labels.dtype, ("signed integer", "real floating")):
            numbers = xp.astype(labels, xp.uint8) if labels.dtype == xp.bool else labels
            low, high = xp.min(numbers), xp.max(numbers)
            if bool(xp.all((numbers == low) | (numbers == high))):
                found = copy_to_host(xp.astype(xp.stack([low, high]), labels.dtype))
                return encode_labels(found)[0], xp.astype(numbers == high, xp.float64)
    classes, codes = encode_labels(targets.validate_labels(y, row_count))
    return classes, device.upload(codes)


def validate_on_device(
    values: Any, shape: tuple[int, ...], min_value: float, device: Device, validate: Callable[[Any], Any]
) -> DeviceArray | None:
    """Return weights or offsets on `device`. Only unusual ones go to the host, for `validate` to judge."""
    if values is None:
        return None
    if is_foreign_array(values) and tuple(values.shape) == shape:
        array = device.upload(values, device.xp.float64)
        if min_value <= float(device.xp.min(array)) and float(device.xp.max(array)) < np.inf:
            return array
    return device.upload(validate(values))


def validate_device_offset(offset: Any, row_count: int, family: Family, device: Device) -> DeviceArray | None:
    """Return the offset on `device`, in the shape of the linear predictor."""
    shape = (row_count,) if family.predictor_count == 1 else (row_count, family.predictor_count)
    values = validate_on_device(
        offset, shape, np.finfo(float).min, device, lambda v: targets.validate_offset(v, row_count, family)
    )
    return values if values is None or values.ndim == 2 else values[:, None]


def check_finite_on_device(X: DeviceMatrix) -> None:
    """Raise on the first NaN or infinity. This scans X, so call it only after a non-finite result."""
    for rows, block in X.iter_blocks(2 * X.shape[1]):
        if not bool(X.xp.all(X.xp.isfinite(block))):
            values = copy_to_host(block)
            row, column = np.argwhere(~np.isfinite(values))[0]
            kind = "NaN" if np.isnan(values[row, column]) else "infinity"
            raise InputError(f"Input X contains {kind}, first in row {rows.start + row}.") from None


def move_fitted_arrays(estimator: Any, X: Any, y: Any) -> None:
    """Move the fitted attributes to the device of X and, as in scikit-learn, `classes_` to that of y."""
    if (device := get_input_device(X)) is None:
        return
    for name, value in vars(estimator).items():
        if name.endswith("_") and isinstance(value, np.ndarray) and name != "classes_":
            setattr(estimator, name, device.upload(value))
    if is_foreign_array(y):
        estimator.classes_ = get_device(y).upload(estimator.classes_)


def copy_estimator_to_host[E](estimator: E) -> E:
    """Return `estimator`, or a copy of it with NumPy attributes if they are on a device."""
    if not is_foreign_array(vars(estimator).get("coef_")):
        return estimator
    host_copy = copy.copy(estimator)
    vars(host_copy).update({name: copy_to_host(value) for name, value in vars(estimator).items()})
    return host_copy


def check_same_namespace(estimator: Any, method: str, X: Any) -> None:
    """Under dispatch, require X to be the kind of array that the fit had, as scikit-learn does."""
    is_required = is_foreign_array(estimator.coef_) and get_config()["array_api_dispatch"]
    if is_required and get_input_device(X) != get_device(estimator.coef_):
        raise InputError(
            f"Inputs passed to {type(estimator).__name__}.{method}() must use the same namespace and "
            f"device as those passed to fit(), which were on {estimator.coef_.device}."
        )


def predict_on_device(estimator: Any, method: str, X: DeviceArray, offset: Any) -> Any:
    """Run a prediction method of a fitted estimator on the device of X, one block of rows at a time."""
    device, family = get_device(X), estimator._family
    xp, matrix, row_loss = device.xp, wrap_matrix(X, device), get_row_loss(family, device.xp)
    if estimator._categories or matrix.shape[1] != estimator.n_features_in_:
        expected = "a data frame" if estimator._categories else f"{estimator.n_features_in_} features"
        raise InputError(
            f"X has {matrix.shape[1]} features, but {type(estimator).__name__} is expecting {expected}."
        )
    estimator._check_threshold(family.class_count)

    def select_class(predictor: DeviceArray) -> DeviceArray:
        if family.predictor_count > 1:
            return xp.argmax(predictor, axis=1)
        return xp.astype(predictor[:, 0] > float(logit(estimator.threshold)), xp.int64)

    transform = {
        "decision_function": lambda predictor: predictor[:, 0] if family.predictor_count == 1 else predictor,
        "predict_proba": row_loss.compute_probabilities,
        "predict_log_proba": row_loss.compute_log_probabilities,
        "predict": select_class,
    }[method]
    output = None
    output_bytes = 8 * matrix.shape[0] * (1 if method == "predict" else family.class_count)
    with device.activate(matrix.required_bytes + output_bytes):
        slopes = device.upload(
            estimator.coef_ if is_foreign_array(estimator.coef_) else estimator._get_dense_coef(), xp.float64
        ).T
        intercepts = device.upload(estimator.intercept_, xp.float64)
        offset = validate_device_offset(offset, matrix.shape[0], family, device)
        for rows, block in matrix.iter_blocks(8 * _ARRAYS_PER_PREDICTION * family.class_count):
            predictor = block @ slopes + (intercepts if offset is None else intercepts + offset[rows, :])
            if not bool(xp.all(xp.isfinite(predictor))):
                check_finite_on_device(matrix)
                raise InputError("X has values so large that the linear predictor overflows.")
            values = transform(predictor)
            if output is None:
                output = xp.empty(
                    (matrix.shape[0], *values.shape[1:]), dtype=values.dtype, device=device.handle
                )
            output[rows, ...] = values
        if method != "predict":
            return output
        classes = copy_to_host(estimator.classes_)
        return (
            xp.take(device.upload(classes), output)
            if classes.dtype.kind in "biuf"
            else classes[copy_to_host(output)]
        )
