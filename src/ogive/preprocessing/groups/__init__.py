"""The groups of a conditional, fixed-effect or random-intercept model, and their part in a prediction."""

from ogive.preprocessing.groups.encoding import encode_groups, find_scorable_rows, fit_group_variables
from ogive.preprocessing.groups.rows import DIFFERENCE_STEPS, EffectRows, RowGroups, StratumRows
from ogive.preprocessing.groups.variable import GroupVariable, LevelEffects

__all__ = [
    "DIFFERENCE_STEPS",
    "EffectRows",
    "GroupVariable",
    "LevelEffects",
    "RowGroups",
    "StratumRows",
    "encode_groups",
    "find_scorable_rows",
    "fit_group_variables",
]
