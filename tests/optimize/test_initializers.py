"""Dual ascent, the row space and the compiled Newton loop, judged by gradients that NumPy computes."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit

from ogive.backends import as_design_matrix, limit_threads
from ogive.data import Partition
from ogive.errors import InputError
from ogive.optimize import Penalty, solve
from ogive.optimize.initializers import dual_ascent, row_space
from ogive.optimize.initializers.small_newton import fit_small_problem
from ogive.optimize.objective import PenalizedLoss


def make_word_counts(rng, row_count=12_001, column_count=5003, mean_length=40):
    """Return documents of varying length with Zipf-distributed words, and their labels."""
    lengths = rng.poisson(rng.gamma(4, mean_length / 4, row_count))
    frequencies = 1 / np.arange(20, column_count + 20)
    words = rng.choice(column_count, lengths.sum(), p=frequencies / frequencies.sum())
    X = sp.csr_array((np.ones(len(words)), words, np.append(0, lengths.cumsum())), (row_count, column_count))
    X.sum_duplicates()
    return X, (rng.random(row_count) < expit(X @ rng.standard_normal(column_count) / 4)).astype(float)


def compute_gradient(X, y, coef, ridge, weights=1, offset=0, intercept=True):
    residuals = weights * (expit(X @ coef[:-1, 0] + coef[-1] + offset) - y)
    return np.append(X.T @ residuals + ridge * coef[:-1, 0], intercept * residuals.sum())


def compute_gradient_reduction(X, y, coef, *args):
    """Return the norm of the gradient at `coef`, relative to its norm at zero."""
    initial, final = (np.linalg.norm(compute_gradient(X, y, point, *args)) for point in (0 * coef, coef))
    return final / initial


def run_initializer(initializer, partition, ridge, intercept=True):
    objective = PenalizedLoss(partition, Penalty(l2=ridge), intercept)
    assert initializer.applies_to(objective)
    return next(initializer.generate_starts(objective, 1e-12))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("is_proximal", [True, False])
def test_dual_ascent_approaches_the_optimum(seed, is_proximal):
    """Wide data under one strong ridge selects the method without a proximal term."""
    rng = np.random.default_rng(seed)
    X, y = make_word_counts(rng, mean_length=80) if is_proximal else make_word_counts(rng, 1501, 20_003, 500)
    order = np.argsort(y) if seed % 2 else np.arange(len(y))
    X, y = X[order].astype(rng.choice([np.float32, np.float64])), y[order]
    if seed % 3 == 0:
        X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    weights, offset = rng.integers(0, 3, len(y)), rng.standard_normal(len(y)) / 2
    ridge, intercept = rng.uniform(10, 30, X.shape[1]) if is_proximal else 400.0, seed % 5 > 0
    with limit_threads(1 + seed % 4):
        coef = run_initializer(
            dual_ascent, Partition(as_design_matrix(X), y, weights, offset), ridge, intercept
        )
    assert compute_gradient_reduction(X, y, coef, ridge, weights, offset, intercept) < 1e-4
    assert intercept or coef[-1] == 0


def test_dual_ascent_handles_duplicate_columns_and_rows():
    X, y = make_word_counts(np.random.default_rng(5))
    rows = np.repeat(np.arange(len(y)), np.where(np.arange(len(y)) % 500, 1, 50))
    X, y = sp.hstack([X, *[X[:, :10]] * 40], format="csr")[rows], y[rows]
    coef = run_initializer(dual_ascent, Partition(as_design_matrix(X), y), 10.0)
    assert compute_gradient_reduction(X, y, coef, 10.0) < 1e-4


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("copy_count", [1, 40])
def test_text_fit_with_duplicate_columns_meets_the_tolerance(copy_count, intercept):
    X, y = make_word_counts(np.random.default_rng(1))
    X = sp.hstack([X, *[X[:, :10]] * copy_count], format="csr")
    partition, penalty = Partition(as_design_matrix(X), y), Penalty(l2=3.0)
    fit = solve(partition, penalty, intercept=intercept)
    optimum = solve(partition, penalty, intercept=intercept, start=0 * fit.coef, precise=True)
    assert np.abs(compute_gradient(X, y, optimum.coef, 3.0, intercept=intercept)).max() < 1e-4
    assert fit.converged and fit.objective < optimum.objective * (1 + 1e-8)
    assert intercept or fit.coef[-1] == 0


@pytest.mark.parametrize("first_row", [0, 300])
def test_duplicate_csr_entries_are_summed(first_row):
    X, y = make_word_counts(np.random.default_rng(6), 800, 9000, 200)
    copies = np.where(np.arange(X.nnz) < X.indptr[first_row], 1, 6)
    indptr = np.append(0, copies.cumsum())[X.indptr]
    duplicated = sp.csr_array(((X.data / copies).repeat(copies), X.indices.repeat(copies), indptr), X.shape)
    expected, fit = (solve(Partition(as_design_matrix(M), y), Penalty(l2=1.0)) for M in (X, duplicated))
    assert fit.converged and fit.objective == pytest.approx(expected.objective, rel=1e-8)


def test_text_fit_with_outlying_rows_converges():
    X, y = make_word_counts(np.random.default_rng(0), 600, 6000, 150)
    X.data[: X.indptr[3]] *= 1000
    fit = solve(Partition(as_design_matrix(X), y), Penalty(l2=1.0), intercept=False)
    assert fit.converged and np.abs(compute_gradient(X, y, fit.coef, 1.0, intercept=False)).max() < 1e-3


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_entry_is_rejected(value):
    X, y = make_word_counts(np.random.default_rng(2))
    X.data[-1] = value
    with pytest.raises(InputError, match="NaN or infinity"):
        solve(Partition(as_design_matrix(X), y), Penalty(l2=1.0))


@pytest.mark.parametrize("intercept", [True, False])
def test_row_space_reaches_the_optimum_for_each_ridge(intercept):
    rng = np.random.default_rng(0)
    X, y, weights = rng.standard_normal((40, 300)) + 3, rng.integers(2, size=40), rng.integers(3, size=40)
    partition, factors = Partition(as_design_matrix(X), y, weights), rng.uniform(1, 5, 300)
    for ridge in factors, factors / 10, factors[::-1]:
        coef = run_initializer(row_space, partition, ridge, intercept)
        assert compute_gradient_reduction(X, y, coef, ridge, weights, 0, intercept) < 1e-7


def make_small_problem():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 3))
    return X, (rng.logistic(size=300) < X @ [1, -1, 0.5]).astype(float)


def test_small_newton_reaches_the_optimum():
    X, y = make_small_problem()
    weights, offset = np.arange(300) % 3, np.linspace(-1, 1, 300)
    coef, *_ = fit_small_problem(Partition(as_design_matrix(X), y, weights, offset), Penalty(l2=2.0), None)
    assert compute_gradient_reduction(X, y, coef, 2.0, weights, offset) < 1e-10


@pytest.mark.parametrize("sentinel", [999_999_999, 1e15, 1e20, 1e100])
def test_small_newton_does_not_stop_at_a_sentinel(sentinel):
    """The sentinel's row is fitted exactly at the optimum, so the other rows alone determine it."""
    X, y = make_small_problem()
    X[-1, 0], y[-1] = sentinel, 1
    result = fit_small_problem(Partition(as_design_matrix(X), y), Penalty(l2=1.0), None)
    assert result is None or compute_gradient_reduction(X[:-1], y[:-1], result[0], 1.0) < 1e-8


@pytest.mark.parametrize("seed", range(5))
def test_compiled_loop_finishes_on_standardized_rare_columns(seed):
    """Their rows lose curvature late in the fit, after which a reused Hessian converges slowly."""
    rng = np.random.default_rng(seed)
    X = 1.0 * (rng.random((3000, 30)) < np.geomspace(0.003, 0.3, 30))
    y = 1.0 * (X @ rng.normal(0, 3, 30) + rng.logistic(size=3000) > 1)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    coef = fit_small_problem(Partition(as_design_matrix(X), y), Penalty(l2=1.0), None)[0][:, 0]
    residuals = expit(X @ coef[:-1] + coef[-1]) - y
    np.testing.assert_allclose(np.append(X.T @ residuals + coef[:-1], residuals.sum()), 0, atol=1e-7)
