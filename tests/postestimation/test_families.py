"""The post-estimation functions on the other families and designs."""

import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import ogive
from ogive import compute_margins, marginal_effects, report, tabulate_odds_ratios
from ogive.errors import InputError

LEVELS = {"smoking": ["never", "current", "former"]}
RATIOS = ["odds_ratio", "odds_ratio_low", "odds_ratio_high"]
CRUDE_RATIOS = [f"crude_{name}" for name in RATIOS]
STAGES = ["none", "mild", "severe"]


@pytest.mark.parametrize("link", ["probit", "cloglog"])
def test_other_links_have_margins_and_no_odds_ratios(cohort, r_results, link):
    model = ogive.fit(cohort, formula="disease ~ age + smoking * sex", link=link)
    result = compute_margins(model, cohort, at=LEVELS)
    assert_allclose(result.drop("smoking"), r_results["margins"][link], rtol=1e-6)
    assert ogive.compute_contrast(model, "age")["odds_ratio"][0] is None
    with pytest.raises(InputError, match=link):
        tabulate_odds_ratios(model, cohort)
    with pytest.raises(InputError, match=link):
        marginal_effects(model, cohort, scale="conditional_odds_ratio")
    with pytest.raises(InputError, match=link):
        report.plot_effect(model, "age", reference=50)


def test_ordinal_table_and_margins_match_r(cohort, r_results):
    model = ogive.fit(cohort, formula="stage ~ smoking + sex", class_order=STAGES)
    table = tabulate_odds_ratios(model, cohort).filter(~pl.col("is_reference"))
    assert_allclose(table[RATIOS], r_results["ordinal_ratios"], rtol=1e-6)
    assert_allclose(table[:2][CRUDE_RATIOS], r_results["ordinal_crude"], rtol=1e-6)
    margins = compute_margins(model, cohort, at=LEVELS | {"sex": "male"})
    assert_allclose(margins["probability", "se"], r_results["ordinal_margins"], rtol=1e-6)
    assert model.get_covariance()["term"][-2:].to_list() == ["none|mild", "mild|severe"]
    assert ogive.pool_models([model, model])["odds_ratio"].null_count() == 2


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_ordinal_derivative_is_limit_of_small_change(cohort, link):
    model = ogive.fit(cohort, formula="stage ~ age + sex", class_order=STAGES, link=link)
    result = marginal_effects(model, cohort, columns="age")

    def compute_slopes(shift, threshold_shift):
        thresholds = replace(model.thresholds, coef=model.thresholds.coef + threshold_shift)
        shifted = replace(model, coef=model.coef + shift[:, None], thresholds=thresholds)
        low, high = (shifted.predict_proba(cohort.with_columns(pl.col("age") + d)) for d in (-0.01, 0.01))
        return (high - low).mean(axis=0) / 0.02

    directions = zip(1e-3 * model.root.T, 1e-3 * model.thresholds.root.T)
    changes = [compute_slopes(a, b) - compute_slopes(-a, -b) for a, b in directions]
    assert_allclose(result["effect"], compute_slopes(np.zeros(3), 0), rtol=1e-6)
    assert_allclose(result["se"], np.linalg.norm(changes, axis=0) / 2e-3, rtol=1e-5)


def test_survey_matches_r(cohort, r_results):
    design = {"weights": "weight", "cluster": "site", "survey_strata": "sex"}
    model = ogive.fit(cohort, formula="disease ~ age + smoking", **design)
    test = ogive.compute_joint_test(model, "smoking")
    assert_allclose(test["statistic", "p"].row(0), r_results["survey_test"], rtol=1e-6)
    column_test = ogive.column_tests(model, cohort).filter(column="smoking")
    assert_allclose(column_test["statistic", "p"].row(0), r_results["survey_test"], rtol=1e-6)
    contrast = ogive.compute_contrast(model, "smoking[current] - smoking[former]")
    assert_allclose(contrast["coef", "se", "low", "high"].row(0), r_results["survey_contrast"], rtol=1e-6)
    table, crude = (
        tabulate_odds_ratios(model, cohort),
        ogive.fit(cohort, formula="disease ~ smoking", **design),
    )
    assert_allclose(table[2:][CRUDE_RATIOS], crude.coefficients()[1:][RATIOS], rtol=1e-6)
    assert table["overall_p"][-1] == pytest.approx(test["p"][0])


@pytest.mark.parametrize("grouping", ["strata", "fixed_effects", "random_intercepts"])
def test_grouped_models_have_tables_and_curves(cohort, grouping, tmp_path):
    model = ogive.fit(cohort, formula="disease ~ smoking + rcs(bmi, 3)", **{grouping: "site"})
    table, crude = (
        tabulate_odds_ratios(model, cohort),
        ogive.fit(cohort, formula="disease ~ smoking", **{grouping: "site"}),
    )
    assert_allclose(table[1:3][CRUDE_RATIOS], crude.coefficients()[-2:][RATIOS], rtol=1e-6)
    assert table["overall_p"][0] == ogive.compute_joint_test(model, "smoking")["p"][0]
    effects = marginal_effects(model, cohort, columns="smoking", scale="conditional_odds_ratio")
    assert_allclose(effects["effect", "low", "high"], table[1:3][RATIOS], rtol=1e-9)
    ax = report.plot_effect(model, "smoking", Figure().add_subplot())
    assert_allclose(np.exp(ax.lines[0].get_ydata()), table["odds_ratio"][:3])
    report.write_report(model, tmp_path / "report.html")
    assert "Association with bmi" in (tmp_path / "report.html").read_text(encoding="utf-8")
    with pytest.raises(InputError, match="fitted on"):
        tabulate_odds_ratios(model, cohort[1:])


@pytest.mark.parametrize(
    "function",
    [ogive.column_tests, ogive.influence, ogive.variance_inflation, ogive.compute_proportional_odds_tests],
)
def test_unknown_keyword_gets_nearest_option(cohort, interaction_model, function):
    with pytest.raises(InputError, match="did you mean delimiter"):
        function(interaction_model, cohort, delimeter=";")


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "disease ~ .", "fixed_effects": "sex", "bias_correction": False},
        {"formula": "disease ~ ."},
        {"formula": "stage ~ .", "class_order": STAGES},
    ],
)
def test_joint_test_needs_more_clusters_than_constraints(cohort, options):
    table = cohort.select(options["formula"].split()[0], "age", "bmi", "smoking", "sex", pl.col("site") % 3)
    model = ogive.fit(table, cluster="site", **options)
    assert ogive.compute_joint_test(model, "smoking")["p"][0] is not None
    assert ogive.compute_joint_test(model, ["smoking", "age"]).row(0) == (3, None, None, "Wald")


def test_continuous_target_keeps_standard_errors_with_missing_predictor(cohort):
    table = cohort.with_columns(age=pl.when(pl.row_index() % 9 > 0).then("age"))
    model, expected = (
        ogive.fit(t, formula="bmi ~ age", family="ordinal") for t in (table, table.drop_nulls("age"))
    )
    assert len(model.classes) < cohort["bmi"].n_unique()
    assert_allclose(model.uncertainty.se, expected.uncertainty.se)


def test_overall_test_needs_null_model_with_same_groups(cohort):
    def fit_groups(**options):
        return ogive.fit(cohort, formula="disease ~ age", **options)

    conditional, counts = (
        fit_groups(strata="site"),
        cohort.group_by("site").agg(pl.len(), pl.col("disease").sum()),
    )
    null_deviance = 2 * sum(math.log(math.comb(size, events)) for _, size, events in counts.rows())
    statistic = conditional.summary().likelihood_ratio_test.statistic
    assert statistic == pytest.approx(null_deviance - conditional.estimation.deviance)
    assert fit_groups(random_intercepts="site").summary().likelihood_ratio_test is None
    assert fit_groups(fixed_effects="site", bias_correction=False).summary().likelihood_ratio_test is None
