"""Formulas with `- 1`, against statsmodels and scikit-learn."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_score

import ogive

FORMULA = "y ~ a + w - 1"


@pytest.fixture
def arrays(table):
    return table["a", "w"].to_numpy(), table["y"].to_numpy()


def test_maximum_likelihood(table, arrays):
    model, expected = ogive.fit(table, formula=FORMULA), sm.Logit(arrays[1], arrays[0]).fit(disp=0)
    assert model.coefficients()["term"].to_list() == ["a", "w"]
    assert_allclose(model.coefficients()["coef", "se"], np.c_[expected.params, expected.bse], rtol=1e-6)
    assert model.estimation.aic == pytest.approx(expected.aic)


@pytest.mark.parametrize("target", ["y", "three"])
def test_ridge(table, arrays, target):
    model = ogive.fit(table, formula=f"{target} ~ 0 + a + w", C=0.1, standardize=False)
    expected = LogisticRegression(alpha=10, fit_intercept=False, solver="newton-cholesky", tol=1e-12)
    expected.fit(arrays[0], table[target])
    assert_allclose(model.predict_proba(table), expected.predict_proba(arrays[0]), rtol=1e-6)
    assert model.estimation.null_log_likelihood == pytest.approx(-len(table) * np.log(len(model.classes)))


def test_search_for_C(table, arrays):
    estimation = ogive.fit(table, formula=FORMULA, penalty="ridge", standardize=False, cv=KFold(3)).estimation
    reference = LogisticRegression(alpha=1 / estimation.C, fit_intercept=False, solver="newton-cholesky")
    expected = cross_val_score(reference, *arrays, cv=KFold(3), scoring="neg_log_loss").mean()
    assert max(estimation.tuning.scores) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": "firth"},
        {"penalty": "lasso", "penalty_factors": {"a": 0}},
        {"upper": {"a": 0.1}},
        {"solver": "sgd"},
        {"validate": 2, "memory": "100kB"},
    ],
)
def test_intercept_stays_zero(table, options):
    assert_allclose(ogive.fit(table, formula=FORMULA, **options).predict_proba({"a": 0, "w": 0}), 0.5)
