"""Parsing of dates and timestamps in ISO, regional and spreadsheet formats."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from ogive.io.cells import SPACES

POSIX_CENTURY_START = 1969
_CENTURY_STARTS = np.arange(1850, 2100)
_LAST_DEFAULT_YEAR = 2049  # Without other evidence, a column's last two-digit year is in 1950 to 2049.
_SERIAL_EPOCH = 25_569  # The spreadsheet serial number of 1970-01-01.
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sept?(?:ember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_YEAR = r"(\d{4}|\d\d)"
# Each format is rewritten as year-month-day, or as first/second/year where the order is ambiguous.
_REWRITES = [
    (rf"^(\d\d?)-(\d\d?)-{_YEAR}\b", "$1/$2/$3"),
    (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", ""),
    (r"^(\d{4})[/.年](\d\d?)[/.月](\d\d?)日?", "$1-$2-$3"),
    (r"^((?:19|20)\d\d)[-/](\d\d)$", "$1-$2-1"),
    (rf"^(\d\d?)(?:st|nd|rd|th|\.)?[ /-]?({_MONTH})\.?,?[ /-]?{_YEAR}", "$3-$2-$1"),
    (rf"^({_MONTH})\.?[ /-](\d\d?)(?:st|nd|rd|th)?,?[ /-]{_YEAR}", "$3-$1-$2"),
    (rf"^({_MONTH})\.?[ -](\d{{4}})$", "$2-$1-1"),
    (r"^(\d\d?)\. ?(\d\d?)\. ?(\d{4})|^(\d\d)\.(\d\d)\.(\d\d)", "$1$4/$2$5/$3$6"),
]
_TIMESTAMP = (
    r"^(?<year>\d{4}|\d\d)-(?<month>\d\d?|[a-z]{3})[a-z]*-(?<day>\d\d?)"
    r"(?:(?:t|,? )(?<hour>\d\d?):(?<minute>[0-5]\d)(?::(?<second>(?:[0-5]\d|60)(?:\.\d+)?))? ?(?<half>[ap]m)?"
    r" ?(?<zone>(?:z|utc|gmt)?(?:(?<zone_hour>[+-](?:0\d|1[0-4])):?(?<zone_minute>[0-5]\d)?)?))?$"
)
_NUMERIC_FORMAT = re.compile(
    r"(?:(\d{4})-\d\d-\d\d|\d\d?([-/.])\d\d?\2\d{4})(?:([T ])\d\d?:\d\d(:\d\d(?:\.\d+)?)?(Z?))?"
)


def parse_uniform_dates(text: pl.Series, order: str | None) -> pl.Series | None:
    """Fast path for a column that is all in its first cell's numeric format. `order` is "day" or "month"."""
    match = _NUMERIC_FORMAT.fullmatch(text.drop_nulls().head(1).str.join().item())
    if not match or not (match[1] or order):
        return None
    year, separator, time_separator, seconds, zone = match.groups("")
    date = "%Y-%m-%d" if year else ("%d/%m/%Y" if order == "day" else "%m/%d/%Y").replace("/", separator)
    time = time_separator and f"{time_separator}%H:%M{seconds and ':%S'}{'%.f' * ('.' in seconds)}"
    unzoned = text.str.strip_suffix(zone) if zone else text
    times = unzoned.str.to_datetime(date + time, time_unit="us", strict=False, cache=False)
    if times.null_count() > text.null_count() or (times.dt.year() < 1000).any():
        return None
    return times.dt.replace_time_zone("UTC") if zone else times


def parse_compact_dates(column: pl.Series) -> pl.Series | None:
    """Return the dates if every number in `column` is in YYYYMMDD form."""
    first = next((value for value in column.head(20).to_list() if value is not None and value == value), 0)
    if not 1900_01_01 <= first <= 2100_12_31:
        return None
    text = column.cast(pl.Float64).fill_nan(None).cast(pl.String)
    times = text.str.to_datetime("%Y%m%d.0", time_unit="us", strict=False)
    is_valid = times.null_count() == text.null_count() and text.str.contains(r"^(19|20|21)\d{6}\.0$").all()
    return times if is_valid else None


def convert_serial_dates(serials: pl.Series) -> pl.Series:
    """Convert spreadsheet serial numbers (days since 1899-12-30) to timestamps, to the second."""
    seconds = ((serials.cast(pl.Float64) - _SERIAL_EPOCH) * 86_400).round().cast(pl.Int64, strict=False)
    return (seconds * 1_000_000).cast(pl.Datetime("us"))


def choose_century_start(years: np.ndarray, known_years: Sequence[int] = ()) -> int:
    """Return the 100-year window that minimises the range of the two-digit `years` and `known_years`."""
    starts = _CENTURY_STARTS[:, None]
    expanded = np.hstack([starts + (years - starts) % 100, np.tile(known_years, (len(starts), 1))])
    distance = np.abs(expanded.max(axis=1) - (_LAST_DEFAULT_YEAR - 49.5))
    return int(_CENTURY_STARTS[np.lexsort((distance, np.ptp(expanded, axis=1)))[0]])


def merge_century_starts(starts: list[int]) -> int:
    """Return one window for partitions that each centred a window on their own years."""
    centers = np.array(starts) + 50
    if np.ptp(centers) > 50:
        start = choose_century_start(centers % 100)
        centers = start + (centers - start) % 100
    return int(centers.min() + centers.max()) // 2 - 50


def parse_date_candidates(text: pl.Series, get_century_start: Callable[[pl.Series], int]) -> pl.DataFrame:
    """Parse each cell to UTC with the `day` first and with the `month` first.

    `has_zone` and `has_short_year` describe each cell. `get_century_start` receives the years as written.
    """
    cell = pl.col("text").str.strip_chars(SPACES + "'").str.to_lowercase().str.replace_all(r"\s+", " ")
    for pattern, replacement in _REWRITES:
        cell = cell.str.replace(pattern, replacement)
    cells = text.to_frame("text").select(cell)["text"]
    fields = (
        cells.str.replace(rf"^(\d\d?)/(\d\d?)/{_YEAR}", "$3-$1-$2")
        .str.extract_groups(_TIMESTAMP)
        .struct.unnest()
    )
    fields = fields.with_columns(
        pl.col("year").cast(pl.Int32, strict=False),
        pl.col("month").replace(_MONTHS, [str(index) for index in range(1, 13)]),
        pl.col("hour", "minute", "second", "zone_minute").cast(pl.Float64, strict=False).fill_null(0),
    )
    year, hour, half, zone_hour = map(pl.col, ("year", "hour", "half", "zone_hour"))
    if (fields["year"] < 100).any():
        start = get_century_start(fields["year"].drop_nulls().unique())
        year = pl.when(year < 100).then(start + (year - start) % 100).otherwise(year)
    hour = pl.when(half.is_null()).then(hour).when(hour <= 12).then(hour % 12 + 12 * (half == "pm"))
    seconds = 3600 * hour + 60 * pl.col("minute") + pl.col("second")
    zone_sign = 1 - 2 * zone_hour.str.starts_with("-").cast(pl.Int8)
    offset = 3600 * zone_hour.cast(pl.Float64, strict=False) + 60 * zone_sign * pl.col("zone_minute")
    micros = pl.when(seconds <= 86_400).then((seconds - offset.fill_null(0)) * 1e6).round().cast(pl.Int64)
    # A spreadsheet shows a date that has lost its format as a serial number.
    serials = convert_serial_dates(
        text.str.extract(r"^\s*([3-5]\d{4}(?:\.\d+)?)\s*$").cast(pl.Float64, strict=False)
    )

    def build_times(month: str, day: str) -> pl.Expr:
        date = pl.concat_str(year, month, day, separator="-").str.to_date("%Y-%m-%d", strict=False)
        return (date.dt.epoch("us") + micros).cast(pl.Datetime("us")).fill_null(serials)

    month_first = build_times("month", "day")
    return fields.select(
        day=pl.when(cells.str.contains("/")).then(build_times("day", "month")).otherwise(month_first),
        month=month_first,
        has_zone=pl.col("zone") != "",
        has_short_year=pl.col("year") < 100,
    )
