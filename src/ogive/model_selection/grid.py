"""Regularisation paths and cross-validation over a given grid of C."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ogive.data import Dataset
from ogive.linalg import Array
from ogive.model_selection.cross_validator import CrossValidator
from ogive.optimize import Penalty, Solution, path


class GridResult(NamedTuple):
    """The fits of a grid search. Each array has the leading axes (folds, l1_ratios, Cs)."""

    coefs: Array
    scores: Array
    iterations: Array
    converged: Array


def fit_path(data: Dataset, Cs: Array, l1_ratio: float, intercept: bool, **options: Any) -> list[Solution]:
    """Fit in ascending order of C with warm starts, and return the fits in the order of `Cs`."""
    order = np.argsort(Cs, kind="stable")
    fits = list(path(data, [Penalty.elastic(C, l1_ratio, **options) for C in Cs[order]], intercept=intercept))
    return [fits[rank] for rank in np.argsort(order)]


def search_grid(
    validator: CrossValidator, Cs: Array, l1_ratios: Sequence[float], **options: Any
) -> GridResult:
    """Fit and score every fold at every C and l1_ratio. `options` are keywords of `Penalty.elastic`."""
    scorer = validator.scorer or validator.score_objective

    def evaluate_fold(fold_index: int) -> list[Array]:
        fold, results = validator.build_fold(fold_index), []
        for l1_ratio in l1_ratios:
            fits = fit_path(fold.train, Cs, l1_ratio, validator.intercept, **options)
            coefs = [fit.coef for fit in fits]
            penalties = (Penalty.elastic(C, l1_ratio, **options) for C in Cs)
            scores = validator.score_fold(fold, penalties, coefs, [scorer])[0]
            results.append((coefs, scores, [fit.iterations for fit in fits], [fit.converged for fit in fits]))
        return list(map(np.array, zip(*results)))

    return GridResult(*map(np.array, zip(*map(evaluate_fold, range(validator.splitter.fold_count)))))
