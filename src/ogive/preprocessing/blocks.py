"""Blocks of terms (a column, a transform or an interaction), and their encoding as arrays."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from ogive.io import MAX_TERMS, quote_value
from ogive.preprocessing.columns.text import TextVariable
from ogive.preprocessing.columns.variables import (
    COMPLEX_STEP,
    ArrayVariable,
    CategoricalVariable,
    LibsvmVariable,
    NumericVariable,
    VariableValues,
)
from ogive.preprocessing.design import CsrMatrix, UnseenLevelEncoding
from ogive.preprocessing.formula.basis_expansions import BasisExpansion
from ogive.preprocessing.formula.expressions import check_finite, evaluate_finite

Storage = Literal["dense", "sparse", "codes"]


@dataclass(frozen=True)
class OneHotFactor:
    """An indicator for each level of a categorical variable."""

    column: str
    include_reference_level: bool = False

    def get_level_indices(self, variables: Mapping[str, Any]) -> list[int]:
        """The indices of the levels that have an indicator."""
        levels, baseline = variables[self.column].levels, variables[self.column].baseline
        return [
            index for index, level in enumerate(levels) if self.include_reference_level or level != baseline
        ]


@dataclass(frozen=True)
class SparseFeatureFactor:
    """A column for each n-gram of a text, or each feature of a LIBSVM file."""

    column: str


Factor = BasisExpansion | OneHotFactor | SparseFeatureFactor


class EncodedBlock(NamedTuple):
    """A block's values in its storage format. Term indices start at the block's first term."""

    values: Any
    unseen_encodings: list[UnseenLevelEncoding]


@dataclass(frozen=True)
class Block:
    """The row-wise Kronecker product of some factors. The first factor varies fastest."""

    label: str
    factors: list[BasisExpansion | OneHotFactor | SparseFeatureFactor]
    means: list[float] = field(default_factory=list)
    """Of every product, including the dropped ones. Empty for text."""
    sds: list[float] = field(default_factory=list)
    dropped: list[int] = field(default_factory=list)
    """The products that are not terms of the model."""

    @cached_property
    def storage(self) -> Storage:
        """Numbers are dense, indicators are codes, and mixed products are sparse."""
        types = set(map(type, self.factors))
        return "dense" if types == {BasisExpansion} else "codes" if types == {OneHotFactor} else "sparse"

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The table columns that it is computed from."""
        used = [c for f in self.factors for c in (f.columns if isinstance(f, BasisExpansion) else [f.column])]
        return tuple(dict.fromkeys(used))

    def validate(self, variables: Mapping[str, Any]) -> None:
        """Raise ValueError if a loaded block is inconsistent with `variables`."""
        if not self.factors or (len(self.factors) > 1 and SparseFeatureFactor in map(type, self.factors)):
            raise ValueError("the factors of a term are not valid")
        if not all(_has_variables(factor, variables) for factor in self.factors):
            raise ValueError("a term uses a column that is not described")
        size = self.count_products(variables)
        moment_count = 0 if isinstance(variables[self.columns[0]], TextVariable) else size
        if not len(self.means) == len(self.sds) == moment_count:
            raise ValueError("the number of terms is not valid")
        if not all(0 <= product < size for product in self.dropped):
            raise ValueError("a dropped term does not exist")

    def get_factor_sizes(self, variables: Mapping[str, Any]) -> list[int]:
        """The column count of each factor."""
        sizes = []
        for factor in self.factors:
            if isinstance(factor, BasisExpansion):
                sizes.append(factor.column_count)
            elif isinstance(factor, OneHotFactor):
                sizes.append(len(variables[factor.column].levels) - (not factor.include_reference_level))
            else:
                sizes.append(variables[factor.column].feature_count)
        return sizes

    def count_products(self, variables: Mapping[str, Any]) -> int:
        """The number of products, including the dropped ones."""
        return math.prod(self.get_factor_sizes(variables))

    def get_kept_products(self, variables: Mapping[str, Any]) -> np.ndarray:
        """The indices of the products that are terms."""
        products = np.arange(self.count_products(variables))
        return np.delete(products, self.dropped) if self.dropped else products

    def get_product_names(self, variables: Mapping[str, Any]) -> list[str]:
        """The name of every product, including the dropped ones."""
        names = []
        for factor in self.factors:
            factor_names = (
                factor.names if isinstance(factor, BasisExpansion) else variables[factor.column].names
            )
            if isinstance(factor, OneHotFactor):
                factor_names = [factor_names[index] for index in factor.get_level_indices(variables)]
            names.append(factor_names)
        return names[0] if len(names) == 1 else [":".join(p[::-1]) for p in itertools.product(*names[::-1])]

    def encode(self, inputs: VariableValues) -> EncodedBlock:
        """The values of the terms, or their derivatives if `inputs` has a `derivative_column`."""
        is_derivative, first = inputs.derivative_column is not None, self.factors[0]
        match self.factors:
            case [BasisExpansion(basis="identity") as expansion] if not is_derivative:
                return EncodedBlock([evaluate_argument(inputs, expansion)], [])  # Fast path for wide tables.
        row_count, sizes = len(inputs.batch), self.get_factor_sizes(inputs.variables)
        kept = self.get_kept_products(inputs.variables)
        # The term index of each product. The extra last element maps -1 ("none") to -1.
        term_indices = np.full(math.prod(sizes) + 1, -1, dtype=np.int32)
        if not (is_derivative and (self.storage == "codes" or isinstance(first, SparseFeatureFactor))):
            term_indices[kept] = np.arange(len(kept))
        if isinstance(first, SparseFeatureFactor):
            matrix = inputs.variables[first.column].encode(inputs.batch)
            is_remapped = self.dropped or is_derivative
            return EncodedBlock(matrix.map_columns(term_indices, len(kept)) if is_remapped else matrix, [])

        strided = [(factor, math.prod(sizes[:index])) for index, factor in enumerate(self.factors)]
        numeric = _multiply_expansions(inputs, [(f, s) for f, s in strided if isinstance(f, BasisExpansion)])
        if self.storage == "dense":
            return EncodedBlock([numeric[product] for product in kept], [])
        coded = [_FactorCodes(inputs, f, stride) for f, stride in strided if isinstance(f, OneHotFactor)]
        unseen = _encode_unseen_levels(coded, numeric, term_indices)
        if len(self.factors) == 1:
            return EncodedBlock(term_indices[coded[0].offsets[coded[0].levels]].take(coded[0].codes), unseen)
        offsets = [factor.offsets[factor.levels].take(factor.codes) for factor in coded]
        cells = np.where(np.min(offsets, axis=0) < 0, -1, np.sum(offsets, axis=0))
        if self.storage == "codes":
            return EncodedBlock(term_indices[cells], unseen)
        rows, products = np.flatnonzero(cells >= 0), sorted(numeric)
        terms = term_indices[np.add.outer(cells[rows], products)].ravel()
        values = np.column_stack([numeric[product][rows] for product in products]).ravel()
        matrix = CsrMatrix.from_entries(np.repeat(rows, len(products)), terms, values, (row_count, len(kept)))
        return EncodedBlock(matrix, unseen)


def _has_variables(factor: Factor, variables: Mapping[str, Any]) -> bool:
    """Whether the columns of a factor have variables of the types that it needs."""
    if not isinstance(factor, BasisExpansion):
        expected = CategoricalVariable if isinstance(factor, OneHotFactor) else TextVariable | LibsvmVariable
        return isinstance(variables.get(factor.column), expected)
    used = [variables.get(column) for column in factor.columns]
    if isinstance(array := used[0], ArrayVariable):
        is_whole = factor.basis == "elements" and factor.column_count == len(array.imputation_value)
        return factor.expression[0] == ("column" if is_whole else "missing")
    if factor.basis in ("pspline", "woe"):
        return isinstance(used[0], NumericVariable)
    return factor.basis != "elements" and all(
        isinstance(v, NumericVariable | CategoricalVariable) for v in used
    )


def evaluate_argument(inputs: VariableValues, expansion: BasisExpansion) -> np.ndarray:
    """The values of an expansion's expression, which must be finite; for "woe", NaN where missing."""
    values = evaluate_finite(expansion.expression, inputs.evaluate_leaf, expansion.label, inputs.batch)
    if expansion.basis == "woe":
        return np.where(inputs.evaluate_leaf("missing", expansion.columns[0]), np.nan, values)
    return values


def _multiply_expansions(
    inputs: VariableValues, expansions: list[tuple[BasisExpansion, int]]
) -> dict[int, np.ndarray]:
    """The products of the columns of (expansion, stride) pairs, by their offset in the block."""
    products: dict[int, np.ndarray] = {}
    for expansion, stride in expansions:
        with np.errstate(all="ignore"):
            columns = expansion.transform(evaluate_argument(inputs, expansion))
        problem = "interval (see include.lowest, or use Inf)" if expansion.basis == "cut" else "finite value"
        message = f"{quote_value(expansion.label)} has no {problem}"
        for column in columns:
            check_finite(column, expansion.expression, inputs.evaluate_leaf, message, inputs.batch)
        factor = {index * stride: column for index, column in enumerate(columns)}
        products = (
            {a + b: x * y for a, x in products.items() for b, y in factor.items()} if products else factor
        )
    if inputs.derivative_column is None:
        return products
    return {offset: values.imag / COMPLEX_STEP for offset, values in products.items()}


class _FactorCodes:
    """The levels of a one-hot factor in a batch, and each level's offset among a block's products."""

    def __init__(self, inputs: VariableValues, factor: OneHotFactor, stride: int) -> None:
        variable = inputs.variables[factor.column]
        self.levels, self.codes = inputs.get_level_codes(factor.column)
        self.unseen_level = len(variable.levels)
        self._indices, self._frequencies = (
            factor.get_level_indices(inputs.variables),
            variable.level_frequencies,
        )
        self.offsets = np.full(self.unseen_level + 1, -1)
        self.offsets[self._indices] = stride * np.arange(len(self._indices))

    def get_mixture(self, level: int) -> tuple[np.ndarray, np.ndarray]:
        """The offsets that encode a level, and the weight of each."""
        if level == self.unseen_level:
            return self.offsets[self._indices], np.array(self._frequencies)[self._indices]
        offsets = self.offsets[level : level + 1]
        return offsets[offsets >= 0], np.ones(1)[offsets >= 0]


def _encode_unseen_levels(
    coded: list[_FactorCodes], numeric: dict[int, np.ndarray], term_indices: np.ndarray
) -> list[UnseenLevelEncoding]:
    """The values of the rows in which some factor has a level not seen in training."""
    if not any((factor.levels == factor.unseen_level).any() for factor in coded):
        return []
    levels = np.array([factor.levels.take(factor.codes) for factor in coded])
    affected = np.flatnonzero(np.any(levels == np.array([[f.unseen_level] for f in coded]), axis=0))
    affected = affected[np.lexsort(levels[:, affected])]
    encodings = []
    for rows in np.split(affected, np.flatnonzero(np.diff(levels[:, affected]).any(axis=0)) + 1):
        if not len(rows):
            continue
        offsets, frequencies = np.zeros(1, dtype=int), np.ones(1)
        for factor, level in zip(coded, levels[:, rows[0]]):
            factor_offsets, factor_frequencies = factor.get_mixture(level)
            offsets = np.add.outer(offsets, factor_offsets).ravel()
            frequencies = np.outer(frequencies, factor_frequencies).ravel()
        scales = {offset: values[rows] for offset, values in numeric.items()} or {0: np.ones(len(rows))}
        for offset, scale in scales.items():
            terms = term_indices[offsets + offset]
            encodings.append(UnseenLevelEncoding(rows, scale, terms[terms >= 0], frequencies[terms >= 0]))
    return encodings


@dataclass(frozen=True)
class EmptyCells:
    """The combinations of levels of interacting categorical columns that no training row had."""

    columns: list[str]
    cells: list[int]
    """Indices into the row-major contingency table of the columns."""

    def validate(self, variables: Mapping[str, Any]) -> None:
        """Raise ValueError if a loaded table is inconsistent with `variables`."""
        is_described = self.columns and all(_has_variables(OneHotFactor(c), variables) for c in self.columns)
        size = math.prod(self.get_shape(variables)) if is_described else 0
        if not 0 <= min(self.cells, default=0) <= max(self.cells, default=0) < size <= MAX_TERMS:
            raise ValueError("an empty cell does not exist")

    def get_shape(self, variables: Mapping[str, Any]) -> list[int]:
        """The shape of the contingency table."""
        return [len(variables[column].levels) for column in self.columns]

    def find_cells(self, inputs: VariableValues) -> np.ndarray:
        """Each row's index in the flat contingency table, or the table's size if it has an unseen level."""
        shape = self.get_shape(inputs.variables)
        levels = np.array([np.take(*inputs.get_level_codes(column)) for column in self.columns])
        cells = np.ravel_multi_index(tuple(levels), shape, mode="clip")
        return np.where(np.all(shape > levels.T, axis=1), cells, math.prod(shape))

    def count_rows(self, inputs: VariableValues) -> np.ndarray:
        """The flat contingency table of a batch. Rows with an unseen level are not counted."""
        size = math.prod(self.get_shape(inputs.variables))
        return np.bincount(self.find_cells(inputs), minlength=size)[:size]

    def find_rows(self, inputs: VariableValues) -> np.ndarray:
        """The indices of the rows in an empty cell, which are added to `inputs.unseen_counts`."""
        cells = self.find_cells(inputs)
        rows = np.flatnonzero(np.isin(cells, self.cells))
        distinct, counts = np.unique(cells[rows], return_counts=True)
        for name, count in zip(self.get_names(inputs.variables, distinct.tolist()), counts.tolist()):
            inputs.unseen_counts["cell", ":".join(self.columns), name] = count
        return rows

    def get_names(self, variables: Mapping[str, Any], cells: list[int]) -> list[str]:
        """Names such as `site[west]:arm[new]`."""
        indices = np.unravel_index(np.array(cells, dtype=int), self.get_shape(variables))
        names = [np.array(variables[c].names, dtype=object)[index] for c, index in zip(self.columns, indices)]
        return [":".join(cell) for cell in zip(*names)]
