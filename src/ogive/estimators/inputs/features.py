"""Validation and conversion of X. Float arrays pass through without a scan or a copy."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_array, validate_data

from ogive.backends import as_design_matrix, build_design_matrix, cast_to_float
from ogive.errors import InputError
from ogive.estimators.inputs.frames import (
    CategoricalColumn,
    convert_numeric_frame,
    convert_record_batch,
    drop_columns,
)
from ogive.linalg import DesignMatrix

_FLOAT_DTYPES = (np.dtype(np.float64), np.dtype(np.float32))
_NUMERIC_DTYPES = (*_FLOAT_DTYPES, *map(np.dtype, "?" + np.typecodes["AllInteger"]))


@contextmanager
def translate_value_errors() -> Iterator[None]:
    """Raise the validation errors of scikit-learn as `InputError`."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from error


def is_float_matrix(X: Any) -> bool:
    """Test whether X can skip scikit-learn's validation, which takes longer than a small fit."""
    is_array = type(X) in (np.ndarray, np.memmap) or (sp.issparse(X) and X.format == "csr")
    return is_array and X.ndim == 2 and X.dtype in _FLOAT_DTYPES and 0 not in X.shape


def is_dask_collection(X: Any) -> bool:
    """Test whether X is a Dask array or DataFrame, without importing Dask."""
    return hasattr(X, "__dask_graph__")


def check_columns(estimator: Any, X: Any, reset: bool) -> None:
    """Record the count and names of the columns of X on the estimator, or compare them with that record."""
    if reset and is_float_matrix(X) and "feature_names_in_" not in vars(estimator):
        estimator.n_features_in_ = X.shape[1]
    elif reset or not _matches_unlabelled_fit(estimator, X):
        with translate_value_errors():
            validate_data(estimator, X, reset=reset, skip_check_array=True)


def _matches_unlabelled_fit(estimator: Any, X: Any) -> bool:
    is_unlabelled = "feature_names_in_" not in vars(estimator) and not estimator._categories
    return is_unlabelled and is_float_matrix(X) and X.shape[1] == vars(estimator).get("n_features_in_")


def extract_numeric_columns(X: Any, categories: list[CategoricalColumn]) -> Any:
    """Return the numeric columns of X as a float array or CSR matrix, which may contain NaN."""
    if categories:
        X = drop_columns(X, [category.index for category in categories])
        if X.shape[1] == 0:
            return X
    if is_float_matrix(X) or is_float_matrix(X := convert_numeric_frame(X)):
        return X
    try:
        numeric = check_array(
            X, accept_sparse="csr", dtype=_NUMERIC_DTYPES, ensure_all_finite=False, input_name="X"
        )
    except ValueError as error:
        is_text = str(error).startswith("could not convert string")
        hint = ". Give text columns the dtype category (in polars, Enum), or use ogive.fit." * is_text
        raise InputError(f"{error}{hint}") from error
    return cast_to_float(numeric)


def validate_prediction_input(estimator: Any, X: Any) -> tuple[Any, Any]:
    """Compare the columns of X with those of the fit, and return X and its numeric columns."""
    if _matches_unlabelled_fit(estimator, X):
        return X, X
    X = convert_record_batch(X)
    if len(getattr(X, "shape", ())) != 2:  # a list, or an array that the conversion rejects
        X = extract_numeric_columns(X, estimator._categories)
    check_columns(estimator, X, reset=False)
    return X, extract_numeric_columns(X, estimator._categories)


def encode_columns(numeric: Any, X: Any, categories: list[CategoricalColumn]) -> DesignMatrix:
    """Build the design matrix: the numeric columns, then an indicator for each level of each category."""
    if not categories:
        return as_design_matrix(numeric)
    level_counts = [category.term_count for category in categories]
    codes = np.column_stack([category.encode(X) - category.drop_first for category in categories])
    codes[codes == level_counts] = -1  # An unseen level has no indicator.
    return build_design_matrix(numeric if numeric.shape[1] else None, codes=codes, level_counts=level_counts)


def get_term_columns(column_count: int, categories: list[CategoricalColumn]) -> np.ndarray:
    """Return the index of the column of X that each term comes from."""
    indices = np.array([category.index for category in categories], np.intp)
    term_counts = np.array([category.term_count for category in categories], np.intp)
    return np.concatenate([np.delete(np.arange(column_count), indices), indices.repeat(term_counts)])


def check_finite(numeric: Any) -> None:
    """Raise on the first NaN or infinity. This scans X, so call it only after a non-finite result."""
    values = numeric.data if sp.issparse(numeric) else numeric
    is_finite = np.isfinite(values)
    if is_finite.all():
        return
    first = np.unravel_index(is_finite.argmin(), is_finite.shape)
    row = np.searchsorted(numeric.indptr, first[0], "right") - 1 if sp.issparse(numeric) else first[0]
    kind = "NaN" if np.isnan(values[first]) else "infinity"
    raise InputError(f"Input X contains {kind}, first in row {row}.") from None
