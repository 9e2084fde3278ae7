"""The loss's second derivatives match finite differences, and the null likelihood matches a direct fit."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from ogive.backends import as_design_matrix
from ogive.data.dataset import Partition
from ogive.families import get_family
from ogive.optimize.loss import compute_hessian, compute_loss_gradient, multiply_row_hessians
from ogive.optimize.null_model import compute_null_log_likelihood

ROW_COUNT, COLUMN_COUNT = 200, 4


def make_partition(class_count, density=1.0, has_offset=True):
    rng, family = np.random.default_rng(0), get_family(class_count)
    values = sp.random_array((ROW_COUNT, COLUMN_COUNT), density=density, rng=rng)
    X = as_design_matrix(values.toarray() if density == 1 else values)
    y, weights = rng.integers(class_count, size=ROW_COUNT), rng.integers(3, size=ROW_COUNT)
    offset = rng.standard_normal((ROW_COUNT, family.predictor_count)) if has_offset else None
    return Partition(X, y, weights, offset, family)


@pytest.mark.parametrize("density", [1, 0.03])
@pytest.mark.parametrize("class_count", [2, 3])
def test_hessian_matches_finite_differences(class_count, density):
    partition = make_partition(class_count, density)
    shape = partition.family.get_coefficient_shape(COLUMN_COUNT)
    coef, direction = np.random.default_rng(1).standard_normal((2, *shape))
    forward, backward = (compute_loss_gradient(partition, coef + t * direction)[1] for t in (1e-6, -1e-6))
    expected, hessian = (forward - backward) / 2e-6, compute_hessian(partition, coef)
    assert_allclose(hessian @ direction.ravel(), expected.ravel(), atol=1e-6)
    products, _ = multiply_row_hessians(partition, coef, partition.X.matvec(direction))
    assert_allclose(partition.X.rmatvec(products), expected, atol=1e-6)
    entries = np.array([0, 3, 4])
    assert_allclose(
        compute_hessian(partition, coef, entries=entries), hessian[np.ix_(entries, entries)], atol=1e-12
    )


@pytest.mark.parametrize("has_offset", [False, True])
@pytest.mark.parametrize("class_count", [2, 3])
def test_null_log_likelihood_matches_a_direct_fit(class_count, has_offset):
    partition = make_partition(class_count, has_offset=has_offset)
    offset = partition.offset if has_offset else np.zeros((ROW_COUNT, 1))

    def compute_loss(intercepts):
        return partition.weights @ partition.family.compute_loss(offset + intercepts, partition.y)

    zeros = np.zeros(partition.family.predictor_count)
    assert compute_null_log_likelihood(partition) == pytest.approx(
        -minimize(compute_loss, zeros).fun, rel=1e-9
    )
    assert compute_null_log_likelihood(partition, intercept=False) == pytest.approx(-compute_loss(zeros))
