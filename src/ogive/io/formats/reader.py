"""The interface that every format implements: column names, and their values one frame at a time."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import polars as pl

from ogive.errors import InputError, OgiveError


class Reader(ABC):
    """One file of a table, or a table in memory. `columns` is empty only if the file is."""

    accepted_options: Collection[str] = ()  # Which of encoding, delimiter, header and sheet apply.
    is_text = True  # Whether reading means parsing, which is slow to repeat.
    header = True
    decimal: str | None = "."  # The decimal mark to assume where the numbers are ambiguous.
    has_comma_groups = True  # Whether an ambiguous 1,234 is an integer.
    target: str | None = None
    row_offset = 0  # The index in the file of the first row.

    def __init__(self, name: str, columns: list[str], estimated_bytes: int) -> None:
        self.name, self.columns, self.estimated_bytes = name, columns, estimated_bytes
        self.notes: list[str] = []
        self.string_columns: list[str] = []
        self.skipped_rows: Counter[str] = Counter()  # By reason, such as "above the table".

    @abstractmethod
    def iter_frames(self, columns: list[str], size: int, numeric: Collection[str]) -> Iterator[pl.DataFrame]:
        """Yield `columns` from about `size` bytes at a time. Those in `numeric` may be parsed as floats."""

    def split(self, size: int) -> list[Reader]:
        """Return readers of about `size` bytes each, if the format has random access to rows."""
        return [self]


@contextmanager
def translate_errors(name: str, format_name: str) -> Iterator[None]:
    """Convert a library's exception for a damaged file to an `InputError`."""
    try:
        yield
    except OgiveError, MemoryError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        reason = (str(error).splitlines() or [""])[0][:200].rstrip(".")
        raise InputError(f"{name} cannot be read as {format_name}: {reason}.") from error
