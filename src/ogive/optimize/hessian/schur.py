"""The exact Hessian of a design with one large category, whose diagonal block is eliminated."""

from dataclasses import dataclass

import numpy as np

from ogive.backends import map_ranges_parallel
from ogive.data.dataset import Dataset, Partition, get_weights
from ogive.linalg import Array, Cholesky
from ogive.optimize.hessian.base import (
    ColumnMoments,
    HessianApproximation,
    HessianFactor,
    center_gradient,
    derive_moments,
    join_blocks,
    uncenter_step,
)
from ogive.optimize.loss import compute_row_curvature


@dataclass(frozen=True)
class SchurComplementHessian:
    """A block-arrowhead matrix for one linear predictor: no row of X has two of the eliminated columns."""

    retained: Array
    """Indices of the other coefficients, in the order of `retained_block`, with the intercept last."""
    eliminated: slice
    retained_block: Array
    cross_block: Array
    """Of shape (eliminated, retained)."""
    eliminated_diagonal: Array
    center: Array

    def factorize(self, ridge: Array, intercept: bool) -> HessianFactor:
        """See `HessianApproximation`."""
        free = slice(None if intercept else -1)
        retained, block, cross = (
            self.retained[free],
            self.retained_block[free, free],
            self.cross_block[:, free],
        )
        diagonal = self.eliminated_diagonal + ridge[self.eliminated, 0]
        inverse = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal > 0)

        def compute_correction(start: int, stop: int) -> Array:
            scaled = cross[start:stop] * np.sqrt(inverse[start:stop, None])
            return scaled.T @ scaled

        corrections = map_ranges_parallel(compute_correction, len(inverse), cross.size * len(retained) / 16)
        # The subtraction cancels digits, so the jitter is relative to the diagonal before it.
        factor = Cholesky(block - sum(corrections), ridge[retained, 0] + 1e-13 * block.diagonal())

        def solve(gradient: Array) -> Array:
            centered, step = center_gradient(gradient, self.center)[:, 0], np.zeros(gradient.shape)
            step[retained, 0] = factor.solve(
                centered[retained] - (centered[self.eliminated] * inverse) @ cross
            )
            step[self.eliminated, 0] = (centered[self.eliminated] - cross @ step[retained, 0]) * inverse
            return uncenter_step(step, self.center)

        return HessianFactor(
            solve, lambda: factor.compute_log_determinant() + np.log(diagonal[diagonal > 0]).sum()
        )

    @property
    def moments(self) -> ColumnMoments:
        """See `HessianApproximation`."""
        diagonal, intercept_row = np.empty((2, len(self.center), 1))
        diagonal[self.retained, 0] = self.retained_block.diagonal()
        diagonal[self.eliminated, 0] = self.eliminated_diagonal
        intercept_row[self.retained, 0] = self.retained_block[-1]
        intercept_row[self.eliminated, 0] = self.cross_block[:, -1]
        return derive_moments(diagonal, intercept_row, self.center)


def build_schur_hessian(
    data: Dataset, coef: Array, center: Array, dense_column_count: int, eliminated: slice
) -> HessianApproximation:
    """Compute each class's own block of the Hessian at `coef`. The `eliminated` columns must be sparse."""
    sparse = np.r_[dense_column_count : eliminated.start, eliminated.stop : len(coef) - 1]
    retained = np.r_[sparse, :dense_column_count, len(coef) - 1]
    center = np.where(np.arange(len(center))[:, None] < dense_column_count, center, 0)
    by_class = data.map_reduce(_compute_blocks, coef, center[:-1, 0], sparse - dense_column_count)
    return join_blocks([SchurComplementHessian(retained, eliminated, *blocks, center) for blocks in by_class])


def _compute_blocks(
    partition: Partition, coef: Array, center: Array, retained: Array
) -> tuple[tuple[Array, Array, Array], ...]:
    rows = np.flatnonzero(get_weights(partition))
    return tuple(
        partition.X.compute_block_gram(rows, np.sqrt(curvature[rows]), center, retained)
        for curvature in compute_row_curvature(partition, coef)
    )
