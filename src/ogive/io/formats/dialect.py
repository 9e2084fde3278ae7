"""The delimiter and quoting of delimited text."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from ogive.io.formats.header import SAMPLE_ROWS
from ogive.io.names import ColumnIndex
from ogive.io.options import ReadOptions, SourceFormat

_COMMON_DELIMITERS = "\t;|,"  # In increasing order of frequency inside cells, which breaks ties.
_FALLBACK_DELIMITERS = "~^\x01\x1f \t;|,#!&*@\\/:"
_DITTO_MARKS = re.compile(r'(?<![^\t;|, \n])"(?:[\t;|,\n]")+(?![^\t;|, \n])')
_QUOTED_CELL = re.compile(r'(?<![^\t;|, \n])"(?![\t;|,])(?:[^"]++|"")*+"(?![^\t;|, \n])')
_QUOTE = ord('"')
_MAX_CELL_BYTES = 1 << 20  # A quote that stays open for longer is literal.


def count_bytes(text: bytes, character: str) -> int:
    """Count a character, several times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(text, dtype=np.uint8) == ord(character)))


def detect_dialect(
    sample: str, delimiter: str | None, options: ReadOptions, training: SourceFormat | None
) -> Dialect:
    """Detect the dialect from the first lines of a file. `delimiter` is given if it is already known."""
    unquoted = _QUOTED_CELL.sub('""', _DITTO_MARKS.sub(lambda match: match[0].replace('"', ""), sample))
    lines = [line for line in unquoted.split("\n", SAMPLE_ROWS)[:-1] if line.strip()]
    if not delimiter and lines and not (training and _is_one_column(sample, lines, options, training)):
        delimiter = _detect_delimiter(lines)
    delimiter = delimiter or "\x1f"
    return Dialect(delimiter, _find_modal_count(lines, delimiter)[0] + 1)


def _find_modal_count(lines: list[str], delimiter: str) -> tuple[int, float]:
    """Return the modal count of `delimiter` in a line, and its frequency. The first third may be a title."""
    lines = lines[len(lines) // 3 :]
    counts = Counter(len(line.split()) - 1 if delimiter == " " else line.count(delimiter) for line in lines)
    count, frequency = max(counts.items(), key=lambda item: item[::-1], default=(0, 0))
    return count, count and frequency / len(lines)


def _detect_delimiter(lines: list[str]) -> str | None:
    """Return the character whose count in a line is most consistent, or None for a single column."""
    frequencies = {delimiter: _find_modal_count(lines, delimiter)[1] for delimiter in _COMMON_DELIMITERS}
    coverage = {delimiter: sum(delimiter in line for line in lines) / len(lines) for delimiter in frequencies}
    if consistent := [delimiter for delimiter, frequency in frequencies.items() if frequency > 0.5]:
        return max(consistent, key=lambda delimiter: (round(frequencies[delimiter], 1), coverage[delimiter]))
    first_line = re.sub(r"\d[/:](?=\d)", "", lines[0])  # A date or a time is one cell.
    for delimiter in _FALLBACK_DELIMITERS:
        is_in_header = delimiter == " " or delimiter in first_line
        if is_in_header and max(coverage.get(delimiter, 0), _find_modal_count(lines, delimiter)[1]) > 0.9:
            return delimiter
    return None


def _is_one_column(sample: str, lines: list[str], options: ReadOptions, training: SourceFormat) -> bool:
    """Whether a table to be scored is one column of text, whose commas and spaces are not delimiters."""
    if ColumnIndex(training.columns).get(sample.lstrip().partition("\n")[0].strip('"')):
        return True
    if len(training.columns) != 2 or (training.header and options.header is not False):
        return False
    patterns = [rf"[{delimiter}](?! [^\W\d])" for delimiter in _COMMON_DELIMITERS]
    has_delimiter = any(all(re.search(pattern, line) for line in lines) for pattern in patterns)
    return not has_delimiter and _find_modal_count(lines, " ") != (1, 1)


class Dialect:
    """Converts text with a given delimiter and number of columns to RFC 4180 quoting."""

    def __init__(self, delimiter: str, width: int) -> None:
        self.delimiter, self._byte, self._width = delimiter, delimiter.encode(), width
        self._is_boundary = np.isin(np.arange(256), [ord(delimiter), ord("\n"), _QUOTE])
        end = re.escape(self._byte) + rb"\n"
        pad = b"" if delimiter == " " else b" *"
        # A quoted cell, whose inner quotes are doubled (group 1) or escaped (group 2), or else a stray quote.
        quoted = rb'%s"(?:((?:[^"]++|"")*+)|((?:[^"\\]++|\\"?+)*+))"%s(?![^%s])' % (pad, pad, end)
        self._cell = re.compile(rb'(?<![^%s])(?:%s|[^%s"]*+"[^%s]*+)' % (end, quoted, end, end))
        self._inline_cell = re.compile(rb'(?<![^%s])"[^"%s](?:[^"]|"")*"(?![^%s])' % (end, end, end))
        self._field = re.compile(rf'(?:"((?:[^"]++|"")*+)"|([^{end.decode()}]*+))[{end.decode()}]')

    def iter_records(self, text: str) -> Iterator[tuple[list[str], int]]:
        """Yield the cells of each record of normalised text, and the offset at which the record ends."""
        for match in re.finditer(r'(?:[^"\n]++|"[^"]*+")*+\n', text):
            line = match[0]
            cells = (
                [a or b for a, b in self._field.findall(line)]
                if '"' in line
                else line[:-1].split(self.delimiter)
            )
            yield cells, match.end()

    def find_end(self, text: bytes) -> int:
        """Return the offset at which the last complete record of `text` ends."""
        last = end = text.rfind(b"\n") + 1
        is_open = b'"' in text and (count_bytes(text, '"') - text.count(b'"', last)) % 2
        while is_open and end:
            start = text.rfind(b"\n", 0, end - 1) + 1
            is_open, end = text.count(b'"', start, end) % 2 == 0, start
            if last - end > _MAX_CELL_BYTES:
                return last
        return end

    def normalize(self, text: bytes) -> bytes:
        """Rewrite whole lines so that a strict parser reads stray quotes as literal text."""
        if self.delimiter == " " and any(gap in b"\n" + text for gap in (b"  ", b"\t", b" \n", b"\n ")):
            text = re.sub(rb'("[^"\n]*")|[ \t]+', lambda match: match[1] or b" ", text)
            text = re.sub(rb"(?m)^ | $", b"", text)
        if b'"' not in text or self._is_well_quoted(text):
            return text
        parts, position = [], 0
        while match := self._cell.search(text, position):
            parts.append(text[position : match.start()])
            content, position = match[2].replace(b'\\"', b'""') if match[2] else match[1], match.end()
            if content is None or self._is_stray_pair(text, match.start(), match.end()):
                cell = match[0].split(b"\n", 1)[0].split(self._byte, 1)[0]
                content, position = cell.replace(b'"', b'""'), match.start() + len(cell)
            parts.append(b'"%s"' % content)
        return b"".join([*parts, text[position:]])

    def _is_well_quoted(self, text: bytes) -> bool:
        """Whether every quote opens a cell, closes one, or is doubled inside one."""
        data = np.frombuffer(text, dtype=np.uint8)
        quotes = np.flatnonzero(data == _QUOTE)
        opening, closing = quotes[::2], quotes[1::2]
        if (
            len(quotes) % 2
            or not (self._is_boundary[data[opening - 1]] & self._is_boundary[data[closing + 1]]).all()
        ):
            return False
        is_suspect = data[opening + 1] == ord(self._byte)
        quote_counts = np.searchsorted(quotes, np.flatnonzero(data == ord("\n")))
        is_suspect[quote_counts[quote_counts % 2 == 1] // 2] = True
        pairs = zip(opening[is_suspect].tolist(), (closing[is_suspect] + 1).tolist())
        # Valid quoting outweighs two matching lines, except in tab-separated text that shows no quoting.
        min_line_count = 2 if self.delimiter == "\t" and b'""' not in text and b'"\t"' not in text else 3
        return not any(
            self._is_stray_pair(text, start, end, min_line_count)
            for start, end in pairs
            if _QUOTE not in (text[start - 1], text[end])
        )

    def _is_stray_pair(self, text: bytes, start: int, end: int, min_line_count: int = 2) -> bool:
        """Whether the lines that a quoted cell spans are whole records if its quotes are literal."""
        content = text[start:end].strip(b" ")[1:-1]
        if b"\n" not in content and not content.startswith(self._byte):
            return False
        is_ditto = {content[:1], content.rstrip(b" ")[-1:]} <= {b"\n", self._byte}
        # In prose, a space follows a comma and a tab indents a line.
        prose = {",": b", ", "\t": b"\n\t"}.get(self.delimiter, b'""')
        line_count = content.count(b"\n") + 1
        is_prose = b'""' in content or 2 * content.count(prose) >= line_count
        if not is_ditto and (is_prose or line_count < min_line_count):
            return False
        lines = text[text.rfind(b"\n", 0, start) + 1 : text.find(b"\n", end)].split(b"\n")
        widths = [self._inline_cell.sub(b"", line).count(self._byte) + 1 for line in lines if line]
        return self._width > 1 and widths.count(self._width) > 0.8 * len(widths)
