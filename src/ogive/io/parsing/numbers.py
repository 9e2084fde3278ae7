"""Parsing of formatted numbers: 1.234,5 and $1,234.50 and (12%). The time 7:30 is 7.5 hours."""

import re
from collections.abc import Iterable

import polars as pl

from ogive.io.cells import SPACES

_SYMBOLS = (
    dict.fromkeys(["USD", "CAD", "AUD"], "$")
    | dict.fromkeys(["JPY", "CNY", "元", "円"], "¥")
    | dict.fromkeys(["SEK", "NOK", "DKK", "kr."], "kr")
    | {"EUR": "€", "GBP": "£", "INR": "₹", "PLN": "zł", "CHF": "CHF"}
)
_CURRENCY = rf"(?:[A-Z]{{1,2}}\$|\p{{Sc}}|{'|'.join(map(re.escape, _SYMBOLS))}|kr|zł)"
_EXPONENT = r"(?:[eE][+-]?\d+)?"
_GROUPS = r"[1-9]\d{0,2}(?:%s\d{3})+"
_INDIAN_GROUPS = r"[1-9]\d?(?:,\d\d)+,\d{3}"
_POINT = rf"^[+-]?(?:(?:\d+|{_GROUPS % '[, ]'}|{_INDIAN_GROUPS})(?:\.\d*)?|\.\d+){_EXPONENT}$"
_COMMA = rf"^[+-]?(?:(?:\d+|{_GROUPS % '[. ]'})(?:,\d+)?|,\d+){_EXPONENT}$"
_DECIMAL_COMMA = re.compile(r" *-?(?:0,\d+|[\d.]+,(?:\d\d?|\d{4,})) *[%€]? *")


def has_decimal_comma(cells: Iterable[str]) -> bool:
    """Whether any of `cells` is a number only if its comma is a decimal mark."""
    return any(_DECIMAL_COMMA.fullmatch(cell) for cell in cells if "," in cell)


def parse_number_candidates(text: pl.Series) -> pl.DataFrame:
    """Parse each cell with a decimal point (column `.`) and with a decimal comma (column `,`)."""
    cell = pl.col("text")
    digits = (
        cell.str.normalize("NFKC")
        .str.strip_chars(SPACES + "'\"=")
        .str.replace_all("[−–]", "-")
        .str.replace(r"^\((.*)\)$", "-$1")
        .str.replace(rf"^([+-]?) ?{_CURRENCY} ?| ?(?:{_CURRENCY}|%)$", "$1")
        .str.replace(r"^\((.*)\)$|^([\d.,]+)-$", "-$1$2")
        .str.replace_all("['’]", " ")
    )
    point = pl.when(cell.str.contains(_POINT)).then(cell.str.replace_all("[, ]", ""))
    comma = pl.when(cell.str.contains(_COMMA)).then(cell.str.replace_all("[. ]", "").str.replace(",", "."))
    candidates = text.to_frame("text").select(digits).select(point.alias("."), comma.alias(","))
    candidates = candidates.cast(pl.Float64, strict=False)
    if text.str.contains(":", literal=True).any():
        clock = text.str.extract_groups(r"^\s*(\d\d?):([0-5]\d)(?::([0-5]\d))?\s*$").struct.unnest()
        hour, minute, second = clock.cast(pl.Float64, strict=False).get_columns()
        candidates = candidates.select(pl.all().fill_null(hour + minute / 60 + second.fill_null(0) / 3600))
    return candidates


def list_units(numbers: pl.Series) -> list[str]:
    """Return the distinct currencies, `%` and `hours` that the formatted `numbers` show."""
    marks = numbers.str.replace_all(r"[\d\s.,'()+-]+", "").unique().str.normalize("NFKC")
    return (
        marks.str.extract(rf"({_CURRENCY}|[%:])").drop_nulls().replace(":", "hours").unique().sort().to_list()
    )


def is_currency(unit: str) -> bool:
    """Whether `unit` is a currency symbol or code."""
    return pl.Series([unit]).str.contains(f"^{_CURRENCY}$").item()


def is_same_unit(first: str, second: str) -> bool:
    """Whether two units are equal, or are a currency's code and its symbol."""
    codes = [{"US$": "USD", "元": "CNY", "円": "JPY"}.get(unit, unit) for unit in (first, second)]
    return codes[0] == codes[1] or _SYMBOLS.get(codes[0]) == second or _SYMBOLS.get(codes[1]) == first
