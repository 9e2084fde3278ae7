"""Mixed precision: with many classes, a dense fit is first run with float32 matrix products.

They take half the time of float64 products, and their error is about 1e-7 of the terms that they add.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ogive.backends import as_single_precision
from ogive.data.dataset import Partition, get_weights
from ogive.families import Multinomial
from ogive.linalg import Array
from ogive.optimize.convergence import DEFAULT_RTOL, DecrementTest
from ogive.optimize.hessian import HessianSelector
from ogive.optimize.newton import minimize
from ogive.optimize.objective import PenalizedLoss
from ogive.optimize.search_direction import QuasiNewtonDirection

# The shapes on which matrix products are most of a fit.
MIN_CLASS_COUNT, MIN_COLUMN_COUNT, MIN_MULTIPLY_ADDS = 100, 128, 10**8
GAP_PER_DECREMENT = 20
"""The duality gap that must follow is usually within this multiple of the decrement."""
MIN_VARIANCE_FRACTION, MAX_SQUARE = 1e-3, 1e8
"""Limits on a column's variance over its mean square, and on its mean square."""
MAX_ITER = 200


def applies_to(objective: PenalizedLoss) -> bool:
    """Return whether this is a large dense ridge fit with many classes."""
    statistics, penalty = objective.statistics, objective.penalty
    class_count, column_count = statistics.family.predictor_count, statistics.column_count
    return (
        isinstance(statistics.family, Multinomial)
        and class_count >= MIN_CLASS_COUNT
        and statistics.dense_column_count == column_count >= MIN_COLUMN_COUNT
        and statistics.row_count * column_count * class_count >= MIN_MULTIPLY_ADDS
        and penalty.is_smooth
        and bool(penalty.l2[:-1].all())
    )


def generate_starts(objective: PenalizedLoss, rtol: float) -> Iterator[Array]:
    """See `Initializer`. Nothing is yielded if a column loses its variation or overflows in float32."""
    statistics, intercept = objective.statistics, objective.intercept
    data = objective.data.map_partitions(_lower_precision)
    inner = PenalizedLoss(
        data, objective.penalty.select_columns(np.arange(statistics.column_count)), intercept, statistics
    )
    with np.errstate(all="ignore"):
        weight, sums, squares = data.map_reduce(_sum_moments)
        is_resolved = (sums**2 <= (1 - MIN_VARIANCE_FRACTION) * weight * squares) & (
            squares < MAX_SQUARE * weight
        )
    if is_resolved.all():
        start = inner.evaluate_at(inner.build_null_coefficients())
        rtol = rtol if rtol > DEFAULT_RTOL else DEFAULT_RTOL / GAP_PER_DECREMENT
        direction = QuasiNewtonDirection(inner, HessianSelector(data, statistics, intercept), rtol, 0)
        result = minimize(inner, start, direction, DecrementTest(rtol), MAX_ITER)
        objective.pass_count += inner.pass_count
        if result.converged or rtol <= DEFAULT_RTOL:
            yield result.iterate.coef


def _sum_moments(partition: Partition) -> tuple[float, Array, Array]:
    weights = get_weights(partition)
    return weights.sum(), *partition.X.compute_moments(weights)


def _lower_precision(partition: Partition) -> Partition:
    return replace(partition, X=as_single_precision(partition.X))
