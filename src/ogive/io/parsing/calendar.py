"""The century and time zone of a table's date columns, which must be consistent with training."""

import re
from typing import cast

import numpy as np
import polars as pl

from ogive.io.names import quote_value
from ogive.io.options import SourceFormat
from ogive.io.parsing import dates

_DATE_NAME = re.compile(r"(?i:(?<![a-z])(?:date|datum|fecha|dob)(?![a-z]))|[a-z]Date(?![a-z])|日期|日付")


class CalendarTracker:
    """Records the years and the time zone of each date column across batches."""

    def __init__(self, training: SourceFormat | None) -> None:
        self.time_zones: dict[str, str] = {}
        self.fixed_century_starts: dict[str, int] = training.century_starts if training else {}
        self._training = training
        self._year_ranges: dict[str, tuple[int, int]] = {}
        self._short_year_columns: dict[str, None] = {}
        self._is_serial: dict[str, bool] = {}
        self._zone_notes: dict[str, str] = {}

    @property
    def century_starts(self) -> dict[str, int]:
        """For each column, the start of the 100 years that are centred on its dates."""
        return {name: (low + high) // 2 - 50 for name, (low, high) in self._year_ranges.items()}

    @property
    def notes(self) -> list[str]:
        """The centuries, time zones and serial dates that were assumed."""
        notes = [
            f"Read the two-digit years of {quote_value(name)} as {low} to {high}."
            for name, (low, high) in self._year_ranges.items()
            if name in self._short_year_columns
        ]
        serials = [name for name, is_serial in self._is_serial.items() if is_serial]
        notes += [
            f"Read {quote_value(name)} as spreadsheet serial dates: 45292 is 2024-01-01." for name in serials
        ]
        return notes + list(self._zone_notes.values())

    def get_century_start(self, name: str, years: pl.Series) -> int:
        """Return the window for the two-digit `years` of a column, given its earlier batches."""
        if self._training or name in self.fixed_century_starts:
            return self.fixed_century_starts.get(name, dates.POSIX_CENTURY_START)
        values = years.to_numpy()
        return dates.choose_century_start(
            values[values < 100], np.r_[self._year_ranges.get(name, []), values[values >= 100]]
        )

    def convert_numbers(self, column: pl.Series, is_date: bool) -> pl.Series:
        """Convert numbers to dates if they are YYYYMMDD, or are serial numbers in a column of dates."""
        if (times := dates.parse_compact_dates(column)) is not None:
            return times
        if (is_date or _DATE_NAME.search(column.name)) and column.max() is not None:
            low, high = cast(float, column.min()), cast(float, column.max())
            is_serial = low > 366 and 30_000 < high < 73_050  # From 1901, and ending in 1982 to 2099.
            if self._is_serial.setdefault(column.name, is_serial):
                return dates.convert_serial_dates(column)
        return column

    def record_text(self, name: str, candidates: pl.DataFrame) -> bool:
        """Record how the cells of a string column were written, and return whether they have a time zone."""
        if candidates["has_short_year"].any() and not self._training:
            self._short_year_columns[name] = None
        has_zone = candidates["has_zone"].any()
        if has_zone and not candidates["has_zone"].all():
            self._zone_notes[name] = (
                f"Some times in {quote_value(name)} have no time zone, and were read as UTC."
            )
        return has_zone

    def normalize(self, column: pl.Series) -> pl.Series:
        """Record the years and the zone of a temporal column, and return it in UTC without a zone."""
        name, zone = column.name, getattr(column.dtype, "time_zone", None) or ""
        if not self._training and column.null_count() < len(column):
            times = column.to_frame("time")  # polars would expand a name such as "*" as a selector.
            extremes = pl.concat([times.min(), times.max()]).to_series()
            years = [*extremes.dt.year(), *self._year_ranges.get(name, ())]
            self._year_ranges[name] = min(years), max(years)
        if column.dtype == pl.Date:
            return column
        expected = self.time_zones.setdefault(
            name, (self._training.time_zones if self._training else {}).get(name, zone)
        )
        source = "training" if self._training else "other rows"
        if expected and not zone:
            self._zone_notes[name] = (
                f"Times in {quote_value(name)} have no zone; read as {expected}, as in {source}."
            )
            # A time that daylight saving skips is read as the time an hour later.
            exact, later = (
                times.dt.replace_time_zone(expected, ambiguous="earliest", non_existent="null")
                for times in (column, column.dt.offset_by("1h"))
            )
            column = exact.fill_null(later)
        elif zone and not expected:
            self._zone_notes[name] = (
                f"Times in {quote_value(name)} have a zone, unlike in {source}; converted to UTC."
            )
        return column.dt.convert_time_zone("UTC").dt.replace_time_zone(None) if zone or expected else column
