"""The base of the estimators that reach the optimum: the final fit, its warnings, and the summary."""

import warnings
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from ogive.data import Dataset, DevicePartition
from ogive.errors import OgiveWarning
from ogive.estimators.inputs import TrainingSet, build_training_set, copy_estimator_to_host
from ogive.estimators.linear import LinearClassifier
from ogive.estimators.parameters import build_penalty_options, check_parameters, limit_jobs, warn_no_effect
from ogive.linalg import Array
from ogive.optimize import Penalty, Solution, select_columns, solve

if TYPE_CHECKING:
    from ogive.model import Summary

DEFAULT_MAX_ITER = 100
HIGH_PRECISION_TOL = 1e-8


class SeparationWarning(OgiveWarning, ConvergenceWarning):
    """The classes are separated, so some unpenalised coefficients have no finite estimate."""


class ExactClassifier(LinearClassifier):
    """A classifier fitted to the optimum of scikit-learn's objective."""

    fit_intercept: bool
    intercept_scaling: float
    max_iter: int
    n_jobs: int | None
    tol: float
    verbose: int

    def _check_parameters(self) -> None:
        check_parameters(self)
        if self.intercept_scaling != 1:
            warn_no_effect("intercept_scaling", self.intercept_scaling, "the intercept is never penalised")

    def _limit_threads(self) -> AbstractContextManager:
        return limit_jobs(self.n_jobs)

    def _fit_coefficients(self, data: Dataset, C: float, l1_ratio: float, start: Array | None) -> Solution:
        """Fit and store the coefficients, with a warning if they are not the optimum."""
        options = build_penalty_options(self)
        penalty = Penalty.elastic(C, l1_ratio, **options)
        precise = self.tol <= HIGH_PRECISION_TOL or np.inf == C
        solution = solve(data, penalty, intercept=self.fit_intercept, start=start, precise=precise)
        self._set_coefficients(solution.coef)
        self._strength = (C, l1_ratio)
        if self.verbose:
            print(f"C={C:g}: objective {solution.objective:.10g} after {solution.iterations} iterations")
        if self.max_iter < min(solution.iterations, DEFAULT_MAX_ITER):
            warn_no_effect("max_iter", self.max_iter, f"the optimum took {solution.iterations} iterations")
        if cause := self._diagnose_separation(data, solution.coef, C, options):
            warnings.warn(
                f"No finite estimate exists, as {cause}. The size of those coefficients is arbitrary: "
                "penalise them, or use Firth's estimate through ogive.fit.",
                SeparationWarning,
                stacklevel=3,
            )
        elif not solution.converged:
            warnings.warn(solution.describe_failure(), ConvergenceWarning, stacklevel=3)
        return solution

    @staticmethod
    def _find_free_terms(coef: Array, C: float, options: dict) -> Array:
        """Return the mask of terms that have neither a penalty nor an active bound."""
        is_free = np.full(len(coef) - 1, np.inf == C) | (options.get("factors", 1) == 0)
        for bound in options.keys() - {"factors"}:
            is_free &= (coef[:-1] != options[bound][:, None]).all(axis=1)
        return is_free

    def _rebuild_training_set(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> TrainingSet:
        """Encode the arguments of `fit` again, with the classes and levels that it found."""
        return build_training_set(self, X, y, sample_weight, offset, classes=self.classes_, reset=False)

    def _diagnose_separation(self, data: Dataset, coef: Array, C: float, options: dict) -> str | None:
        """Describe any separation by the columns that have neither a penalty nor an active bound."""
        if (np.inf > C and "factors" not in options) or not (
            is_free := self._find_free_terms(coef, C, options)
        ).any():
            return None
        from ogive.inference import diagnose_separation  # slow to import, and most fits are penalised

        data = data.copy_to_host() if isinstance(data, DevicePartition) else data
        if not is_free.all():
            data = data.map_partitions(select_columns, np.flatnonzero(is_free))
            coef = solve(data, intercept=self.fit_intercept).coef
        separation = diagnose_separation(data, coef, intercept=self.fit_intercept)
        return separation.describe(self.terms_[is_free].tolist()) if separation else None

    def summary(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        weight_kind: str = "auto",
        se: str | None = None,
        cluster: Any = None,
        intervals: str | None = None,
        level: float = 0.95,
    ) -> "Summary":
        """Return the coefficient table, given the same rows as `fit`. Print it, or call `coefficients()`.

        Only an unpenalised fit (`C=np.inf`) has standard errors, p-values and intervals.

        Parameters
        ----------
        weight_kind : "auto", "frequency" or "sampling"
            Whether a sample weight counts repeated rows, or is a survey weight that needs sandwich errors.
            By default, whole numbers are frequencies.
        se : "model", "hc0", "hc1" or None
            By default model-based, and HC0 under sampling weights, class weights or clusters.
        cluster : array-like of shape (rows,) or None
            Each row's cluster, for cluster-robust errors.
        intervals : "wald", "profile" or None
        level : float
            The confidence level of the intervals.
        """
        from ogive.estimators.summary import build_summary  # imports polars

        check_is_fitted(self)
        self = copy_estimator_to_host(self)
        training = self._rebuild_training_set(X, y, sample_weight, offset)
        target = str(getattr(y, "name", None) or "y")
        options = {"se": se, "intervals": intervals, "level": level}
        return build_summary(self, training, target, weight_kind, cluster, **options)
