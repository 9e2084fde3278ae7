"""Search directions whose coefficient vectors and L-BFGS history are resident on the device."""

import math
from abc import ABC, abstractmethod

import numpy as np

from ogive.backends.array_api import DeviceArray, copy_to_host
from ogive.optimize.device.kronecker import KroneckerHessian
from ogive.optimize.device.objective import ResidentObjective
from ogive.optimize.device.row_sums import choose_stride
from ogive.optimize.device.selection import DeviceHessianSelector
from ogive.optimize.hessian import center_gradient
from ogive.optimize.hessian.state import HessianKind, HessianPlan, HessianState
from ogive.optimize.iterate import Step, compute_inner_product
from ogive.optimize.lbfgs import (
    CurvaturePair,
    apply_lbfgs_inverse,
    compute_initial_scale,
    make_curvature_pair,
)
from ogive.optimize.nonsmooth import compute_orthantwise_step
from ogive.optimize.objective import LossIterate
from ogive.progress import report_progress

MIN_HISTORY, MAX_HISTORY, HISTORY_WORKSPACE_SHARE = 4, 20, 0.15
MAX_DRIFT, MAX_AGE = 0.1, 40
"""The preconditioner is built again after this drift (see `HessianState.compute_drift`), or so many steps."""
LARGE_SLOPE = 0.2
"""A step whose slope exceeds this fraction of the objective is first scaled on a sample of the rows."""
SEARCH_ROW_FRACTION, MIN_SEARCH_ROWS, LOG2_STEP_RANGE, BISECTION_COUNT = 1 / 50, 1000, (-6.0, 2.0), 5


class ResidentDirection(ABC):
    """A `SearchDirection` that keeps the L-BFGS history, and rebuilds a `KroneckerHessian` that is stale."""

    state: HessianState

    def __init__(self, objective: ResidentObjective, selector: DeviceHessianSelector) -> None:
        self._objective, self._selector, self._age = objective, selector, math.inf
        self._iterate: LossIterate | None = None
        self._history: list[CurvaturePair] = []
        self._decrements: list[float] = []
        pair_bytes = 16 * len(selector.center) * objective.loss.family.predictor_count
        affordable = HISTORY_WORKSPACE_SHARE * objective.loss.X.workspace_bytes // pair_bytes
        self._max_history = int(min(MAX_HISTORY, max(MIN_HISTORY, affordable)))

    def update(self, iterate: LossIterate, previous: LossIterate | None) -> None:
        """See `SearchDirection`. The history outlives a change of precision, but not a failed step."""
        report_progress(f"Fitting: pass {self._objective.host.pass_count}")
        if previous is not None:
            pair = make_curvature_pair(iterate.coef - previous.coef, iterate.gradient - previous.gradient)
            if pair.inner_product > 0:
                self._history = [*self._history, pair][-self._max_history :]
        elif iterate is self._iterate:
            self._history, self._age = [], math.inf
        self._iterate, self._age = iterate, self._age + 1
        if self._age > MAX_AGE:
            self._rebuild(iterate)
        elif self.state.compute_drift(iterate) > MAX_DRIFT:
            self._history = []  # The pairs describe the old curvature.
            self._rebuild(iterate)

    def compute_step(self, iterate: LossIterate) -> Step:
        """See `SearchDirection`."""
        step = self._minimize_model(iterate)
        self._decrements = [*self._decrements[-7:], max(step.decrement, 1e-300)]
        return step

    def get_convergence_rate(self) -> float:
        """See `ProgressSource`."""
        return (self._decrements[-1] / self._decrements[0]) ** (1 / max(1, len(self._decrements) - 1))

    def _rebuild(self, iterate: LossIterate) -> None:
        host, selector = self._objective.host, self._selector
        is_smooth, pass_cost = host.penalty.is_smooth, selector.costs.pass_cost
        hessian = KroneckerHessian(
            self._objective.loss, iterate.coef, selector.center, host.intercept, not is_smooth
        )
        plan = HessianPlan(HessianKind.KRONECKER if is_smooth else HessianKind.DIAGONAL, 2 * pass_cost, True)
        self.state, self._age = HessianState(hessian, None, plan, iterate, pass_cost, is_smooth), 0
        self._build_model(hessian)

    @abstractmethod
    def _build_model(self, hessian: KroneckerHessian) -> None:
        """Prepare the local model on a new approximation."""

    @abstractmethod
    def _minimize_model(self, iterate: LossIterate) -> Step:
        """Return the step to the minimum of the local model."""


class KroneckerDirection(ResidentDirection):
    """Preconditioned L-BFGS, for a smooth penalty."""

    def _build_model(self, hessian: KroneckerHessian) -> None:
        self._solve = hessian.factorize(self._objective.host.penalty.l2, self._objective.host.intercept).solve

    def _minimize_model(self, iterate: LossIterate) -> Step:
        scale = compute_initial_scale(self._precondition, self._history[-1]) if self._history else 1.0
        ascent = apply_lbfgs_inverse(self._precondition, self._history, iterate.gradient, scale)
        slope = -compute_inner_product(iterate.gradient, ascent)
        step_size = self._estimate_step_size(iterate, ascent) if -slope > LARGE_SLOPE * iterate.value else 1.0
        return Step(iterate.coef - step_size * ascent, step_size * slope)

    def _precondition(self, gradient: DeviceArray) -> DeviceArray:
        step = self._solve(gradient)
        if self._objective.loss.family.is_shift_invariant:  # The optimum sums to zero over the classes.
            step -= self._objective.loss.X.xp.mean(step, axis=1, keepdims=True)
        return step

    def _estimate_step_size(self, iterate: LossIterate, ascent: DeviceArray) -> float:
        """Minimise along `-ascent` on a sample of the rows, by bisection of the step size's logarithm.

        Far from the optimum, a softmax's curvature changes by orders of magnitude within a step, and a step
        that merely descends can land where the next preconditioner is useless.
        """
        stride = choose_stride(max(SEARCH_ROW_FRACTION, MIN_SEARCH_ROWS / self._objective.loss.X.shape[0]))
        sample, (low, high) = self._objective.loss.sample_rows(stride), LOG2_STEP_RANGE
        for _ in range(BISECTION_COUNT):
            middle = (low + high) / 2
            coef = iterate.coef - 2**middle * ascent
            gradient = stride * sample.compute_loss_gradient(coef)[1] + self._objective.penalty.l2 * coef
            low, high = (middle, high) if compute_inner_product(gradient, ascent) > 0 else (low, middle)
        return 2**low


class OrthantwiseDirection(ResidentDirection):
    """The steps of `OrthantwiseModel`, for an L1 term or bounds."""

    def _build_model(self, hessian: KroneckerHessian) -> None:
        moments, upload = hessian.moments, self._objective.loss.X.device.upload
        self._center = upload(moments.center)
        self._inverse_diagonal = upload(moments.compute_inverse_diagonal(self._objective.host.penalty.l2))

    def _minimize_model(self, iterate: LossIterate) -> Step:
        penalty, host, coef = self._objective.penalty, self._objective.host, iterate.coef
        subgradient = penalty.compute_min_norm_subgradient(
            coef, center_gradient(iterate.gradient, self._center)
        )
        target, slope, _ = compute_orthantwise_step(
            penalty, coef, subgradient, self._center, self._inverse_diagonal, self._history, host.intercept
        )
        if host.statistics.family.is_shift_invariant:
            target -= self._compute_shifts(target)
        return Step(penalty.project(target), slope)

    def _compute_shifts(self, coef: DeviceArray) -> DeviceArray:
        """Return the optimal shift of each column that is non-zero in most classes, and 0 for the others."""
        device, shifts = self._objective.loss.X.device, np.zeros((coef.shape[0], 1))
        nonzero_counts = copy_to_host(device.xp.count_nonzero(coef[:-1, :], axis=1))
        if len(columns := np.flatnonzero(2 * nonzero_counts > coef.shape[1])):
            shifts[columns] = self._objective.host.penalty.compute_optimal_shift(copy_to_host(coef), columns)
        return device.upload(shifts)
