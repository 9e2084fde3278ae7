"""Conversion of string columns to numbers and dates, with one convention for what is ambiguous."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Literal

import polars as pl

from ogive.errors import InputError
from ogive.io.batch import Batch, build_frame
from ogive.io.cells import (
    ISO_TIME,
    MISSING_NUMBERS,
    SPACES,
    ZERO_PADDED_PATTERN,
    is_missing_number,
    parse_float,
)
from ogive.io.formats.reader import Reader
from ogive.io.names import ColumnIndex, quote_value
from ogive.io.options import ReadOptions, SourceFormat
from ogive.io.parsing import dates, numbers
from ogive.io.parsing.calendar import CalendarTracker
from ogive.io.parsing.units import UnitTracker

ValueKind = Literal["number", "date", "text"]

_SAMPLE_SIZE = 60
_LONG_COLUMN = 2000
_DATE_ORDERS = {True: "day", False: "month", None: None}
# Loose patterns, which only spare most columns the full parse.
_LIKE_NUMBER = re.compile(r"\W*(?:[A-Zkr]{1,3}\W+)?\d[\d\W]*(?:[eE][+-]?\d+)?(?:[A-Z]{3}|kr\.?|zł|元|円)?\W*")
_LIKE_DATE = re.compile(
    r"(?i)\d[-/.年] ?\d\d?[-/.月] ?\d|^\d{4}[-/]\d\d$|(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec).*\d\d"
)


class ValueParser:
    """Parses the batches of one table, and keeps the conventions that earlier batches showed.

    A convention is a decimal mark ("." or ",") for numbers, and "day" or "month" for the order of dates.
    """

    def __init__(self, options: ReadOptions, training: SourceFormat | None, columns: list[str]) -> None:
        self._options, self._columns, self._training = options, columns, training
        self._defaults = defaults = training or SourceFormat()
        self._conventions: dict[tuple[ValueKind, str], str] = {}
        self._units, self._calendar = UnitTracker(defaults.units), CalendarTracker(training)
        self.proportions: Collection[str] = ()
        shared, by_column = options.split_na_values()
        self._na_values = list(dict.fromkeys(shared + defaults.na_values))
        self._column_na_values = dict(defaults.column_na_values)
        for name, markers in by_column.items():
            column = ColumnIndex(defaults.columns).get(name) or ColumnIndex(columns).get(name)
            if column is None:
                raise InputError(f"na_values names {quote_value(name)}, which is not a column of the table.")
            self._column_na_values[column] = list(
                dict.fromkeys(self._column_na_values.get(column, []) + markers)
            )

    def restart(self, assumed: SourceFormat) -> ValueParser:
        """Return a new parser that takes the conventions of `assumed` where no option was given."""
        unset = [name for name in ("decimal", "day_first") if getattr(self._options, name) is None]
        options = replace(self._options, **{name: getattr(assumed, name) for name in unset})
        parser = ValueParser(options, self._training, self._columns)
        parser.proportions, parser._units.units = self.proportions, dict(assumed.units)
        parser._calendar.fixed_century_starts = assumed.century_starts
        return parser

    @property
    def notes(self) -> list[str]:
        """What was assumed in the batches so far."""
        return self._units.notes + self._calendar.notes

    @property
    def source_format(self) -> SourceFormat:
        """The conventions that were given, or that the batches so far have shown."""
        order = self._get_convention("date")
        return SourceFormat(
            decimal=self._get_convention("number"),
            day_first=order == "day" if order else None,
            na_values=self._na_values,
            units=self._units.units,
            column_na_values=self._column_na_values,
            time_zones=self._calendar.time_zones,
            century_starts=self._calendar.century_starts,
        )

    def _get_convention(self, kind: ValueKind, name: str = "") -> str | None:
        """Return the option, else what the column `name` has shown, else what all columns agree on."""
        option = self._options.decimal if kind == "number" else _DATE_ORDERS[self._options.day_first]
        shown = {convention for (own_kind, _), convention in self._conventions.items() if own_kind == kind}
        return option or self._conventions.get((kind, name)) or (shown.pop() if len(shown) == 1 else None)

    def has_decimal_point(self, reader: Reader) -> bool:
        """Whether 1.234 is known to be a fraction, and not an integer with a thousands separator."""
        return (self._options.decimal or reader.decimal) == "."

    def parse(self, batch: Batch, kinds: dict[str, ValueKind | None], reader: Reader) -> pl.DataFrame:
        """Return the batch's frame with typed numbers and dates. `kinds` has the kinds that are known."""
        columns, pending = {}, {}
        for column in batch.frame.iter_columns():
            name, kind = column.name, kinds[column.name]
            column = self._mask_na_values(self._cast_rare_type(column))
            if kind != "text":
                column, pending[name] = self._parse_unambiguous(column, kind, reader)
            columns[name] = column
        # Ambiguous cells are resolved only after every column has shown its convention.
        for name, column in columns.items():
            if candidates := pending.get(name):
                column = self._resolve_candidates(batch, column, *candidates, reader)
            if isinstance(column.dtype, pl.Date | pl.Datetime):
                column = self._calendar.normalize(column)
            columns[name] = column
        self._units.validate_percentages()
        return build_frame(columns, len(batch))

    def _cast_rare_type(self, column: pl.Series) -> pl.Series:
        match column.dtype:
            case pl.String() | pl.Float64() | pl.Int64():
                pass
            case pl.Duration():
                self._units.record_unit(column.name, "days")
                return column.dt.total_microseconds() / 86_400e6
            case pl.Time():
                self._units.record_unit(column.name, "hours")
                return column.cast(pl.Int64) / 3_600e9
            case pl.Decimal():
                return column.cast(pl.Float64)
            case pl.Binary():
                return column.bin.encode("hex")
            case pl.Object():
                return pl.Series(column.name, [x if x is None else str(x) for x in column], dtype=pl.String)
            case pl.List(inner=inner) | pl.Array(inner=inner) if inner.is_numeric() or inner == pl.Boolean:
                lengths = (column.list if column.dtype == pl.List else column.arr).len().drop_nulls().unique()
                if len(lengths) == 1 and lengths[0]:
                    return column.cast(pl.Array(pl.Float64, lengths[0]))
        return column

    def _mask_na_values(self, column: pl.Series) -> pl.Series:
        markers = self._na_values + self._column_na_values.get(column.name, [])
        if not markers or column.dtype.is_nested() or column.dtype == pl.Null:
            return column
        values = pl.Series([parse_float(marker) for marker in markers], dtype=pl.Float64).drop_nulls()
        if column.dtype.is_numeric():
            dtype = column.dtype if column.dtype.is_float() else pl.Float64
            is_missing = column.cast(dtype).is_in(values.cast(dtype).implode())
        else:
            text = column.cast(pl.String).str.strip_chars(SPACES)
            if column.dtype == pl.Datetime:
                text = text.str.replace(r"(?: 00:00:00)?\.0+(?:[+-].*)?$", "")
            is_missing = text.is_in(markers)
            if len(values):
                is_missing |= text.cast(pl.Float64, strict=False).is_in(values.implode())
        return pl.select(pl.when(~is_missing.fill_null(False)).then(column)).to_series()

    def _parse_unambiguous(
        self, column: pl.Series, kind: ValueKind | None, reader: Reader
    ) -> tuple[pl.Series, tuple[ValueKind, pl.DataFrame] | None]:
        """Return the column converted by a fast path, or else with the candidate parses of its cells."""
        name = column.name
        if column.dtype == pl.String and (values := _parse_plain_numbers(column)) is not None:
            if kind is None and column.str.contains(ZERO_PADDED_PATTERN).any() and (values % 1 == 0).all():
                return column, None  # Codes such as 007 stay strings.
            if self.has_decimal_point(reader) or not column.str.contains(".", literal=True).any():
                column = values
            kind = kind or ("number" if column.dtype == pl.String else None)
        if column.dtype.is_numeric():
            self._units.record_bare(name, column.head(_LONG_COLUMN))
            return column if kind == "number" else self._calendar.convert_numbers(
                column, kind == "date"
            ), None
        if column.dtype != pl.String:
            return column, None
        if kind != "date":
            column = self._units.strip_suffix(column)
        elif (values := dates.parse_uniform_dates(column, order=None)) is not None:
            return values, None
        if len(column) > _LONG_COLUMN:
            # A sample shows the convention, and a uniform column then needs no regular expressions.
            if not (sampled := self._parse_candidates(_sample_values(column), kind)):
                return column, None
            convention = self._get_convention(sampled[0], name)
            if sampled[0] == "date" and (values := dates.parse_uniform_dates(column, convention)) is not None:
                return values, None
            if convention == "," and not column.str.contains(".", literal=True).any():
                values = _parse_plain_numbers(column.str.replace(",", ".", literal=True))
                if values is not None:
                    self._units.record_bare(name, values)
                    return self._mask_na_values(values), None
        return column, self._parse_candidates(column, kind)

    def _parse_candidates(
        self, column: pl.Series, kind: ValueKind | None
    ) -> tuple[ValueKind, pl.DataFrame] | None:
        """If most cells are numbers or dates, return the kind and both parses of each distinct cell."""
        present = column.drop_nulls()
        sample = [text.strip(SPACES)[:60] for text in _sample_values(present)]
        sample = [text for text in sample if text.lower() not in MISSING_NUMBERS]
        match_counts: dict[ValueKind, int] = {
            "date": sum(bool(_LIKE_DATE.search(text)) for text in sample if len(text) < 60),
            "number": sum(bool(_LIKE_NUMBER.fullmatch(text)) for text in sample),
        }
        for option, match_count in match_counts.items():
            if kind == option or (kind is None and 2 * match_count >= len(sample)):
                text = present.unique()
                if option == "date":
                    candidates = dates.parse_date_candidates(
                        text, partial(self._calendar.get_century_start, column.name)
                    )
                else:
                    candidates = numbers.parse_number_candidates(text)
                first, second = (values.is_not_null() for values in candidates.get_columns()[:2])
                parsed_count = present.is_in(text.filter(first | second).implode()).sum()
                if kind or 2 * parsed_count >= max(1, (~is_missing_number(present)).sum()):
                    # Cells that only one convention can parse show which one the column uses.
                    votes = {first.name: (first & ~second).sum(), second.name: (second & ~first).sum()}
                    if any(votes.values()):
                        self._conventions.setdefault((option, column.name), max(votes, key=votes.__getitem__))
                    return option, candidates.with_columns(text=text)
        return None

    def _resolve_candidates(
        self, batch: Batch, column: pl.Series, kind: ValueKind, candidates: pl.DataFrame, reader: Reader
    ) -> pl.Series:
        name, text, (first, second) = column.name, candidates["text"], candidates.get_columns()[:2]
        convention, ambiguous = self._get_convention(kind, name), text.filter(first != second)
        if (
            not convention
            and len(ambiguous)
            and not (convention := self._assume_convention(kind, ambiguous, reader))
        ):
            row = column.is_in(ambiguous.implode()).arg_true()[0]
            remedy = "--decimal . or --decimal ," if kind == "number" else "--day-first or --no-day-first."
            raise InputError(
                f"Column {quote_value(name)} has {quote_value(column[row])} in "
                f"{batch.format_row_location(row)}, which can be read as two {kind}s; pass {remedy}"
            )
        values = candidates[convention or first.name]
        if kind == "number":
            values = values if self._options.decimal else values.fill_null(first).fill_null(second)
            values = self._units.apply_units(name, text, values, name in self.proportions)
        elif self._calendar.record_text(name, candidates):
            values = values.dt.replace_time_zone("UTC")
        if not (values.is_not_null() | is_missing_number(text)).all():
            # Words stay, so that type inference can report a stray one or treat the column as categorical.
            formatted = values.dt.to_string(ISO_TIME) if kind == "date" else values.cast(pl.String)
            values = formatted.str.strip_suffix(".0").fill_null(text)
        return self._mask_na_values(column.replace_strict(text, values, default=None))

    def _assume_convention(self, kind: ValueKind, ambiguous: pl.Series, reader: Reader) -> str | None:
        """Return the convention that the format or training suggests, where the table shows none."""
        if kind == "date":
            return (
                "day"
                if ambiguous.str.contains(r"^\s*\d+\.").all()
                else _DATE_ORDERS[self._defaults.day_first]
            )
        has_commas = ambiguous.str.contains(",").any()
        if not reader.decimal or (has_commas and not reader.has_comma_groups):
            return self._defaults.decimal
        return None if has_commas and self._defaults.decimal == "," else reader.decimal


def _parse_plain_numbers(column: pl.Series) -> pl.Series | None:
    """Return the column as floats if it holds unformatted numbers and otherwise only missing values."""
    if (first := column.head(1).to_list()) and first[0] and not re.match(r"[\d\W]|N|n", first[0]):
        return None
    values = column.cast(pl.Float64, strict=False)
    if values.null_count() == column.null_count():
        return values
    rest = column.filter(values.is_null()).drop_nulls()
    if rest[0] != rest[0].strip(SPACES) != "":
        values = column.str.strip_chars(SPACES).cast(pl.Float64, strict=False)
        rest = column.filter(values.is_null()).drop_nulls()
    if values.null_count() == len(values):
        return None
    words = rest.unique().head(len(MISSING_NUMBERS))
    return values if all(text.strip(SPACES).lower() in MISSING_NUMBERS for text in words) else None


def _sample_values(column: pl.Series) -> pl.Series:
    present = column.drop_nulls()
    return present.gather_every(len(present) // _SAMPLE_SIZE + 1)
