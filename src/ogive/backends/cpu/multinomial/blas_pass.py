"""Passes over a dense X with many predictors, which are bound by arithmetic and so run on BLAS products."""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from ogive.backends.cpu.kernels.multinomial.softmax import convert_to_residuals
from ogive.backends.cpu.multinomial.alignment import allocate_vectors
from ogive.backends.cpu.storage import make_readonly_view
from ogive.backends.cpu.thread_pool import map_ranges_parallel
from ogive.linalg import Array, LossGradient

MIN_BLAS_PREDICTOR_COUNT = 100
"""With fewer predictors, the fused pass is as fast."""
# A block needs enough rows to amortise BLAS's copy of the coefficients, but a softmax must stay in the cache.
_BLOCK_ROWS, _SOFTMAX_ROWS = 600, 64
_MULTIPLY_ADDS_PER_WORK, _WORK_PER_PREDICTOR = 8, 8

type _Blocks = Iterator[tuple[slice, Array]]


def _map_blocks[T](
    function: Callable[[_Blocks], T], X: Array, dtype: Any, predictor_count: int
) -> Iterator[T]:
    """Call `function` on ranges of rows in parallel. It iterates over their slices and `dtype` blocks."""
    row_count, column_count = X.shape

    def run_range(start: int, stop: int) -> T:
        slices = (slice(first, min(first + _BLOCK_ROWS, stop)) for first in range(start, stop, _BLOCK_ROWS))
        with np.errstate(over="ignore", invalid="ignore"):
            return function((rows, X[rows].astype(dtype, copy=False)) for rows in slices)

    work = row_count * predictor_count * (column_count / _MULTIPLY_ADDS_PER_WORK + _WORK_PER_PREDICTOR)
    return map_ranges_parallel(run_range, row_count, work, column_count * predictor_count)


def compute_matvec(X: Array, coef: Array, offset: Array | None) -> Array:
    """See `DesignMatrix.matvec`."""
    predictor = np.empty((coef.shape[1], len(X)))

    def fill_blocks(blocks: _Blocks) -> None:
        for rows, block in blocks:
            np.add(coef[:-1].T @ block.T, coef[-1, :, None], out=predictor[:, rows])
            if offset is not None:
                predictor[:, rows] += offset[rows].T

    list(_map_blocks(fill_blocks, X, np.float64, coef.shape[1]))
    return predictor.T


def compute_rmatvec(X: Array, residuals: Array) -> Array:
    """See `DesignMatrix.rmatvec`."""

    def sum_blocks(blocks: _Blocks) -> Array:
        total = np.zeros((X.shape[1] + 1, residuals.shape[1]))
        for rows, block in blocks:
            total[:-1] += block.T @ residuals[rows]
            total[-1] += residuals[rows].sum(axis=0)
        return total

    return reduce(iadd, _map_blocks(sum_blocks, X, np.float64, residuals.shape[1]))


def compute_softmax_loss_gradient(
    X: Array, dtype: Any, coef: Array, y: Array, weights: Array | None, offset: Array | None
) -> LossGradient:
    """See `DesignMatrix.compute_loss_gradient`."""
    slopes, intercept = coef[:-1].T.astype(dtype, "C"), coef[-1].astype(np.float64)
    probabilities, has_slopes = np.empty((len(slopes), len(X))), slopes.any()
    targets = tuple(map(make_readonly_view, (y, np.ones(len(y)) if weights is None else weights)))

    def sum_blocks(blocks: _Blocks) -> tuple[float, Array]:
        loss, gradient, intercept_gradient = 0.0, np.zeros(slopes.shape), np.zeros(len(slopes))
        scratch = allocate_vectors(len(slopes), _SOFTMAX_ROWS), np.empty((4, _SOFTMAX_ROWS))
        for rows, block in blocks:
            products = slopes @ block.T if has_slopes else np.zeros((len(slopes), len(block)), dtype)
            if offset is not None:
                products += offset[rows].T
            loss += convert_to_residuals(
                products, intercept, *targets, rows.start, probabilities, intercept_gradient, *scratch
            )
            gradient += products @ block
        return loss, np.vstack([gradient.T, intercept_gradient])

    losses, gradients = zip(*_map_blocks(sum_blocks, X, dtype, len(slopes)))
    return LossGradient(sum(losses), np.ascontiguousarray(reduce(iadd, gradients)), probabilities)
