"""JSON Lines and LIBSVM, the formats whose lines name their own fields."""

import io
import json
import re
from collections.abc import Collection, Iterator

import polars as pl

from ogive.errors import InputError
from ogive.io.formats.reader import Reader, translate_errors
from ogive.io.formats.stream import Stream
from ogive.io.names import make_unique_names, quote_value

COMMENT_LINE = re.compile(rb"(?m)^(?:```|//|#).*")
_NON_FINITE = re.compile(rb'("(?:[^"\\\n]|\\.)*+")|(NaN)|(-?Infinity)')


def flatten_structs(frame: pl.DataFrame) -> pl.DataFrame:
    """Convert nested objects to columns named `outer.inner`."""
    while structs := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
        frame = frame.unnest(structs, separator=".")
    return frame


class JsonLinesReader(Reader):
    """One JSON object per line. An absent key is a missing value."""

    accepted_options = ("encoding",)

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._keys = list(
            dict.fromkeys(key for frame in self._iter_objects(1 << 24) for key in frame.columns)
        )
        super().__init__(stream.name, make_unique_names(self._keys), stream.size)

    def _iter_objects(self, size: int) -> Iterator[pl.DataFrame]:
        line_offset = 0
        for block in self._stream.iter_blocks(size):
            if block.count(b"\n") != block.count(b"\n{") + block.startswith(b"{"):
                block = COMMENT_LINE.sub(b"", block)
            if b"NaN" in block or b"Infinity" in block:  # Python's json module writes these.
                block = _NON_FINITE.sub(lambda m: m[1] or (b"null" if m[2] else b'"%s"' % m[3]), block)
            if block.strip():
                with translate_errors(self._stream.name, "JSON Lines"):
                    try:
                        frame = flatten_structs(pl.read_ndjson(io.BytesIO(block), infer_schema_length=None))
                    except pl.exceptions.PolarsError:
                        self._validate_lines(block, line_offset)
                        raise
                yield frame
            line_offset += block.count(b"\n")

    def _validate_lines(self, block: bytes, line_offset: int) -> None:
        for number, line in enumerate(block.split(b"\n"), line_offset + 1):
            try:
                json.loads(line.strip() or b"{}")
            except json.JSONDecodeError as error:
                raise InputError(f"Line {number} of {self._stream.name} is not JSON: {error.msg}.") from error

    def iter_frames(self, columns: list[str], size: int, numeric: Collection[str]) -> Iterator[pl.DataFrame]:
        """Yield `columns` from about `size` bytes at a time."""
        keys = dict(zip(self.columns, self._keys))
        for frame in self._iter_objects(size):
            nulls = pl.Series([None]).new_from_index(0, frame.height)
            yield pl.DataFrame({name: frame.get_column(keys[name], default=nulls) for name in columns})


class LibsvmReader(Reader):
    """Lines of `label index:value ...`, read as a label and a list of features."""

    accepted_options = ("encoding",)
    header = False
    target = "label"

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream.name, ["label", "features"], 5 * stream.size)
        self._stream = stream

    def iter_frames(self, columns: list[str], size: int, numeric: Collection[str]) -> Iterator[pl.DataFrame]:
        """Yield both columns from about `size` bytes at a time."""
        row_offset, pair, fields = 0, pl.element().str.split_exact(":", 1).struct, pl.element().struct
        feature = pl.struct(
            index=pair.field("field_0").cast(pl.UInt32, strict=False),
            value=pair.field("field_1").cast(pl.Float64, strict=False),
        )
        is_valid = (fields.field("index").is_not_null() & fields.field("value").is_finite()).fill_null(False)
        for block in self._stream.iter_blocks(size):
            lines = pl.Series(block.decode().split("\n")).str.replace_all(r"#.*|\sqid:\d+", "")
            tokens = lines.str.extract_all(r"\S+")
            tokens = tokens.filter(tokens.list.len() > 0)
            features = tokens.list.slice(1).list.eval(feature)
            validity = features.list.eval(is_valid)
            for row in (~validity.list.all()).arg_true().head(1):
                token = quote_value(tokens[row][1 + validity[row].arg_min()])
                raise InputError(
                    f"Row {row_offset + row + 1} of {self.name} has {token}; expected index:value."
                )
            row_offset += len(tokens)
            yield pl.DataFrame({"label": tokens.list.first(), "features": features})
