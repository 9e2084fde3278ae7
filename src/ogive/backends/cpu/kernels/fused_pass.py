"""The fused pass: linear predictor, loss and gradient, with one read of X.

A block of rows is multiplied by the coefficients, converted to residuals, and multiplied into the gradient
while it is still in the CPU cache. `z[k, i]` is the predictor, and then the residual, of class k and row i.

Each row of an output array needs LANES elements of padding (a sparse output needs them only at its end).
Indices are unsigned, which removes the wraparound check from each access and lets loops vectorise.
"""

import numpy as np
from numba import uint64

from ogive.backends.cpu.compilation import Array, Csr, helper, inlined, kernel
from ogive.backends.cpu.kernels.links import compute_probit_loss_gradient
from ogive.backends.cpu.kernels.loss import compute_binomial_loss_gradient, compute_multinomial_loss_gradient
from ogive.backends.cpu.kernels.multinomial.products import accumulate_product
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
from ogive.backends.cpu.kernels.sparse_rows import (
    PREFETCH_DISTANCE,
    add_scaled_row,
    dot_row,
    get_row_bounds,
    prefetch_entry,
)

# The operations of `run_fused_pass`.
MATVEC, RMATVEC, LOSS_GRADIENT, PROBIT_LOSS_GRADIENT = range(4)
# With so few classes, the vectors of neighbouring columns overlap, and each update would wait for the last.
_MAX_SCALAR_CLASSES = 4
_CLASS_PREFETCH_ENTRIES = np.uint64(24)


@helper
def accumulate_matvec(
    A: Array, start: int, stop: int, column: int, width: int, v: Array, out: Array, distance: int
) -> None:
    """out[k, :] += A[start:stop, column : column + width] @ v[k, :], four rows of A for each load of v.

    The four rows are far apart, because several streams get more memory bandwidth than one. Up to three
    elements of padding in each row of `out` are overwritten. Two of the four streams are prefetched here,
    `distance` elements ahead, and the other two in `accumulate_rmatvec`.
    """
    last, length, tail = stop - 1, A.shape[1], width % LANES
    simd_width = width - tail
    stride = (stop - start + 3) >> 2
    for i in range(start, start + stride):
        a, b = i * length + column, min(i + stride, last) * length + column
        c, d = min(i + 2 * stride, last) * length + column, min(i + 3 * stride, last) * length + column
        for k in range(len(v)):
            sum_a = sum_b = sum_c = sum_d = broadcast(0.0)
            offset, lookahead = k * v.shape[1], distance if k == 0 else 0
            for j in range(0, simd_width, LANES):
                prefetch(A, a + lookahead + j)
                prefetch(A, b + lookahead + j)
                factors = load(v, offset + j)
                sum_a = multiply_add(load(A, a + j), factors, sum_a)
                sum_b = multiply_add(load(A, b + j), factors, sum_b)
                sum_c = multiply_add(load(A, c + j), factors, sum_c)
                sum_d = multiply_add(load(A, d + j), factors, sum_d)
            if tail:
                prefetch(A, a + lookahead + simd_width)
                prefetch(A, b + lookahead + simd_width)
                factors = load_masked(v, offset + simd_width, tail)
                sum_a = multiply_add(load_masked(A, a + simd_width, tail), factors, sum_a)
                sum_b = multiply_add(load_masked(A, b + simd_width, tail), factors, sum_b)
                sum_c = multiply_add(load_masked(A, c + simd_width, tail), factors, sum_c)
                sum_d = multiply_add(load_masked(A, d + simd_width, tail), factors, sum_d)
            out[uint64(k), uint64(i - start)] += reduce_sum(sum_a)
            out[uint64(k), uint64(i - start + stride)] += reduce_sum(sum_b)
            out[uint64(k), uint64(i - start + 2 * stride)] += reduce_sum(sum_c)
            out[uint64(k), uint64(i - start + 3 * stride)] += reduce_sum(sum_d)


@helper
def accumulate_rmatvec(
    A: Array, start: int, stop: int, column: int, width: int, u: Array, out: Array, distance: int
) -> None:
    """out[k, :] += u[k, :] @ A[start:stop, column : column + width], four rows of A for each store."""
    last, length, tail = stop - 1, A.shape[1], width % LANES
    simd_width = width - tail
    stride = (stop - start + 3) >> 2
    for i in range(start, start + stride):
        a, b = i * length + column, min(i + stride, last) * length + column
        c, d = min(i + 2 * stride, last) * length + column, min(i + 3 * stride, last) * length + column
        for k in range(len(u)):
            u_a = broadcast(u[uint64(k), uint64(i - start)])
            u_b = broadcast(u[uint64(k), uint64(i - start + stride)] if i + stride < stop else 0.0)
            u_c = broadcast(u[uint64(k), uint64(i - start + 2 * stride)] if i + 2 * stride < stop else 0.0)
            u_d = broadcast(u[uint64(k), uint64(i - start + 3 * stride)] if i + 3 * stride < stop else 0.0)
            offset, lookahead = k * out.shape[1], distance if k == 0 else 0
            for j in range(0, simd_width, LANES):
                prefetch(A, c + lookahead + j)
                prefetch(A, d + lookahead + j)
                sums = multiply_add(load(A, a + j), u_a, load(out, offset + j))
                sums = multiply_add(load(A, c + j), u_c, multiply_add(load(A, b + j), u_b, sums))
                store(out, offset + j, multiply_add(load(A, d + j), u_d, sums))
            if tail:
                prefetch(A, c + lookahead + simd_width)
                prefetch(A, d + lookahead + simd_width)
                sums = multiply_add(load_masked(A, a + simd_width, tail), u_a, load(out, offset + simd_width))
                sums = multiply_add(load_masked(A, b + simd_width, tail), u_b, sums)
                sums = multiply_add(load_masked(A, c + simd_width, tail), u_c, sums)
                store(out, offset + simd_width, multiply_add(load_masked(A, d + simd_width, tail), u_d, sums))


@helper
def accumulate_dense_predictor(
    buffer: Array, is_column_major: bool, start: int, count: int, coef: Array, z: Array
) -> None:
    """z += coef @ X[start : start + count].T, where `buffer` is X, or X.T if `is_column_major`."""
    zero = np.int64(0)  # A literal would compile the callee a second time.
    if is_column_major:
        accumulate_rmatvec(buffer, zero, len(buffer), start, count, coef, z, count)
    else:
        width = buffer.shape[1]
        accumulate_matvec(buffer, start, start + count, zero, width, coef, z, count * width)


@helper
def _accumulate_active_predictor(
    buffer: Array, is_column_major: bool, start: int, count: int, coef: Array, z: Array, active_columns: Array
) -> None:
    """As `accumulate_dense_predictor`, where `coef` is zero outside `active_columns`."""
    for k in range(uint64(len(z))):
        if is_column_major:
            for j in active_columns:
                for i in range(uint64(count)):
                    z[k, i] += coef[k, uint64(j)] * buffer[uint64(j), uint64(start) + i]
            continue
        for i in range(uint64(count)):
            predictor = 0.0
            for j in active_columns:
                predictor += coef[k, uint64(j)] * buffer[uint64(start) + i, uint64(j)]
            z[k, i] += predictor


@helper
def accumulate_dense_gradient(
    buffer: Array, is_column_major: bool, start: int, count: int, residuals: Array, out: Array
) -> None:
    """out += residuals @ X[start : start + count]."""
    zero = np.int64(0)
    if is_column_major:
        accumulate_matvec(buffer, zero, len(buffer), start, count, residuals, out, count)
    else:
        width = buffer.shape[1]
        accumulate_rmatvec(buffer, start, start + count, zero, width, residuals, out, count * width)


@inlined
def _prefetch_classes(csr: Csr, entry: int, matrix: Array, k: int) -> None:
    """Prefetch the vector of classes from `k` in the row of `matrix` that a later entry will use."""
    columns = csr[1]
    column = columns[min(uint64(entry + _CLASS_PREFETCH_ENTRIES), uint64(len(columns) - 1))]
    prefetch(matrix, np.int64(column) * matrix.shape[1] + k)
    prefetch(matrix, np.int64(column) * matrix.shape[1] + k + LANES - 1)


@helper
def _accumulate_sparse_predictor(
    csr: Csr, start: int, count: int, coef: Array, z: Array, class_scratch: Array | None
) -> None:
    """z[:, i] += csr[start + i] @ coef, for each of `count` rows."""
    values, columns, _ = csr
    class_count = len(z)
    for i in range(count):
        if class_scratch is None:
            z[0, uint64(i)] += dot_row(csr, start + i, coef, PREFETCH_DISTANCE)
        if class_scratch is not None:
            for k in range(0, class_count, LANES):
                sums = broadcast(0.0)
                for entry in range(*get_row_bounds(csr, start + i)):
                    prefetch_entry(csr, entry, PREFETCH_DISTANCE)
                    _prefetch_classes(csr, entry, coef, k)
                    factors = load_masked(coef, np.int64(columns[entry]) * class_count + k, class_count - k)
                    sums = multiply_add(broadcast(values[entry]), factors, sums)
                store(class_scratch, k, sums)
            for k in range(uint64(class_count)):
                z[k, uint64(i)] += class_scratch[k]


@helper
def _accumulate_sparse_gradient(
    csr: Csr, start: int, count: int, z: Array, out: Array, class_scratch: Array | None, is_cached: bool
) -> None:
    """out += csr[start : start + count].T @ z.T. Lanes past the last class add zero to the next row."""
    values, columns, _ = csr
    class_count = len(z)
    for i in range(count):
        if class_scratch is None:
            if is_cached:
                add_scaled_row(csr, start + i, z[0, uint64(i)], out, None)
            else:
                add_scaled_row(csr, start + i, z[0, uint64(i)], out, PREFETCH_DISTANCE)
        if class_scratch is not None and class_count <= _MAX_SCALAR_CLASSES:
            for entry in range(*get_row_bounds(csr, start + i)):
                for k in range(uint64(class_count)):
                    out[columns[entry], k] += values[entry] * z[k, uint64(i)]
        elif class_scratch is not None:
            for k in range(uint64(class_count)):
                class_scratch[k] = z[k, uint64(i)]
            for k in range(0, class_count, LANES):
                residuals = load_masked(class_scratch, k, class_count - k)
                for entry in range(*get_row_bounds(csr, start + i)):
                    _prefetch_classes(csr, entry, out, k)
                    offset = np.int64(columns[entry]) * class_count + k
                    store(out, offset, multiply_add(broadcast(values[entry]), residuals, load(out, offset)))


@kernel
def run_fused_pass(
    buffer: Array | None,
    is_column_major: bool,
    csr: Csr | None,
    operation: int,
    coef: Array,
    y: Array,
    weights: Array,
    offset: Array,
    row_output: Array,
    start_row: int,
    stop_row: int,
    active_columns: Array,
    dense_coef: Array,
    dense_gradient: Array,
    gradient: Array,
    z: Array,
    block_weights: Array,
    softmax_scratch: Array | None,
    class_scratch: Array | None,
    panel: Array | None,
) -> float:
    """Process rows `start_row` to `stop_row`. Empty `weights` are ones, and an empty `offset` is zeros.

    MATVEC writes X @ coef + offset to `row_output`. RMATVEC adds X.T @ offset to the gradient. LOSS_GRADIENT
    returns the loss, adds its gradient, and writes the family's curvature factors to `row_output`.

    The dense columns use `dense_coef` and `dense_gradient`, with one row for each class. A non-empty
    `active_columns` lists those with a non-zero coefficient. The last five arguments are scratch space, and
    the last three are None for one predictor: Numba prunes the branches for an argument that is None.
    """
    class_count, block_size = len(z), z.shape[1] - LANES
    dense_column_count, intercept_index = dense_coef.shape[1], uint64(len(coef) - 1)
    sparse_coef, sparse_gradient = coef[dense_column_count:], gradient[dense_column_count:]
    loss, row_stride = 0.0, 1 if is_column_major else dense_column_count
    for start in range(start_row, stop_row, block_size):
        count = min(block_size, stop_row - start)
        for k in range(uint64(class_count)):
            intercept = coef[intercept_index, k]
            for i in range(uint64(count)):
                z[k, i] = intercept
            for i in range(uint64(count if offset.size else 0)):
                z[k, i] += offset[k, uint64(start) + i]
        if operation != RMATVEC:
            if buffer is not None:
                if active_columns.size:
                    _accumulate_active_predictor(
                        buffer, is_column_major, start, count, dense_coef, z, active_columns
                    )
                elif panel is None:
                    accumulate_dense_predictor(buffer, is_column_major, start, count, dense_coef, z)
                elif panel is not None:
                    shape = dense_column_count, count
                    accumulate_product(
                        dense_coef,
                        buffer,
                        start * row_stride,
                        shape,
                        not is_column_major,
                        z,
                        panel,
                        (start + count) * row_stride,
                    )
            if csr is not None:
                _accumulate_sparse_predictor(csr, start, count, sparse_coef, z, class_scratch)
        if operation == MATVEC:
            for k in range(uint64(class_count)):
                for i in range(uint64(count)):
                    row_output[k, uint64(start) + i] = z[k, i]
            continue
        if operation >= LOSS_GRADIENT:
            for i in range(uint64(count if weights.size else 0)):
                block_weights[i] = weights[uint64(start) + i]
            if softmax_scratch is None:
                if operation == PROBIT_LOSS_GRADIENT:
                    loss += compute_probit_loss_gradient(z, count, y, block_weights, row_output, start)
                else:
                    loss += compute_binomial_loss_gradient(z, count, y, block_weights, row_output, start)
            if softmax_scratch is not None:
                loss += compute_multinomial_loss_gradient(
                    z, count, y, block_weights, row_output, start, softmax_scratch
                )
        if buffer is not None:
            if panel is None:
                accumulate_dense_gradient(buffer, is_column_major, start, count, z, dense_gradient)
            if panel is not None:
                shape = count, dense_column_count
                accumulate_product(
                    z,
                    buffer,
                    start * row_stride,
                    shape,
                    is_column_major,
                    dense_gradient,
                    panel,
                    (start + count) * row_stride,
                )
        if csr is not None:
            is_cached = operation >= LOSS_GRADIENT
            _accumulate_sparse_gradient(csr, start, count, z, sparse_gradient, class_scratch, is_cached)
        for k in range(uint64(class_count)):
            residual_sum = 0.0
            for i in range(uint64(count)):
                residual_sum += z[k, i]
            gradient[intercept_index, k] += residual_sum
    return loss
