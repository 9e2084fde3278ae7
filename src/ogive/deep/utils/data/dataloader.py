"""Batches of examples."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...core import primitives as prim
from ...core.tensor import Tensor
from ...ops.arguments import unsupported
from ...ops.creation import as_tensor
from ...ops.random import Generator
from ...ops.shapes import stack
from .dataset import IterableDataset, Subset, TensorDataset
from .sampler import RandomSampler, SequentialSampler


def default_collate(batch: Sequence[Any]) -> Any:
    """Join examples into tensors with a leading batch dimension, within any tuples, lists and dicts."""
    first = batch[0]
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, Tensor | np.ndarray):
        return stack([as_tensor(example) for example in batch])
    if isinstance(first, int | float | np.generic):
        return as_tensor(np.array(batch))
    if isinstance(first, Mapping):
        return {key: default_collate([example[key] for example in batch]) for key in first}
    if not isinstance(first, Sequence):
        raise TypeError(f"A batch cannot be made of {type(first).__name__}: pass a collate_fn.")
    if any(len(example) != len(first) for example in batch):
        raise RuntimeError("Each element in a batch should be of equal size.")
    fields = [default_collate(field) for field in zip(*batch)]
    return first._make(fields) if hasattr(first, "_make") else fields


def _batched(items: Iterable[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    source = iter(items)
    while len(batch := list(itertools.islice(source, size))) >= (size if drop_last else 1):
        yield batch


class DataLoader[T]:
    """Batches of a data set, made in the calling thread."""

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        *,
        num_workers: int = 0,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        generator: Generator | None = None,
    ) -> None:
        unsupported(num_workers=num_workers, pin_memory=pin_memory)
        if not isinstance(batch_size, int | np.integer) or batch_size < 1:
            raise ValueError(f"batch_size must be a positive integer, not {batch_size!r}.")
        if bool(shuffle) + (sampler is not None) + isinstance(dataset, IterableDataset) > 1:
            raise ValueError("Only one of shuffle, a sampler and an IterableDataset can set the order.")
        if sampler is None:
            sampler = RandomSampler(dataset, generator=generator) if shuffle else SequentialSampler(dataset)
        self.dataset, self.batch_size, self.sampler, self.drop_last = dataset, batch_size, sampler, drop_last
        self.collate_fn = collate_fn or default_collate

    def __len__(self) -> int:
        return (len(self.sampler) + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size

    def __iter__(self) -> Iterator[Any]:
        if isinstance(self.dataset, IterableDataset):
            return map(self.collate_fn, _batched(self.dataset, self.batch_size, self.drop_last))  # type: ignore
        return map(self._fetch, _batched(self.sampler, self.batch_size, self.drop_last))

    def _fetch(self, indices: list[int]) -> Any:
        dataset = self.dataset
        while type(dataset) is Subset:
            dataset, indices = dataset.dataset, [dataset.indices[i] for i in indices]
        if type(dataset) is TensorDataset and self.collate_fn is default_collate:
            rows = (np.array(indices, np.intp),)  # The same batch, without a tensor for each row.
            return [prim.take(tensor, rows) for tensor in dataset.tensors]
        return self.collate_fn([dataset[i] for i in indices])
