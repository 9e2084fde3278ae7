"""Fits each predictor's variable from its profile, and writes the notes on what was decided."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace

from ogive.errors import InputError
from ogive.io import MISSING_LABELS, format_count, format_list, quote_value
from ogive.preprocessing.columns.levels import merge_spellings, sort_levels
from ogive.preprocessing.columns.profile import ColumnProfile
from ogive.preprocessing.columns.text import TextVariable
from ogive.preprocessing.columns.type_inference import ColumnType, is_identifier
from ogive.preprocessing.columns.variables import (
    ArrayVariable,
    CategoricalVariable,
    LibsvmVariable,
    NumericVariable,
    Variable,
)
from ogive.preprocessing.spec import ColumnRoles

_MANY_LEVELS = 200


def fit_variable(
    column: str, column_type: ColumnType, profile: ColumnProfile, is_required: bool, notes: list[str]
) -> Variable | None:
    """The variable of a column, or None for text, which needs another pass, and for an excluded column.

    `is_required` says that the rows in which the column is missing were dropped before it was profiled.
    """
    has_missing = profile.cell_counts["missing"] > 0
    match column_type:
        case "number" | "date":
            moments = profile.moments[column_type]
            if not math.isfinite(moments.squared_deviations):
                raise InputError(
                    f"Column {quote_value(column)} has numbers too large to compute with; rescale it."
                )
            mean = min(max(moments.mean, moments.minimum), moments.maximum)
            return NumericVariable(
                column, mean, moments.minimum, moments.maximum, column_type == "date", has_missing
            )
        case "array":
            (moments,) = profile.moments.values()
            return ArrayVariable(column, moments.mean.tolist(), has_missing)
        case "category":
            return _fit_categorical(column, profile, is_required, notes)
        case "libsvm" if len(profile.feature_indices):
            return LibsvmVariable(column, profile.feature_indices.tolist())
    return None


def _fit_categorical(
    column: str, profile: ColumnProfile, is_required: bool, notes: list[str]
) -> CategoricalVariable:
    weights, merge_notes = merge_spellings(column, profile.level_weights)
    labels = [level for level in weights if level]
    if len(labels) == 1 and len(labels[0]) <= 2:
        weights, merge_notes = profile.level_weights, []  # Only case tells the levels apart: AA, Aa and aa.
    notes += merge_notes
    levels = sort_levels(weights, profile.declared_levels)
    variable = CategoricalVariable.from_weights(column, {level: weights[level] for level in levels})
    # pandas reads the labels NA and None as blanks, so either side may have the other spelling.
    if "" in weights:
        return replace(variable, missing_aliases=dict.fromkeys([*sorted(MISSING_LABELS - {""}), "none"], ""))
    blanked = [level for level in ("NA", "None") if level in weights and not is_required]
    return replace(variable, missing_aliases={"": blanked[0]}) if blanked else variable


def describe_variables(
    variables: Mapping[str, Variable],
    profiles: Mapping[str, ColumnProfile],
    roles: ColumnRoles,
    binned: Collection[str],
) -> list[str]:
    """Notes on imputation, and on the columns whose type or values may surprise the user."""
    notes = []
    imputed = [v for v in variables.values() if isinstance(v, NumericVariable | ArrayVariable)]
    if filled := [v.column for v in imputed if v.has_missing_indicator and v.column not in binned]:
        cells = format_count(
            sum(profiles[column].cell_counts["missing"] for column in filled), "missing value"
        )
        notes.append(f"Filled {cells} in {format_list(filled)} with the mean; a [missing] term marks them.")
    if dates := [v.column for v in imputed if isinstance(v, NumericVariable) and v.is_date]:
        notes.append(f"Read {format_list(dates)} as dates, counted in days from 1 January 1970.")
    sentinels: dict[float, list[str]] = {}
    for column, variable in variables.items():
        if isinstance(variable, TextVariable) and column not in roles.text:
            notes.append(f"Read {quote_value(column)} as free text.")
        elif isinstance(variable, CategoricalVariable):
            notes += _describe_categorical(variable, profiles[column], column in roles.categorical)
        elif isinstance(variable, NumericVariable):
            for value in _find_sentinels(profiles[column]):
                sentinels.setdefault(value, []).append(column)
    for value, columns in sorted(sentinels.items()):
        cells = format_count(sum(profiles[column].sentinel_counts[value] for column in columns), "cell")
        notes.append(
            f"{value:.15g} is in {cells} of {format_list(columns)}, far from the other values, and was used "
            "as a number; if it marks a missing value, list it in --na-values."
        )
    return notes


def _find_sentinels(profile: ColumnProfile) -> list[float]:
    """The values such as -999 that lie more than half the range of the others outside that range."""
    if not profile.sentinel_counts or not (regular := profile.moments["regular"]).weight:
        return []
    margin = (regular.maximum - regular.minimum) / 2
    return [
        x for x in profile.sentinel_counts if not regular.minimum - margin <= x <= regular.maximum + margin
    ]


def _describe_categorical(
    variable: CategoricalVariable, profile: ColumnProfile, is_declared: bool
) -> list[str]:
    name, counts, notes = quote_value(variable.column), profile.cell_counts, []
    opening = f"Read {name} as a category with {format_count(len(variable.levels), 'level')}"
    if "NA" in variable.levels:
        notes.append(
            f"In {name}, 'NA' is a level, since the other labels are two-letter codes; --na-values can make "
            "it missing."
        )
    if variable.pooled_labels:
        return notes
    if is_identifier(profile):
        notes.append(
            f"{opening}, each with few rows, which biases the estimates; for groups, use strata, "
            "fixed_effects or random_intercepts."
        )
    elif is_declared:
        pass
    elif profile.has_numeric_codes and counts["number"]:
        notes.append(f"{opening}, since its numbers look like codes; I(...) in a formula makes it a number.")
    elif counts["number"] > counts["word"] > 0:
        _, location, value = profile.first_cells["word"]
        notes.append(
            f"{opening}, since it has words such as {quote_value(value)} ({location}) among its numbers; "
            "--na-values can make them missing."
        )
    elif len(variable.levels) > _MANY_LEVELS:
        notes.append(f"{opening}.")
    return notes
