"""Kernels that sample and copy rows and columns."""

import numpy as np
from numba import uint64

from ogive.backends.cpu.compilation import Array, Csr, kernel
from ogive.backends.cpu.kernels.simd import LANES, prefetch
from ogive.backends.cpu.kernels.sparse_rows import get_row_bounds

_LCG_SEED, _LCG_MULTIPLIER, _LCG_INCREMENT = 0x9E3779B97F4A7C15, 6364136223846793005, 1442695040888963407
_GATHER_BLOCK_SIZE = 256
_PREFETCH_ROW_DISTANCE, _PREFETCH_COLUMN_COUNT = 6, 128


@kernel
def draw_systematic_sample(importance: Array, spacing: float, rows: Array) -> int:
    """Select each row with probability min(1, importance / spacing), into `rows`, and return the count.

    One row is selected from each interval of length `spacing` of the cumulative importance. Its position in
    the interval is pseudo-random, so that periodic data cannot bias the sample.
    """
    count, state = 0, uint64(_LCG_SEED)
    position = 0.5
    remaining = position * spacing
    for row in range(uint64(len(importance))):
        if importance[row] < spacing:
            remaining -= importance[row]
            if not remaining < 0:
                continue
            while remaining < 0:
                state = state * uint64(_LCG_MULTIPLIER) + uint64(_LCG_INCREMENT)
                next_position = 0.25 + (state >> uint64(40)) / 2.0**25
                remaining += (1.0 - position + next_position) * spacing
                position = next_position
        if count < len(rows):
            rows[count] = row
            count += 1
    return count


@kernel
def gather_dense_rows(
    buffer: Array, is_column_major: bool, rows: Array, factors: Array, center: Array, out: Array
) -> None:
    """out[i] = factors[i] * [X[rows[i]] - center, 1], where `buffer` is X, or X.T if `is_column_major`."""
    width = len(center)
    if is_column_major:
        # Eight columns fill one cache line of `out`, while the next eight are prefetched.
        length = buffer.shape[1]
        for start in range(0, len(rows), _GATHER_BLOCK_SIZE):
            for column in range(0, width, LANES):
                for i in range(uint64(start), uint64(min(start + _GATHER_BLOCK_SIZE, len(rows)))):
                    row, factor = rows[i], factors[i]
                    prefetch(buffer, (column + LANES + np.int64(i % uint64(LANES))) * length + row)
                    if column + LANES <= width:
                        for lane in range(LANES):
                            j = uint64(column + lane)
                            out[i, j] = factor * (buffer[j, uint64(row)] - center[j])
                    else:
                        for j in range(uint64(column), uint64(width)):
                            out[i, j] = factor * (buffer[j, uint64(row)] - center[j])
    for i in range(uint64(len(rows))):
        row, factor = uint64(rows[i]), factors[i]
        if not is_column_major:
            offset = rows[min(int(np.int64(i)) + _PREFETCH_ROW_DISTANCE, len(rows) - 1)] * width
            for index in range(offset, offset + min(width, _PREFETCH_COLUMN_COUNT) + LANES - 1, LANES):
                prefetch(buffer, index)
            for j in range(uint64(width)):
                out[i, j] = factor * (buffer[row, j] - center[j])
        out[i, width] = factor


@kernel
def count_selected_entries(csr: Csr, column_map: Array, start: int, stop: int, counts: Array) -> None:
    """Set counts[i + 1] to the number of entries of row i whose `column_map` is not negative."""
    columns = csr[1]
    for i in range(start, stop):
        count = 0
        for entry in range(*get_row_bounds(csr, i)):
            count += column_map[columns[entry]] >= 0
        counts[i + 1] = count


@kernel
def copy_selected_entries(csr: Csr, column_map: Array, start: int, stop: int, out: Csr) -> None:
    """Copy the entries whose `column_map` is not negative to `out`, whose indptr is already set."""
    values, columns, indptr = csr
    out_values, out_columns, out_indptr = out
    entry, target = uint64(indptr[start]), uint64(out_indptr[start])
    while target < uint64(out_indptr[stop]):  # Overwriting an unselected entry is faster than a branch.
        out_values[target], out_columns[target] = values[entry], column_map[columns[entry]]
        target += uint64(column_map[columns[entry]] >= 0)
        entry += uint64(1)
