"""Importance sampling of rows."""

import numpy as np

from ogive.backends.cpu.kernels.selection import draw_systematic_sample
from ogive.backends.cpu.storage import make_readonly_view
from ogive.backends.cpu.thread_pool import map_ranges_parallel
from ogive.linalg import Array

_WORK_PER_ROW = 3
_SPARE_CAPACITY = 8  # The size of a systematic sample varies by a few rows.


def sample_rows(importance: Array, spacing: float, expected_count: float) -> tuple[Array, Array]:
    """Select each row with probability min(1, importance / spacing), deterministically.

    Return the row indices, about `expected_count` at most, and their inverse-probability weights.
    """

    def sample_range(start: int, stop: int) -> tuple[Array, Array]:
        indices = np.empty(min(stop - start, int(expected_count) + _SPARE_CAPACITY), np.intp)
        values = make_readonly_view(importance[start:stop])
        indices = indices[: draw_systematic_sample(values, spacing, indices)]
        return indices + start, np.maximum(1, spacing / values[indices])

    row_count = len(importance)
    indices, weights = zip(*map_ranges_parallel(sample_range, row_count, _WORK_PER_ROW * row_count))
    return np.concatenate(indices), np.concatenate(weights)
