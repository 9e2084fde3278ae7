"""The reference distributions of test statistics: normal, Student's t and chi-squared.

Importing scipy.special would slow every start, so only the t distribution uses it.
"""

import math
from statistics import NormalDist

import numpy as np


def compute_p_values(z: np.ndarray, df: float | None = None) -> np.ndarray:
    """Return the two-sided p-value of each statistic."""
    if df is not None:
        from scipy.special import stdtr

        return 2 * stdtr(df, -np.abs(z))
    return np.array([math.erfc(abs(value) / math.sqrt(2)) for value in z.ravel().tolist()]).reshape(z.shape)


def compute_critical_value(level: float, df: float | None = None) -> float:
    """Return the half-width, in standard errors, of an interval with confidence `level`."""
    if df is not None:
        from scipy.special import stdtrit

        return -float(stdtrit(df, (1 - level) / 2))
    return -NormalDist().inv_cdf((1 - level) / 2)


def compute_chi_squared_p_value(statistic: float, df: int) -> float:
    """Return the upper tail of the chi-squared distribution, which for an integer `df` is a finite sum."""
    if (half := statistic / 2) <= 0:
        return 1.0
    orders = (df / 2 - step for step in range(1, df // 2 + 1))
    terms = (math.exp(order * math.log(half) - half - math.lgamma(order + 1)) for order in orders)
    return min(1.0, math.fsum(terms) + df % 2 * math.erfc(math.sqrt(half)))
