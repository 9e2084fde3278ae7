"""The logit and softmax losses for a block of linear predictors, `z[k, i]` for class k and row i."""

import math

import numpy as np
from numba import uint64

from ogive.backends.cpu.compilation import Array, helper, inlined
from ogive.backends.cpu.kernels.simd import bitcast_to_float, evaluate_polynomial, prefer_wide_vectors

_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(1, 14))
_ATANH_SERIES = tuple(2 / power for power in range(1, 33, 2))
_LOG2_E, _LN2_HIGH, _LN2_LOW = 1.4426950408889634, 6.93147180369123816490e-01, 1.90821492927058770002e-10
# Products of exp(_MIN_EXPONENT) are negligible but not subnormal, which would be slow.
_MIN_EXPONENT = -600.0


@inlined
def _exp(x: float) -> float:
    """Return exp(x) for x <= 0, to about one ulp. Unlike the C library's function, it vectorises."""
    x = _MIN_EXPONENT if x < _MIN_EXPONENT else x
    exponent = np.floor(x * _LOG2_E + 0.5)
    remainder = x - exponent * _LN2_HIGH - exponent * _LN2_LOW
    power = bitcast_to_float((np.int64(np.int32(exponent if exponent == exponent else 0.0)) + 1023) << 52)
    return (1.0 + remainder * evaluate_polynomial(_EXP_SERIES, remainder)) * power


@inlined
def _log1p(x: float) -> float:
    """Return log(1 + x) for x in [0, 1], as 2 atanh(x / (2 + x))."""
    ratio = x / (2.0 + x)
    return ratio * evaluate_polynomial(_ATANH_SERIES, ratio * (ratio if ratio > 1e-9 else 0.0) + 1e-20)


@inlined
def _log1p_large(x: float) -> float:
    """Return log(1 + x) for x in [0, 2**32), by scaling 1 + x into [1, 2). Unlike np.log, it vectorises."""
    mantissa, exponent = 1.0 + x, 0.0
    for bits, power in ((16.0, 65536.0), (8.0, 256.0), (4.0, 16.0), (2.0, 4.0), (1.0, 2.0)):
        exponent += bits if mantissa >= power else 0.0
        mantissa *= 1.0 / power if mantissa >= power else 1.0
    return exponent * (_LN2_HIGH + _LN2_LOW) + _log1p(mantissa - 1.0 if exponent > 0 else x)


@inlined
def evaluate_logit_loss(predictor: float, y: float) -> tuple[float, float, float]:
    """Return one row's loss and its first two derivatives, with full relative precision in both tails."""
    odds = _exp(-abs(predictor))
    max_probability = 1.0 / (1.0 + odds)
    min_probability = odds * max_probability
    limit_residual = 1.0 - y if predictor > 0 else -y  # The residual as abs(predictor) tends to infinity.
    residual = limit_residual - min_probability if predictor > 0 else limit_residual + min_probability
    return limit_residual * predictor + _log1p(odds), residual, min_probability * max_probability


@helper
def compute_binomial_loss_gradient(
    z: Array, count: int, y: Array, weights: Array, curvature: Array, start: int
) -> float:
    """Replace `z` by weighted residuals, store p(1 - p) in `curvature`, and return the weighted loss.

    The block is `count` rows from row `start` of `y` and `curvature`; `weights` holds the block's rows only.
    """
    prefer_wide_vectors()
    total_loss = 0.0
    for i in range(uint64(count)):
        row = uint64(start) + i
        weight, predictor = weights[i], z[0, i]
        # A zero-weight row may hold placeholder values that make its predictor infinite.
        loss, residual, curvature[0, row] = evaluate_logit_loss(predictor if weight != 0 else 0.0, y[row])
        total_loss += weight * loss
        z[0, i] = weight * residual
    return total_loss


@helper
def compute_multinomial_loss_gradient(
    z: Array, count: int, y: Array, weights: Array, probabilities: Array, start: int, scratch: Array
) -> float:
    """As `compute_binomial_loss_gradient`, but store the class probabilities. `scratch` has three rows."""
    prefer_wide_vectors()
    # Separate arrays and no indexing by class: otherwise the loops are not vectorised.
    maximum, other_sum, observed, targets = scratch[0], scratch[1], scratch[2], y[start : start + count]
    rows = range(uint64(count))
    for i in rows:
        maximum[i], other_sum[i] = -np.inf, 0.0
    for k in range(uint64(len(z))):
        predictors, label = z[k], float(k)
        for i in rows:
            predictor, largest, previous = predictors[i], maximum[i], observed[i]
            maximum[i] = predictor if predictor > largest else largest
            observed[i] = predictor if targets[i] == label else previous
    # The observed class is left out of the sum, so that a tiny loss keeps its relative precision.
    for k in range(uint64(len(z))):
        predictors, label = z[k], float(k)
        for i in rows:
            shifted = predictors[i] - maximum[i]
            predictors[i] = odds = _exp(shifted if weights[i] != 0 else 0.0)
            other_sum[i] += odds if targets[i] != label else 0.0
    total_loss, normalizer = 0.0, observed
    for i in rows:
        difference, others = maximum[i] - observed[i], other_sum[i]
        margin = difference if weights[i] != 0 else 0.0
        odds = _exp(-margin)
        total_loss += weights[i] * (margin + _log1p_large(others + (odds - 1.0) if margin != 0 else others))
        normalizer[i] = 1.0 / (odds + others)
    for k in range(uint64(len(z))):
        predictors, label, out = z[k], float(k), probabilities[k, start : start + count]
        for i in rows:
            odds, others, scale = predictors[i], other_sum[i], normalizer[i]
            out[i] = odds * scale
            predictors[i] = weights[i] * scale * (odds if targets[i] != label else -others)
    return total_loss
