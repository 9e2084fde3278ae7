"""What sqlglot does not translate between the supported SQL dialects."""

from dataclasses import dataclass

from ogive.errors import InputError
from ogive.io import format_suggestion, quote_value

_NUMBER_PATTERN = "^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]{1,2})?$"
_SQLITE_NUMBER = "CASE WHEN CAST(x AS NUMERIC) = x THEN CAST(x AS REAL) END"
# JULIANDAY would read a number as a Julian day.
_SQLITE_DAYS = "CASE WHEN x LIKE '____-__-__%' THEN ROUND((JULIANDAY(x) - 2440587.5) * 864e5) / 864e5 END"


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """A dialect, with templates in its own syntax of functions of the value `x`."""

    name: str
    """The name in sqlglot."""
    cast_number: str = "CAST(x AS DOUBLE)"
    """`x` as a float64. Other text is an error or NULL, never 0."""
    parse_number: str = "TRY_CAST(x AS DOUBLE)"
    """The text `x` as a float64, or NULL."""
    is_number: str | None = None
    """A fast test that `x` is a finite number, which spares most rows the comparison with text markers."""
    cast_days: str
    """A date or a timestamp without a time zone, in days since 1970."""
    cast_zoned_days: str
    """The same for a timestamp with a time zone."""
    max_chr_code: int = 0x10FFFF
    """The largest code point that the function CHR accepts."""
    needs_fence: bool = False
    """Whether the planner inlines a subquery's expressions at every use, which takes exponential time."""
    allows_brackets: bool = True
    """Whether a column name can contain brackets."""


_DIALECTS = {
    "duckdb": Dialect(
        name="duckdb",
        is_number="ISFINITE(TRY_CAST(x AS DOUBLE))",
        cast_days="EPOCH_US(CAST(x AS TIMESTAMP)) / 864e8",
        cast_zoned_days="EPOCH_US(CAST(x AS TIMESTAMPTZ)) / 864e8",
    ),
    "sqlite": Dialect(
        name="sqlite",
        is_number="TYPEOF(x) IN ('integer', 'real')",
        cast_number=_SQLITE_NUMBER,
        parse_number=_SQLITE_NUMBER,
        cast_days=_SQLITE_DAYS,
        cast_zoned_days=_SQLITE_DAYS,
        needs_fence=True,
    ),
    "postgres": Dialect(
        name="postgres",
        parse_number=f"CASE WHEN x ~ '{_NUMBER_PATTERN}' THEN CAST(x AS DOUBLE PRECISION) END",
        cast_days="ROUND(DATE_PART('epoch', CAST(x AS TIMESTAMP)) * 1e6) / 864e8",
        cast_zoned_days="ROUND(DATE_PART('epoch', CAST(x AS TIMESTAMPTZ)) * 1e6) / 864e8",
        needs_fence=True,
    ),
    "bigquery": Dialect(
        name="bigquery",
        cast_number="CAST(x AS FLOAT64)",
        parse_number="SAFE_CAST(x AS FLOAT64)",
        cast_days="UNIX_MICROS(CAST(x AS TIMESTAMP)) / 864e8",
        cast_zoned_days="UNIX_MICROS(CAST(x AS TIMESTAMP)) / 864e8",
        allows_brackets=False,
    ),
    "snowflake": Dialect(
        name="snowflake",
        cast_days="CAST(DATE_PART(EPOCH_MICROSECOND, CAST(x AS TIMESTAMP_NTZ)) AS DOUBLE) / 864e8",
        cast_zoned_days="CAST(DATE_PART(EPOCH_MICROSECOND, CAST(x AS TIMESTAMP_TZ)) AS DOUBLE) / 864e8",
    ),
    "spark": Dialect(
        name="spark",
        cast_days="UNIX_MICROS(FROM_UTC_TIMESTAMP(CAST(x AS TIMESTAMP), CURRENT_TIMEZONE())) / 864e8",
        cast_zoned_days="UNIX_MICROS(CAST(x AS TIMESTAMP)) / 864e8",
        max_chr_code=0x7F,
    ),
}


def get_dialect(name: str) -> Dialect:
    """Return the dialect called `name`, in any case. PostgreSQL may also be spelled in full."""
    key = str(name).lower().replace("postgresql", "postgres")
    if key not in _DIALECTS:
        hint = format_suggestion(key, list(_DIALECTS))
        raise InputError(f"There is no SQL dialect {quote_value(name)}; {hint}")
    return _DIALECTS[key]
