"""The Newton loop for a smooth objective that supplies its own Hessian, such as a likelihood."""

import math
from dataclasses import dataclass, field
from typing import Protocol

from ogive.optimize.convergence import DEFAULT_RTOL, MAX_PREDICTOR_CHANGE, compute_self_concordance_bound
from ogive.optimize.iterate import Iterate, Objective, Step, Vector, compute_inner_product
from ogive.optimize.lbfgs import CurvaturePair, Preconditioner, apply_lbfgs_inverse, make_curvature_pair
from ogive.optimize.newton import Assessment, OptimizeResult, minimize


class TwiceDifferentiable[I: Iterate](Objective[I], Protocol):
    """An objective whose terms depend on the coefficients through linear predictors."""

    def factorize_hessian(self, iterate: I) -> Preconditioner:
        """Return the function that multiplies by the inverse of a positive definite Hessian at `iterate`."""

    def compute_max_predictor_change(self, iterate: I, displacement: Vector) -> float:
        """Return the largest change in a linear predictor, over the rows that have curvature at `iterate`."""


@dataclass
class NewtonDirection[I: Iterate]:
    """Newton steps. With `history_size` above 0, L-BFGS corrects a Hessian that is only approximate."""

    objective: TwiceDifferentiable[I]
    history_size: int = 0
    history: list[CurvaturePair] = field(default_factory=list)

    def update(self, iterate: I, previous: I | None) -> None:
        """See `SearchDirection`."""
        if previous is None or not self.history_size:
            self.history = []
            return
        pair = make_curvature_pair(iterate.coef - previous.coef, iterate.gradient - previous.gradient)
        if pair.inner_product > 0:
            self.history = [*self.history, pair][-self.history_size :]

    def compute_step(self, iterate: I) -> Step:
        """See `SearchDirection`."""
        ascent = apply_lbfgs_inverse(
            self.objective.factorize_hessian(iterate), self.history, iterate.gradient
        )
        return Step(iterate.coef - ascent, -compute_inner_product(iterate.gradient, ascent))


@dataclass(frozen=True)
class SelfConcordanceTest[I: Iterate]:
    """Accepts the Newton decrement as a bound only if the curvature holds along the Newton step.

    If rounding puts `atol` out of reach, DEFAULT_RTOL is accepted.
    """

    objective: TwiceDifferentiable[I]
    atol: float

    def assess(self, iterate: I, step: Step, is_stalled: bool) -> Assessment:
        """See `ConvergenceTest`."""
        tolerance = max(self.atol, DEFAULT_RTOL * abs(iterate.value) if is_stalled else 0)
        if not compute_self_concordance_bound(step.decrement, MAX_PREDICTOR_CHANGE) <= tolerance:
            return Assessment(False, math.inf)
        change = self.objective.compute_max_predictor_change(iterate, step.target - iterate.coef)
        if (gap := compute_self_concordance_bound(step.decrement, change)) <= tolerance:
            return Assessment(True, gap)
        return Assessment(False, math.inf, step._replace(may_extrapolate=True))


def minimize_exact[I: Iterate](
    objective: TwiceDifferentiable[I], start: I, atol: float, max_iter: int = 200, history_size: int = 0
) -> OptimizeResult[I]:
    """Minimise by Newton's method until the value is within `atol` of the minimum.

    For a negative log-likelihood, the coefficients are then within sqrt(2 * atol) standard errors.
    """
    direction = NewtonDirection(objective, history_size)
    return minimize(objective, start, direction, SelfConcordanceTest(objective, atol), max_iter)
