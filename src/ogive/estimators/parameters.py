"""Validation of the estimators' parameters, and their translation to the arguments of `Penalty`."""

import sys
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from numbers import Integral, Real
from typing import Any

import numpy as np

from ogive.backends import get_thread_count, limit_threads
from ogive.errors import InputError, OgiveWarning
from ogive.estimators.inputs import get_term_columns
from ogive.families import LINKS

type Constraint = tuple[str, Callable[[Any], Any]]
"""A description of the valid values, and a predicate."""

SOLVERS = ("auto", "lbfgs", "liblinear", "sag", "saga")
NEWTON_SOLVERS = ("newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky")
# The abstract classes come last, because they are slow to test.
_REAL: Any = float, int, Real
_INTEGER: Any = int, Integral


def _build_choice(*choices: str | None) -> Constraint:
    listed = ", ".join(repr(choice) for choice in choices if choice != "deprecated")
    return f"one of {listed}", lambda v: (v is None or isinstance(v, str)) and v in choices


_BOOLEAN: Constraint = ("True or False", lambda v: isinstance(v, (bool, np.bool_)))
_COUNT: Constraint = ("None or an integer of at least 1", lambda v: v is None or is_count(v))
CONSTRAINTS: dict[str, Constraint] = {
    "C": ("a number above 0", lambda v: isinstance(v, _REAL) and v > 0),
    "alpha": ("a finite number of at least 0", lambda v: isinstance(v, _REAL) and 0 <= v < np.inf),
    "l1_ratio": ("a number from 0 to 1", lambda v: v is None or (isinstance(v, _REAL) and 0 <= v <= 1)),
    "threshold": ("a number from 0 to 1", lambda v: isinstance(v, _REAL) and 0 <= v <= 1),
    "tol": ("a number of at least 0", lambda v: isinstance(v, _REAL) and v >= 0),
    "max_iter": ("an integer of at least 0", lambda v: isinstance(v, _INTEGER) and v >= 0),
    "n_jobs": ("None or an integer other than 0", lambda v: v is None or (isinstance(v, _INTEGER) and v)),
    "scoring": ("a name, a callable or None", lambda v: v is None or isinstance(v, str) or callable(v)),
    "penalty": _build_choice("deprecated", "l1", "l2", "elasticnet", None),
    "link": _build_choice(*LINKS),
    "solver": _build_choice(*SOLVERS, *NEWTON_SOLVERS),
    "learning_rate": ("None or above 0", lambda v: v is None or (isinstance(v, _REAL) and 0 < v < np.inf)),
    "momentum": ("a number from 0 to below 1", lambda v: isinstance(v, _REAL) and 0 <= v < 1),
    **dict.fromkeys(["batch_size", "epochs"], _COUNT),
    **dict.fromkeys(["fit_intercept", "warm_start", "dual", "refit", "use_legacy_attributes"], _BOOLEAN),
    **dict.fromkeys(["standardize", "shuffle"], _BOOLEAN),
}
_COLUMN_PARAMETERS: dict[str, tuple[str, float, Constraint]] = {
    "factors": ("penalty_factors", 1.0, ("finite and not negative", lambda v: (v >= 0) & (v < np.inf))),
    "lower": ("lower_bounds", -np.inf, ("numbers or -inf", lambda v: v < np.inf)),
    "upper": ("upper_bounds", np.inf, ("numbers or inf", lambda v: v > -np.inf)),
}
"""By keyword of `Penalty.elastic`: the estimator's parameter, a column's default, and the constraint."""


def check_parameter(name: str, value: Any) -> None:
    """Raise if a value violates the constraint for its name."""
    expected, is_valid = CONSTRAINTS[name]
    if not is_valid(value):
        raise InputError(f"The '{name}' parameter must be {expected}. Got {value!r} instead.")


def check_parameters(estimator: Any) -> None:
    """Raise on the first parameter of the estimator that violates its constraint."""
    for name, value in vars(estimator).items():
        if name in CONSTRAINTS:
            check_parameter(name, value)


def warn_no_effect(name: str, value: Any, reason: str) -> None:
    """Warn of a parameter that scikit-learn code may pass but that the fit does not honour."""
    warnings.warn(f"{name}={value!r} has no effect: {reason}.", OgiveWarning, stacklevel=4)


def limit_jobs(n_jobs: int | None) -> AbstractContextManager:
    """Apply `n_jobs`. As in joblib, -1 means all threads and -2 all but one."""
    if n_jobs is None:
        return nullcontext()
    return limit_threads(n_jobs if n_jobs > 0 else max(1, get_thread_count(sys.maxsize) + 1 + n_jobs))


def resolve_l1_ratio(penalty: str | None, l1_ratio: float | None) -> float:
    """Return the effective l1_ratio, which scikit-learn's older parameter `penalty` overrides."""
    if penalty == "elasticnet" and l1_ratio is None:
        raise InputError("l1_ratio must be specified when penalty is elasticnet.")
    if penalty in ("deprecated", "elasticnet"):
        return float(l1_ratio or 0)
    ratio = float(penalty == "l1")
    if l1_ratio and l1_ratio != ratio:
        warn_no_effect("l1_ratio", l1_ratio, f"penalty={penalty!r} overrides it")
    return ratio


def invert_strength(strength: Any) -> Any:
    """Convert alpha to C, or C to alpha. An alpha of 0 is an infinite C."""
    with np.errstate(divide="ignore", over="ignore"):
        return 1 / np.abs(np.float64(strength))


def is_count(value: Any) -> bool:
    """Test whether a value is an integer of at least 1."""
    return isinstance(value, _INTEGER) and int(value) >= 1


def validate_grid(name: str, values: Any) -> np.ndarray:
    """Return a list of values of C or alpha as an array."""
    if np.ndim(values) != 1 or len(values) == 0:
        raise InputError(f"{name}s must be an integer of at least 1 or a list of values, not {values!r}.")
    for value in values:
        check_parameter(name, value)
    return np.array(values, np.float64)


def build_penalty_options(estimator: Any) -> dict[str, np.ndarray]:
    """Return the penalty factor and bounds of each term, as keywords of `Penalty.elastic`."""
    options = {}
    for keyword, (name, default, (expected, is_valid)) in _COLUMN_PARAMETERS.items():
        if getattr(estimator, name) is not None:
            values = _broadcast_to_columns(estimator, name, default)
            if not is_valid(values).all():
                raise InputError(f"{name} must be {expected}.")
            options[keyword] = values[get_term_columns(len(values), estimator._categories)]
    if "lower" in options and "upper" in options and (options["lower"] > options["upper"]).any():
        raise InputError("A value in lower_bounds is above its value in upper_bounds.")
    return options


def _broadcast_to_columns(estimator: Any, name: str, default: float) -> np.ndarray:
    """Return a value for each column of X, from a number, a list, or a mapping by column name or index."""
    values, column_count = getattr(estimator, name), estimator.n_features_in_
    names = getattr(estimator, "feature_names_in_", [])
    is_labelled = len(names) and hasattr(values, "items") and all(isinstance(k, str) for k in dict(values))
    if isinstance(values, dict) or is_labelled:  # such as a pandas Series
        indices = {key: index for keys in (range(column_count), names) for index, key in enumerate(keys)}
        if unknown := [key for key in dict(values) if key not in indices]:
            raise InputError(f"{name} names {unknown[0]!r}, which is not a column of X.")
        by_index = {indices[key]: value for key, value in values.items()}
        values = [by_index.get(index, default) for index in range(column_count)]
    try:
        return np.broadcast_to(np.asarray(values, np.float64), column_count)
    except TypeError, ValueError:
        raise InputError(f"{name} must be a number, or one for each of the {column_count} columns.") from None
