"""Independent logit models on one X, fitted in batches that share each pass.

Every array has a last axis for the labels of a batch, and each label has its own L-BFGS history and step
size. A label is done when its duality gap is within DEFAULT_RTOL. `solve` finishes any other.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ogive.backends import (
    BATCH_SIZE,
    BatchHistory,
    BatchSums,
    get_thread_count,
    map_parallel,
    run_batch_pass,
    serial_blas,
)
from ogive.data.dataset import Partition
from ogive.linalg import Array, DesignMatrix
from ogive.optimize.convergence import DEFAULT_RTOL, compute_self_concordance_bound
from ogive.optimize.line_search import SUFFICIENT_DECREASE
from ogive.optimize.penalty import Penalty
from ogive.optimize.solve import Solution, solve

type LabelSource = Callable[[Array], tuple[Array, Array]]
"""Returns the uint8 targets and the weights of the labels at some indices, as (rows, labels) in C order."""
type Spectrum = tuple[Array, Array]

MIN_BATCHED_LABELS, MAX_GROUP_SIZE = 6, 4
MAX_PASSES, HISTORY_SIZE = 100, 10
DIAGONAL_PASSES = 4, 8, 13, 20
"""The passes that also compute the Hessian's diagonal, which changes most in the first steps."""
NEAR_GAP_FACTOR = 2
"""A pass also computes what a duality gap needs once an estimate is within this factor of the tolerance."""
MAX_OVERSHOOT = 10
"""A step is shortened if it ends on this multiple of its initial slope, reversed."""
MAX_SPECTRUM_COLUMNS = 2000
MIN_RELATIVE_DECREMENT = 1e-20
"""Below this, rounding in the gradient prevents progress."""


def solve_labels(
    X: DesignMatrix, get_labels: LabelSource, order: Array, penalty: Penalty, intercept: bool
) -> list[Solution]:
    """Fit the labels in `order`, a permutation that puts similar ones together. Results are by index."""
    is_plain_ridge = np.ndim(penalty.l2) == 0 and penalty.l2 > 0 and not np.any(penalty.l1)
    is_batched = (
        is_plain_ridge and penalty.lower is penalty.upper is None and len(order) >= MIN_BATCHED_LABELS
    )
    spectrum = _compute_spectrum(X, intercept) if is_batched else None

    def solve_batch(indices: Array) -> list[Solution]:
        Y, weights = get_labels(np.resize(indices, BATCH_SIZE) if is_batched else indices)
        with np.errstate(all="ignore"):  # `solve` reports NaN and infinity in X.
            fits = (
                _BatchDescent(X, Y, weights, penalty.l2, intercept, spectrum).run() if is_batched else [None]
            )
        return [
            fit if fit and fit.converged else finish_label(Y[:, k], weights[:, k], fit)
            for k, fit in enumerate(fits[: len(indices)])
        ]

    def finish_label(y: Array, weights: Array, fit: Solution | None) -> Solution:
        start = fit.coef if fit and np.isfinite(fit.objective) else None
        solution = solve(Partition(X, y, weights), penalty, intercept=intercept, start=start)
        return replace(solution, warm_start_state=None)

    size = BATCH_SIZE if is_batched else 1
    batches = [order[start : start + size] for start in range(0, len(order), size)]
    work = 10 * len(order) * X.pass_cost
    # A thread takes several batches at a time, which evens out their different pass counts.
    group_size = min(MAX_GROUP_SIZE, math.ceil(len(batches) / get_thread_count(work)))
    groups = [batches[start : start + group_size] for start in range(0, len(batches), group_size)]
    results = map_parallel(lambda group: [fit for batch in group for fit in solve_batch(batch)], groups, work)
    fits = [fit for group in results for fit in group]
    return [fits[rank] for rank in np.argsort(order)]


@serial_blas
def _compute_spectrum(X: DesignMatrix, intercept: bool) -> Spectrum | None:
    """Return the eigenvalues and vectors of the columns' covariance, unless the diagonal must suffice."""
    row_count, column_count = X.shape
    if column_count > MAX_SPECTRUM_COLUMNS or column_count**2 > X.pass_cost:
        return None
    with np.errstate(all="ignore"):
        means = X.compute_moments(np.full(row_count, intercept / row_count))[0]
        # A long row has high leverage, so most fits leave it little curvature.
        norms = X.compute_squared_row_norms(means, np.ones(column_count))
        weights = 1 / (norms + norms.mean())
        weights /= weights.sum()
        covariance = X.compute_gram(weights, X.compute_moments(weights)[0] * intercept)[:-1, :-1]
    if not np.isfinite(covariance).all():
        return None
    values, vectors = np.linalg.eigh(covariance)
    return np.maximum(values, 0)[:, None], vectors.astype(np.float32)


class _BatchDescent:
    """L-BFGS for one batch under a ridge, preconditioned by each label's centred diagonal.

    With a `spectrum`, the preconditioner also has the correlations between the columns.
    """

    def __init__(
        self,
        X: DesignMatrix,
        Y: Array,
        weights: Array,
        ridge: float,
        intercept: bool,
        spectrum: Spectrum | None,
    ) -> None:
        self._run_pass = partial(run_batch_pass, X, Y=Y, weights=weights)
        self._ridge, self._intercept, self._spectrum = ridge, intercept, spectrum
        self._history, self._initial_scale = BatchHistory(HISTORY_SIZE, X.shape[1] + 1), np.ones(BATCH_SIZE)
        self._start = np.zeros((X.shape[1] + 1, BATCH_SIZE))
        if intercept:  # A constant label gets an infinite start, which leaves it to `solve`.
            self._start[-1] = np.log((weights * Y).sum(axis=0) / (weights * (1 - Y)).sum(axis=0))

    def run(self) -> list[Solution]:
        """Descend until each label has converged or can make no progress."""
        coef, step_size, pass_counts = self._start, np.ones(BATCH_SIZE), np.ones(BATCH_SIZE, int)
        gradient, sums = self._evaluate(coef, 2)
        self._update_preconditioner(sums)
        loss, value, gap = sums.loss, sums.loss, np.full(BATCH_SIZE, np.inf)
        is_active = np.isfinite(loss)
        for pass_index in range(1, MAX_PASSES):
            step = self._compute_direction(gradient) * step_size
            slope = _dot(gradient, step)
            is_active &= -slope > MIN_RELATIVE_DECREMENT * value
            if not is_active.any():
                break
            pass_counts += is_active
            is_near = self._estimate_gap(gradient) < NEAR_GAP_FACTOR * DEFAULT_RTOL * value
            moment_count = 2 if pass_index in DIAGONAL_PASSES else int(is_near[is_active].any())
            trial = np.where(is_active, coef + step, coef)
            trial_gradient, sums = self._evaluate(trial, moment_count)

            # The trapezoidal rule on the slopes spares the loss, as in Hager and Zhang's line search.
            trial_slope = _dot(trial_gradient, step)
            is_accepted = is_active & ((slope + trial_slope) / 2 <= SUFFICIENT_DECREASE * slope)
            # A mild overshoot still measures the curvature, which corrects the next step.
            is_mild = is_active & (trial_slope < -MAX_OVERSHOOT * slope)
            self._record_pair(step, trial_gradient - gradient, is_mild)
            step_size = np.where(is_mild, 1, step_size * np.fmax(0.1, slope / (slope - trial_slope)))
            coef, gradient = np.where(is_accepted, [trial, trial_gradient], [coef, gradient])
            if moment_count == 2:
                self._update_preconditioner(sums)
            if moment_count:
                trial_value = sums.loss + 0.5 * self._ridge * _dot(trial[:-1], trial[:-1])
                trial_gap = self._compute_gap(trial_gradient, sums.curvature_sums) / trial_value
                loss, value, gap = np.where(
                    is_accepted, [sums.loss, trial_value, trial_gap], [loss, value, gap]
                )
                is_active &= ~(gap <= DEFAULT_RTOL)
        return [
            Solution(coef[:, [k]], value[k], loss[k], bool(gap[k] <= DEFAULT_RTOL), count, count, gap[k])
            for k, count in enumerate(pass_counts.tolist())
        ]

    def _evaluate(self, coef: Array, moment_count: int) -> tuple[Array, BatchSums]:
        sums = self._run_pass(coef, moment_count=moment_count)
        sums.gradient[:-1] += self._ridge * coef[:-1]
        sums.gradient[-1] *= self._intercept
        return sums.gradient, sums

    def _compute_gap(self, gradient: Array, curvature_sums: Array) -> Array:
        """The gap of `compute_duality_gap` for a block that holds only the intercept."""
        step = -gradient[-1] / np.maximum(curvature_sums[-1], 1e-300)
        remainder = gradient[:-1] + step * curvature_sums[:-1]
        block_gaps = list(map(compute_self_concordance_bound, 0.5 * step * gradient[-1], np.abs(step)))
        return _dot(remainder, remainder) / (2 * self._ridge) + block_gaps

    def _estimate_gap(self, gradient: Array) -> Array:
        centered = gradient[:-1] - self._center * gradient[-1]
        return _dot(centered, centered) / (2 * self._ridge)

    def _update_preconditioner(self, sums: BatchSums) -> None:
        first, second = sums.curvature_sums, sums.curvature_squares
        self._intercept_inverse = self._intercept / np.maximum(first[-1], 1e-300)
        self._center = first[:-1] * self._intercept_inverse
        diagonal = np.maximum(second[:-1] - first[:-1] * self._center, 0)
        self._scale = 1 / np.sqrt(diagonal + self._ridge)
        if self._spectrum:
            values, vectors = self._spectrum
            self._eigenvalues = values * first[-1] + self._ridge
            self._scale *= np.sqrt(vectors**2 @ self._eigenvalues)

    def _precondition(self, gradient: Array) -> Array:
        step = (gradient[:-1] - self._center * gradient[-1]) * self._scale
        if self._spectrum:
            vectors = self._spectrum[1]
            rotated = vectors.T @ step.astype(np.float32) / self._eigenvalues
            step = vectors @ rotated.astype(np.float32)
        step = step * self._scale
        return np.vstack([step, gradient[-1] * self._intercept_inverse - _dot(self._center, step)])

    def _record_pair(self, step: Array, gradient_change: Array, is_usable: Array) -> None:
        """A label whose step is not usable gets a pair of zeros, which has no effect."""
        curvature = _dot(step, gradient_change)
        is_valid = is_usable & (curvature > 0)
        if is_valid.any():
            pair = np.where(is_valid, step, 0), np.where(is_valid, gradient_change, 0)
            self._history.append_pair(*pair, np.where(is_valid, 1 / curvature, 0))
            ratio = _dot(pair[1], self._precondition(pair[1])) / curvature
            self._initial_scale = np.where(is_valid & (ratio > 0), ratio, 1) ** -0.5

    def _compute_direction(self, gradient: Array) -> Array:
        return self._history.apply_inverse(
            lambda vector: self._precondition(vector) * self._initial_scale, -gradient
        )


def _dot(left: Array, right: Array) -> Array:
    return np.einsum("jk,jk->k", left, right)
