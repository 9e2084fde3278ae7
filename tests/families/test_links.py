"""Probit and cloglog: the functions against SciPy and closed forms, and whole fits against R's glm."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ogive
from ogive.backends import as_design_matrix, compute_expected_information
from ogive.errors import InputError, SeparationError
from ogive.families import LINKS, Binomial, CLogLog, Probit

DISTRIBUTIONS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}
PREDICTORS = np.r_[-200, -30, np.linspace(-8, 5, 53)]
FORMULA = "disease ~ age + smoking"
noncanonical = pytest.mark.parametrize("link", ["probit", "cloglog"])


@pytest.mark.parametrize("name", LINKS)
def test_link_matches_its_distribution(name):
    link, distribution = LINKS[name], DISTRIBUTIONS[name]
    expected = [distribution.logsf(PREDICTORS), distribution.logcdf(PREDICTORS)]
    assert_allclose(link.compute_log_tails(PREDICTORS), expected, rtol=1e-12, atol=1e-60)
    assert_allclose(link.compute_log_density(PREDICTORS), distribution.logpdf(PREDICTORS), rtol=1e-13)
    assert_allclose(link.compute_predictor(link.compute_log_odds(PREDICTORS)), PREDICTORS, 1e-11, 1e-14)


@pytest.mark.parametrize("name", LINKS)
@pytest.mark.parametrize("proportion", [0, 0.3, 1])
def test_derivatives_match_finite_differences_in_both_tails(name, proportion):
    link, predictor, step = LINKS[name], PREDICTORS[1:], 1e-5
    y = np.full(len(predictor), proportion)
    here, before, after = (link.evaluate_loss(predictor + shift, y) for shift in (0, -step, step))
    assert_allclose(here.loss, link.compute_loss(predictor, y), rtol=1e-12)
    assert_allclose(here.gradient, (after.loss - before.loss) / (2 * step), rtol=1e-6)
    differences = (after.gradient - before.gradient) / (2 * step)
    assert (
        np.abs(here.curvature - differences) <= 1e-6 * here.curvature + 1e-10 * np.abs(here.gradient)
    ).all()
    # Convergence proofs rest on this bound.
    decay_rate = np.abs(np.log(after.curvature / before.curvature)) / (2 * step)
    assert (decay_rate <= link.bound_curvature_decay(here.curvature) + 1e-5).all()


def test_far_tails_match_asymptotic_forms():
    loss, gradient, curvature = Probit().evaluate_loss(np.array([-1e4]), np.ones(1))
    assert_allclose([loss[0], gradient[0]], [5e7 + np.log(1e4 * np.sqrt(2 * np.pi)), -1e4 - 1e-4], rtol=1e-13)
    assert curvature[0] == pytest.approx(1, abs=1e-7)
    loss, gradient, curvature = CLogLog().evaluate_loss(np.array([-1e4, -50]), np.ones(2))
    assert_allclose([*loss, *gradient, curvature[1]], [1e4, 50, -1, -1, np.exp(-50) / 2], rtol=1e-13)


def test_probit_kernels_match_the_link():
    predictor = np.r_[np.linspace(-34, 34, 2001), -1e3, 1e3]
    y, weights = np.resize([0, 1, 0.25], len(predictor)), np.resize([1.0, 2.0], len(predictor))
    expected, X = Probit().evaluate_loss(predictor, y), as_design_matrix(np.eye(len(predictor)))
    result = X.compute_loss_gradient(Binomial(Probit()), np.append(predictor, 0)[:, None], y, weights, None)
    assert result.loss == pytest.approx(weights @ expected.loss, rel=1e-13)
    assert_allclose(result.gradient[:-1, 0], weights * expected.gradient, rtol=1e-12, atol=1e-250)
    assert_allclose(result.curvature_factors[0], expected.curvature, rtol=1e-9, atol=1e-250)
    information = Probit().compute_information(predictor)
    assert_allclose(compute_expected_information(Probit(), predictor), information, rtol=1e-11, atol=1e-250)


@noncanonical
def test_fit_matches_r(cohort, references, link):
    expected = references[link]
    model = ogive.fit(cohort, formula=FORMULA, link=link)
    table = model.coefficients()
    assert_allclose(table["coef"], expected["coef"], rtol=1e-7)
    assert_allclose(table["se"], expected["se"], rtol=1e-7)
    assert_allclose(model.predict_proba(cohort[:3], intervals=True).low[:, 1], expected["low"], rtol=1e-7)
    assert_allclose(ogive.influence(model, cohort)["leverage"][:5], expected["leverage"], rtol=1e-6)
    for name, options in ("hc1", {"se": "hc1"}), ("cluster", {"cluster": "site"}):
        robust = ogive.fit(cohort, formula=FORMULA, link=link, **options)
        assert_allclose(robust.coefficients()["se"], expected[name], rtol=1e-6)
    profiled = ogive.fit(cohort, formula=FORMULA, link=link, intervals="profile").coefficients()
    assert_allclose(profiled.select("low", "high"), expected["profile"], atol=1e-3 * table["se"].max())


@noncanonical
def test_summary_has_no_odds_ratios_and_file_keeps_the_link(cohort, link, tmp_path):
    model = ogive.fit(cohort, formula=FORMULA, link=link)
    assert model.coefficients()["odds_ratio"].is_null().all() and "odds" not in str(model)
    model.save(tmp_path / "model.json")
    loaded = ogive.load(tmp_path / "model.json")
    expected = DISTRIBUTIONS[link].cdf(model.inputs(cohort) @ model.coef[:-1, 0] + model.coef[-1])
    assert loaded.summary().to_dict()["link"] == link
    assert_allclose(loaded.predict_proba(cohort)[:, 1], expected, rtol=1e-12)
    brier = np.mean((expected - cohort["disease"].to_numpy()) ** 2)
    assert loaded.evaluate(cohort).brier == pytest.approx(brier, rel=1e-12)


@noncanonical
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_penalized_fit_meets_optimality_conditions(make_ordinal_table, link, l1_ratio):
    table, distribution, C = make_ordinal_table(300, 2, 8), DISTRIBUTIONS[link], 0.1
    model = ogive.fit(table, target="y", link=link, C=C, l1_ratio=l1_ratio, standardize=False)
    X, y, slopes = model.inputs(table), table["y"].to_numpy(), model.coef[:-1, 0]
    predictor = X @ slopes + model.coef[-1]
    score = (
        C
        * X.T
        @ (
            distribution.pdf(predictor)
            * (y / distribution.cdf(predictor) - (1 - y) / distribution.sf(predictor))
        )
    )
    assert_allclose(
        score, np.where(slopes, np.sign(slopes), score.clip(-1, 1)) if l1_ratio else slopes, atol=1e-6
    )


@noncanonical
@pytest.mark.parametrize("y", [[0, 0, 0, 0, 1, 1, 1, 1], [0, 0, 0, 1, 0, 1, 1, 1]], ids=["complete", "quasi"])
def test_separation_is_diagnosed(link, y):
    table = pl.DataFrame({"x": [1.0, 2, 3, 4, 4 + y[4] - y[3] + (y[3] > y[4]), 6, 7, 8], "y": y})
    with pytest.raises(SeparationError, match="separated.* by x"):
        ogive.fit(table, target="y", link=link, penalty="none")
    assert "Ridge is needed" in ogive.fit(table, target="y", link=link, cv=2).estimation.reason


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": "firth"}, "firth cannot be used with link probit"),
        ({"solver": "gd"}, "solver cannot be used with link probit"),
        ({"target": "stage"}, "needs two classes or family ordinal"),
        ({"family": "multinomial"}, "link cannot be used with family multinomial"),
    ],
)
def test_unsupported_combination_is_refused(cohort, options, message):
    with pytest.raises(InputError, match=message):
        ogive.fit(cohort, **{"target": "disease", "features": ["age"], "link": "probit"} | options)
