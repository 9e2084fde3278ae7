"""The Newton loop on objectives written in plain NumPy."""

import numpy as np
import pytest
from scipy.special import expit, log_expit, logit

from ogive.optimize import Iterate, minimize_exact


class LogisticLoss:
    """`hessian_bias` is added to the Hessian's diagonal to make it inexact."""

    def __init__(self, X, y, hessian_bias=0.0):
        self.X, self.sign, self.hessian_bias = X, 2.0 * y - 1, hessian_bias

    def evaluate_at(self, coef):
        margins = self.sign * (self.X @ coef)
        return Iterate(coef, -log_expit(margins).sum(), -self.X.T @ (self.sign * expit(-margins)))

    def compute_curvature(self, iterate):
        return expit(self.X @ iterate.coef) * expit(-self.X @ iterate.coef)

    def factorize_hessian(self, iterate):
        hessian = self.X.T * self.compute_curvature(iterate) @ self.X
        return lambda gradient: np.linalg.solve(hessian + self.hessian_bias * np.eye(len(hessian)), gradient)

    def compute_max_predictor_change(self, iterate, displacement):
        return np.abs(self.X @ displacement)[self.compute_curvature(iterate) > 0].max()


def fit(X, y, start=0.0, hessian_bias=0.0, **options):
    loss = LogisticLoss(X, y, hessian_bias)
    return minimize_exact(loss, loss.evaluate_at(np.full(X.shape[1], start)), **{"atol": 1e-18} | options)


@pytest.mark.parametrize("start", [0.0, 12.0])
@pytest.mark.parametrize("options", [{}, {"hessian_bias": 500.0, "history_size": 5}, {"atol": 0.0}])
def test_group_means_match_closed_form(start, options):
    X, y = np.eye(2).repeat(10, axis=0), np.r_[np.arange(10) < 3, np.arange(10) < 9]
    result = fit(X, y, start, **options)
    assert result.converged
    np.testing.assert_allclose(result.iterate.coef, logit([0.3, 0.9]), atol=1e-7)


@pytest.mark.parametrize("sentinel", [1e9, 1e15])
def test_small_decrement_from_one_extreme_row_is_not_convergence(sentinel):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2000, 3))
    y = rng.random(2000) < expit(X[:, 0])
    expected = fit(X, y).iterate.coef
    result = fit(np.vstack([X, [sentinel, 0, 0]]), np.append(y, True), atol=1e-5)
    assert result.converged
    np.testing.assert_allclose(result.iterate.coef, expected, atol=1e-3)


def test_iteration_limit_is_not_convergence():
    result = fit(np.ones((10, 1)), np.arange(10) < 1, max_iter=2)
    assert not result.converged and result.iteration_count == 2
