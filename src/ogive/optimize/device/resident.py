"""A fit with so many coefficients that they and the L-BFGS history stay on the device."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ogive.backends.array_api import copy_to_host
from ogive.linalg import Array
from ogive.optimize.convergence import DEFAULT_RTOL, DualityGapTest, compute_duality_gap
from ogive.optimize.descent import check_finite_gradient, get_min_value
from ogive.optimize.device.directions import KroneckerDirection, OrthantwiseDirection, ResidentDirection
from ogive.optimize.device.objective import ResidentObjective
from ogive.optimize.device.selection import DeviceHessianSelector
from ogive.optimize.hessian import center_gradient
from ogive.optimize.hessian.base import MAX_CURVATURE_RATIO
from ogive.optimize.iterate import Step, compute_inner_product
from ogive.optimize.newton import Assessment, OptimizeResult, minimize
from ogive.optimize.objective import LossIterate, PenalizedLoss

REDUCED_RTOL, MAX_REDUCED_ITER = 1e-7, 200
"""Passes in reduced precision end at this relative decrement, or when rounding hides the decrease."""
MAX_REDUCED_MEAN_RATIO = 10
GAP_ROW_FRACTION, GAP_SAFETY_FACTOR = 1 / 20, 1.2


class ReducedPrecisionTest(NamedTuple):
    """Ends the passes in reduced precision, at a small decrement or the first failed step."""

    rtol: float

    def assess(self, iterate: LossIterate, step: Step, is_stalled: bool) -> Assessment:
        """See `ConvergenceTest`."""
        return Assessment(is_stalled or not step.decrement > self.rtol * iterate.value, math.inf)


class ResidentGapTest:
    """Runs `DualityGapTest` on a copy of the iterate on the host, once that test may pass."""

    def __init__(
        self,
        objective: ResidentObjective,
        direction: ResidentDirection,
        selector: DeviceHessianSelector,
        rtol: float,
    ) -> None:
        self._objective, self._direction = objective, direction
        self._center, self._rtol = selector.center, rtol
        self._test = DualityGapTest(objective.host, direction, selector.costs, selector.center, rtol)
        self._has_tried_sample = False

    def assess(self, iterate: LossIterate, step: Step, is_stalled: bool) -> Assessment:
        """See `ConvergenceTest`."""
        objective, tolerance = self._objective, DEFAULT_RTOL * iterate.value
        if self._rtol > DEFAULT_RTOL:
            return Assessment(abs(step.decrement) <= self._rtol * iterate.value, math.inf)
        if not is_stalled and (
            abs(step.decrement) > tolerance or self._estimate_ridge_gap(iterate) > tolerance
        ):
            return Assessment(False, math.inf)
        host_iterate = objective.copy_to_host(iterate)
        if self._rtol == DEFAULT_RTOL and not self._has_tried_sample:
            # The intercepts' step is tiny by now, so a sample bounds the gap as well as all rows would.
            self._has_tried_sample, no_block = True, np.zeros(host_iterate.coef.shape, bool)
            gap = compute_duality_gap(
                objective.host, host_iterate, no_block, self._center, GAP_ROW_FRACTION
            ).gap
            if gap <= tolerance:
                return Assessment(True, gap)
        assessment = self._test.assess(host_iterate, step, is_stalled)
        if better := assessment.better_step:
            target = objective.loss.X.device.upload(better.target)
            return assessment._replace(better_step=better._replace(target=target))
        return assessment

    def _estimate_ridge_gap(self, iterate: LossIterate) -> float:
        """Return the gap that the ridge term alone would prove, or 0 if it is too weak to be relied on."""
        objective, diagonal = self._objective, self._direction.state.approximation.moments.diagonal
        if (diagonal[:-1].max(axis=1) >= MAX_CURVATURE_RATIO * objective.host.penalty.l2[:-1, 0]).any():
            return 0.0
        gradient = center_gradient(iterate.gradient, objective.loss.X.device.upload(self._center))
        subgradient = objective.penalty.compute_min_norm_subgradient(iterate.coef, gradient)[:-1, :]
        return (
            GAP_SAFETY_FACTOR
            * compute_inner_product(subgradient, subgradient / objective.penalty.l2[:-1, :])
            / 2
        )


def minimize_resident(
    objective: PenalizedLoss, guess: Array, rtol: float, max_iter: int, selector: DeviceHessianSelector
) -> OptimizeResult[LossIterate]:
    """Descend from `guess` in reduced precision, then in float64. The result is on the host."""
    loss, min_value = selector.data.loss, get_min_value(objective)
    resident = ResidentObjective(objective, replace(loss, is_reduced=True))
    direction = (KroneckerDirection if objective.penalty.is_smooth else OrthantwiseDirection)(
        resident, selector
    )
    coef, iteration_count = loss.X.device.upload(objective.penalty.project(guess)), 0
    if _suits_reduced_precision(start := resident.evaluate_at(coef), selector):
        test = ReducedPrecisionTest(max(rtol, REDUCED_RTOL))
        rough = minimize(resident, start, direction, test, min(max_iter, MAX_REDUCED_ITER), min_value)
        coef, iteration_count = rough.iterate.coef, rough.iteration_count
    resident.loss = loss
    start = resident.evaluate_at(coef)
    check_finite_gradient(copy_to_host(loss.X.xp.sum(start.loss_gradient)))
    gap_test = ResidentGapTest(resident, direction, selector, rtol)
    result = minimize(resident, start, direction, gap_test, max_iter - iteration_count, min_value)
    return result._replace(
        iterate=resident.copy_to_host(result.iterate),
        iteration_count=iteration_count + result.iteration_count,
    )


def _suits_reduced_precision(start: LossIterate, selector: DeviceHessianSelector) -> bool:
    """Return whether X is within the range of float32, and no column's variation is lost beside its mean."""
    rows = selector.typical_rows
    spread = np.ptp(rows, axis=0)
    is_resolved = (spread == 0) | (np.abs(rows[0]) < MAX_REDUCED_MEAN_RATIO * spread)
    return bool(is_resolved.all()) and math.isfinite(compute_inner_product(start.gradient, start.gradient))
