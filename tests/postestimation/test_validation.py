from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ogive
from ogive.distributions import compute_chi_squared_p_value
from ogive.errors import InputError
from ogive.fitting import bootstrap
from ogive.model.metrics import calibration

FORMULA = "disease ~ age + bmi + smoking"


@pytest.fixture(scope="module")
def model(cohort):
    return ogive.fit(cohort[:300], formula=FORMULA)


def get_fields(evaluation, names):
    return [getattr(evaluation, name) for name in names.split()]


def test_external_validation_matches_r(model, cohort, r_results):
    scores = model.evaluate(cohort[300:])
    assert_allclose(get_fields(scores, "roc_auc_low roc_auc roc_auc_high"), r_results["delong"], rtol=1e-6)
    assert_allclose(get_fields(scores, "sensitivity specificity ppv npv"), r_results["rates"], rtol=1e-6)
    assert_allclose(
        get_fields(scores, "calibration_intercept calibration_slope"), r_results["calibration"], rtol=1e-6
    )
    assert (scores.ks, scores.gini) == pytest.approx((r_results["ks"], 2 * r_results["delong"][1] - 1))
    curve = np.transpose(get_fields(scores.calibration_curve, "observed low high"))
    assert_allclose(curve[[0, -1]], r_results["calibration_curve"], rtol=1e-6)
    assert_allclose(
        np.take(scores.decision_curve.net_benefit, [9, 29, 59]), r_results["net_benefit"], rtol=1e-6
    )
    assert (scores.hosmer_lemeshow.df, scores.dispersion) == (10, None)


def test_training_tests_match_r_after_saving(model, r_results, tmp_path):
    model.save(tmp_path / "model.json")
    summary = ogive.load(tmp_path / "model.json").summary().to_dict()
    assert_allclose(list(summary["likelihood_ratio_test"].values()), r_results["overall_test"], rtol=1e-6)
    test = summary["evaluations"][0]["hosmer_lemeshow"]
    assert_allclose(list(test.values()), r_results["hosmer_lemeshow"], rtol=1e-6)


def test_delong_limits_allow_for_ties_and_frequencies(cohort, r_results):
    counts = cohort.group_by("smoking").agg(pl.col("disease").sum(), pl.len())
    for fitted in (
        ogive.fit(cohort, formula="disease ~ smoking"),
        ogive.fit(counts, target="disease", trials="len"),
    ):
        limits = get_fields(fitted.evaluations[0], "roc_auc_low roc_auc roc_auc_high")
        assert_allclose(limits, r_results["tied_delong"], rtol=1e-6)


def test_dispersion_matches_r(cohort, r_results):
    counts = cohort.group_by("site", "sex").agg(pl.col("disease").sum(), pl.len())
    fitted = ogive.fit(counts, formula="disease ~ sex", trials="len")
    assert fitted.evaluations[0].dispersion == pytest.approx(r_results["dispersion"], rel=1e-6)


@pytest.mark.parametrize("options", [{"cluster": "site"}, {"weights": "weight"}])
def test_dependent_rows_have_no_limits_or_tests(cohort, options):
    fitted = ogive.fit(cohort, formula=FORMULA, **options)
    scores = fitted.evaluations[0]
    assert scores.roc_auc_low is scores.hosmer_lemeshow is fitted.summary().likelihood_ratio_test is None
    assert scores.calibration_curve.observed and not scores.calibration_curve.low


@pytest.mark.parametrize("factor", [-1, 0.01, 30])
def test_calibration_slope_undoes_scaling(model, cohort, factor):
    scores = replace(model, coef=model.coef * factor).evaluate(cohort[:300])
    assert scores.calibration_slope == pytest.approx(1 / factor, rel=1e-7)


def test_calibration_slope_is_null_without_finite_estimate(model, cohort):
    separated = cohort.with_columns(disease=model.predict(cohort))
    assert model.evaluate(separated).calibration_slope is None
    assert ogive.fit(cohort, formula="disease ~ 1").evaluations[0].calibration_slope is None


def test_merged_points_keep_calibration(model, cohort, monkeypatch):
    expected = get_fields(model.evaluate(cohort), "calibration_intercept calibration_slope")
    monkeypatch.setattr(calibration, "MAX_POINT_COUNT", 400)
    assert_allclose(
        get_fields(model.evaluate(cohort), "calibration_intercept calibration_slope"), expected, rtol=1e-3
    )


@pytest.mark.parametrize("df", [1, 2, 7, 2000])
def test_chi_squared_tail_matches_scipy(df):
    for statistic in 0, 1e-3, df, df + 300:
        assert compute_chi_squared_p_value(statistic, df) == pytest.approx(
            stats.chi2.sf(statistic, df), rel=1e-9, abs=0
        )


@pytest.fixture
def r_resamples(r_results, monkeypatch):
    """Make the bootstrap draw the rows that R drew."""

    def draw_resamples(targets, encoder, count, seed):
        for rows in r_results["resamples"]:
            counts = np.bincount(rows, minlength=len(targets.y))
            yield bootstrap.Resample(targets.tags["row"], targets.y, counts.astype(float), counts, encoder)

    monkeypatch.setattr(bootstrap, "draw_resamples", draw_resamples)
    return r_results["resamples"]


def test_bootstrap_matches_rms(cohort, r_results, r_resamples):
    training, corrected = ogive.fit(cohort[:120], formula=FORMULA, validate="bootstrap").evaluations
    for name, expected in r_results["bootstrap"].items():
        assert getattr(corrected, name) == pytest.approx(expected, rel=1e-6)
        assert corrected.optimism[name] == pytest.approx(getattr(training, name) - expected, rel=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "disease ~ ns(bmi, 3) + age"},
        {"formula": FORMULA, "missing": "indicate"},
        {"formula": FORMULA, "penalty": "ridge", "C": 0.1},
        {"formula": FORMULA, "link": "probit"},
        {"formula": FORMULA, "costs": (1, 3)},
        {"formula": "disease ~ age + I(bmi > 34)"},
        {"formula": "stage ~ age + sex"},
        {"formula": "stage ~ age + sex", "class_order": ["none", "mild", "severe"]},
    ],
)
def test_bootstrap_repeats_every_step(cohort, r_resamples, options):
    table = cohort[:120]
    if "missing" in options:
        table = table.with_columns(pl.when(pl.col("site") > 3).then("age"))
    differences = []
    for rows in r_resamples:
        refitted = ogive.fit(table[rows], **options)
        own, other = (
            get_fields(e, "log_loss roc_auc f1") for e in (*refitted.evaluations, refitted.evaluate(table))
        )
        differences.append(np.subtract(own, other))
    optimism = ogive.fit(table, validate="bootstrap", **options).evaluations[1].optimism
    assert_allclose(
        [optimism[name] for name in ("log_loss", "roc_auc", "f1")], np.mean(differences, axis=0), atol=1e-7
    )


def test_bootstrap_draws_independent_units(cohort):
    """Copies of a row in one cluster add no information, and as counted observations they do."""
    table = cohort[:80].with_row_index().with_columns(count=5)

    def compute_optimism(data, **options):
        fitted = ogive.fit(data, formula=FORMULA, validate="bootstrap", resamples=40, **options)
        return -fitted.evaluations[1].optimism["log_loss"]

    expected = compute_optimism(table)
    assert 0 < compute_optimism(table, weights="count") < expected / 2
    clustered = compute_optimism(pl.concat([table] * 5), cluster="index")
    assert clustered == pytest.approx(expected, rel=0.6)


def test_bootstrap_counts_failed_resamples_and_is_saved(cohort, tmp_path):
    table = cohort[:60].with_columns(disease=pl.int_range(60).is_in([3, 4]))
    fitted = ogive.fit(table, formula="disease ~ age", validate="bootstrap", resamples=30)
    fitted.save(tmp_path / "model.json")
    assert ogive.load(tmp_path / "model.json").evaluations == fitted.evaluations
    assert "of 30 resamples could not be fitted" in " ".join(fitted.evaluations[1].notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memory": "200MB"}, "in memory"),
        ({"survey_strata": "sex"}, "survey_strata"),
        ({"validate_by": "site"}, "validate_by"),
        ({"strata": "site"}, "strata"),
        ({"validate": 5, "resamples": 10}, "resamples"),
    ],
)
def test_unsupported_bootstrap_is_refused(cohort, options, message):
    with pytest.raises(InputError, match=message):
        ogive.fit(cohort, formula=FORMULA, **{"validate": "bootstrap"} | options)


def test_hosmer_lemeshow_keeps_ties_together(cohort):
    fitted = ogive.fit(cohort, formula="disease ~ age")
    p, y = fitted.predict_proba(cohort)[:, 1], cohort["disease"].to_numpy()
    groups = np.searchsorted(np.quantile(p, np.arange(1, 10) / 10), p)
    size, expected, observed = (np.bincount(groups, values) for values in (None, p, y))
    statistic = np.sum((observed - expected) ** 2 / (expected * (1 - expected / size)))
    assert fitted.evaluations[0].hosmer_lemeshow.statistic == pytest.approx(statistic)


def test_bootstrap_of_grouped_counts_draws_single_trials(cohort):
    counts = cohort.group_by("site", "sex", maintain_order=True).agg(pl.col("disease").sum(), pl.len())
    fitted = ogive.fit(counts, formula="disease ~ C(site) + sex", trials="len", validate="bootstrap")
    # By Akaike's argument, the optimism of the mean log loss is about the parameters over the observations.
    assert -fitted.evaluations[1].optimism["log_loss"] == pytest.approx(13 / 600, rel=0.2)
