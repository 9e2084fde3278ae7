"""Inference from a model's stored covariance alone: it needs neither the data nor the optimiser."""

from ogive.model.wald.curves import (
    compute_effect_curve,
    find_predictor,
    list_curved_columns,
    list_predictors,
    resolve_value,
)
from ogive.model.wald.nonlinearity import compute_nonlinearity_tests
from ogive.model.wald.parameters import TEST_SCHEMA, Parameters, add_odds_ratios, tabulate_estimates

__all__ = [
    "TEST_SCHEMA",
    "Parameters",
    "add_odds_ratios",
    "compute_effect_curve",
    "compute_nonlinearity_tests",
    "find_predictor",
    "list_curved_columns",
    "list_predictors",
    "resolve_value",
    "tabulate_estimates",
]
