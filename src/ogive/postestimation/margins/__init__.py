"""Averages over a table's rows of what a model predicts, and differences and ratios of those averages."""

from ogive.postestimation.margins.effects import EffectScale, marginal_effects
from ogive.postestimation.margins.probabilities import compute_margins

__all__ = ["EffectScale", "compute_margins", "marginal_effects"]
