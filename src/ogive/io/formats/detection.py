"""Selection of a reader by the contents of a file."""

import io
import re

import polars as pl

from ogive.errors import InputError
from ogive.io.formats.delimited import DelimitedReader
from ogive.io.formats.frames import ColumnarReader, FrameReader
from ogive.io.formats.header import SAMPLE_ROWS
from ogive.io.formats.lines import COMMENT_LINE, JsonLinesReader, LibsvmReader, flatten_structs
from ogive.io.formats.reader import Reader, translate_errors
from ogive.io.formats.statistical import read_arff, read_readstat
from ogive.io.formats.stream import Stream
from ogive.io.formats.workbook import read_workbook
from ogive.io.options import ReadOptions, SourceFormat

_LIBSVM_LINE = re.compile(r"[^\s:,;]+(?:[ \t]+(?:qid|\d+):[-+.\deE]+)*+\s*(?:#.*)?")
_UNSUPPORTED_FORMATS = {
    rb"(?s).{257}ustar": "a tar archive",
    rb"SQLite format 3": "an SQLite database",
    rb"RD[AX]\d\n|X\n\0\0\0": "an R data file",
    rb"\x89HDF": "an HDF5 file",
    rb"\x93NUMPY": "a NumPy file",
    rb"%PDF-": "a PDF file",
    rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:\?xml|!doctype html|html|table)": "an XML or HTML file",
}


def open_reader(stream: Stream, options: ReadOptions, training: SourceFormat | None) -> Reader:
    """Open a file in the format that its first bytes show."""
    start = next(stream.iter_bytes(512), b"")
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        with translate_errors(stream.name, "a workbook (unpack any other archive first)"):
            return read_workbook(stream, options, training)
    if start.startswith((b"PAR1\x15", b"ARROW1\0")):
        with translate_errors(stream.name, "Parquet or Arrow"):
            return ColumnarReader(stream.path, stream.name, is_parquet=start.startswith(b"PAR1"))
    if reader := read_readstat(stream, start):
        return reader
    for signature, description in _UNSUPPORTED_FORMATS.items():
        if re.match(signature, start):
            raise InputError(f"{stream.name} is {description}; extract its table as CSV or Parquet.")
    text = b""
    for block in stream.iter_blocks(1 << 15):
        text += block
        if text.count(b"\n") >= (SAMPLE_ROWS if len(text) < 1 << 18 else 8):
            break
    sample = text.decode()
    if len(re.findall("[\x02-\x08\x0e-\x19]", sample[:2000])) > max(2, len(sample[:2000]) // 50):
        raise InputError(f"{stream.name} is not a table in a format that Ogive reads.")
    if re.match(r'\s*\[\s*\{\s*"', sample):
        with translate_errors(stream.name, "JSON"):
            frame = pl.read_json(io.BytesIO(b"".join(stream.iter_blocks(1 << 24))), infer_schema_length=None)
            return FrameReader(flatten_structs(frame), stream.name, ("encoding",))
    if re.match(rb'\s*\{\s*"', COMMENT_LINE.sub(b"", text)):
        return JsonLinesReader(stream)
    if re.match(r"(?i)(?:\s*%.*\n)*+\s*@relation\s", sample):
        return read_arff(stream)
    lines = [line.strip() for line in sample.split("\n", 20)[:20] if line.strip() and line[0] != "#"]
    is_libsvm = sum(bool(_LIBSVM_LINE.fullmatch(line)) for line in lines) > 0.8 * len(lines)
    if is_libsvm and any(":" in line for line in lines) and not options.delimiter:
        return LibsvmReader(stream)
    return DelimitedReader(stream, sample, options, training)
