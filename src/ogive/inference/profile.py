"""Profile-likelihood limits and likelihood-ratio tests of single coefficients."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ogive.families import Binomial
from ogive.inference.firth import FirthLikelihood
from ogive.inference.likelihood import Evaluation, Likelihood, RowLikelihood
from ogive.inference.logit_batch import BatchedLogit, QuadraticModels
from ogive.inference.maximization import ConstrainedObjective, maximize_constrained
from ogive.inference.results import ConvergenceError
from ogive.progress import report_progress

DEVIANCE_TOLERANCE = 4e-7
"""Bound on the estimated error of a deviance. That of a limit is a quarter of it, in standard errors."""
SMALL_FIRTH_TOLERANCE, SMALL_ROWS_PER_TERM = 1e-9, 20
"""With few rows for each term, Firth's objective has flat directions, where that error is understated."""
MAX_CONTRACTION = 0.99
FREE_ITERATIONS, MAX_ITERATIONS = 5, 60
"""After `FREE_ITERATIONS`, a long step must be shorter than the previous one."""
HISTORY_SIZE, MIN_CURVATURE_RATIO = 8, 0.2
MAX_PAIR_LENGTH = 0.5
"""In standard errors. The curvature changes too much over a longer step for L-BFGS to use it."""
MIN_BATCH_SIZE, MAX_BATCH_ENTRIES = 16, 2**20
MAX_ROOT_ITERATIONS = 100
ROOT_TOLERANCE = 1e-7


class ProfilePoint(NamedTuple):
    """A maximum of the likelihood at a fixed value of one contrast. Both fields are NaN if none was found."""

    theta: np.ndarray
    deviance: float
    """Twice the fall in the log-likelihood from the estimate."""


class ProfileTask(NamedTuple):
    """A limit of `contrast @ theta` (`side` -1 or 1), or a test that it equals `null_value` (`side` 0)."""

    contrast: np.ndarray
    side: int
    null_value: float = 0.0


def compute_profile_points(
    likelihood: Likelihood, estimate: Evaluation, tasks: list[ProfileTask], quantile: float
) -> list[ProfilePoint]:
    """Solve each task. A limit is where the deviance equals `quantile` squared."""
    batched, tolerance = None, DEVIANCE_TOLERANCE
    if isinstance(likelihood, FirthLikelihood):
        batched = likelihood.batched
        if batched.statistics.row_count < SMALL_ROWS_PER_TERM * estimate.coef.size:
            tolerance = SMALL_FIRTH_TOLERANCE
    elif isinstance(likelihood, RowLikelihood) and likelihood.family == Binomial():
        batched = BatchedLogit(likelihood, is_firth=False)

    def compute_models(thetas: np.ndarray) -> QuadraticModels:
        if batched and batched.is_cost_effective(len(thetas)):
            return batched.compute_quadratic_models(thetas)
        return _stack_models(list(map(likelihood.evaluate_at, thetas)))

    batch_size = max(1, MAX_BATCH_ENTRIES // estimate.hessian.size)
    if batched and batched.is_cost_effective(len(tasks)):
        batch_size = max(MIN_BATCH_SIZE, MAX_BATCH_ENTRIES // batched.layout.entry_count)
    points = []
    for start in range(0, len(tasks), batch_size):
        report_progress(f"Profile likelihood: {start} of {len(tasks)} limits and tests")
        batch = tasks[start : start + batch_size]
        with np.errstate(all="ignore"):
            solved = _iterate_venzon_moolgavkar(compute_models, estimate, batch, quantile, tolerance)
            points += [
                solved.get(index) or _solve_by_refitting(likelihood, estimate, task, quantile)
                for index, task in enumerate(batch)
            ]
    return points


def _stack_models(iterates: list[Evaluation]) -> QuadraticModels:
    def solve(rows: np.ndarray) -> np.ndarray:
        pairs = zip(iterates, rows)
        return np.array(
            [each.hessian_factor.solve(row) if np.isfinite(each.value) else row for each, row in pairs]
        )

    thetas, values, gradients = map(
        np.array, zip(*((each.coef, each.value, each.gradient) for each in iterates))
    )
    return QuadraticModels(thetas, values, gradients, solve)


class _CurvaturePairs(NamedTuple):
    """The pairs (s, y) of L-BFGS for one iteration, with a row for each task."""

    steps: np.ndarray
    gradient_changes: np.ndarray
    reciprocals: np.ndarray
    """1 / s'y, or zero for a pair that is not used."""


def _make_curvature_pairs(
    steps: np.ndarray, gradient_changes: np.ndarray, predicted_changes: np.ndarray
) -> _CurvaturePairs:
    """Apply Powell's damping, under which steps along negative curvature grow by a bounded factor."""
    measured, predicted = np.vecdot(steps, gradient_changes), np.vecdot(steps, predicted_changes)
    is_damped = measured < MIN_CURVATURE_RATIO * predicted
    fractions = np.where(is_damped, (1 - MIN_CURVATURE_RATIO) * predicted / (predicted - measured), 1)[
        :, None
    ]
    gradient_changes = fractions * gradient_changes + (1 - fractions) * predicted_changes
    reciprocals = (predicted < MAX_PAIR_LENGTH**2) / np.vecdot(steps, gradient_changes)
    return _CurvaturePairs(steps, gradient_changes, reciprocals[:, None])


def _apply_lbfgs_inverses(
    models: QuadraticModels, history: list[_CurvaturePairs], rows: np.ndarray
) -> np.ndarray:
    """Run the two-loop recursion on each of `rows`, starting from the inverse Hessian of its model."""
    weights = []
    for steps, gradient_changes, reciprocals in reversed(history):
        weights.append(reciprocals * np.vecdot(steps, rows)[:, None])
        rows = rows - weights[-1] * gradient_changes
    rows = models.solve(rows)
    for steps, gradient_changes, reciprocals in history:
        rows += (weights.pop() - reciprocals * np.vecdot(gradient_changes, rows)[:, None]) * steps
    return rows


def _iterate_venzon_moolgavkar(
    compute_models: Callable[[np.ndarray], QuadraticModels],
    estimate: Evaluation,
    tasks: list[ProfileTask],
    quantile: float,
    tolerance: float,
) -> dict[int, ProfilePoint]:
    """Solve the tasks together by the iteration of Venzon and Moolgavkar (1988), which needs no refits.

    Each step solves its task exactly on a quadratic model, which L-BFGS corrects because Firth's Hessian is
    approximate. There is no line search, so a task that diverges is left out of the result.
    """
    contrasts, sides, null_values = map(np.array, zip(*tasks))
    models = _stack_models([estimate] * len(tasks))
    solved, indices, previous_lengths = {}, np.arange(len(tasks)), np.zeros(len(tasks))
    min_contractions = np.zeros(len(tasks))
    history: list[_CurvaturePairs] = []
    for iteration in range(MAX_ITERATIONS):
        contrast, side, gradients = contrasts[indices], sides[indices], models.gradients
        newton_steps, tangents = (
            _apply_lbfgs_inverses(models, history, rows) for rows in (-gradients, contrast)
        )
        variances = np.vecdot(contrast, tangents)
        min_deviances = 2 * (models.values - estimate.value) + np.vecdot(gradients, newton_steps)
        multipliers = np.where(
            side,
            side * np.sqrt((quantile**2 - min_deviances).clip(0) / variances),
            (null_values[indices] - np.vecdot(contrast, models.thetas + newton_steps)) / variances,
        )
        steps = newton_steps + multipliers[:, None] * tangents
        thetas, deviances = models.thetas + steps, min_deviances + multipliers**2 * variances
        predicted_changes = multipliers[:, None] * contrast - gradients
        lengths = np.sqrt(np.abs(np.vecdot(steps, predicted_changes)))  # In standard errors.
        # The contraction estimates the relative error of the quadratic model over the step.
        contractions = np.clip(lengths / previous_lengths, min_contractions, MAX_CONTRACTION)
        is_solved = (lengths**2 * contractions <= tolerance * (1 - contractions)) | (lengths == 0)
        for row in np.flatnonzero(is_solved & np.isfinite(deviances)):
            solved[int(indices[row])] = ProfilePoint(thetas[row], deviances[row])
        is_diverging = (iteration >= FREE_ITERATIONS) & (
            lengths > np.maximum(previous_lengths, MAX_PAIR_LENGTH)
        )
        active = np.flatnonzero(np.isfinite(deviances) & ~is_solved & ~is_diverging)
        if not len(active):
            break
        # Slow contraction of short steps reveals a flat direction, which one fast step does not rule out.
        min_contractions = (contractions * (previous_lengths > 0) * (previous_lengths < MAX_PAIR_LENGTH))[
            active
        ]
        indices, previous_lengths, models = indices[active], lengths[active], compute_models(thetas[active])
        history = [
            _CurvaturePairs(*(rows[active] for rows in pairs)) for pairs in history[1 - HISTORY_SIZE :]
        ]
        if previous_lengths.min() < MAX_PAIR_LENGTH:
            gradient_changes = models.gradients - gradients[active]
            history.append(_make_curvature_pairs(steps[active], gradient_changes, predicted_changes[active]))
    return solved


def _solve_by_refitting(
    likelihood: Likelihood, estimate: Evaluation, task: ProfileTask, quantile: float
) -> ProfilePoint:
    objective = ConstrainedObjective(likelihood, task.contrast[None])
    with suppress(ConvergenceError):
        if task.side:
            point = _find_limit(objective, estimate, task.side, quantile)
        else:
            point = maximize_constrained(objective, estimate, np.array([task.null_value]))
        return ProfilePoint(point.coef, 2 * (point.value - estimate.value))
    return ProfilePoint(np.full(len(estimate.coef), np.nan), np.nan)


def _find_limit(
    objective: ConstrainedObjective, estimate: Evaluation, side: int, quantile: float
) -> Evaluation:
    """Find where the root of the deviance is `quantile`, by Newton's method safeguarded with bisection."""
    contrast, point = objective.constraints[0], estimate
    distance = quantile * np.sqrt(contrast @ estimate.hessian_factor.solve(contrast))
    low, high = 0.0, np.inf
    for _ in range(MAX_ROOT_ITERATIONS):
        point = maximize_constrained(
            objective, point, objective.constraints @ estimate.coef + side * distance
        )
        root = np.sqrt(max(2 * (point.value - estimate.value), 0))
        low, high = (distance, high) if root < quantile else (low, distance)
        if abs(root - quantile) < ROOT_TOLERANCE or high - low < 1e-10 * distance:
            return point
        slope = side * point.gradient @ objective.compute_tangents(point)[:, 0]
        distance += (quantile - root) * root / slope
        if not low < distance < min(high, 4 * low or np.inf):
            distance = min((low + high) / 2, 4 * low or np.inf)
    raise ConvergenceError(f"A profile limit did not converge in {MAX_ROOT_ITERATIONS} iterations.")
