"""Products of one CSR row with a vector: the inner loops of every sparse kernel.

Gathers and scatters defeat the hardware prefetcher, which nearly doubles the time of a pass. These loops
therefore prefetch the entries `distance` ahead, one cache line at a time: a burst of prefetches would stall.
"""

import numpy as np
from numba import uint64

from ogive.backends.cpu.compilation import Array, Csr, inlined
from ogive.backends.cpu.kernels.simd import (
    LANES,
    broadcast,
    gather,
    load,
    multiply,
    multiply_add,
    prefetch,
    reduce_sum,
    scatter_add,
)

PREFETCH_DISTANCE = 192
"""The number of entries to prefetch ahead when the rows are read in order."""


@inlined
def prefetch_entry(csr: Csr, entry: int, distance: int) -> None:
    """Prefetch the value and column index of `entry + distance`."""
    prefetch(csr[0], np.int64(entry) + distance)
    prefetch(csr[1], np.int64(entry) + distance)


@inlined
def get_row_bounds(csr: Csr, row: int) -> tuple[int, int]:
    """Return indptr[row] and indptr[row + 1]."""
    return uint64(csr[2][uint64(row)]), uint64(csr[2][uint64(row) + uint64(1)])


@inlined
def dot_row(csr: Csr, row: int, vector: Array, distance: int, stride: int = 1) -> float:
    """Return csr[row] @ vector.flat[::stride]."""
    (values, columns, _), (start, stop) = csr, get_row_bounds(csr, row)
    simd_stop, sums, tail_sum = stop - (stop - start) % uint64(LANES), broadcast(0.0), 0.0
    for entry in range(start, simd_stop, uint64(LANES)):
        prefetch_entry(csr, entry, distance)
        sums = multiply_add(load(values, entry), gather(vector, columns, entry, stride), sums)
    prefetch_entry(csr, simd_stop, distance)
    for entry in range(simd_stop, stop):
        tail_sum += values[entry] * vector.flat[columns[entry] * uint64(stride)]
    return reduce_sum(sums) + tail_sum


@inlined
def add_scaled_row(
    csr: Csr,
    row: int,
    factor: float,
    out: Array,
    distance: int | None,
    stride: int = 1,
    scales: Array | None = None,
) -> None:
    """out.flat[::stride] += factor * csr[row] * scales[::stride]. A `distance` of None prefetches nothing."""
    (values, columns, _), (start, stop) = csr, get_row_bounds(csr, row)
    simd_stop = stop - (stop - start) % uint64(LANES)
    for entry in range(start, simd_stop, uint64(LANES)):
        if distance is not None:
            prefetch_entry(csr, entry, distance)
        scatter_add(out, columns, entry, stride, multiply(load(values, entry), broadcast(factor)), scales)
    if distance is not None:
        prefetch_entry(csr, simd_stop, distance)
    for entry in range(simd_stop, stop):
        index = columns[entry] * uint64(stride)
        out.flat[index] += factor * values[entry] * (1.0 if scales is None else scales[index])
