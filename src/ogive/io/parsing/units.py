"""The units of a table's numeric columns, which must be consistent within it and with training."""

import re
from typing import cast

import polars as pl

from ogive.errors import InputError
from ogive.io.cells import SPACES, is_missing_number
from ogive.io.names import format_list, quote_value
from ogive.io.parsing.numbers import is_currency, is_same_unit, list_units

_MAX_LEVELS_WITH_UNIT = 20  # With no more distinct values, "5 mg" and "10 mg" are probably levels.
_NUMBER_WITH_UNIT = re.compile(r"[-+\d., ]{0,30}\d ?([a-zA-Zµ°][a-zA-Z/²³]{0,7}) *")


class UnitTracker:
    """Records the unit of each column across batches. `training` has the units of the training table."""

    def __init__(self, training: dict[str, str]) -> None:
        self.units: dict[str, str] = {}
        self._training = training
        self._largest_bare: dict[str, float] = {}  # The largest magnitude without a % sign, by column.

    @property
    def notes(self) -> list[str]:
        """The units that were assumed."""
        notes = []
        for unit in dict.fromkeys(self.units.values()):
            columns = [name for name, own in self.units.items() if own == unit != self._training.get(name)]
            if columns and not is_currency(unit):
                notes.append(f"Read {format_list(columns)} as numbers in the unit {unit!r}: 12 {unit} is 12.")
        if bare := [
            name for name, unit in self._training.items() if unit == "%" and self._largest_bare.get(name)
        ]:
            notes.append(
                f"Training wrote {format_list(bare)} with % signs, so here 12, and not 0.12, means 12%."
            )
        return notes

    def record_unit(self, name: str, unit: str) -> None:
        """Record a unit of a column, and raise `InputError` if it has had a different one."""
        for known, source in ((self.units, "other rows"), (self._training, "training")):
            if not is_same_unit(unit, known.get(name, unit)):
                raise InputError(
                    f"Column {quote_value(name)} has values in {quote_value(unit)}, but in "
                    f"{quote_value(known[name])} in {source}; convert them to one unit or exclude it."
                )
        self.units[name] = max(self.units.get(name, ""), unit, key=len)

    def record_bare(self, name: str, values: pl.Series) -> None:
        """Record numbers that have no % sign."""
        if self._largest_bare.get(name, 0) <= 1:
            extremes = (abs(cast(float, value or 0)) for value in (values.min(), values.max()))
            self._largest_bare[name] = max(self._largest_bare.get(name, 0), *extremes)

    def apply_units(self, name: str, text: pl.Series, values: pl.Series, is_proportion: bool) -> pl.Series:
        """Record the units in `text`, and return its `values`, with percentages scaled if `is_proportion`."""
        is_percent = text.str.contains("%", literal=True) & values.is_not_null()
        self.record_bare(name, values.filter(~is_percent))
        if is_proportion and name not in self._training and is_percent.any():
            return (values / 100).zip_with(is_percent, values)
        for unit in list_units(text.filter(values.is_not_null())):
            self.record_unit(name, unit)
        return values

    def strip_suffix(self, column: pl.Series) -> pl.Series:
        """Remove a unit such as `kg` that follows every number of a string column."""
        unit = self.units.get(column.name) or self._training.get(column.name)
        if not unit:
            first_cells = column.head(600).drop_nulls().head(5)
            if not (match := next(filter(None, map(_NUMBER_WITH_UNIT.fullmatch, first_cells)), None)):
                return column
            unit, text = match[1], column.unique()
            text = text.filter(~is_missing_number(text))
            if (
                len(text) <= _MAX_LEVELS_WITH_UNIT
                or not text.str.contains(rf"^[-+\d., ]*\d ?{re.escape(unit)} *$").all()
            ):
                return column
        if unit == "%" or is_currency(unit):
            return column
        self.units[column.name] = unit
        return column.str.strip_chars(SPACES).str.strip_suffix(unit)

    def validate_percentages(self) -> None:
        """Among percentages a bare 12 is 12%, but a bare 0.12 is ambiguous and raises `InputError`."""
        for name, unit in (self._training | self.units).items():
            if unit == "%" and 0 < (value := self._largest_bare.get(name, 0)) <= 1:
                source = "other rows" if name in self.units else "training"
                raise InputError(
                    f"Column {quote_value(name)} has % signs in {source}, so a bare {value:g} may mean "
                    f"{value:g}% or {100 * value:g}%; write its values with % signs."
                )
