"""Detection of rows that are not observations: remarks by their structure, and totals by their arithmetic."""

import re
from collections.abc import Iterable, Iterator
from statistics import median_high

import numpy as np
import polars as pl

from ogive.io.cells import SPACES, parse_float
from ogive.io.formats.header import is_numeric, is_numeric_column, is_word
from ogive.io.parsing.numbers import parse_number_candidates

EDGE_ROWS = 40
"""How many rows at each end of a table are examined."""
_MAX_FOOTER_ROWS = 12
_MAX_TRAILING_TOTALS = 4  # Such as a subtotal at two levels, a grand total and a mean.
_END_MARKER = re.compile(r"```|\(\d+ rows?(?: affected)?\)")
_LABEL_PARTS = (r"^(\S*)", r"(\S*)$", r"(.{0,2})$")  # The last serves scripts without spaces.


def count_footer_rows(rows: list[list[str]], is_scoring: bool) -> int:
    """Return how many of the last `rows` of a table are remarks, or are blank rows between remarks."""
    rows = [[cell.strip(SPACES) for cell in row] for row in rows]
    end = len(rows)
    for index in range(len(rows) - 1, 0, -1)[:_MAX_FOOTER_ROWS]:
        if any(rows[index]):
            if not _is_remark(rows[index], rows[:index], is_scoring):
                break
            end = index
    return len(rows) - end


def _is_remark(row: list[str], previous: list[list[str]], is_scoring: bool) -> bool:
    above = list(filter(any, previous))
    filled = [j for j, cell in enumerate(row) if cell]
    label, column = row[filled[0]], [cells[filled[0]] for cells in above if filled[0] < len(cells)]
    if len(filled) == 1 and _END_MARKER.fullmatch(label):
        return True
    if not above or label in column or not is_word(label):
        return False
    usual_count = median_high(sum(map(bool, cells)) for cells in above)
    if is_numeric_column(column) and (len(filled) == 1 < usual_count or len(filled) + 1 < usual_count):
        return True
    if len(filled) > 2 or usual_count <= 2 * len(filled):
        return False
    word_count = len(label.split())
    if next((not any(cells) for cells in previous[::-1] if sum(map(bool, cells)) not in (1, 2)), False):
        return word_count > 1 or not re.search(r"\d", label)  # It follows a blank row.
    if len(row) < usual_count:
        return word_count > 1  # It lacks the delimiters of a record.
    usual_word_count = median_high([len(text.split()) for text in column] or [0])
    return not is_scoring and len(filled) == 1 and word_count >= usual_word_count + 2


def select_edge_columns[T](columns: list[T]) -> list[T]:
    """Return the columns that are searched for totals: all of them, unless the table is wide."""
    return columns if len(columns) <= 40 else columns[:20] + columns[-20:]


def may_end_in_totals(rows: list[list[str]]) -> bool:
    """A cheap test on the last `rows`, which spares most tables the pass of `find_totals`."""
    width = max(map(len, rows), default=0)
    cells = [select_edge_columns(row) for row in rows if len(row) == width and any(row)]
    columns = [
        column for column in zip(*cells) if any(is_numeric(cell.strip(SPACES)) for cell in column[-8:])
    ]
    if len(cells) < 3 or not columns:
        return False
    numbers = {cell: _estimate_number(cell) for cell in set().union(*columns)}
    values = np.array([[numbers[cell] for cell in column] for column in columns]).T
    for index in range(max(2, len(values) - _MAX_TRAILING_TOTALS), len(values)):
        row, above = values[index], values[:index]
        sums = np.cumsum(above[::-1], axis=0)[1:]
        largest = np.abs(above).max(axis=0)
        is_sum = (np.abs(sums - row) < 0.01 * np.abs(row)) | (np.abs(row) > 2 * largest)
        is_outlier = (np.abs(row) > 5 * largest) & (np.count_nonzero(above, axis=0) > 4)
        if 2 * is_sum.sum(axis=1).max() >= max(1, np.count_nonzero(row)) or is_outlier.any():
            return True
        if index > 5 and ((row % 1 != 0) & (above % 1 == 0).all(axis=0) & (np.abs(row) < largest)).any():
            return True  # The mean of a column of integers.
    return False


def _estimate_number(cell: str) -> float:
    if (value := parse_float(cell)) is None and is_numeric(cell.strip(SPACES)):
        value = parse_float(re.sub(r"[^-\d,.]|[,.](?=\d{3}\b)", "", cell).replace(",", "."))
    return value or 0


def find_totals(cells: pl.DataFrame, decimal: str, earlier: Iterable[pl.DataFrame] = ()) -> np.ndarray:
    """Return a mask of the rows of `cells`, a frame of strings, that are totals or subtotals of other rows.

    `earlier` yields the preceding blocks of a large file, which contribute only their sums.
    """
    values = _parse_numbers(cells, decimal)
    rows = np.flatnonzero(~np.isnan(values).all(axis=1))
    labels = cells[rows].select(pl.all().fill_null("").str.strip_chars(SPACES))
    sums = [np.nansum(_parse_numbers(block, decimal), axis=0) for block in earlier]
    is_total = np.zeros(cells.height, dtype=bool)
    if sums:
        found = _find_trailing_totals(np.vstack([np.sum(sums, axis=0), values[rows]]), None)[1:]
    elif not (found := _find_trailing_totals(values[rows], labels)).any():
        found = _find_trailing_totals(values[rows[::-1]], labels.reverse())[::-1]
    is_total[rows] = found
    return is_total


def _parse_numbers(cells: pl.DataFrame, decimal: str) -> np.ndarray:
    """Return the cells as a matrix with NaN for text. `decimal` applies where a column is ambiguous."""
    columns = []
    for text in cells.iter_columns():
        values = text.cast(pl.Float64, strict=False)
        has_numbers = any(map(is_numeric, text.drop_nulls().tail(EDGE_ROWS)))
        if has_numbers and (decimal == "," or values.null_count() > text.null_count()):
            candidates = parse_number_candidates(text)
            values = candidates[min(",.", key=lambda mark: (candidates[mark].null_count(), mark != decimal))]
        columns.append(np.nan_to_num(values.to_numpy(), nan=np.nan, posinf=np.nan, neginf=np.nan))
    return np.column_stack(columns)


def _find_trailing_totals(values: np.ndarray, labels: pl.DataFrame | None) -> np.ndarray:
    """Test each of the last rows as a mean, as the last of a series of subtotals, and as a grand total."""
    is_total = np.zeros(len(values), dtype=bool)
    trailing = range(max(2, len(values) - _MAX_TRAILING_TOTALS), len(values))
    for index in trailing:
        rows = np.flatnonzero(~is_total[: index + 1])
        # In column-major order, the sums of a narrow matrix are several times faster.
        remaining = values.T.take(rows, axis=1).T
        if _is_mean(values[index], remaining[:-1]):
            is_total[index] = True
            continue
        # A match by coincidence is likelier in a row that other rows follow.
        significance = 1e-2 if index == trailing[-1] else 1e-4
        for is_marked in _iter_markings(None if labels is None else labels[rows], len(rows)):
            is_match, probability = _match_sums(remaining, is_marked)
            if is_match[-1] and probability < significance:
                is_total[rows[is_match]] = True
                break
    return is_total


def _iter_markings(labels: pl.DataFrame | None, row_count: int) -> Iterator[np.ndarray]:
    """Yield masks of the rows that share a blank or a word with the last row, then that row alone."""
    for column in [] if labels is None else labels.iter_columns():
        for pattern in () if is_numeric(column[-1]) else _LABEL_PARTS:
            previous, last = column.tail(2).str.extract(pattern)
            if previous != last:
                # A literal search is far faster than the pattern, and leaves it few rows.
                is_marked = column.str.contains(last, literal=True).to_numpy(writable=True)
                parts = column.filter(is_marked).str.extract(pattern)
                is_marked[np.flatnonzero(is_marked)] = (parts == last).to_numpy()
                yield is_marked
    yield np.arange(row_count) == row_count - 1


def _is_close(shown: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """Whether each `shown` value is `exact` rounded for display, allowing for rounded addends."""
    digits = sum(np.round(shown, count) != shown for count in range(7))
    return np.abs(shown - exact) <= np.clip(0.5 * 10.0**-digits, 1e-3 * np.abs(shown), 2e-2 * np.abs(shown))


def _is_mean(row: np.ndarray, data: np.ndarray) -> bool:
    """Whether `row` holds the column means of `data`, one of them a fraction in a column of integers."""
    means = np.nansum(data, axis=0) / np.maximum(1, (~np.isnan(data)).sum(axis=0))
    is_mean = len(data) > 5 and _is_close(row, means).sum() == (~np.isnan(row)).sum() > 1
    return is_mean and ((row % 1 > 0) & ~(data % 1 > 0).any(axis=0)).any()


def _match_sums(values: np.ndarray, is_marked: np.ndarray) -> tuple[np.ndarray, float]:
    """Compare each marked row with the unmarked rows since the previous one.

    Return the mask of the matches, and a rough probability that they are all coincidences.
    """
    ends = np.flatnonzero(is_marked)
    starts = np.r_[0, ends[:-1] + 1]
    ends, starts = ends[ends > starts], starts[ends > starts]
    data = np.where(is_marked[:, None], np.nan, values)
    is_present = ~np.isnan(data)
    shown, sums = values[ends], np.add.reduceat(np.where(is_present, data, 0), starts)
    counts = np.add.reduceat(is_present, starts, dtype=int)
    is_sum = _is_close(shown, sums)
    # A totals row can show the mean or the count of one column, and anything at all for a ratio.
    is_explained = (is_sum | _is_close(shown, sums / np.maximum(counts, 1)) | (shown == counts)) & (
        shown != 0
    )
    is_informative = ~np.isnan(shown) & ((shown != 0) | (sums != 0))
    matches = is_sum.any(axis=1) & (2 * is_explained.sum(axis=1) >= is_informative.sum(axis=1))
    is_match = np.zeros(len(values), bool)
    is_match[ends[matches]] = True
    if matches.mean() < 0.8:
        return is_match, 1
    # A copy of one row is no evidence, nor is the third term of an arithmetic progression.
    is_progression = (counts == 2) & np.isclose(shown, 2 * values[ends - 1] - values[ends - 2])
    is_evidence = is_sum & (counts > 1) & (shown != 0) & ~is_progression
    probability = 1.0
    for column in np.flatnonzero(is_evidence[matches].any(axis=0)):
        totals = np.abs(shown[is_evidence[:, column] & matches, column])
        resolution = np.diff(np.unique(np.nan_to_num(np.r_[0, values[:, column]]))).min()
        tail = np.minimum(1, np.nanmax(np.abs(data[:, column])) / totals) ** 2
        probability *= np.prod(np.clip(resolution / totals, 2e-3, 1) * tail)
    return is_match, probability
