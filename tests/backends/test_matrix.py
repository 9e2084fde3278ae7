"""Every operation of a design matrix agrees with NumPy, however the matrix is stored."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import log_ndtr, ndtr, ndtri_exp

from ogive.backends import as_design_matrix, build_design_matrix, limit_threads, sample_rows
from ogive.data.dataset import Partition
from ogive.errors import InputError
from ogive.families import Binomial, get_family
from ogive.families.links import Link, LinkLoss
from ogive.optimize import solve


def make_matrix(rng):
    """Return a matrix with random blocks and memory order, and its values."""
    row_count = rng.choice([1, 3, 17, 700, 30_000])
    dense = rng.standard_normal((row_count, rng.choice([0, 1, 7, 8, 21]))).copy(order=rng.choice(["C", "F"]))
    sparse = sp.random_array((row_count, rng.choice([0, 11])), density=0.4, rng=rng)
    level_counts = [3, 5][: rng.integers(3)]
    codes = rng.integers(-1, 3, (row_count, len(level_counts)), np.int32)
    one_hot = [codes[:, [k]] == np.arange(count) for k, count in enumerate(level_counts)]
    return build_design_matrix(dense, sparse, codes, level_counts), np.hstack(
        [dense, sparse.toarray(), *one_hot]
    )


@pytest.mark.parametrize("seed", range(30))
def test_operations_match_numpy(seed):
    rng = np.random.default_rng(seed)
    (X, values), predictor_count = make_matrix(rng), rng.choice([1, 2, 9])
    row_count, column_count = values.shape
    weights, center = rng.standard_normal(row_count), rng.random(column_count)
    coef, residuals = (
        rng.random((column_count + 1, predictor_count)),
        rng.random((row_count, predictor_count)),
    )
    augmented, centered = np.c_[values, np.ones(row_count)], np.c_[values - center, np.ones(row_count)]
    rows, columns = rng.integers(row_count, size=5), np.flatnonzero(rng.random(column_count) < 0.5)
    dense_center = center * (np.arange(column_count) < X.dense_column_count)
    with limit_threads(3):
        pairs = [
            (X.matvec(coef), augmented @ coef),
            (X.matvec(coef, weights), augmented @ coef + weights[:, None]),
            (X.rmatvec(residuals), augmented.T @ residuals),
            (X.compute_gram(weights, center), centered.T * weights @ centered),
            (X.compute_moments(residuals), (values.T @ residuals, values.T**2 @ residuals)),
            (X.compute_quadratic_forms(coef @ coef.T), ((augmented @ coef) ** 2).sum(axis=1)),
            (X.compute_squared_row_norms(center, center), (values - dense_center) ** 2 @ center**2),
            (X.compute_row_gram(rows, center, False)[0], values[rows] * center**2 @ values[rows].T),
            (X.select_rows(rows).to_dense(), values[rows]),
            (X.select_columns(columns).to_dense(), values[:, columns]),
            (X.append_rows([X.select_rows(rows)]).to_dense(), np.r_[values, values[rows]]),
            (pickle.loads(pickle.dumps(X)).to_dense(), values),
        ]
    for actual, expected in pairs:
        assert_allclose(actual, expected, rtol=1e-11, atol=1e-9)


@pytest.mark.parametrize("seed", range(15))
def test_fused_pass_matches_family(seed):
    rng = np.random.default_rng(seed)
    (X, values), family = make_matrix(rng), get_family([2, 3, 9][seed % 3])
    coef = rng.standard_normal(family.get_coefficient_shape(X.shape[1]))
    y, weights = rng.integers(0, [[family.class_count], [3]], (2, len(values)))
    rows = Partition(X, y, weights, rng.standard_normal((len(values), family.predictor_count)), family)
    with limit_threads(3):
        loss, gradient, factors = X.compute_loss_gradient(family, coef, rows.y, rows.weights, rows.offset)
    predictor = values @ coef[:-1] + coef[-1] + rows.offset
    residuals = weights[:, None] * family.compute_gradient(predictor, y)
    assert loss == pytest.approx(weights @ family.compute_loss(predictor, y), rel=1e-12)
    assert_allclose(gradient, np.r_[values.T @ residuals, [residuals.sum(axis=0)]], rtol=1e-10, atol=1e-9)
    assert_allclose(factors[:, weights > 0], family.compute_curvature_factors(predictor, y)[:, weights > 0])


@dataclass(frozen=True)
class CustomProbit(Link):
    """A link that the kernels do not know, written apart from the built-in probit."""

    name = "custom"

    def compute_predictor(self, log_odds):
        return ndtri_exp(-np.logaddexp(0, -log_odds))

    def compute_log_tails(self, predictor):
        return log_ndtr(-predictor), log_ndtr(predictor)

    def compute_log_density(self, predictor):
        return -(predictor**2 + np.log(2 * np.pi)) / 2

    def compute_log_density_slope(self, predictor):
        return -predictor

    def evaluate_loss(self, predictor, y):
        margin = (2 * y - 1) * predictor
        mills_ratio = np.exp(self.compute_log_density(margin) - log_ndtr(margin))
        return LinkLoss(-log_ndtr(margin), (1 - 2 * y) * mills_ratio, mills_ratio * (mills_ratio + margin))


def test_link_without_a_kernel_reaches_its_optimum():
    from statsmodels.discrete.discrete_model import Probit as Reference

    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 3))
    y = (rng.random(500) < ndtr(X @ [1, -0.5, 0] + 0.3)).astype(float)
    fit = solve(Partition(as_design_matrix(X), y, family=Binomial(CustomProbit())))
    assert_allclose(fit.coef[:, 0], Reference(y, np.c_[X, np.ones(500)]).fit(disp=0).params, atol=1e-7)


def test_gram_centers_a_sparse_timestamp_without_cancellation():
    rng = np.random.default_rng(0)
    values, center = np.c_[rng.random(100) < 0.3, 1.7e9 + rng.standard_normal(100)], np.array([0, 1.7e9])
    centered = np.c_[values - center, np.ones(100)]
    assert_allclose(
        as_design_matrix(sp.csr_array(values)).compute_gram(np.ones(100), center), centered.T @ centered
    )


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_floats_are_not_copied(dtype):
    values = np.ones((6, 4), dtype)
    for dense in (values, values.T):
        assert np.shares_memory(as_design_matrix(dense).dense_buffer, values)
    sparse = sp.csr_matrix(values)
    assert all(
        map(np.shares_memory, as_design_matrix(sparse).csr, (sparse.data, sparse.indices, sparse.indptr))
    )


def test_invalid_input_is_rejected():
    X = as_design_matrix(np.ones((6, 4)))
    with pytest.raises(InputError, match="4 columns, but there are 2 coefficients"):
        X.matvec(np.ones((3, 1)))
    with pytest.raises(IndexError):
        X.select_rows(np.array([6]))
    with pytest.raises(InputError, match="level count"):
        build_design_matrix(codes=np.array([[3]]), level_counts=[3])


def test_weighted_row_sample_estimates_the_row_count():
    importance = np.random.default_rng(0).uniform(0.1, 1, 100_000)
    importance[7] = 1000
    indices, weights = sample_rows(importance, importance.sum() / 5000, 5000)
    assert weights[indices == 7].tolist() == [1]
    assert weights.sum() == pytest.approx(100_000, rel=0.03)
