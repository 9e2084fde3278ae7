"""The estimators. Each is a function from a `Problem` to a `Model`."""

from ogive.fitting.estimation.automatic import PenaltyRequiredError, fit_fallback_ridge
from ogive.fitting.estimation.dispatch import estimate_model

__all__ = ["PenaltyRequiredError", "estimate_model", "fit_fallback_ridge"]
