"""The marginal likelihood of random intercepts, with its exact gradient.

The parameters are theta followed by each factor's standard deviation. An effect is that deviation times a
standard normal variable, so the likelihood is smooth and even in it, and 0 is not a constraint.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from ogive.backends import grouped_kernels, map_ranges_parallel
from ogive.mixed.design import GroupedDesign
from ogive.mixed.joint import JointLikelihood
from ogive.mixed.newton import find_maximum
from ogive.mixed.selected_inverse import SelectedInverse
from ogive.optimize import Iterate

MAX_SD = 100.0
"""The likelihood is taken to be zero beyond this, where every group's outcome is all but certain."""
MIN_SD = 1e-12
"""A smaller standard deviation is replaced by this, so that its precision is finite."""
WORK_PER_ROW_EVALUATION = 30


@dataclass(frozen=True, eq=False)
class MarginalIterate(Iterate):
    """The negative marginal log-likelihood, with its by-products."""

    row_gradient: np.ndarray
    """The derivative by each row's predictor."""
    level_gradient: np.ndarray
    """Each level's part of the derivative by its factor's standard deviation."""
    effects: np.ndarray
    """The conditional modes."""
    curvature: np.ndarray
    """The weighted second derivative of each row's loss at those modes."""


class MarginalLikelihood(ABC):
    """An approximation of the integral over the effects. It starts from the modes of its last evaluation."""

    def __init__(self, design: GroupedDesign) -> None:
        self.design, self.modes = design, np.zeros(design.levels.count)
        """The conditional modes, in standard deviations."""

    def evaluate_at(self, coef: np.ndarray) -> MarginalIterate:
        """See `Objective`."""
        theta, sds = np.split(coef, [self.design.Z.shape[1]])
        if not np.abs(sds).max() <= MAX_SD:
            return MarginalIterate(coef, np.inf, np.full(len(coef), np.nan), *np.empty((4, 0)))
        sds = np.where(np.abs(sds) < MIN_SD, MIN_SD, sds)
        value, row_gradient, level_gradient, curvature = self.integrate(theta, sds)
        levels = self.design.levels
        gradient = np.r_[row_gradient @ self.design.Z, [level_gradient[span].sum() for span in levels.spans]]
        effects = self.modes * levels.repeat_by_factor(sds)
        return MarginalIterate(coef, value, gradient, row_gradient, level_gradient, effects, curvature)

    @abstractmethod
    def integrate(
        self, theta: np.ndarray, sds: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        """Update `modes`. Return the value, the row and level gradients, and the curvature."""


class QuadratureLikelihood(MarginalLikelihood):
    """Adaptive Gauss-Hermite quadrature over one factor. With one point it is Laplace's approximation."""

    def __init__(self, design: GroupedDesign, point_count: int) -> None:
        super().__init__(design)
        self.nodes, weights = hermegauss(point_count)
        self.log_weights = np.log(weights / weights.sum()) + self.nodes**2 / 2
        self.scratch_shape = grouped_kernels.SCRATCH_ROW_COUNT, np.diff(design.levels.starts).max()

    def integrate(
        self, theta: np.ndarray, sds: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        """See `MarginalLikelihood`."""
        starts, gradient = self.design.levels.starts, np.empty(len(self.modes))
        row_values, curvature = self.design.compute_predictor(theta), np.empty(len(self.design.y))

        def integrate_range(start: int, stop: int) -> float:
            return grouped_kernels.integrate_groups(
                starts[start : stop + 1],
                row_values,
                self.design.y,
                self.design.weights,
                sds[0],
                self.nodes,
                self.log_weights,
                self.modes[start:stop],
                gradient[start:stop],
                curvature,
                np.empty(self.scratch_shape),
            )

        work = WORK_PER_ROW_EVALUATION * len(self.design.y) * (len(self.nodes) + 3)
        value = sum(map_ranges_parallel(integrate_range, len(self.modes), work))
        return value, row_values, gradient, curvature


class LaplaceLikelihood(MarginalLikelihood):
    """Laplace's approximation for nested or crossed factors."""

    def __init__(self, design: GroupedDesign) -> None:
        super().__init__(design)
        self.inverse = SelectedInverse(design.levels)

    def integrate(
        self, theta: np.ndarray, sds: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        """See `MarginalLikelihood`."""
        design, levels, level_sds = self.design, self.design.levels, self.design.levels.repeat_by_factor(sds)
        joint = JointLikelihood(design.fix_parameters(theta), level_sds**-2)
        effects, optimum = find_maximum(joint, self.modes * level_sds, may_be_separated=False)
        self.modes = modes = effects / level_sds
        loss, _, residuals, curvature = joint.evaluate_rows(effects)
        log_determinant, covariances = self.inverse.compute(curvature, sds)

        # The log-determinant depends on each predictor directly, and through the modes by an adjoint solve.
        row_gradient = (sds @ covariances) * curvature * (0.5 - residuals - design.y)
        adjoint = optimum.hessian.equations.solve(levels.sum_rows(row_gradient))
        row_gradient += design.weights * residuals - curvature * levels.add_effects(
            adjoint, np.zeros(len(curvature))
        )
        level_gradient = (
            modes * levels.sum_rows(row_gradient)
            - adjoint / level_sds * levels.sum_rows(residuals, design.weights)
            + np.bincount(levels.codes.ravel(), (covariances * curvature).ravel())
        )
        return loss + float(modes @ modes + log_determinant) / 2, row_gradient, level_gradient, curvature
