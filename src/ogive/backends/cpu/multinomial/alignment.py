"""Arrays whose rows start on cache lines, so that no vector load straddles two."""

import math

import numpy as np

from ogive.backends.cpu.kernels.simd import LANES
from ogive.linalg import Array


def allocate_vectors(row_count: int, length: int) -> Array:
    """Return `row_count` aligned float64 rows of zeros, with `length` rounded up to a multiple of LANES."""
    width = math.ceil(length / LANES) * LANES
    buffer = np.zeros(row_count * width + LANES)
    start = -(buffer.ctypes.data // buffer.itemsize) % LANES
    return buffer[start : start + row_count * width].reshape(row_count, width)
