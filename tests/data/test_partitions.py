from contextlib import closing
from itertools import pairwise

import numpy as np
import pytest
import scipy.sparse as sp

from ogive.backends import as_design_matrix, build_design_matrix
from ogive.data import DiskDataset, Partition, compute_statistics
from ogive.data.disk import ScratchFile
from ogive.data.partitioned import reduce_tree
from ogive.families import get_family
from ogive.optimize import Penalty, solve


@pytest.mark.parametrize("count", [1, 2, 7, 8, 9, 64, 65, 600])
def test_tree_reduction_preserves_order(count):
    assert reduce_tree(([i], i) for i in range(count)) == (list(range(count)), count * (count - 1) // 2)


@pytest.mark.parametrize("order", ["C", "F"])
def test_scratch_file_round_trip_is_exact_and_memory_mapped(order):
    rng = np.random.default_rng(0)
    X = build_design_matrix(
        rng.normal(size=(33, 3)).astype("f4", order), sp.random_array((33, 5), density=0.3, rng=0)
    )
    partition = Partition(X, rng.random(33), rng.random(33), row_offset=12, tags={"fold": np.arange(33)})
    with closing(ScratchFile()) as scratch:
        _, full, empty = (
            scratch.write_partition(partition.select_rows(slice(stop))) for stop in (1, None, 0)
        )
        loaded = scratch.read_partition(full)
        assert scratch.read_partition(empty).X.shape == (0, 8)
    assert np.array_equal(loaded.X.to_dense(), X.to_dense())
    assert np.array_equal(loaded.weights, partition.weights) and loaded.row_offset == 12
    dense = loaded.X.to_blocks()[0]
    assert dense.flags[order] and not dense.flags.owndata


def test_transforms_are_lazy_and_repeat_until_persisted():
    calls = []

    def record_call(partition):
        calls.append(partition.row_offset)
        return partition

    partitions = [
        Partition(as_design_matrix(np.ones((2, 1))), np.array([0.0, 1.0]), row_offset=i) for i in (0, 2)
    ]
    data = DiskDataset(load_partitions=lambda: partitions).map_partitions(record_call)
    assert not calls
    assert compute_statistics(data).row_count == compute_statistics(data).row_count == 4 and calls == [
        0,
        2,
        0,
        2,
    ]
    with data.persist() as persisted:
        assert (
            compute_statistics(persisted).row_count == compute_statistics(persisted).row_count == 4
            and len(calls) == 6
        )


@pytest.mark.parametrize("seed", range(8))
def test_optimum_is_independent_of_partitioning(seed):
    rng = np.random.default_rng(seed)
    row_count, column_count, class_count = 600, (6, 90)[seed % 2], (2, 2, 3)[seed % 3]
    X = build_design_matrix(
        rng.normal(size=(row_count, column_count)), sp.random_array((row_count, 9), density=0.2, rng=seed)
    )
    y = np.sort(rng.integers(class_count, size=row_count)).astype(float)
    data = Partition(X, y, rng.integers(0, 3, row_count).astype(float), family=get_family(class_count))
    boundaries = np.sort([0, 0, *rng.integers(row_count, size=9), row_count, row_count])
    partitions = [data.select_rows(slice(start, stop)) for start, stop in pairwise(boundaries)]
    penalty = Penalty.elastic(0.3, l1_ratio=(0, 0.5)[seed // 4])
    actual = solve(DiskDataset(load_partitions=lambda: partitions), penalty)
    assert actual.converged
    np.testing.assert_allclose(actual.coef, solve(data, penalty).coef, atol=1e-8)
