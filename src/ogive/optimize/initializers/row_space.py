"""Dense ridge fits with far more columns than rows, solved first in the row space of X."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ogive.backends import as_design_matrix
from ogive.data.dataset import Partition, get_weights
from ogive.linalg import Array, RowSpace
from ogive.optimize.convergence import DEFAULT_RTOL, HIGH_PRECISION_RTOL
from ogive.optimize.descent import choose_start, evaluate_start, minimize_penalized
from ogive.optimize.initializers.small_newton import fit_small_problem
from ogive.optimize.objective import PenalizedLoss
from ogive.optimize.penalty import Penalty

# The shapes on which the Gram matrix of the rows costs less than the passes that it saves.
_MIN_COLUMNS_PER_ROW, _BASE_ROW_LIMIT, _ROW_LIMIT_PER_PREDICTOR = 3, 500, 150
_PROPORTIONALITY_RTOL = 1e-12
_RTOL_MARGIN = 1e-2  # The gap on all columns is looser than that of the reduced problem.


@dataclass
class _ReducedProblem:
    """The data in row-space coordinates, and its last solution. A regularisation path reuses both."""

    row_space: RowSpace
    partition: Partition
    coef: Array | None = None


def applies_to(objective: PenalizedLoss) -> bool:
    """Return whether this is a wide dense fit in memory, with a ridge term on every column."""
    statistics, penalty = objective.statistics, objective.penalty
    row_limit = _BASE_ROW_LIMIT + _ROW_LIMIT_PER_PREDICTOR * statistics.family.predictor_count
    return (
        statistics.row_count < min(row_limit, statistics.dense_column_count / _MIN_COLUMNS_PER_ROW)
        and not statistics.sparse_entry_count
        and isinstance(objective.data, Partition)
        and penalty.is_smooth
        and bool(penalty.l2[:-1].all())
    )


def generate_starts(objective: PenalizedLoss, rtol: float) -> Iterator[Array]:
    """Yield the optimum of the reduced problem."""
    assert isinstance(objective.data, Partition)
    ridge, intercept = objective.penalty.l2[:-1, 0], objective.intercept
    problem = _get_reduced_problem(objective.data, ridge, intercept)
    penalty = Penalty(l2=ridge[0] / problem.row_space.ridge[0])
    if intercept and (small_fit := fit_small_problem(problem.partition, penalty, problem.coef)):
        problem.coef = small_fit[0]
    else:
        reduced = PenalizedLoss(problem.partition, penalty, intercept)
        start = choose_start(reduced, None if problem.coef is None else evaluate_start(reduced, problem.coef))
        reduced_rtol = max(_RTOL_MARGIN * min(rtol, DEFAULT_RTOL), HIGH_PRECISION_RTOL)
        problem.coef = minimize_penalized(reduced, start, reduced_rtol).iterate.coef
    yield problem.row_space.expand_coefficients(problem.coef)


def _get_reduced_problem(partition: Partition, ridge: Array, intercept: bool) -> _ReducedProblem:
    """Return the cached problem if `ridge` is a multiple of the one that it was built for, or a new one."""
    key = f"row_space:{intercept}"
    if (problem := partition.cache.get(key)) is not None:
        ratios = ridge / problem.row_space.ridge
        if np.ptp(ratios) <= _PROPORTIONALITY_RTOL * ratios[0]:
            return problem
    row_space = RowSpace(partition.X, ridge, intercept, np.flatnonzero(get_weights(partition)))
    reduced = replace(partition, X=as_design_matrix(row_space.coordinates))
    partition.cache[key] = problem = _ReducedProblem(row_space, reduced)
    return problem
