"""Logit models with an intercept for each group: conditioned out, estimated, or integrated out.

Each function takes a `Partition` and integer codes for the groups, and returns a `GroupedFit`.
"""

from ogive.mixed.conditional import fit_conditional
from ogive.mixed.fixed_effects import fit_fixed_effects
from ogive.mixed.random_intercepts import fit_random_intercepts
from ogive.mixed.results import FactorEffects, GroupedFit

__all__ = ["FactorEffects", "GroupedFit", "fit_conditional", "fit_fixed_effects", "fit_random_intercepts"]
