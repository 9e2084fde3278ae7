"""The adaptive search for C: the range of its grid, and the choice among the trials."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ogive.data import (
    Dataset,
    Partition,
    apply_class_weights,
    compute_statistics,
    count_weighted_rows,
    get_weights,
)
from ogive.linalg import Array
from ogive.model_selection.cross_validator import CrossValidator
from ogive.model_selection.racing import is_worth_racing, race_folds
from ogive.model_selection.validation_curve import Grid, ValidationCurve, select_best_index
from ogive.optimize import Penalty, compute_smallest_C

RIDGE_GRID_RATIO, LASSO_GRID_RATIO = 10**0.5, 10**0.2
COARSE_LASSO_STRIDE = 2
MAX_LOSS_FLUCTUATION = 0.02
"""A relative increase in held-out loss above this is not noise, even on the fine grid of a lasso."""


@dataclass(frozen=True)
class SearchResult:
    """The selected C, and the validation curve."""

    C: float
    Cs: Array  # every value evaluated, ascending
    losses: Array  # the mean held-out log loss at each
    scores: Array  # the mean held-out score at each: the negative loss, if there is no scorer
    coefs: list[Array]  # the mean of the folds' coefficients at each (in a race, one fold's), in float32
    start: Array  # a warm start for the final fit at C
    fold_count: int  # how many of the folds were fitted
    notes: tuple[str, ...]


def search_C(
    validator: CrossValidator, l1_ratio: float = 0.0, *, may_race: bool = False, **options: Any
) -> SearchResult:
    """Find the C with the best cross-validated score. `options` are keywords of `Penalty.elastic`.

    With `may_race`, a search of a large data set by log loss stops once the folds fitted so far agree.
    """
    data = validator.data.map_partitions(apply_class_weights, validator.class_weight)
    grid = _build_grid(data, l1_ratio, validator.intercept, options)
    fold_count, notes = validator.splitter.fold_count, []
    if may_race and validator.scorer is None and is_worth_racing(compute_statistics(data)):
        stride = COARSE_LASSO_STRIDE if grid.ratio == LASSO_GRID_RATIO else 1
        trials, fold_count = race_folds(validator, grid, stride)
    else:
        curve = ValidationCurve(validator, range(fold_count), grid)
        curve.extend_until_bracketed()
        trials = curve.trials
        if count := curve.undefined_fold_count:
            notes.append(f"The score is undefined on {count} of {fold_count} folds, which were skipped.")

    best, indices = select_best_index(trials), sorted(trials)
    if best == indices[0]:
        notes.insert(0, "Cross-validation chose the strongest penalty: weaker ones score no better.")
    elif best == indices[-1]:
        notes.insert(0, "Cross-validation chose the weakest penalty tried, past which C has little effect.")
    losses, scores, coefs = zip(*map(trials.get, indices))
    curves = np.array([grid.get_C(index) for index in indices]), np.array(losses), np.array(scores)
    return SearchResult(grid.get_C(best), *curves, list(coefs), trials[best].coef, fold_count, tuple(notes))


def _build_grid(data: Dataset, l1_ratio: float, intercept: bool, options: dict[str, Any]) -> Grid:
    def build_penalty(C: float) -> Penalty:
        return Penalty.elastic(C, l1_ratio, **options)

    row_count, (weight, sums, squares) = data.map_reduce(_compute_moments)
    min_C, initial_C, inactive_C = _estimate_C_range(weight, sums, squares, options)
    ratio, max_C = RIDGE_GRID_RATIO, 1e4 * max(inactive_C, initial_C)
    if l1_ratio > 0:
        entry_C = compute_smallest_C(data, build_penalty(1.0), intercept=intercept)
        if 0 < entry_C < np.inf:
            ratio, min_C, initial_C, max_C = LASSO_GRID_RATIO, entry_C, entry_C, max(max_C, 1e4 * entry_C)
    # With many rows the curve is smooth, so a small increase can end the search before the slowest fits.
    # Without standardisation, however, a column with a small scale may cause a second minimum.
    fluctuation = min(MAX_LOSS_FLUCTUATION, 1 if options.get("scales") is None else row_count**-0.5)
    return Grid(build_penalty, initial_C, ratio, min_C, max_C, inactive_C, fluctuation)


def _compute_moments(partition: Partition) -> tuple[int, tuple[float, Array, Array]]:
    weights = get_weights(partition)
    return count_weighted_rows(partition), (weights.sum(), *partition.X.compute_moments(weights))


def _estimate_C_range(weight: float, sums: Array, squares: Array, options: dict) -> tuple[float, ...]:
    """Return a C that shrinks all coefficients to zero, an initial C, and one that shrinks none."""
    factors, scales, mean_squares = options.get("factors"), options.get("scales"), squares / weight
    variances = mean_squares - (sums / weight) ** 2
    strengths = np.ones(len(sums)) if factors is None else factors
    if scales is not None:  # Cancellation destroys the variance of a column such as a timestamp.
        variances = mean_squares = np.where(variances > 1e-6 * mean_squares, variances, scales**2)
        strengths = strengths * scales**2
    is_active = (strengths > 0) & (variances > 1e-14 * mean_squares)
    if not is_active.any():
        return 1.0, 1.0, 1.0
    variances = variances[is_active] / strengths[is_active]
    # C is the prior variance of a coefficient, so this value gives the linear predictor a variance of 10.
    initial_C = 10 / variances.sum()
    return min(initial_C, 0.01 / (weight * variances.sum())), initial_C, 10 / (weight * variances.min())
