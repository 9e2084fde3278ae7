"""The interface of a Hessian approximation, and the centring that they share.

An approximation is built from sums over the rows and knows no penalty. It describes the columns X - center,
which loses no digits to a column far from zero; gradients and steps are converted by algebra.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ogive.backends.array_api import get_namespace
from ogive.linalg import Array

MAX_CURVATURE_RATIO = 1e6
"""A column is weakly penalised if its Hessian diagonal exceeds its penalty by this factor."""


class HessianFactor(NamedTuple):
    """A factorised approximation."""

    solve: Callable[[Array], Array]
    """Multiplies an array in the shape of the coefficients by the inverse."""
    compute_log_determinant: Callable[[], float]


class ColumnMoments(NamedTuple):
    """The columns' curvature-weighted means, and the Hessian's diagonal after centring on them.

    Both have the shape of the coefficients. The intercept's mean is 0.
    """

    center: Array
    diagonal: Array
    floor: Array | float = 0.0
    """The least curvature that a diagonal preconditioner should assume for a column with a ridge term."""

    def compute_inverse_diagonal(self, ridge: Array) -> Array:
        """Return 1 / (diagonal + ridge), or 0 where there is no curvature."""
        diagonal = np.maximum(self.diagonal, self.floor * (ridge > 0)) + ridge
        return np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal > 1e-300)

    def find_weakly_penalized_columns(self, strength: Array, max_count: int) -> Array:
        """Return the sorted indices of the weakly penalised columns, or of the `max_count` weakest."""
        columns = np.flatnonzero((self.diagonal[:-1] > MAX_CURVATURE_RATIO * strength[:-1]).any(axis=1))
        ratios = (strength[columns] + 1e-100) / (self.diagonal[columns] + 1e-100)
        return np.sort(columns[np.argsort(ratios.min(axis=1))[:max_count]])


class HessianApproximation(Protocol):
    """A positive semi-definite matrix that stands in for the Hessian of the loss."""

    def factorize(self, ridge: Array, intercept: bool) -> HessianFactor:
        """Factorise it with `ridge` added to the diagonal. Without `intercept`, that row is held at zero.

        Raises FloatingPointError if it is held in float32 and needs float64.
        """

    @property
    def moments(self) -> ColumnMoments:
        """The column moments that it implies."""


def center_gradient(gradient: Array, center: Array) -> Array:
    """Return the gradient of the same model written for X - center. The last row of `center` is zero."""
    centered = center * -gradient[-1, ...]
    centered += gradient  # Saves a temporary array, which may have millions of elements.
    return centered


def uncenter_step(step: Array, center: Array) -> Array:
    """Convert a step for X - center into one for X, in place."""
    step[-1, ...] -= get_namespace(step).vecdot(center.T, step.T)
    return step


def derive_moments(diagonal: Array, intercept_row: Array, center: Array) -> ColumnMoments:
    """Return the moments of a Hessian for X - center, from its diagonal and its row for the intercept."""
    total = np.maximum(intercept_row[-1], 1e-300)
    means = intercept_row / total
    means[-1] = 0
    return ColumnMoments(center + means, np.maximum(diagonal - means * intercept_row, 0))


@dataclass(frozen=True)
class BlockDiagonalHessian:
    """One approximation for each class, without the coupling between classes."""

    blocks: Sequence[HessianApproximation]

    def factorize(self, ridge: Array, intercept: bool) -> HessianFactor:
        """See `HessianApproximation`."""
        factors = [block.factorize(ridge, intercept) for block in self.blocks]
        return HessianFactor(
            lambda gradient: np.hstack(
                [part.solve(gradient[:, k : k + 1]) for k, part in enumerate(factors)]
            ),
            lambda: sum(factor.compute_log_determinant() for factor in factors),
        )

    @property
    def moments(self) -> ColumnMoments:
        """See `HessianApproximation`."""
        centers, diagonals, _ = zip(*(block.moments for block in self.blocks))
        return ColumnMoments(np.hstack(centers), np.hstack(diagonals))


def join_blocks(blocks: Sequence[HessianApproximation]) -> HessianApproximation:
    """Return the approximation that has one of `blocks` for each linear predictor."""
    return blocks[0] if len(blocks) == 1 else BlockDiagonalHessian(blocks)
