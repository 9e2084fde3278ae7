"""Kernels for logit models with an intercept for each level of some factors.

`codes[k][i]` is the level of row i in factor k, numbered across all factors. The rows are sorted by the first
factor, whose level g has the rows from `starts[g]` to `starts[g + 1]`.
"""

import numpy as np
from numba import uint64

from ogive.backends.cpu.compilation import Array, helper, kernel
from ogive.backends.cpu.kernels.loss import evaluate_logit_loss
from ogive.backends.cpu.kernels.simd import LANES, broadcast, load, multiply, multiply_add, store

Codes = tuple[Array, ...]  # The length of a tuple is known at compile time, which unrolls the loops over it.

_MODE_TOLERANCE = 1e-12
_MAX_MODE_ITERATIONS = 200
SCRATCH_ROW_COUNT = 6
_PREDICTOR, _Y, _WEIGHT, _RESIDUAL, _CURVATURE, _THIRD_DERIVATIVE = range(SCRATCH_ROW_COUNT)


@kernel
def add_level_effects(codes: Codes, effects: Array, predictor: Array) -> None:
    """Add the effect of each of a row's levels to its predictor."""
    for i in range(uint64(len(predictor))):
        total = predictor[i]
        for k in range(len(codes)):
            total += effects[codes[k][i]]
        predictor[i] = total


@kernel
def sum_by_level(codes: Codes, values: Array, weights: Array, sums: Array) -> None:
    """Add each row's weighted value to the sum of each of its levels."""
    for i in range(uint64(len(values))):
        value = values[i] * weights[i]
        for k in range(len(codes)):
            sums[codes[k][i]] += value


@helper
def _find_root(parents: Array, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def join_components(first: Array, second: Array, labels: Array) -> None:
    """Union-find: merge the components of each `first[i]` and `second[i]`. A label is the least member."""
    for i in range(len(first)):
        left, right = _find_root(labels, np.int64(first[i])), _find_root(labels, np.int64(second[i]))
        labels[max(left, right)] = min(left, right)
    for node in range(len(labels)):
        labels[node] = _find_root(labels, node)


@kernel
def evaluate_logit_rows(predictor: Array, y: Array, weights: Array, curvature: Array) -> float:
    """Return the weighted loss. Replace `predictor` by the unweighted residual; `curvature` is weighted."""
    total_loss = 0.0
    for i in range(uint64(len(y))):
        loss, predictor[i], variance = evaluate_logit_loss(predictor[i], y[i])
        curvature[i] = weights[i] * variance
        total_loss += weights[i] * loss
    return total_loss


@kernel
def eliminate_first_factor(
    starts: Array,
    other_codes: Codes,
    weights: Array,
    diagonal: Array,
    right_sides: Array,
    first_effects: Array,
    other_effects: Array,
    sums: Array,
) -> None:
    """Solve for `first_effects`, given `other_effects`, in `LANES` systems of normal equations at once.

    Then add each row's weighted total effect to `sums` at its other levels, which `other_codes` numbers from
    0. With zero `right_sides`, that is the product of the Schur complement with `other_effects`.
    """
    for level in range(len(diagonal)):
        start, stop = uint64(starts[level]), uint64(starts[level + 1])
        remainder = load(right_sides, level * LANES)
        for i in range(start, stop):
            for k in range(len(other_codes)):
                effect = load(other_effects, other_codes[k][i] * LANES)
                remainder = multiply_add(broadcast(-weights[i]), effect, remainder)
        first_effect = multiply(remainder, broadcast(1 / diagonal[level]))
        store(first_effects, level * LANES, first_effect)
        for i in range(start, stop):
            total, weight = first_effect, broadcast(weights[i])
            for k in range(len(other_codes)):
                total = multiply_add(broadcast(1.0), load(other_effects, other_codes[k][i] * LANES), total)
            for k in range(len(other_codes)):
                offset = other_codes[k][i] * LANES
                store(sums, offset, multiply_add(weight, total, load(sums, offset)))


@kernel
def subtract_outer_products(
    indptr: Array, left: Array, right: Array, row_offsets: Array, column_offsets: Array, matrix: Array
) -> None:
    """Subtract the outer product of each pair of sparse rows from a packed `matrix`.

    The entries a and b of one row address `matrix[row_offsets[a] + column_offsets[b]]`.
    """
    for row in range(len(indptr) - 1):
        for a in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            for b in range(uint64(indptr[row]), uint64(indptr[row + 1])):
                matrix[uint64(row_offsets[a] + column_offsets[b])] -= left[a] * right[b]


@kernel
def multiply_on_pattern(
    indptr: Array, values: Array, row_offsets: Array, column_offsets: Array, matrix: Array, product: Array
) -> None:
    """Multiply each sparse row by a packed symmetric `matrix`, and keep the entries in the row's pattern."""
    for row in range(len(indptr) - 1):
        for a in range(uint64(indptr[row]), uint64(indptr[row + 1])):
            total = 0.0
            for b in range(uint64(indptr[row]), uint64(indptr[row + 1])):
                total += matrix[uint64(row_offsets[a] + column_offsets[b])] * values[b]
            product[a] = total


@helper
def _evaluate_group(rows: Array, count: int, shift: float) -> tuple[float, float, float]:
    """Sum the loss of `count` rows and its two derivatives, with `shift` added to the predictor.

    Each row's weighted residual and curvature are stored too.
    """
    total_loss = total_residual = total_curvature = 0.0
    for i in range(uint64(count)):
        loss, residual, variance = evaluate_logit_loss(rows[_PREDICTOR, i] + shift, rows[_Y, i])
        weight = rows[_WEIGHT, i]
        rows[_RESIDUAL, i], rows[_CURVATURE, i] = weight * residual, weight * variance
        total_loss += weight * loss
        total_residual += weight * residual
        total_curvature += weight * variance
    return total_loss, total_residual, total_curvature


@helper
def _find_mode(rows: Array, count: int, sd: float, mode: float) -> tuple[float, float, float, float]:
    """Return the mode of a group's standardised intercept, and `_evaluate_group` there.

    The objective has a curvature of at least 1, so its slope brackets the mode. A Newton step that leaves the
    bracket, or is not half the previous one, is replaced by bisection.
    """
    low, high, previous_step = -np.inf, np.inf, np.inf
    for _ in range(_MAX_MODE_ITERATIONS):
        loss, residual, curvature = _evaluate_group(rows, count, sd * mode)
        slope = sd * residual + mode
        step = -slope / (1 + sd * sd * curvature)
        if not abs(step) > _MODE_TOLERANCE:
            break
        low, high = (max(low, mode - 2 * slope), mode) if slope > 0 else (mode, min(high, mode - 2 * slope))
        if not low < mode + step < high or 2 * abs(step) > previous_step:
            step = (low + high) / 2 - mode
        mode, previous_step = mode + step, abs(step)
    return mode, loss, residual, curvature


@kernel
def integrate_groups(
    starts: Array,
    predictor: Array,
    y: Array,
    weights: Array,
    sd: float,
    nodes: Array,
    log_weights: Array,
    modes: Array,
    sd_gradient: Array,
    row_curvature: Array,
    rows: Array,
) -> float:
    """Return the negative log-likelihood of some groups by adaptive Gauss-Hermite quadrature.

    `predictor` is replaced by the derivative by it, and `sd_gradient` gets each group's derivative by `sd`.
    Both include the dependence of the nodes on the parameters. `modes` holds starting values, and is updated;
    `row_curvature` is that at the modes. `rows` is scratch space, with a column for each row of one group.
    """
    total = 0.0
    for group in range(len(modes)):
        start, count = uint64(starts[group]), starts[group + 1] - starts[group]
        for i in range(uint64(count)):
            rows[_PREDICTOR, i], rows[_Y, i] = predictor[start + i], y[start + i]
            rows[_WEIGHT, i], predictor[start + i] = weights[start + i], 0.0
        mode, mode_loss, residual, curvature = _find_mode(rows, count, sd, modes[group])
        modes[group], third_derivative = mode, 0.0
        for i in range(uint64(count)):
            probability = rows[_RESIDUAL, i] / rows[_WEIGHT, i] + rows[_Y, i]
            row_curvature[start + i] = rows[_CURVATURE, i]
            rows[_THIRD_DERIVATIVE, i] = rows[_CURVATURE, i] * (1 - 2 * probability)
            third_derivative += rows[_THIRD_DERIVATIVE, i]
        precision = 1 + sd * sd * curvature
        scale = 1 / np.sqrt(precision)

        mass = by_mode = by_scale = by_sd = 0.0
        for q in range(len(nodes)):
            value, loss, node_residual = mode + scale * nodes[q], mode_loss, residual
            if len(nodes) > 1:
                loss, node_residual, _ = _evaluate_group(rows, count, sd * value)
            weight = np.exp(log_weights[q] + mode_loss - loss + (mode * mode - value * value) / 2)
            mass += weight
            by_mode += weight * (sd * node_residual + value)
            by_scale += weight * (sd * node_residual + value) * nodes[q]
            by_sd += weight * node_residual * value
            for i in range(uint64(count)):
                predictor[start + i] += weight * rows[_RESIDUAL, i]
        total += mode_loss + mode * mode / 2 - np.log(mass * scale)

        # The chain rule through the scale, and through the mode by the implicit function theorem.
        by_precision = (1 - scale * by_scale / mass) / (2 * precision)
        adjoint = (by_mode / mass + by_precision * sd**3 * third_derivative) / precision
        sd_gradient[group] = (
            by_sd / mass
            + by_precision * sd * (2 * curvature + sd * third_derivative * mode)
            - adjoint * (residual + sd * curvature * mode)
        )
        for i in range(uint64(count)):
            through_nodes = (
                by_precision * sd * rows[_THIRD_DERIVATIVE, i] - adjoint * row_curvature[start + i]
            )
            predictor[start + i] = predictor[start + i] / mass + sd * through_nodes
    return total
