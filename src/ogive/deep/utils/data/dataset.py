"""Data sets: examples by index or as a stream."""

import bisect
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ...core.tensor import Tensor
from ...ops.random import Generator, stream


class Dataset[T]:
    """Examples by number. A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, index: Any) -> T:
        raise NotImplementedError(f"{type(self).__name__} has no __getitem__ method.")

    def __add__(self, other: Dataset[Any]) -> ConcatDataset:
        return ConcatDataset([self, other])


class IterableDataset[T](Dataset[T]):
    """Examples as a stream. A subclass defines `__iter__`."""


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Example i is row i of each tensor."""

    def __init__(self, *tensors: Tensor) -> None:
        if len({tensor.size(0) for tensor in tensors}) != 1:
            raise AssertionError("Size mismatch between tensors.")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class ConcatDataset(Dataset[Any]):
    """The examples of several data sets, one set after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, index: int) -> Any:
        position = range(len(self))[index]
        part = bisect.bisect(self.cumulative_sizes, position)
        return self.datasets[part][position - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class Subset(Dataset[Any]):
    """Some of the examples of a data set."""

    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, index: Any) -> Any:
        return self.dataset[
            [self.indices[i] for i in index] if isinstance(index, list) else self.indices[index]
        ]

    def __len__(self) -> int:
        return len(self.indices)


def random_split(dataset: Any, lengths: Sequence[Any], generator: Generator | None = None) -> list[Subset]:
    """Partition the examples at random into subsets, whose sizes are given as counts or as fractions."""
    counts, size = list(lengths), len(dataset)
    if math.isclose(sum(counts), 1):
        counts = [math.floor(size * share) for share in counts]
        for i in range(size - sum(counts)):
            counts[i % len(counts)] += 1
    if sum(counts) != size or min(counts) < 0:
        raise ValueError(f"The lengths {list(lengths)} do not add up to the {size} examples.")
    parts = np.split(stream(generator).permutation(size), np.cumsum(counts[:-1], dtype=int))
    return [Subset(dataset, part.tolist()) for part in parts]
