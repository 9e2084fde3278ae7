"""Views of a column of any type as numbers or as labels."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from ogive.errors import InputError
from ogive.io.batch import Batch
from ogive.io.forks import check_polars_threads
from ogive.io.names import clean_text, quote_value

# Missing-value markers, in lower case. Some markers of a missing number are valid labels.
MISSING_LABELS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "?"})
MISSING_NUMBERS = MISSING_LABELS.union("none nil missing nat n.a. #na ?? . .. - -- – —".split())  # noqa: SIM905
ZERO_PADDED_PATTERN = r"^ *0[0-9]{2,} *$"  # A code such as 007. Two digits are more likely a month.
ISO_TIME = "%Y-%m-%d %H:%M:%S%.f"
SPACES = " \t\r\n\0\xa0\u2009\u200b\u202f\u3000\ufeff"
_SHRUNK_DTYPES = {pl.Int8: np.int8, pl.Int16: np.int16, pl.Int32: np.int32}
_MAX_CACHED_NUMERIC_ROWS = 5000  # Casting a longer numeric column again costs less than holding it twice.
_MAX_PYTHON_ROWS = 200  # Python handles this many rows faster than polars starts a query.


def parse_float(text: str) -> float | None:
    """Return the finite number in `text`, or None."""
    try:
        value = float(text)
    except ValueError:
        return None
    return value if math.isfinite(value) and "_" not in text else None


def format_value(value: object) -> str:
    """Format one value as a label: 3.0 is "3", and a missing value is ""."""
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    return clean_text(value) if isinstance(value, str) else str(value).removesuffix(" 00:00:00")


def is_missing_number(text: pl.Series) -> pl.Series:
    """Return a mask of the strings that mark a missing number."""
    if len(text) <= _MAX_PYTHON_ROWS:
        markers = [(cell or "").strip(SPACES).lower() in MISSING_NUMBERS for cell in text.to_list()]
        return pl.Series(text.name, markers, pl.Boolean)
    prefixes = text.str.strip_chars(SPACES).str.head(1 + max(map(len, MISSING_NUMBERS)))
    return prefixes.str.to_lowercase().is_in(list(MISSING_NUMBERS)).fill_null(True)


def is_blank_row(frame: pl.DataFrame) -> pl.Series:
    """Return a mask of the rows that hold only nulls and whitespace."""
    is_blank = pl.Series([True]).new_from_index(0, frame.height)
    for column in sorted(frame, key=lambda column: (column.dtype == pl.String, column.null_count())):
        is_text = column.dtype == pl.String
        is_blank &= column.str.strip_chars(SPACES).fill_null("") == "" if is_text else column.is_null()
        if not is_blank.any():
            break
    return is_blank


def cast_to_floats(column: pl.Series) -> np.ndarray:
    """Return float64 values, with NaN for anything that is not a number."""
    dtype = column.dtype
    if dtype == pl.Float64 or (dtype in _SHRUNK_DTYPES and not column.has_nulls()):
        return column.to_numpy().astype(float, copy=False)
    if dtype.is_temporal() or dtype.is_nested():
        return np.full(len(column), np.nan)
    if not (dtype.is_numeric() or dtype == pl.Boolean):
        column = column.cast(pl.String).str.strip_chars(SPACES)
    return column.cast(pl.Float64, strict=False).to_numpy()


def cast_to_days(column: pl.Series) -> np.ndarray:
    """Return days since 1970-01-01, with NaN for anything that is not a date."""
    if column.dtype == pl.String:
        column = column.str.to_datetime(ISO_TIME, time_unit="us", strict=False)
    if column.dtype not in (pl.Date, pl.Datetime):
        return np.full(len(column), np.nan)
    return column.dt.epoch("us").cast(pl.Float64).to_numpy() / 86_400e6


def get_floats(batch: Batch, column: str, date: bool = False) -> np.ndarray:
    """Return a column as float64, with NaN for anything that is not a number (or with `date`, a date)."""
    cast = cast_to_days if date else cast_to_floats
    is_cached = len(batch) <= _MAX_CACHED_NUMERIC_ROWS or not batch.get_dtype(column).is_numeric()
    return batch.parse_column(cast, column, is_cached)


def get_finite_floats(batch: Batch, column: str, date: bool = False) -> np.ndarray:
    """Like `get_floats`, but raise `InputError` for a word or an infinity."""
    values = get_floats(batch, column, date)
    if (is_finite := np.isfinite(values)).all():
        return values
    is_suspect = np.isinf(values) if batch.get_dtype(column).is_numeric() and not date else ~is_finite
    if is_suspect.any():
        suspects = batch.take(is_suspect)
        cells = suspects.get_column(column)
        is_missing = cells.is_null() if cells.dtype.is_nested() else is_missing_number(cells.cast(pl.String))
        for row in (~is_missing).arg_true().head(1):
            raise InputError(
                f"Column {quote_value(column)} has {quote_value(format_value(cells[row]))} in "
                f"{suspects.format_row_location(row)}, where a {'date' if date else 'finite number'} "
                "belongs; correct it, or list it in --na-values."
            )
    return values


@dataclass(frozen=True)
class LabelCodes:
    """A factorised column: its `distinct` values, some perhaps unused, and each row's index into them."""

    distinct: pl.Series
    codes: np.ndarray

    def take(self, rows: np.ndarray) -> LabelCodes:
        """Return the codes of `rows`."""
        return LabelCodes(self.distinct, self.codes[rows])

    def format_values(self) -> list[str]:
        """Return the distinct values as labels, with "" for a blank."""
        return [format_value(value) for value in self.distinct.to_list()]

    def is_missing(self) -> np.ndarray:
        """Return a mask of the rows that hold a missing-value marker."""
        return np.array([text.lower() in MISSING_LABELS for text in self.format_values()], bool)[self.codes]


def factorize_column(column: pl.Series) -> LabelCodes:
    """Find the distinct values of a column, so that string operations run once for each."""
    if column.dtype.is_nested():
        raise InputError(f"Column {quote_value(column.name)} holds lists or records, not single values.")
    if column.dtype in (pl.Categorical, pl.Enum, pl.Null):
        column = column.cast(pl.String)
    if column.dtype == pl.String and len(column) <= _MAX_PYTHON_ROWS:
        indices: dict[str, int] = {}
        codes = np.array(
            [indices.setdefault(text or "", len(indices)) for text in column.to_list()], np.uint32
        )
        return LabelCodes(pl.Series(list(indices), dtype=pl.String), codes)
    if column.dtype == pl.String:
        check_polars_threads()
        return get_category_codes(column.fill_null("").cast(pl.Categorical(pl.Categories.random())))
    if column.dtype.is_numeric() and len(column) and not column.has_nulls():
        values = column.to_numpy()
        low, high = float(values.min()), float(values.max())
        if abs(low) < 1e9 and high - low < 255:  # Small integers are their own codes.
            codes = (values - low).astype(np.uint8)
            if np.array_equal(codes + low, values):
                return LabelCodes(pl.Series(low + np.arange(int(codes.max()) + 1)), codes)
        elif abs(low) < 1e9 and high - low < 4 * len(column) and column.dtype.is_integer():
            # Identifiers index a table, which is several times faster than a binary search for each row.
            offsets, is_present = (
                np.subtract(values, int(low), dtype=np.intp),
                np.zeros(int(high - low) + 1, bool),
            )
            is_present[offsets] = True
            distinct = pl.Series(np.flatnonzero(is_present) + int(low), dtype=column.dtype)
            return LabelCodes(distinct, (is_present.cumsum(dtype=np.uint32) - 1).take(offsets))
    distinct = column.unique().sort()
    return LabelCodes(distinct, distinct.search_sorted(column).to_numpy())


def get_category_codes(column: pl.Series) -> LabelCodes:
    """Return the factorisation that a Categorical column holds. It must have its own `pl.Categories`."""
    codes = column.to_physical().to_numpy()
    if (count := codes.max(initial=0) + 1) <= _MAX_PYTHON_ROWS:
        return LabelCodes(pl.Series([text or "" for text in column.dtype.categories], dtype=pl.String), codes)  # type: ignore[attr-defined]
    indices = pl.Series(np.arange(count, dtype=codes.dtype))
    # Threads that insert the same category at once may leave a code unused.
    return LabelCodes(indices.cat.to(column.dtype, strict=False).cast(pl.String).fill_null(""), codes)


def get_label_codes(batch: Batch, column: str) -> LabelCodes:
    """Return a column of `batch`, factorised."""
    return batch.parse_column(factorize_column, column)


def shrink_integers(column: pl.Series) -> pl.Series:
    """Cast a float column that holds only integers to the narrowest integer type, which saves memory."""
    if column.dtype != pl.Float64 or column.has_nulls() or not (len(column) and column[0].is_integer()):
        return column
    values = column.to_numpy()
    for dtype in _SHRUNK_DTYPES.values():
        with np.errstate(invalid="ignore"):
            if np.array_equal(integers := values.astype(dtype), values):
                return pl.Series(column.name, integers)
    return column


def concat_frames(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate frames that were typed separately, and so can disagree on the type of a column."""
    if all(frame.schema == frames[0].schema for frame in frames[1:]):
        return pl.concat(frames)
    return pl.DataFrame([pl.concat(_unify_types(chunks)) for chunks in zip(*frames)])


def _unify_types(chunks: tuple[pl.Series, ...]) -> list[pl.Series]:
    dtypes = {chunk.dtype for chunk in chunks if chunk.null_count() < len(chunk)} or {pl.String()}
    if len(dtypes) == 1 or all(dtype.is_signed_integer() for dtype in dtypes):
        dtype = pl.concat([pl.DataFrame(schema={"x": d}) for d in dtypes], how="vertical_relaxed").dtypes[0]
        return [chunk.cast(dtype) for chunk in chunks]
    if all(dtype.is_numeric() for dtype in dtypes):
        return [chunk.cast(pl.Float64) for chunk in chunks]
    if all(isinstance(dtype, pl.List | pl.Array) for dtype in dtypes):
        return [chunk.cast(pl.List(pl.Float64)) for chunk in chunks]
    if any(dtype.is_nested() for dtype in dtypes):
        raise InputError(f"Column {quote_value(chunks[0].name)} mixes lists and single values.")
    return [_cast_to_string(chunk) for chunk in chunks]


def _cast_to_string(column: pl.Series) -> pl.Series:
    if column.dtype.is_temporal():
        return column.cast(pl.Datetime("us")).dt.to_string(ISO_TIME)
    return column.cast(pl.String).str.strip_suffix(".0" if column.dtype.is_float() else "")
