"""Spline bases and their default knots, equal to those of R's splines::bs, splines::ns and rms::rcs.

`knots` always includes the two boundary knots. `x` may be complex, for complex-step differentiation.
"""

import itertools

import numpy as np

from ogive.preprocessing.formula.distribution import Distribution

_MIN_TIED_FRACTION = 0.05
_SMALL_SAMPLE_SIZE = 100


def compute_b_splines(x: np.ndarray, knots: np.ndarray, degree: int) -> np.ndarray:
    """All B-splines, one in each row, by de Boor's recurrence. The end pieces continue past the boundary."""
    padded = np.pad(knots, degree, mode="edge")
    first, last = np.searchsorted(padded, knots[0], "right") - 1, np.searchsorted(padded, knots[-1]) - 1
    span = np.clip(np.searchsorted(padded, x.real, "right") - 1, first, last)
    span = span.clip(degree, len(padded) - degree - 2)
    nonzero = [np.ones_like(x)]
    for order in range(1, degree + 1):
        carry, raised = np.zeros_like(x), []
        for j, values in enumerate(nonzero):
            left, right = padded[span + j + 1 - order], padded[span + j + 1]
            scaled = values / (right - left)
            raised.append(carry + (right - x) * scaled)
            carry = (x - left) * scaled
        nonzero = [*raised, carry]
    basis = np.zeros((len(padded) - degree - 1, len(x)), dtype=x.dtype)
    for j, values in enumerate(nonzero):
        basis[span - degree + j, np.arange(len(x))] = values
    return basis


def compute_natural_splines(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Cubic B-splines projected to have no curvature at the boundary, and linear beyond it."""
    clipped = np.where(x.real < knots[0], knots[0], np.where(x.real > knots[-1], knots[-1], x))
    basis = compute_b_splines(clipped, knots, 3)
    curvatures = np.zeros((len(basis), 2))
    # Only three B-splines have derivatives at a boundary. The right boundary mirrors the left.
    for side, step in enumerate((1, -1)):
        ordered = knots[::step]
        near, far = ordered[1] - ordered[0], ordered[min(2, len(knots) - 1)] - ordered[0]
        curvatures[::step, side][:3] = np.array([1 / near, -1 / near - 1 / far, 1 / far]) * 6 / near
        excess = np.where(step * (x.real - ordered[0]) < 0, x - ordered[0], 0)
        basis[::step][:2] += np.outer([-3 / near, 3 / near], excess)
    null_space = np.linalg.qr(curvatures[1:], mode="complete").Q[:, 2:]
    return null_space.T @ basis[1:]


def compute_restricted_splines(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Harrell's truncated power basis: `x`, then a cubic term for each knot but the last two."""
    cubes = np.array([np.where(x.real > knot, x - knot, 0) ** 3 for knot in knots])
    inner, (penultimate, last) = knots[:-2, None], knots[-2:]
    tails = (cubes[-1] * (penultimate - inner) - cubes[-2] * (last - inner)) / (last - penultimate)
    return np.vstack([x, (cubes[:-2] + tails) / (last - knots[0]) ** 2])


def compute_ramps(x: np.ndarray, knots: np.ndarray) -> list[np.ndarray]:
    """Functions that rise linearly from 0 to 1: one across all the knots, then one across each interval.

    A ridge penalty on the latter is the first-difference penalty of a linear P-spline about a straight line.
    """
    ramps = []
    for low, high in [(knots[0], knots[-1]), *itertools.pairwise(knots)]:
        ramp = x - low
        ramp /= high - low
        if np.iscomplexobj(ramp):  # At a knot, the derivative is that from the right.
            ramp.imag *= (ramp.real >= 0) & (ramp.real < 1)
        ramp.real.clip(0, 1, out=ramp.real)
        ramps.append(ramp)
    return ramps


def fill_knots(knots: np.ndarray, distribution: Distribution, is_natural: bool) -> np.ndarray:
    """Replace NaN boundary knots by the data's range, and NaN interior knots by equally spaced quantiles."""
    knots, values = knots.copy(), distribution.values
    if np.isnan(knots[0]):
        knots[[0, -1]] = distribution.minimum, distribution.maximum
    else:
        distribution = distribution.select_values((knots[0] <= values) & (values <= knots[-1]))
    if np.isnan(interior := knots[1:-1]).any() and len(distribution.values):
        interior[:] = distribution.compute_quantiles(np.linspace(0, 1, len(knots))[1:-1])
        # Like R, move quantiles that tie with a boundary an eighth of the way to the next knot.
        for boundary in knots[[0, -1]] if is_natural else ():
            if len(others := interior[interior != boundary]):
                interior[interior == boundary] += (others[np.abs(others - boundary).argmin()] - boundary) / 8
    return knots


def choose_restricted_knots(knot_count: int, distribution: Distribution) -> np.ndarray:
    """The knots of Hmisc::rcspline.eval, of which there may be fewer than `knot_count` under ties."""
    values, fractions = distribution.values, distribution.weights / distribution.weights.sum()
    if len(values) - 2 <= knot_count:
        return values[1:-1]
    tail = 0.1 if knot_count <= 3 else 0.05 if knot_count <= 6 else 0.025
    # If only an extreme value is heavily tied, its neighbour is the outer knot on that side.
    is_tied = fractions >= _MIN_TIED_FRACTION
    is_low_tied, is_high_tied = (is_tied[[0, -1]] & ~is_tied[1:-1].any()).tolist()
    outer_knots = values[[1, -2]][[is_low_tied, is_high_tied]]
    rest = distribution.select_values(slice(2 * is_low_tied, len(values) - 2 * is_high_tied))
    count = knot_count - len(outer_knots)
    knots = rest.compute_quantiles(np.linspace(0.5 if count <= 2 else tail, 1 - tail, count))
    if len(np.unique(knots)) < min(count, 3):
        knots = rest.compute_quantiles(np.linspace(tail, 1 - tail, 2 * count))
    if count > 1 and (size := rest.weights.sum()) < _SMALL_SAMPLE_SIZE:
        fifth_lowest, fifth_highest = rest.get_order_statistics(np.array([4, size - 5]))
        knots[0] = knots[0] if is_low_tied else fifth_lowest
        knots[count - 1] = knots[count - 1] if is_high_tied else fifth_highest
    return np.union1d(knots, outer_knots)
