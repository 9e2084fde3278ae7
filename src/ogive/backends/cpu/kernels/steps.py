"""Kernels that the optimiser runs on coefficient arrays and small matrices."""

import numpy as np
from numba import uint64

from ogive.backends.cpu.compilation import Array, inlined, kernel


@kernel
def scale_centered(gradient: Array, center: Array, scale: Array) -> Array:
    """Centre `gradient`, multiply it by `scale` and undo the centring, in one sweep over the columns."""
    out, (length, predictor_count) = np.empty_like(gradient), gradient.shape
    last = uint64(length - 1)
    if predictor_count == 1:
        shift, intercept_gradient = 0.0, gradient[last, 0]
        for j in range(uint64(length)):
            out.flat[j] = value = (gradient.flat[j] - center.flat[j] * intercept_gradient) * scale.flat[j]
            shift += center.flat[j] * value
        out[last, 0] -= shift
        return out
    shifts = np.zeros(predictor_count)
    for j in range(uint64(length)):
        for k in range(uint64(predictor_count)):
            out[j, k] = value = (gradient[j, k] - center[j, k] * gradient[last, k]) * scale[j, k]
            shifts[k] += center[j, k] * value
    for k in range(predictor_count):
        out[last, k] -= shifts[k]
    return out


@kernel
def copy_submatrix(matrix: Array, indices: Array, out: Array) -> None:
    """Set out = matrix[np.ix_(indices, indices)], in a fraction of NumPy's time."""
    for j in range(uint64(len(indices))):
        for k in range(uint64(len(indices))):
            out[j, k] = matrix[uint64(indices[j]), uint64(indices[k])]


@kernel
def find_predecessors(indices: Array, indptr: Array, out: Array) -> None:
    """For each CSR column, find the nearest earlier column that shares a row with it.

    If a row's indices are not increasing, each column is reported as its own predecessor.
    """
    for row in range(len(indptr) - 1):
        for entry in range(uint64(indptr[row] + 1), uint64(indptr[row + 1])):
            column, previous = indices[entry], indices[entry - uint64(1)]
            if previous >= column:
                for j in range(len(out)):
                    out[j] = j
                return
            out[uint64(column)] = max(out[uint64(column)], previous)


@inlined
def minimize_coordinate(
    value: float, slope: float, curvature: float, l1: float, lower: float, upper: float
) -> float:
    """Minimise a parabola with this `slope` at `value`, plus l1 * |value|, within the bounds."""
    shifted = curvature * value - slope
    value = np.sign(shifted) * max(abs(shifted) - l1, 0.0) / curvature if curvature > 1e-300 else 0.0
    return min(max(value, lower), upper) + 0.0  # Adding zero turns -0.0 into 0.0.


@inlined
def is_sweep_converged(gain: float, previous_gain: float, tolerance: float) -> bool:
    """Return whether the gains of further sweeps, falling geometrically, would be within `tolerance`."""
    return gain == 0 or gain < previous_gain and gain <= tolerance * (1 - gain / previous_gain) ** 2


@kernel
def run_coordinate_descent(
    matrix: Array,
    gradient: Array,
    gradient_change: Array,
    coef: Array,
    l1: Array,
    lower: Array,
    upper: Array,
    decrease: float,
    rtol: float,
    max_sweeps: int,
) -> tuple[float, bool]:
    """Minimise a quadratic plus sum(l1 * |coef|) within the bounds, updating `coef`.

    The quadratic's gradient is `gradient + gradient_change`; the latter is updated in the matrix's precision.
    Returns `decrease` plus the decrease achieved, and whether less than `rtol` of that appears to remain.
    """
    previous_gain = 0.0
    for _ in range(max_sweeps):
        gain = 0.0
        for j in range(uint64(len(coef))):
            curvature = matrix[j, j]
            slope = gradient[j] + gradient_change[j]
            value = minimize_coordinate(coef[j], slope, curvature, l1[j], lower[j], upper[j])
            step = value - coef[j]
            if abs(step) > 1e-15 * abs(value):
                gain += 0.5 * curvature * step * step
                coef[j] = value
                factor = matrix.dtype.type(step)
                for k in range(uint64(len(coef))):
                    gradient_change[k] += factor * matrix[j, k]
        decrease += gain
        if is_sweep_converged(gain, previous_gain, rtol * decrease):
            return decrease, True
        previous_gain = gain
    return decrease, False
