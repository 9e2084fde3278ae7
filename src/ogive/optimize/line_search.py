"""Armijo line search. It nearly always accepts the full step, for one evaluation."""

import math
from typing import NamedTuple

from ogive.optimize.iterate import Iterate, Objective, Step, compute_inner_product

MAX_TRIALS = 40
INTERPOLATED_TRIALS = 3
"""After these, every other trial bisects, because interpolation is slow on an exponential."""
MAX_ROUNDING = 1e-7
"""The relative error of an objective whose predictors cancel many digits."""
SUFFICIENT_DECREASE = 1e-4
CURVATURE_CONDITION = 0.7
"""A shortened step must reduce the slope to this fraction, so that the next Hessian sees what blocked it."""
MAX_PREDICTED_DECREASE = 1e3
"""Relative to the objective. Where all rows are saturated, a Newton step can predict 1e260 times as much."""
EXTRAPOLATION_SLOPE = 1e-6
"""Extrapolation goes on while this fraction of the initial slope remains."""


class _Trial(NamedTuple):
    step_size: float
    change: float
    slope: float


def search_line[I: Iterate](objective: Objective[I], start: I, step: Step) -> I | None:
    """Return an iterate along `step` with a sufficient decrease, or None if none is found."""
    if not step.slope < 0:
        return None
    direction, scale = step.target - start.coef, abs(start.value)
    low, high, best = _Trial(0.0, 0.0, step.slope), None, None
    step_size = 1.0
    for trial_number in range(MAX_TRIALS):
        iterate = objective.evaluate_at(step.target if step_size == 1 else start.coef + step_size * direction)
        slope = step.slope + compute_inner_product(iterate.gradient - start.gradient, direction)
        change = iterate.value - start.value
        width = step_size - low.step_size
        is_tiny = -step_size * step.slope < MAX_ROUNDING * scale and abs(change) < MAX_ROUNDING * scale
        if is_tiny and not width * low.slope < change - low.change < width * slope:
            # Convexity rules this change out, so it is rounding. The trapezoidal rule on the slopes is not.
            change = low.change + width * (low.slope + slope) / 2
        if change <= min(SUFFICIENT_DECREASE * step_size * step.slope, low.change):
            low, best = _Trial(step_size, change, slope), iterate
            if high is None and step.may_extrapolate and slope < EXTRAPOLATION_SLOPE * step.slope:
                step_size *= 2
                continue
            if high is None or slope > CURVATURE_CONDITION * step.slope:
                break
        else:
            high = _Trial(step_size, change, slope)
        possible_decrease = (low.step_size - high.step_size) * step.slope
        if low.step_size >= 1 or possible_decrease < max(1e-22 * scale, -SUFFICIENT_DECREASE * low.change):
            break
        must_bisect = trial_number >= INTERPOLATED_TRIALS and trial_number % 2
        step_size = (low.step_size + high.step_size) / 2 if must_bisect else _interpolate_step_size(low, high)
        if trial_number == 0 and scale:
            step_size = min(step_size, MAX_PREDICTED_DECREASE * scale / -step.slope)
    return best


def _interpolate_step_size(low: _Trial, high: _Trial) -> float:
    """Estimate the minimiser between a trial with a negative slope and one beyond the minimum."""
    width = high.step_size - low.step_size
    if not (math.isfinite(high.change) and low.slope < high.slope < math.inf):
        return low.step_size + 0.01 * width
    # A row that the step misclassifies makes the loss nearly piecewise linear, with its minimum where the
    # two tangents intersect. On a parabola they intersect halfway, and the secant method is exact.
    intersection = (high.slope - (high.change - low.change) / width) / (high.slope - low.slope)
    fraction = low.slope / (low.slope - high.slope) if 0.48 < intersection < 0.52 else intersection
    return low.step_size + width * min(max(fraction, 1e-6), 0.9)
