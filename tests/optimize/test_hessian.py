"""Each Hessian approximation, against the matrix that it stands for."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import block_diag
from scipy.special import expit

from ogive.backends import as_design_matrix, build_design_matrix
from ogive.data.dataset import Partition, compute_statistics
from ogive.optimize.hessian.base import join_blocks
from ogive.optimize.hessian.diagonal import DiagonalHessian
from ogive.optimize.hessian.exact import build_exact_hessian
from ogive.optimize.hessian.one_hot import find_one_hot_structure
from ogive.optimize.hessian.schur import build_schur_hessian
from ogive.optimize.hessian.subsampled import (
    build_subsampled_hessians,
    estimate_squared_correlation_sum,
)

BUILDERS = {
    "exact": lambda data, coef, center: build_exact_hessian(data, coef, center, None),
    "schur": lambda data, coef, center: build_schur_hessian(data, coef, center, 2, slice(5, 11)),
    "subsampled": lambda *args: build_subsampled_hessians(*args, 100.0, np.float64, False)[0],
}


@pytest.fixture
def problem():
    """Two numbers and two categories: the partition, coefficients, a centre, and the true Hessian."""
    rng = np.random.default_rng(0)
    X = np.column_stack(
        [3 + rng.standard_normal((400, 2)), *(np.eye(k)[rng.integers(k, size=400)] for k in (3, 6))]
    )
    coef, A = 0.2 * rng.standard_normal((12, 1)), np.column_stack([X, np.ones(400)])
    data = Partition(build_design_matrix(X[:, :2], sp.csr_array(X[:, 2:])), rng.random(400) < 0.5)
    return data, coef, np.r_[3, 3, np.zeros(10)][:, None], A.T @ (expit(A @ coef) * expit(-A @ coef) * A)


def assert_factor_matches(factor, matrix, shape):
    """`matrix` covers the leading entries of a coefficient array of this shape."""
    gradient, expected = np.random.default_rng(1).standard_normal(shape), np.zeros(shape)
    expected.flat[: len(matrix)] = np.linalg.solve(matrix, gradient.ravel()[: len(matrix)])
    np.testing.assert_allclose(factor.solve(gradient), expected, atol=1e-8)
    assert factor.compute_log_determinant() == pytest.approx(np.linalg.slogdet(matrix)[1])


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kind", BUILDERS)
def test_factor_inverts_true_hessian(kind, intercept, problem):
    data, coef, center, hessian = problem
    ridge, free = np.r_[np.linspace(1, 2, 11), 0], slice(None if intercept else -1)
    factor = BUILDERS[kind](data, coef, center * intercept).factorize(ridge[:, None], intercept)
    assert_factor_matches(factor, (hessian + np.diag(ridge))[free, free], coef.shape)


@pytest.mark.parametrize("kind", [*BUILDERS, "diagonal"])
def test_moments_match_true_hessian(kind, problem):
    data, coef, center, hessian = problem
    approximation = (
        BUILDERS[kind](data, coef, center) if kind in BUILDERS else DiagonalHessian(data, coef, True)
    )
    means = np.append(hessian[-1, :-1] / hessian[-1, -1], 0)
    np.testing.assert_allclose(approximation.moments.center[:, 0], means)
    np.testing.assert_allclose(approximation.moments.diagonal[:, 0], hessian.diagonal() - means * hessian[-1])


@pytest.mark.parametrize("weak_ridge", [1.0, 1e-9])
def test_diagonal_log_determinant_matches_its_solve(weak_ridge):
    rng = np.random.default_rng(0)
    X = sp.csr_array(1.0 * rng.poisson(rng.lognormal(-2, 1, (2000, 1)), (2000, 40)))
    approximation = DiagonalHessian(Partition(as_design_matrix(X), np.zeros(2000)), np.zeros((41, 1)), True)
    factor = approximation.factorize(np.r_[weak_ridge, weak_ridge, np.ones(38), 0][:, None], True)
    inverse = np.hstack([factor.solve(column[:, None]) for column in np.eye(41)])
    np.testing.assert_allclose(inverse, inverse.T, atol=1e-12)
    assert factor.compute_log_determinant() == pytest.approx(-np.linalg.slogdet(inverse)[1])


def test_joined_blocks_are_block_diagonal(problem):
    data, coef, center, hessian = problem
    block, ridge = build_exact_hessian(data, coef, center, None), np.r_[np.ones(11), 0]
    approximation = join_blocks([block] * 3)
    order = np.arange(36).reshape(3, 12).T.ravel()
    matrix = block_diag(*3 * [hessian + np.diag(ridge)])[np.ix_(order, order)]
    assert_factor_matches(approximation.factorize(ridge[:, None], True), matrix, (12, 3))


@pytest.mark.parametrize("has_baselines", [True, False])
def test_one_hot_structure_is_found(has_baselines):
    rng, first = np.random.default_rng(6), 0 if has_baselines else 1
    blocks = [np.eye(k)[rng.integers(k, size=5000)][:, first:] for k in (2, 4, 30, 3)]
    data = Partition(
        build_design_matrix(rng.random((5000, 2)), sp.csr_array(np.hstack(blocks))), np.zeros(5000)
    )
    structure = find_one_hot_structure(data, compute_statistics(data), np.arange(data.X.shape[1]) >= 2)
    assert structure.largest == (slice(8, 38) if has_baselines else slice(6, 35))
    assert len(structure.groups) == 4 * has_baselines


def test_unsorted_indices_give_no_eliminated_columns():
    X = sp.csr_array((np.ones(4), [1, 0, 2, 3], [0, 2, 3, 4]), (3, 4))
    data = Partition(as_design_matrix(X), np.zeros(3))
    largest = find_one_hot_structure(data, compute_statistics(data), np.zeros(4, bool)).largest
    assert largest.start == largest.stop


@pytest.mark.parametrize("correlation", [0, 0.05, 0.3])
def test_squared_correlation_sum_estimate(correlation):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((5000, 200)) + rng.standard_normal((5000, 1)) * (1 / (1 - correlation) - 1) ** 0.5
    data = Partition(as_design_matrix(X * rng.lognormal(size=200) + 100), np.zeros(5000))
    assert estimate_squared_correlation_sum(data) == pytest.approx(199 * correlation**2, rel=0.5, abs=0.1)
