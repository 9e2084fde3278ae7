from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ogive.backends import as_design_matrix
from ogive.data import DiskDataset, Partition
from ogive.families import get_family
from ogive.model_selection import build_splitter, has_repeated_rows


def make_partition(y, weights=None, class_count=2, **tags):
    return Partition(
        as_design_matrix(np.zeros((len(y), 1))), y, weights, family=get_family(class_count), tags=tags
    )


def repartition(data):
    boundaries = pairwise([0, 1, 1, 64, len(data.y)])
    partitions = [replace(data.select_rows(slice(a, b)), row_offset=a) for a, b in boundaries]
    return DiskDataset(load_partitions=lambda: partitions)


def get_test_weights(data, fold_count, **options):
    """Return the weight of each row in each test set."""
    splitter = build_splitter(data, fold_count, list("abc"), **options)[0]
    tests = [data.map_partitions(splitter.select_rows, index, True) for index in range(fold_count)]
    return np.array([np.concatenate(test.map_reduce(lambda part: [part.weights])) for test in tests])


@pytest.mark.parametrize("row_count", [150, 40_000])
@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("max_weight", [1, 4, 30_000])
def test_folds_are_stratified_and_independent_of_partitioning(row_count, class_count, max_weight):
    rng = np.random.default_rng(row_count)
    y, weights = rng.integers(class_count, size=row_count), rng.integers(max_weight + 1, size=row_count)
    data = make_partition(y, weights, class_count)
    options = {"repeated_rows": has_repeated_rows(data)}
    folds = get_test_weights(data, 7, **options)
    assert_array_equal(folds, get_test_weights(repartition(data), 7, **options))
    assert_array_equal(folds.sum(axis=0), weights)
    assert folds.min() == 0 or max_weight > 7
    assert np.ptp(folds.sum(axis=1)) <= 1
    assert all(np.ptp(folds[:, y == k].sum(axis=1)) <= 1 for k in range(class_count))
    assert (folds != get_test_weights(data, 7, seed=1, **options)).any(axis=0).mean() > 0.3


def test_rows_stay_whole_unless_repeated():
    y = np.arange(200) % 2
    assert not has_repeated_rows(make_partition(y, np.full(200, 9.5)))
    assert_array_equal(np.count_nonzero(get_test_weights(make_partition(y, np.full(200, 9)), 5), axis=0), 1)


@pytest.mark.parametrize("class_count", [2, 3])
def test_group_folds_of_frequency_weights_equal_those_of_repeated_rows(class_count):
    rng = np.random.default_rng(0)
    y, counts, groups = (rng.integers(stop, size=150) for stop in (class_count, 4, 60))
    weighted = repartition(make_partition(y, counts, class_count, cluster=groups))
    repeated = make_partition(y.repeat(counts), None, class_count, cluster=groups.repeat(counts))
    folds = get_test_weights(weighted, 5, grouped=True) > 0
    assert_array_equal(folds.repeat(counts, axis=1), get_test_weights(repeated, 5, grouped=True))
    assert sum(len(set(groups[fold])) for fold in folds) == len(set(groups[counts > 0]))


def test_group_folds_spread_a_rare_class():
    y = np.random.default_rng(0).choice([0, 2], 300)
    y[[0, 50, 100, 150, 200]] = 1
    folds = get_test_weights(make_partition(y, None, 3, cluster=np.arange(300) // 10), 5, grouped=True)
    assert_array_equal(folds[:, y == 1].sum(axis=1), 1)
