"""The tolerances, and the condition under which a Newton decrement bounds the distance to the optimum.

A small decrement alone proves nothing: one extreme row can supply all of a column's curvature, and lose it
within the step. But the logistic loss is generalised self-concordant (Bach, 2010), so a row whose predictor
moves little keeps most of its curvature.
"""

import math

DEFAULT_RTOL = 1e-8
"""A fit is converged when its objective is proven to be within this fraction of the optimum."""
HIGH_PRECISION_RTOL = 1e-17
"""The relative gap at which the coefficients too are right to about 1e-9."""
MAX_PREDICTOR_CHANGE = 0.5


def compute_self_concordance_bound(decrement: float, max_predictor_change: float) -> float:
    """Bound the gap by the decrease that a Newton step predicts and its largest change in a predictor.

    The step changes each probability p to p * (1 + t) to first order, which is a feasible dual point. For
    t >= -c >= -1/2, its Kullback-Leibler divergence from p is at most (1 + 2c/3) / 2 times the chi-squared
    divergence, and the rows' chi-squared divergences add up to at most twice `decrement`.
    """
    if not max_predictor_change <= MAX_PREDICTOR_CHANGE:
        return math.inf
    return (1 + 2 / 3 * max_predictor_change) * abs(decrement)
