"""`LogisticRegression`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from ogive.backends.array_api import copy_to_host
from ogive.errors import InputError
from ogive.estimators.exact import DEFAULT_MAX_ITER, ExactClassifier
from ogive.estimators.inputs import TrainingSet, build_training_set, is_dask_collection, move_fitted_arrays
from ogive.estimators.parameters import invert_strength, resolve_l1_ratio, warn_no_effect


class LogisticRegression(ExactClassifier):
    """Logistic regression for two or more classes, in place of scikit-learn's.

    With r = `l1_ratio` and s = sample weight times class weight, the fit minimises

        C * sum(s * log_loss)  +  r * sum(|W|)  +  (1 - r) / 2 * sum(W ** 2)

    to within 1e-8 of the optimum, whatever the units of X. The intercept is never penalised.

    Parameters
    ----------
    C : float
        The inverse strength of the penalty; `np.inf` for none.
    alpha : float
        The same strength as 1 / C; 0 for none. Set one or the other.
    l1_ratio : float
        0 for ridge, 1 for the lasso, and between them an elastic net.
    penalty : "l2", "l1", "elasticnet" or None
        scikit-learn's older way to name the penalty. If given, it overrides `l1_ratio` (None: `C` too).
    fit_intercept : bool
    class_weight : dict, "balanced" or None
    threshold : float
        Of two classes, `predict` gives the second where its probability is above this.
    penalty_factors : float, array-like of shape (columns,), dict by column, or None
        The penalty multiplier of each column; 0 leaves it unpenalised.
    lower_bounds, upper_bounds : float, array-like of shape (columns,), dict by column, or None
        Box constraints on each column's coefficients; `lower_bounds=0` forces positive signs.
    warm_start : bool
        Start from the last fit's coefficients.
    tol : float
        At 1e-8 or below, the coefficients are accurate to about 1e-10. No value lowers the accuracy.
    n_jobs : int or None
        The maximum number of threads; by default all, and -2 for all but one.
    device : "cuda", "cuda:N", "cpu" or None
        Where to fit dense data; by default where X is. Fitted arrays are of the same kind as X.
    verbose : int
        If not 0, print the objective and the iteration count of the fit.
    solver, dual, random_state
        Any value gives the same optimum, from one deterministic optimiser.
    max_iter, intercept_scaling
        The fit never stops early or penalises the intercept, and warns if a value asks for either.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    coef_ : ndarray of shape (1, terms) for two classes, and (classes, terms) for more
    intercept_ : ndarray of shape (1,) or (classes,)
    terms_ : ndarray of shape (terms,)
        The columns of X, with a term for each level of a categorical column.
    n_iter_ : ndarray of shape (1,)
    n_features_in_, feature_names_in_
    """

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        alpha: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict | str | None = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = DEFAULT_MAX_ITER,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        threshold: float = 0.5,
        penalty_factors: Any = None,
        lower_bounds: Any = None,
        upper_bounds: Any = None,
        device: str | None = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.threshold = threshold
        self.penalty_factors = penalty_factors
        self.lower_bounds = lower_bounds
        self.upper_bounds = upper_bounds
        self.device = device

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit the model. `offset` is added to the linear predictor; pass it to the predictions too."""
        self._check_parameters()
        C, l1_ratio = self._resolve_C(), resolve_l1_ratio(self.penalty, self.l1_ratio)
        drop_first = np.inf == C and self.fit_intercept
        with self._open_training_set(X, y, sample_weight, offset, drop_first) as training:
            start, is_warm = None, self.warm_start and self.__sklearn_is_fitted__()
            if is_warm and np.array_equal(copy_to_host(self.classes_), training.classes):
                start = self._get_coefficients()
                start[-1] *= self.fit_intercept
            self._store_training_metadata(training)
            if start is not None and len(start) != len(self.terms_) + 1:
                start = None
            with self._limit_threads():
                solution = self._fit_coefficients(training.apply_class_weights(), C, l1_ratio, start)
        self.n_iter_ = np.array([max(solution.iterations, 1)], np.int32)
        move_fitted_arrays(self, X, y)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.array_api_support = True
        return tags

    def _resolve_C(self) -> float:
        if self.C != 1 and self.alpha != 1:
            raise InputError("Set either alpha or C, not both: alpha is 1 / C.")
        C = float(self.C if self.alpha == 1 else invert_strength(self.alpha))
        if self.penalty is not None:
            return C
        name = "C" if self.alpha == 1 else "alpha"
        if C not in (1, np.inf):
            warn_no_effect(name, getattr(self, name), "penalty=None overrides it")
        if self.penalty_factors is not None:
            warn_no_effect("penalty_factors", self.penalty_factors, "penalty=None overrides it")
        return np.inf

    @contextmanager
    def _open_training_set(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, drop_first: bool
    ) -> Iterator[TrainingSet]:
        if is_dask_collection(X):
            from ogive.estimators.inputs.dask_arrays import persist_training_set

            if self.device not in (None, "cpu"):
                raise InputError(f"A Dask X cannot be fitted with device={self.device!r}.")
            with persist_training_set(self, X, y, sample_weight, offset) as training:
                yield training
        else:
            training = build_training_set(self, X, y, sample_weight, offset, drop_first=drop_first)
            with training.locate_non_finite_values():
                yield training
