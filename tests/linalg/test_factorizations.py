"""Cholesky factorisations and the row space agree with NumPy's linear algebra."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from ogive.backends import build_design_matrix
from ogive.errors import InputError
from ogive.linalg import Cholesky, RowSpace, factorize_pivoted


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float64, 1e-10), (np.float32, 1e-3)])
def test_cholesky_is_accurate_in_any_units(rng, dtype, rtol):
    A, units, right_side = rng.standard_normal((50, 5)), np.logspace(-8, 8, 5), rng.standard_normal((5, 2))
    factor = Cholesky((A.T @ A * np.outer(units, units)).astype(dtype), units**2)
    matrix = A.T @ A + np.eye(5)
    expected = np.linalg.solve(matrix, right_side) / units[:, None]
    assert_allclose(factor.solve(right_side * units[:, None]), expected, rtol=rtol)
    assert_allclose(factor.solve(right_side[:, 0] * units), expected[:, 0], rtol=rtol)
    assert factor.compute_log_determinant() == pytest.approx(np.linalg.slogdet(matrix)[1], rel=rtol)
    assert not factor.is_numerically_singular


def test_cholesky_reports_collinear_columns(rng):
    A = rng.standard_normal((50, 3))[:, [0, 1, 2, 0]]
    assert Cholesky(A.T @ A).is_numerically_singular
    with pytest.raises(FloatingPointError):
        Cholesky((A.T @ A).astype(np.float32))


def test_cholesky_gives_zero_column_a_zero_solution():
    assert_allclose(Cholesky(np.diag([2.0, 0])).solve(np.ones(2)), [0.5, 0], atol=1e-12)


def test_cholesky_rejects_overflow():
    with pytest.raises(InputError, match="overflow"):
        Cholesky(np.diag([np.inf, 1]))


def test_pivoted_factor_reveals_rank_in_any_units(rng):
    A = rng.standard_normal((7, 3)) * np.logspace(-9, 9, 7)[:, None]
    factor, pivots = factorize_pivoted(A @ A.T)
    assert factor.shape == (7, 3) and not np.triu(factor[pivots], 1).any()
    assert_allclose(factor @ factor.T, A @ A.T, rtol=1e-9)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("dense_count", [0, 25, 60])
def test_row_space_preserves_predictor_and_penalty(rng, dense_count, intercept):
    values = rng.standard_normal((12, 60)) + 5
    values[1] = values[0]
    X = build_design_matrix(values[:, :dense_count], sp.csr_array(values[:, dense_count:]))
    ridge, rows = rng.uniform(0.1, 10, 60), np.arange(10)
    space = RowSpace(X, ridge, intercept, rows)
    coef = rng.standard_normal((space.coordinates.shape[1] + 1, 3))
    expanded = space.expand_coefficients(coef)
    assert space.coordinates.shape[1] == 9 - (intercept and dense_count == 60)
    assert_allclose(
        values[rows] @ expanded[:-1] + expanded[-1], space.coordinates[rows] @ coef[:-1] + coef[-1]
    )
    assert_allclose(ridge @ expanded[:-1] ** 2, (coef[:-1] ** 2).sum(axis=0))
