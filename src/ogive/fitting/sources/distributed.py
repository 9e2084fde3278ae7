"""Reads a table on Dask: each section of its files, or each partition of a DataFrame, becomes a batch."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import dask
from dask.sizeof import sizeof

from ogive.data import (
    PartitionedDataset,
    ProgressTracker,
    connect_scheduler,
    get_default_client,
    persist_tasks,
)
from ogive.errors import InputError
from ogive.fitting.options import Options
from ogive.fitting.sources.source import SourceMetadata
from ogive.io import Batch, SourceFormat, Table, merge_formats, needs_reread
from ogive.preprocessing import open_table

MAX_SECTION_BYTES = 256 << 20  # Each section costs the scheduler a task in every pass.
MIN_SECTION_BYTES = 1 << 20
MAX_NOTE_COUNT = 5


class ReadResult(NamedTuple):
    """The metadata from reading some rows."""

    row_count: int
    source_format: SourceFormat
    notes: list[str]
    error: InputError | None = None
    """It may be an ambiguity that another section resolves."""


@dataclass(frozen=True)
class _Section:
    index: int
    batch: Batch | None
    result: ReadResult

    def __len__(self) -> int:
        return self.result.row_count


@sizeof.register(_Section)
def _estimate_byte_size(section: _Section) -> int:
    return 0 if section.batch is None else int(section.batch.frame.estimated_size())


def connect_client(options: Options) -> AbstractContextManager[Any]:
    """The client of the option scheduler, or else the caller's own if there is one."""
    if options.scheduler is None:
        return nullcontext(get_default_client())
    return connect_scheduler(options.scheduler, options.threads)


@contextmanager
def read_distributed(
    data: Any, options: Options, client: Any, tracker: ProgressTracker
) -> Iterator[tuple[PartitionedDataset, SourceMetadata]]:
    """The table's batches, each held by the worker that read it.

    A section is read a second time if others revealed a convention, such as the decimal mark, that it lacked.
    """
    table_format, tables = _split_table(data, options, client)
    assumed: list[SourceFormat | None] = [None] * len(tables)
    for is_last_attempt in (False, True):
        tasks = [dask.delayed(partial(_read_section, i, assumed[i]))(table) for i, table in enumerate(tables)]
        with persist_tasks(tasks, client, tracker) as sections:
            results: list[ReadResult] = sections.map_reduce(_list_results)
            merged = merge_formats([table_format, *(result.source_format for result in results)])
            assumed = [merged if needs_reread(result.source_format, merged) else None for result in results]
            if any(assumed) and not is_last_attempt:
                continue
            for result in results:
                if result.error:
                    raise result.error
            *row_offsets, row_count = accumulate((result.row_count for result in results), initial=0)
            tracker.row_count = row_count
            notes = list(dict.fromkeys(note for result in results for note in result.notes))
            if len(notes) > MAX_NOTE_COUNT:
                notes[MAX_NOTE_COUNT - 1 :] = [
                    f"There are {len(notes) - MAX_NOTE_COUNT + 1:,} more such notes."
                ]
            yield sections.map_partitions(_offset_batch, row_offsets), ReadResult(row_count, merged, notes)
            return


def _split_table(data: Any, options: Options, client: Any) -> tuple[SourceFormat, list[Any]]:
    """The table's format, and for each section an open `Table` or a task that returns one."""
    open_part = partial(open_table, read_options=options.reading, spec=options.spec)
    if dask.is_dask_collection(data):
        from dask.dataframe.utils import make_meta

        tasks = [dask.delayed(open_part)(partition) for partition in data.to_delayed()]
        return open_part(make_meta(data)).source_format, tasks
    table = open_part(data)
    section_bytes = table.estimated_bytes // max(1, 2 * sum(client.nthreads().values()))
    return table.source_format, table.split(min(MAX_SECTION_BYTES, max(MIN_SECTION_BYTES, section_bytes)))


def _read_section(index: int, assumed: SourceFormat | None, table: Table) -> _Section:
    if assumed:
        table.assume_format(assumed)
    try:
        batch = table.read()
    except InputError as error:
        return _Section(index, None, ReadResult(0, table.source_format, [], error))
    return _Section(index, batch, ReadResult(len(batch), table.source_format, table.notes))


def _list_results(section: _Section) -> list[ReadResult]:
    return [section.result]


def _offset_batch(section: _Section, row_offsets: list[int]) -> Batch:
    """The section's batch, with its row offset in the whole table."""
    batch, row_offset = section.batch, row_offsets[section.index]
    assert batch is not None
    shift = row_offset - batch.row_offset
    return Batch(batch.frame, row_offset, tuple((start + shift, name) for start, name in batch.file_offsets))
