"""Finds one-hot encoded categories in a bare matrix, and deflates the flat directions that they cause.

A complete one-hot group sums to the intercept column. Moving the group one way and the intercept the other
changes no predictor, and a diagonal preconditioner takes hundreds of passes to learn that direction.
"""

from typing import NamedTuple

import numpy as np

from ogive.backends.cpu.kernels import steps as kernels
from ogive.data.dataset import Dataset, DatasetStatistics, Partition
from ogive.linalg import Array
from ogive.optimize.lbfgs import Preconditioner

HASH_PERIOD = 65_537
"""Random row weights repeat with this prime period, as drawing one for each row would outlast the pass."""
HASH_TOLERANCE = 1e-11


class OneHotStructure(NamedTuple):
    """The categories among a matrix's columns."""

    groups: tuple[slice, ...] = ()
    """Runs of columns that sum to one in every row."""
    largest: slice = slice(0, 0)
    """The longest run of sparse columns of which no row has two, such as a category less its baseline."""


def count_columns(columns: slice) -> int:
    """Return the length of a run of columns."""
    return columns.stop - columns.start


def find_one_hot_structure(
    data: Dataset, statistics: DatasetStatistics, is_indicator: Array
) -> OneHotStructure:
    """Find the categories among the columns that hold only zeros and ones."""
    groups, dense_count = _find_groups(data, is_indicator), statistics.dense_column_count
    runs = [group for group in groups if group.start >= dense_count] or [slice(0, 0)]
    if statistics.sparse_entry_count and 2 * max(map(count_columns, runs)) < statistics.column_count:
        predecessors = np.max(data.map_reduce(_find_predecessors), axis=0)
        starts = dense_count + 1 + np.maximum.accumulate(predecessors)
        last = int(np.argmax(np.arange(len(starts)) - starts))
        runs.append(slice(int(starts[last]), dense_count + last + 1))
    return OneHotStructure(groups, max(runs, key=count_columns))


def _hash_columns(partition: Partition) -> Array:
    row_count = len(partition.y)
    weights = 1 + np.random.default_rng(partition.row_offset).random(min(row_count, HASH_PERIOD))
    weights = np.resize(weights, row_count)
    if partition.weights is not None:
        weights *= partition.weights > 0
    return partition.X.rmatvec(weights[:, None])[:, 0]


def _find_groups(data: Dataset, is_indicator: Array) -> tuple[slice, ...]:
    """Under random row weights, the column sums of a complete group add up to the sum of the weights."""
    sums = data.map_reduce(_hash_columns)
    cumulative = np.append(0, np.cumsum(np.where(is_indicator, sums[:-1] / sums[-1], np.pi)))
    stops = np.searchsorted(cumulative, cumulative + (1 - HASH_TOLERANCE)).clip(max=len(cumulative) - 1)
    groups = [slice(0, 0)]
    for start in np.flatnonzero(np.abs(cumulative[stops] - cumulative - 1) < HASH_TOLERANCE):
        if start >= groups[-1].stop:
            groups.append(slice(int(start), int(stops[start])))
    return tuple(groups[1:])


def _find_predecessors(partition: Partition) -> list[Array]:
    sparse = partition.X.to_blocks()[1]
    predecessors = np.full(sparse.shape[1], -1, np.int32)
    kernels.find_predecessors(sparse.indices, sparse.indptr, predecessors)
    return [predecessors]


def deflate_groups(precondition: Preconditioner, groups: tuple[slice, ...], ridge: Array) -> Preconditioner:
    """Make `precondition` exact in the groups' flat directions, where all curvature comes from `ridge`."""
    penalized = [(group, ridge[group], total) for group in groups if (total := ridge[group].sum())]

    def solve(gradient: Array) -> Array:
        remainder = gradient.copy()
        shifts = [(gradient[group].sum(axis=0) - gradient[-1]) / total for group, _, total in penalized]
        for (group, weights, _), shift in zip(penalized, shifts):
            remainder[group] -= weights * shift
        step = precondition(remainder)
        for (group, weights, total), shift in zip(penalized, shifts):
            shift = shift - weights[:, 0] @ step[group] / total
            step[group] += shift
            step[-1] -= shift
        return step

    return solve if penalized else precondition
