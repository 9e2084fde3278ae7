"""Functions of each row and sums over all rows, on the thread pool. Common cases have compiled kernels."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import iadd

import numpy as np
import scipy.sparse as sp

from ogive.backends.cpu.kernels import dense_sums, links
from ogive.backends.cpu.kernels.simd import LANES
from ogive.backends.cpu.storage import make_readonly_view
from ogive.backends.cpu.thread_pool import map_ranges_parallel, run_ranges_parallel
from ogive.families import IntervalLoss, Link, Logit, Ordinal, Probit
from ogive.linalg import Array, DesignMatrix

MAX_COLUMN_GRAM_WIDTH = 128
"""Up to this width, `compute_column_gram` is faster than transposing blocks of rows for BLAS."""
_BLOCK_ROWS = 1 << 14
_GRAM_BLOCK_ROWS = 264  # Not a power of two, so that its columns do not share cache sets.
_WORK_PER_ROW = 50  # In multiply-adds: a few transcendental functions.


def map_row_blocks(function: Callable[..., Sequence[Array]], output_count: int, *vectors: Array) -> Array:
    """Return the `output_count` vectors that an elementwise `function` of `vectors` gives, as rows."""
    outputs = np.empty((output_count, len(vectors[0])))

    def fill_block(start: int, stop: int) -> None:
        for output, values in zip(outputs, function(*(vector[start:stop] for vector in vectors))):
            output[start:stop] = values

    _run_on_blocks(fill_block, len(vectors[0]))
    return outputs


def compute_expected_information(link: Link, predictor: Array) -> Array:
    """Return `link.compute_information(predictor)`."""
    if link != Probit():
        return map_row_blocks(lambda values: [link.compute_information(values)], 1, predictor)[0]
    out = np.empty(len(predictor))
    _run_on_blocks(
        lambda start, stop: links.compute_probit_information(predictor, start, stop, out), len(out)
    )
    return out


def evaluate_intervals(family: Ordinal, predictor: Array, y: Array) -> Array:
    """Return the fields of `family.evaluate_intervals(predictor, y)` as the rows of an array."""
    if family.link != Logit():
        return map_row_blocks(family.evaluate_intervals, len(IntervalLoss._fields), predictor, y)
    limits, out = family.limits, np.empty((len(IntervalLoss._fields), len(y)))
    complements = -np.expm1(-np.diff(limits))
    constants = np.column_stack(
        [limits[:-1], limits[1:], -np.log(complements), np.exp(-np.diff(limits)) / complements]
    )
    _run_on_blocks(
        lambda start, stop: links.evaluate_logit_intervals(predictor, y, constants, start, stop, out), len(y)
    )
    return out


def compute_column_gram(columns: Array, weights: Array, center: Array) -> Array:
    """Return `DesignMatrix.compute_gram` for X = columns.T and non-negative `weights`."""
    width, root_weights = len(columns) + 1, np.sqrt(weights, dtype=np.float64)
    padded_width = width + -width % dense_sums.TILE_SIZE

    def sum_range(start: int, stop: int) -> Array:
        # A vector that spans two cache lines takes two loads.
        buffer, out = np.zeros(padded_width * _GRAM_BLOCK_ROWS + LANES), np.zeros((padded_width,) * 2)
        block = buffer[-buffer.ctypes.data // buffer.itemsize % LANES :][: len(buffer) - LANES]
        dense_sums.accumulate_column_gram(
            columns, root_weights, center, start, stop, block.reshape(padded_width, -1), out
        )
        return out

    work = len(weights) * width * (1 + width / 32)
    lower = np.tril(
        reduce(iadd, map_ranges_parallel(sum_range, len(weights), work, width**2))[:width, :width]
    )
    return lower + np.tril(lower, -1).T


def multiply_sparse_left(left: sp.csc_array, X: DesignMatrix) -> Array:
    """Return left @ X as a dense array. SciPy would first copy a column-major X."""
    dense, sparse = X.to_blocks()
    products = [] if sparse is None else [(left @ sparse).toarray()]
    if dense is not None:
        width, view = dense.shape[1], make_readonly_view(dense)
        entries = (
            left.data,
            left.indices.astype(np.int64, copy=False),
            left.indptr.astype(np.int64, copy=False),
        )

        def sum_range(start: int, stop: int) -> Array:
            out = np.zeros((left.shape[0], width + -width % LANES))
            dense_sums.accumulate_group_sums(view, entries, start, stop, np.zeros(out.shape[1]), out)
            return out[:, :width]

        parts = map_ranges_parallel(sum_range, len(dense), 4 * dense.size, left.shape[0] * width)
        products.insert(0, reduce(iadd, parts))
    return np.hstack(products)


def _run_on_blocks(function: Callable[[int, int], None], row_count: int) -> None:
    """Call `function(start, stop)` on blocks of rows that stay in the CPU cache."""

    def run_range(start: int, stop: int) -> None:
        for first in range(start, stop, _BLOCK_ROWS):
            function(first, min(first + _BLOCK_ROWS, stop))

    run_ranges_parallel(run_range, row_count, _WORK_PER_ROW * row_count)
