"""The fitted mapping from a table's rows to the terms of a model. It is plain data."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from ogive.errors import InputError
from ogive.io import (
    MAX_TERMS,
    Batch,
    ReadOptions,
    SourceFormat,
    Table,
    quote_value,
)
from ogive.parallel import map_columns
from ogive.preprocessing.blocks import Block, EmptyCells, OneHotFactor, SparseFeatureFactor
from ogive.preprocessing.columns.text import TextVariable
from ogive.preprocessing.columns.variables import (
    ArrayVariable,
    CategoricalVariable,
    LibsvmVariable,
    NumericVariable,
    VariableValues,
)
from ogive.preprocessing.design import Design
from ogive.preprocessing.formula.basis_expansions import BasisExpansion
from ogive.preprocessing.formula.expressions import COMPARISONS, get_columns, walk_expression
from ogive.preprocessing.groups import GroupVariable, encode_groups, find_scorable_rows
from ogive.preprocessing.outcome import OutcomeSpec
from ogive.preprocessing.scoring_columns import select_scoring_columns

TermKind = Literal["number", "level", "missing", "word"]


class Term(NamedTuple):
    """One column of the design matrix."""

    name: str
    group: str
    """The label of its block, which the levels of a category share."""
    columns: tuple[str, ...]
    kind: TermKind
    mean: float
    """In training. It is 0 for a word, so that its effect is measured from its absence."""
    sd: float
    is_basis: bool


class Examples(NamedTuple):
    """The encoded rows of a batch that a model can be fitted or evaluated on."""

    design: Design
    y: np.ndarray
    """The proportion of the positive class, or the class index among three or more."""
    weights: np.ndarray | None
    tags: dict[str, np.ndarray]
    """In training, each row's hashed group under each tag of `OutcomeSpec.group_columns`."""
    row_indices: np.ndarray
    """Their indices in the batch."""


class BlockLayout(NamedTuple):
    """A block that has terms, the products that they are, and their columns in the design matrix."""

    block: Block
    kept: np.ndarray
    span: slice


@dataclass(frozen=True)
class Encoder:
    """Encodes batches as design matrices. Term indices are matrix columns, without the intercept."""

    outcome: OutcomeSpec
    variables: dict[
        str, NumericVariable | ArrayVariable | CategoricalVariable | TextVariable | LibsvmVariable
    ]
    blocks: list[Block]
    """In the order of the formula, or of the table's columns."""
    source_format: SourceFormat
    has_intercept: bool = True
    empty_cell_tables: list[EmptyCells] = field(default_factory=list)
    group_variables: list[GroupVariable] = field(default_factory=list)
    """One for each of the outcome's grouping factors, but none for the strata of a fitted model."""

    def check_loaded(self) -> None:
        """Raise ValueError if the fields are inconsistent."""
        if any(column != variable.column for column, variable in self.variables.items()):
            raise ValueError("a variable is stored under another column's name")
        for block in self.blocks:
            block.validate(self.variables)
        for table in self.empty_cell_tables:
            table.validate(self.variables)
        if [variable.columns for variable in self.group_variables] != (
            [] if self.outcome.grouping == "strata" else self.outcome.grouping_factors
        ):
            raise ValueError("the group effects do not match the grouping columns")
        if sum(block.count_products(self.variables) for block in self.blocks) > MAX_TERMS:
            raise ValueError("the number of terms is not valid")

    @cached_property
    def layouts(self) -> list[BlockLayout]:
        """The blocks that have terms, in the user's order."""
        kept = [block.get_kept_products(self.variables) for block in self.blocks]
        ranks = [("dense", "sparse", "codes").index(block.storage) for block in self.blocks]
        spans, start = {}, 0
        for index in sorted(range(len(kept)), key=ranks.__getitem__):
            spans[index] = slice(start, start := start + len(kept[index]))
        return [BlockLayout(block, kept[i], spans[i]) for i, block in enumerate(self.blocks) if len(kept[i])]

    @cached_property
    def _matrix_layouts(self) -> list[BlockLayout]:
        """The blocks that have terms, in the order of the matrix."""
        return sorted(self.layouts, key=lambda layout: layout.span.start)

    def _get_kind(self, block: Block) -> TermKind:
        match block.factors:
            case [SparseFeatureFactor(column)]:
                return "word" if isinstance(self.variables[column], TextVariable) else "number"
            case [BasisExpansion(expression=["missing", _])]:
                return "missing"
        is_categorical = all(
            isinstance(f, OneHotFactor) or getattr(f, "basis", "") == "cut" for f in block.factors
        )
        return "level" if is_categorical else "number"

    def _repeat_by_block(self, values: list[Any], dtype: Any) -> np.ndarray:
        return np.repeat(np.array(values, dtype), [len(layout.kept) for layout in self._matrix_layouts] or 0)

    @cached_property
    def terms(self) -> list[Term]:
        """Every term."""
        terms = []
        for block, kept, span in self._matrix_layouts:
            sds = np.array(block.sds)[kept].tolist() if block.sds else [1.0] * len(kept)
            is_basis = bool(self.is_basis[span.start])
            for name, kind, mean, sd in zip(
                self.names[span], self.kinds[span].tolist(), self.means[span].tolist(), sds
            ):
                terms.append(Term(name, block.label, block.columns, kind, mean, sd, is_basis))
        return terms

    @cached_property
    def names(self) -> list[str]:
        """The name of every term."""
        names = []
        for block, kept, _ in self._matrix_layouts:
            product_names = block.get_product_names(self.variables)
            names += [product_names[index] for index in kept] if block.dropped else product_names
        return names

    @cached_property
    def kinds(self) -> np.ndarray:
        """The `TermKind` of every term. The missing level of a category has the kind "missing"."""
        kinds = self._repeat_by_block([self._get_kind(layout.block) for layout in self._matrix_layouts], "U7")
        for block, kept, span in self._matrix_layouts:
            match block.factors:
                case [OneHotFactor(column) as factor]:
                    levels = self.variables[column].levels  # type: ignore[union-attr]
                    is_missing = np.array([not levels[i] for i in factor.get_level_indices(self.variables)])
                    kinds[span][is_missing[kept]] = "missing"
        return kinds

    @cached_property
    def is_basis(self) -> np.ndarray:
        """Which terms have no odds ratio: splines, orthogonal polynomials and weights of evidence."""
        bases = [{getattr(f, "basis", "") for f in layout.block.factors} for layout in self._matrix_layouts]
        return self._repeat_by_block(
            [bool(used & {"poly", "bs", "ns", "rcs", "pspline", "woe"}) for used in bases], bool
        )

    @cached_property
    def means(self) -> np.ndarray:
        """The training mean of every term, but 0 for words."""
        means = [np.array(b.means)[k] if b.means else np.zeros(len(k)) for b, k, _ in self._matrix_layouts]
        return np.concatenate([np.zeros(0), *means])

    @cached_property
    def scales(self) -> np.ndarray:
        """What a penalty divides each term by: the standard deviation of a number, and otherwise 1."""
        scales = np.ones(len(self.means))
        for block, kept, span in self.layouts:
            if self._get_kind(block) == "number":
                scales[span] = np.array(block.sds)[kept]
        return np.where(scales > 0, scales, 1.0)

    @cached_property
    def order(self) -> np.ndarray:
        """The term indices in the user's order."""
        return np.concatenate([np.arange(0), *(np.arange(s.start, s.stop) for _, _, s in self.layouts)])

    @cached_property
    def groups(self) -> dict[str, np.ndarray]:
        """The term indices of each column, transform or interaction, in the user's order."""
        groups: dict[str, np.ndarray] = {}
        for block, _, span in self.layouts:
            terms = np.arange(span.start, span.stop)
            groups[block.label] = np.append(groups[block.label], terms) if block.label in groups else terms
        return groups

    @property
    def reference_levels(self) -> dict[str, str]:
        """The reference level of each categorical column or `cut` that has one."""
        levels = {}
        for factor in (factor for layout in self.layouts for factor in layout.block.factors):
            if isinstance(factor, OneHotFactor) and not factor.include_reference_level:
                levels[factor.column] = self.variables[factor.column].baseline  # type: ignore[union-attr]
            elif isinstance(factor, BasisExpansion) and factor.has_reference_interval:
                levels[factor.label] = factor.interval_names[0]
        return levels

    @property
    def empty_cells(self) -> list[str]:
        """The combinations of interacting levels that no training row had, such as `site[west]:arm[new]`."""
        return [
            name for table in self.empty_cell_tables for name in table.get_names(self.variables, table.cells)
        ]

    def is_differentiable(self, column: str) -> bool:
        """Whether a numeric column enters no term through a step function: a comparison, `cut` or bins."""
        steps = []
        for factor in (factor for layout in self.layouts for factor in layout.block.factors):
            if isinstance(factor, BasisExpansion):
                steps += [node for node in walk_expression(factor.expression) if node[0] in COMPARISONS]
                steps += [factor.expression] if factor.basis in ("cut", "woe") else []
        return not any(column in get_columns(step) for step in steps)

    @property
    def offset(self) -> str | None:
        """The column or expression that is added to the linear predictor."""
        return self.outcome.offset

    @cached_property
    def columns(self) -> list[str]:
        """The columns that a table needs for its rows to be scored."""
        used = [column for layout in self.layouts for column in layout.block.columns]
        return list(dict.fromkeys([*used, *self.outcome.offset_columns, *self.outcome.grouping_columns]))

    def find_expansions(self, basis: str) -> dict[str, tuple[BasisExpansion, np.ndarray]]:
        """By column, each main effect of an untransformed column in `basis`, and the indices of its terms."""
        found = {}
        for block, _, span in self.layouts:
            match block.factors:
                case [BasisExpansion(expression=["column", column]) as factor] if factor.basis == basis:
                    found[column] = factor, np.arange(span.start, span.stop)
        return found

    @property
    def has_text(self) -> bool:
        """Whether some terms are words."""
        return any(isinstance(variable, TextVariable) for variable in self.variables.values())

    def drop_terms(self, terms: Iterable[int]) -> Encoder:
        """This encoder without some terms. The others keep their order."""
        is_dropped = np.zeros(len(self.means), dtype=bool)
        is_dropped[list(terms)] = True
        blocks = [
            replace(block, dropped=sorted(block.dropped + kept[is_dropped[span]].tolist()))
            for block, kept, span in self.layouts
        ]
        return replace(self, blocks=blocks)

    def open_table(
        self,
        data: Any,
        read_options: ReadOptions | None = None,
        keep: Sequence[str] = (),
        outcome: bool = False,
        optional: Sequence[str | None] = (),
    ) -> Table:
        """Open a table to be scored, with the column names and types of training.

        The columns in `keep` arrive unparsed in each batch's `passthrough_columns`. With `outcome` the target
        is read too, and those of the weights, the clusters and the required columns that the table has.
        The columns in `optional` are read if the table has them, as numbers unless they have another role.
        """
        table = Table(data, read_options or ReadOptions(), self.source_format)
        select_scoring_columns(table, self, keep, outcome, optional)
        return table

    def iter_batches(self, table: Table) -> Iterable[Batch]:
        """The batches in which to score `table`. There is only one if rows are scored within strata."""
        return [table.read()] if self.outcome.grouping == "strata" else table.iter_batches()

    def encode_examples(self, batch: Batch, training: bool = True) -> Examples:
        """Encode the rows that have a target and a positive weight.

        `training` also drops incomplete rows; otherwise the rows in an empty interaction cell are dropped.
        """
        outcome, present = self.outcome, set(batch.columns)
        batch, row_indices, weights, *_ = outcome.restrict_to(present).select_rows(batch, training)
        if (is_scorable := find_scorable_rows(outcome, self.group_variables, batch, training)) is not None:
            batch, row_indices = batch.take(is_scorable), row_indices[is_scorable]
            weights = None if weights is None else weights[is_scorable]
        tags = {
            tag: outcome.hash_clusters(batch, column)
            for tag, column in outcome.group_columns.items()
            if training and column in present
        }
        design, y = self.encode(batch), outcome.encode_target(batch)
        if design.has_empty_cell and not training:
            rows = np.delete(np.arange(len(batch)), design.inestimable_rows)
            examples = self.encode_examples(batch.take(rows), training)
            examples.design.unseen_counts = design.unseen_counts
            return examples._replace(row_indices=row_indices[rows][examples.row_indices])
        if design.groups:
            design.groups = design.groups.condition_on(y)
        else:
            tags |= {variable.tag: variable.encode(batch) for variable in self.group_variables}
        return Examples(design, y, weights, tags, row_indices)

    def encode(
        self, batch: Batch, fixed: Mapping[str, Any] | None = None, previous: Design | None = None
    ) -> Design:
        """The terms of every row. `fixed` sets some columns to one level or number in every row.

        `previous` is a design of the same batch, which is overwritten: only the blocks whose columns are
        fixed differently are encoded again, and only they add to `unseen_counts`.
        """
        inputs, columns = VariableValues(batch, self.variables, fixed or {}), None
        if previous and not previous.unseen_encodings:
            columns = {column for column, _ in inputs.fixed.items() ^ previous.fixed.items()}
        design = self._build_design(inputs, previous or self._allocate_design(len(batch)), columns)
        design.offset, design.intercept = self.outcome.compute_offset(batch), self.has_intercept
        design.groups = encode_groups(self.outcome, self.group_variables, batch, design.unseen_counts)
        for table in self.empty_cell_tables:
            if set(table.columns).issubset(self.columns):
                design.inestimable_rows = np.union1d(design.inestimable_rows, table.find_rows(inputs))
        return design

    def encode_derivative(self, batch: Batch, column: str, fixed: Mapping[str, Any] | None = None) -> Design:
        """The derivative of every term with respect to a numeric column. `fixed` is as in `encode`."""
        if not isinstance(self.variables.get(column), NumericVariable):
            raise InputError(f"{quote_value(column)} is not a numeric column of the model.")
        inputs = VariableValues(batch, self.variables, fixed or {}, column)
        design = self._build_design(inputs, self._allocate_design(len(batch)), {column})
        return replace(design, intercept=False)

    def _allocate_design(self, row_count: int) -> Design:
        """A design whose terms are all zero."""
        sizes: dict[str, list[int]] = {"dense": [], "sparse": [], "codes": []}
        for block, kept, _ in self._matrix_layouts:
            sizes[block.storage].append(len(kept))
        return Design.from_zeros(row_count, sum(sizes["dense"]), sizes["sparse"], sizes["codes"])

    def _build_design(self, inputs: VariableValues, base: Design, columns: set[str] | None) -> Design:
        """Write the blocks that use any of `columns`, or with None all blocks, into the arrays of `base`."""
        design = Design(
            base.row_count, base.dense, base.sparse_blocks, base.codes, base.level_counts, inputs.fixed
        )

        def list_layouts(storage: str) -> list[tuple[int, BlockLayout]]:
            layouts = enumerate(layout for layout in self._matrix_layouts if layout.block.storage == storage)
            return [
                (i, layout) for i, layout in layouts if columns is None or columns & {*layout.block.columns}
            ]

        def fill_dense_columns(item: tuple[int, BlockLayout]) -> Counter:
            own_inputs = replace(inputs, unseen_counts=Counter())  # Notes keep their order on any thread.
            for index, column in enumerate(item[1].block.encode(own_inputs)[0], item[1].span.start):
                design.dense[:, index] = column  # type: ignore[index]
            return own_inputs.unseen_counts

        for counts in filter(None, map_columns(fill_dense_columns, list_layouts("dense"), base.row_count)):
            inputs.unseen_counts |= counts
        for index, (block, _, span) in list_layouts("sparse") + list_layouts("codes"):
            values, unseen = block.encode(inputs)
            design.unseen_encodings += [item._replace(terms=item.terms + span.start) for item in unseen]
            if block.storage == "codes":
                design.codes[:, index] = values  # type: ignore[index]
            else:
                design.sparse_blocks[index] = values
        design.unseen_counts = inputs.unseen_counts
        return design
