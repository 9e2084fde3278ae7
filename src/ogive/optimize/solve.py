"""`solve`: from data and a penalty to the optimum, by way of a good start."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ogive.backends import serial_blas
from ogive.data import DevicePartition
from ogive.data.dataset import Dataset, DatasetStatistics, compute_statistics
from ogive.errors import InputError
from ogive.linalg import Array
from ogive.optimize.convergence import DEFAULT_RTOL, HIGH_PRECISION_RTOL, DualPoint, compute_duality_gap
from ogive.optimize.descent import choose_start, evaluate_start, minimize_penalized
from ogive.optimize.device import DeviceHessianSelector, minimize_on_device
from ogive.optimize.hessian import HessianSelector
from ogive.optimize.initializers import COLD_RIDGE_SOLVERS, COLD_STARTS, RIDGE_SOLVERS, small_newton
from ogive.optimize.newton import MAX_ITER, OptimizeResult
from ogive.optimize.nonsmooth.small_lasso import fit_small_lasso
from ogive.optimize.objective import LossIterate, PenalizedLoss
from ogive.optimize.penalty import Penalty
from ogive.optimize.working_set import WorkingSet, minimize_on_working_sets, needs_working_set

MAX_SMALL_ENTRIES = 200_000
"""A problem with at most this many stored values is solved to high precision by default."""
SMALL_HESSIAN_BUDGET = 3
ROUGH_RTOL, SMALL_ROUGH_RTOL = 3e-5, 1e-10


class WarmStartState(NamedTuple):
    """What a further fit to the same data can reuse. It keeps that data alive."""

    coef: Array
    """The array that the solution was returned with: `iterate` is reused only for that one."""
    iterate: LossIterate
    selector: HessianSelector
    working_set: WorkingSet | None
    dual_point: DualPoint | None


@dataclass(frozen=True, eq=False)
class Solution:
    """A fit: coefficients of shape (columns + 1, linear predictors), with the intercept last."""

    coef: Array
    objective: float
    loss: float
    converged: bool
    iterations: int
    passes: int
    relative_gap: float = np.inf
    """A bound on (objective - optimal value) / objective; infinite if none was computed."""
    warm_start_state: WarmStartState | None = field(default=None, repr=False)

    def describe_failure(self) -> str:
        """Return the warning for a fit that has not converged."""
        gap = f"is at most {self.relative_gap:.0e}" if self.relative_gap < 1 else "could not be bounded"
        return (
            f"The optimiser did not converge in {self.iterations} iterations: "
            f"the relative gap {gap}, and the tolerance is {DEFAULT_RTOL:.0e}."
        )


def solve(
    data: Dataset,
    penalty: Penalty = Penalty(),  # noqa: B008
    *,
    intercept: bool = True,
    start: Array | Solution | None = None,
    precise: bool = False,
    rough: bool = False,
    max_iter: int = MAX_ITER,
) -> Solution:
    """Minimise the weighted loss plus the penalty, until it is proven within 1e-8 of the optimal value.

    `precise` goes on until the coefficients are right to about 1e-9. `start` is a guess at them, or an
    earlier solution, whose gradient and Hessian are reused if it was for the same `data` object.
    `rough` is enough to compare penalties by, not to report: it stops a large fit at an estimated gap, and
    may leave the objective and loss NaN.
    Where no optimum exists because the classes are separated, the coefficients are large and arbitrary.
    """
    guess, warm = (start.coef, start.warm_start_state) if isinstance(start, Solution) else (start, None)
    may_compile = intercept and max_iter >= 30 and not isinstance(data, DevicePartition)
    if may_compile and (
        small_fit := small_newton.fit_small_problem(data, penalty, guess)
        or fit_small_lasso(data, penalty, guess)
    ):
        coef, value, loss, step_count = small_fit
        return Solution(coef, value, loss, True, step_count, step_count, DEFAULT_RTOL)

    if warm and (warm.selector.data is not data or warm.selector.intercept != intercept):
        warm = None
    selector = warm.selector if warm else _create_selector(data, intercept)
    objective = PenalizedLoss(data, penalty, intercept, selector.statistics)
    rtol = HIGH_PRECISION_RTOL if precise else _get_rtol(objective, rough)
    working_set = warm.working_set if warm else None
    with serial_blas:
        starts = _generate_ridge_starts(objective, guess is None, rtol)
        with np.errstate(all="ignore"):
            if rtol > DEFAULT_RTOL and (estimate := next(starts, None)) is not None:
                return Solution(estimate, np.nan, np.nan, True, 1, objective.pass_count)
        if isinstance(selector, DeviceHessianSelector):
            result = minimize_on_device(objective, guess, rtol, max_iter, selector)
        elif not (
            result := _run_initializers(objective, starts, guess, warm, rtol)
        ).converged and needs_working_set(objective):
            result, working_set = minimize_on_working_sets(
                objective, result.iterate, rtol, max_iter, selector, working_set
            )
        elif not result.converged:
            result = minimize_penalized(objective, result.iterate, rtol, max_iter, selector)

    iterate, coef, value = result.iterate, result.iterate.coef.copy(), result.iterate.value
    if objective.statistics.family.is_shift_invariant and not objective.penalty.is_smooth:
        columns = np.flatnonzero(coef.any(axis=1))
        coef[columns] -= objective.penalty.compute_optimal_shift(coef, columns)
        coef = objective.penalty.project(coef)
        value = objective.add_penalty(coef, iterate.loss, iterate.loss_gradient).value
    dual_point = result.certificate if isinstance(result.certificate, DualPoint) else None
    warm = WarmStartState(coef, iterate, selector, working_set, dual_point)
    counts, relative_gap = (
        (result.iteration_count, objective.pass_count),
        result.gap / max(iterate.value, 1e-300),
    )
    return Solution(coef, value, iterate.loss, result.converged, *counts, relative_gap, warm)


def is_small(statistics: DatasetStatistics) -> bool:
    """Return whether the problem is solved to high precision by default."""
    return (
        statistics.row_count * statistics.dense_column_count + statistics.sparse_entry_count
        <= MAX_SMALL_ENTRIES
    )


def _create_selector(data: Dataset, intercept: bool) -> HessianSelector:
    statistics = compute_statistics(data)
    if not statistics.class_weight_sums.sum() > 0:
        raise InputError("There are no rows with any weight to fit.")
    budget = SMALL_HESSIAN_BUDGET if is_small(statistics) else 1
    if isinstance(data, DevicePartition):
        return DeviceHessianSelector(data, statistics, intercept, budget)
    return HessianSelector(data, statistics, intercept, budget)


def _get_rtol(objective: PenalizedLoss, rough: bool) -> float:
    statistics = objective.statistics
    if is_small(statistics) and not (rough and objective.penalty.has_l1):
        return SMALL_ROUGH_RTOL if rough else HIGH_PRECISION_RTOL
    # Held-out losses at neighbouring penalties differ in proportion to the coefficients per row.
    coefficient_count = statistics.column_count * statistics.family.predictor_count
    return max(DEFAULT_RTOL, rough * ROUGH_RTOL * min(1, coefficient_count / statistics.row_count))


def _generate_ridge_starts(objective: PenalizedLoss, is_cold: bool, rtol: float) -> Iterator[Array]:
    """Yield the finite estimates of the first specialised solver that applies."""
    has_one_class = np.count_nonzero(objective.statistics.class_weight_sums) == 1
    if has_one_class or isinstance(objective.data, DevicePartition):
        return
    solvers = RIDGE_SOLVERS + COLD_RIDGE_SOLVERS * is_cold
    if solver := next((solver for solver in solvers if solver.applies_to(objective)), None):
        yield from (coef for coef in solver.generate_starts(objective, rtol) if np.isfinite(coef.sum()))


def _run_initializers(
    objective: PenalizedLoss,
    starts: Iterator[Array],
    guess: Array | None,
    warm: WarmStartState | None,
    rtol: float,
) -> OptimizeResult[LossIterate]:
    """Return the iterate to descend from, which is converged if a duality gap already proves it."""
    if objective.intercept and np.count_nonzero(objective.statistics.class_weight_sums) == 1:
        # As in a fold that lacks a class: the intercept alone takes the loss to its infimum of zero.
        return OptimizeResult(evaluate_start(objective, objective.build_null_coefficients()), True, 0, np.inf)

    iterate = None
    with np.errstate(all="ignore"):  # The first pass reports NaN and infinity.
        for coef in starts:
            iterate = evaluate_start(objective, coef)
            no_block, no_center = np.zeros(coef.shape, bool), np.zeros((len(coef), 1))
            gap = compute_duality_gap(objective, iterate, no_block, no_center).gap
            if gap <= rtol * iterate.value:
                return OptimizeResult(iterate, True, 1, gap)
    if iterate is None:
        if guess is None and (
            initializer := next((each for each in COLD_STARTS if each.applies_to(objective)), None)
        ):
            guess = next(initializer.generate_starts(objective, rtol), None)
        iterate = None if guess is None else _evaluate_guess(objective, guess, warm)
    return OptimizeResult(choose_start(objective, iterate), False, 0, np.inf)


def _evaluate_guess(objective: PenalizedLoss, guess: Array, warm: WarmStartState | None) -> LossIterate:
    if warm and warm.coef is guess and not objective.penalty.is_bounded:
        return objective.add_penalty(warm.iterate.coef, warm.iterate.loss, warm.iterate.loss_gradient)
    return evaluate_start(objective, objective.normalize_guess(guess))
