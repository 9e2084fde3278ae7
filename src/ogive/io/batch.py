"""A range of a table's rows, and the map-reduce protocol over all of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import polars as pl

from ogive.errors import InputError


class BatchSource(Protocol):
    """A partitioned table: in memory, on disk or on a cluster."""

    def map_reduce[T](self, function: Callable[..., T], *args: Any) -> T:
        """Call `function(batch, *args)` on every batch, and add the results with `+`."""


def build_frame(columns: dict[str, pl.Series], row_count: int) -> pl.DataFrame:
    """Build a frame that keeps its `row_count` even if it has no columns."""
    return pl.DataFrame(columns) if columns else pl.DataFrame(height=row_count)


class Batch:
    """Rows of a table with their source location. A batch is also a `BatchSource` of one partition.

    `row_offset` is the table index of the first row. In a table of several files, `file_offsets` has each
    file's row offset and name. `passthrough_columns` are copied to the output unparsed.
    """

    def __init__(
        self,
        frame: pl.DataFrame,
        row_offset: int = 0,
        file_offsets: tuple[tuple[int, str], ...] = (),
        passthrough_columns: pl.DataFrame | None = None,
    ) -> None:
        self.row_offset, self.file_offsets = row_offset, file_offsets
        self._frame, self._passthrough = frame, passthrough_columns
        # `take` returns a view: it shares the frame and the parse cache, and stores only row indices.
        self._rows: np.ndarray | None = None
        self._cache: dict[tuple[Any, str], Any] = {}

    def __len__(self) -> int:
        return self._frame.height if self._rows is None else len(self._rows)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_cache": {}}

    @property
    def frame(self) -> pl.DataFrame:
        """The parsed values."""
        if self._rows is None:
            return self._frame
        return build_frame({name: self.get_column(name) for name in self.columns}, len(self))

    @property
    def passthrough_columns(self) -> pl.DataFrame | None:
        """The columns that are copied to the output unparsed."""
        frame = self._passthrough
        return frame if frame is None or self._rows is None else frame[self._rows]

    @property
    def columns(self) -> list[str]:
        """The column names."""
        return self._frame.columns

    def get_dtype(self, name: str) -> pl.DataType:
        """Return the data type of a column."""
        return self._frame.get_column(name).dtype

    def get_column(self, name: str) -> pl.Series:
        """Return the values of a column."""
        column = self._frame.get_column(name)
        if self._rows is None:
            return column
        # A slice is many times faster than a gather, which matters for one row of a wide table.
        return column.slice(int(self._rows[0]), 1) if len(self._rows) == 1 else column.gather(self._rows)

    def map_reduce[T](self, function: Callable[..., T], *args: Any) -> T:
        """Call `function(self, *args)`."""
        return function(self, *args)

    def take(self, rows: np.ndarray) -> Batch:
        """Return a view of the rows selected by an index array or a boolean mask."""
        rows = np.asarray(rows)
        if rows.dtype == bool:
            if rows.all():
                return self
            rows = np.flatnonzero(rows)
        view = Batch(self._frame, self.row_offset, self.file_offsets, self._passthrough)
        view._rows = rows.astype(np.intp, copy=False) if self._rows is None else self._rows[rows]
        view._cache = self._cache
        return view

    def parse_column(self, parse: Callable[[pl.Series], Any], name: str, cache: bool = True) -> Any:
        """Return `parse(column)`. With `cache`, all views of the batch share the result."""
        parsed = self._cache.get((parse, name))
        if parsed is None:
            if 4 * len(self) < self._frame.height:
                return parse(self.get_column(name))
            parsed = parse(self._frame.get_column(name))
            if cache:
                self._cache[parse, name] = parsed
        return parsed if self._rows is None else parsed.take(self._rows)

    def get_table_index(self, row: Any) -> Any:
        """Convert a row index of this batch, or an array of them, to an index in the whole table."""
        return self.row_offset + (row if self._rows is None else self._rows[row])

    def format_row_location(self, row: int) -> str:
        """Describe a row for a message, as in `row 3 of a.csv`. Data rows are numbered from 1."""
        index = int(self.get_table_index(row))
        for offset, name in reversed(self.file_offsets):
            if offset <= index:
                return f"row {index - offset + 1} of {name}"
        return f"row {index + 1}"


@dataclass(frozen=True)
class BatchStream:
    """A `BatchSource` that calls `produce()` for its batches on each pass."""

    produce: Callable[[], Iterable[Batch]]

    def map_reduce[T](self, function: Callable[..., T], *args: Any) -> T:
        """Call `function(batch, *args)` on every batch, and add the results with `+`."""
        total: Any = None
        for batch in self.produce():
            result = function(batch, *args)
            total = result if total is None else total + result
        if total is None:
            raise InputError("The table has no rows.")
        return total
