"""The rows of the odds-ratio table: their labels, and their counts of events and observations."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ogive.errors import InputError
from ogive.io import Batch, format_value, quote_value
from ogive.model import Model
from ogive.model.wald import find_predictor
from ogive.preprocessing import BasisExpansion, Block, Encoder, NumericVariable, OneHotFactor

_SLOPE_BASES = ("identity", "elements", "center", "scale")


class Section(NamedTuple):
    """The blocks that use one column, or one set of interacting columns."""

    label: str
    blocks: list[Block]

    @property
    def is_interaction(self) -> bool:
        """Whether its terms are products."""
        return any(len(block.factors) > 1 for block in self.blocks)


@dataclass(frozen=True)
class Row:
    """A row before its estimates are added."""

    term: str
    level: str | None
    counts: np.ndarray | None
    """The number of observations of each class."""
    is_reference: bool = False
    has_odds_ratio: bool = True
    increment: float = 1.0


def list_sections(encoder: Encoder) -> list[Section]:
    """Return the sections in the user's order, under the labels that `column_tests` gives them."""
    sections: dict[frozenset[str], Section] = {}
    for block, _, _ in encoder.layouts:
        label = block.columns[0] if len(block.columns) == 1 else block.label
        sections.setdefault(frozenset(block.columns), Section(label, [])).blocks.append(block)
    return list(sections.values())


def resolve_increments(encoder: Encoder, per: Mapping[str, float]) -> dict[str, float]:
    """Return `per` under the model's column names, after checking that each has a constant odds ratio."""
    if not isinstance(per, Mapping):
        raise InputError('per must map each column to an increment, as in {"age": 10}.')
    increments: dict[str, float] = {}
    for name, increment in per.items():
        column = find_predictor(encoder, name)
        if not (isinstance(increment, Real) and 0 < float(increment) < math.inf):
            raise InputError(f"per must be a positive number for {quote_value(column)}, not {increment!r}.")
        factors = [
            f for layout in encoder.layouts for f in layout.block.factors if not _is_missing_indicator(f)
        ]
        used = [f for f in factors if column in (f.columns if isinstance(f, BasisExpansion) else [f.column])]
        if not all(_get_slope_column(factor) for factor in used):
            raise InputError(f"per cannot name {quote_value(column)}, which is not a plain numeric term.")
        increments[column] = float(increment)
    return increments


def describe_condition(encoder: Encoder, section: Section) -> str | None:
    """Return the values of the interacting columns at which a section's odds ratios hold."""
    columns, conditions = set(section.blocks[0].columns), {}
    for block, _, _ in encoder.layouts:
        for factor in block.factors if len(block.factors) > 1 and columns < set(block.columns) else ():
            name = factor.label if isinstance(factor, BasisExpansion) else factor.column
            if not columns & set(factor.columns if isinstance(factor, BasisExpansion) else [name]):
                conditions[name] = encoder.reference_levels.get(name, 0)
    return ", ".join(f"{name} = {value}" for name, value in conditions.items()) or None


class RowBuilder:
    """Lists the rows of each section, and counts the observations of the fit in them."""

    def __init__(self, model: Model, batch: Batch, increments: dict[str, float]) -> None:
        self.encoder, self.increments = model.encoder, increments
        examples = replace(model.encoder, blocks=[]).encode_examples(batch)
        self.batch = batch.take(examples.row_indices)
        # Papers count the sample, and not the population that sampling weights represent.
        is_weighted = examples.weights is not None and model.encoder.outcome.frequency
        self.class_counts = model.family.expand_targets(examples.y).T * (
            examples.weights if is_weighted else 1
        )
        self.totals = self.class_counts.sum(axis=1)

    def list_rows(self, section: Section) -> Iterator[Row]:
        """Yield a row for each level or slope. A curve has one row, without an odds ratio."""
        indicators = [block for block in section.blocks if _is_missing_indicator(block.factors[0])]
        blocks = [block for block in section.blocks if block not in indicators]
        if self._is_curve(section, blocks):
            totals = None if section.is_interaction else self.totals
            yield Row(blocks[0].label, "non-linear", totals, has_odds_ratio=False)
        else:
            for block in blocks:
                yield from sorted(self._list_block_rows(section, block), key=lambda row: not row.is_reference)
        for block in indicators:
            yield Row(
                block.get_product_names(self.encoder.variables)[0], "missing", self._sum_terms(block)[0]
            )

    def _is_curve(self, section: Section, blocks: list[Block]) -> bool:
        """Whether no term can change while the others stay constant."""
        bases = {f.basis for block in blocks for f in block.factors if isinstance(f, BasisExpansion)}
        is_numeric = isinstance(self.encoder.variables.get(section.label), NumericVariable)
        is_polynomial = is_numeric and len(blocks) > 1 and self.encoder.is_differentiable(section.label)
        return is_polynomial or not bases <= {*_SLOPE_BASES, "cut"}

    def _list_block_rows(self, section: Section, block: Block) -> Iterator[Row]:
        variables, first = self.encoder.variables, block.factors[0]
        names = block.get_product_names(variables)
        increment = math.prod(self.increments.get(_get_slope_column(f) or "", 1.0) for f in block.factors)
        per = "" if increment == 1 else f"per {format_value(increment)}"
        if len(block.factors) > 1:
            yield from (Row(name, f"{name} {per}".strip(), None, increment=increment) for name in names)
        elif full_factor := _add_reference_level(first):
            if full_factor == first:
                raise InputError(f"Without an intercept, {quote_value(block.label)} has no reference level.")
            full_block = Block(block.label, [full_factor], [0.0] * (len(names) + 1))
            prefix = first.label if isinstance(first, BasisExpansion) else first.column
            for name, counts in zip(full_block.get_product_names(variables), self._sum_terms(full_block)):
                yield Row(name, name[len(prefix) + 1 : -1], counts, is_reference=name not in names)
        elif len(names) == 1 and not per and self._is_binary(block):
            counts = self._sum_terms(block)[0]
            prefix = "" if names[0] == section.label else f"{names[0]} = "
            yield Row(f"{names[0]}[0]", f"{prefix}0", self.totals - counts, is_reference=True)
            yield Row(names[0], f"{prefix}1", counts)
        else:
            for name in names:
                level = per or (None if name == section.label else name)
                yield Row(name, level, self.totals, increment=increment)

    def _encode_block(self, block: Block) -> Any:
        return replace(self.encoder, blocks=[replace(block, dropped=[])]).encode(self.batch)

    def _sum_terms(self, block: Block) -> np.ndarray:
        """Return the sum of each term (rows) over the observations of each class (columns)."""
        design = self._encode_block(block)
        return np.column_stack([design.compute_weighted_sums(counts) for counts in self.class_counts])

    def _is_binary(self, block: Block) -> bool:
        return bool(np.isin(self._encode_block(block).toarray(), (0, 1)).all())


def _add_reference_level(factor: Any) -> Any:
    """Return a category or a `cut` with a term for every level, and None for any other factor."""
    if isinstance(factor, OneHotFactor):
        return replace(factor, include_reference_level=True)
    is_cut = isinstance(factor, BasisExpansion) and factor.basis == "cut"
    return replace(factor, column_count=len(factor.interval_names)) if is_cut else None


def _is_missing_indicator(factor: Any) -> bool:
    return isinstance(factor, BasisExpansion) and factor.expression[0] == "missing"


def _get_slope_column(factor: Any) -> str | None:
    """Return the column of a factor whose coefficient is a slope in the column's own units."""
    is_slope = isinstance(factor, BasisExpansion) and factor.is_linear and factor.basis != "scale"
    return factor.columns[0] if is_slope else None
