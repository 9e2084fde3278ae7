"""Orthant-wise L-BFGS steps (OWL-QN), for an L1 term or bounds on too many coefficients for a matrix."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ogive.backends.array_api import get_namespace
from ogive.optimize.hessian import ColumnMoments, center_gradient, uncenter_step
from ogive.optimize.iterate import Step, Vector, compute_inner_product
from ogive.optimize.lbfgs import (
    CurvaturePair,
    apply_lbfgs_inverse,
    compute_initial_scale,
    make_curvature_pair,
)
from ogive.optimize.objective import LossIterate, PenalizedLoss
from ogive.optimize.penalty import ElasticNetPenalty

MAX_PAIRS = 10
"""Every pair is restricted to the moving coefficients at each step, and older ones save no passes."""
MIN_RETAINED_CURVATURE = 0.3
"""A pair is used if this fraction of its s'y lies in the coefficients that can move."""
MIN_RETAINED_SLOPE = 0.1
"""A step is used if it keeps this fraction of its slope when it is projected onto the orthant."""


@dataclass(frozen=True)
class OrthantwiseModel:
    """L-BFGS on the coefficients that can move, preconditioned by the diagonal.

    It works in centred coordinates, where projecting one coefficient does not disturb the intercept.
    """

    objective: PenalizedLoss
    moments: ColumnMoments

    def minimize(self, iterate: LossIterate, history: Sequence[CurvaturePair], exact_below: float) -> Step:
        """See `LocalModel`."""
        penalty, (center, diagonal, floor) = self.objective.penalty, self.moments
        predictor_count = iterate.coef.shape[1]
        subgradient = penalty.compute_min_norm_subgradient(
            iterate.coef, center_gradient(iterate.gradient, center)
        )
        columns = np.flatnonzero((iterate.coef[:-1] != 0) | (subgradient[:-1] != 0)) // predictor_count
        columns = columns[np.diff(columns, prepend=-1) > 0]

        indices = np.append(columns, len(iterate.coef) - 1)
        penalty = ElasticNetPenalty(penalty.select_columns(columns), len(indices))
        coef, subgradient, center, diagonal = (
            part.take(indices, 0) for part in (iterate.coef, subgradient, center, diagonal)
        )
        inverse_diagonal = ColumnMoments(center, diagonal, floor).compute_inverse_diagonal(penalty.l2)
        pairs = (
            CurvaturePair(s.take(indices, 0), y.take(indices, 0), product)
            for s, y, product in history[-MAX_PAIRS:]
        )
        moved, slope, _ = compute_orthantwise_step(
            penalty, coef, subgradient, center, inverse_diagonal, pairs, self.objective.intercept
        )
        if self.objective.statistics.family.is_shift_invariant:
            mostly_nonzero = np.flatnonzero(2 * np.count_nonzero(moved[:-1], axis=1) > predictor_count)
            moved[mostly_nonzero] -= penalty.compute_optimal_shift(moved, mostly_nonzero)
        target = iterate.coef.copy()
        target[indices] = penalty.project(moved)
        return Step(target, slope)


def compute_orthantwise_step(
    penalty: ElasticNetPenalty,
    coef: Vector,
    subgradient: Vector,
    center: Vector,
    inverse_diagonal: Vector,
    history: Iterable[CurvaturePair],
    intercept: bool,
) -> Step:
    """Return the projected L-BFGS step from `coef`, given the `subgradient` for X - center."""
    xp = get_namespace(coef)
    can_move = xp.astype(penalty.find_free(coef) | (subgradient != 0), xp.float64)
    can_move[-1, :] = float(intercept)
    precondition, pairs = (inverse_diagonal * can_move).__mul__, []
    for step, gradient_change, inner_product in history:
        pair = make_curvature_pair(
            uncenter_step(step * can_move, -center), center_gradient(gradient_change, center) * can_move
        )
        if pair.inner_product > MIN_RETAINED_CURVATURE * inner_product:
            pairs.append(pair)
    scale = compute_initial_scale(precondition, pairs[-1]) if pairs else 1.0

    # Projection can turn a step uphill. Less history makes that rarer, and so does a shorter step.
    lower, upper = penalty.get_orthant_bounds(coef, subgradient)
    for step_size, recent in ((1, pairs), (1, pairs[-1:]), (1, []), (1 / 64, [])):
        ascent = apply_lbfgs_inverse(precondition, recent, subgradient, scale * step_size)
        target = xp.clip(coef - ascent, lower, upper)
        slope = compute_inner_product(subgradient, target - coef)
        if slope < -MIN_RETAINED_SLOPE * compute_inner_product(subgradient, ascent):
            break
    target[-1, :] -= xp.vecdot(center.T, (target - coef).T)
    return Step(target, slope)
