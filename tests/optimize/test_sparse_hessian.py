"""The sparse Hessian against dense algebra, and lasso fits on it against their KKT conditions."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from ogive.backends import (
    SparseFactorBuilder,
    SparseGramBuilder,
    build_design_matrix,
    limit_threads,
    wrap_gram,
)
from ogive.data import Partition
from ogive.families import Binomial, Multinomial
from ogive.optimize import Penalty, solve
from ogive.optimize.nonsmooth.coordinate_descent import CoordinateDescent


def make_categories(row_count=6000):
    """A number, then three nested categories, of which the last two are identical."""
    rng = np.random.default_rng(0)
    fine = (1500 * rng.random(row_count) ** 2).astype(int)
    codes = np.column_stack([fine, fine // 30, fine // 30])
    X = build_design_matrix(
        50 + rng.standard_normal((row_count, 1)), codes=codes, level_counts=[1500, 50, 50]
    )
    return X, (rng.logistic(size=row_count) < 2 * rng.standard_normal(1500)[fine]).astype(float)


@pytest.mark.parametrize("thread_count", [1, 3])
def test_gram_matches_dense_product(thread_count):
    rng = np.random.default_rng(1)
    columns = rng.integers(39, size=20_000 * 4)  # Unsorted, with duplicates and an empty column.
    sparse = sp.csr_array((rng.random(len(columns)), columns, np.arange(20_001) * 4), (20_000, 40))
    X, weights = build_design_matrix(rng.random((20_000, 2)), sparse), rng.integers(3, size=20_000) / 2
    center = np.r_[0.5, 0.5, 0.1, np.zeros(39)]
    A = np.column_stack([X.to_dense() - center, np.ones(20_000)])
    with limit_threads(thread_count):
        gram = SparseGramBuilder(X, center).compute_gram(weights)
    assert_allclose(gram.toarray(), A.T * weights @ A, atol=1e-8)


def make_documents(class_count):
    """Signed weights of words, of which the first ten are duplicated, and a column far from zero."""
    rng = np.random.default_rng(2)
    words = sp.random_array((600, 1500), density=0.02, rng=rng, data_sampler=rng.standard_normal)
    X = sp.hstack([words, words.tocsc()[:, :10], 1e4 + rng.standard_normal((600, 1))], format="csr")
    scores = words @ rng.standard_normal((1500, class_count)) + rng.gumbel(size=(600, class_count))
    return build_design_matrix(None, X), scores.argmax(axis=1).astype(float)


def expand_quadratic(quadratic):
    """The dense matrix that a factored `SparseQuadratic` stands for."""
    values, terms, indptr = quadratic.rows
    shape = len(indptr) - 1, sum(quadratic.term_counts)
    rows = sp.csr_array((values[: indptr[-1]], terms[: indptr[-1]], indptr), shape).toarray()
    return rows[::2] @ rows[::2].T - rows[1::2] @ rows[1::2].T


@pytest.mark.parametrize("class_count", [1, 4])
def test_factor_matches_dense_hessian(class_count):
    rng = np.random.default_rng(3)
    columns = rng.integers(7, size=50 * 3)  # Unsorted, with duplicates and an empty column.
    sparse = sp.csr_array((rng.random(len(columns)), columns, np.arange(51) * 3), (50, 8))
    X, weights = build_design_matrix(rng.random((50, 1)), sparse), rng.integers(3, size=50) / 2
    center, factors = np.r_[0.5, 0.1, np.zeros(7)], rng.dirichlet(np.ones(4), 50).T[:class_count]
    row_hessians = factors.T[:, :, None] * (np.eye(class_count) - (class_count > 1) * factors.T[:, None])
    A = np.column_stack([X.to_dense() - center, np.ones(50)])
    hessian = np.einsum("i,ia,ib,ikl->akbl", weights, A, A, row_hessians).reshape(10 * class_count, -1)
    entries = np.r_[rng.permutation(9 * class_count)[:8], 9 * class_count + np.arange(class_count)]
    expected = hessian[np.ix_(entries, entries)]
    quadratic = SparseFactorBuilder(X, center).compute_factor(entries, factors, weights)
    assert_allclose(expand_quadratic(quadratic), expected, atol=1e-12)
    assert_allclose(quadratic.diagonal, expected.diagonal(), atol=1e-12)
    assert_allclose(quadratic.cross, expected[:, -class_count:], atol=1e-12)


@pytest.mark.parametrize("is_factored", [False, True])
def test_coordinate_descent_converges_like_conjugate_gradients(is_factored):
    """Neighbouring columns have a correlation of 0.99, so plain sweeps would need thousands of iterations."""
    rng = np.random.default_rng(4)
    A = 0.1 * rng.standard_normal((200, 40)) + rng.standard_normal((200, 10)).repeat(4, axis=1)
    X, center, ones = build_design_matrix(None, sp.csr_array(A)), np.zeros(40), np.ones(200)
    if is_factored:
        quadratic = SparseFactorBuilder(X, center).compute_factor(np.arange(41), ones[None], ones)
    else:
        quadratic = wrap_gram(SparseGramBuilder(X, center).compute_gram(ones))
    gradient, penalty = A.T @ rng.standard_normal(200), np.repeat([[0.3], [-0.8], [np.inf]], 40, axis=1)
    coupling, coef, iteration_count = quadratic.cross[:-1] / 200**0.5, np.zeros(40), 0
    hessian = 200 * np.cov(A.T, ddof=0) + 0.01 * np.eye(40)
    for _ in range(4):
        problem = np.full(40, 0.01), gradient + hessian @ coef, coef, tuple(penalty)
        iteration_count += CoordinateDescent(quadratic, coupling, *problem).minimize(1e12, 0.0)
    shifted = coef - gradient - hessian @ coef
    assert_allclose(coef, np.maximum(np.sign(shifted) * (np.abs(shifted) - 0.3).clip(0), -0.8), atol=1e-6)
    assert (coef == 0).any() and (coef == -0.8).any() and iteration_count < 150


@pytest.mark.parametrize(("intercept", "l2", "lower"), [(True, 0, None), (False, 0.1, None), (True, 0, -0.5)])
@pytest.mark.parametrize("class_count", [None, 2, 3])
def test_lasso_meets_kkt_conditions(monkeypatch, class_count, intercept, l2, lower):
    forms, minimize = set(), CoordinateDescent.minimize
    monkeypatch.setattr(
        CoordinateDescent,
        "minimize",
        lambda self, *args: forms.add(self._is_factored) or minimize(self, *args),
    )
    X, y = make_documents(class_count) if class_count else make_categories()
    family = Multinomial(3) if class_count == 3 else Binomial()
    fit = solve(Partition(X, y, family=family), Penalty(0.4, l2, lower), intercept=intercept)
    w, A = fit.coef[:-1], X.to_dense()
    scores = A @ w + fit.coef[-1]
    residuals = (
        softmax(scores, axis=1) - np.eye(3)[y.astype(int)] if class_count == 3 else expit(scores) - y[:, None]
    )
    shifted = w - (A - intercept * A.mean(axis=0)).T @ residuals - l2 * w
    assert fit.converged and bool(class_count) in forms
    assert_allclose(w, np.clip(np.sign(shifted) * (np.abs(shifted) - 0.4).clip(0), lower, None), atol=1e-5)
    assert_allclose(residuals.sum(axis=0) if intercept else fit.coef[-1], 0, atol=1e-5)
