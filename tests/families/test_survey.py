"""Design-based inference against R's survey package."""

import polars as pl
import pytest
from numpy.testing import assert_allclose

import ogive
from ogive.errors import InputError

DESIGN = {"weights": "weight", "survey_strata": "sex"}
FORMULA = "disease ~ age + smoking"


@pytest.fixture(scope="module")
def incomplete(cohort):
    """The cohort, in which one cluster and every ninth row lack a predictor."""
    is_missing = (pl.col("site") == 3) & (pl.col("sex") == "male") | (pl.row_index() % 9 == 8)
    return cohort.with_columns(age=pl.when(~is_missing).then("age"))


@pytest.mark.parametrize(("name", "cluster"), [("clusters", "site"), ("rows", None)])
def test_fit_matches_svyglm(incomplete, references, tmp_path, name, cluster):
    expected = references[f"survey {name}"]
    ogive.fit(incomplete, formula=FORMULA, cluster=cluster, **DESIGN).save(tmp_path / "model.json")
    model = ogive.load(tmp_path / "model.json")
    table = model.coefficients()
    assert model.summary().to_dict()["df_residual"] == expected["df"]
    for column in "coef", "se", "p":
        assert_allclose(table[column], expected[column], rtol=1e-5)
    assert_allclose(table.select("low", "high"), expected["limits"], rtol=1e-5)
    assert ogive.column_tests(model, incomplete)["p"][1] == pytest.approx(expected["smoking_p"], rel=1e-5)


def test_ordinal_fit_matches_svyolr(incomplete, references):
    expected = references["survey ordinal"]
    model = ogive.fit(incomplete, formula="stage ~ age + smoking", family="ordinal", cluster="site", **DESIGN)
    summary = model.summary().to_dict()
    for key in "coef", "se":
        assert_allclose(
            [row[key] for row in summary["terms"] + summary["thresholds"]], expected[key], rtol=1e-4
        )


def test_imputation_is_refused_with_its_cause(cohort):
    table = cohort.with_columns(age=pl.when(pl.row_index() % 3 == 0).then("age"))
    with pytest.raises(InputError, match="survey_strata cannot be used with imputed values"):
        ogive.fit(table, formula=FORMULA, cluster="site", validate=2, **DESIGN)


def test_integer_weights_are_sampling_weights(cohort):
    tables = cohort, cohort.with_columns(pl.col("count") * 0.37)
    fits = [ogive.fit(table, formula=FORMULA, weights="count", survey_strata="sex") for table in tables]
    assert_allclose(fits[0].uncertainty.se, fits[1].uncertainty.se, rtol=1e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": "sex"}, "only one in 'female'.* 'male'"),
        ({"weight_kind": "frequency"}, "survey_strata cannot be used with weight_kind frequency"),
        ({"penalty": "ridge"}, "ridge cannot be used with survey_strata"),
        ({"C": 1, "cluster": "site"}, "C cannot be used with survey_strata"),
        ({"se": "hc1"}, "se cannot be used with survey_strata"),
        ({"intervals": "profile"}, "Profile intervals do not allow"),
    ],
)
def test_unsupported_combination_is_refused(cohort, options, message):
    with pytest.raises(InputError, match=message):
        ogive.fit(cohort, formula=FORMULA, **DESIGN, **options)
