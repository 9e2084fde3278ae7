"""Tables that already have typed columns: data frames, dictionaries, and Parquet and Arrow files."""

import copy
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ogive.errors import InputError
from ogive.io.formats.reader import Reader, translate_errors
from ogive.io.names import make_unique_names
from ogive.io.parsing.numbers import has_decimal_comma

_CELL_BYTES = 12


class _TypedReader(Reader):
    """A source with a schema and random access to its rows."""

    is_text = False

    def __init__(self, name: str, schema: pl.Schema, row_count: int, estimated_bytes: int) -> None:
        super().__init__(name, make_unique_names(schema.names()), estimated_bytes)
        self._row_count = row_count
        dtypes = zip(self.columns, schema.dtypes())
        self.string_columns = [
            name for name, dtype in dtypes if isinstance(dtype, pl.String | pl.Categorical)
        ]

    def _slice(self, start: int, row_count: int) -> _TypedReader:
        reader = copy.copy(self)
        reader.row_offset, reader._row_count = (
            self.row_offset + start,
            min(row_count, self._row_count - start),
        )
        reader.estimated_bytes = self.estimated_bytes * reader._row_count // self._row_count
        reader.skipped_rows = reader.skipped_rows if start == 0 else type(reader.skipped_rows)()
        return reader

    def split(self, size: int) -> list[Reader]:
        """Return readers of about `size` bytes each."""
        step = max(1, size * self._row_count // max(1, self.estimated_bytes))
        return [self._slice(start, step) for start in range(0, self._row_count, step)] or [self]


class FrameReader(_TypedReader):
    """A polars frame."""

    def __init__(self, frame: pl.DataFrame, name: str, accepted_options: Collection[str] = ()) -> None:
        super().__init__(name, frame.schema, frame.height, int(frame.estimated_size()))
        self._frame, self.accepted_options = frame.clone(), accepted_options
        self._frame.columns = self.columns
        samples = (self._frame.get_column(name).slice(0, 20).to_list() for name in self.string_columns)
        if has_decimal_comma(cell for cells in samples for cell in cells if cell):
            self.decimal = None

    def iter_frames(self, columns: list[str], size: int, numeric: Collection[str]) -> Iterator[pl.DataFrame]:
        """Yield all columns, about `size` bytes at a time."""
        return self._frame.iter_slices(max(1, size * self._row_count // max(1, self.estimated_bytes)))

    def _slice(self, start: int, row_count: int) -> _TypedReader:
        reader: Any = super()._slice(start, row_count)
        reader._frame = self._frame.slice(start, row_count)
        return reader


class ColumnarReader(_TypedReader):
    """A Parquet or Arrow IPC file."""

    def __init__(self, path: Path, name: str, is_parquet: bool) -> None:
        self._scan = (pl.scan_parquet if is_parquet else pl.scan_ipc)(path, glob=False)
        schema, self._file_row_count = (
            self._scan.collect_schema(),
            self._scan.select(pl.len()).collect().item(),
        )
        super().__init__(name, schema, self._file_row_count, self._file_row_count * len(schema) * _CELL_BYTES)
        self._enums: dict[str, pl.DataType] = {}
        # polars discards the order of an ordered dictionary, so only pyarrow can recover it.
        if self._file_row_count and pl.Categorical in schema.dtypes() and find_spec("pyarrow"):
            from pyarrow import dataset

            source = dataset.dataset(str(path), format="parquet" if is_parquet else "ipc")
            for column, field in zip(self.columns, source.schema):
                if getattr(field.type, "ordered", False):
                    self._enums[column] = _convert_dictionary(source.to_table([field.name])[0]).dtype

    def iter_frames(self, columns: list[str], size: int, numeric: Collection[str]) -> Iterator[pl.DataFrame]:
        """Yield `columns`, about `size` bytes at a time."""
        positions = {name: index for index, name in enumerate(self.columns)}
        indices, step = [positions[name] for name in columns], max(1, size // (8 * len(columns)))
        # polars decodes a whole row group, which can be the whole file, for each column of a slice.
        width = len(indices)
        if self._file_row_count > max(step, 100_000):
            width = min(10, max(3, size // (2 * self._file_row_count)))
        # Slices are read on demand, whereas polars' own batches would prefetch without a bound.
        for start in range(0, self._row_count, step):
            rows = self._scan.slice(self.row_offset + start, min(step, self._row_count - start))
            with translate_errors(self.name, "Parquet or Arrow"):
                parts = [
                    rows.select(pl.nth(indices[i : i + width])).collect()
                    for i in range(0, len(indices), width)
                ]
            frame = pl.DataFrame(dict(zip(columns, (column for part in parts for column in part))))
            yield frame.with_columns(
                frame[name].cast(self._enums[name]) for name in self._enums.keys() & columns
            )


def restore_integers(frame: pl.DataFrame) -> pl.DataFrame:
    """Cast the float columns that hold only integers, for formats that store every number as a float."""
    floats = (column for column in frame if column.dtype == pl.Float64)
    return frame.with_columns(c.cast(pl.Int64) for c in floats if ((c % 1 == 0) & (c.abs() < 2**53)).all())


def convert_table(data: Any) -> pl.DataFrame:
    """Convert an in-memory table to polars. A declared category order becomes a `pl.Enum`."""
    pandas, pyarrow = sys.modules.get("pandas"), sys.modules.get("pyarrow")
    if isinstance(data, pl.DataFrame):
        return data
    if isinstance(data, pl.LazyFrame):
        return data.collect()  # Only once, since the row order of a query can vary between runs.
    if pandas and isinstance(data, pandas.DataFrame):
        names = make_unique_names([str(name) for name in data.columns])
        return pl.DataFrame({name: _convert_pandas(column) for name, (_, column) in zip(names, data.items())})
    if pandas and isinstance(data, pandas.Series) and all(isinstance(name, str) for name in data.index):
        return convert_table(data.to_frame().T)  # One row.
    if isinstance(data, Mapping):
        if not any(hasattr(value, "__len__") and not isinstance(value, str) for value in data.values()):
            data = {name: [value] for name, value in data.items()}
        return pl.DataFrame({str(name): _convert_values(values) for name, values in data.items()})
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        names = list(dict.fromkeys(name for row in data for name in row))
        return convert_table({name: [row.get(name) for row in data] for name in names})
    if pyarrow and isinstance(data, pyarrow.Table | pyarrow.RecordBatch):
        frame, columns = pl.DataFrame(data), pyarrow.table(data).columns
        ordered = {name: c for name, c in zip(frame.columns, columns) if getattr(c.type, "ordered", False)}
        return frame.with_columns(_convert_dictionary(column).alias(name) for name, column in ordered.items())
    if hasattr(data, "__arrow_c_stream__"):
        return pl.DataFrame(data)
    raise InputError(f"Expected a path or a pandas, polars or Arrow table, not {type(data).__name__}.")


def _decode_categories(levels: pl.Series, codes: Any, is_ordered: bool) -> pl.Series:
    levels = levels.cast(pl.String)
    dtype = pl.Enum(levels.drop_nulls().unique(maintain_order=True)) if is_ordered else pl.Categorical()
    return levels.cast(dtype).gather(pl.Series(codes).cast(pl.UInt32, strict=False))


def _convert_dictionary(column: Any) -> pl.Series:
    array = column.unify_dictionaries().combine_chunks()
    return _decode_categories(pl.Series(array.dictionary), array.indices, is_ordered=True)


def _convert_pandas(column: Any) -> pl.Series:
    """Convert one pandas column without pyarrow."""
    dtype = column.dtype
    if dtype.name == "category":
        # `astype("category")` sorts the levels, which declares no order.
        is_ordered = dtype.ordered or not dtype.categories.is_monotonic_increasing
        return _decode_categories(
            _convert_pandas(dtype.categories.to_series()), column.cat.codes.to_numpy(), is_ordered
        )
    if getattr(getattr(dtype, "pyarrow_dtype", None), "ordered", False):
        return _convert_dictionary(column.array.__arrow_array__())
    if getattr(dtype, "tz", None):
        times = _convert_pandas(column.dt.tz_convert(None)).dt.replace_time_zone("UTC")
        with suppress(pl.exceptions.PolarsError):  # polars has only IANA time zones.
            times = times.dt.convert_time_zone(str(dtype.tz))
        return times
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _convert_values(column.to_numpy())
    if getattr(dtype, "storage", None) == "pyarrow":
        return pl.Series(column)
    return _convert_values(column.to_numpy(dtype=object, na_value=None).tolist())


def _convert_values(values: Any) -> pl.Series:
    if (pandas := sys.modules.get("pandas")) and isinstance(values, pandas.Series | pandas.Categorical):
        return _convert_pandas(pandas.Series(values))
    if isinstance(values, np.ndarray) and values.dtype.kind in "mM":
        return pl.Series(values.astype(f"{values.dtype.kind}8[us]"))
    if isinstance(values, pl.Series) or (isinstance(values, np.ndarray) and values.dtype.kind != "O"):
        return pl.Series(values)
    values = list(values)
    types = set(map(type, values)) - {type(None)}
    if types & {list, tuple, np.ndarray}:
        with suppress(TypeError, ValueError):
            rows = [np.asarray(row, float).tolist() if np.ndim(row) else None for row in values]
            return pl.Series(rows, dtype=pl.List(pl.Float64))
    if types == {int, float}:
        return pl.Series(values, dtype=pl.Float64, strict=False)
    if len(types) > 1:  # Strings preserve every value of a mixed column, and its numbers are parsed later.
        values = [None if value is None or value != value else str(value) for value in values]
    column = pl.Series(values)
    return pl.Series([x if x is None else str(x) for x in values]) if column.dtype == pl.Object else column
