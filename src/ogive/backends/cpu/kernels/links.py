"""The probit and ordinal logit losses, in a form that vectorises. `ogive.families` defines them."""

import math

import numpy as np
from numba import uint64

from ogive.backends.cpu.compilation import Array, helper, inlined, kernel
from ogive.backends.cpu.kernels.loss import _exp, _log1p, evaluate_logit_loss
from ogive.backends.cpu.kernels.simd import bitcast_to_float, evaluate_polynomial, prefer_wide_vectors

# The Chebyshev interpolant of (1 + x) times Mills' ratio, in powers of (x - 5) / (x + 5). Its error is 3e-17.
# fmt: off
_MILLS_SERIES = (
    1.1568486282918946, -0.2294875382521129, 0.07778159886873764, 0.02507217930161715,
    -0.06617760077909461, 0.06150504584074597, -0.03802659218586716, 0.016348231274349995,
    -0.0042012903289861386, 1.9530682704042314e-05, 0.00045704392266072, -0.00013437445842160464,
    -2.4805835828998953e-05, 2.2710081536644496e-05, -1.7633721137504215e-07, -3.2780889332747656e-06,
    3.2054886338682205e-07, 4.92889412763629e-07, -6.589393318333421e-08, -7.821049220473805e-08,
    9.094218432472913e-09, 1.1281645525139734e-08, -7.077031841982677e-10, -9.99802240829343e-10,
)
# fmt: on
_LOG_PEAK_DENSITY, _LN2, _MIN_TAIL_CURVATURE = -0.5 * math.log(2 * math.pi), math.log(2), 2 / math.pi
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023


@inlined
def _log(x: float) -> float:
    """Return log(x) for a positive normal x, to an absolute error of about one ulp."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits >> _MANTISSA_BITS) - _EXPONENT_BIAS
    return np.int32(exponent) * _LN2 + _log1p(bitcast_to_float(bits - (exponent << _MANTISSA_BITS)) - 1.0)


@inlined
def _evaluate_normal_tail(magnitude: float) -> tuple[float, float, float, float]:
    """Return the log density, the smaller tail, and the density over the smaller and the larger tail."""
    log_density = _LOG_PEAK_DENSITY - 0.5 * magnitude * magnitude
    density, series = _exp(log_density), evaluate_polynomial(_MILLS_SERIES, 1.0 - 10.0 / (magnitude + 5.0))
    smaller_hazard = (1.0 + magnitude) / series
    smaller = density / smaller_hazard
    return log_density, smaller, smaller_hazard, density / (1.0 - smaller)


@helper
def compute_probit_loss_gradient(
    z: Array, count: int, y: Array, weights: Array, curvature: Array, start: int
) -> float:
    """As `compute_binomial_loss_gradient`, for the probit link."""
    prefer_wide_vectors()
    total_loss = 0.0
    for i in range(uint64(count)):
        row, weight = uint64(start) + i, weights[i]
        predictor = z[0, i] if weight != 0 else 0.0
        magnitude = abs(predictor)
        log_density, smaller, smaller_hazard, larger_hazard = _evaluate_normal_tail(magnitude)
        smaller_weight = 1.0 - y[row] if predictor > 0 else y[row]
        larger_weight = y[row] if predictor > 0 else 1.0 - y[row]
        smaller_loss, larger_loss = _log(smaller_hazard) - log_density, _log1p(smaller / (1.0 - smaller))
        total_loss += weight * (smaller_weight * smaller_loss + larger_weight * larger_loss)
        residual = weight * (smaller_weight * smaller_hazard - larger_weight * larger_hazard)
        z[0, i] = residual if predictor > 0 else -residual
        tail_curvature = min(max(smaller_hazard * (smaller_hazard - magnitude), _MIN_TAIL_CURVATURE), 1.0)
        larger_curvature = larger_hazard * (larger_hazard + magnitude)
        curvature[0, row] = smaller_weight * tail_curvature + larger_weight * larger_curvature
    return total_loss


@kernel
def compute_probit_information(predictor: Array, start: int, stop: int, out: Array) -> None:
    """Store `Probit.compute_information` of rows `start` to `stop` in `out`."""
    prefer_wide_vectors()
    for row in range(uint64(start), uint64(stop)):
        _, _, smaller_hazard, larger_hazard = _evaluate_normal_tail(abs(predictor[row]))
        out[row] = smaller_hazard * larger_hazard


@kernel
def evaluate_logit_intervals(
    predictor: Array, y: Array, constants: Array, start: int, stop: int, out: Array
) -> None:
    """Store the fields of `IntervalLoss` for rows `start` to `stop` in the rows of `out`.

    The loss is that of an event at the upper limit and a non-event at the lower, plus a term in the class's
    width alone. `constants` has a row for each class: its limits, that term, and minus its derivative.
    """
    for row in range(uint64(start), uint64(stop)):
        k = uint64(np.int32(y[row]))
        out[1, row], out[2, row] = constants[k, 0] - predictor[row], constants[k, 1] - predictor[row]
        out[0, row], out[5, row] = constants[k, 2], constants[k, 3]
    # Apart from the lookups above, each loop touches few enough arrays to vectorise.
    _add_limit_terms(out[0], out[1], out[3], out[5], start, stop, 0.0)
    _add_limit_terms(out[0], out[2], out[4], out[5], start, stop, 1.0)
    width_terms = out[5]
    for row in range(uint64(start), uint64(stop)):
        width_terms[row] *= 1.0 + width_terms[row]


@helper
def _add_limit_terms(
    loss: Array, limit: Array, curvature: Array, width_slope: Array, start: int, stop: int, y: float
) -> None:
    """Add the loss of the outcome `y` at `limit`, and replace `limit` by the derivative in it."""
    prefer_wide_vectors()
    for row in range(uint64(start), uint64(stop)):
        term, residual, curvature[row] = evaluate_logit_loss(limit[row], y)
        loss[row] += term
        limit[row] = residual + (1.0 - 2.0 * y) * width_slope[row]
