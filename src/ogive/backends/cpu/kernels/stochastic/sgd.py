"""Kernels of mini-batch gradient descent. `z` holds a batch's linear predictor, then its residuals."""

from typing import Any

import numpy as np
from numba import uint64

from ogive.backends.cpu.compilation import Array, Csr, inlined, kernel
from ogive.backends.cpu.kernels.fused_pass import accumulate_dense_gradient, accumulate_dense_predictor
from ogive.backends.cpu.kernels.loss import (
    compute_binomial_loss_gradient,
    compute_multinomial_loss_gradient,
    evaluate_logit_loss,
)
from ogive.backends.cpu.kernels.simd import (
    LANES,
    broadcast,
    load,
    load_masked,
    multiply_add,
    prefetch,
    reduce_sum,
    store,
)
from ogive.backends.cpu.kernels.sparse_rows import add_scaled_row, dot_row, get_row_bounds, prefetch_entry

_PREFETCH_ROWS = 4  # Shuffled rows defeat the hardware prefetcher.


@kernel
def copy_scaled_rows(
    sparse: Csr, inverse_scale: Array, rows: Array, copy: Csr, start: int, stop: int
) -> None:
    """Set copy[start:stop] to sparse[rows[start:stop]] * inverse_scale. `copy` has its indptr already."""
    values, columns, indptr = sparse
    for i in range(start, stop):
        prefetch(indptr, rows[min(i + 2 * _PREFETCH_ROWS, stop - 1)])
        begin, end = get_row_bounds(sparse, rows[i])
        next_begin, next_end = get_row_bounds(sparse, rows[min(i + _PREFETCH_ROWS, stop - 1)])
        prefetch_entry(sparse, next_end, np.int64(-1))
        distance, target = np.int64(next_begin) - np.int64(begin), uint64(copy[2][i])
        for entry in range(begin, end):
            prefetch_entry(sparse, entry, distance)
            copy[0][target], copy[1][target] = values[entry] * inverse_scale[columns[entry]], columns[entry]
            target += uint64(1)


@inlined
def _prefetch_range(array: Array, first: int, stop: int) -> None:
    index = np.int64(first)
    while index < np.int64(stop):
        prefetch(array, index)
        index += 8  # a cache line of float64
    prefetch(array, np.int64(stop) - 1)


@inlined
def _apply_ridge(state: Array, momentum: float, rate: float, ridge: Array) -> None:
    """Decay the velocity and add the ridge step, or without momentum apply it to the coefficients."""
    if momentum:
        for j in range(uint64(len(ridge))):
            state[1, j] = momentum * state[1, j] - rate * ridge[j] * state[0, j]
    else:
        for j in range(uint64(len(ridge))):
            state[0, j] *= 1 - rate * ridge[j]


@inlined
def _accumulate_row_predictor(batch: Array, coef: Array, z: Array) -> None:
    """`accumulate_dense_predictor` for a batch of one row, which that kernel would pad to four."""
    for k in range(len(coef)):
        sums = broadcast(0.0)
        for j in range(0, batch.size, LANES):
            values = load_masked(batch, j, batch.size - j)
            sums = multiply_add(values, load(coef, k * coef.shape[1] + j), sums)
        z[uint64(k), 0] += reduce_sum(sums)


@inlined
def _apply_row_step(batch: Array, z: Array, rate: float, ridge: Array, coef: Array) -> None:
    """Scale one row's residuals in `z` by -rate, and apply the loss and ridge steps in one loop."""
    for k in range(len(coef)):
        z[uint64(k), 0] = step = -rate * z[uint64(k), 0]
        for j in range(0, batch.size, LANES):
            index = k * coef.shape[1] + j
            shrinkage = multiply_add(load(ridge, index), broadcast(-rate), broadcast(0.0))
            shrunk = multiply_add(shrinkage, load(coef, index), load(coef, index))
            store(coef, index, multiply_add(load_masked(batch, j, batch.size - j), broadcast(step), shrunk))


@inlined
def _accumulate_sparse_predictor(sparse: Csr, row: int, coef: Array, z: Array, i: int, next_row: int) -> None:
    """z[:, i] += sparse[row] @ coef, while prefetching `next_row`."""
    (values, columns, _), predictor_count = sparse, uint64(len(z))
    (first, stop), (next_first, next_stop) = get_row_bounds(sparse, row), get_row_bounds(sparse, next_row)
    distance = np.int64(next_first) - np.int64(first)
    # If that row is longer, only its end is prefetched: another loop would cost a branch misprediction.
    prefetch_entry(sparse, next_stop, np.int64(-1))
    if predictor_count == 1:
        z[0, i] += dot_row(sparse, row, coef, distance)
        return
    for k in range(predictor_count):
        even = odd = 0.0
        for entry in range(first, stop):
            prefetch_entry(sparse, entry, distance)
            even, odd = odd + values[entry] * coef[columns[entry] * predictor_count + k], even
        z[k, i] += even + odd


@inlined
def _apply_sparse_step(sparse: Csr, row: int, steps: Array, i: int, out: Array) -> None:
    """out += the outer product of sparse[row] and steps[:, i]."""
    (values, columns, _), predictor_count = sparse, uint64(len(steps))
    if predictor_count == 1:
        add_scaled_row(sparse, row, steps[0, i], out, None)
        return
    for k in range(predictor_count):
        step = steps[k, i]
        for entry in range(*get_row_bounds(sparse, row)):
            out[columns[entry] * predictor_count + k] += step * values[entry]


@kernel
def run_steps(
    dense: Array | None,
    is_column_major: bool,
    sparse: Csr | None,
    y: Array,
    weights: Array,
    offset: Array,
    center: Array,
    inverse_scale: Array,
    rows: Array,
    sparse_rows: Array,
    start_rate: float,
    decay: float,
    momentum: float,
    ridge_interval: int,
    dense_ridge: Array,
    sparse_ridge: Array,
    dense_state: Array,
    sparse_state: Array,
    scratch: tuple[Array, ...],
) -> float:
    """Step through `rows` at a rate that falls by `decay` per row, and return the sum of the losses.

    Empty `weights` are ones, and an empty `offset` is zeros. `batch` holds the dense columns of a batch.
    """
    batch, z, curvature, labels, batch_weights, work = scratch
    size, dense_count, predictor_count = len(batch), batch.shape[1] - 1, uint64(dense_state.shape[1])
    # Without momentum a step updates the coefficients directly, and touches only the batch's columns.
    target, is_single_row = 1 if momentum else 0, size == 1 and not momentum
    dense_coef, dense_target, dense_flat = dense_state[0], dense_state[target], dense_state.reshape(2, -1)
    sparse_coef, sparse_target = sparse_state[0], sparse_state[target]
    zero, last, loss_sum, pending_rate, pending_count = np.int64(0), len(rows) - 1, 0.0, 0.0, 0

    for start in range(0, len(rows), size):
        count, rate = min(size, len(rows) - start), start_rate - decay * start
        for i in range(uint64(count)):
            index: Any = start + np.int64(i)
            row, next_row = uint64(rows[index]), rows[min(index + 2 * _PREFETCH_ROWS, last)]
            prefetch(y, next_row)
            labels[i] = y[row]
            if weights.size:
                prefetch(weights, next_row)
                batch_weights[i] = weights[row]
            for k in range(predictor_count):
                z[k, i] = offset[row, k] if offset.size else 0.0
            if dense is not None:
                if is_column_major:
                    for j in range(uint64(dense_count)):
                        batch[i, j] = (dense[j, row] - center[j]) * inverse_scale[j]
                else:
                    _prefetch_range(dense, next_row * dense_count, (next_row + 1) * dense_count)
                    for j in range(uint64(dense_count)):
                        batch[i, j] = (dense[row, j] - center[j]) * inverse_scale[j]
            if sparse is not None:
                prefetch(sparse[2], sparse_rows[min(index + 2 * _PREFETCH_ROWS, last)])
                upcoming = sparse_rows[min(index + _PREFETCH_ROWS, last)]
                _accumulate_sparse_predictor(sparse, sparse_rows[index], sparse_coef, z, i, upcoming)

        if is_single_row:
            _accumulate_row_predictor(batch, dense_coef, z)
        else:
            accumulate_dense_predictor(batch, False, zero, count, dense_coef, z)
        if is_single_row and predictor_count == 1:
            loss, residual, _ = evaluate_logit_loss(z[0, 0] if batch_weights[0] else 0.0, labels[0])
            loss_sum, z[0, 0] = loss_sum + batch_weights[0] * loss, batch_weights[0] * residual
        elif predictor_count == 1:
            loss_sum += compute_binomial_loss_gradient(z, count, labels, batch_weights, curvature, zero)
        else:
            loss_sum += compute_multinomial_loss_gradient(
                z, count, labels, batch_weights, curvature, zero, work
            )

        if is_single_row:
            _apply_row_step(batch, z, rate, dense_ridge, dense_coef)
        else:
            for k in range(predictor_count):
                for i in range(uint64(count)):
                    z[k, i] *= -rate / count
            _apply_ridge(dense_flat, momentum, rate, dense_ridge)
            accumulate_dense_gradient(batch, False, zero, count, z, dense_target)
        if sparse is not None:
            if ridge_interval == 1:
                _apply_ridge(sparse_state, momentum, rate, sparse_ridge)
            for i in range(uint64(count)):
                _apply_sparse_step(sparse, sparse_rows[uint64(start) + i], z, i, sparse_target)
            pending_rate, pending_count = pending_rate + rate, pending_count + 1
            if ridge_interval > 1 and (pending_count == ridge_interval or start + count > last):
                for j in range(uint64(len(sparse_ridge))):  # The proximal form is stable at any rate.
                    sparse_coef[j] /= 1 + pending_rate * sparse_ridge[j]
                pending_rate, pending_count = 0.0, 0
        if momentum:
            for j in range(uint64(len(dense_ridge))):
                dense_flat[0, j] += dense_flat[1, j]
            for j in range(uint64(len(sparse_ridge))):
                sparse_coef[j] += sparse_target[j]
    return loss_sum
