"""Sums over rows for the logit loss and for Firth's penalty.

The sparse columns come first, and the dense ones last. So the products of any column with the dense ones
are the last entries of that column in the pattern. Adjacent rows with equal values of `runs` have equal
sparse entries, which are processed once for the run.
"""

from typing import Any

from numba import int64, uint64

from ogive.backends.cpu.compilation import Array, Csr, helper, inlined, kernel
from ogive.backends.cpu.kernels.batched.ldl import Pattern
from ogive.backends.cpu.kernels.loss import evaluate_logit_loss
from ogive.backends.cpu.kernels.simd import LANES, broadcast, load, multiply, multiply_add, store

BLOCK_ROWS = 32
"""A multiple of four, because the dense products of four rows share each load and store."""
SCRATCH_VECTOR_COUNT = 6

type Rows = tuple[Array, Csr, Array]
"""The dense columns, the sparse columns, and `runs`."""


@inlined
def _add_product(out: Array, index: int, vector: Any, factor: float) -> None:
    """out[index] += vector * factor."""
    store(out, LANES * index, multiply_add(vector, broadcast(factor), load(out, LANES * index)))


@inlined
def _get_paired_value(csr: Csr, entry: int, other: int) -> float:
    """Return the value of `other`, doubled if it duplicates the column of `entry`, as in (a + b)**2."""
    values, columns, _ = csr
    return values[other] * (1.0 + ((columns[other] == columns[entry]) & (other != entry)))


@helper
def _compute_predictors(X: Rows, rows: Array, count: int, coef: Array, out: Array) -> None:
    """out[i] += X[rows[i]] @ coef, for i below `count`."""
    dense, (values, columns, row_starts), runs = X
    first_dense, sparse_sum = len(coef) - dense.shape[1], broadcast(0.0)
    for i in range(count):
        row, total = rows[i], load(out, LANES * i)
        if i == 0 or runs[row] != runs[rows[i - 1]]:
            sparse_sum = broadcast(0.0)
            for entry in range(row_starts[row], row_starts[row + uint64(1)]):
                sparse_sum = multiply_add(
                    broadcast(values[entry]), load(coef, LANES * columns[entry]), sparse_sum
                )
        for j in range(dense.shape[1]):
            total = multiply_add(
                broadcast(dense[row, uint64(j)]), load(coef, LANES * (first_dense + j)), total
            )
        store(out, LANES * i, multiply_add(sparse_sum, broadcast(1.0), total))


@helper
def _add_gradient(X: Rows, rows: Array, count: int, residuals: Array, out: Array) -> None:
    """out += X[rows[i]] * residuals[i], for i below `count`."""
    dense, (values, columns, row_starts), runs = X
    first_dense, run_sum = len(out) - dense.shape[1], broadcast(0.0)
    for i in range(count):
        row, residual = rows[i], load(residuals, LANES * i)
        for j in range(dense.shape[1]):
            _add_product(out, first_dense + j, residual, dense[row, uint64(j)])
        run_sum = multiply_add(residual, broadcast(1.0), run_sum)
        if i == count - 1 or runs[row] != runs[rows[i + 1]]:
            for entry in range(row_starts[row], row_starts[row + uint64(1)]):
                _add_product(out, int64(columns[entry]), run_sum, values[entry])
            run_sum = broadcast(0.0)


@helper
def _add_gram(
    pattern: Pattern, X: Rows, rows: Array, count: int, weights: Array, sums: Array, out: Array
) -> None:
    """out += weights[i] times the outer product of X[rows[i]], for i below `count`, a multiple of four."""
    (indptr, _, entry_table), (dense, csr, runs) = pattern, X
    (values, columns, row_starts), width = csr, dense.shape[1]
    for i in range(0, count, 4):
        row0, row1, row2, row3 = rows[i], rows[i + 1], rows[i + 2], rows[i + 3]
        for j in range(uint64(width)):
            factor0 = multiply(load(weights, LANES * i), broadcast(dense[row0, j]))
            factor1 = multiply(load(weights, LANES * (i + 1)), broadcast(dense[row1, j]))
            factor2 = multiply(load(weights, LANES * (i + 2)), broadcast(dense[row2, j]))
            factor3 = multiply(load(weights, LANES * (i + 3)), broadcast(dense[row3, j]))
            base = indptr[len(indptr) - width + int64(j)] - width
            for k in range(j, uint64(width)):
                target = LANES * (base + int64(k))
                total = multiply_add(factor0, broadcast(dense[row0, k]), load(out, target))
                total = multiply_add(factor1, broadcast(dense[row1, k]), total)
                total = multiply_add(factor2, broadcast(dense[row2, k]), total)
                store(out, target, multiply_add(factor3, broadcast(dense[row3, k]), total))
    run_weight = broadcast(0.0)
    for i in range(count if len(values) else 0):
        row, weight = rows[i], load(weights, LANES * i)
        if i == 0 or runs[row] != runs[rows[i - 1]]:
            run_weight = weight
            for k in range(width):
                store(sums, LANES * k, multiply(weight, broadcast(dense[row, uint64(k)])))
        else:
            run_weight = multiply_add(weight, broadcast(1.0), run_weight)
            for k in range(width):
                _add_product(sums, k, weight, dense[row, uint64(k)])
        if i < count - 1 and runs[row] == runs[rows[i + 1]]:
            continue
        for entry in range(row_starts[row], row_starts[row + uint64(1)]):
            value, column = values[entry], columns[entry]
            base, factor = indptr[column + uint64(1)] - width, multiply(run_weight, broadcast(value))
            for k in range(width):
                _add_product(out, base + k, load(sums, LANES * k), value)
            for other in range(row_starts[row], entry + uint64(1)):
                target = int64(entry_table[column, columns[other]])
                _add_product(out, target, factor, _get_paired_value(csr, entry, other))


@helper
def _compute_quadratic_forms(
    pattern: Pattern, X: Rows, rows: Array, count: int, form: Array, sums: Array, out: Array
) -> None:
    """out[i] = the product of `form` with the lower triangle of the outer product of X[rows[i]]."""
    (indptr, _, entry_table), (dense, csr, runs) = pattern, X
    (values, columns, row_starts), width = csr, dense.shape[1]
    for i in range(0, count, 4):
        row0, row1, row2, row3 = rows[i], rows[i + 1], rows[i + 2], rows[i + 3]
        total0 = total1 = total2 = total3 = broadcast(0.0)
        for j in range(uint64(width)):
            sum0 = sum1 = sum2 = sum3 = broadcast(0.0)
            base = indptr[len(indptr) - width + int64(j)] - width
            for k in range(j, uint64(width)):
                entry = load(form, LANES * (base + int64(k)))
                sum0 = multiply_add(entry, broadcast(dense[row0, k]), sum0)
                sum1 = multiply_add(entry, broadcast(dense[row1, k]), sum1)
                sum2 = multiply_add(entry, broadcast(dense[row2, k]), sum2)
                sum3 = multiply_add(entry, broadcast(dense[row3, k]), sum3)
            total0 = multiply_add(sum0, broadcast(dense[row0, j]), total0)
            total1 = multiply_add(sum1, broadcast(dense[row1, j]), total1)
            total2 = multiply_add(sum2, broadcast(dense[row2, j]), total2)
            total3 = multiply_add(sum3, broadcast(dense[row3, j]), total3)
        store(out, LANES * i, total0)
        store(out, LANES * (i + 1), total1)
        store(out, LANES * (i + 2), total2)
        store(out, LANES * (i + 3), total3)
    sparse_sum = broadcast(0.0)
    for i in range(count if len(values) else 0):
        row = rows[i]
        if i == 0 or runs[row] != runs[rows[i - 1]]:
            sparse_sum = broadcast(0.0)
            for k in range(width):
                store(sums, LANES * k, sparse_sum)
            for index in range(row_starts[row], row_starts[row + uint64(1)]):
                value, column = values[index], columns[index]
                base, total = indptr[column + uint64(1)] - width, broadcast(0.0)
                for k in range(width):
                    _add_product(sums, k, load(form, LANES * (base + k)), value)
                for other in range(row_starts[row], index + uint64(1)):
                    entry = load(form, LANES * entry_table[column, columns[other]])
                    total = multiply_add(entry, broadcast(_get_paired_value(csr, index, other)), total)
                sparse_sum = multiply_add(total, broadcast(value), sparse_sum)
        total = sparse_sum
        for k in range(width):
            total = multiply_add(load(sums, LANES * k), broadcast(dense[row, uint64(k)]), total)
        _add_product(out, i, total, 1.0)


@helper
def _pad_rows(rows: Array, count: int, weights: Array) -> int:
    """Repeat the last of `count` rows with zero weight up to a multiple of four, and return that count."""
    while count % 4:
        rows[count] = rows[count - 1]
        store(weights, LANES * count, broadcast(0.0))
        count += 1
    return count


@kernel
def accumulate_logit_sums(
    pattern: Pattern,
    X: Rows,
    row_values: Array,
    coef: Array,
    form: Array,
    min_leverage: float,
    out: Array,
    scratch: tuple[Array, Array],
) -> None:
    """Add the loss, gradient and Hessian to `out`, in that order. `row_values` is (y, weights, offset).

    If `form` is not empty, it is the inverse information with its off-diagonal entries doubled. The gradient
    and Hessian are then those of the negative of Firth's penalty, with the leverages held fixed, and the
    Hessian omits the rows whose leverage is at most `min_leverage` in every lane.
    """
    loss, gradient, hessian = out[:1], out[1 : 1 + len(coef)], out[1 + len(coef) :]
    (vectors, rows), row_count = scratch, row_values.shape[1]
    predictors, targets, losses = vectors[0], vectors[1], vectors[2]
    residuals, variances, leverages, sums = vectors[3], vectors[4], vectors[2], vectors[5]
    for start in range(0, row_count, BLOCK_ROWS):
        count = min(BLOCK_ROWS, row_count - start)
        for i in range(count):
            rows[i] = start + i
            store(targets, LANES * i, broadcast(row_values[0, start + i]))
            store(predictors, LANES * i, broadcast(row_values[2, start + i]))
        _compute_predictors(X, rows, count, coef, predictors)
        if len(form):
            _compute_quadratic_forms(
                pattern, X, rows, _pad_rows(rows, count, variances), form, sums, leverages
            )
            for k in range(uint64(LANES * count)):
                _, deviation, variance = evaluate_logit_loss(predictors[k], 0.5)
                leverages[k] = leverage = leverages[k] * variance
                residuals[k], variances[k] = leverage * deviation, abs(leverage) * variance
        else:
            for k in range(uint64(LANES * count)):
                losses[k], residuals[k], variances[k] = evaluate_logit_loss(predictors[k], targets[k])
            for i in range(count):
                _add_product(loss, 0, load(losses, LANES * i), row_values[1, start + i])
        for i in range(count):
            store(
                residuals,
                LANES * i,
                multiply(broadcast(row_values[1, start + i]), load(residuals, LANES * i)),
            )
        _add_gradient(X, rows, count, residuals, gradient)
        kept_count = 0
        for i in range(count):
            weight = broadcast(row_values[1, start + i])
            store(variances, LANES * kept_count, multiply(weight, load(variances, LANES * i)))
            rows[kept_count], is_kept = start + i, len(form) == 0
            for lane in range(LANES):
                is_kept |= leverages[uint64(LANES * i + lane)] > min_leverage
            kept_count += is_kept
        _add_gram(pattern, X, rows, _pad_rows(rows, kept_count, variances), variances, sums, hessian)
