"""Kernels for second-order sums: Gram matrices, column moments, row norms and quadratic forms."""

import numpy as np
from numba import uint64

from ogive.backends.cpu.compilation import Array, Csr, kernel
from ogive.backends.cpu.kernels.sparse_rows import PREFETCH_DISTANCE, get_row_bounds, prefetch_entry


@kernel
def accumulate_sparse_gram(
    csr: Csr,
    rows: Array,
    root_weights: Array,
    column_map: Array,
    dense_rows: Array,
    out: Array,
    diagonal: Array,
    scratch: tuple[Array, Array],
) -> None:
    """Add the products of each sparse column with the retained columns, over `rows` with root_weights**2.

    The retained columns are the sparse ones whose `column_map` is not negative, then those of `dense_rows`
    (already multiplied by `root_weights`). The product of two retained sparse columns is added on one side
    of the diagonal only, and a square is halved, so the caller adds the transpose. The other columns add
    their squares to `diagonal`. `scratch` must hold the values and indices of the longest row.
    """
    values, columns, _ = csr
    dense_start = uint64(out.shape[1] - dense_rows.shape[1])
    retained_values, retained_columns = scratch
    for i in range(uint64(len(rows))):
        start, stop = get_row_bounds(csr, rows[i])
        retained_count, has_other_columns = uint64(0), False
        for entry in range(start, stop):
            column, value = columns[entry], values[entry] * root_weights[i]
            for k in range(uint64(dense_rows.shape[1])):
                out[column, dense_start + k] += value * dense_rows[i, k]
            if column_map[column] < 0:
                has_other_columns = True
                continue
            for k in range(retained_count):
                out[column, retained_columns[k]] += value * retained_values[k]
            retained_values[retained_count], retained_columns[retained_count] = value, column_map[column]
            out[column, retained_columns[retained_count]] += 0.5 * value * value
            retained_count += uint64(1)
        if has_other_columns:
            for entry in range(start, stop):
                column, value = columns[entry], values[entry] * root_weights[i]
                if column_map[column] < 0:
                    diagonal[column] += value * value
                    for k in range(retained_count):
                        out[column, retained_columns[k]] += value * retained_values[k]


@kernel
def accumulate_dense_moments(
    buffer: Array, is_column_major: bool, weights: Array, start: int, stop: int, out: Array
) -> None:
    """out[0] += weights @ X and out[1] += weights @ X**2, for `weights` of shape (classes, rows)."""
    if is_column_major:
        for j in range(uint64(len(buffer))):
            for k in range(uint64(len(weights))):
                value_sum = square_sum = 0.0
                for i in range(uint64(start), uint64(stop)):
                    value = weights[k, i] * buffer[j, i]
                    value_sum += value
                    square_sum += value * buffer[j, i] if value else 0.0
                out[0, k, j] += value_sum
                out[1, k, j] += square_sum
        return
    for i in range(uint64(start), uint64(stop)):
        for k in range(uint64(len(weights))):
            weight = weights[k, i]
            if weight:
                for j in range(uint64(buffer.shape[1])):
                    value = np.float64(buffer[i, j])
                    out[0, k, j] += weight * value
                    out[1, k, j] += weight * value * value


@kernel
def accumulate_sparse_moments(
    csr: Csr, weights: Array, count_entries: bool, start: int, stop: int, out: Array
) -> None:
    """As `accumulate_dense_moments`, with `weights` as (rows, classes) and `out` as (columns, 2, classes)."""
    (values, columns, _), flat = csr, out.flat
    for i in range(uint64(start), uint64(stop)):
        entries = range(*get_row_bounds(csr, i))
        if weights.shape[1] == 1:
            weight = weights[i, 0]
            for entry in entries:
                prefetch_entry(csr, entry, PREFETCH_DISTANCE)
                value, index = values[entry], uint64(2) * columns[entry]
                flat[index] += weight if count_entries else weight * value
                flat[index + uint64(1)] += weight * value * value
            continue
        for entry in entries:
            column, value = columns[entry], np.float64(values[entry])
            summand = 1.0 if count_entries else value
            for k in range(uint64(weights.shape[1])):
                out[column, 0, k] += weights[i, k] * summand
                out[column, 1, k] += weights[i, k] * value * value


@kernel
def accumulate_dense_row_norms(
    buffer: Array, is_column_major: bool, center: Array, scale: Array, start: int, stop: int, out: Array
) -> None:
    """out[i] += the squared norm of (X[i] - center) * scale."""
    if is_column_major:
        for j in range(uint64(len(buffer))):
            for i in range(uint64(start), uint64(stop)):
                out[i] += ((buffer[j, i] - center[j]) * scale[j]) ** 2
        return
    for i in range(uint64(start), uint64(stop)):
        square_sum = 0.0
        for j in range(uint64(len(center))):
            square_sum += ((buffer[i, j] - center[j]) * scale[j]) ** 2
        out[i] += square_sum


@kernel
def accumulate_sparse_row_norms(csr: Csr, scale: Array, start: int, stop: int, out: Array) -> None:
    """out[i] += the squared norm of X[i] * scale."""
    values, columns, _ = csr
    for i in range(start, stop):
        square_sum = 0.0
        for entry in range(*get_row_bounds(csr, i)):
            prefetch_entry(csr, entry, PREFETCH_DISTANCE)
            square_sum += (values[entry] * scale[columns[entry]]) ** 2
        out[i] += square_sum


@kernel
def accumulate_sparse_quadratic_forms(
    csr: Csr, start_row: int, dense_rows: Array, cross_form: Array, form: Array, out: Array
) -> None:
    """out[start_row + i] += x @ form @ x + 2 x @ cross_form @ dense_rows[i], for x = csr[start_row + i]."""
    values, columns, _ = csr
    for i in range(len(dense_rows)):
        start, stop = get_row_bounds(csr, start_row + i)
        for entry in range(start, stop):
            column = columns[entry]
            half_sum = 0.5 * values[entry] * form[column, column]
            for k in range(uint64(dense_rows.shape[1])):
                half_sum += cross_form[column, k] * dense_rows[i, k]
            for other in range(start, entry):
                half_sum += form[column, columns[other]] * values[other]
            out[start_row + i] += 2 * values[entry] * half_sum
