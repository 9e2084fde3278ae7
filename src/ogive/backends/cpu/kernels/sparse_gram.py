"""Kernels that build the sparse forms of a Hessian: a Gram matrix, or its factor."""

from numba import uint64

from ogive.backends.cpu.compilation import Array, Csr, kernel
from ogive.backends.cpu.kernels.simd import prefetch
from ogive.backends.cpu.kernels.sparse_rows import get_row_bounds, prefetch_entry

_PREFETCH_DISTANCE = 8


@kernel
def compute_gram_rows(
    rows: Csr, columns: Csr, weights: Array, start: int, stop: int, sums: Array, owners: Array, out: Csr
) -> None:
    """Write rows `start` to `stop` of U to `out`, where U + U.T = X.T @ diag(weights) @ X (Gustavson, 1978).

    `rows` is X. `columns` has the pattern of X.T, and its values are the entries' positions in `rows`. Each
    entry is multiplied by those after it in its row. `sums` (zeros) and `owners` (-1) are scratch space.
    """
    (row_values, row_indices, row_starts), (positions, column_indices, _) = rows, columns
    (values, indices, indptr), count, last_entry = out, uint64(0), uint64(len(positions) - 1)
    for j in range(start, stop):
        first = count
        for entry in range(*get_row_bounds(columns, j)):
            ahead = min(entry + uint64(_PREFETCH_DISTANCE), last_entry)
            prefetch_entry(rows, positions[ahead], 0)
            prefetch(weights, column_indices[ahead])
            prefetch(row_starts, column_indices[ahead])
            row, position = uint64(column_indices[entry]), uint64(positions[entry])
            factor = weights[row] * row_values[position]
            if factor != 0:
                sums[uint64(j)] -= 0.5 * factor * row_values[position]
                for other in range(position, uint64(row_starts[row + uint64(1)])):
                    indices[count] = k = row_indices[other]
                    count += uint64(owners[k] != j)
                    owners[k] = j
                    sums[k] += factor * row_values[other]
        for entry in range(first, count):
            values[entry], sums[indices[entry]] = sums[indices[entry]], 0.0
        indptr[j - start + 1] = count


@kernel
def fill_factor(
    columns: Csr, entries: Array, roots: Array, shared: Array, out: Csr, squares: Array, cross: Array
) -> None:
    """Write P and N, as `coordinate_descent` defines them, for these flat `entries` of the coefficients.

    For the coefficient of a column x and class k, P's row is x * roots[k] in the k-th range of terms, and N's
    is x * shared[:, k] in the last range. Zeros are omitted. The rows' squared norms go to `squares`, and
    their signed products with each intercept's rows are added to `cross`.
    """
    (values, rows, _), (out_values, terms, indptr) = columns, out
    (class_count, row_count), count = roots.shape, uint64(0)
    for j in range(len(entries)):
        start, stop = get_row_bounds(columns, entries[j] // class_count)
        k, total, positive, negative = uint64(entries[j] % class_count), 0.0, 0.0, 0.0
        for entry in range(start, stop):
            root = roots[k, rows[entry]]
            out_values[count] = value = values[entry] * root
            terms[count] = k * uint64(row_count) + rows[entry]
            count += uint64(value != 0)
            total, positive = total + value * root, positive + value * value
        indptr[2 * j + 1] = count
        cross[j, k] += total
        for entry in range(start, stop if len(shared) else start):
            out_values[count] = value = values[entry] * shared[rows[entry], k]
            terms[count] = uint64(roots.size) + rows[entry]
            count += uint64(value != 0)
            negative += value * value
            for other in range(uint64(class_count)):
                cross[j, other] -= value * shared[rows[entry], other]
        indptr[2 * j + 2], squares[0, j], squares[1, j] = count, positive, negative
