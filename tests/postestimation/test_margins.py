import datetime
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import ogive
from ogive import compute_margins, marginal_effects
from ogive.errors import InputError, OgiveWarning
from ogive.io import Table

LEVELS = {"smoking": ["never", "current", "former"]}
MARGINS = ["probability", "se", "low", "high"]


def test_margins_match_emmeans_without_outcome(interaction_model, cohort, r_results):
    result = compute_margins(interaction_model, cohort["age", "sex"], at=LEVELS)
    assert result.columns == ["smoking", *MARGINS]
    assert_allclose(result[MARGINS], r_results["margins"]["logit"], rtol=1e-6)
    result = compute_margins(interaction_model, cohort, at=LEVELS, by="sex")
    assert_allclose(result.filter(sex="male")[MARGINS], r_results["margins_of_men"], rtol=1e-6)


@pytest.mark.parametrize("scale", ["difference", "ratio", "odds_ratio"])
def test_effects_match_r(interaction_model, cohort, r_results, scale):
    result = marginal_effects(interaction_model, cohort.drop("disease"), columns="smoking", scale=scale)
    estimate, se = np.transpose(r_results[scale])
    expected = estimate + np.outer([0, -1.959963984540054, 1.959963984540054], se)
    assert_allclose(
        result["effect", "low", "high"],
        expected.T if scale == "difference" else np.exp(expected.T),
        rtol=1e-6,
    )
    assert_allclose(result["se"], se, rtol=1e-6)


def test_odds_ratios_within_modifier_match_emmeans(interaction_model, cohort, r_results):
    for grouping in {"by": "sex"}, {"at": {"sex": ["female", "male"]}}:
        result = marginal_effects(
            interaction_model, cohort, columns="smoking", scale="conditional_odds_ratio", **grouping
        )
        assert result["sex"].to_list() == ["female", "female", "male", "male"]
        expected = np.exp(r_results["within_sex"])[:, [0, 2, 3]]
        assert_allclose(result["effect", "low", "high"], expected, rtol=1e-6)


@pytest.mark.parametrize("scale", ["difference", "ratio", "odds_ratio", "conditional_odds_ratio"])
@pytest.mark.parametrize("target", ["disease", "stage"])
def test_derivative_is_limit_of_small_change(cohort, target, scale):
    """The expected values are finite differences of `predict_proba`, in bmi and in the coefficients."""
    step, model = 1e-3, ogive.fit(cohort, formula=f"{target} ~ poly(bmi, 2) * sex")
    result = marginal_effects(model, cohort, columns="bmi", at={"bmi": 30}, scale=scale)
    transforms = {"difference": lambda p: p, "ratio": np.log, "odds_ratio": lambda p: np.log(p / (1 - p))}

    def compute_difference(coef):
        shifted = replace(model, coef=coef)
        low, high = (shifted.predict_proba(cohort.with_columns(bmi=30 + d)) for d in (-step, step))
        if scale not in transforms:
            return np.mean(np.log(high / low)[:, 1:] - np.log(high / low)[:, :1], axis=0) / (2 * step)
        change = transforms[scale](high.mean(axis=0)) - transforms[scale](low.mean(axis=0))
        return change[target == "disease" :] / (2 * step)

    effect = result["effect"] if scale == "difference" else np.log(result["effect"])
    assert_allclose(effect, compute_difference(model.coef), rtol=1e-6)
    directions = [model.family.from_contrasts(d.reshape(len(model.coef), -1)) for d in model.root.T]
    changes = [
        compute_difference(model.coef + 1e-3 * d) - compute_difference(model.coef - 1e-3 * d)
        for d in directions
    ]
    assert_allclose(result["se"], np.linalg.norm(changes, axis=0) / 2e-3, rtol=1e-5)


def test_result_is_independent_of_batches_and_storage(cohort, tmp_path, monkeypatch):
    model = ogive.fit(cohort, formula="stage ~ age + smoking * sex", weights="weight")
    options = {"at": {"age": [40, 70]}, "by": ["site", "smoking"]}
    expected = compute_margins(model, cohort, **options)
    rows = cohort.filter(site=12, smoking="former").with_columns(age=70)
    assert expected[-1]["age", "site", "smoking", "class"].row(0) == (70, 12, "former", "severe")
    assert_allclose(expected["probability"][-3:], np.average(model.predict_proba(rows), 0, rows["weight"]))
    cohort.write_csv(path := tmp_path / "cohort.csv")
    monkeypatch.setattr(Table.iter_batches, "__defaults__", (4096,))
    assert_frame_equal(compute_margins(model, path, **options), expected)


def test_absent_weights_give_warning(cohort):
    model = ogive.fit(cohort, formula="disease ~ age", weights="weight")
    with pytest.warns(OgiveWarning, match="no 'weight'"):
        result = compute_margins(model, cohort.select("age"))
    assert result["probability"][0] == pytest.approx(model.predict_proba(cohort)[:, 1].mean())


def test_date_can_be_set(cohort):
    table = cohort.select("disease", day=pl.date(1950 + pl.col("age"), 1, 1))
    model = ogive.fit(table, target="disease")
    result = compute_margins(model, table, at={"day": [datetime.date(2000, 1, 1)]})
    assert result["day"][0] == datetime.datetime(2000, 1, 1)
    assert result["probability"][0] == pytest.approx(
        model.predict_proba(table.filter(cohort["age"] == 50))[0, 1]
    )


@pytest.mark.filterwarnings("error")
def test_levels_that_model_treats_alike_have_zero_effect(cohort):
    cohort = cohort.with_columns(pl.col("smoking").cast(str))
    result = marginal_effects(ogive.fit(cohort, formula="disease ~ I(smoking == 'never')"), cohort)
    assert result["term", "effect", "se", "p"].row(0) == ("smoking[former]", 0, 0, None)
    assert result["effect"][1] < 0


def test_collinear_level_has_no_margin(cohort):
    cohort = cohort.with_columns(smokes=pl.col("smoking") == "current")
    with pytest.warns(OgiveWarning, match="collinear"):
        result = compute_margins(ogive.fit(cohort, formula="disease ~ smokes + smoking"), cohort, at=LEVELS)
    assert result["probability"].is_null().to_list() == [False, True, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": {"smoking": "nevr"}}, "did you mean 'never'"),
        ({"at": {"smokin": "never"}}, "did you mean 'smoking'"),
        ({"at": {"age": "old"}}, "finite number"),
        ({"at": {"age": []}}, "no value"),
        ({"at": {"age": range(20_000)}}, "limit"),
        ({"at": {"sex": "male"}, "by": "sex"}, "both at and by"),
        ({"by": "sight"}, "no column"),
        ({"scale": "risk"}, "scale must be"),
        ({"att": {}}, "no option att"),
    ],
)
def test_invalid_request_is_refused(interaction_model, cohort, options, message):
    with pytest.raises(InputError, match=message):
        marginal_effects(interaction_model, cohort, **options)
