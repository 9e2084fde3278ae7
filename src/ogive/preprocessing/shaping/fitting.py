"""Fits knots, bins and pooled levels: quantiles come from a sample, and class counts from every row."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ogive.errors import InputError
from ogive.io import MAX_DEGREE, BatchSource, ColumnIndex, format_count, format_list, quote_value
from ogive.preprocessing.columns.variables import CategoricalVariable, NumericVariable, Variable
from ogive.preprocessing.formula.basis_expansions import BasisExpansion
from ogive.preprocessing.formula.distribution import Distribution
from ogive.preprocessing.formula.parser import FormulaFactor
from ogive.preprocessing.outcome import OutcomeSpec
from ogive.preprocessing.sampling import MAX_SAMPLE_ROWS, sample_rows
from ogive.preprocessing.shaping import binning
from ogive.preprocessing.shaping.class_counts import count_classes_by_bin
from ogive.preprocessing.shaping.pooling import POOLED_LEVEL, group_levels, pool_rare_levels
from ogive.preprocessing.shaping.selection import ColumnSelection, select_columns
from ogive.preprocessing.spec import Spec
from ogive.preprocessing.table_profile import TableProfile

PRE_BIN_COUNT = 50
KNOT_BUDGET, SPLINE_OVERHEAD = 230, 5
"""The splines share this many knots, which bounds the time of a fit. Each also costs as much as five."""
MIN_KNOT_COUNT = 6


@dataclass
class ShapedTerms:
    """The variables and terms of a model, after the options have reshaped some columns."""

    variables: dict[str, Variable]
    terms: list[list[FormulaFactor]]
    directions: dict[str, int] = field(default_factory=dict)
    """1 for each column in which the probability must increase, and -1 where it must decrease."""
    notes: list[str] = field(default_factory=list)


def shape_terms(
    batches: BatchSource,
    spec: Spec,
    index: ColumnIndex,
    outcome: OutcomeSpec,
    profile: TableProfile,
    variables: Mapping[str, Variable],
    terms: list[list[FormulaFactor]],
) -> ShapedTerms:
    """Apply the options splines, bins, monotone and min_level_count of `spec`."""
    shaped = ShapedTerms(dict(variables), terms)
    if spec.min_level_count:
        _pool_levels(shaped, profile, spec.min_level_count)
    if not (spec.splines or spec.bins or spec.monotone):
        return shaped
    if spec.monotone and len(outcome.classes) > 2:
        raise InputError(f"The option monotone needs two classes, and the target has {len(outcome.classes)}.")
    selection = select_columns(spec, index, profile.columns, shaped.variables, terms)
    distributions = _sample_distributions(batches, outcome, profile, shaped.variables, selection)
    expansions = _fit_bins(batches, outcome, profile, shaped, selection, distributions)
    splines = {c: distributions[c] for c in selection.splines if len(distributions[c].values) > 2}
    knot_count = _choose_knot_count(splines, profile.weight if outcome.frequency else profile.row_count)
    for column, distribution in splines.items():
        if len(knots := distribution.select_quantiles(knot_count)) < 3:
            continue  # Two values need only the linear term.
        knots[[0, -1]] = variables[column].minimum, variables[column].maximum  # type: ignore[union-attr]
        expansions[column] = BasisExpansion(
            column, ["column", column], "pspline", len(knots), 1, knots.tolist()
        )
    shaped.terms = [[expansions.get(f, f) if isinstance(f, str) else f for f in term] for term in terms]
    for direction, word in ((1, "increase"), (-1, "decrease")):
        if columns := [c for c, value in shaped.directions.items() if value == direction]:
            shaped.notes.append(f"The probability can only {word} with {format_list(columns, max_count=20)}.")
    return shaped


def _pool_levels(shaped: ShapedTerms, profile: TableProfile, min_count: int) -> None:
    # An expression such as I(city == "Oslo") needs the level itself.
    compared = {c for term in shaped.terms for f in term if isinstance(f, BasisExpansion) for c in f.columns}
    pooled = []
    for column, variable in shaped.variables.items():
        if isinstance(variable, CategoricalVariable):
            shaped.variables[column] = merged = pool_rare_levels(variable, profile.columns[column], min_count)
            if merged.pooled_labels and column in compared:
                raise InputError(
                    f"The option min_level_count cannot pool {quote_value(column)}, whose labels the formula "
                    "compares."
                )
            if merged.pooled_labels:
                pooled.append(f"{format_count(len(merged.pooled_labels), 'level')} of {quote_value(column)}")
    if pooled:
        shaped.notes.append(
            f"Pooled as {POOLED_LEVEL}, with under {min_count:,} rows each: {', '.join(pooled)}."
        )


def _sample_distributions(
    batches: BatchSource,
    outcome: OutcomeSpec,
    profile: TableProfile,
    variables: Mapping[str, Variable],
    selection: ColumnSelection,
) -> dict[str, Distribution]:
    """The distribution of the values that are present, in each numeric column that needs knots or breaks."""
    sample, _, weights, *_ = outcome.select_rows(
        sample_rows(batches, outcome, MAX_SAMPLE_ROWS / profile.row_count)
    )
    distributions = {}
    for column in (*selection.splines, *selection.bins):
        if isinstance(variable := variables[column], NumericVariable):
            distribution = Distribution.from_present_values(variable.read_values(sample), weights)
            # The sample may lack a rare extreme, such as the ones of a sparse indicator.
            extremes = Distribution.from_values(np.array([variable.minimum, variable.maximum]), np.zeros(2))
            is_whole = (distribution.minimum, distribution.maximum) == (variable.minimum, variable.maximum)
            distributions[column] = distribution if is_whole else distribution + extremes
    return distributions


def _choose_knot_count(distributions: Mapping[str, Distribution], observation_count: float) -> int:
    """The most knots for each column that the rows support and that fit in the budget."""
    distinct_counts = np.array([len(distribution.values) for distribution in distributions.values()])
    count = max(MIN_KNOT_COUNT, min(MAX_DEGREE, int(math.sqrt(observation_count) / 3)))
    while count > MIN_KNOT_COUNT and np.sum(distinct_counts.clip(max=count) + SPLINE_OVERHEAD) > KNOT_BUDGET:
        count -= 1
    return count


def _fit_bins(
    batches: BatchSource,
    outcome: OutcomeSpec,
    profile: TableProfile,
    shaped: ShapedTerms,
    selection: ColumnSelection,
    distributions: Mapping[str, Distribution],
) -> dict[str, BasisExpansion]:
    """The expansion of each binned numeric column. Grouped levels and directions are set in `shaped`."""
    shaped.directions = dict(selection.directions)
    undecided = [column for column, direction in selection.directions.items() if not direction]
    breaks = {
        column: binning.choose_breaks(distributions[column].select_quantiles(PRE_BIN_COUNT))
        if column in distributions
        else None
        for column in (*selection.bins, *undecided)
    }
    if not breaks:
        return {}
    expansions = {}
    for column, counts in count_classes_by_bin(batches, outcome, shaped.variables, breaks).items():
        counts = counts if outcome.frequency else counts * (profile.row_count / profile.weight)
        variable, column_breaks = shaped.variables[column], breaks[column]
        if isinstance(variable, CategoricalVariable) and counts.shape[1] == 2:
            shaped.variables[column] = group_levels(variable, counts)
        elif isinstance(variable, NumericVariable) and column_breaks is not None:
            occupied = np.flatnonzero(counts[:-1].any(axis=1))
            column_breaks, counts = column_breaks[occupied[:-1]], counts[[*occupied, -1]]
            if column in undecided:
                shaped.directions[column] = binning.find_direction(counts[:-1])
            if column in selection.bins:
                expansions[column] = _build_bins(
                    variable, column_breaks, counts, shaped.directions.get(column)
                )
    return expansions


def _build_bins(
    variable: NumericVariable, breaks: np.ndarray, counts: np.ndarray, direction: int | None
) -> BasisExpansion:
    """Weights of evidence for two classes, and indicators for more. The last row of `counts` is missing."""
    blocks = binning.pool_violators(counts[:-1], direction) if direction else np.arange(len(counts) - 1)
    starts = blocks[binning.merge_bins(np.add.reduceat(counts[:-1], blocks))]
    breaks, counts = breaks[starts[1:] - 1], np.add.reduceat(counts, [*starts, len(counts) - 1])
    column, names = variable.column, variable.name_intervals(breaks.tolist())
    expansion = BasisExpansion(column, ["column", column], "cut", max(1, len(breaks)), interval_names=names)
    expansion = expansion.set_breaks([-np.inf, *breaks, np.inf], include_lowest=False)
    if counts.shape[1] > 2:
        return expansion
    values = binning.compute_weight_of_evidence(counts)
    if direction:  # The half observation in a bin of one class may reverse its order.
        values[:-1] = -direction * np.maximum.accumulate(-direction * values[:-1])
    if not counts[-1].any():
        values[-1] = values[np.searchsorted(breaks, variable.imputation_value)]
    return replace(expansion, basis="woe", column_count=1, interval_values=values.tolist())
