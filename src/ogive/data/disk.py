"""Out-of-core datasets on one machine: read again in each pass, or stored in a scratch file."""

import mmap
import pickle
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ogive.data.dataset import Partition
from ogive.data.memory import MAX_PARTITION_BYTES
from ogive.data.partitioned import PartitionedDataset, apply_transforms, estimate_byte_size, reduce_tree
from ogive.errors import FitError

_ALIGNMENT = 64  # One cache line, which satisfies every dtype.


class Extent(NamedTuple):
    """The location of one partition in a scratch file."""

    offset: int
    spans: list[slice]  # relative to `offset`: the pickle, then each out-of-band buffer


class ScratchFile:
    """An anonymous temporary file of partitions, which the operating system reclaims when the process ends.

    Arrays are memory-mapped on reading, so they are not copied and are resident only while in use.
    """

    def __init__(self) -> None:
        self._lock, self._size = threading.Lock(), 0
        with _translate_write_errors():
            self._file = tempfile.TemporaryFile(prefix="ogive-", buffering=0)  # noqa: SIM115

    def close(self) -> None:
        """Delete the file."""
        self._file.close()

    def write_partition(self, partition: Any) -> Extent:
        """Append a partition."""
        buffers: list[pickle.PickleBuffer] = []
        header = memoryview(pickle.dumps(partition, 5, buffer_callback=buffers.append))
        spans, end = [], 0
        with self._lock, _translate_write_errors():
            offset = _round_up(self._size, mmap.ALLOCATIONGRANULARITY)
            for view in (header, *(buffer.raw() for buffer in buffers)):
                start = _round_up(end, _ALIGNMENT) if len(view) else end
                end = start + len(view)
                spans.append(slice(start, end))
                self._file.seek(offset + start)
                while view:
                    view = view[self._file.write(view) :]
            self._size = offset + end
        return Extent(offset, spans)

    def read_partition(self, extent: Extent) -> Any:
        """Map a partition that `write_partition` stored."""
        size = extent.spans[-1].stop
        mapping = mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ, offset=extent.offset)
        header, *buffers = (memoryview(mapping)[span] for span in extent.spans)
        return pickle.loads(header, buffers=buffers)


def _round_up(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


@contextmanager
def _translate_write_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FitError(
            f"The scratch file in {tempfile.gettempdir()} cannot be written ({str(error.strerror).lower()}): "
            "free space on that disk, or set TMPDIR to a directory on another disk."
        ) from error


@dataclass(frozen=True, eq=False, kw_only=True)
class DiskDataset(PartitionedDataset):
    """Partitions that `load_partitions()` yields in each pass, so that one is in memory at a time."""

    load_partitions: Callable[[], Iterable[Any]]
    max_partition_bytes: int = MAX_PARTITION_BYTES

    def map_reduce[T](self, function: Callable[..., T], *args: Any) -> T:
        """See `PartitionedDataset`."""
        return reduce_tree(self.map_partitions(function, *args)._run_pass())

    @contextmanager
    def persist(self) -> Iterator[DiskDataset]:
        """See `PartitionedDataset`."""
        with closing(ScratchFile()) as scratch:
            partitions = _coalesce(self._run_pass(), self.max_partition_bytes)
            extents = list(map(scratch.write_partition, partitions))
            yield replace(self, load_partitions=lambda: map(scratch.read_partition, extents), transforms=())

    def _run_pass(self) -> Iterator[Any]:
        self.tracker.start_pass()
        row_count = 0
        for partition in self.load_partitions():
            row_count += len(partition.y if isinstance(partition, Partition) else partition)
            yield apply_transforms(self.transforms, partition)
            self.tracker.report_rows(row_count)
        self.tracker.row_count = row_count


def _coalesce(partitions: Iterable[Any], max_bytes: int) -> Iterator[Any]:
    """Concatenate small partitions, such as those of many small files: each has a fixed cost per pass."""
    pending: list[Partition] = []
    pending_bytes = 0
    for partition in partitions:
        if not isinstance(partition, Partition):
            yield partition
            continue
        pending.append(partition)
        pending_bytes += estimate_byte_size(partition)
        if 4 * pending_bytes >= max_bytes:
            yield Partition.concatenate(pending)
            pending, pending_bytes = [], 0
    if pending:
        yield Partition.concatenate(pending)
