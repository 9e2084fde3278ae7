"""The Hessian's diagonal, for when there are too many columns for a matrix, or little to gain from one."""

import numpy as np

from ogive.backends.cpu.kernels import steps as kernels
from ogive.data.dataset import Dataset, Partition
from ogive.linalg import Array, Cholesky
from ogive.optimize.hessian.base import ColumnMoments, HessianFactor
from ogive.optimize.loss import compute_row_curvature

MAX_BLOCK_COLUMNS = 64


class DiagonalHessian:
    """The exact diagonal for centred columns, built in one pass.

    Weakly penalised columns get an exact block, because two that nearly agree, such as start and end times,
    have a flat direction between them.
    """

    def __init__(self, data: Dataset, coef: Array, intercept: bool) -> None:
        self._data, self._coef = data, coef
        total, total_of_squares, sums, squares = data.map_reduce(_sum_moments, coef)
        self.is_indicator = sums[:, 0] == squares[:, 0]
        """Which columns hold only zeros and ones."""
        center, diagonal = np.zeros(coef.shape), np.empty(coef.shape)
        diagonal[-1] = np.maximum(total, 1e-300)
        np.multiply(sums, intercept / diagonal[-1], out=center[:-1])
        np.maximum(squares - sums * center[:-1], 1e-14 * squares, out=diagonal[:-1])
        effective_row_count = total**2 / np.maximum(total_of_squares, 1e-300)
        self.moments = ColumnMoments(center, diagonal, _compute_floor(diagonal[:-1], effective_row_count))

    def factorize(self, ridge: Array, intercept: bool) -> HessianFactor:
        """See `HessianApproximation`."""
        center, inverse = self.moments.center, self.moments.compute_inverse_diagonal(ridge)
        inverse[-1] *= intercept
        block, factors = self.moments.find_weakly_penalized_columns(ridge, MAX_BLOCK_COLUMNS + 1), []
        if 1 < len(block) <= MAX_BLOCK_COLUMNS:
            grams = self._data.map_reduce(_compute_block_grams, self._coef, block, center[block])
            factors, inverse[block] = [Cholesky(gram, ridge[block, 0]) for gram in grams], 0

        def solve(gradient: Array) -> Array:
            step = kernels.scale_centered(np.ascontiguousarray(gradient), center, inverse)
            for k, factor in enumerate(factors):
                step[block, k] = factor.solve(gradient[block, k] - center[block, k] * gradient[-1, k])
                step[-1, k] -= center[block, k] @ step[block, k]
            return step

        def compute_log_determinant() -> float:
            blocks = sum(factor.compute_log_determinant() for factor in factors)
            return blocks - np.log(inverse[inverse > 0]).sum()

        return HessianFactor(solve, compute_log_determinant)


def _sum_moments(partition: Partition, coef: Array) -> tuple[Array, Array, Array, Array]:
    curvature = compute_row_curvature(partition, coef)
    total, (sums, squares) = curvature.sum(axis=1), partition.X.compute_moments(curvature.T)
    return total, np.vecdot(curvature, curvature), sums, squares


def _compute_block_grams(
    partition: Partition, coef: Array, columns: Array, centers: Array
) -> tuple[Array, ...]:
    X, curvature = partition.X.select_columns(columns), compute_row_curvature(partition, coef)
    return tuple(X.compute_gram(weights, center)[:-1, :-1] for weights, center in zip(curvature, centers.T))


def _compute_floor(diagonal: Array, row_count: Array) -> Array:
    """For each class, return the curvature below which scaling a column up does harm.

    The Hessian's rank is at most `row_count`, so where columns outnumber rows the small ones act together.
    Their common scale t solves sum(min(diagonal, t)) = row_count * t, here by fixed-point iteration.
    """
    sample = diagonal[:: 1 + len(diagonal) // 4096]
    row_count = row_count * len(sample) / max(1, len(diagonal))
    floor = sample.sum(axis=0) / np.maximum(row_count, 1e-3)
    for _ in range(8):
        is_small = sample < floor
        floor = (sample * is_small).sum(axis=0) / np.maximum(row_count - (~is_small).sum(axis=0), 1e-3)
    return floor
