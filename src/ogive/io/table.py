"""A table from files or from memory, read as batches of typed columns."""

import copy
import os
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import polars as pl

from ogive.errors import InputError
from ogive.io.batch import Batch, BatchStream, build_frame
from ogive.io.cells import concat_frames, shrink_integers
from ogive.io.forks import check_polars_threads
from ogive.io.formats.frames import FrameReader, convert_table
from ogive.io.formats.reader import Reader, translate_errors
from ogive.io.limits import MAX_COLUMNS
from ogive.io.names import ColumnIndex, format_count, format_list
from ogive.io.options import ReadOptions, SourceFormat
from ogive.io.parsing.value_parser import ValueKind, ValueParser
from ogive.io.paths import SourceFile, open_files

BATCH_BYTES = 1 << 23
_MIN_SHRUNK_BYTES = 1 << 25
_MAX_FILE_NOTES = 5


class Table:
    """An open table. `training` is the format of the training table, if this one is to be scored."""

    def __init__(self, data: Any, options: ReadOptions, training: SourceFormat | None = None) -> None:
        options.validate_reading()
        self._training = training
        self._files: dict[Reader, SourceFile] = {}
        self._skipped_files: list[str] = []
        for source in _list_sources(data):
            check_polars_threads()
            files, skipped = open_files(source, options, training)
            self._files |= {file.reader: file for file in files}
            self._skipped_files += skipped
        with translate_errors("The data", "a table"):
            self._readers = list(self._files) or [FrameReader(convert_table(data), "the table")]
        first = self._readers[0]
        self.columns = [*first.columns, *self._get_constants(first)]
        if not self.columns:
            raise InputError(f"There is no data in {first.name}.")
        if len(self.columns) > MAX_COLUMNS:
            raise InputError(f"The table has more than the limit of {MAX_COLUMNS:,} columns.")
        for name in ("encoding", "delimiter", "header", "sheet") if options.is_strict else ():
            is_redundant = getattr(options, name) is None or (
                name == "header" and options.header == first.header
            )
            if not is_redundant and not any(name in reader.accepted_options for reader in self._readers):
                raise InputError(f"The option {name} does not apply to the format of {first.name}.")
        self.column_index = ColumnIndex(self.columns, training.columns if training else ())
        self._has_several_files = len(self._readers) > 1
        self._renames = {reader: self._match_columns(reader) for reader in self._readers}
        self._parser = ValueParser(options, training, self.columns)
        self.select({column: (column, None) for column in self.columns})

    def _get_constants(self, reader: Reader) -> dict[str, str | None]:
        return self._files[reader].constants if self._files else {}

    def _match_columns(self, reader: Reader) -> dict[str, str]:
        """Return the reader's name for each column of the table."""
        own = [*reader.columns, *self._get_constants(reader)]
        matches = {self.column_index.get(column): column for column in own}
        missing = [column for column in self.columns if column not in matches]
        extra = [column for column in own if self.column_index.get(column) is None]
        if missing or extra:
            parts = [
                f"{verb} {format_list(names)}"
                for verb, names in (("lacks", missing), ("adds", extra))
                if names
            ]
            first, differences = self._readers[0].name, " and ".join(parts)
            raise InputError(f"{reader.name} does not have the columns of {first}: it {differences}.")
        return {column: matches[column] for column in self.columns}

    def select(
        self,
        columns: dict[str, tuple[str, ValueKind | None]],
        passthrough: Sequence[str] = (),
        proportions: Collection[str] = (),
    ) -> None:
        """Read only `columns`, which maps each name in a batch to a table column and its kind, if known.

        `passthrough` columns are also delivered unparsed. In the columns in `proportions`, 12% is 0.12.
        """
        self._selected, self._passthrough = columns, list(dict.fromkeys(passthrough))
        self._parser.proportions = proportions

    @property
    def estimated_bytes(self) -> int:
        """The estimated memory of the selected columns once they are read."""
        total = sum(reader.estimated_bytes for reader in self._readers)
        return total * max(1, len(self._selected)) // len(self.columns)

    @property
    def is_text(self) -> bool:
        """Whether any file must be parsed, which is slow to repeat."""
        return any(reader.is_text for reader in self._readers)

    @property
    def source_format(self) -> SourceFormat:
        """The conventions that the rows read so far have shown."""
        first = self._readers[0]
        fields: dict[str, Any] = {
            name: getattr(first, name) for name in ("header", "target", "string_columns")
        }
        return replace(self._parser.source_format, columns=self.columns, **fields)

    @property
    def notes(self) -> list[str]:
        """What was skipped or assumed in the rows read so far."""
        notes = []
        if skipped := self._skipped_files:
            notes.append(f"Skipped {format_count(len(skipped), 'file')}: {format_list(skipped)}.")
        for reason, count in sum((reader.skipped_rows for reader in self._readers), Counter()).items():
            files = _describe_files([reader for reader in self._readers if reader.skipped_rows[reason]])
            notes.append(f"Skipped {format_count(count, 'line')} {reason} in {files}.")
        encodings = {reader: file.stream.detected_encoding or "utf-8" for reader, file in self._files.items()}
        for encoding in dict.fromkeys(encodings.values()):
            if not encoding.lower().startswith("utf-8"):
                files = _describe_files([reader for reader in encodings if encodings[reader] == encoding])
                notes.append(f"Read {files} in the encoding {encoding}; if that is wrong, set --encoding.")
        first = self._readers[0]
        if not (first.header or first.target or (self._training and self._training.header)):
            notes.append(f"{first.name} has no header, so its columns are column_1 to {first.columns[-1]}.")
        file_notes = [note for reader in self._readers for note in reader.notes]
        if (excess := len(file_notes) - _MAX_FILE_NOTES) > 0:
            file_notes[_MAX_FILE_NOTES - 1 :] = [
                f"There are {excess + 1:,} more such notes on the other files."
            ]
        return notes + file_notes + self._parser.notes

    def iter_batches(self, size: int = BATCH_BYTES) -> Iterator[Batch]:
        """Yield the rows in order, about `size` bytes at a time. An empty table gives one empty batch."""
        start = offset = self._readers[0].row_offset
        kinds = {name: kind for name, (_, kind) in self._selected.items()}
        needed = list(dict.fromkeys([column for column, _ in self._selected.values()] + self._passthrough))
        verbatim = {column for column, kind in self._selected.values() if kind in ("text", "date")}
        verbatim.update(self._passthrough)
        for reader in self._readers:
            file_offsets = ((offset - reader.row_offset, reader.name),) if self._has_several_files else ()
            names, constants = self._renames[reader], self._get_constants(reader)
            stored = [names[column] for column in needed if names[column] not in constants]
            numeric = {names[column] for column in needed if column not in verbatim}.intersection(stored)
            frames = reader.iter_frames(
                stored or reader.columns[:1], size, numeric if self._parser.has_decimal_point(reader) else ()
            )
            if not isinstance(reader, FrameReader) and reader.estimated_bytes > 3 * size:
                frames = _prefetch(frames)
            for frame in frames:
                if frame.height:
                    if constants:
                        frame = frame.with_columns(**{k: pl.lit(v, pl.String) for k, v in constants.items()})
                    raw = self._build_batch(frame, names, offset, file_offsets)
                    yield Batch(
                        self._parser.parse(raw, kinds, reader), offset, file_offsets, raw.passthrough_columns
                    )
                    offset += len(raw)
        if offset == start:
            empty = pl.DataFrame(schema=dict.fromkeys(needed, pl.String))
            yield self._build_batch(empty, dict(zip(needed, needed)), 0, ())

    def _build_batch(self, frame: pl.DataFrame, names: dict[str, str], offset: int, files: Any) -> Batch:
        selected = {name: frame.get_column(names[column]) for name, (column, _) in self._selected.items()}
        passthrough = {column: frame.get_column(names[column]) for column in self._passthrough}
        frame = build_frame(selected, frame.height)
        return Batch(frame, offset, files, pl.DataFrame(passthrough) if passthrough else None)

    def read(self) -> Batch:
        """Read all rows as one batch."""
        # Text is parsed in blocks, so that it is never all in memory beside its parsed values.
        is_large_text = self.is_text and self.estimated_bytes > _MIN_SHRUNK_BYTES
        stream = self.iter_batches(BATCH_BYTES if self.is_text else sys.maxsize >> 8)
        batches = list(map(_shrink_batch, stream) if is_large_text else stream)
        if len(batches) == 1:
            return batches[0]
        file_offsets = tuple(dict.fromkeys(file for batch in batches for file in batch.file_offsets))
        passthrough = [frame for batch in batches if (frame := batch.passthrough_columns) is not None]
        frame = concat_frames([batch.frame for batch in batches])
        return Batch(
            frame, batches[0].row_offset, file_offsets, concat_frames(passthrough) if passthrough else None
        )

    def split(self, size: int) -> list[Table]:
        """Return picklable tables of one file or about `size` bytes each. Row offsets are within a file."""
        tables = []
        for reader in self._readers:
            for part in reader.split(size):
                tables.append(table := copy.copy(self))
                table._readers, table._renames = [part], {part: self._renames[reader]}
                table._files = {part: self._files[reader]._replace(reader=part)} if self._files else {}
                table._parser = copy.deepcopy(self._parser)
        return tables

    def assume_format(self, source_format: SourceFormat) -> None:
        """Resolve ambiguities as the other parts of a split table did, unless an option overrides that."""
        self._parser = self._parser.restart(source_format)

    def map_reduce[T](self, function: Callable[..., T], *args: Any) -> T:
        """Read the table again, and add up `function(batch, *args)`."""
        return BatchStream(self.iter_batches).map_reduce(function, *args)


def _list_sources(data: Any) -> Sequence[Any]:
    """Return the paths or the file object in `data`, or nothing for a table in memory."""
    if isinstance(data, list | tuple) and all(isinstance(item, str | os.PathLike) for item in data):
        return data
    is_file = isinstance(data, str | os.PathLike) or (hasattr(data, "read") and hasattr(data, "readline"))
    return [data] if is_file else []


def _shrink_batch(batch: Batch) -> Batch:
    frame = build_frame({column.name: shrink_integers(column) for column in batch.frame}, len(batch))
    return Batch(frame, batch.row_offset, batch.file_offsets, batch.passthrough_columns)


def _describe_files(readers: list[Reader]) -> str:
    return readers[0].name + (f" and {format_count(len(readers) - 1, 'other file')}" if readers[1:] else "")


def _prefetch(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Read each frame on a thread while the previous one is in use."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(next, frames, None)
        while (frame := future.result()) is not None:
            future = executor.submit(next, frames, None)
            yield frame
