"""Chooses a penalty for each spline, and one for all other terms, by k-fold cross-validation.

Each fold's loss is replaced by its quadratic approximation at a pilot fit. One Hessian pass then gives the
held-out loss and its gradient for any penalties, so the search never returns to the rows.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ogive.backends import serial_blas
from ogive.fitting.problem import Problem
from ogive.linalg import Cholesky
from ogive.model_selection import Splitter
from ogive.optimize import Penalty, compute_hessian, compute_loss_gradient, solve
from ogive.progress import report_progress

MAX_SMOOTHED_PARAMETERS = 1500
"""Past this many coefficients the fold Hessians are too large, and one C serves every term."""
PILOT_RIDGE, PILOT_SMOOTHING = 3.0, 100.0
"""The pilot's penalties on standardised coefficients, for each observation of weight 1."""
LOG_PENALTY_PRIOR_SD = 3.0
"""A weak normal prior about the pilot's log penalties keeps the search off the noise of the folds."""
MAX_EVALUATION_COUNT = 12


class Smoothing(NamedTuple):
    """The selected penalty, and coefficients near its optimum."""

    C: float
    factors: np.ndarray
    start: np.ndarray


@dataclass(frozen=True)
class QuadraticFolds:
    """The folds' losses near `coef`, all as functions of the same flat coefficients."""

    coef: np.ndarray
    gradients: np.ndarray
    hessians: np.ndarray

    def compute_held_out_loss(self, ridge: np.ndarray) -> tuple[float, np.ndarray]:
        """The change in the total held-out loss under the penalty `ridge`, and its gradient in log(ridge)."""
        total_gradient, total_hessian = self.gradients.sum(axis=0), self.hessians.sum(axis=0)
        loss, derivatives = 0.0, np.zeros(len(ridge))
        for gradient, hessian in zip(self.gradients, self.hessians):
            factor = Cholesky(total_hessian - hessian, ridge)
            step = -factor.solve(total_gradient - gradient + ridge * self.coef)
            curvature = hessian @ step
            loss += step @ (gradient + curvature / 2)
            derivatives -= factor.solve(gradient + curvature) * ridge * (self.coef + step)
        return loss, derivatives


def can_select_smoothing(problem: Problem, l1_ratio: float) -> bool:
    """Whether the model has splines, and its held-out loss is smooth and cheap enough to approximate."""
    options, parameter_count = problem.options, len(problem.encoder.means) * problem.family.predictor_count
    return (
        bool(options.splines and problem.encoder.find_expansions("pspline"))
        and not (l1_ratio or options.list_explicit("C", "scoring"))
        and isinstance(options.cv, int | None)
        and (options.cv or 1) * parameter_count**2 <= MAX_SMOOTHED_PARAMETERS**2 * 5
        and parameter_count <= MAX_SMOOTHED_PARAMETERS
    )


def select_smoothing(problem: Problem, splitter: Splitter, factors: np.ndarray | None) -> Smoothing:
    """The ridge penalty with the least held-out loss, as a multiple of `factors` in each group of terms."""
    from scipy.optimize import minimize

    report_progress("Cross-validating the smoothness")
    encoder, has_intercept = problem.encoder, problem.encoder.has_intercept
    groups = np.zeros(len(encoder.names), np.intp)
    for index, (_, terms) in enumerate(encoder.find_expansions("pspline").values(), 1):
        groups[terms[1:]] = index  # The first term is the straight line.
    weight = problem.class_weight_sums.sum() / problem.observation_count
    pilot = weight * np.where(np.arange(groups.max() + 1), PILOT_SMOOTHING, PILOT_RIDGE)
    factors = np.ones(len(groups)) if factors is None else factors
    unit_ridge = factors * (encoder.scales**2 if problem.options.standardize else 1)
    coef = solve(
        problem.data, Penalty(l2=unit_ridge * pilot[groups]), intercept=has_intercept, rough=True
    ).coef

    # Centring avoids cancellation, and changes only the meaning of the unpenalised intercept.
    center = encoder.means * has_intercept
    free = slice(None if has_intercept else -coef.shape[1])
    gradients, hessians = [], []
    for fold_index in range(splitter.fold_count):
        fold = problem.weight_classes(
            problem.data_without_class_weights.map_partitions(splitter.select_rows, fold_index, True)
        )
        gradient = compute_loss_gradient(fold, coef)[1]
        gradients.append((gradient - np.outer(np.append(center, 0), gradient[-1])).ravel()[free])
        hessians.append(compute_hessian(fold, coef, center)[free, free])
    folds = QuadraticFolds(coef.ravel()[free], np.array(gradients), np.array(hessians))
    flat_groups = np.append(groups, 0).repeat(coef.shape[1])[free]
    flat_ridge = np.append(unit_ridge, 0).repeat(coef.shape[1])[free]

    def compute_criterion(log_ratios: np.ndarray) -> tuple[float, np.ndarray]:
        loss, derivatives = folds.compute_held_out_loss(
            flat_ridge * (pilot * np.exp(log_ratios))[flat_groups]
        )
        prior_gradient = log_ratios / LOG_PENALTY_PRIOR_SD**2
        gradient = np.bincount(flat_groups, derivatives) / weight + prior_gradient
        return loss / weight + prior_gradient @ log_ratios / 2, gradient

    with serial_blas:
        result = minimize(
            compute_criterion,
            np.zeros(len(pilot)),
            method="L-BFGS-B",
            jac=True,
            bounds=[(-4 * LOG_PENALTY_PRIOR_SD, 4 * LOG_PENALTY_PRIOR_SD)] * len(pilot),
            options={"maxfun": MAX_EVALUATION_COUNT},
        )
    # On a grid, the result does not depend on the pilot's rounding errors, which vary with the partitions.
    penalties = pilot * 2 ** np.rint(result.x / np.log(2))
    return Smoothing(float(1 / penalties[0]), factors * penalties[groups] / penalties[0], coef)
