"""Reads a table from disk in batches, within a memory limit."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from ogive.data import (
    DiskDataset,
    PartitionedDataset,
    ProgressTracker,
    compute_partition_size,
    get_available_memory,
)
from ogive.errors import InputError
from ogive.fitting.options import Options
from ogive.fitting.sources.source import SourceMetadata
from ogive.io import BATCH_BYTES, Table
from ogive.preprocessing import open_table

_SIZE_PATTERN = re.compile(r"(\d+\.?\d*|\.\d+) *(?:([kmgt])(i?))?b?", re.IGNORECASE)
MIN_MEMORY_BYTES = 10_000
MIN_STREAMED_BYTES = 32 << 20
IN_MEMORY_COPY_COUNT = 2  # The table and its design matrix.
TEXT_EXPANSION_FACTOR = 6  # A short cell, such as 0 or 12, takes several times its length once parsed.


def exceeds_memory(table: Table) -> bool:
    """Whether a fit of the whole table would run out of memory."""
    size = table.estimated_bytes
    return size > MIN_STREAMED_BYTES and IN_MEMORY_COPY_COUNT * size > get_available_memory()


def parse_byte_size(memory: str) -> int:
    """The number of bytes in a size such as 500MB or 1.5 GiB."""
    match = _SIZE_PATTERN.fullmatch(memory.strip())
    number, prefix, binary = match.groups("") if match else ("0", "", "")
    size = float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix.lower() or " ")
    if size < MIN_MEMORY_BYTES:
        raise InputError(f"The option memory takes a size of 10kB or more, such as 500MB, not '{memory}'.")
    return int(size)


@contextmanager
def read_streamed(
    data: Any, options: Options, tracker: ProgressTracker
) -> Iterator[tuple[PartitionedDataset, SourceMetadata]]:
    """A table's batches. Parsed text is cached on disk; other formats are faster to read again."""
    limit = get_available_memory() // 2 if options.memory is None else parse_byte_size(options.memory)
    partition_bytes = compute_partition_size(limit)
    table = data if isinstance(data, Table) else open_table(data, options.reading, options.spec)
    text_bytes = min(BATCH_BYTES, 1 + partition_bytes // TEXT_EXPANSION_FACTOR)
    batches = DiskDataset(
        load_partitions=lambda: table.iter_batches(text_bytes if table.is_text else partition_bytes),
        max_partition_bytes=partition_bytes,
        tracker=tracker,
    )
    with batches.persist() if table.is_text else nullcontext(batches) as batches:
        yield batches, table
