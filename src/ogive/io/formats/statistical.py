"""The data files of statistical packages: Stata, SPSS, SAS and Weka."""

import io
import re

import polars as pl

from ogive.errors import import_optional
from ogive.io.formats.frames import FrameReader, restore_integers
from ogive.io.formats.reader import translate_errors
from ogive.io.formats.stream import Stream

# For each format, its signature and the function of pyreadstat that reads it.
_READSTAT_FORMATS = {
    "Stata": (rb"<stata_dta>|[h-s][\x01\x02]\x01\0", "read_dta"),
    "SPSS": (rb"\$FL[23]", "read_sav"),
    "SAS": (rb"\0{12}\xc2\xea\x81\x60", "read_sas7bdat"),
    "SAS transport": (rb"HEADER RECORD\*{7}LIB", "read_xport"),
}


def read_readstat(stream: Stream, start: bytes) -> FrameReader | None:
    """Read the file if its `start` shows Stata, SPSS or SAS. User-defined missing values become nulls."""
    for format_name, (signature, function) in _READSTAT_FORMATS.items():
        if re.match(signature, start):
            read = getattr(import_optional("pyreadstat", "readstat"), function)
            with translate_errors(stream.name, format_name):
                file = io.BytesIO(b"".join(stream.iter_bytes(1 << 24)))
                frame, metadata = read(file, encoding=stream.encoding, output_format="polars")
                value_labels = metadata.variable_value_labels.items()
                frame = frame.with_columns(
                    _apply_labels(frame[name], labels) for name, labels in value_labels
                )
                return FrameReader(restore_integers(frame), stream.name, ("encoding",))
    return None


def _apply_labels(column: pl.Series, labels: dict[float | str, str]) -> pl.Series:
    """Replace codes with an Enum in the order of the codes, unless some value has no label."""
    codes = column.drop_nulls().unique().sort().to_list()
    if not codes or not labels.keys() >= set(codes):
        return column
    names = [labels[code] for code in codes]
    return column.replace_strict(codes, names).cast(pl.Enum(list(dict.fromkeys(names))))


def read_arff(stream: Stream) -> FrameReader:
    """Read a dense ARFF file."""
    from scipy.io import arff

    with translate_errors(stream.name, "ARFF"):
        records, _ = arff.loadarff(io.StringIO(b"".join(stream.iter_blocks(1 << 24)).decode()))
        frame = pl.DataFrame({name: records[name].tolist() for name in records.dtype.names})
    frame = frame.with_columns(pl.col(pl.Binary).cast(pl.String).replace("?", None))
    return FrameReader(frame, stream.name, ("encoding",))
