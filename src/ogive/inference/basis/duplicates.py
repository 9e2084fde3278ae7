"""Sorting and merging of binomial rows, for the fits that make many passes over them."""

from dataclasses import replace

import numpy as np

from ogive.data import Partition, get_weights

DENSE_KEY_SCALE = 1e-9
"""The dense columns' share of the sort key, which only orders rows whose sparse entries are equal."""
MAX_DISTINCT_FRACTION = 0.75
"""A table with more distinct rows, and more distinct sparse rows, does not repay a sorted copy."""


def merge_duplicate_rows(partition: Partition) -> Partition:
    """Return rows with the same binomial likelihood, in which equal rows are one row with a proportion.

    Rows with equal sparse entries become adjacent, and share a value of the tag "run". The only other tag,
    "row_count", is the number of rows merged.
    """
    X, row_count = partition.X, len(partition.y)
    norms = np.sqrt(X.compute_moments(np.ones(row_count))[1])
    projection = np.append(np.random.default_rng(0).random(len(norms)) / np.where(norms, norms, 1), 0)[
        :, None
    ]
    is_sparse = np.arange(len(projection))[:, None] >= X.dense_column_count
    sparse_keys, keys = (
        X.matvec(projection * np.where(is_sparse, 1, scale))[:, 0] for scale in (0, DENSE_KEY_SCALE)
    )
    order = np.argsort(keys)
    run_keys = sparse_keys if X.sparse_entry_count else keys
    if 1 + np.count_nonzero(np.diff(run_keys[order])) > MAX_DISTINCT_FRACTION * row_count:
        tags = {"run": np.arange(row_count), "row_count": np.ones(row_count, np.intp)}
        return replace(partition, weights=get_weights(partition), tags=tags)

    # Different rows may have equal keys, so neighbours are compared exactly.
    rows = replace(partition, tags={}).select_rows(order)
    (dense, sparse), starts_run = rows.X.to_blocks(), np.arange(row_count) == 0
    if sparse is not None:
        starts_run[1:] = np.diff((sparse[1:] != sparse[:-1]).indptr)
    is_distinct = starts_run.copy()
    for values in (block for block in (dense, rows.offset) if block is not None):
        is_distinct[1:] |= (values[1:] != values[:-1]).reshape(row_count - 1, values[0].size).any(axis=1)
    starts, weights = np.flatnonzero(is_distinct), get_weights(rows)
    totals, events = (np.add.reduceat(values, starts) for values in (weights, weights * rows.y))
    tags = {"run": starts_run.cumsum()[starts], "row_count": np.diff(starts, append=row_count)}
    return replace(rows.select_rows(starts), y=events / totals, weights=totals, tags=tags)
