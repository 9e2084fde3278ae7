"""The joint likelihood of the coefficients and the level effects, with an optional normal prior on these."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ogive.backends import grouped_kernels
from ogive.linalg import Cholesky
from ogive.mixed.design import GroupedDesign, reduce_blocks
from ogive.mixed.levels import NormalEquations
from ogive.mixed.newton import compute_row_margins
from ogive.optimize import Iterate

MIN_FORCING, MAX_FORCING = 1e-9, 1e-3
"""The range of the tolerance of an inexact Newton step, which tightens as the effects converge."""


class RowDerivatives(NamedTuple):
    """The loss of the rows at one point."""

    loss: float
    theta_gradient: np.ndarray
    residuals: np.ndarray
    """The probability minus y."""
    curvature: np.ndarray
    """The weighted second derivative of each row's loss."""


class JointHessian:
    """The Hessian in theta and the effects. The effects are eliminated, which leaves a small matrix."""

    def __init__(
        self,
        design: GroupedDesign,
        curvature: np.ndarray,
        precision: np.ndarray | float,
        iterate: Iterate | None = None,
    ) -> None:
        self.equations, size = NormalEquations(design.levels, curvature, precision), design.Z.shape[1]
        gram, sums = design.compute_gram(curvature), design.levels.sum_columns(design.Z, curvature)
        gradient, forcing = np.zeros(design.levels.count), MIN_FORCING
        if iterate is not None:
            gradient = iterate.gradient[size:]
            forcing = gradient @ (gradient / self.equations.diagonal) / max(iterate.value, 1)
        # The gradient is solved with the columns, since they then share their passes over the rows.
        solutions = self.equations.solve(
            np.vstack([sums, gradient]),
            np.append(np.sqrt(gram.diagonal()), 0),
            np.clip(forcing, MIN_FORCING, MAX_FORCING),
        )
        self.projections, self._effect_step = solutions[:-1], solutions[-1]
        """`projections[j]` is minus the derivative of the optimal effects by theta[j]."""
        product = sums @ self.projections.T
        self.information = gram - (product + product.T) / 2
        """The Schur complement: the information on theta when the effects are estimated too."""

    def solve_theta(self, right_side: np.ndarray) -> np.ndarray:
        """Multiply the inverse Hessian by a vector that is `right_side` for theta and 0 for the effects."""
        theta = Cholesky(self.information).solve(right_side) if len(right_side) else right_side
        return np.concatenate([theta, -theta @ self.projections])

    def solve_gradient(self, gradient: np.ndarray) -> np.ndarray:
        """Multiply the inverse Hessian by the `gradient` of the iterate that it was built for."""
        size = len(self.information)
        solution = self.solve_theta(gradient[:size] - self.projections @ gradient[size:])
        solution[size:] += self._effect_step
        return solution


@dataclass(frozen=True, eq=False)
class JointIterate(Iterate):
    """An iterate whose Hessian is built on demand."""

    likelihood: JointLikelihood
    curvature: np.ndarray

    @cached_property
    def hessian(self) -> JointHessian:
        """The Hessian at this iterate."""
        return JointHessian(self.likelihood.design, self.curvature, self.likelihood.precision, self)


@dataclass(frozen=True, eq=False)
class JointLikelihood:
    """The negative log-likelihood in theta followed by the effects, plus precision * effect**2 / 2."""

    design: GroupedDesign
    precision: np.ndarray | float = 0.0

    def evaluate_rows(self, coef: np.ndarray) -> RowDerivatives:
        """Return the loss without the prior, and its derivatives."""
        design, (theta, effects) = self.design, np.split(coef, [self.design.Z.shape[1]])
        residuals, curvature = np.empty(len(design.y)), np.empty(len(design.y))

        def evaluate_block(span: slice) -> tuple[float, np.ndarray]:
            Z, weights, values = design.Z[span], design.weights[span], residuals[span]
            np.add(Z @ theta, 0 if design.offset is None else design.offset[span], out=values)
            design.levels.add_effects(effects, values, span)
            loss = grouped_kernels.evaluate_logit_rows(values, design.y[span], weights, curvature[span])
            return loss, (weights * values) @ Z

        return RowDerivatives(*reduce_blocks(evaluate_block, design.Z), residuals, curvature)

    def evaluate_at(self, coef: np.ndarray) -> JointIterate:
        """See `GroupedLikelihood`."""
        design, effects, rows = self.design, coef[self.design.Z.shape[1] :], self.evaluate_rows(coef)
        prior_gradient = self.precision * effects
        gradient = np.r_[
            rows.theta_gradient, design.levels.sum_rows(rows.residuals, design.weights) + prior_gradient
        ]
        return JointIterate(
            coef, rows.loss + float(prior_gradient @ effects) / 2, gradient, self, rows.curvature
        )

    def factorize_hessian(self, iterate: JointIterate) -> Callable[[np.ndarray], np.ndarray]:
        """See `GroupedLikelihood`."""
        return iterate.hessian.solve_gradient

    def compute_max_predictor_change(self, iterate: JointIterate, displacement: np.ndarray) -> float:
        """See `GroupedLikelihood`."""
        return float(np.abs(self._compute_change(displacement)).max())

    def compute_margins(self, displacement: np.ndarray) -> np.ndarray:
        """See `GroupedLikelihood`."""
        return compute_row_margins(self.design.y, self._compute_change(displacement))

    def _compute_change(self, displacement: np.ndarray) -> np.ndarray:
        theta, effects = np.split(displacement, [self.design.Z.shape[1]])
        return self.design.levels.add_effects(effects, self.design.Z @ theta)
