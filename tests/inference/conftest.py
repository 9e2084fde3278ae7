import pickle
from functools import reduce
from itertools import pairwise

import numpy as np
import pytest
from scipy.special import softmax

from ogive.data import combine_results


class PickledDataset:
    """Partitions that are pickled on every use, as they would be on a cluster."""

    def __init__(self, partitions):
        self.partitions = partitions

    def apply_function(self, function, args):
        function, args, partitions = pickle.loads(pickle.dumps((function, args, self.partitions)))
        return [function(partition, *args) for partition in partitions]

    def map_reduce(self, function, *args):
        return reduce(combine_results, self.apply_function(function, args))

    def map_partitions(self, function, *args):
        return PickledDataset(self.apply_function(function, args))


@pytest.fixture
def split_partitions():
    """Split rows into uneven partitions, one of them empty."""

    def split_rows(rows):
        row_count = len(rows.y)
        edges = [0, 3, 3, row_count // 2, row_count]
        partitions = [rows.select_rows(slice(*span)) for span in pairwise(edges)]
        for partition, row_offset in zip(partitions, edges):
            partition.row_offset = row_offset
        return PickledDataset(partitions)

    return split_rows


@pytest.fixture
def simulate_data():
    """Draw X, whose last column is an indicator, and classes that follow a logistic model."""

    def draw_sample(seed, n=300, p=4, classes=2):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((n, p))
        X[:, -1] = X[:, -1] > 0.5
        probabilities = softmax(X @ rng.standard_normal((p, classes)) / np.sqrt(p), axis=1)
        return X, (rng.random((n, 1)) > probabilities.cumsum(axis=1)).sum(axis=1).astype(float)

    return draw_sample
