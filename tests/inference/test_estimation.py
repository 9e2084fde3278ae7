"""The estimates themselves: outliers, the modes of Firth's objective, and the intercept correction."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit

import ogive
from ogive.backends import as_design_matrix
from ogive.data import Partition
from ogive.inference import InferenceOptions, run_inference


@pytest.mark.parametrize("method", ["ml", "firth"])
@pytest.mark.parametrize("sentinel", [99_999, -999_999_999, 1e15])
@pytest.mark.parametrize("has_separated_level", [False, True])
def test_correctly_classified_sentinel_row_has_no_effect(method, sentinel, has_separated_level):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    X[:, 3] = np.arange(3000) % 100 == 5
    y = rng.logistic(size=3000) < X[:, 0] + X[:, 1]
    X[0, 0], y[0] = sentinel, sentinel > 0
    if has_separated_level:
        y[X[:, 3] == 1], method = False, method.replace("ml", "auto")
    rows, options = Partition(as_design_matrix(X), y), InferenceOptions(method=method, intervals="wald")
    result, expected = run_inference(rows, options), run_inference(rows.select_rows(slice(1, None)), options)
    assert_allclose([result.coef, result.se], [expected.coef, expected.se], rtol=1e-6)


def test_firth_prefers_mode_at_zero_when_it_is_higher():
    rng = np.random.default_rng(1)
    x = np.append(1e9, rng.normal(size=40))
    y = np.append(True, rng.logistic(size=40) < x[1:])
    options = InferenceOptions(method="firth", intervals="wald")
    assert abs(run_inference(Partition(as_design_matrix(x[:, None]), y), options).coef[0, 0]) < 1e-8


def simulate_rare_events(rng, row_count):
    X = np.column_stack([rng.normal(size=row_count), np.arange(row_count) < 10])
    return X, (rng.logistic(size=row_count) < X[:, 0] - 3) & (X[:, 1] == 0)


def test_automatic_firth_re_estimates_only_intercept():
    X, y = simulate_rare_events(np.random.default_rng(2), 300)
    weights, offset = np.arange(300) % 3 + 1, np.linspace(-1, 1, 300)
    rows = Partition(as_design_matrix(X), y, weights, offset)
    result, firth = run_inference(rows), run_inference(rows, InferenceOptions(method="firth"))
    for name in "coef", "se", "p", "low", "high":
        assert_allclose(getattr(result, name)[:-1], getattr(firth, name)[:-1], rtol=1e-6)

    offset = offset + X @ firth.coef[:-1, 0]
    peer = sm.GLM(1.0 * y, np.ones(300), sm.families.Binomial(), offset, freq_weights=weights).fit(tol=1e-13)
    assert result.coef[-1, 0] == pytest.approx(peer.params[0], rel=1e-9)
    assert result.log_likelihood == pytest.approx(peer.llf)
    assert_allclose(result.low[-1] - result.coef[-1], firth.low[-1] - firth.coef[-1], rtol=1e-6)

    # By the delta method, the intercept moves by minus the information-weighted mean of the columns.
    mean = np.average(X, axis=0, weights=weights * peer.mu * (1 - peer.mu))
    slope_covariance = firth.covariance[:-1, :-1]
    expected = [*(-mean @ slope_covariance), peer.bse[0] ** 2 + mean @ slope_covariance @ mean]
    assert_allclose(result.covariance[-1], expected, rtol=1e-6)


def test_automatic_firth_without_intercept_is_uncorrected():
    X, y = simulate_rare_events(np.random.default_rng(3), 200)
    rows = Partition(as_design_matrix(X), y)
    result, firth = (
        run_inference(rows, InferenceOptions(method=method, intercept=False)) for method in ("auto", "firth")
    )
    assert result.separation and result.coef[-1, 0] == 0
    assert_allclose([result.coef, result.low], [firth.coef, firth.low], rtol=1e-6)
    assert result.null_log_likelihood == pytest.approx(200 * np.log(expit(0)))


def test_firth_converges_on_ill_conditioned_separated_data(data_dir):
    path = data_dir / "files" / "lending_club.csv.gz"
    model = ogive.fit(path, target="loan_status", positive="Current", missing="indicate", intervals="wald")
    assert model.estimation.penalty == "firth"
    assert model.predict_proba(path)[:, 1].mean() == pytest.approx(0.9375, rel=1e-6)
