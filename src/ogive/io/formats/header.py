"""Detection of the header and of any preamble in the first rows of a file or sheet."""

import re
from collections import Counter
from dataclasses import dataclass

from ogive.errors import InputError
from ogive.io.cells import MISSING_NUMBERS, SPACES
from ogive.io.limits import MAX_COLUMNS
from ogive.io.names import ColumnIndex, make_unique_names, normalize_label
from ogive.io.options import SourceFormat

SAMPLE_ROWS = 120
_MAX_PREAMBLE_ROWS = 40
_NUMERIC = re.compile(r"(?:[A-Z]{3} |R\$)?[\W_]*\d[\d\W_]*(?:[eET][\d\W]+)?(?:Z| ?[AP]M| [A-Z]{3})?")
_RULE = re.compile(r"[-=+:|]*[-=]{3}[-=+:|]*")


@dataclass(frozen=True)
class Layout:
    """The columns of a table, the index of its first data row, and its header as written (if any)."""

    columns: list[str]
    data_start: int
    header_cells: list[str] | None
    skipped_rows: Counter[str]


def detect_layout(
    rows: list[list[str]], name: str, header: bool | None, training: SourceFormat | None
) -> Layout:
    """Find the header below any preamble. `training` is given for a table that is to be scored."""
    if max(map(len, rows), default=0) > MAX_COLUMNS:
        raise InputError(f"{name} has more than the limit of {MAX_COLUMNS:,} columns.")
    rows = [[cell.strip(SPACES) for cell in row] for row in rows]
    if not any(map(any, rows)):
        return Layout([], 0, [], Counter())
    body = _BodyProfile([row for row in rows if any(row)])
    known = ColumnIndex(training.columns if training else [])
    name_counts = [
        sum(known.get(cell) is not None for cell in set(row) if cell) if training else 0
        for row in rows[:_MAX_PREAMBLE_ROWS]
    ]
    if header is not False and training and training.header and max(name_counts):
        start, header = name_counts.index(max(name_counts)), True
    else:
        start = body.find_start(rows)
        if header is False or (training and not training.header and not max(name_counts)):
            # Without a header, a row of the full width is data even if most of its cells are empty.
            start = next((i for i in range(start) if len(rows[i]) == body.width and any(rows[i])), start)
    first = rows[start]
    if header is None and training:
        header = training.header or any(name_counts[start : start + 1]) or body.is_header(first)
    elif header is None:
        header = body.is_header(first) or body.is_text_header(rows[start:])

    skipped = Counter({"above the table": sum(map(any, rows[:start]))})
    if header:
        skipped["below the header (units or a rule)"] = has_subheader = int(
            body.is_subheader(rows[start + 1 :])
        )
        # R writes no name for its column of row names.
        padding = [""] if len(first) == body.width - 1 and body.has_row_names else []
        return Layout(make_unique_names(padding + first), start + 1 + has_subheader, first, skipped)
    width = body.width
    if width > len(known.columns) and not any(any(row[width - 1 :]) for row in rows[start:]):
        width -= 1  # The rows end in a delimiter.
    columns = make_unique_names([""] * width)
    if training and len(training.columns) - width in (0, 1):
        absent = training.target if len(training.columns) > width else None
        columns = [column for column in training.columns if column != absent][:width]
    return Layout(columns, start, None, skipped)


class _BodyProfile:
    """The width and column types of the data rows, estimated from the later rows of a sample."""

    def __init__(self, rows: list[list[str]]) -> None:
        rows = rows[len(rows) // 3 :][-max(5, min(40, 20_000 // len(rows[-1]))) :]
        self.width = max(Counter(map(len, rows)).items(), key=lambda item: item[::-1])[0]
        columns = [[row[j] for row in rows if j < len(row) and row[j]] for j in range(self.width)]
        self.filled = {j for j, cells in enumerate(columns) if 2 * len(cells) > len(rows)}
        self.numeric = [j for j, cells in enumerate(columns) if is_numeric_column(cells[-7:])]
        names = columns[0]
        is_index = all(map(str.isdecimal, names)) and names == sorted(names, key=lambda n: (len(n), n))
        is_unique = len(set(names)) == len(rows) and self.width - 1 in self.filled
        self.has_row_names = is_unique and (is_index or all(map(is_word, names)))

    def _select_numeric(self, row: list[str]) -> list[str]:
        return [row[j] for j in self.numeric if j < len(row)]

    def is_header(self, row: list[str]) -> bool:
        """Whether `row` has a word above a numeric column, or numbers the columns as pandas does."""
        is_range = len(row) > 2 and row[:-1] == [str(j) for j in range(len(row) - 1)]
        return is_range or any(map(is_word, self._select_numeric(row)))

    def is_text_header(self, rows: list[list[str]]) -> bool:
        """Whether, in a table without numeric columns, no cell of the first row recurs in its column."""
        if self.numeric or any(len(cell) > 80 for cell in rows[0]):
            return False
        keys = [normalize_label(cell) for cell in rows[0]]
        return not any(
            key and key == normalize_label(cell) for row in rows[1:] for key, cell in zip(keys, row)
        )

    def is_subheader(self, rows: list[list[str]]) -> bool:
        """Whether the first of the `rows` below a header is a rule, or has units above numeric columns."""
        if len(rows) < 2 or any(map(is_numeric, rows[0])):
            return False
        if any(rows[0]) and all(_RULE.fullmatch(cell) for cell in rows[0] if cell):
            return self.width > 1
        units = list(filter(is_word, self._select_numeric(rows[0])))
        # One repeated word is more likely a missing-value marker, unless it is in brackets.
        has_units = len(set(units)) > 1 or any(unit[0] in "([" for unit in units)
        return has_units and all(map(set(units).isdisjoint, rows[1:]))

    def find_start(self, rows: list[list[str]]) -> int:
        """Return the index of the header, or of the first data row."""
        top = [(index, row) for index, row in enumerate(rows) if any(row)][:_MAX_PREAMBLE_ROWS]
        start = None
        for (index, row), (_, following) in zip(top, [*top[1:], (0, [])]):
            filled_count = len(self.filled & {j for j, cell in enumerate(row) if cell})
            is_complete = filled_count >= len(self.filled) - (not row[0]) and len(row) >= min(2, self.width)
            if start is None:
                is_data = len(row) == self.width and any(map(is_numeric, self._select_numeric(row)))
                is_partial = 2 * filled_count > len(self.filled) or (is_data and not self.is_header(row))
                is_comment = row[0].startswith("#")
                if (is_complete and not is_comment) or (
                    (is_complete or is_partial) and not self.is_header(following)
                ):
                    start = index
            elif is_complete and not any(rows[index - 1]) and self.is_header(row):
                # A second header after a blank line means that the first was export metadata.
                has_only_names = all(is_word(cell) for cell in row if cell)
                if has_only_names and not self.is_header(following):
                    return start if row == rows[start] or index - start > 10 else index
        return top[0][0] if start is None else start


def is_numeric(cell: str) -> bool:
    """Whether a cell looks like a number, a date or a time."""
    return len(cell) < 50 and bool(_NUMERIC.fullmatch(cell))


def is_word(cell: str) -> bool:
    """Whether a cell is neither numeric nor a missing-value marker."""
    return not is_numeric(cell) and cell.lower() not in MISSING_NUMBERS and cell.lower().lstrip("+-") != "inf"


def is_numeric_column(cells: list[str]) -> bool:
    """Whether more of `cells` are numeric than are words."""
    return sum(map(is_numeric, cells)) > sum(map(is_word, cells))
