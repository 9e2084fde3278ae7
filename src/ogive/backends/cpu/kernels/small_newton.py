"""Newton's method for a small dense logit problem, compiled as a whole."""

import numpy as np
from numba import uint64

from ogive.backends.cpu.compilation import Array, helper, kernel
from ogive.backends.cpu.kernels.dense_sums import accumulate_column_gram
from ogive.backends.cpu.kernels.fused_pass import accumulate_matvec, accumulate_rmatvec
from ogive.backends.cpu.kernels.loss import compute_binomial_loss_gradient

MAX_STEP_COUNT = 30
_MIN_RELATIVE_PIVOT = 1e-9
_MAX_RELATIVE_INCREASE = 1e-13  # Rounding error of the objective.
# The Hessian is reused after a smaller relative decrease of the objective, if the decrement falls this fast.
_HESSIAN_REUSE_DECREASE, _HESSIAN_REUSE_RATE = 1e-4, 0.03
_DECREMENT_RTOL = 5e-19
_MIN_CURVATURE = 1e-250


@helper
def _factorize_cholesky(matrix: Array, size: int) -> bool:
    """Factorise the lower triangle in place. Return False if a column is nearly collinear with the others."""
    for i in range(uint64(size)):
        for j in range(i + uint64(1)):
            remainder = matrix[i, j]
            for k in range(j):
                remainder -= matrix[i, k] * matrix[j, k]
            if j == i and not _MIN_RELATIVE_PIVOT * matrix[i, i] < remainder < np.inf:
                return False
            matrix[i, j] = np.sqrt(remainder) if j == i else remainder / matrix[j, j]
    return True


@helper
def _solve_cholesky(lower: Array, size: int, vector: Array) -> float:
    """Replace the gradient in `vector[0]` by inverse(H) @ gradient, and return the Newton decrement."""
    decrement = 0.0
    for j in range(size):
        for k in range(j):
            vector[0, j] -= lower[j, k] * vector[0, k]
        vector[0, j] /= lower[j, j]
        decrement += 0.5 * vector[0, j] * vector[0, j]
    for j in range(size - 1, -1, -1):
        vector[0, j] /= lower[j, j]
        for k in range(j):
            vector[0, k] -= lower[j, k] * vector[0, j]
    return decrement


@kernel
def run_newton(
    columns: Array,
    y: Array,
    weights: Array,
    offset: Array,
    ridge: Array,
    max_predictor_change: float,
    coef: Array,
    row_scratch: Array,
    matrix: Array,
    block: Array,
) -> tuple[float, float, int]:
    """Take damped Newton steps on `coef`, for `columns` = [X, 1].T, until the Newton decrement is negligible.

    Return the objective, the loss and the step count (0 on failure). Since the last Hessian, no predictor has
    changed by more than `max_predictor_change`, the last step included. `row_scratch` has four rows, and
    `matrix` four more than `block`, which is as `accumulate_column_gram` needs.
    """
    (size, row_count), zero = columns.shape, np.int64(0)
    z, scaled, curvature, hessian_weights = (
        row_scratch[:1],
        row_scratch[1:2],
        row_scratch[2:3],
        row_scratch[3],
    )
    last_step, no_center, step, displacement = matrix[-4], matrix[-3], matrix[-2:-1], matrix[-1]
    previous, decrement, is_stale = np.inf, np.inf, True
    for step_index in range(MAX_STEP_COUNT):
        for i in range(uint64(row_count)):
            z[0, i] = offset[i]
        accumulate_rmatvec(columns, zero, size, zero, row_count, coef, z, zero)
        objective = loss = compute_binomial_loss_gradient(z, row_count, y, weights, curvature, zero)
        for j in range(size):
            step[0, j] = ridge[j] * coef[0, j]
            objective += 0.5 * step[0, j] * coef[0, j]
        if not objective < previous * (1 + _MAX_RELATIVE_INCREASE):
            if not step_index:
                break
            for j in range(size):
                last_step[j] *= 0.5
                coef[0, j] += last_step[j]
                displacement[j] -= last_step[j]
            continue
        accumulate_matvec(columns, zero, size, zero, row_count, z, step, zero)
        if is_stale or previous - objective > _HESSIAN_REUSE_DECREASE * objective:
            for i in range(uint64(row_count)):
                hessian_weights[i] = curvature[0, i] * weights[i]
                scaled[0, i] = np.sqrt(hessian_weights[i])
            for j in range(size):
                for k in range(size):
                    matrix[j, k] = ridge[j] if k == j else 0.0
                displacement[j] = 0.0
            accumulate_column_gram(columns[:-1], scaled[0], no_center, zero, row_count, block, matrix)
            if not _factorize_cholesky(matrix, size):
                break
        previous, last_decrement, decrement = objective, decrement, _solve_cholesky(matrix, size, step)
        is_stale = decrement > _HESSIAN_REUSE_RATE * last_decrement
        for j in range(size):
            coef[0, j] -= step[0, j]
        if decrement < _DECREMENT_RTOL * objective:
            for i in range(uint64(row_count)):
                z[0, i] = scaled[0, i] = 0.0
            accumulate_rmatvec(columns, zero, size, zero, row_count, matrix[-2:], row_scratch[:2], zero)
            max_change = 0.0
            for i in range(uint64(row_count)):
                if hessian_weights[i] > _MIN_CURVATURE * weights[i]:
                    max_change = max(max_change, abs(z[0, i]) + abs(scaled[0, i]))
            if max_change <= max_predictor_change:
                return objective, loss, step_index + 1
            is_stale = True
        for j in range(size):
            displacement[j] += step[0, j]
            last_step[j] = step[0, j]
    return np.nan, np.nan, 0
