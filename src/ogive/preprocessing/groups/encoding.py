"""Finds the groups of a table, and of the rows to be scored."""

from collections import Counter
from dataclasses import replace

import numpy as np

from ogive.encoders import LabelEncoder
from ogive.errors import InputError
from ogive.io import MISSING_LABELS, Batch, BatchSource, quote_value
from ogive.preprocessing.columns.levels import has_na_level, is_missing_label
from ogive.preprocessing.design import UnseenCounts
from ogive.preprocessing.groups.rows import EffectRows, RowGroups, StratumRows
from ogive.preprocessing.groups.variable import GroupVariable, read_group_labels
from ogive.preprocessing.outcome import OutcomeSpec


def fit_group_variables(
    batches: BatchSource, outcome: OutcomeSpec, may_drop: bool
) -> tuple[OutcomeSpec, list[GroupVariable]]:
    """The variable of each grouping factor, and `outcome` without the rows that have no group."""
    factors = [*([column] for column in outcome.grouping_columns), *outcome.grouping_factors]
    labels = {
        columns: list(dict.fromkeys(batches.map_reduce(_list_labels, list(columns))))
        for columns in dict.fromkeys(map(tuple, factors))
    }
    for column in outcome.grouping_columns:
        markers = MISSING_LABELS.intersection(map(str.lower, labels[column,]))
        if is_na_level := "na" in markers and has_na_level(labels[column,]):
            outcome = replace(outcome, na_level_columns=[*outcome.na_level_columns, column])
        if any(is_missing_label(label, is_na_level) for label in markers):
            if not may_drop:
                raise InputError(
                    f"Column {quote_value(column)} has a missing value, but every row needs a group; "
                    "--missing drop leaves such rows out."
                )
            outcome = replace(outcome, required=outcome.required | {column: "text"})
    return outcome, [GroupVariable(columns, labels[tuple(columns)]) for columns in outcome.grouping_factors]


def _list_labels(batch: Batch, columns: list[str]) -> list[str]:
    labels, codes = read_group_labels(batch, columns)
    return [labels[index] for index in np.flatnonzero(np.bincount(codes)).tolist()]


def encode_groups(
    outcome: OutcomeSpec, variables: list[GroupVariable], batch: Batch, unseen_counts: UnseenCounts
) -> RowGroups | None:
    """The groups of the rows under a fitted model, whose strata have no variable; otherwise None.

    The rows whose level has no effect are added to `unseen_counts`.
    """
    if effects := [variable.effects for variable in variables if variable.effects]:
        factor_codes = [variable.encode(batch) for variable in variables]
        for variable, codes in zip(variables, factor_codes):
            if row_count := int(np.count_nonzero(codes == len(variable.levels))):
                unseen_counts[str(outcome.grouping), variable.name, ""] += row_count
        return EffectRows(factor_codes, effects)
    if variables or not outcome.grouping:
        return None
    columns = outcome.grouping_factors[0]
    for column in columns:
        if (is_missing := outcome.find_missing(batch, column, "text")).any():
            location = batch.format_row_location(int(is_missing.argmax()))
            raise InputError(
                f"Column {quote_value(column)} has no value in {location}, "
                "but a conditional model predicts a row only within its stratum."
            )
    labels, codes = read_group_labels(batch, columns)
    return StratumRows([LabelEncoder(labels).encode(labels)[codes]], np.ones(len(labels)))


def find_scorable_rows(
    outcome: OutcomeSpec, variables: list[GroupVariable], batch: Batch, training: bool
) -> np.ndarray | None:
    """The rows whose outcome the groups leave uncertain, or None for all the rows.

    Outside `training`, a level without a fixed effect is still scored, as the average level.
    """
    if not (training or outcome.grouping == "strata") or not (
        groups := encode_groups(outcome, variables, batch, Counter())
    ):
        return None
    return groups.condition_on(outcome.encode_target(batch)).find_informative_rows()
