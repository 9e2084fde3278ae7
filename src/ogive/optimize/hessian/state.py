"""The kinds of Hessian approximation, and the record of one that has been built."""

from enum import Enum, auto
from typing import NamedTuple

from ogive.optimize.hessian.base import HessianApproximation
from ogive.optimize.hessian.exact import DenseHessian
from ogive.optimize.hessian.sparse import SparseHessian
from ogive.optimize.iterate import compute_inner_product
from ogive.optimize.objective import LossIterate


class HessianKind(Enum):
    """The approximations, from the most accurate to the least."""

    EXACT = auto()
    SCHUR = auto()
    SPARSE = auto()
    JOINT_SUBSAMPLED = auto()
    SUBSAMPLED = auto()
    KRONECKER = auto()
    DIAGONAL = auto()


class HessianPlan(NamedTuple):
    """An approximation to build."""

    kind: HessianKind
    cost: float
    is_best_available: bool
    """Whether no budget would give a better one."""


class HessianState(NamedTuple):
    """An approximation that has been built."""

    approximation: HessianApproximation | SparseHessian
    dense: DenseHessian | None
    """The same approximation, if it is one dense matrix."""
    plan: HessianPlan
    origin: LossIterate
    step_cost: float
    is_for_smooth_penalty: bool

    @property
    def cost_in_steps(self) -> float:
        """What it cost to build, relative to one step."""
        return self.plan.cost / self.step_cost

    @property
    def is_diagonal(self) -> bool:
        """Whether it is a `DiagonalHessian`."""
        return self.plan.kind is HessianKind.DIAGONAL

    @property
    def is_decrement_reliable(self) -> bool:
        """Whether it is close to the Hessian in every direction."""
        is_whole = self.origin.coef.shape[1] == 1 and not self.is_diagonal
        return is_whole or self.plan.kind in (HessianKind.EXACT, HessianKind.JOINT_SUBSAMPLED)

    def compute_drift(self, iterate: LossIterate) -> float:
        """Return the loss's Bregman divergence between `origin` and `iterate`, relative to the objective."""
        gradient = iterate.loss_gradient
        rise = compute_inner_product(gradient, self.origin.coef) - compute_inner_product(
            gradient, iterate.coef
        )
        return (self.origin.loss - iterate.loss - rise) / iterate.value
