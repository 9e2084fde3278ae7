"""Kernels for sums over all rows of a dense block: a narrow Gram matrix, and sums by group."""

from typing import Any

from numba import uint64

from ogive.backends.cpu.compilation import Array, Csr, helper, inlined, kernel
from ogive.backends.cpu.kernels.simd import LANES, broadcast, load, multiply_add, reduce_sum, store

TILE_SIZE = 4


@inlined
def _add_products(left: Any, right: tuple, sums: tuple) -> tuple:
    return (
        multiply_add(left, right[0], sums[0]),
        multiply_add(left, right[1], sums[1]),
        multiply_add(left, right[2], sums[2]),
        multiply_add(left, right[3], sums[3]),
    )


@inlined
def _store_sums(sums: tuple, out: Array, row: int, column: int) -> None:
    out[row, column] += reduce_sum(sums[0])
    out[row, column + 1] += reduce_sum(sums[1])
    out[row, column + 2] += reduce_sum(sums[2])
    out[row, column + 3] += reduce_sum(sums[3])


@helper
def _accumulate_tiles(block: Array, count: int, out: Array) -> None:
    """Add block[:, :count] @ block[:, :count].T to the lower tiles of `out`, with 16 sums in registers."""
    length, zero = block.shape[1], broadcast(0.0)
    for row in range(0, len(block), TILE_SIZE):
        for column in range(0, row + 1, TILE_SIZE):
            a = b = c = d = zero, zero, zero, zero
            for i in range(0, count, LANES):
                left, first = row * length + i, column * length + i
                right = (
                    load(block, first),
                    load(block, first + length),
                    load(block, first + 2 * length),
                    load(block, first + 3 * length),
                )
                a = _add_products(load(block, left), right, a)
                b = _add_products(load(block, left + length), right, b)
                c = _add_products(load(block, left + 2 * length), right, c)
                d = _add_products(load(block, left + 3 * length), right, d)
            _store_sums(a, out, row, column)
            _store_sums(b, out, row + 1, column)
            _store_sums(c, out, row + 2, column)
            _store_sums(d, out, row + 3, column)


@kernel
def accumulate_column_gram(
    columns: Array, root_weights: Array, center: Array, start: int, stop: int, block: Array, out: Array
) -> None:
    """Add the lower triangle of the Gram matrix of root_weights * [columns.T - center, 1] to `out`.

    `block` is zeroed scratch space, with whole tiles of rows and whole vectors of columns.
    """
    for first in range(start, stop, block.shape[1]):
        count, offset = min(block.shape[1], stop - first), uint64(first)
        for j in range(uint64(len(columns) + 1)):
            if j < len(columns):
                source, shift = columns[j], center[j]
                for i in range(uint64(count)):
                    factor = root_weights[offset + i]
                    block[j, i] = factor * (source[offset + i] - shift) if factor != 0 else 0.0
            else:
                for i in range(uint64(count)):
                    block[j, i] = root_weights[offset + i]
            for i in range(uint64(count), uint64(block.shape[1])):
                block[j, i] = 0.0
        _accumulate_tiles(block, count, out)


@kernel
def accumulate_group_sums(dense: Array, left: Csr, start: int, stop: int, values: Array, out: Array) -> None:
    """Add left[:, start:stop] @ dense[start:stop] to `out`, for a CSC `left`. `values` holds one row."""
    factors, groups, pointers = left
    for row in range(uint64(start), uint64(stop)):
        for j in range(uint64(dense.shape[1])):
            values[j] = dense[row, j]
        for entry in range(uint64(pointers[row]), uint64(pointers[row + uint64(1)])):
            offset, factor = groups[entry] * out.shape[1], broadcast(factors[entry])
            for j in range(0, out.shape[1], LANES):
                store(out, offset + j, multiply_add(factor, load(values, j), load(out, offset + j)))
