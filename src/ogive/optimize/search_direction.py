"""The search direction of a penalised fit: a local model on the selected Hessian, corrected by L-BFGS."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ogive.linalg import Array
from ogive.optimize.hessian import HessianSelector, SparseHessian
from ogive.optimize.hessian.one_hot import deflate_groups
from ogive.optimize.hessian.selection import BUDGET_GROWTH, LARGE_CHANGE
from ogive.optimize.hessian.state import HessianState
from ogive.optimize.iterate import Step, compute_inner_product
from ogive.optimize.lbfgs import (
    CurvaturePair,
    Preconditioner,
    apply_lbfgs_inverse,
    compute_initial_scale,
    make_curvature_pair,
)
from ogive.optimize.nonsmooth import DenseProximalModel, OrthantwiseModel, SparseProximalModel
from ogive.optimize.objective import LossIterate, PenalizedLoss
from ogive.progress import report_progress

MIN_HISTORY, MAX_HISTORY = 4, 30
MAX_HISTORY_ENTRIES = 2e7
HISTORY_PER_PASS_COST = 0.02
"""Pairs are kept while their upkeep is small beside a pass."""
DIAGONAL_SHARE = 0.4
"""An accurate lasso spends this fraction of the cost of a matrix on orthant-wise steps first."""
NEAR_ACTIVE = 0.9
"""A zero coefficient whose gradient is this fraction of its L1 weight is expected to move."""
SLOW_RATE = 0.5
"""Subproblems are solved in full once the decrement falls by less than this factor in a step."""


class LocalModel(Protocol):
    """An approximation of the objective near an iterate."""

    def minimize(self, iterate: LossIterate, history: Sequence[CurvaturePair], exact_below: float) -> Step:
        """Return the step to its minimum. It may be inexact if the decrease is above `exact_below`."""


@dataclass(frozen=True)
class SmoothModel:
    """The model for a smooth penalty: L-BFGS, preconditioned by the factorised approximation."""

    precondition: Preconditioner
    state: HessianState
    is_shift_invariant: bool

    def minimize(self, iterate: LossIterate, history: Sequence[CurvaturePair], exact_below: float) -> Step:
        """See `LocalModel`."""
        scale, state = 1.0, self.state
        if (
            history and state.is_diagonal
        ):  # It is also wrong in single directions, so full scaling oscillates.
            scale = compute_initial_scale(self._solve, history[-1]) ** 0.5
        elif history and state.is_decrement_reliable and state.compute_drift(iterate) > LARGE_CHANGE:
            scale = compute_initial_scale(self._solve, history[-1])
        ascent = apply_lbfgs_inverse(self._solve, history, iterate.gradient, scale)
        return Step(iterate.coef - ascent, -compute_inner_product(iterate.gradient, ascent))

    def _solve(self, gradient: Array) -> Array:
        step = self.precondition(gradient)
        if self.is_shift_invariant:  # The optimum sums to zero over the classes.
            step -= step @ np.full((step.shape[1], 1), 1 / step.shape[1])
        return step


class QuasiNewtonDirection:
    """A `SearchDirection` that asks `selector` for a new Hessian when it is stale or progress is slow."""

    state: HessianState
    _model: LocalModel
    _step: Step

    def __init__(
        self, objective: PenalizedLoss, selector: HessianSelector, rtol: float, exact_rtol: float
    ) -> None:
        """`rtol` is the relative decrement to reach. Below `exact_rtol`, subproblems are solved in full."""
        self._objective, self._selector, self._rtol, self._exact_rtol = objective, selector, rtol, exact_rtol
        self._is_rough = not exact_rtol
        self._history: list[CurvaturePair] = []
        self._decrements: list[float] = []
        """Of each step since the last build."""
        self._pass_count_at_review = objective.pass_count

    def compute_step(self, iterate: LossIterate) -> Step:
        """See `SearchDirection`."""
        return self._step

    def update(self, iterate: LossIterate, previous: LossIterate | None) -> None:
        """See `SearchDirection`. The step is computed here, as that can show float32 to be inadequate."""
        report_progress(f"Fitting: pass {self._objective.pass_count}")
        must_rebuild = False
        if self._decrements:
            self._record_step(iterate, previous)
            if previous is None or self._is_too_slow(iterate):
                self._pass_count_at_review = self._objective.pass_count
                self._selector.increase_budget()
                must_rebuild = self._selector.would_rebuild_help(
                    self.state, iterate, self._find_entries(iterate)
                )
        try:
            self._solve_model(iterate, must_rebuild or self._is_outdated(iterate))
        except FloatingPointError:
            self._selector.require_float64()
            self._solve_model(iterate, True)

    def get_convergence_rate(self) -> float:
        """Return the factor by which the decrement has recently fallen in a step, or 1 if it is unknown."""
        decrements = self._decrements
        span = min(len(decrements) - 1, 1 + len(decrements) // 3, 8)
        if span < 1 or decrements[-1 - span] <= 0:
            return 1.0
        return (decrements[-1] / decrements[-1 - span]) ** (1 / span)

    def _record_step(self, iterate: LossIterate, previous: LossIterate | None) -> None:
        self._selector.record_step()
        if previous is None:
            self._history = []
            return
        pair = make_curvature_pair(iterate.coef - previous.coef, iterate.gradient - previous.gradient)
        if pair.inner_product > 0:
            selector, size = self._selector, iterate.coef.size
            affordable = HISTORY_PER_PASS_COST * selector.budget**0.5 * selector.costs.pass_cost / size
            limit = min(MAX_HISTORY, max(MIN_HISTORY, affordable), max(3, MAX_HISTORY_ENTRIES / size))
            self._history = [*self._history, pair][-int(limit) :]

    def _is_too_slow(self, iterate: LossIterate) -> bool:
        # The convergence test needs a smaller decrement than the tolerance, the more so if it is unreliable.
        reduction = self._decrements[-1] / (self._rtol * iterate.value)
        reduction *= 10 if self.state.is_decrement_reliable else 100
        pass_count, rate = (
            self._objective.pass_count - self._pass_count_at_review,
            self.get_convergence_rate(),
        )
        selector, state = self._selector, self.state
        if not selector.is_upgrade_cost_effective(state, iterate, pass_count, rate, reduction):
            return False
        if state.is_for_smooth_penalty or not state.is_diagonal:
            return True
        # Orthant-wise steps usually finish a rough fit first, and find the few entries that a matrix needs.
        plan = selector.choose_plan(iterate, self._find_entries(iterate), BUDGET_GROWTH**3 * selector.budget)
        return self._objective.pass_count * state.step_cost > plan.cost * (
            1 if self._is_rough else DIAGONAL_SHARE
        )

    def _find_entries(self, iterate: LossIterate) -> Array | None:
        """Return None for a smooth penalty, else the flat indices of the coefficients likely to move."""
        penalty = self._objective.penalty
        if penalty.is_smooth:
            return None
        gradient = self._selector.center_gradient(iterate.gradient)
        return np.flatnonzero((iterate.coef != 0) | (np.abs(gradient) >= NEAR_ACTIVE * penalty.l1))

    def _is_outdated(self, iterate: LossIterate) -> bool:
        state, penalty = self._selector.state, self._objective.penalty
        if state is None or state.is_for_smooth_penalty != penalty.is_smooth:
            return True
        if state.dense and state.dense.entries is not None:
            gradient = self._selector.center_gradient(iterate.gradient)
            is_violating = penalty.compute_min_norm_subgradient(iterate.coef, gradient).ravel() != 0
            if np.delete(is_violating, state.dense.entries).any():
                return True
        return self._selector.is_stale(state, iterate, self._decrements[-1] if self._decrements else 0)

    def _solve_model(self, iterate: LossIterate, must_rebuild: bool) -> None:
        is_slow = len(self._decrements) > 1 and self.get_convergence_rate() > SLOW_RATE
        if must_rebuild or not self._decrements:
            self._replace_model(iterate, must_rebuild)
        exact_below = np.inf if is_slow and self._exact_rtol else self._exact_rtol * iterate.value
        self._step = self._model.minimize(iterate, self._history, exact_below)
        self._decrements.append(max(self._step.decrement, 0.0))

    def _replace_model(self, iterate: LossIterate, must_rebuild: bool) -> None:
        objective, selector = self._objective, self._selector
        if must_rebuild:
            for name in ("state", "_model"):  # Frees the old matrix and its factor first.
                vars(self).pop(name, None)
            selector.rebuild(iterate, self._find_entries(iterate))
        assert selector.state is not None
        self.state = state = selector.state
        if not isinstance(state.approximation, SparseHessian):  # That is built again for every step.
            self._decrements, self._pass_count_at_review = [], objective.pass_count
        if not state.is_diagonal:  # A new diagonal knows no more of the correlations than the old one did.
            self._history = []
        if isinstance(state.approximation, SparseHessian):
            self._model = SparseProximalModel(objective, state.approximation, self._rtol)
        elif objective.penalty.is_smooth:
            ridge = objective.penalty.l2
            factor = state.approximation.factorize(ridge, objective.intercept)
            precondition = deflate_groups(factor.solve, selector.one_hot.groups, ridge)
            self._model = SmoothModel(precondition, state, objective.statistics.family.is_shift_invariant)
        elif state.dense:
            self._model = DenseProximalModel(objective, state.dense)
        else:
            self._model = OrthantwiseModel(objective, state.approximation.moments)
