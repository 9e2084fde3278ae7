import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import ogive
from ogive import compute_contrast, compute_joint_test, compute_nonlinearity_tests, pool_models
from ogive.errors import InputError


def test_covariance_matches_r(interaction_model, r_results):
    covariance = interaction_model.get_covariance()
    assert (
        covariance["term"].to_list()
        == covariance.columns[1:]
        == interaction_model.coefficients()["term"].to_list()
    )
    assert_allclose(covariance.drop("term"), r_results["covariance"], rtol=1e-6)


def test_multinomial_covariance_follows_coefficient_table(cohort):
    model = ogive.fit(
        cohort.rename({"age": "term"}), formula="stage ~ sex + term", baseline={"stage": "none"}
    )
    covariance = model.get_covariance()
    assert covariance["term"][-1] == "severe:term"
    assert_allclose(np.diag(covariance.drop("term")) ** 0.5, model.coefficients()["se"])


def test_contrasts_match_emmeans(interaction_model, r_results):
    levels = ["smoking[current]", "smoking[former]"]
    contrasts = [f"{a} - smoking[never]" for a in levels] + [f"{a}+{a}:sex[male]" for a in levels]
    result = compute_contrast(interaction_model, contrasts)
    assert result.columns == interaction_model.coefficients().columns
    assert_allclose(result["coef", "se", "low", "high"], r_results["within_sex"], rtol=1e-6)
    assert_allclose(result["odds_ratio_high"], np.exp(result["high"]))


def test_joint_test_matches_r_and_ignores_redundancy(interaction_model, r_results):
    a, b = "smoking[current]:sex[male]", "smoking[former]:sex[male]"
    for contrasts in "smoking:sex", [a, b], [f"{a} = {b}", f"1e6 * {a}", b]:
        result = compute_joint_test(interaction_model, contrasts)
        assert result["df"][0] == 2
        assert_allclose(result["statistic", "p"].row(0), r_results["interaction_test"], rtol=1e-6)
    with pytest.raises(InputError, match="contradict"):
        compute_joint_test(interaction_model, ["age = 0", "age = 1"])


def test_names_may_contain_operators(cohort):
    table = cohort.select("disease", pl.col("age").alias("a - b"), pl.col("bmi").alias("2"), a="weight")
    model = ogive.fit(table, target="disease")
    _, difference, two, a = model.coefficients()["coef"]
    result = compute_contrast(model, ["a - b - a", "-(2 * `2` + a) / 4 = 1", "a*1e-1"])
    assert_allclose(result["coef"], [difference - a, -(2 * two + a) / 4 - 1, a / 10])


def test_multinomial_contrast_within_and_between_classes(cohort):
    model = ogive.fit(cohort, formula="stage ~ age", baseline={"stage": "none"})
    slopes = model.coefficients().filter(term="age")
    assert_allclose(compute_contrast(model, "10 * age")["se"], 10 * slopes["se"])
    assert_allclose(compute_contrast(model, "`age`")["coef"], slopes["coef"])
    assert compute_joint_test(model, "`age`").equals(compute_joint_test(model, "age"))
    expected = ogive.fit(cohort, formula="stage ~ age", baseline={"stage": "mild"}).coefficients()[-1]
    result = compute_contrast(model, "severe:age - mild:age")
    assert_allclose(result["coef", "se"], expected["coef", "se"], rtol=1e-6)


@pytest.mark.parametrize(
    ("contrast", "message"),
    [
        ("age - smoking[curent]", r"did you mean 'smoking\[current\]'"),
        ("agee", "did you mean 'age'"),
        ("age * age", "not linear"),
        ("age / 0", "not finite"),
        ("(age", "closing parenthesis"),
        ("age)", "unexpected"),
        ("age +", "lacks a term"),
        ("", "lacks a term"),
        ("age - age", "no estimated coefficient"),
        ("(" * 99 + "age", "nested"),
        ([], "one or more strings"),
    ],
)
def test_invalid_contrast_is_refused(interaction_model, contrast, message):
    with pytest.raises(InputError, match=message):
        compute_contrast(interaction_model, contrast)


def test_empty_cell_is_not_estimable(cohort):
    table = cohort.filter((pl.col("smoking") != "former") | (pl.col("sex") != "male"))
    with pytest.raises(InputError, match="not estimable"):
        compute_contrast(ogive.fit(table, formula="disease ~ smoking * sex"), "smoking[former]:sex[male]")


@pytest.mark.parametrize(
    ("terms", "key"),
    [
        ("rcs(bmi, 4) + age + smoking", "nonlinearity"),
        ("rcs(bmi, 4) * sex + age", "nonlinearity_with_interaction"),
    ],
)
def test_nonlinearity_matches_rms(cohort, r_results, terms, key):
    result = compute_nonlinearity_tests(ogive.fit(cohort, formula=f"disease ~ {terms}"))
    assert result["column"].to_list() == ["bmi"]
    assert_allclose(result["statistic", "df", "p"].row(0), r_results[key], rtol=1e-6)


@pytest.mark.parametrize(
    "bases",
    [
        ["poly(bmi, 3)", "bs(bmi, 3)", "bmi + I(bmi ** 2) + I(bmi ** 3)"],
        ["rcs(bmi, c(20, 25, 29, 34))", "ns(bmi, knots=c(25, 29), Boundary.knots=c(20, 34))"],
        ["ns(bmi, 3)", "bmi + ns(bmi, 3)"],
        ["sex * ns(bmi, 3)", "ns(bmi, 3) * sex"],
    ],
)
def test_nonlinearity_is_independent_of_basis(cohort, bases):
    first, *others = (compute_nonlinearity_tests(ogive.fit(cohort, formula=f"stage ~ {b}")) for b in bases)
    for other in others:
        assert_allclose(other["df", "statistic"], first["df", "statistic"], rtol=1e-6)


def impute_ages(cohort):
    is_missing = np.arange(1, 101) % 4 == 0
    ages = cohort["age"].to_numpy()
    return [
        cohort[:100].with_columns(age=np.where(is_missing, ages[k : 100 + k], ages[:100]))
        for k in range(1, 6)
    ]


def test_pooling_matches_mice(cohort, r_results):
    pooled = pool_models(ogive.fit(table, formula="disease ~ age + smoking") for table in impute_ages(cohort))
    assert_allclose(pooled["coef", "se", "df", "p", "low", "high", "fmi"], r_results["pooled"], rtol=1e-6)
    assert_allclose(pooled["odds_ratio_low"], np.exp(pooled["low"]))


def test_pooling_identical_fits_keeps_estimates(cohort):
    model = ogive.fit(cohort, formula="stage ~ ns(bmi, 2) + sex")
    pooled, expected = pool_models([model, model]), model.coefficients()
    assert pooled.columns == [*expected.columns, "df", "fmi"]
    assert_allclose(pooled["coef", "se", "odds_ratio"], expected["coef", "se", "odds_ratio"])


def test_pooling_refuses_different_specifications(cohort, interaction_model):
    with pytest.raises(InputError, match="knots"):
        pool_models([ogive.fit(table, formula="disease ~ ns(age, 3)") for table in impute_ages(cohort)])
    with pytest.raises(InputError, match="terms"):
        pool_models([interaction_model, ogive.fit(cohort, formula="disease ~ age")])
    with pytest.raises(InputError, match="two or more"):
        pool_models([interaction_model])
