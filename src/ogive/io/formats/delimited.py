"""CSV, TSV and other delimited text."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice

import polars as pl

from ogive.errors import InputError
from ogive.io.cells import ZERO_PADDED_PATTERN, is_blank_row
from ogive.io.formats import totals
from ogive.io.formats.dialect import count_bytes, detect_dialect
from ogive.io.formats.header import SAMPLE_ROWS, detect_layout
from ogive.io.formats.reader import Reader
from ogive.io.formats.stream import Stream
from ogive.io.names import quote_value
from ogive.io.options import ReadOptions, SourceFormat
from ogive.io.parsing.numbers import has_decimal_comma

MAX_REPORT_BYTES = 20_000_000
"""A larger file is searched only for a final total, as subtotals need the whole text in memory."""
_TAIL_BYTES = 1 << 16
_PLAIN_NUMBERS = re.compile(r"(?:[-+.\deE ]|NA)*")
_SEP_LINE = re.compile(r'"?sep=([^\w"\n])"?\n')


class DelimitedReader(Reader):
    """A text file with one record per line. `sample` is its first lines."""

    accepted_options = ("encoding", "delimiter", "header")

    def __init__(
        self, stream: Stream, sample: str, options: ReadOptions, training: SourceFormat | None
    ) -> None:
        sep_line = _SEP_LINE.match(sample)
        delimiter = options.get_delimiter() or (sep_line[1] if sep_line else None)
        self._dialect = detect_dialect(sample, delimiter, options, training)
        text = self._dialect.normalize(sample.encode()).decode()
        records = list(islice(self._dialect.iter_records(text), SAMPLE_ROWS))
        rows = [[] if sep_line and index == 0 else cells for index, (cells, _) in enumerate(records)]
        self._layout = layout = detect_layout(rows, stream.name, options.header, training)
        super().__init__(stream.name, layout.columns, 3 * stream.size)
        self._stream, self._is_scoring = stream, training is not None
        self._preamble_lines = (
            text.count("\n", 0, records[layout.data_start - 1][1]) if layout.data_start else 0
        )
        self._first_rows = rows[layout.data_start :][: totals.EDGE_ROWS]
        self._numeric: set[str] = set()
        self.header, self.skipped_rows = layout.header_cells is not None, layout.skipped_rows
        self.has_comma_groups = self._dialect.delimiter in ",\x1f"
        if self._dialect.delimiter == ";" or has_decimal_comma(cell for row in rows for cell in row):
            self.decimal = None

    def iter_frames(self, columns: list[str], size: int, numeric: Collection[str]) -> Iterator[pl.DataFrame]:
        """Yield `columns` from about `size` bytes at a time. Those in `numeric` may be parsed as floats."""
        full_rows = [row for row in self._first_rows[:20] if len(row) >= len(self.columns)]
        self._numeric = {
            name
            for name, cells in zip(self.columns, zip(*full_rows))
            if name in numeric and _PLAIN_NUMBERS.fullmatch(" ".join(cells)) and set(cells) - {"", "NA"}
            if self._is_scoring or not _may_be_codes(cells)
        }
        self.skipped_rows, row_count = Counter(self._layout.skipped_rows), 0
        is_small = self._stream.size <= MAX_REPORT_BYTES
        for text, is_last in self._iter_text(max(size, 2 * self._stream.size) if is_small else size):
            if is_last:
                text = self._drop_footer(text, is_small, size)
            for block in _split_records(text, size) if is_small else filter(None, [text]):
                frame = self._parse_rows(block, columns, row_count)
                row_count += frame.height
                yield frame

    def _iter_text(self, size: int) -> Iterator[tuple[bytes, bool]]:
        """Yield the normalised text below the header, with a flag on the last block."""
        skip_count, pending = self._preamble_lines, b""
        for text in self._stream.iter_blocks(size, self._dialect.find_end):
            if skip_count:
                lines = text.split(b"\n", skip_count)
                text, skip_count = lines[-1], skip_count - (len(lines) - 1)
            if pending and len(text) > min(size // 2, _TAIL_BYTES):  # A footer must not be split.
                yield pending, False
                pending = b""
            pending += self._dialect.normalize(text)
        yield pending, True

    def _drop_footer(self, text: bytes, is_whole_file: bool, size: int) -> bytes:
        """Remove trailing empty rows and remarks from the last block, and any totals."""
        text = self._drop_empty_tail(text)
        lines = text[-_TAIL_BYTES:].decode(errors="replace").split("\n")[len(text) > _TAIL_BYTES : -1]
        # A line with an odd number of quotes is part of a multi-line record.
        rows = [
            ["?"] * len(self.columns)
            if line.count('"') % 2
            else next(self._dialect.iter_records(line + "\n"))[0]
            for line in lines[-totals.EDGE_ROWS :]
        ]
        if count := totals.count_footer_rows(rows, self._is_scoring):
            self.skipped_rows["below the table"] += sum(map(any, rows[-count:]))
            text, rows = self._drop_empty_tail(text.rsplit(b"\n", count + 1)[0] + b"\n"), rows[:-count]
        if not (
            totals.may_end_in_totals(rows)
            or (is_whole_file and totals.may_end_in_totals(self._first_rows[::-1]))
        ):
            return text
        indices = totals.select_edge_columns(list(range(len(self.columns))))
        earlier = () if is_whole_file else (block for block, is_last in self._iter_text(size) if not is_last)
        is_total = totals.find_totals(
            self._read_csv(text, indices),
            self.decimal or ",",
            (self._read_csv(block, indices) for block in earlier),
        )
        if not is_total.any():
            return text
        self.skipped_rows["of totals"] += int(is_total.sum())
        records = pl.Series([text]).cast(pl.String).str.extract_all(r'(?:[^"\n]|"[^"]*")*\n')[0]
        return self._drop_empty_tail(records.filter(~is_total).str.join().item().encode())

    def _drop_empty_tail(self, text: bytes) -> bytes:
        # Spreadsheets leave rows of bare delimiters, but in a narrow table they can be rows to score.
        keeps_rows = self._is_scoring and len(self.columns) <= 3
        end = len(text.rstrip(b"\n " + (b"" if keeps_rows else b"\t" + self._dialect.delimiter.encode())))
        end = end and text.find(b"\n", end) + 1
        self.skipped_rows["of empty cells"] += sum(bool(line.strip(b" ")) for line in text[end:].split(b"\n"))
        return text[:end]

    def _parse_rows(self, text: bytes, columns: list[str], row_offset: int) -> pl.DataFrame:
        frame = self._parse_cells(text, columns, row_offset)
        if is_blank_row(frame).any():
            # A blank line is not a row. A row of empty cells is scored, so that the output stays aligned.
            if (len(self.columns) > 1 or not self._is_scoring) and re.search(rb"(?m)^ *\n", text):
                text = re.sub(rb'(?m)("[^"]*")|^ *\n', rb"\1", text)
                frame = self._parse_cells(text, columns, row_offset)
            if not self._is_scoring:
                is_empty = is_blank_row(self._parse_cells(text, self.columns, row_offset))
                self.skipped_rows["of empty cells"] += int(is_empty.sum())
                frame = frame.filter(~is_empty)
        if count_bytes(text, self._dialect.delimiter) < frame.height * (len(self.columns) - 1):
            self.notes = [
                f"Some rows of {self.name} have fewer than its {len(self.columns)} cells; "
                "their last columns were read as missing."
            ]
        return self._drop_repeated_headers(frame)

    def _drop_repeated_headers(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Remove the extra headers of concatenated files."""
        header = dict(zip(self.columns, self._layout.header_cells or []))
        if len(header) != len(self.columns) or frame.width < 2:
            return frame
        is_header = pl.Series([True])
        for column in frame.get_columns()[:5]:
            if (
                column.dtype != pl.String
                or not (is_header := is_header & (column.fill_null("") == header[column.name])).any()
            ):
                return frame
        self.skipped_rows["repeating the header"] += int(is_header.sum())
        return frame.filter(~is_header)

    def _read_csv(self, text: bytes, indices: list[int], numeric: Collection[int] = ()) -> pl.DataFrame:
        """Read the columns at `indices`. The index after the last column holds a row's excess cell."""
        width, delimiter = len(self.columns), self._dialect.delimiter
        try:
            return pl.read_csv(
                delimiter.encode() * width + b"\n" + text,  # The dummy row declares the excess column.
                has_header=False,
                separator=delimiter,
                schema={
                    str(index): pl.Float64 if index in numeric else pl.String for index in range(width + 1)
                },
                null_values={str(index): "NA" for index in numeric} or None,
                columns=indices,
                truncate_ragged_lines=True,
            ).slice(1)
        except pl.exceptions.PolarsError as error:
            raise InputError(
                f"{self.name} is not a well-formed table: {str(error).splitlines()[0][:200]}"
            ) from error

    def _parse_cells(self, text: bytes, columns: list[str], row_offset: int) -> pl.DataFrame:
        positions, width = {name: index for index, name in enumerate(self.columns)}, len(self.columns)
        indices = sorted({width, *(positions[name] for name in columns)})
        try:
            frame = self._read_csv(text, indices, {positions[name] for name in self._numeric})
        except InputError:
            # Some column is not plain numbers after all. The others keep the fast path in later blocks.
            frame = self._read_csv(text, indices)
            self._numeric = {
                name for name in self._numeric if _is_plain(frame.get_column(str(positions[name])))
            }
        excess = frame.drop_in_place(str(width))
        if excess.null_count() < len(excess) and (is_long := ~is_blank_row(excess.to_frame())).any():
            row = is_long.arg_true()[0]
            raise InputError(
                f"Row {row_offset + row + 1} of {self.name} has more than its {width} cells, starting at "
                f"{quote_value(excess[row])}; quote any cell that holds the delimiter, or set --delimiter."
            )
        frame.columns = [self.columns[index] for index in indices[:-1]]
        return frame


def _split_records(text: bytes, size: int) -> Iterator[bytes]:
    """Split normalised text at record boundaries into blocks of about `size` bytes."""
    start = 0
    while start < len(text):
        end = text.find(b"\n", start + size) + 1 or len(text)
        is_open = end < len(text) and count_bytes(text[start:end], '"') % 2
        while is_open:
            line_start, end = end, text.index(b"\n", end) + 1
            is_open = text.count(b'"', line_start, end) % 2 == 0
        yield text[start:end]
        start = end


def _may_be_codes(cells: Collection[str]) -> bool:
    """Whether `cells` are zero-padded or fixed-width integers, whose leading zeros parsing would lose."""
    digits = [text for text in map(str.strip, cells) if text not in ("", "NA")]
    is_fixed = len(set(map(len, digits))) == 1 and len(digits[0]) > 2 and all(map(str.isdecimal, digits))
    return is_fixed or any(re.fullmatch(ZERO_PADDED_PATTERN, text) for text in digits)


def _is_plain(column: pl.Series) -> bool:
    return column.cast(pl.Float64, strict=False).null_count() == column.null_count() + (column == "NA").sum()
