"""One pass over a table that collects statistics of each column. The profiles of batches add up."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ogive.io import (
    MAX_LEVELS,
    ZERO_PADDED_PATTERN,
    Batch,
    cast_to_days,
    cast_to_floats,
    clean_text,
    format_value,
    get_floats,
    get_label_codes,
    is_missing_number,
)
from ogive.preprocessing.columns.levels import has_na_level, is_missing_label
from ogive.preprocessing.columns.ngrams import UNSPACED_SCRIPTS
from ogive.preprocessing.columns.variables import LIBSVM_DTYPE, get_libsvm_entries, read_array_column

_BLOCK_ROW_COUNT = 1 << 16  # Values whose moments are computed at a time, within the CPU cache.
_NO_VALUES = pl.DataFrame(schema={"value": pl.String, "weight": pl.Float64, "count": pl.Float64})
IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key)$|^id[\W_]|^(row[\W_]?(names?|number|num|no|id)?|obs|index|idx"
    r"|unnamed: \d+|(s|sl|sr|lfd)?[\W_]*n[or]\.?|#|n[°º]|№( п/п)?|номер|stt|serial|case|行[号號]|連番|순번"
    r"|(customer|client|user|order|record|account|patient)[\W_]?(id|no|number))$)"
    r"|[^A-Z](Id|ID)$|([序编編学學工][号號]|番号|번호)$"
)
_POSTCODE_NAME = re.compile(
    r"(?i)((billing|shipping|home|customer)[\W_]?)?(zip([\W_]?code)?|post(al)?[\W_]?code|plz|postleitzahl)"
)
_SENTINEL = re.compile(r"-9|-?(9{2,}[78]?|8{3,}|7{3,})(\.9+)?")


@dataclass(frozen=True)
class Moments:
    """The weighted mean and the weighted sum of squared deviations of some numbers, and their range."""

    weight: float = 0.0
    mean: Any = 0.0
    squared_deviations: Any = 0.0
    minimum: float = np.inf
    maximum: float = -np.inf

    @classmethod
    def from_values(cls, values: np.ndarray, weights: np.ndarray | None) -> Moments:
        """The moments of finite values."""
        if not len(values):
            return cls()
        if len(values) > _BLOCK_ROW_COUNT:
            blocks = [
                slice(start, start + _BLOCK_ROW_COUNT) for start in range(0, len(values), _BLOCK_ROW_COUNT)
            ]
            return sum(
                (cls.from_values(values[b], None if weights is None else weights[b]) for b in blocks), cls()
            )
        with np.errstate(all="ignore"):
            weight = len(values) if weights is None else weights.sum()
            mean = (values if weights is None else weights * values).sum() / weight
            deviations = values - mean
            # einsum avoids BLAS, whose threads take longer to start than this sum takes.
            squares = np.einsum("i,i", deviations, deviations if weights is None else weights * deviations)
        return cls(*map(float, (weight, mean, squares, values.min(), values.max())))

    def __add__(self, other: Moments) -> Moments:
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight, shift = self.weight + other.weight, other.mean - self.mean
        between = shift * shift * (self.weight / weight) * other.weight
        return Moments(
            weight,
            self.mean + shift * (other.weight / weight),
            self.squared_deviations + other.squared_deviations + between,
            min(self.minimum, other.minimum),
            max(self.maximum, other.maximum),
        )


class Cell(NamedTuple):
    """A cell that a message can cite."""

    row_index: int
    location: str
    value: str


@dataclass
class ColumnProfile:
    """The statistics of one column."""

    cell_counts: Counter[str] = field(default_factory=Counter)
    """Rows by cell type: number, date, word, missing, infinite, array, libsvm or nested."""
    first_cells: dict[str, Cell] = field(default_factory=dict)
    """The first word, missing value and infinity."""
    moments: dict[str | int, Moments] = field(default_factory=dict)
    """Under "number", "date", "regular" (the range without sentinels), and the size of an array."""
    sentinel_counts: Counter[float] = field(default_factory=Counter)
    """Rows for each extreme value that looks like a missing-value code, such as -999."""
    value_counts: pl.DataFrame | None = field(default_factory=_NO_VALUES.clone)
    """The `weight` and observation `count` of each `value`, or None past `MAX_LEVELS` values."""
    has_value_counts: bool = True
    """Whether `value_counts` covers every batch. Numbers are counted only on request."""
    declared_levels: list[str] = field(default_factory=list)
    word_count: float = 0.0
    is_integer: bool = True
    has_numeric_codes: bool = False
    """Whether its numbers are zero-padded, or it is named as a postcode."""
    index_offsets: set[float | None] = field(default_factory=set)
    """For each batch, the value minus the row index if that is always 0 or always 1."""
    feature_indices: np.ndarray = field(default_factory=lambda: np.arange(0))

    @property
    def present_count(self) -> int:
        """The number of rows that are not missing."""
        return self.cell_counts.total() - self.cell_counts["missing"]

    @cached_property
    def level_weights(self) -> dict[str, float]:
        """The weight of each spelling, with every missing-value marker under ""."""
        rows = [] if self.value_counts is None else self.value_counts.rows()
        spellings = [clean_text(value) for value, _, _ in rows]
        is_na_level, weights = has_na_level(spellings), dict[str, float]()
        for spelling, (_, weight, _) in zip(spellings, rows):
            level = "" if is_missing_label(spelling, is_na_level) else spelling
            weights[level] = weights.get(level, 0) + weight
        return weights

    @cached_property
    def present_values(self) -> pl.DataFrame:
        """`value_counts` without the missing-value markers."""
        counts = _NO_VALUES if self.value_counts is None else self.value_counts
        return counts.filter(~is_missing_number(counts["value"]))

    def __add__(self, other: ColumnProfile) -> ColumnProfile:
        counts = None if other.value_counts is None else self.value_counts
        if counts is not None and other.value_counts is not None and other.value_counts.height:
            counts = pl.concat([counts, other.value_counts]).group_by("value", maintain_order=True).sum()
        first_cells = [*self.first_cells.items(), *other.first_cells.items()]
        features = self.feature_indices
        return ColumnProfile(
            self.cell_counts + other.cell_counts,
            dict(sorted(first_cells, key=lambda item: item[1], reverse=True)),
            self.moments | {key: self.moments.get(key, Moments()) + m for key, m in other.moments.items()},
            self.sentinel_counts + other.sentinel_counts,
            None if counts is None or counts.height > MAX_LEVELS else counts,
            self.has_value_counts and other.has_value_counts,
            list(dict.fromkeys(self.declared_levels + other.declared_levels)),
            self.word_count + other.word_count,
            self.is_integer and other.is_integer,
            self.has_numeric_codes or other.has_numeric_codes,
            self.index_offsets | other.index_offsets,
            np.union1d(features, other.feature_indices) if len(other.feature_indices) else features,
        )


def get_declared_levels(batch: Batch, column: str) -> list[str]:
    """The levels of an Enum column in their declared order; none for any other column."""
    dtype = batch.get_dtype(column)
    return list(dict.fromkeys(map(format_value, dtype.categories))) if isinstance(dtype, pl.Enum) else []


@dataclass(frozen=True)
class ColumnProfiler:
    """Profiles the columns of a batch that has at least one row."""

    batch: Batch
    weights: np.ndarray | None
    observation_counts: np.ndarray
    counted_columns: Collection[str]
    """The columns whose distinct values are counted even if they are numbers."""

    def profile_column(self, column: str) -> ColumnProfile:
        """The profile of one column."""
        batch, dtype = self.batch, self.batch.get_dtype(column)
        profile = ColumnProfile(has_numeric_codes=bool(_POSTCODE_NAME.fullmatch(column)))
        if dtype.is_nested():
            self._profile_nested(profile, column)
            return profile
        profile.has_value_counts = column in self.counted_columns
        if dtype.is_numeric():
            values = get_floats(batch, column)
            self._add_moments(profile, column, "number", values)
            offset = float(values[0] - batch.get_table_index(0))
            is_index = offset in (0, 1) and values[-1] - batch.get_table_index(len(batch) - 1) == offset
            is_index = is_index and np.all(values - batch.get_table_index(np.arange(len(batch))) == offset)
            profile.index_offsets = {offset if is_index else None}
            if IDENTIFIER_NAME.search(column):
                profile.is_integer = not np.any(values[np.isfinite(values)] % 1)
                profile.has_value_counts |= profile.is_integer
        elif dtype.is_temporal():
            self._add_moments(profile, column, "date", get_floats(batch, column, date=True))
        else:
            self._profile_labels(profile, column)
        if profile.has_value_counts:
            profile.value_counts = self._count_values(column)
        return profile

    def _profile_nested(self, profile: ColumnProfile, column: str) -> None:
        cells = self.batch.get_column(column)
        if cells.dtype == LIBSVM_DTYPE:
            profile.cell_counts["libsvm"] = len(cells)
            profile.feature_indices = np.unique(get_libsvm_entries(cells)[1])
        elif isinstance(cells.dtype, pl.Array) and cells.dtype.inner == pl.Float64:
            matrix = read_array_column(self.batch, column, cells.dtype.size)
            is_present = ~np.isnan(matrix).any(axis=1)
            self._count_cells(profile, column, "missing", ~is_present)
            if is_present.any():
                weights = (np.ones(len(cells)) if self.weights is None else self.weights)[is_present]
                profile.cell_counts["array"] = len(weights)
                mean = np.average(matrix[is_present], axis=0, weights=weights)
                profile.moments[cells.dtype.size] = Moments(float(weights.sum()), mean)
        else:
            self._count_cells(profile, column, "missing", cells.is_null().to_numpy())
            profile.cell_counts["nested"] = len(cells) - cells.null_count()

    def _profile_labels(self, profile: ColumnProfile, column: str) -> None:
        labels = get_label_codes(self.batch, column)
        text = labels.distinct.cast(pl.String)
        is_missing = is_missing_number(text).to_numpy()
        is_word = ~is_missing
        if self.batch.get_dtype(column) == pl.String:
            may_have_dates = text.str.contains(":", literal=True).any()  # Parsing dates is slow.
            for cell_type, cast in (("number", cast_to_floats), ("date", cast_to_days))[: 1 + may_have_dates]:
                if not np.isnan(values := cast(text)).all():
                    self._add_moments(profile, column, cell_type, values[labels.codes])
                    is_word &= np.isnan(values)
            if profile.cell_counts["number"] and "time" not in column.lower():  # The time 0730 is no code.
                is_padded = text.str.contains(ZERO_PADDED_PATTERN).to_numpy()
                profile.has_numeric_codes |= bool(is_padded[labels.codes].any())
        self._count_cells(profile, column, "missing", is_missing[labels.codes])
        self._count_cells(profile, column, "word", is_word[labels.codes])
        profile.word_count = float(_count_words(text) @ np.bincount(labels.codes, minlength=len(text)))
        profile.has_value_counts, profile.declared_levels = True, get_declared_levels(self.batch, column)

    def _count_cells(self, profile: ColumnProfile, column: str, cell_type: str, mask: np.ndarray) -> None:
        if count := int(np.count_nonzero(mask)):
            batch, row = self.batch, int(mask.argmax())
            cell = None if cell_type == "missing" else batch.take(np.array([row])).get_column(column)[0]
            profile.cell_counts[cell_type] = count
            profile.first_cells[cell_type] = Cell(
                int(batch.get_table_index(row)), batch.format_row_location(row), format_value(cell)
            )

    def _add_moments(self, profile: ColumnProfile, column: str, cell_type: str, values: np.ndarray) -> None:
        weights = self.weights
        if not (is_finite := np.isfinite(values)).all():
            self._count_cells(profile, column, "infinite", np.isinf(values))
            if self.batch.get_dtype(column) != pl.String:
                self._count_cells(profile, column, "missing", np.isnan(values))
            values, weights = values[is_finite], None if weights is None else weights[is_finite]
        profile.cell_counts[cell_type] = len(values)
        profile.moments[cell_type] = moments = Moments.from_values(values, weights)
        if cell_type == "number":
            while sentinels := {x for x in (moments.minimum, moments.maximum) if _is_sentinel(x)}:
                profile.sentinel_counts.update({x: int(np.count_nonzero(values == x)) for x in sentinels})
                values = values[~np.isin(values, list(sentinels))]
                moments = Moments.from_values(values, None)
            profile.moments["regular"] = moments

    def _count_values(self, column: str) -> pl.DataFrame | None:
        labels = get_label_codes(self.batch, column)
        weight, count = (
            np.bincount(labels.codes, weights, len(labels.distinct)).astype(float)
            for weights in (self.weights, self.observation_counts)
        )
        present = np.flatnonzero(count)
        if len(present) > MAX_LEVELS:
            return None
        values = labels.distinct.gather(present)
        if values.dtype.is_float() and ((values % 1 == 0) & (values.abs() < 1e16)).all():
            values = values.cast(pl.Int64)
        elif values.dtype == pl.Float32:  # Its shortest spelling is 0.1, not 0.10000000149011612.
            values = values.cast(pl.String).cast(pl.Float64)
        if not (values.dtype == pl.String or values.dtype.is_integer()):
            values = pl.Series(list(map(format_value, values.to_list())))
        text = values.cast(pl.String).fill_null("")
        return pl.DataFrame({"value": text, "weight": weight[present], "count": count[present]})


def _is_sentinel(value: float) -> bool:
    return bool(_SENTINEL.fullmatch(f"{value:.15g}"))


def _count_words(text: pl.Series) -> np.ndarray:
    """The approximate word count of each cell's first 100 characters. Two unspaced characters are a word."""
    start = pl.first().str.head(100).str.strip_chars().fill_null("")
    counts, is_multibyte = text.to_frame().select(  # One query, since each has a fixed cost.
        counts=start.str.count_matches(" ", literal=True) + (start != ""),
        is_multibyte=start.str.len_bytes() > start.str.len_chars(),
    )
    if is_multibyte.any():
        counts += text.to_frame().select(start.str.count_matches(f"[{UNSPACED_SCRIPTS}]") / 2).to_series()
    return counts.to_numpy()
