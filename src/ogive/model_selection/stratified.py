"""Shuffled stratified k-fold that gives the same folds however the rows are partitioned."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ogive.data import Dataset, Partition, get_weights
from ogive.families import Binomial
from ogive.linalg import Array

SHUFFLE_BLOCK_SIZE = 8192
"""Observations are shuffled in blocks of about this size, so that no partition needs a global permutation."""


@dataclass(frozen=True)
class StratifiedSplitter:
    """Assigns observations to `fold_count` stratified folds.

    With `repeated_rows`, a row with frequency weight w counts as w observations. In a table of counts, the
    rows of one cell differ only in class, so holding out a whole row would bias its cell towards the others.
    """

    fold_count: int
    seed: int
    repeated_rows: bool
    class_counts: Array
    class_offsets: dict[int, Array]
    """By the row offset of a partition: the observations of each class in the partitions before it."""

    @classmethod
    def from_data(cls, data: Dataset, fold_count: int, seed: int, repeated_rows: bool) -> StratifiedSplitter:
        """Count the observations in one pass."""
        row_offsets, counts = zip(*sorted(data.map_reduce(_count_observations, repeated_rows)))
        cumulative = np.cumsum(counts, axis=0)
        class_offsets = dict(zip(row_offsets, cumulative - counts))
        return cls(fold_count, seed, repeated_rows, cumulative[-1], class_offsets)

    @property
    def description(self) -> str:
        """See `Splitter`."""
        return f"{self.fold_count}-fold cross-validation"

    def select_rows(self, partition: Partition, fold_index: int, held_out: bool) -> Partition:
        """See `Splitter`."""
        if not len(partition.y):
            return partition
        selected = np.zeros((2, len(partition.y)))  # observations of class 0, and of any other class
        for class_index, (rows, counts) in enumerate(_group_by_class(partition, self.repeated_rows)):
            boundaries = np.r_[0, np.cumsum(counts)] + self.class_offsets[partition.row_offset][class_index]
            in_fold = np.diff(self._count_in_fold(class_index, fold_index, boundaries))
            selected[min(class_index, 1), rows] = in_fold if held_out else counts - in_fold
        weights = selected.sum(axis=0)
        if not self.repeated_rows:
            return replace(partition, weights=weights * get_weights(partition))
        y = selected[1] / weights.clip(1) if isinstance(partition.family, Binomial) else partition.y
        return replace(partition, weights=weights, y=y)

    def _count_in_fold(self, class_index: int, fold_index: int, prefixes: Array) -> Array:
        """For each n in `prefixes`, count the fold's members among the first n observations of a class."""
        count_per_block = -(-SHUFFLE_BLOCK_SIZE // self.fold_count)
        block_size = count_per_block * self.fold_count
        # Each class continues the round-robin assignment of the previous one, which equalises fold sizes.
        residue = int(fold_index - self.class_counts[:class_index].sum()) % self.fold_count
        full_block_count, remainder = divmod(int(self.class_counts[class_index]), block_size)
        in_full_block, in_last_block = (
            _compute_prefix_counts(size, self.fold_count, residue, self.seed, class_index)
            for size in (block_size * (full_block_count > 0), remainder)
        )
        blocks, indices = np.divmod(prefixes, block_size)
        indices += (blocks == full_block_count) * len(in_full_block)
        return blocks * count_per_block + np.concatenate([in_full_block, in_last_block])[indices]


@lru_cache(maxsize=256)  # Streamed data is split again in every pass.
def _compute_prefix_counts(size: int, fold_count: int, residue: int, seed: int, class_index: int) -> Array:
    """Count the entries congruent to `residue` in each prefix of a random permutation of range(size)."""
    residues = np.random.default_rng([seed, class_index]).permutation(size) % fold_count
    return np.r_[0, np.cumsum(residues == residue)].astype(np.int16)


def _group_by_class(partition: Partition, repeated_rows: bool) -> Iterator[tuple[Array, Array]]:
    """For each class, yield the rows that have observations of it, and the count in each."""
    weights, y, classes = get_weights(partition), partition.y, np.rint(partition.y)
    for class_index in range(partition.family.class_count):
        if not repeated_rows:
            counts = (classes == class_index) & (weights > 0)
        elif isinstance(partition.family, Binomial):
            counts = np.rint(weights * (y if class_index else 1 - y))
        else:
            counts = np.rint(weights * (classes == class_index))
        rows = np.flatnonzero(counts)
        yield rows, counts[rows].astype(np.int64)


def _count_observations(partition: Partition, repeated_rows: bool) -> list[tuple[int, list[int]]]:
    counts = [counts.sum() for _, counts in _group_by_class(partition, repeated_rows)]
    return [(partition.row_offset, counts)] if len(partition.y) else []


def has_repeated_rows(data: Dataset) -> bool:
    """Test whether every row has a whole number of observations of each class, and some row has several."""
    repeated_count, fractional_count, total_weight = data.map_reduce(_summarize_weights)
    return repeated_count > 0 and not fractional_count and total_weight < 2**53


def _summarize_weights(partition: Partition) -> tuple[int, int, float]:
    weights = get_weights(partition)
    counts = np.array([weights, weights * partition.y])
    is_integer = np.isclose(counts, np.rint(counts), rtol=1e-12, atol=0)
    return int(np.count_nonzero(weights > 1)), int(np.count_nonzero(~is_integer)), weights.sum()
