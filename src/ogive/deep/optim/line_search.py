"""The strong Wolfe line search of `LBFGS`: bracketing, then zooming by cubic interpolation."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_SUFFICIENT_DECREASE = 1e-4
_CURVATURE = 0.9
_MIN_BRACKET_WIDTH = 1e-9
_BOUNDARY_MARGIN = 0.1


class Trial(NamedTuple):
    """The loss at one step size along the search direction."""

    step_size: float
    loss: float
    gradient: np.ndarray
    slope: float


def _minimize_cubic(first: Trial, second: Trial, lower: float, upper: float) -> float:
    """The minimiser within the bounds of the Hermite cubic through two trials, or else their midpoint."""
    left, right = sorted((first, second), key=lambda trial: trial.step_size)
    width = np.float64(right.step_size - left.step_size)
    excess = left.slope + right.slope - 3 * (right.loss - left.loss) / width
    discriminant = excess**2 - left.slope * right.slope
    if not discriminant >= 0:
        return (lower + upper) / 2
    root = math.sqrt(discriminant)
    fraction = (right.slope + root - excess) / (right.slope - left.slope + 2 * root)
    minimizer = float(right.step_size - width * fraction)
    return (lower + upper) / 2 if math.isnan(minimizer) else min(max(minimizer, lower), upper)


def search_strong_wolfe(
    evaluate: Callable[[float], Trial],
    origin: Trial,
    step_size: float,
    direction_norm: float,
    max_iterations: int,
) -> Trial:
    """A trial that meets the strong Wolfe conditions, or the best one after `max_iterations` further ones."""

    def violates_armijo(trial: Trial) -> bool:
        return not trial.loss <= origin.loss + _SUFFICIENT_DECREASE * trial.step_size * origin.slope

    def meets_curvature(trial: Trial) -> bool:
        return abs(trial.slope) <= -_CURVATURE * origin.slope

    previous, trial = origin, evaluate(step_size)
    for iteration in range(max_iterations):
        if violates_armijo(trial) or (iteration > 1 and trial.loss >= previous.loss):
            break
        if meets_curvature(trial):
            return trial
        if trial.slope >= 0:
            break
        shortest = trial.step_size + 0.01 * (trial.step_size - previous.step_size)
        previous, trial = trial, evaluate(_minimize_cubic(previous, trial, shortest, 10 * trial.step_size))
    else:
        return trial if trial.loss < origin.loss else origin

    best, other = (trial, previous) if trial.loss < previous.loss else (previous, trial)
    was_near_boundary = False
    for _ in range(iteration, max_iterations):
        lower, upper = sorted((best.step_size, other.step_size))
        if (upper - lower) * direction_norm < _MIN_BRACKET_WIDTH:
            break
        step_size = _minimize_cubic(best, other, lower, upper)
        margin = _BOUNDARY_MARGIN * (upper - lower)
        interior = min(max(step_size, lower + margin), upper - margin)
        # One step near an end of the bracket is allowed; two in a row would barely shrink it.
        was_near_boundary = interior != step_size and lower < step_size < upper and not was_near_boundary
        trial = evaluate(step_size if was_near_boundary else interior)
        if violates_armijo(trial) or trial.loss >= best.loss:
            best, other = (trial, best) if trial.loss < best.loss else (best, trial)
        elif meets_curvature(trial):
            return trial
        else:
            overshot = trial.slope * (other.step_size - best.step_size) >= 0
            best, other = trial, best if overshot else other
    return best
