"""The row updates of adaptive dual coordinate ascent: softmax on sparse rows, and logit on dense rows.

Centering would make each update a second sweep over all columns, so it is applied lazily: the last two rows
of `coef` are a pending multiple of the center, and the intercept. `center_norm` is the center's weighted
squared norm. Class vectors are padded to a multiple of LANES.
"""

import numpy as np
from numba import uint64

from ogive.backends.cpu.compilation import Array, Csr, helper, kernel
from ogive.backends.cpu.kernels.loss import _exp, evaluate_logit_loss
from ogive.backends.cpu.kernels.simd import (
    LANES,
    broadcast,
    load,
    multiply,
    multiply_add,
    prefetch,
    reduce_sum,
    store,
)
from ogive.backends.cpu.kernels.sparse_rows import get_row_bounds
from ogive.backends.cpu.kernels.stochastic.dual_ascent import solve_logit_subproblem

# The fields of the per-row `state`. CENTER_DOT is the row's inner product with the center, and SQUARED_NORM
# the centered row's with itself, both weighted by the step sizes. GAIN and VALUE are from the last update.
Y, WEIGHT, CENTER_DOT, SQUARED_NORM, GAIN, VALUE = range(6)
FIELD_COUNT = 6
# The rows of `scratch`.
_PREDICTOR, _LOGIT, _PROBABILITY, _DAMPING, _STEP = range(5)
SCRATCH_ROW_COUNT = 5

_MAX_NEWTON_ITERATIONS = 30
_MAX_LINEAR_STEP = 0.5  # A smaller Newton step in every logit is applied to first order.
_PREFETCH_ENTRIES = 12


@helper
def _solve_row_subproblem(scratch: Array, residuals: Array, y: int, norm: float, class_count: int) -> None:
    """Solve p = softmax(predictor - norm * change) for change = p - onehot(y) - `residuals`, into _STEP.

    This is Newton's method on the logits, whose Jacobian is diagonal plus rank one.
    """
    classes, target = range(uint64(class_count)), uint64(y)
    for k in classes:
        scratch[_LOGIT, k] = scratch[_PREDICTOR, k]
    residuals[target] += 1.0
    for _ in range(_MAX_NEWTON_ITERATIONS):
        maximum, total, numerator, denominator, has_long_step = -np.inf, 0.0, 0.0, 0.0, False
        for k in classes:
            maximum = max(maximum, scratch[_LOGIT, k])
        for k in range(uint64(scratch.shape[1])):
            scratch[_PROBABILITY, k] = _exp(min(scratch[_LOGIT, k] - maximum, 0.0))
        for k in classes:
            total += scratch[_PROBABILITY, k]
        scale = 1.0 / total
        for k in classes:
            scratch[_PROBABILITY, k] = probability = scratch[_PROBABILITY, k] * scale
            scratch[_DAMPING, k] = damping = 1.0 / (1.0 + norm * probability)
            error = scratch[_PREDICTOR, k] - scratch[_LOGIT, k] - norm * (probability - residuals[k])
            scratch[_STEP, k] = error
            numerator += probability * damping * error
            denominator += probability * damping
        shift = numerator / denominator
        for k in classes:
            scratch[_STEP, k] = step = (scratch[_STEP, k] - shift) * scratch[_DAMPING, k]
            has_long_step |= abs(step) > _MAX_LINEAR_STEP
        if not has_long_step:
            break
        # The exponential makes an increase overshoot once norm * probability is above 1.
        ceiling = maximum + np.log(total / norm)
        for k in classes:
            logit = scratch[_LOGIT, k]
            scratch[_LOGIT, k] = min(logit + scratch[_STEP, k], max(logit + 1.0, ceiling))
    for k in classes:
        step = 0.0 if has_long_step else scratch[_STEP, k]
        scratch[_STEP, k] = scratch[_PROBABILITY, k] * (1.0 + step) - residuals[k]
    residuals[target] -= 1.0


@kernel
def update_sparse_rows(
    csr: Csr,
    rows: Array,
    state: Array,
    residuals: Array,
    step_sizes: Array,
    center_norm: float,
    coef: Array,
    scratch: Array,
) -> None:
    """Maximise the dual over the `residuals` of each of `rows` in turn, and update `coef` to match."""
    values, columns, indptr = csr
    width, class_count = coef.shape[1], residuals.shape[1]
    multiple, intercept, last_entry = uint64(len(coef) - 2), uint64(len(coef) - 1), uint64(len(columns) - 1)
    for position in range(len(rows)):
        row, next_row = rows[position], rows[min(position + 1, len(rows) - 1)]
        start, stop = get_row_bounds(csr, row)
        for entry in range(np.int64(indptr[next_row]), np.int64(indptr[next_row + 1]), LANES):
            prefetch(values, entry)
            prefetch(columns, entry)
        weight, center_dot, norm = state[row, WEIGHT], state[row, CENTER_DOT], state[row, SQUARED_NORM]
        for k in range(0, width, LANES):
            prefetch(residuals, next_row * class_count + k)
            prefetch(state, next_row * FIELD_COUNT)
            pending = load(coef, np.int64(multiple) * width + k)
            sums = multiply_add(broadcast(center_dot), pending, load(coef, np.int64(intercept) * width + k))
            store(scratch, k, sums)
        for entry in range(start, stop):
            value, offset = broadcast(values[entry]), np.int64(columns[entry]) * width
            ahead = np.int64(columns[min(entry + uint64(_PREFETCH_ENTRIES), last_entry)]) * width
            prefetch(step_sizes, columns[entry])
            for k in range(0, width, LANES):
                prefetch(coef, ahead + k)
                store(scratch, k, multiply_add(value, load(coef, offset + k), load(scratch, k)))

        y = np.int64(state[row, Y])
        _solve_row_subproblem(scratch, residuals[row], y, weight * norm, class_count)
        square_sum, value_sum = 0.0, -np.log(scratch[_PROBABILITY, y])
        for k in range(uint64(class_count)):
            step = scratch[_STEP, k]
            residuals[row, k] += step
            square_sum += step * step
            value_sum -= 0.5 * residuals[row, k] * scratch[_PREDICTOR, k]
            coef[multiple, k] += weight * step
            coef[intercept, k] += weight * step * (center_dot - center_norm)
        state[row, GAIN], state[row, VALUE] = weight**2 * norm * square_sum, weight * value_sum

        for entry in range(start, stop):
            factor = broadcast(-weight * values[entry] * step_sizes[columns[entry]])
            offset = np.int64(columns[entry]) * width
            for k in range(0, width, LANES):
                steps = load(scratch, _STEP * width + k)
                store(coef, offset + k, multiply_add(factor, steps, load(coef, offset + k)))


@kernel
def update_dense_rows(
    X: Array, rows: Array, state: Array, residuals: Array, step_sizes: Array, center_norm: float, coef: Array
) -> None:
    """As `update_sparse_rows`, for the logit loss. `residuals` and `coef` are vectors."""
    width = X.shape[1]
    simd_width = width - width % LANES
    for position, row in enumerate(rows):
        values, next_values = X[row], X[rows[min(position + 1, len(rows) - 1)]]
        y, weight, sums = state[row, Y], state[row, WEIGHT], broadcast(0.0)
        center_dot, norm = state[row, CENTER_DOT], weight * state[row, SQUARED_NORM]
        for j in range(0, simd_width, LANES):  # Each of the two sweeps prefetches half of the next row.
            prefetch(next_values, j // 2)
            sums = multiply_add(load(values, j), load(coef, j), sums)
        predictor = coef[-1] + coef[-2] * center_dot + reduce_sum(sums)
        for j in range(simd_width, width):
            predictor += values[j] * coef[j]
        loss, residual, curvature = evaluate_logit_loss(predictor, y)
        step = (residual - residuals[row]) / (1 + norm * curvature)
        if abs(step * norm) > _MAX_LINEAR_STEP:
            step = solve_logit_subproblem(predictor + norm * residuals[row], norm, y) - residuals[row]
        residuals[row] += step
        state[row, GAIN] = weight * norm * step**2
        state[row, VALUE] = weight * (loss - residuals[row] * predictor / 2)
        for j in range(0, simd_width, LANES):
            prefetch(next_values, (width + j) // 2)
            factors = multiply(broadcast(-weight * step), load(step_sizes, j))
            store(coef, j, multiply_add(factors, load(values, j), load(coef, j)))
        for j in range(simd_width, width):
            coef[j] -= weight * step * step_sizes[j] * values[j]
        coef[-2] += weight * step
        coef[-1] += weight * step * (center_dot - center_norm)
