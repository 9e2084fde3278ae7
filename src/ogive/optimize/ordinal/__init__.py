"""Fits of the ordinal family, whose thresholds take the place of the intercept and have a banded Hessian."""

from ogive.optimize.ordinal.objective import (
    OrdinalIterate,
    OrdinalLoss,
    evaluate_rows,
    merge_classes,
    set_thresholds,
    sum_second_derivatives,
)
from ogive.optimize.ordinal.solve import minimize_ordinal, solve_ordinal, split_coefficients

__all__ = [
    "OrdinalIterate",
    "OrdinalLoss",
    "evaluate_rows",
    "merge_classes",
    "minimize_ordinal",
    "set_thresholds",
    "solve_ordinal",
    "split_coefficients",
    "sum_second_derivatives",
]
