"""Writing a table a batch at a time, in the format that the file's suffix selects."""

import gzip
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl

from ogive.cli import console
from ogive.errors import InputError
from ogive.files import replace_atomically
from ogive.model.display import escape_controls, escape_formulas
from ogive.progress import report_progress

_UNSUPPORTED_SUFFIXES = {
    ".xlsx",
    ".xls",
    ".ods",
    ".json",
    ".feather",
    ".arrow",
    ".zip",
    ".bz2",
    ".xz",
    ".zst",
}


def write_table(batches: Iterable[pl.DataFrame], path: Path | None) -> None:
    """Write `batches` to `path`, which changes only if all are written, or as CSV to standard output."""
    if path is None:
        if sys.stdout.isatty():
            batches = map(_escape_for_terminal, batches)
        elif sys.stdout.seekable():  # A pipe may end at a terminal, where progress would garble it.
            batches = _track_progress(batches)
        _write_delimited(batches, sys.stdout.buffer, ",")
        return
    is_gzipped = path.suffix.lower() == ".gz"
    suffix = (path.with_suffix("") if is_gzipped else path).suffix.lower()
    if suffix in _UNSUPPORTED_SUFFIXES or (is_gzipped and suffix == ".parquet"):
        raise InputError(f"A table cannot be written as {path.name}: use .csv, .tsv, .jsonl or .parquet.")
    with replace_atomically(path) as temporary_path:
        if suffix == ".parquet":
            _write_parquet(_track_progress(batches), temporary_path)
            return
        with (
            open(temporary_path, "wb") as raw,
            gzip.GzipFile("", "wb", 1, raw) if is_gzipped else raw as file,
        ):
            if suffix in (".jsonl", ".ndjson"):
                for batch in _track_progress(batches):
                    file.write(batch.write_ndjson().encode())
            else:
                _write_delimited(_track_progress(batches), file, "\t" if suffix == ".tsv" else ",")


def _track_progress(batches: Iterable[pl.DataFrame]) -> Iterable[pl.DataFrame]:
    row_count = 0
    for batch in batches:
        yield batch
        row_count += len(batch)
        report_progress(f"Written {row_count:,} rows")


def _write_delimited(batches: Iterable[pl.DataFrame], file: Any, separator: str) -> None:
    for index, batch in enumerate(batches):
        if index == 0:
            header = pl.DataFrame([escape_formulas(pl.Series(batch.columns)).to_list()], orient="row")
            file.write(header.write_csv(include_header=False, separator=separator).encode())
        escaped = pl.DataFrame([escape_formulas(column) for column in batch.get_columns()])
        # Writing through a Python file object, a closed pipe or a full disk raises its usual error.
        file.write(escaped.write_csv(include_header=False, separator=separator).encode())
    file.flush()


def _escape_for_terminal(batch: pl.DataFrame) -> pl.DataFrame:
    console.status_line.clear()
    texts = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
    return batch.with_columns(texts.map_elements(escape_controls, pl.String)).rename(escape_controls)


def _write_parquet(batches: Iterable[pl.DataFrame], path: Path) -> None:
    """Polars cannot append to a Parquet file, but it can stream many parts into one."""
    with tempfile.TemporaryDirectory(prefix="ogive-") as directory:
        parts: list[Path] = []
        for batch in batches:
            parts.append(Path(directory, f"{len(parts)}.arrow"))
            batch.write_ipc(parts[-1])
        pl.concat(map(pl.scan_ipc, parts), how="vertical_relaxed", parallel=False).sink_parquet(path)
