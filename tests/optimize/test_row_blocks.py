"""Per-row values that are computed in blocks on threads equal those of the whole arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ogive.backends import as_design_matrix
from ogive.data import Partition
from ogive.families import Multinomial
from ogive.optimize import compute_row_curvature
from ogive.optimize.convergence.duality_gap import exclude_unlikely_classes
from ogive.parallel import limit_threads


@pytest.mark.parametrize("thread_count", [1, 3])
def test_curvature_and_exclusions_do_not_depend_on_blocks(thread_count):
    rng, row_count = np.random.default_rng(0), 80_000
    X, y, weights = rng.normal(size=(row_count, 2)), rng.integers(4, size=row_count), rng.random(row_count)
    partition, coef = (
        Partition(as_design_matrix(X), y, weights, None, Multinomial(4)),
        rng.normal(size=(3, 4)),
    )
    odds = np.exp(X @ coef[:-1] + coef[-1])
    probabilities = odds / odds.sum(axis=1, keepdims=True)
    with limit_threads(thread_count):
        curvature = compute_row_curvature(partition, coef)
        offset = exclude_unlikely_classes(partition, coef, 0.1).offset
    assert_allclose(curvature, (probabilities * (1 - probabilities)).T * weights, atol=1e-12)
    assert_array_equal(offset < 0, (probabilities < 0.1) & (y[:, None] != np.arange(4)))
