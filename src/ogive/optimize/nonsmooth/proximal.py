"""Proximal Newton steps on a dense Hessian, which BFGS updates keep current."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import get_blas_funcs

from ogive.backends.cpu.kernels import steps as kernels
from ogive.linalg import Array, Cholesky
from ogive.optimize.hessian import DenseHessian, center_gradient, uncenter_step
from ogive.optimize.iterate import Step
from ogive.optimize.lbfgs import CurvaturePair
from ogive.optimize.objective import LossIterate, PenalizedLoss

MAX_ROUNDS, MAX_INEXACT_ROUNDS = 10, 3
SWEEP_RTOL = 0.02
"""Coordinate descent stops when this fraction of the decrease appears to remain."""
TRIAL_STEP_COUNT = 6
MIN_SWEEPS, MAX_SWEEP_ENTRIES = 20, 5e8
MIN_SOLVES, MAX_SOLVES, MAX_SOLVE_WORK = 5, 50, 1e9
"""Each flat direction takes one solve to remove, so small matrices get more: MAX_SOLVE_WORK / order**3."""


class DenseProximalModel:
    """The model for one Hessian and penalty: rounds of coordinate descent and solves on the active set.

    The smooth coefficients, which have no L1 term and no bound, are eliminated by a Schur complement. As the
    intercept is among them, this also centres the rest.
    """

    def __init__(self, objective: PenalizedLoss, hessian: DenseHessian) -> None:
        matrix, predictor_count = hessian.matrix, objective.statistics.family.predictor_count
        entries = np.arange(len(matrix)) if hessian.entries is None else hessian.entries
        penalty, is_column = objective.penalty, entries // predictor_count < len(hessian.center) - 1
        l2, is_nonsmooth = (
            part.repeat(predictor_count // part.shape[1])[entries]
            for part in (penalty.l2, (penalty.l1 > 0) | (penalty.lower > -np.inf) | (penalty.upper < np.inf))
        )
        is_smooth = ~is_nonsmooth & (objective.intercept | is_column)
        self._objective, self._center, self._shape = (
            objective,
            hessian.center,
            (len(hessian.center), predictor_count),
        )
        self._nonsmooth, self._smooth = entries[is_nonsmooth], entries[is_smooth]
        self._l1, self._lower, self._upper = (
            part.repeat(predictor_count // part.shape[1])[self._nonsmooth]
            for part in (penalty.l1, penalty.lower, penalty.upper)
        )
        self._last_pair: CurvaturePair | None = None

        # Usually only the intercepts, which come last, are smooth, and a slice copies faster than a mask.
        count = len(self._nonsmooth)
        kept = slice(count) if is_nonsmooth[:count].all() else is_nonsmooth
        self._matrix = np.array(matrix[kept][:, kept], order="C")
        self._coupling = np.empty((0, count))
        if len(self._smooth):
            rows = matrix[is_smooth].astype(np.float64)
            self._smooth_factor = Cholesky(rows[:, is_smooth], l2[is_smooth])
            self._coupling = self._smooth_factor.solve(rows[:, kept])
            self._add_product(-rows[:, kept], self._coupling)
        # Adding a little more than rounding can have removed keeps the model convex.
        jitter = (1e-6 if matrix.dtype == np.float32 else 1e-13) * matrix.diagonal()[kept]
        self._matrix.reshape(-1)[:: count + 1] += l2[is_nonsmooth] + jitter
        self._max_solve_count = int(min(max(MIN_SOLVES, MAX_SOLVE_WORK / (1 + count**3)), MAX_SOLVES))

    def minimize(self, iterate: LossIterate, history: Sequence[CurvaturePair], exact_below: float) -> Step:
        """See `LocalModel`. The latest pair of `history` is first absorbed by a BFGS update."""
        if history and history[-1] is not self._last_pair:
            self._apply_bfgs_update(history[-1])
        gradient, smooth_gradient = self._reduce_gradient(iterate.gradient)
        start = iterate.coef.ravel()[self._nonsmooth]
        coef, decrease, solved_set = start.copy(), 0.0, np.array([-1])
        for round_number in range(1, MAX_ROUNDS + 1):
            decrease, has_converged = self._run_sweeps(coef, gradient, decrease)
            if decrease > exact_below and (has_converged or round_number >= MAX_INEXACT_ROUNDS):
                break
            if has_converged and np.array_equal(self._find_active_set(coef), solved_set):
                break
            if self._objective.statistics.family.is_shift_invariant:
                self._shift_classes(coef, gradient)
            further_decrease, solved_set = self._solve_active_set(coef, gradient)
            decrease += further_decrease

        step = np.zeros(self._shape)
        step.flat[self._nonsmooth] = coef - start
        if len(self._smooth):
            step.flat[self._smooth] = -self._smooth_factor.solve(smooth_gradient) - self._coupling @ (
                coef - start
            )
        target = iterate.coef + uncenter_step(step, self._center)
        target.flat[self._nonsmooth] = coef  # Keeps zeros and bounds exact.
        return Step(target, self._objective.compute_slope(iterate, target))

    def _reduce_gradient(self, gradient: Array) -> tuple[Array, Array]:
        """Return the nonsmooth coefficients' gradient after elimination, and the smooth ones' gradient."""
        flat = center_gradient(gradient, self._center).ravel()
        return flat[self._nonsmooth] - flat[self._smooth] @ self._coupling, flat[self._smooth]

    def _shift_classes(self, coef: Array, gradient: Array) -> None:
        """The loss is constant along the sum of a column's classes, so minimise the penalty along it."""
        class_count = self._shape[1]
        if len(columns := np.flatnonzero(np.bincount(self._nonsmooth // class_count) == class_count)):
            full = np.zeros(self._shape)
            full.flat[self._nonsmooth] = coef
            full[columns] -= self._objective.penalty.compute_optimal_shift(full, columns)
            shifted = np.clip(full.flat[self._nonsmooth], self._lower, self._upper)
            gradient += self._multiply(shifted - coef)
            coef[:] = shifted

    def _find_active_set(self, coef: Array) -> Array:
        return np.flatnonzero(((coef != 0) | (self._l1 == 0)) & (coef > self._lower) & (coef < self._upper))

    def _solve_active_set(self, coef: Array, gradient: Array) -> tuple[float, Array]:
        """Take projected Newton steps in place, as coordinate descent is slow among correlated columns.

        Returns the decrease, and the active set of the last step.
        """
        decrease = 0.0
        for _ in range(self._max_solve_count):
            if not len(active := self._find_active_set(coef)):
                break
            values, l1 = coef[active], self._l1[active]
            subgradient = gradient[active] + l1 * np.sign(values)
            step = -self._solve_block(active, subgradient)
            lower = np.maximum(self._lower[active], np.where((values > 0) & (l1 > 0), 0, -np.inf))
            upper = np.minimum(self._upper[active], np.where((values < 0) & (l1 > 0), 0, np.inf))
            max_step_size = compute_max_step_size(values, step, lower, upper)
            # Stopping at the first breakpoint always descends; passing several is usually better.
            step_sizes = (
                max_step_size ** np.linspace(1, 0, TRIAL_STEP_COUNT) if max_step_size < 1 else np.ones(1)
            )
            trials = np.clip(values + step_sizes[:, None] * step, lower, upper)
            moves = np.zeros((len(trials), len(coef)))
            moves[:, active] = trials - values
            products = self._multiply(moves)
            changes = np.vecdot(trials - values, subgradient + 0.5 * products[:, active])
            if not changes.min() < 0:
                break
            coef[active] = trials[changes.argmin()]
            gradient += products[changes.argmin()]
            decrease -= changes.min()
            if max_step_size == 1:
                break
        return decrease, active

    def _run_sweeps(self, coef: Array, gradient: Array, decrease: float) -> tuple[float, bool]:
        """Run coordinate descent in place. Return `decrease` plus its own, and whether it has converged."""
        # The sweeps of a round cost about as much as its factorisation.
        sweep_count = int(min(max(MIN_SWEEPS, len(coef) / 50), MAX_SWEEP_ENTRIES / (1 + self._matrix.size)))
        change = np.zeros(len(coef), self._matrix.dtype)
        problem = self._matrix, gradient, change, coef, self._l1, self._lower, self._upper
        result = kernels.run_coordinate_descent(*problem, decrease, SWEEP_RTOL, sweep_count)
        gradient += change
        return result

    def _solve_block(self, active: Array, right_side: Array) -> Array:
        block = np.empty((len(active), len(active)), self._matrix.dtype)
        kernels.copy_submatrix(self._matrix, active, block)
        return Cholesky(block).solve(right_side)

    def _multiply(self, vectors: Array) -> Array:
        # A float32 matrix is not copied to float64, so the vectors are scaled into its range.
        scale = np.abs(vectors).max(initial=0) or 1.0
        return scale * ((vectors / scale).astype(self._matrix.dtype) @ self._matrix).astype(np.float64)

    def _add_product(self, left: Array, right: Array) -> None:
        """Add left.T @ right to the matrix in place."""
        if self._matrix.size:
            gemm = get_blas_funcs("gemm", dtype=self._matrix.dtype)
            gemm(1.0, right, left, 1.0, self._matrix.T, trans_a=True, overwrite_c=True)

    def _apply_bfgs_update(self, pair: CurvaturePair) -> None:
        """Update the matrix, unless the pair lies mostly in the smooth coefficients or disagrees 20-fold."""
        self._last_pair = pair
        step, observed = pair.step.ravel()[self._nonsmooth], self._reduce_gradient(pair.gradient_change)[0]
        predicted = self._multiply(step)
        observed_curvature, predicted_curvature = step @ observed, step @ predicted
        if (
            observed_curvature > 0.1 * pair.inner_product
            and 0.05 < predicted_curvature / observed_curvature < 20
        ):
            vectors = np.array([observed / observed_curvature**0.5, predicted / predicted_curvature**0.5])
            self._add_product(vectors * [[1], [-1]], vectors)


def compute_max_step_size(coef: Array, step: Array, lower: Array, upper: Array) -> float:
    """Return the step size, at most 1, at which the first coefficient has just passed a bound."""
    distances = np.where(step < 0, lower, upper) - coef
    is_blocked = np.abs(distances) < np.abs(step)
    return min(1.0, (distances[is_blocked] / step[is_blocked]).min(initial=1) * (1 + 1e-12))
