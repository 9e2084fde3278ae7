"""Fits an encoder in a few map-reduce passes, whose results do not depend on how the rows are batched."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ogive.errors import InputError
from ogive.io import (
    MAX_LEVELS,
    MAX_TERMS,
    Batch,
    BatchSource,
    ColumnIndex,
    SourceFormat,
    quote_value,
)
from ogive.preprocessing.blocks import (
    Block,
    EmptyCells,
    Factor,
    OneHotFactor,
    SparseFeatureFactor,
    evaluate_argument,
)
from ogive.preprocessing.columns.profile import Moments
from ogive.preprocessing.columns.text import DocumentCounts, TextVariable
from ogive.preprocessing.columns.type_inference import EXCLUSION_REASONS, describe_exclusions
from ogive.preprocessing.columns.variable_fitting import describe_variables, fit_variable
from ogive.preprocessing.columns.variables import (
    ArrayVariable,
    CategoricalVariable,
    NumericVariable,
    Variable,
    VariableValues,
)
from ogive.preprocessing.encoder import Encoder
from ogive.preprocessing.formula.basis_expansions import BasisExpansion
from ogive.preprocessing.formula.distribution import Distribution
from ogive.preprocessing.formula.parser import Formula, FormulaFactor
from ogive.preprocessing.groups import fit_group_variables
from ogive.preprocessing.outcome import OutcomeSpec
from ogive.preprocessing.shaping import shape_terms
from ogive.preprocessing.spec import Spec, resolve_roles
from ogive.preprocessing.table_profile import MissingTreatment, TableProfile, analyze_table
from ogive.preprocessing.target import fit_classes

_CONSTANT_TOLERANCE = 1e-13  # The largest standard deviation of a constant term, relative to its mean.


class EncoderFitResult(NamedTuple):
    """An encoder, and what fitting it found."""

    encoder: Encoder
    notes: list[str]
    row_count: int
    """The number of training rows."""
    class_weight_sums: list[float]
    """The total weight of each class; for two, the negative and then the positive."""
    missing: MissingTreatment
    """What was done with missing predictors."""
    directions: dict[str, int]
    """1 for each column in which the probability must increase, and -1 where it must decrease."""


class _Statistics(dict[Any, Any]):
    """Statistics that add up key by key."""

    def __add__(self, other: _Statistics) -> _Statistics:
        return _Statistics({key: value + other[key] for key, value in self.items()})


def fit_encoder(batches: BatchSource, spec: Spec, source_format: SourceFormat) -> EncoderFitResult:
    """Fit the encoding of a table."""
    roles = resolve_roles(spec, source_format)
    outcome, group_variables = fit_group_variables(batches, roles.outcome, spec.missing in ("auto", "drop"))
    roles = replace(roles, outcome=outcome)
    outcome, profile, types, missing = analyze_table(batches, spec, roles, source_format.columns[0])
    outcome, class_weight_sums, notes = fit_classes(
        outcome, profile.target, roles.named_class, roles.is_negated, spec.class_order
    )
    notes += profile.describe_dropped_rows(outcome)

    variables: dict[str, Variable] = {}
    for column, column_type in types.items():
        is_required = column in outcome.required
        if variable := fit_variable(column, column_type, profile.columns[column], is_required, notes):
            variables[column] = variable
    formula = roles.formula or Formula()
    formula_columns = set(formula.columns)
    terms = formula.terms + [[column] for column in types if column not in formula_columns]
    texts = [column for column, column_type in types.items() if column_type == "text"]
    expansions = {f.label: f for term in terms for f in term if isinstance(f, BasisExpansion) and f.needs_fit}
    if texts or expansions:
        found = batches.map_reduce(_collect_distributions, outcome, variables, texts, expansions)
        variables |= {column: TextVariable.fit(column, found["text", column]) for column in texts}
        expansions = {label: f.fit(found["expansion", label]) for label, f in expansions.items()}
        terms = [[f if isinstance(f, str) else expansions.get(f.label, f) for f in term] for term in terms]

    shaped = shape_terms(
        batches, spec, ColumnIndex(source_format.columns), outcome, profile, variables, terms
    )
    variables, terms = shaped.variables, shaped.terms
    for column, label in roles.baseline.items():
        if isinstance(variable := variables.get(column), CategoricalVariable):
            variables[column] = replace(variable, baseline=variable.levels[variable.find_level(label)])

    blocks = _build_blocks(terms, formula.has_intercept, variables, profile)
    source_format = replace(source_format, target=outcome.target)
    encoder = Encoder(
        outcome, variables, blocks, source_format, formula.has_intercept, group_variables=group_variables
    )
    encoder, constant_terms = _drop_constant_terms(_add_moments(encoder, batches))
    encoder = _add_empty_cells(encoder, blocks, batches)
    if not (encoder.has_intercept or encoder.blocks):
        raise InputError("The formula has no intercept and no terms.")

    exclusions: dict[str, str] = {c: t for c, t in types.items() if t in EXCLUSION_REASONS}
    exclusions |= {column: "constant" for column in variables if column not in encoder.variables}
    constant_terms = [name for name in constant_terms if name not in exclusions]
    notes += describe_exclusions(dict.fromkeys(constant_terms, "constant")) + describe_exclusions(exclusions)
    notes += describe_variables(encoder.variables, profile.columns, roles, encoder.find_expansions("woe"))
    notes += shaped.notes
    return EncoderFitResult(encoder, notes, profile.row_count, class_weight_sums, missing, shaped.directions)


def _collect_distributions(
    batch: Batch,
    outcome: OutcomeSpec,
    variables: dict[str, Variable],
    texts: list[str],
    expansions: dict[str, BasisExpansion],
) -> _Statistics:
    """What vocabularies and basis expansions are fitted from."""
    selection = outcome.select_rows(batch)
    counts, inputs = outcome.get_observation_counts(selection), VariableValues(selection.batch, variables)
    statistics = _Statistics(
        {("text", c): DocumentCounts.from_batch(selection.batch, c, counts) for c in texts}
    )
    for label, expansion in expansions.items():
        statistics["expansion", label] = Distribution.from_values(
            evaluate_argument(inputs, expansion), counts
        )
    return statistics


def _build_blocks(
    terms: list[list[FormulaFactor]],
    has_intercept: bool,
    variables: dict[str, Variable],
    profile: TableProfile,
) -> list[Block]:
    """A block for each term whose columns all have variables, and one for each missing indicator."""
    blocks, margins = [], {frozenset[str]()} if has_intercept else set()
    # A category that is a factor has a level for its missing values.
    indicated = {
        f
        for term in terms
        for f in term
        if isinstance(f, str) and isinstance(variables.get(f), CategoricalVariable)
    }
    for term in terms:
        if any(isinstance(factor, str) and factor not in variables for factor in term):
            continue
        labels = [factor if isinstance(factor, str) else factor.label for factor in term]
        # As in R, a category keeps its reference level unless the term without it is in the model too.
        factors = [
            _build_factor(
                factor, variables, include_reference_level=frozenset(labels) - {label} not in margins
            )
            for factor, label in zip(term, labels)
        ]
        margins.add(frozenset(labels))
        block = Block(":".join(labels), factors)
        match factors:
            case [OneHotFactor(column) as factor]:
                frequencies = variables[column].level_frequencies  # type: ignore[union-attr]
                block = _set_indicator_moments(
                    block, [frequencies[i] for i in factor.get_level_indices(variables)]
                )
                margins.add(frozenset())  # All its levels together span the intercept.
            case [BasisExpansion(expression=["column", column], basis="woe")]:
                indicated.add(column)  # Its missing values have a bin.
            case [BasisExpansion(basis="cut")]:
                margins.add(frozenset())
            case [BasisExpansion(expression=["column", column], basis="identity")] if isinstance(
                variable := variables[column], NumericVariable
            ):
                moments = profile.columns[column].moments["date" if variable.is_date else "number"]
                variance = (
                    moments.squared_deviations / profile.weight if moments.minimum < moments.maximum else 0
                )
                block = replace(block, means=[variable.imputation_value], sds=[math.sqrt(variance)])
            case [_, _, *_] if SparseFeatureFactor in map(type, factors):
                raise InputError(
                    f"Text cannot be part of an interaction, as it is in {quote_value(block.label)}."
                )
            case [_, _, *_] if block.count_products(variables) > MAX_LEVELS:
                raise InputError(
                    f"{quote_value(block.label)} has more than the limit of {MAX_LEVELS:,} terms."
                )
        blocks.append(block)
        for column in block.columns:
            if getattr(variables[column], "has_missing_indicator", False) and column not in indicated:
                indicated.add(column)
                blocks.append(Block(column, [BasisExpansion(f"{column}[missing]", ["missing", column])]))
                if isinstance(variable := variables[column], NumericVariable):
                    present = profile.columns[column].moments["date" if variable.is_date else "number"].weight
                    blocks[-1] = _set_indicator_moments(blocks[-1], [max(0.0, 1 - present / profile.weight)])
    if sum(block.count_products(variables) for block in blocks) > MAX_TERMS:
        raise InputError(f"The model would have more than the limit of {MAX_TERMS:,} terms.")
    return blocks


def _set_indicator_moments(block: Block, frequencies: list[float]) -> Block:
    return replace(block, means=frequencies, sds=[math.sqrt(max(0, p * (1 - p))) for p in frequencies])


def _build_factor(
    factor: FormulaFactor, variables: dict[str, Variable], include_reference_level: bool
) -> Factor:
    if isinstance(factor, BasisExpansion):
        is_full = factor.basis == "cut" and include_reference_level
        return replace(factor, column_count=len(factor.interval_names)) if is_full else factor
    match variables[factor]:
        case NumericVariable():
            return BasisExpansion(f"`{factor}`" if factor == "intercept" else factor, ["column", factor])
        case ArrayVariable(imputation_value=means):
            return BasisExpansion(factor, ["column", factor], "elements", len(means))
        case CategoricalVariable():
            return OneHotFactor(factor, include_reference_level)
    return SparseFeatureFactor(factor)


def _add_moments(encoder: Encoder, batches: BatchSource) -> Encoder:
    """The encoder with the means and standard deviations that the profile could not give."""
    pending = {
        index: replace(encoder, blocks=[block])
        for index, block in enumerate(encoder.blocks)
        if not block.means and not isinstance(encoder.variables[block.columns[0]], TextVariable)
        if block.count_products(encoder.variables)
    }
    if not pending:
        return encoder
    blocks = list(encoder.blocks)
    with np.errstate(all="ignore"):
        found = batches.map_reduce(_compute_moments, encoder.outcome, pending)
    for index, moments in found.items():
        sds = np.sqrt(moments.squared_deviations / moments.weight)
        if not np.isfinite(sds).all():
            name = pending[index].names[int(np.isfinite(sds).argmin())]
            raise InputError(
                f"{quote_value(name)} has numbers too large to compute with; rescale its columns."
            )
        sds[sds <= _CONSTANT_TOLERANCE * np.abs(moments.mean)] = 0
        blocks[index] = replace(blocks[index], means=moments.mean.tolist(), sds=sds.tolist())
    return replace(encoder, blocks=blocks)


def _compute_moments(batch: Batch, outcome: OutcomeSpec, encoders: dict[int, Encoder]) -> _Statistics:
    """One block at a time, whose terms fit in the cache."""
    batch, _, weights, *_ = outcome.select_rows(batch)
    weights, statistics = np.ones(len(batch)) if weights is None else weights, _Statistics()
    for index, encoder in encoders.items():
        with np.errstate(all="ignore"):
            design = encoder.encode(batch)
            means = design.compute_weighted_sums(weights) / weights.sum()
            statistics[index] = Moments(weights.sum(), means, design.compute_weighted_sums(weights, means))
    return statistics


def _drop_constant_terms(encoder: Encoder) -> tuple[Encoder, list[str]]:
    """The encoder without constant terms and unused variables, and the names of those terms.

    Without an intercept, only the terms that are always zero are dropped.
    """
    blocks, names = [], []
    for block in encoder.blocks:
        moments = enumerate(zip(block.means, block.sds))
        if dropped := [i for i, (mean, sd) in moments if sd == 0 and (encoder.has_intercept or mean == 0)]:
            block, product_names = replace(block, dropped=dropped), block.get_product_names(encoder.variables)
            names += [product_names[index] for index in dropped]
        if block.count_products(encoder.variables) > len(dropped):
            blocks.append(block)
    used = {column for block in blocks for column in block.columns}
    variables = {column: variable for column, variable in encoder.variables.items() if column in used}
    return replace(encoder, variables=variables, blocks=blocks), names


def _add_empty_cells(encoder: Encoder, blocks: list[Block], batches: BatchSource) -> Encoder:
    """The encoder with the empty cells of each interaction of categories among `blocks`."""
    tables = {}
    for block in blocks:
        columns = [factor.column for factor in block.factors if isinstance(factor, OneHotFactor)]
        table = EmptyCells(columns, [])
        is_used = len(columns) > 1 and all(column in encoder.variables for column in columns)
        if is_used and math.prod(table.get_shape(encoder.variables)) <= MAX_TERMS:
            tables[frozenset(columns)] = table
    if not tables:
        return encoder
    row_counts = batches.map_reduce(_count_cells, encoder, tables)
    found = [
        replace(table, cells=np.flatnonzero(row_counts[key] == 0).tolist()) for key, table in tables.items()
    ]
    return replace(encoder, empty_cell_tables=[table for table in found if table.cells])


def _count_cells(batch: Batch, encoder: Encoder, tables: dict[frozenset[str], EmptyCells]) -> _Statistics:
    inputs = VariableValues(encoder.outcome.select_rows(batch).batch, encoder.variables)
    return _Statistics({key: table.count_rows(inputs) for key, table in tables.items()})
