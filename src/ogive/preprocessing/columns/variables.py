"""The fitted description of each predictor column, and its values in a batch."""

import itertools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from ogive.encoders import CategoricalEncoder
from ogive.errors import InputError
from ogive.io import (
    Batch,
    format_suggestion,
    format_value,
    get_finite_floats,
    get_label_codes,
    normalize_label,
    quote_value,
)
from ogive.preprocessing.columns.levels import BOOLEAN_SPELLINGS, SpellingEncoder, is_missing_label
from ogive.preprocessing.columns.text import TextVariable
from ogive.preprocessing.design import CsrMatrix, UnseenCounts

COMPLEX_STEP = 1e-100
"""The imaginary step of complex-step differentiation, which has no cancellation error."""
LIBSVM_DTYPE = pl.List(pl.Struct({"index": pl.UInt32, "value": pl.Float64}))
_MAX_REPORTED_LEVELS = 20  # For each batch, so that the counts of many batches stay small.


@dataclass(frozen=True)
class NumericVariable:
    """A column of numbers, or of dates in days since 1970."""

    column: str
    imputation_value: float
    """The training mean, which replaces a missing value."""
    minimum: float
    maximum: float
    is_date: bool = False
    has_missing_indicator: bool = False

    @property
    def plausible_range(self) -> tuple[float, float]:
        """The training range, extended by its width on each side. Scoring warns of values outside it."""
        width = self.maximum - self.minimum
        return self.minimum - width, self.maximum + width

    def format_value(self, value: float) -> str:
        """A value of the column, as a number or a date."""
        if self.is_date:
            return str(np.datetime_as_string(np.datetime64(round(value * 86_400e3), "ms"), unit="auto"))
        return f"{value:.15g}"

    def name_intervals(self, breaks: list[float]) -> list[str]:
        """The names of the right-closed intervals around interior `breaks`, such as `(25,40]`."""
        ends = ["-Inf", *map(self.format_value, breaks), "Inf"]
        return [f"({low},{high}]" for low, high in itertools.pairwise(ends)]

    def read_values(self, batch: Batch) -> np.ndarray:
        """The column as float64, with NaN where it is missing. A 0/1 column also accepts true and false."""
        if {self.minimum, self.maximum} == {0, 1} and not batch.get_dtype(self.column).is_numeric():
            labels = get_label_codes(batch, self.column)
            booleans = [BOOLEAN_SPELLINGS.get(normalize_label(x), np.nan) for x in labels.format_values()]
            values = np.array(booleans, dtype=float)[labels.codes]
            values[np.isnan(values)] = get_finite_floats(batch.take(np.isnan(values)), self.column)
            return values
        return get_finite_floats(batch, self.column, self.is_date)


@dataclass(frozen=True)
class ArrayVariable:
    """A column of fixed-length numeric arrays. A row with any missing element is missing."""

    column: str
    imputation_value: list[float]
    has_missing_indicator: bool = False

    def read_values(self, batch: Batch) -> np.ndarray:
        """The column as a float64 matrix, with NaN where it is missing."""
        return read_array_column(batch, self.column, len(self.imputation_value))


def read_array_column(batch: Batch, column: str, size: int) -> np.ndarray:
    """An array column as a matrix of `size` columns, with NaN for missing rows and elements."""
    cells, matrix = batch.get_column(column), np.full((len(batch), size), np.nan)
    if cells.null_count() < len(cells):
        if cells.dtype != pl.Array(pl.Float64, size):
            raise InputError(f"Column {quote_value(column)} must hold arrays of {size:,} numbers.")
        matrix[cells.is_not_null().to_numpy()] = cells.drop_nulls().to_numpy()
    if (is_infinite := np.isinf(matrix).any(axis=1)).any():
        location = batch.format_row_location(int(is_infinite.argmax()))
        raise InputError(f"Column {quote_value(column)} has an infinite element in {location}.")
    return matrix


@dataclass(frozen=True)
class CategoricalVariable(CategoricalEncoder):
    """A column of labels, which are matched to its levels whatever their spelling."""

    levels: list[str]
    baseline: str
    missing_aliases: dict[str, str] = field(default_factory=dict)
    """The level of each missing-value marker, in lower case, that is not a level itself."""
    pooled_labels: dict[str, str] = field(default_factory=dict)
    """The level of each label that min_level_count or bins merged with others."""

    def check_loaded(self) -> None:
        """Raise ValueError if the fields are inconsistent."""
        levels = set(self.levels)
        is_valid = len(levels) == len(self.levels) == len(self.level_frequencies)
        is_valid = is_valid and levels >= {self.baseline, *self.pooled_labels.values()}
        if not (is_valid and levels | self.pooled_labels.keys() >= set(self.missing_aliases.values())):
            raise ValueError("the levels of a categorical variable are not valid")

    @cached_property
    def label_encoder(self) -> SpellingEncoder:
        """Maps labels to indices into `levels`."""
        return SpellingEncoder(self.levels, self.missing_aliases, self.pooled_labels)

    @property
    def has_missing_indicator(self) -> bool:
        """Whether missing values have a level."""
        return "" in self.levels

    def find_level(self, label: Any) -> int:
        """The index of a level that the user names; an error suggests the nearest."""
        index = int(self.label_encoder.encode([format_value(label)])[0])
        if index == len(self.levels):
            suggestion = format_suggestion(str(label), self.levels)
            raise InputError(f"{quote_value(self.column)} has no level {quote_value(label)}; {suggestion}")
        return index


@dataclass(frozen=True)
class LibsvmVariable:
    """The numbered features of a LIBSVM file. Features not seen in training are ignored."""

    column: str
    indices: list[int]

    def check_loaded(self) -> None:
        """Raise ValueError if the fields are inconsistent."""
        if not self.indices or not all(a < b for a, b in zip([-1, *self.indices], [*self.indices, 2**32])):
            raise ValueError("the feature indices are not increasing")

    @property
    def feature_count(self) -> int:
        """The number of terms."""
        return len(self.indices)

    @property
    def names(self) -> list[str]:
        """The term name of each feature."""
        return [f"feature_{index}" for index in self.indices]

    def encode(self, batch: Batch) -> CsrMatrix:
        """The features of each row. The values of a repeated index are summed."""
        rows, indices, values = get_libsvm_entries(batch.get_column(self.column))
        known, count = np.array(self.indices), self.feature_count
        terms = np.minimum(np.searchsorted(known, indices), count - 1)
        is_known = known[terms] == indices
        keys, values = rows[is_known] * count + terms[is_known], values[is_known]
        if np.any(np.diff(keys) <= 0):
            keys, groups = np.unique(keys, return_inverse=True)
            values = np.bincount(groups, values)
        return CsrMatrix.from_entries(keys // count, keys % count, values, (len(batch), count))


def get_libsvm_entries(column: pl.Series) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, index and value of every entry in a column of LIBSVM features."""
    if len(column) and column.dtype != LIBSVM_DTYPE:
        raise InputError("This model was fitted on a LIBSVM file, and scores only such files.")
    column = column.cast(LIBSVM_DTYPE) if len(column) else pl.Series([], dtype=LIBSVM_DTYPE)
    entries = column.explode(empty_as_null=False, keep_nulls=False).struct
    rows = np.repeat(np.arange(len(column)), column.list.len().fill_null(0).to_numpy())
    return rows, entries.field("index").to_numpy(), entries.field("value").to_numpy()


Variable = NumericVariable | ArrayVariable | CategoricalVariable | TextVariable | LibsvmVariable


@dataclass
class VariableValues:
    """The imputed values of the variables in one batch."""

    batch: Batch
    variables: Mapping[str, Any]
    fixed: Mapping[str, Any] = field(default_factory=dict)
    """The columns that are set to one value in every row."""
    derivative_column: str | None = None
    """The column that gets the complex step."""
    unseen_counts: UnseenCounts = field(default_factory=Counter)

    def evaluate_leaf(self, operator: str, column: str, *labels: str) -> np.ndarray:
        """The value of a "column", "missing" or "level" leaf of an expression."""
        variable = self.variables[column]
        if isinstance(variable, CategoricalVariable):
            # A boolean column is a category, which arithmetic sees as the indicator of true.
            return self._indicate_levels(variable, ("",) if operator == "missing" else labels or ("true",))
        if column in self.fixed:
            values = np.full(len(self.batch), self.fixed[column], dtype=float)
        else:
            values = variable.read_values(self.batch)
        minimum = values.min(initial=np.inf)  # It is NaN if any value is missing.
        if operator == "missing" or np.isnan(minimum):
            is_missing = np.isnan(values) if values.ndim == 1 else np.isnan(values).any(axis=1)
            if operator == "missing":
                return is_missing.astype(float)
            values = values.copy()
            values[is_missing] = variable.imputation_value
            minimum = values.min()
            if not variable.has_missing_indicator:
                self.unseen_counts["missing", column, ""] = int(is_missing.sum())
        if isinstance(variable, NumericVariable) and column not in self.fixed:
            self._count_outliers(variable, values, minimum)
        return values + COMPLEX_STEP * 1j if column == self.derivative_column else values

    def _count_outliers(self, variable: NumericVariable, values: np.ndarray, minimum: float) -> None:
        low, high = variable.plausible_range
        if minimum < low or values.max(initial=low) > high:
            label = " to ".join(map(variable.format_value, (variable.minimum, variable.maximum)))
            self.unseen_counts["range", variable.column, label] = int(
                ((values < low) | (values > high)).sum()
            )

    def _indicate_levels(self, variable: CategoricalVariable, labels: tuple[str, ...]) -> np.ndarray:
        """1 in the rows that have one of `labels`. Missing values get the training mean."""
        indicator = np.zeros(len(variable.levels) + 1)
        indicator[[variable.find_level(label) for label in labels]] = 1
        spellings, levels, codes = self._match_levels(variable)
        values = indicator[levels]
        is_missing = (levels == len(variable.levels)) & np.array(list(map(is_missing_label, spellings)), bool)
        if row_count := int(is_missing[codes].sum()):
            values[is_missing] = indicator[:-1] @ variable.level_frequencies
            self.unseen_counts["missing", variable.column, ""] = row_count
        return values[codes]

    def _match_levels(self, variable: CategoricalVariable) -> tuple[list[str], np.ndarray, np.ndarray]:
        if variable.column in self.fixed:
            level = variable.find_level(self.fixed[variable.column])
            return [variable.levels[level]], np.array([level]), np.zeros(len(self.batch), dtype=np.uint8)
        labels = get_label_codes(self.batch, variable.column)
        spellings = labels.format_values()
        return spellings, variable.label_encoder.encode(spellings), labels.codes

    def get_level_codes(self, column: str) -> tuple[np.ndarray, np.ndarray]:
        """The level index of each distinct value (the level count if unseen), and each row's value index."""
        variable = self.variables[column]
        spellings, levels, codes = self._match_levels(variable)
        if len(unseen := np.flatnonzero(levels == len(variable.levels))):
            row_counts = np.bincount(codes, minlength=len(levels))
            counts: UnseenCounts = Counter()
            for rank, index in enumerate(
                sorted(unseen[row_counts[unseen] > 0], key=lambda i: -row_counts[i])
            ):
                label = spellings[index] if rank < _MAX_REPORTED_LEVELS else "..."
                key = ("missing", column, "") if is_missing_label(label) else ("level", column, label)
                counts[key] += int(row_counts[index])
            self.unseen_counts |= counts
        return levels, codes
