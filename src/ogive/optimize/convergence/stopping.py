"""The convergence tests of a penalised fit.

Only a duality gap ends a reported fit. Everything else here decides when to compute one, and on which block
and sample, so it affects the cost of a fit and not its accuracy.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ogive.linalg import Array
from ogive.optimize.convergence.duality_gap import (
    RESOLUTION,
    GapBound,
    compute_duality_gap,
    compute_penalty_gap,
)
from ogive.optimize.convergence.self_concordance import DEFAULT_RTOL
from ogive.optimize.hessian import MAX_MATRIX_ORDER, CostModel, center_gradient
from ogive.optimize.hessian.base import MAX_CURVATURE_RATIO
from ogive.optimize.hessian.state import HessianState
from ogive.optimize.iterate import Step
from ogive.optimize.newton import Assessment
from ogive.optimize.nonsmooth.proximal import compute_max_step_size
from ogive.optimize.objective import LossIterate, PenalizedLoss

MAX_WEAK_ENTRIES = 500
"""The size limit of the small block, which holds the intercepts and the weakly penalised columns."""
MIN_RELATIVE_CURVATURE, MIN_LASSO_RELATIVE_CURVATURE = 1e-12, 1e-7
"""Outside the small block, no direction is assumed flatter than this fraction of the Hessian's diagonal.

It matters only where the ridge term is smaller. The second applies to columns with a strong L1 term.
"""

# The samples of rows. The full block holds all free coefficients.
MIN_ROWS_PER_COLUMN = 6
MAX_ROW_FRACTION = 0.25  # A sample is a copy, so beyond this all rows are used.
MIN_SAMPLE_COST = 0.1  # In passes.
INTERCEPT_SAMPLE_ROWS, MIN_INTERCEPT_ROW_FRACTION = 300, 0.02  # For a block of intercepts alone.
SAMPLE_PASSES = 3  # To copy a sample, evaluate it and multiply by it.
GAP_PER_DECREMENT, SAMPLED_GAP_PER_DECREMENT = 1.2, 1.6  # The latter is divided by the row fraction.

PRECISION_LIMITS = {True: (10, 5), False: (1000, 50)}
"""Beyond DEFAULT_RTOL, by whether the decrement is reliable: its safety factor and the idle steps allowed."""
INITIAL_RATE = 0.03
"""The decrement's expected fall in a first step. On a path, that step is often cheaper than a tight gap."""
HIDDEN_DECREASE = 4
"""The block's Newton step replaces the proposed step if it predicts this many times the decrease."""
MIN_RESOLVED_DECREASE = 1e-13
"""A smaller relative decrease of the objective may be rounding."""
AUDIT_INTERVAL, AUDIT_COST_SHARE = 15, 0.2
"""A slow fit computes a gap every so many steps, within this share of its cost, to look for a better step."""


class ProgressSource(Protocol):
    """What the test reads from the search direction."""

    state: HessianState

    def get_convergence_rate(self) -> float:
        """Return the factor by which the decrement has recently fallen in a step."""


@dataclass(frozen=True)
class DecrementTest:
    """Stops at a small decrement, which proves nothing. It is for starting points and other rough fits."""

    rtol: float

    def assess(self, iterate: LossIterate, step: Step, is_stalled: bool) -> Assessment:
        """See `ConvergenceTest`. The certificate is the step, which a caller may still take."""
        return Assessment(abs(step.decrement) <= self.rtol * iterate.value, math.inf, certificate=step)


class _Plan(NamedTuple):
    """A duality gap that could be computed."""

    total_cost: float
    """Of computing it, and of the steps to take first."""
    is_due: bool
    """Whether it is expected to pass without further steps."""
    block: Array
    is_full_block: bool
    row_fraction: float
    predicted_gap: float
    min_curvature: Array


class DualityGapTest:
    """Passes when a duality gap is within DEFAULT_RTOL, and the decrement is within a smaller `rtol`."""

    def __init__(
        self, objective: PenalizedLoss, progress: ProgressSource, costs: CostModel, center: Array, rtol: float
    ) -> None:
        self._objective, self._progress, self._costs = objective, progress, costs
        self._center, self._rtol = center, rtol
        self._min_row_fraction = 0.0
        self._underestimate = {False: 1.0, True: 1.0}
        """The factor by which predictions have been too low, for the small block and the full one."""
        self._min_decrement, self._min_value, self._idle_count = math.inf, math.inf, 0
        self._iteration_count = self._last_full_audit = 0

    def assess(self, iterate: LossIterate, step: Step, is_stalled: bool) -> Assessment:
        """See `ConvergenceTest`."""
        tolerance, decrement = DEFAULT_RTOL * iterate.value, abs(step.decrement)
        self._iteration_count += 1
        is_precise = self._update_precision(iterate, decrement) or is_stalled
        if decrement <= tolerance and not is_precise:
            return Assessment(False, math.inf)
        if decrement <= tolerance:
            plan = min(self._list_plans(iterate, decrement), key=lambda plan: plan.total_cost)
            if plan.is_due:
                assessment = self._run_plan(plan, iterate, decrement)
                if assessment.is_converged or not is_stalled:
                    return assessment
        if is_stalled and (decrement <= 1000 * tolerance or self._progress.state.is_decrement_reliable):
            tightest = self._list_plans(iterate, decrement)[-1]
            # The proposed step has stalled, so any step that the block finds is better.
            return self._run_plan(tightest._replace(row_fraction=1.0, is_due=False), iterate, 0.0)
        if self._iteration_count % AUDIT_INTERVAL == 0 and (audit := self._plan_audit(iterate, decrement)):
            assessment = self._run_plan(audit, iterate, decrement)
            return assessment._replace(is_converged=assessment.is_converged and is_precise)
        return Assessment(False, math.inf)

    def _update_precision(self, iterate: LossIterate, decrement: float) -> bool:
        """Record the decrement, and return whether it meets `rtol` or rounding has stopped its fall."""
        has_decreased = iterate.value < self._min_value * (1 - MIN_RESOLVED_DECREASE)
        self._min_value = min(self._min_value, iterate.value)
        if has_decreased or decrement < 0.7 * self._min_decrement or decrement > DEFAULT_RTOL * iterate.value:
            self._min_decrement, self._idle_count = decrement, 0
        self._idle_count += 1
        safety_factor, max_idle_count = PRECISION_LIMITS[self._progress.state.is_decrement_reliable]
        is_met = self._rtol >= DEFAULT_RTOL or safety_factor * decrement <= self._rtol * iterate.value
        return is_met or self._idle_count > max_idle_count

    def _plan_audit(self, iterate: LossIterate, decrement: float) -> _Plan | None:
        """Return the full block if it is affordable, else the small one if it has several columns."""
        small, *rest = self._list_plans(iterate, decrement)
        allowance = (
            AUDIT_COST_SHARE
            * (self._iteration_count - self._last_full_audit)
            * self._progress.state.step_cost
        )
        if rest and self._costs.estimate_exact_hessian(int(np.count_nonzero(rest[0].block))) <= allowance:
            self._last_full_audit = self._iteration_count
            return rest[0]._replace(row_fraction=1.0, is_due=False)
        return small._replace(is_due=False) if np.count_nonzero(small.block[:-1]) > 1 else None

    def _list_plans(self, iterate: LossIterate, decrement: float) -> list[_Plan]:
        """Return a plan for the small block, then one for the full block if its matrix fits in memory."""
        objective, costs, coef = self._objective, self._costs, iterate.coef
        penalty, state = objective.penalty, self._progress.state
        moments = state.approximation.moments
        tolerance, rate = (
            DEFAULT_RTOL * iterate.value,
            min(max(self._progress.get_convergence_rate(), 1e-3), 0.9),
        )
        if self._iteration_count == 1 and state.is_decrement_reliable:
            rate = INITIAL_RATE
        is_free = np.ones(coef.shape, bool) if penalty.is_smooth else penalty.find_free(coef)

        block = np.zeros(coef.shape, bool)
        weak = moments.find_weakly_penalized_columns(
            penalty.l2 + penalty.l1**2, MAX_WEAK_ENTRIES // coef.shape[1]
        )
        block[weak], block[-1] = is_free[weak], True
        has_strong_l1 = moments.diagonal < MAX_CURVATURE_RATIO * penalty.l1**2
        min_curvature = moments.diagonal * np.where(
            has_strong_l1, MIN_LASSO_RELATIVE_CURVATURE, MIN_RELATIVE_CURVATURE
        )
        gradient = center_gradient(iterate.gradient, moments.center)
        gap = GAP_PER_DECREMENT * decrement + compute_penalty_gap(
            objective, coef, gradient, ~block, min_curvature
        )
        gap *= self._underestimate[False]
        wait = math.log(min(max(gap / tolerance, 1), 1e300)) / -math.log(rate)
        cost, fraction = costs.pass_cost, 1.0
        if len(weak):
            cost += costs.pass_cost + costs.estimate_exact_hessian(int(np.count_nonzero(block)))
        elif (sampled := self._get_intercept_row_fraction()) <= MAX_ROW_FRACTION:
            cost, fraction = SAMPLE_PASSES * sampled * costs.pass_cost, sampled
        cost += math.ceil(wait) * state.step_cost
        plans = [_Plan(cost, wait == 0, block, False, fraction, gap, min_curvature)]

        if (order := int(np.count_nonzero(is_free))) <= MAX_MATRIX_ORDER:
            gap = decrement * self._underestimate[True]
            options = [
                (*self._plan_sample(iterate, order, gap * rate**wait / tolerance), wait)
                for wait in (0, 1, 2, 4, 8)
            ]
            cost, fraction, wait = min(options, key=lambda option: option[0] + option[2] * state.step_cost)
            gap *= GAP_PER_DECREMENT if fraction == 1 else SAMPLED_GAP_PER_DECREMENT / fraction
            floor = RESOLUTION * (moments.diagonal + moments.center**2 * moments.diagonal[-1])
            plans.append(_Plan(cost + wait * state.step_cost, wait == 0, is_free, True, fraction, gap, floor))
        return plans

    def _get_intercept_row_fraction(self) -> float:
        """A few rows can absorb the intercepts' residuals, and then the gap needs no pass over the others."""
        statistics = self._objective.statistics
        row_count = INTERCEPT_SAMPLE_ROWS * statistics.family.predictor_count
        return max(row_count / statistics.row_count, MIN_INTERCEPT_ROW_FRACTION, self._min_row_fraction)

    def _plan_sample(
        self, iterate: LossIterate, order: int, relative_decrement: float
    ) -> tuple[float, float]:
        """Return the cost and row fraction of the full block, given the decrement over the tolerance."""
        statistics, costs = self._objective.statistics, self._costs
        if GAP_PER_DECREMENT * relative_decrement > 1:
            return math.inf, 1.0
        cholesky_cost = costs.estimate_exact_hessian(order, 0)
        rows_cost = costs.estimate_exact_hessian(order) - cholesky_cost
        sampled_rows_cost = rows_cost + SAMPLE_PASSES * costs.pass_cost
        # Where the loss is small, few rows have any curvature.
        useful_rows = statistics.row_count * min(1, 4 * iterate.loss / statistics.class_weight_sums.sum())
        fraction = max(
            SAMPLED_GAP_PER_DECREMENT * relative_decrement,
            MIN_ROWS_PER_COLUMN * order / iterate.coef.shape[1] / max(useful_rows, 1),
            MIN_SAMPLE_COST * costs.pass_cost / sampled_rows_cost,
            self._min_row_fraction,
        )
        if fraction > MAX_ROW_FRACTION:
            return cholesky_cost + rows_cost + costs.pass_cost, 1.0
        return cholesky_cost + fraction * sampled_rows_cost, fraction

    def _run_plan(self, plan: _Plan, iterate: LossIterate, decrement: float) -> Assessment:
        bound = compute_duality_gap(
            self._objective, iterate, plan.block, self._center, plan.row_fraction, plan.min_curvature
        )
        if bound.gap <= DEFAULT_RTOL * iterate.value:
            return Assessment(True, bound.gap, certificate=bound.dual_point)
        if plan.row_fraction == 1 and (
            not bound.is_feasible or bound.decrement > HIDDEN_DECREASE * decrement
        ):
            return Assessment(False, bound.gap, self._make_step(iterate, bound))
        ratio = bound.gap / max(plan.predicted_gap, 1e-300)
        if plan.row_fraction < 1 and ratio > 30:  # The sample has missed the rows of a rare column.
            self._min_row_fraction = 8 * plan.row_fraction
        elif plan.is_due:
            self._underestimate[plan.is_full_block] *= min(1.5 * ratio, 30)
        return Assessment(False, bound.gap)

    def _make_step(self, iterate: LossIterate, bound: GapBound) -> Step | None:
        """Return the block's Newton step, as far as the first zero or bound, if it descends."""
        objective, coef, direction = self._objective, iterate.coef, bound.dual_point.step
        if objective.statistics.family.is_shift_invariant and objective.penalty.is_smooth:
            # Centring the target, not the direction, also undoes any shift that rounding has added to `coef`.
            direction = direction - (coef + direction).mean(axis=1, keepdims=True)
        lower, upper = objective.penalty.get_orthant_bounds(coef, -direction)
        target = np.clip(
            coef + compute_max_step_size(coef, direction, lower, upper) * direction, lower, upper
        )
        # An infeasible step means that some row is losing its curvature, and Newton's steps are too short.
        may_extrapolate = not (bound.is_feasible or objective.penalty.is_bounded)
        slope = objective.compute_slope(iterate, target)
        return Step(target, slope, may_extrapolate) if slope < 0 else None
