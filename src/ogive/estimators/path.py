"""`logistic_path`: the regularisation path."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ogive.estimators.inputs import build_training_set, get_input_device
from ogive.estimators.logistic import LogisticRegression
from ogive.estimators.parameters import (
    build_penalty_options,
    check_parameters,
    is_count,
    resolve_l1_ratio,
    validate_grid,
)
from ogive.model_selection import fit_path
from ogive.optimize import Penalty, compute_smallest_C


@dataclass(frozen=True, eq=False)
class Path:
    """The fits along a penalty path. It unpacks as `Cs, coefs, intercepts`."""

    Cs: np.ndarray
    coefs: np.ndarray
    """Of shape (Cs, 1, terms) for two classes and (Cs, classes, terms) for more: each is a `coef_`."""
    intercepts: np.ndarray
    classes: np.ndarray
    losses: np.ndarray
    """The weighted sum of the training rows' log loss at each C."""

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.Cs, self.coefs, self.intercepts))


def logistic_path(
    X: Any,
    y: Any,
    Cs: Any = 100,
    *,
    l1_ratio: float = 1.0,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    class_weight: dict | str | None = None,
    offset: Any = None,
    penalty_factors: Any = None,
    lower_bounds: Any = None,
    upper_bounds: Any = None,
    device: str | None = None,
) -> Path:
    """Fit `LogisticRegression` at each value of C; by default along the lasso's path.

    `Cs` is a list of values in any order, or how many to take on a log scale. These start where the first
    coefficient enters, and end 100 times higher if X has more columns than rows, else 10,000 times.
    Ridge has no such start, so it takes that of `l1_ratio=0.001` and goes 100 times further.
    The other arguments are those of `LogisticRegression` and its `fit`.
    """
    model = LogisticRegression(
        l1_ratio=l1_ratio,
        fit_intercept=fit_intercept,
        class_weight=class_weight,
        penalty_factors=penalty_factors,
        lower_bounds=lower_bounds,
        upper_bounds=upper_bounds,
        device=device,
    )
    check_parameters(model)
    l1_ratio = resolve_l1_ratio("elasticnet", l1_ratio)
    training = build_training_set(model, X, y, sample_weight, offset)
    model._store_training_metadata(training)
    data, options = training.apply_class_weights(), build_penalty_options(model)
    with training.locate_non_finite_values():
        if is_count(Cs):
            lasso = Penalty.elastic(1.0, max(l1_ratio, 1e-3), **options)
            entry_C = compute_smallest_C(data, lasso, intercept=fit_intercept)
            grid_range = (1e2 if data.X.shape[0] < data.X.shape[1] else 1e4) * (1 if l1_ratio else 100)
            Cs = (entry_C if 0 < entry_C < np.inf else 1.0) * np.geomspace(1, grid_range, Cs)
        Cs = validate_grid("C", Cs)
        fits = fit_path(data, Cs, l1_ratio, fit_intercept, **options)
    warn_if_not_converged(Cs, np.array([fit.converged for fit in fits]))
    coefs, losses = np.stack([fit.coef.T for fit in fits]), np.array([fit.loss for fit in fits])
    if input_device := get_input_device(X):
        Cs, coefs, losses = map(input_device.upload, (Cs, coefs, losses))
    return Path(Cs, coefs[..., :-1], coefs[..., -1], training.classes, losses)


def warn_if_not_converged(Cs: np.ndarray, converged: np.ndarray) -> None:
    """Warn of the first C at which a fit did not converge. The last axis of `converged` follows `Cs`."""
    if len(failed := np.nonzero(~converged)[-1]):
        warnings.warn(f"The fit at C={Cs[failed[0]]:g} did not converge.", ConvergenceWarning, stacklevel=3)
