"""Profiles a table, and settles which rows a fit uses and what type each column has."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from ogive.errors import InputError
from ogive.families import MAX_REPORTED_CLASSES
from ogive.io import Batch, BatchSource, ValueKind, format_count, get_floats, quote_value
from ogive.parallel import map_columns
from ogive.preprocessing.columns.profile import ColumnProfile, ColumnProfiler
from ogive.preprocessing.columns.type_inference import ColumnType, infer_column_types
from ogive.preprocessing.outcome import OutcomeSpec
from ogive.preprocessing.spec import ColumnRoles, Spec
from ogive.preprocessing.target import TargetProfile, count_classes

MissingTreatment = Literal["absent", "dropped", "filled"]
_MIN_COMPLETE_FRACTION = 0.5
_MAX_LISTED_COLUMNS = 20
_VALUE_KINDS: dict[str, ValueKind] = {"number": "number", "date": "date", "category": "text", "array": "text"}


@dataclass
class TableProfile:
    """The statistics of the rows that an outcome selects. The profiles of batches add up."""

    row_count: int
    weight: float
    has_fractional_weights: bool
    dropped_counts: Counter[str]
    missing_counts: Counter[str]
    target: TargetProfile
    columns: dict[str, ColumnProfile]

    def __add__(self, other: TableProfile) -> TableProfile:
        return TableProfile(
            self.row_count + other.row_count,
            self.weight + other.weight,
            self.has_fractional_weights or other.has_fractional_weights,
            self.dropped_counts + other.dropped_counts,
            self.missing_counts + other.missing_counts,
            self.target + other.target,
            {column: profile + other.columns[column] for column, profile in self.columns.items()},
        )

    def describe_dropped_rows(self, outcome: OutcomeSpec) -> list[str]:
        """A note for each reason that rows were dropped for."""
        by_count = sorted(self.missing_counts.items(), key=lambda item: (-item[1], item[0]))
        columns = [f"{quote_value(column)} ({count:,})" for column, count in by_count]
        if len(columns) > _MAX_LISTED_COLUMNS:
            columns[_MAX_LISTED_COLUMNS:] = [f"and {len(columns) - _MAX_LISTED_COLUMNS:,} more"]
        reasons = {
            "target": f"no value of {quote_value(outcome.target)}",
            "weight": "a weight of zero" if outcome.weights else "no trials",
            "incomplete": f"a missing value: {', '.join(columns)}",
        }
        counts = self.dropped_counts
        total = format_count(self.row_count + counts.total(), "row")
        return [
            f"Left out {counts[key]:,} of {total} with {text}."
            for key, text in reasons.items()
            if counts[key]
        ]


class TableAnalysis(NamedTuple):
    """An outcome that selects the training rows, their profile, and the type of each predictor."""

    outcome: OutcomeSpec
    profile: TableProfile
    column_types: dict[str, ColumnType]
    missing: MissingTreatment


def profile_batch(
    batch: Batch, outcome: OutcomeSpec, roles: ColumnRoles, counted: Collection[str]
) -> TableProfile:
    """Profile a batch. The distinct values of the `counted` columns are counted even if they are numbers."""
    selection = outcome.select_rows(batch)
    batch, weights = selection.batch, selection.weights
    profiler = ColumnProfiler(batch, weights, outcome.get_observation_counts(selection), counted)
    columns = list(dict.fromkeys([*roles.predictors, *outcome.group_columns.values()]))

    def profile_column(column: str) -> ColumnProfile:
        return profiler.profile_column(column) if len(batch) and column not in roles.text else ColumnProfile()

    return TableProfile(
        len(batch),
        float(len(batch) if weights is None else weights.sum()),
        outcome.weights is not None and bool((get_floats(batch, outcome.weights) % 1).any()),
        selection.dropped_counts,
        selection.missing_counts,
        TargetProfile.from_rows(outcome, selection),
        dict(zip(columns, map_columns(profile_column, columns, len(batch)))),
    )


def analyze_table(batches: BatchSource, spec: Spec, roles: ColumnRoles, first_column: str) -> TableAnalysis:
    """Profile the table, and again whenever a result changes which rows or values are counted."""
    outcome, counted, may_drop = roles.outcome, roles.categorical, spec.missing in ("auto", "drop")
    if may_drop:
        required = {
            c: kind for c, kind in outcome.value_kinds.items() if kind == "number" and c != outcome.target
        }
        outcome = replace(outcome, required=outcome.required | required)
    profile = _require_rows(batches.map_reduce(profile_batch, outcome, roles, counted), outcome)
    mixed = {
        name
        for name, column in profile.columns.items()
        if (column.cell_counts["word"] or column.has_numeric_codes) and not column.has_value_counts
    }
    if spec.frequency is None and profile.has_fractional_weights:
        # The weights of a target of proportions are its trials, unless another column gives those.
        are_trials = not outcome.is_grouped and count_classes(outcome, profile.target)[1]
        outcome = replace(outcome, frequency=are_trials)
    if mixed or outcome.frequency != roles.outcome.frequency:
        counted = counted | mixed
        profile = batches.map_reduce(profile_batch, outcome, roles, counted)

    types = infer_column_types(profile.columns, profile.row_count, roles, first_column)
    group_columns = outcome.group_columns.values()
    label_columns = [c for c in profile.columns if types.get(c) == "category" or c in group_columns]
    na_level_columns = [c for c in label_columns if "NA" in profile.columns[c].level_weights]
    outcome = replace(outcome, na_level_columns=outcome.na_level_columns + na_level_columns)
    incomplete = {
        name: _VALUE_KINDS[column_type]
        for name, column_type in types.items()
        if column_type in _VALUE_KINDS
        if (
            "" in profile.columns[name].level_weights
            if column_type == "category"
            else profile.columns[name].cell_counts["missing"]
        )
    }
    if incomplete and spec.missing == "error":
        name = next(iter(incomplete))
        raise InputError(
            f"Column {quote_value(name)} has a missing value in "
            f"{profile.columns[name].first_cells['missing'].location}; "
            "--missing indicate keeps such rows and --missing drop leaves them out."
        )
    if may_drop and (ungrouped := [c for c in group_columns if profile.columns[c].cell_counts["missing"]]):
        outcome = replace(outcome, required=outcome.required | dict.fromkeys(ungrouped, "text"))
        profile = _require_rows(batches.map_reduce(profile_batch, outcome, roles, counted), outcome)
    if incomplete and may_drop:
        complete_outcome = replace(outcome, required=outcome.required | incomplete)
        complete = batches.map_reduce(profile_batch, complete_outcome, roles, counted)
        if spec.missing == "drop" or _is_representative(complete, profile, outcome):
            return TableAnalysis(complete_outcome, _require_rows(complete, outcome), types, "dropped")
    return TableAnalysis(outcome, profile, types, "filled" if incomplete else "absent")


def _is_representative(complete: TableProfile, whole: TableProfile, outcome: OutcomeSpec) -> bool:
    """Whether the complete cases have enough of the observations, and every class."""
    is_repeated = outcome.frequency and outcome.weights and not outcome.is_grouped
    fraction = complete.weight / whole.weight if is_repeated else complete.row_count / whole.row_count
    if fraction < _MIN_COMPLETE_FRACTION:
        return False
    complete_classes, classes = (count_classes(outcome, profile.target)[0] for profile in (complete, whole))
    # A continuous target has a class for each value, so almost any incomplete row takes one with it.
    is_continuous = outcome.family == "ordinal" and len(complete_classes) > MAX_REPORTED_CLASSES
    return is_continuous or len(complete_classes) == len(classes)


def _require_rows(profile: TableProfile, outcome: OutcomeSpec) -> TableProfile:
    if not profile.row_count:
        reasons = " ".join(profile.describe_dropped_rows(outcome))
        raise InputError(f"No rows are left to fit. {reasons}" if reasons else "The table has no rows.")
    return profile
