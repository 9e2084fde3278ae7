"""The order in which examples are drawn."""

from collections.abc import Iterator, Sequence
from typing import Any

from ...ops.creation import as_tensor
from ...ops.random import Generator, multinomial, stream


class Sampler[T]:
    """An order in which to draw examples. A subclass defines `__iter__`."""


class SubsetRandomSampler(Sampler[int]):
    """The given examples, in a new random order each time."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        return map(self.indices.__getitem__, stream(self.generator).permutation(len(self)).tolist())

    def __len__(self) -> int:
        return len(self.indices)


class RandomSampler(SubsetRandomSampler):
    """Every example, in a new random order each time."""

    def __init__(self, data_source: Any, *, generator: Generator | None = None) -> None:
        super().__init__(range(len(data_source)), generator)


class SequentialSampler(Sampler[int]):
    """Every example, in order."""

    def __init__(self, data_source: Any) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` examples, drawn in proportion to `weights`."""

    def __init__(
        self, weights: Any, num_samples: int, replacement: bool = True, generator: Generator | None = None
    ) -> None:
        self.weights, self.num_samples = as_tensor(weights, float), num_samples
        self.replacement, self.generator = replacement, generator

    def __iter__(self) -> Iterator[int]:
        return iter(multinomial(self.weights, len(self), self.replacement, generator=self.generator).tolist())

    def __len__(self) -> int:
        return self.num_samples
