"""The duality gap at a dual point built from a Newton step: an upper bound on the distance to the optimum.

The dual point is the rows' residuals, each moved as a Newton step on a *block* of coefficients predicts. That
makes the dual constraints of the block hold exactly, whatever its units and penalty. A coefficient outside
the block adds subgradient**2 / (2 * ridge). The step may use a sample of the rows, which leaves the others'
residuals unchanged. Any block and any sample give a valid bound; larger ones give a tighter one.

The functions that read the rows dispatch on the type of the partition, so that a GPU can supply its own.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from ogive.data.dataset import Dataset, Partition, get_weights
from ogive.linalg import Array, factorize_pivoted
from ogive.optimize.convergence.self_concordance import DEFAULT_RTOL, compute_self_concordance_bound
from ogive.optimize.hessian import center_gradient, uncenter_step
from ogive.optimize.loss import (
    compute_hessian,
    compute_loss_gradient,
    compute_row_curvature,
    fill_row_blocks,
    multiply_row_hessians,
)
from ogive.optimize.objective import LossIterate, PenalizedLoss

SAMPLE_RUN_LENGTH = 16
"""Rows are sampled in runs of this length, which are fast to copy."""
PIVOT_TOLERANCE = 1e-9
"""A column with a smaller relative pivot is nearly dependent: the Gram matrix has lost its digits."""
MAX_REFINED_DIRECTIONS = 32
RESOLUTION = 1e-20
"""Curvature below this fraction of a column's sum of squares cannot be told from rounding in the gradient."""
NEGLIGIBLE_RTOL = 0.05 * DEFAULT_RTOL


class DualPoint(NamedTuple):
    """The residuals that `step` predicts on a sample of `row_fraction` of the rows."""

    step: Array
    row_fraction: float


class GapBound(NamedTuple):
    """A duality gap. It is infinite if the dual point is infeasible."""

    gap: float
    dual_point: DualPoint
    decrement: float
    """The decrease that the block's Newton step predicts."""
    is_feasible: bool


def compute_duality_gap(
    objective: PenalizedLoss,
    iterate: LossIterate,
    block: Array,
    center: Array,
    row_fraction: float = 1.0,
    min_curvature: Array | float = 0.0,
) -> GapBound:
    """Bound `iterate.value` minus the optimal value.

    `block` is a mask in the shape of the coefficients, to which the intercepts are added. `center` is a
    typical value of each column. A coefficient outside the block is assumed to have at least `min_curvature`
    if its ridge term is smaller.
    """
    block = block.copy()
    block[-1] = objective.intercept
    with np.errstate(over="ignore", invalid="ignore"):
        bound = _compute_bound(objective, objective.data, iterate, block, center, row_fraction, min_curvature)
        if bound.is_feasible or row_fraction < 1:
            return bound
        # Separated rows have no feasible Newton step, but the problem without them is a lower bound.
        threshold = NEGLIGIBLE_RTOL * iterate.value / objective.statistics.class_weight_sums.sum()
        relaxed_data = objective.data.map_partitions(exclude_unlikely_classes, iterate.coef, threshold)
        relaxed = objective.add_penalty(iterate.coef, *compute_loss_gradient(relaxed_data, iterate.coef))
        relaxed_gap = _compute_bound(objective, relaxed_data, relaxed, block, center, 1.0, min_curvature).gap
    return bound._replace(gap=relaxed_gap + max(iterate.value - relaxed.value, 0))


def _compute_bound(
    objective: PenalizedLoss,
    data: Dataset,
    iterate: LossIterate,
    block: Array,
    center: Array,
    row_fraction: float,
    min_curvature: Array | float,
) -> GapBound:
    penalty, coef = objective.penalty, iterate.coef
    sample = data if row_fraction >= 1 else data.map_partitions(sample_partition, coef, row_fraction)
    is_outside, is_solved = ~block, block.copy()
    is_outside[-1] = False
    if objective.statistics.family.is_shift_invariant:
        # Without a ridge term, one class of a column is redundant: its constraint follows from the others'.
        is_redundant = block.all(axis=1) & (penalty.l2[:, 0] == 0)
        is_solved[is_redundant, -1] = False
        is_outside[is_redundant & (penalty.l1[:, 0] > 0), -1] = True
    entries = np.flatnonzero(is_solved)
    columns = entries // coef.shape[1]

    def expand_step(values: Array) -> Array:
        step = np.zeros(coef.shape)
        step.flat[entries] = values
        return uncenter_step(step, center)

    def multiply_hessian(values: Array) -> Array:
        product = sample.map_reduce(multiply_partition_hessian, coef, expand_step(values), True)[0]
        return center_gradient(product, center).flat[entries]

    gradient = center_gradient(iterate.gradient, center)
    subgradient = penalty.compute_min_norm_subgradient(coef, gradient).flat[entries]
    matrix = sample.map_reduce(compute_block_hessian, coef, center[:-1, 0], entries)
    intercept_curvature = matrix[-1, -1] if objective.intercept else 0
    floor = RESOLUTION * (matrix.diagonal() + center[columns, 0] ** 2 * intercept_curvature)
    system = matrix, penalty.l2[columns, 0], floor, -subgradient
    values, decrement = _solve_newton_system(*system, multiply_hessian, NEGLIGIBLE_RTOL * iterate.value)

    step, has_outside = expand_step(values), bool(is_outside.any())
    product, max_changes = sample.map_reduce(multiply_partition_hessian, coef, step, has_outside)
    gap = compute_self_concordance_bound(decrement, np.max(max_changes))
    is_feasible = gap < np.inf
    if has_outside:
        gradient += center_gradient(product, center)
        gap += compute_penalty_gap(objective, coef, gradient, is_outside, min_curvature)
    return GapBound(gap if gap >= 0 else np.inf, DualPoint(step, row_fraction), decrement, is_feasible)


def compute_penalty_gap(
    objective: PenalizedLoss, coef: Array, gradient: Array, mask: Array, min_curvature: Array | float
) -> float:
    """Return the part of the gap due to the coefficients in `mask`, by the penalty's strong convexity."""
    subgradient = objective.penalty.compute_min_norm_subgradient(coef, gradient) * mask
    with np.errstate(over="ignore"):
        return 0.5 * float(
            np.vdot(subgradient, subgradient / (np.maximum(objective.penalty.l2, min_curvature) + 1e-300))
        )


def _solve_newton_system(
    matrix: Array,
    ridge: Array,
    floor: Array,
    right_side: Array,
    multiply_matrix: Callable[[Array], Array],
    negligible_decrement: float,
) -> tuple[Array, float]:
    """Solve (matrix + diag(ridge)) step = right_side, and return the step and its decrement.

    Jitter would hide a flat direction. So a pivoted Cholesky factorisation finds the nearly dependent
    columns, and the curvature of their residuals comes from `multiply_matrix`, which reads the data and does
    not square its condition number. `floor` is added to their diagonal.
    """
    if not len(matrix):
        return right_side, 0.0
    scale = 1 / np.sqrt(matrix.diagonal() + ridge + floor + 1e-300)
    scaled = matrix * scale * scale[:, None]
    scaled[np.diag_indices_from(scaled)] += ridge * scale**2
    factor, pivots = factorize_pivoted(scaled, PIVOT_TOLERANCE)
    lower, step = factor[pivots], np.zeros(len(matrix))
    step[pivots] = scale[pivots] * cho_solve((lower, True), (scale * right_side)[pivots], check_finite=False)
    decrement = 0.5 * float(step @ right_side)
    if len(pivots) == len(matrix):
        return step, decrement

    dependent = np.delete(np.arange(len(matrix)), pivots)
    basis = np.zeros((len(matrix), len(dependent)))
    basis[dependent, np.arange(len(dependent))] = 1
    basis[pivots] = -solve_triangular(lower, factor[dependent].T, trans=1, lower=True, check_finite=False)
    basis *= scale[:, None]
    projected_side = right_side @ basis
    # Each basis vector has its own dependent column, so this diagonal is a lower bound on their curvature.
    min_curvature = (ridge + floor + 1e-300)[dependent] * scale[dependent] ** 2
    max_decrement = 0.5 * float(projected_side @ (projected_side / min_curvature))
    if max_decrement <= negligible_decrement or len(dependent) > MAX_REFINED_DIRECTIONS:
        return step, decrement + max_decrement
    products = np.array([multiply_matrix(vector) + ridge * vector for vector in basis.T])
    curvature = products @ basis + np.diag((floor + 1e-300)[dependent] * scale[dependent] ** 2)
    if not np.isfinite(curvature).all():
        return step, np.inf
    eigenvalues, vectors = np.linalg.eigh(curvature)
    weights = vectors @ (projected_side @ vectors / np.maximum(eigenvalues, min_curvature.min()))
    return step + basis @ weights, decrement + 0.5 * float(weights @ projected_side)


def compute_dual_residuals(partition: Partition, coef: Array, dual_point: DualPoint) -> Array:
    """Return the weighted residuals of a dual point, of shape (rows, linear predictors)."""
    weights = get_weights(partition)[:, None]
    residuals = partition.family.compute_gradient(partition.compute_linear_predictor(coef), partition.y)
    residuals = np.where(weights > 0, residuals * weights, 0)
    rows = _get_sample_indices(len(partition.y), dual_point.row_fraction)
    residuals[rows] += multiply_row_hessians(partition, coef, partition.X.matvec(dual_point.step))[0][rows]
    return residuals


def _get_sample_indices(row_count: int, row_fraction: float) -> Array:
    starts = np.arange(0, row_count, SAMPLE_RUN_LENGTH / row_fraction).astype(np.intp)
    indices = (starts[:, None] + np.arange(SAMPLE_RUN_LENGTH)).ravel()
    return indices[indices < row_count]


@singledispatch
def sample_partition(partition: Partition, coef: Array, row_fraction: float) -> Partition:
    """Return evenly spaced rows, about `row_fraction` of them."""
    sample = partition.select_rows(_get_sample_indices(len(partition.y), row_fraction))
    compute_loss_gradient(sample, coef)  # Caches the rows' curvature.
    return sample


@singledispatch
def exclude_unlikely_classes(partition: Partition, coef: Array, threshold: float) -> Partition:
    """Offset the unobserved classes' probabilities under `threshold` to zero, which lowers the loss."""
    family = partition.family
    if family.predictor_count == 1:  # Excluding every other class is the same as dropping the row.
        losses = family.compute_loss(partition.compute_linear_predictor(coef), partition.y)
        return replace(partition, weights=get_weights(partition) * (losses >= threshold))
    predictor = partition.compute_linear_predictor(coef)

    def compute_block(rows: slice) -> Array:
        is_unlikely = family.compute_probabilities(predictor[rows]) < threshold
        return -1000.0 * (is_unlikely & (family.expand_targets(partition.y[rows]) == 0)).T

    offset = fill_row_blocks(np.empty(predictor.shape[::-1]), compute_block).T
    if partition.offset is not None:
        offset += partition.offset.reshape(len(offset), partition.offset.size // max(len(offset), 1))
    return replace(partition, offset=offset)


@singledispatch
def compute_block_hessian(partition: Partition, coef: Array, center: Array, entries: Array) -> Array:
    """Return the Hessian of the loss for X - center, over the flat `entries` of `coef`."""
    if not len(entries):
        return np.empty((0, 0))
    if coef.shape[1] > 1:
        return compute_hessian(partition, coef, center, entries)
    curvature, columns = compute_row_curvature(partition, coef)[0], entries[entries < len(center)]
    if not len(columns):
        return np.array([[curvature.sum()]])
    X = partition.X if len(columns) == len(center) else partition.X.select_columns(columns)
    return X.compute_gram(curvature, center[columns])[: len(entries), : len(entries)]


@singledispatch
def multiply_partition_hessian(
    partition: Partition, coef: Array, step: Array, needs_product: bool
) -> tuple[Any, list[float]]:
    """Return the Hessian times `step` (0 unless `needs_product`), and the largest change in a predictor."""
    if step[:-1].any():
        change = partition.X.matvec(step)
    else:
        change = np.broadcast_to(step[-1], (len(partition.y), step.shape[1]))
    residual_change, max_change = multiply_row_hessians(partition, coef, change)
    return partition.X.rmatvec(residual_change) if needs_product else 0.0, [max_change]
