"""The loop for small lassos against the KKT conditions, and the problems that it must decline."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from ogive.backends import as_design_matrix
from ogive.data import Partition
from ogive.optimize import Penalty
from ogive.optimize.nonsmooth.small_lasso import fit_small_lasso


def make_problem(shape):
    rng = np.random.default_rng(0)
    X = (rng.standard_normal(shape) + rng.standard_normal((shape[0], 1)) + 3) * rng.uniform(0.1, 10, shape[1])
    return X, (rng.logistic(size=len(X)) < X[:, 0] / X[:, 0].std() - 2).astype(float), rng


@pytest.mark.parametrize("shape", [(40, 2000), (500, 30)])
@pytest.mark.parametrize(("l1", "l2"), [(1e4, 0), (2, 0), (0.1, 0), (1, 3)])
def test_fit_meets_kkt_conditions(shape, l1, l2):
    X, y, rng = make_problem(shape)
    weights, offset = rng.integers(3, size=len(y)) / 2, 0.3 * rng.standard_normal(len(y))
    l1 = l1 * rng.uniform(0.5, 2, shape[1])
    data = Partition(as_design_matrix(X), y, weights, offset)
    coef, objective, loss, _ = fit_small_lasso(data, Penalty(l1, l2), None)
    w = coef[:-1, 0]
    predictor = X @ w + coef[-1] + offset
    residuals = weights * (expit(predictor) - y)
    shifted = w - X.T @ residuals - l2 * w
    assert_allclose(w, np.sign(shifted) * (np.abs(shifted) - l1).clip(0), atol=1e-9)
    assert abs(residuals.sum()) < 1e-10
    assert_allclose(loss, weights @ (np.logaddexp(0, predictor) - y * predictor), rtol=1e-12)
    assert_allclose(objective, loss + l1 @ np.abs(w) + l2 / 2 * w @ w, rtol=1e-12)


@pytest.mark.parametrize("fault", ["nearly equal columns", "nan", "one class", "bounds"])
def test_unproven_fit_is_declined(fault):
    X, y, rng = make_problem((300, 4))
    if fault == "nearly equal columns":
        X[:, 1] = 1e6 * rng.standard_normal(300)
        X[:, 0] += X[:, 1]
    X[0, 0] = np.nan if fault == "nan" else X[0, 0]
    data = Partition(as_design_matrix(X), y * (fault != "one class"))
    assert fit_small_lasso(data, Penalty(0.1, lower=0 if fault == "bounds" else None), None) is None
