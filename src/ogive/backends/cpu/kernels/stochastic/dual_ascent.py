"""Kernels of dual coordinate ascent: one thread's row updates, and the merging of threads' coefficients."""

import numpy as np
from numba import uint64

from ogive.backends.cpu.compilation import Array, Csr, helper, inlined, kernel
from ogive.backends.cpu.kernels.loss import evaluate_logit_loss
from ogive.backends.cpu.kernels.simd import prefetch
from ogive.backends.cpu.kernels.sparse_rows import add_scaled_row, dot_row, get_row_bounds

# The fields of the per-row `state`. RESIDUAL is the dual variable. CENTER_DOT is the row's inner product with
# the center and SQUARED_NORM the centered row's with itself, both weighted by the columns' step sizes.
Y, WEIGHT, OFFSET, RESIDUAL, CENTER_DOT, SQUARED_NORM = range(6)
FIELD_COUNT = 6

# One Newton step solves a row's subproblem unless it changes the predictor by more than this.
_MAX_LINEAR_CHANGE = 2
_MAX_NEWTON_ITERATIONS, _NEWTON_TOLERANCE = 50, 0.1


@helper
def solve_logit_subproblem(predictor: float, squared_norm: float, y: float) -> float:
    """Solve r = sigmoid(predictor - squared_norm * r) - y. From the inflection point, Newton is monotone."""
    z = min(max(0.0, predictor + squared_norm * (y - 1)), predictor + squared_norm * y)
    for _ in range(_MAX_NEWTON_ITERATIONS):
        _, residual, curvature = evaluate_logit_loss(z, y)
        step = (predictor - squared_norm * residual - z) / (1 + squared_norm * curvature)
        z += step
        if not abs(step) > _NEWTON_TOLERANCE:
            break
    return residual + curvature * step


@inlined
def _store_row_norm(
    csr: Csr, row: int, step_sizes: Array | None, center: Array, center_norm: float, state: Array
) -> None:
    values, columns, _ = csr
    center_dot = square_sum = 0.0
    for entry in range(*get_row_bounds(csr, row)):
        scaled = values[entry] * (1.0 if step_sizes is None else step_sizes[uint64(2) * columns[entry]])
        center_dot += scaled * center[columns[entry]]
        square_sum += scaled * values[entry]
    state[CENTER_DOT, row] = center_dot
    state[SQUARED_NORM, row] = max(square_sum - 2 * center_dot + center_norm, 0.0)


@kernel
def update_rows(
    csr: Csr,
    state: Array,
    center: Array,
    center_norm: float,
    are_norms_stale: bool,
    run_length: int,
    update_scale: float,
    min_gain: float,
    run_starts: Array,
    local_coef: Array,
    step_sizes: Array | None,
    z: Array,
) -> tuple[float, float]:
    """Update the residuals of the runs of rows at `run_starts`. Return their curvature and the dual gain.

    `local_coef` holds this thread's coefficients, interleaved with `step_sizes` (None: all 1) so that one
    cache line serves both. Centering would make each update dense, so it is applied lazily: the last two
    elements are a pending multiple of `center` and the intercept. `center_norm` is the squared norm of
    `center`, weighted by the step sizes. Updates are multiplied by `update_scale` to account for the other
    threads, and skipped if they gain less than `min_gain`. `z` is scratch space for a mini-batch of rows,
    whose predictors are all computed before any update so that their sigmoids pipeline.
    """
    indptr, row_count, batch_size, stride = csr[2], state.shape[1], z.shape[1], 1 if step_sizes is None else 2
    center_multiple, intercept, curvature_sum, gain = local_coef[-2], local_coef[-1], 0.0, 0.0
    for run in range(len(run_starts)):
        start, next_start = run_starts[run], run_starts[run + 1 - len(run_starts)]
        stop = min(start + run_length, row_count)
        distance = np.int64(indptr[next_start]) - np.int64(indptr[start])
        for batch_start in range(start, stop, batch_size):
            first_row, count = uint64(batch_start), uint64(min(batch_size, stop - batch_start))
            for field in range(len(state)):
                prefetch(state, field * row_count + batch_start + next_start - start)
            for i in range(count):
                row = first_row + i
                predictor = dot_row(csr, row, local_coef, distance, stride)
                if are_norms_stale and state[WEIGHT, row]:
                    _store_row_norm(csr, row, step_sizes, center, center_norm, state)
                predictor += state[OFFSET, row] + intercept + center_multiple * state[CENTER_DOT, row]
                z[0, i] = predictor if state[WEIGHT, row] else 0.0
            for i in range(count):
                row, weight = first_row + i, state[WEIGHT, first_row + i]
                _, residual, curvature = evaluate_logit_loss(z[0, i], state[Y, row])
                damping = 1 / (1 + state[SQUARED_NORM, row] * weight * curvature)
                z[1, i] = (weight * residual - state[RESIDUAL, row]) * damping
                curvature_sum += weight * curvature * damping
            for i in range(count):
                row, step = first_row + i, z[1, i]
                weight, norm, previous = state[WEIGHT, row], state[SQUARED_NORM, row], state[RESIDUAL, row]
                if abs(step * norm) > _MAX_LINEAR_CHANGE:
                    residual = solve_logit_subproblem(z[0, i] + norm * previous, norm * weight, state[Y, row])
                    step = weight * residual - previous
                gain += step * step * norm
                if step * step * norm > min_gain:
                    state[RESIDUAL, row], step = previous + step, step * update_scale
                    add_scaled_row(csr, row, -step, local_coef, None, stride, step_sizes)
                    center_multiple += step
                    intercept += step * (state[CENTER_DOT, row] - center_norm)
    local_coef[-2], local_coef[-1] = center_multiple, intercept
    return curvature_sum, gain


@kernel
def average_coefficients(local_coefs: Array) -> None:
    """Replace each thread's coefficients by the mean over the threads."""
    length = uint64(local_coefs.shape[1])
    for thread in range(1, len(local_coefs)):
        for j in range(length):
            local_coefs[0, j] += (local_coefs[thread, j] - local_coefs[0, j]) * (1 / (thread + 1))
    for thread in range(1, len(local_coefs)):
        for j in range(length):
            local_coefs[thread, j] = local_coefs[0, j]


@kernel
def copy_to_local(coef: Array, center: Array, local_coef: Array) -> None:
    """Copy `coef`, which is for centered columns, into the interleaved layout of `update_rows`."""
    intercept = 0.0
    for j in range(uint64(len(coef))):
        local_coef[uint64(2) * j] = coef[j]
        intercept -= coef[j] * center[j]
    local_coef[-2], local_coef[-1] = 0.0, intercept


@kernel
def extract_local_update(coef: Array, center: Array, local_coef: Array, scale: float, update: Array) -> None:
    """update = scale * (local_coef - coef). Other cores read only `update`, so `local_coef` stays cached."""
    center_multiple = local_coef[-2]
    for j in range(uint64(len(coef))):
        value, step_size = local_coef[uint64(2) * j], local_coef[uint64(2) * j + uint64(1)]
        update[j] = (value + center_multiple * center[j] * step_size - coef[j]) * scale


@kernel
def merge_thread_updates(
    updates: Array, coupling: Array, row_fraction: float, previous_anchor: Array, anchor: Array, coef: Array
) -> None:
    """Add the threads' `updates` to `coef`, and move the proximal `anchor`, which `coef` follows.

    The residuals of `row_fraction` of the rows were computed near `previous_anchor`, and now near the
    midpoint of these updates. The anchor moves by that much, and `coef` by `coupling` times as much.
    """
    for thread in range(1, len(updates)):
        for j in range(uint64(len(coef))):
            updates[0, j] += updates[thread, j]
    for j in range(uint64(len(coef))):
        anchor_step = (coef[j] + 0.5 * updates[0, j] - previous_anchor[j]) * row_fraction
        anchor[j] += anchor_step
        coef[j] += updates[0, j] + coupling[j] * anchor_step
