"""Bounds on the distance to the optimum, and the convergence tests that use them."""

from ogive.optimize.convergence.duality_gap import DualPoint, compute_dual_residuals, compute_duality_gap
from ogive.optimize.convergence.self_concordance import (
    DEFAULT_RTOL,
    HIGH_PRECISION_RTOL,
    MAX_PREDICTOR_CHANGE,
    compute_self_concordance_bound,
)
from ogive.optimize.convergence.stopping import DecrementTest, DualityGapTest

__all__ = [
    "DEFAULT_RTOL",
    "HIGH_PRECISION_RTOL",
    "MAX_PREDICTOR_CHANGE",
    "DecrementTest",
    "DualPoint",
    "DualityGapTest",
    "compute_dual_residuals",
    "compute_duality_gap",
    "compute_self_concordance_bound",
]
