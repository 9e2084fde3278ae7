"""A Hessian held as a dense matrix."""

from dataclasses import dataclass

import numpy as np

from ogive.data.dataset import Dataset
from ogive.linalg import Array, Cholesky
from ogive.optimize.hessian.base import (
    ColumnMoments,
    HessianFactor,
    center_gradient,
    derive_moments,
    uncenter_step,
)
from ogive.optimize.loss import compute_hessian


@dataclass(frozen=True)
class DenseHessian:
    """A matrix over the flattened coefficients of X - center."""

    matrix: Array
    center: Array
    entries: Array | None = None
    """The flat indices that it covers, intercepts included, if not all. Only proximal steps use a subset."""

    def factorize(self, ridge: Array, intercept: bool) -> HessianFactor:
        """See `HessianApproximation`."""
        predictor_count = len(self.matrix) // len(ridge)
        free = slice(None if intercept else -predictor_count)
        factor = Cholesky(self.matrix[free, free], ridge.repeat(predictor_count)[free])

        def solve(gradient: Array) -> Array:
            step = np.zeros(gradient.size)
            step[free] = factor.solve(center_gradient(gradient, self.center).reshape(-1)[free])
            return uncenter_step(step.reshape(gradient.shape), self.center)

        return HessianFactor(solve, factor.compute_log_determinant)

    @property
    def moments(self) -> ColumnMoments:
        """See `HessianApproximation`. Coefficients that it does not cover have no curvature."""
        indices = np.arange(len(self.matrix))
        entries = indices if self.entries is None else self.entries
        predictor_count = (entries[-1] + 1) // len(self.center)
        diagonal, intercept_row = np.zeros((2, len(self.center), predictor_count))
        diagonal.flat[entries] = self.matrix.diagonal()
        intercept_row.flat[entries] = self.matrix[entries % predictor_count - predictor_count, indices]
        return derive_moments(diagonal, intercept_row, self.center)


def build_exact_hessian(data: Dataset, coef: Array, center: Array, entries: Array | None) -> DenseHessian:
    """Compute the Hessian at `coef` over these flat `entries` of it, or over all."""
    return DenseHessian(compute_hessian(data, coef, center[:-1, 0], entries), center, entries)
