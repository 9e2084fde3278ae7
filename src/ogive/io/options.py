"""The user's reading options, and the format conventions that reading a table detects."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar

from ogive.errors import InputError
from ogive.io.names import quote_value
from ogive.io.parsing.dates import merge_century_starts

_DELIMITER_NAMES = {"\\t": "\t", "tab": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Overrides for format detection. An option that does not apply to the table is an error."""

    encoding: str | None = None
    """The text encoding, such as utf-8, cp1251 or shift_jis."""
    delimiter: str | None = None
    """The character between cells, or `tab` or `space`."""
    decimal: str | None = None
    """The decimal mark: a point or a comma."""
    header: bool | None = None
    """Whether the first row holds the column names."""
    na_values: Sequence[str] | Mapping[str, Sequence[str]] = ()
    """Additional missing-value markers, for all columns or by column."""
    sheet: str | int | None = None
    """The sheet of a workbook, by its name or its number from 1."""
    day_first: bool | None = None
    """Whether 01/02/2024 is the first of February."""

    is_strict: ClassVar[bool] = True

    def for_scoring(self) -> ReadOptions:
        """Return these options for a second table, which may have a format that some do not apply to."""
        return _InheritedOptions(
            **{option.name: getattr(self, option.name) for option in fields(ReadOptions)}
        )

    def get_delimiter(self) -> str | None:
        """Return `delimiter` as one character."""
        return self.delimiter and _DELIMITER_NAMES.get(str(self.delimiter).lower(), str(self.delimiter))

    def split_na_values(self) -> tuple[list[str], dict[str, list[str]]]:
        """Return the markers in `na_values` that apply to all columns, and those for single columns."""
        if isinstance(self.na_values, Mapping):
            return [], {str(name): _format_markers(values) for name, values in self.na_values.items()}
        return _format_markers(self.na_values), {}

    def validate_reading(self) -> None:
        """Raise `InputError` for a value that is invalid for any table."""
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be '.' or ',', not {quote_value(self.decimal)}.")
        delimiter = self.get_delimiter()
        if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n'):
            raise InputError(f"The delimiter must be one ASCII character, not {quote_value(self.delimiter)}.")
        for name in ("header", "day_first"):
            if getattr(self, name) not in (None, True, False):
                raise InputError(f"{name} must be true or false, not {quote_value(getattr(self, name))}.")
        try:
            "a".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError, ValueError:
            raise InputError(f"There is no text encoding {quote_value(self.encoding)}.") from None


class _InheritedOptions(ReadOptions):
    is_strict = False


def _format_markers(values: Any) -> list[str]:
    if isinstance(values, str) or not hasattr(values, "__iter__"):
        values = [] if values is None else [values]
    return [str(value).strip() for value in values]


@dataclass(frozen=True)
class SourceFormat:
    """The conventions of a table. Those of training resolve ambiguities in the tables scored later."""

    columns: list[str] = field(default_factory=list)
    header: bool = True
    decimal: str | None = None
    day_first: bool | None = None
    na_values: list[str] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    """The unit or currency of a column's numbers, such as %, kg or $."""
    target: str | None = None
    """The column that the file format or the model marks as the target."""
    column_na_values: dict[str, list[str]] = field(default_factory=dict)
    time_zones: dict[str, str] = field(default_factory=dict)
    """The time zone of each timestamp column, or "" if it has none."""
    century_starts: dict[str, int] = field(default_factory=dict)
    """For each date column, the first of the 100 years that a two-digit year can stand for."""
    string_columns: list[str] = field(default_factory=list, compare=False)
    """The columns that a typed source, such as a data frame, declares as strings or categories."""


def merge_formats(formats: Sequence[SourceFormat]) -> SourceFormat:
    """Combine the formats of a table's partitions. A convention that they disagree on stays unknown."""
    merged: dict[str, Any] = {}
    for name in ("decimal", "day_first"):
        values = {getattr(own, name) for own in formats} - {None}
        merged[name] = values.pop() if len(values) == 1 else None
    for name in ("units", "time_zones", "century_starts"):
        merged[name] = {column: value for own in formats for column, value in getattr(own, name).items()}
    for column in merged["century_starts"]:
        starts = [own.century_starts[column] for own in formats if column in own.century_starts]
        merged["century_starts"][column] = merge_century_starts(starts)
    return replace(formats[0], **merged)


def needs_reread(own: SourceFormat, merged: SourceFormat) -> bool:
    """Whether a partition that was read with the format `own` could have other values under `merged`."""
    return (
        any(getattr(own, name) is None is not getattr(merged, name) for name in ("decimal", "day_first"))
        or any(abs(start - merged.century_starts[name]) > 50 for name, start in own.century_starts.items())
        or not own.units.items() <= merged.units.items()
    )
