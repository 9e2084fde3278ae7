"""`solve_ordinal`: Newton's method or L-BFGS on all parameters, or for a lasso, variable projection."""

from dataclasses import replace

import numpy as np

from ogive.backends import serial_blas
from ogive.data import (
    Dataset,
    DatasetStatistics,
    Partition,
    compute_statistics,
    get_weights,
)
from ogive.errors import InputError
from ogive.families import Ordinal
from ogive.linalg import Array
from ogive.optimize.convergence import HIGH_PRECISION_RTOL
from ogive.optimize.exact_newton import minimize_exact
from ogive.optimize.newton import OptimizeResult
from ogive.optimize.ordinal.objective import OrdinalIterate, OrdinalLoss
from ogive.optimize.ordinal.projection import HISTORY_SIZE, minimize_projected
from ogive.optimize.penalty import ElasticNetPenalty, Penalty
from ogive.optimize.solve import Solution

MAX_DENSE_COLUMNS = 1000
"""With more columns, the slopes' block of the Hessian costs more than the optimiser's approximations."""
MAX_ITER = 500
ROUGH_RTOL = 1e-7
QUASI_NEWTON_RTOL = 1e-13
"""Far below the promised 1e-8, since the decrement of an L-BFGS step is only an estimate."""
SAMPLE_STRIDE, MIN_SAMPLE_ROWS_PER_PARAMETER, MIN_SAMPLE_ROWS = 16, 50, 2000
SAMPLE_RTOL, SAMPLE_MAX_ITER = 1e-4, 10


def split_coefficients(coef: Array, family: Ordinal) -> tuple[Array, Array]:
    """Convert the `coef` of `solve_ordinal` to the usual layout with a zero intercept, and the thresholds."""
    slopes, thresholds = np.split(coef, [1 - family.class_count])
    return np.vstack([slopes, [0.0]]), thresholds[:, 0]


def solve_ordinal(
    data: Dataset,
    penalty: Penalty = Penalty(),  # noqa: B008
    *,
    start: Array | None = None,
    rough: bool = False,
) -> Solution:
    """As `solve`, for the ordinal family. `coef` has a row for each slope, then one for each threshold.

    Every class needs a positive weight. A `rough` fit is enough to compare penalties by.
    """
    statistics = compute_statistics(data)
    terms = ElasticNetPenalty(penalty, statistics.column_count + 1)
    if start is not None:  # Rounding to single precision may have tied its thresholds.
        start = start.astype(np.float64) if (np.diff(start[statistics.column_count :, 0]) > 0).all() else None
    guess = None if start is None else start[:, 0]
    is_wide, rtol = statistics.column_count > MAX_DENSE_COLUMNS, ROUGH_RTOL if rough else QUASI_NEWTON_RTOL
    with serial_blas:
        if terms.is_smooth:
            center = data.map_reduce(_sum_columns) / statistics.class_weight_sums.sum()
            objective = OrdinalLoss(data, center, terms.l2[:-1, 0], is_wide)
            guess = None if guess is None else _shift_thresholds(guess, -center)
            result = minimize_ordinal(objective, guess, rtol if rough or is_wide else HIGH_PRECISION_RTOL)
            guess = coef = _shift_thresholds(result.iterate.coef, center)
        # A diagonal Hessian proves nothing, so its result only starts a fit that is reported.
        if not terms.is_smooth or (is_wide and not (rough and result.converged)):
            guess = _build_null_coefficients(statistics) if guess is None else guess
            result, coef = minimize_projected(data, penalty, guess, statistics.column_count, rtol)
    iterate, count = result.iterate, result.iteration_count
    relative_gap = result.gap / max(iterate.value, 1e-300)
    return Solution(coef[:, None], iterate.value, iterate.loss, result.converged, count, count, relative_gap)


def minimize_ordinal(
    objective: OrdinalLoss, guess: Array | None, rtol: float, max_iter: int = MAX_ITER
) -> OptimizeResult[OrdinalIterate]:
    """Minimise by Newton's method from `guess`; by default from a fit to a sample, or from the null model."""
    statistics, history_size = compute_statistics(objective.data), HISTORY_SIZE * objective.is_wide
    if guess is None:
        guess = _fit_sample(objective, statistics)
    with np.errstate(all="ignore"):
        start = objective.evaluate_at(_build_null_coefficients(statistics) if guess is None else guess)
        if not np.isfinite(start.gradient).all():
            raise InputError("X contains NaN or infinity, or numbers too large to add up.")
        result = minimize_exact(objective, start, rtol * start.value, max_iter, history_size)
        if result.iterate.value < 1e-3 * start.value:  # The tolerance is relative to the optimal value.
            result = minimize_exact(
                objective, result.iterate, rtol * result.iterate.value, max_iter, history_size
            )
    return result


def _sum_columns(partition: Partition) -> Array:
    return partition.X.rmatvec(get_weights(partition)[:, None])[:-1, 0]


def _shift_thresholds(coef: Array, center: Array) -> Array:
    """Convert the parameters for X - center to those for X."""
    slopes, thresholds = np.split(coef, [len(center)])
    return np.append(slopes, thresholds + center @ slopes)


def _build_null_coefficients(statistics: DatasetStatistics) -> Array:
    assert isinstance(statistics.family, Ordinal)
    thresholds = statistics.family.compute_null_thresholds(statistics.class_weight_sums)
    return np.append(np.zeros(statistics.column_count), thresholds)


def _fit_sample(objective: OrdinalLoss, statistics: DatasetStatistics) -> Array | None:
    """On tall data, a fit to a sample saves about half of the full passes."""
    parameter_count = statistics.column_count + statistics.family.class_count
    min_row_count = SAMPLE_STRIDE * max(MIN_SAMPLE_ROWS, MIN_SAMPLE_ROWS_PER_PARAMETER * parameter_count)
    if statistics.row_count < min_row_count or not isinstance(objective.data, Partition):
        return None
    sample = objective.data.select_rows(np.arange(0, statistics.row_count, SAMPLE_STRIDE))
    if not compute_statistics(sample).class_weight_sums.all():
        return None
    sampled = replace(objective, data=sample, ridge=objective.ridge / SAMPLE_STRIDE)
    result = minimize_ordinal(sampled, None, SAMPLE_RTOL, SAMPLE_MAX_ITER)
    return result.iterate.coef if result.converged else None
