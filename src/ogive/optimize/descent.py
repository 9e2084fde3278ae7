"""Assembles the Newton loop for a penalised loss."""

import numpy as np

from ogive.errors import InputError
from ogive.linalg import Array
from ogive.optimize.convergence import DEFAULT_RTOL, DecrementTest, DualityGapTest
from ogive.optimize.hessian import HessianSelector
from ogive.optimize.newton import MAX_ITER, ConvergenceTest, OptimizeResult, minimize
from ogive.optimize.objective import LossIterate, PenalizedLoss
from ogive.optimize.search_direction import QuasiNewtonDirection

SEPARATION_LOSS = 1e-13
"""An unpenalised loss this small, relative to the smallest class, means that the classes are separated."""


def evaluate_start(objective: PenalizedLoss, coef: Array) -> LossIterate:
    """Evaluate a starting point. This is also the input check: NaN or infinity in X reaches the gradient."""
    iterate = objective.evaluate_at(objective.penalty.project(coef))
    check_finite_gradient(iterate.loss_gradient)
    return iterate


def check_finite_gradient(gradient: Array) -> None:
    """Raise InputError if the gradient at a starting point is not finite."""
    if not np.isfinite(gradient).all():
        raise InputError("X contains NaN or infinity, or numbers too large to add up.")


def choose_start(objective: PenalizedLoss, candidate: LossIterate | None) -> LossIterate:
    """Return `candidate`, or the null model if that has a lower objective."""
    statistics = objective.statistics
    if candidate and candidate.value <= statistics.family.compute_null_loss(statistics.class_weight_sums) * (
        1 + 1e-9
    ):
        return candidate
    null = evaluate_start(objective, objective.build_null_coefficients())
    return candidate if candidate and candidate.value < null.value else null


def minimize_penalized(
    objective: PenalizedLoss,
    start: LossIterate,
    rtol: float,
    max_iter: int = MAX_ITER,
    selector: HessianSelector | None = None,
) -> OptimizeResult[LossIterate]:
    """Descend from `start` until the objective is within the fraction `rtol` of its minimum.

    Above DEFAULT_RTOL, the fit is rough: that fraction is an estimate and not a bound.
    """
    selector = selector or HessianSelector(objective.data, objective.statistics, objective.intercept)
    is_rough = rtol > DEFAULT_RTOL
    direction = QuasiNewtonDirection(objective, selector, rtol, 0 if is_rough else DEFAULT_RTOL)
    test: ConvergenceTest[LossIterate] = DecrementTest(rtol)
    if not is_rough:
        test = DualityGapTest(objective, direction, selector.costs, selector.center, rtol)
    return minimize(objective, start, direction, test, max_iter, get_min_value(objective))


def get_min_value(objective: PenalizedLoss) -> float:
    """Return the objective value below which no optimum exists."""
    if objective.penalty.has_l1 or objective.penalty.l2.any():
        return 1e-200
    weights = objective.statistics.class_weight_sums
    return SEPARATION_LOSS * weights[weights > 0].min()
