"""Values as table cells, spreadsheet cells and JSON data."""

import math
from typing import Any

import polars as pl

from ogive.errors import InputError

# A spreadsheet evaluates a cell that starts like this, unless it is only a number or a sign.
_FORMULA_PATTERN = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER_PATTERN = r"^ *[+-]([\d.,]+([eE][+-]?\d+)?%?)? *$"


def format_number(value: float | None, digits: int = 4) -> str:
    """Format `value` to about `digits` significant digits. None and NaN give an empty string."""
    if value is None or math.isnan(value):
        return ""
    if 1000 <= abs(value) < 1e6:
        return f"{value:.0f}"
    if value == 0 or math.isinf(value):
        return f"{value:g}"
    if 1e-3 <= abs(value) < 1000:
        return f"{value:#.{digits}g}".removesuffix(".")
    mantissa, exponent = f"{value:.{min(digits - 1, 2)}e}".split("e")
    return f"{mantissa}e{int(exponent)}"


def format_weight(value: float) -> str:
    """Format a row count or a sum of row weights."""
    return f"{value:,.0f}" if value >= 1000 or value == round(value) else f"{value:.4g}"


def convert_to_records(table: pl.DataFrame) -> list[dict[str, Any]]:
    """Return the rows of `table` as strict JSON data, in which a non-finite number is null."""
    floats = pl.col(pl.Float64)
    return table.with_columns(
        pl.when(floats.is_finite()).then(floats), pl.col(pl.Datetime).cast(pl.String)
    ).to_dicts()


def escape_formulas(column: pl.Series) -> pl.Series:
    """Prefix an apostrophe to each cell that a spreadsheet would evaluate as a formula."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        raise InputError(
            f"The column {column.name!r} has a type that CSV cannot hold: write .parquet instead."
        )
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    text = column.alias("text").cast(pl.String)  # polars would expand a name such as "^x$" as a selector.
    if (is_formula := text.str.contains(_FORMULA_PATTERN)).any():
        text = ("'" + text).zip_with(is_formula & ~text.str.contains(_NUMBER_PATTERN), text)
    return text.alias(column.name)
