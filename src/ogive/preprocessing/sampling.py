"""A bounded random sample of a table's rows, which does not depend on how the rows are batched."""

import numpy as np

from ogive.io import Batch, BatchSource, concat_frames
from ogive.preprocessing.outcome import OutcomeSpec

MAX_SAMPLE_ROWS = 50_000
"""Quantiles of this many rows are within half a percentile of the table's."""


def sample_rows(batches: BatchSource, outcome: OutcomeSpec, fraction: float) -> Batch:
    """About `fraction` of the rows that `outcome` selects for training, or all of them if it is 1 or more."""
    parts = batches.map_reduce(_sample_batch, outcome, fraction)
    return parts[0] if len(parts) == 1 else Batch(concat_frames([part.frame for part in parts]))


def _sample_batch(batch: Batch, outcome: OutcomeSpec, fraction: float) -> list[Batch]:
    if fraction >= 1:
        return [outcome.select_rows(batch).batch]
    draws = _hash_indices(batch.get_table_index(np.arange(len(batch))))
    # A copy, since a view would keep the whole batch in memory.
    return [Batch(outcome.select_rows(batch.take(draws < fraction * 2.0**64)).batch.frame)]


def _hash_indices(indices: np.ndarray) -> np.ndarray:
    """Uniform 64-bit integers, by multiply-xorshift hashing. A stride could alias a periodic table."""
    hashes = (indices.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    hashes ^= hashes >> np.uint64(32)
    return hashes * np.uint64(0xBF58476D1CE4E5B9)
