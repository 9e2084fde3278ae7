"""The base of out-of-core datasets: lazy transforms, a deterministic tree reduction, and progress."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Self

from ogive import progress
from ogive.data.dataset import Partition, combine_results

FAN_IN = 8
"""The number of children of each node in the reduction tree."""

type Transform = tuple[Callable[..., Any], tuple[Any, ...]]
"""A function of a partition, and its remaining arguments."""


class ProgressTracker:
    """Counts the passes over a dataset, and reports the progress of the current one."""

    def __init__(self) -> None:
        self.pass_count = 0
        self.row_count: int | None = None  # unknown until the first pass ends
        self._stage = "Working"
        self._outer_context = copy_context()

    def capture_stages(self) -> AbstractContextManager[None]:
        """Use the progress messages from inside the block as the prefix of the per-pass messages."""
        return progress.listen_for_progress(self._set_stage)

    def start_pass(self) -> None:
        """Count a new pass and report it."""
        self.pass_count += 1
        self.report_rows(0)

    def report_rows(self, completed_row_count: int) -> None:
        """Report the rows completed in the current pass."""
        total = "" if self.row_count is None else f" of {self.row_count:,}"
        self._forward(f"{self._stage}: pass {self.pass_count}, {completed_row_count:,}{total} rows")

    def _set_stage(self, message: str) -> None:
        if message == progress.COMPILING:
            self._forward(message)
        else:
            self._stage = message.partition(":")[0]  # The pass count replaces the iteration count.

    def _forward(self, message: str) -> None:
        self._outer_context.copy().run(progress.report_progress, message)


@dataclass(frozen=True, eq=False, kw_only=True)
class PartitionedDataset(ABC):
    """A sequence of partitions of one type, such as table batches or `Partition` objects.

    Transforms are lazy and are applied again in every pass, so folds, class weights and working sets use no
    memory, and no partition keeps state between passes.
    """

    tracker: ProgressTracker = field(default_factory=ProgressTracker)
    transforms: tuple[Transform, ...] = ()

    def map_partitions(self, function: Callable[..., Any], *args: Any) -> Self:
        """Return the dataset with each partition replaced by `function(partition, *args)`."""
        return replace(self, transforms=(*self.transforms, (function, args)))

    @abstractmethod
    def map_reduce[T](self, function: Callable[..., T], *args: Any) -> T:
        """Call `function(partition, *args)` on each partition, and add the results in a fixed order."""

    @abstractmethod
    def persist(self) -> AbstractContextManager[PartitionedDataset]:
        """Apply the transforms once, and store the results until the block ends."""


def apply_transforms(transforms: Iterable[Transform], partition: Any) -> Any:
    """Apply the transforms to a partition, in order."""
    for function, args in transforms:
        partition = function(partition, *args)
    return partition


def estimate_byte_size(partition: Partition) -> int:
    """Estimate the memory that a partition occupies."""
    return 8 * len(partition.y) * (partition.X.dense_column_count + 2) + 12 * partition.X.sparse_entry_count


def add_all(*results: Any) -> Any:
    """Compute one node of the reduction tree."""
    return reduce(combine_results, results)


def reduce_tree(results: Iterable[Any]) -> Any:
    """Add a stream of results, keeping one partial sum for each level of the tree.

    A single running sum would take quadratic time on results that grow, such as lists and rankings.
    """
    sums: dict[int, Any] = {}
    for count, result in enumerate(results, 1):
        level = 0
        while True:
            result = combine_results(sums.pop(level), result) if level in sums else result
            if count % FAN_IN ** (level + 1):
                break
            level += 1
        sums[level] = result
    return add_all(*(sums[level] for level in sorted(sums, reverse=True)))
