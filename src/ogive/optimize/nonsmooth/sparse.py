"""Proximal Newton steps on a sparse Hessian."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg.blas import dtrsm

from ogive.linalg import Cholesky
from ogive.optimize.hessian import SparseHessian, center_gradient, uncenter_step
from ogive.optimize.iterate import Step
from ogive.optimize.lbfgs import CurvaturePair
from ogive.optimize.nonsmooth.coordinate_descent import CoordinateDescent
from ogive.optimize.objective import LossIterate, PenalizedLoss

TRUST_RADIUS = 2
"""A coefficient moves by at most its own size, plus what changes a typical row's predictor by this much.

Otherwise a rare column whose rows have lost their curvature would shorten the line search for all columns.
"""
ROUGH_GAIN, EXACT_GAIN = 1e-2, 1e-8
"""A sweep that gains this fraction of the tolerance is the last. A duality gap needs the smaller one."""


@dataclass(frozen=True)
class SparseProximalModel:
    """The intercepts are eliminated by a Schur complement, which also centres the columns."""

    objective: PenalizedLoss
    hessian: SparseHessian
    rtol: float

    def minimize(self, iterate: LossIterate, history: Sequence[CurvaturePair], exact_below: float) -> Step:
        """See `LocalModel`."""
        penalty, matrix, class_count = self.objective.penalty, self.hessian.matrix, iterate.coef.shape[1]
        entries, cross = (
            self.hessian.entries[:-class_count],
            matrix.cross[:-class_count] * self.objective.intercept,
        )
        l2, l1, lower, upper = (
            part.take(entries // (class_count // part.shape[1]))
            for part in (penalty.l2, penalty.l1, penalty.lower, penalty.upper)
        )
        intercept_factor = Cholesky(matrix.cross[-class_count:], matrix.jitter[-class_count:])
        coupling = dtrsm(1.0, intercept_factor.lower, cross.T, lower=True).T
        gradient = center_gradient(iterate.gradient, self.hessian.center)
        reduced_gradient = gradient.take(entries) - cross @ intercept_factor.solve(gradient[-1])
        coef = iterate.coef.take(entries)
        radius = TRUST_RADIUS * self.hessian.inverse_scales[entries // class_count] + abs(coef)
        lower, upper = np.maximum(lower, coef - radius), np.minimum(upper, coef + radius)
        min_gain = (EXACT_GAIN if exact_below else ROUGH_GAIN) * self.rtol * iterate.value
        solver = CoordinateDescent(matrix, coupling, l2, reduced_gradient, coef, (l1, lower, upper))
        solver.minimize(iterate.value, min_gain)

        step = np.zeros(gradient.shape)
        step.flat[entries] = change = coef - iterate.coef.take(entries)
        step[-1] = -intercept_factor.solve(gradient[-1] + change @ cross)
        target = iterate.coef + uncenter_step(step, self.hessian.center)
        target.flat[entries] = coef  # Keeps zeros and bounds exact.
        if self.objective.statistics.family.is_shift_invariant:
            mostly_nonzero = np.flatnonzero(2 * np.count_nonzero(target[:-1], axis=1) > class_count)
            target[mostly_nonzero] -= penalty.compute_optimal_shift(target, mostly_nonzero)
        target = penalty.project(target)
        return Step(target, self.objective.compute_slope(iterate, target))
