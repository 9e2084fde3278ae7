"""The functions for tables, against statsmodels' formulas."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from statsmodels.tools.numdiff import approx_fprime

import ogive
from ogive import column_tests, compare, influence, marginal_effects, variance_inflation
from ogive.errors import InputError, OgiveWarning

FORMULA = "y ~ age * group + log(income)"


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.uniform(20, 70, 500), "group": rng.choice(list("abc"), 500)})
    table["income"] = rng.lognormal(table.age / 50)
    scores = (table.age - 45) / 20 * np.where(table.group == "b", -1, 1) + np.log(table.income) - 1
    table["y"] = (rng.random(500) < expit(scores)).astype(int)
    table["kind"] = table.y + (rng.random(500) < 0.5)
    return table.assign(w=rng.integers(1, 4, 500), site=rng.integers(0, 40, 500))


def fit_statsmodels(formula, table, **options):
    return smf.logit(formula.replace("log(", "np.log("), table).fit(disp=0, tol=1e-12, **options)


def test_column_tests_drop_levels_and_interactions(table):
    result = column_tests(ogive.fit(table, formula=FORMULA), table).rows_by_key(
        "column", named=True, unique=True
    )
    smaller = {
        "age": "group + log(income)",
        "group": "age + log(income)",
        "income": "age * group",
        "age:group": "age + group + log(income)",
    }
    assert result.keys() == smaller.keys()
    full = fit_statsmodels(FORMULA, table)
    for column, rest in smaller.items():
        reduced = fit_statsmodels(f"y ~ {rest}", table)
        assert result[column]["statistic"] == pytest.approx(2 * (full.llf - reduced.llf))
        assert result[column]["df"] == full.df_model - reduced.df_model


def test_clusters_give_wald_tests_with_the_models_covariance(table):
    model = ogive.fit(table, formula="y ~ age + group", cluster="site", se="hc1")
    expected = fit_statsmodels("y ~ age + group", table, cov_type="cluster", cov_kwds={"groups": table.site})
    result = column_tests(model, table)
    assert set(result["test"]) == {"Wald"}
    assert result["statistic"][1] == pytest.approx(expected.wald_test(np.eye(4)[1:3], scalar=True).statistic)


def test_firth_column_test_matches_coefficient_table(table):
    model = ogive.fit(table, formula="y ~ age + income", penalty="firth")
    assert_allclose(column_tests(model, table)["p"], model.coefficients()["p"][1:], rtol=1e-5)


def test_nested_models_need_not_share_terms(table):
    small, large = (ogive.fit(table, formula=f"y ~ {f}") for f in ("age + group", "poly(age, 3) + group"))
    expected = 2 * (
        fit_statsmodels("y ~ age + I(age**2) + I(age**3) + group", table).llf
        - fit_statsmodels("y ~ age + group", table).llf
    )
    for pair in (small, large), (large, small):
        assert compare(*pair, table).row(0)[:2] == (2, pytest.approx(expected))
    with pytest.raises(InputError, match="not nested"):
        compare(ogive.fit(table, formula="y ~ income"), large, table)
    with pytest.raises(InputError, match="same rows, outcome, weights"):
        compare(ogive.fit(table, formula="y ~ age", weights="w"), large, table)


def test_another_table_or_a_penalised_model_is_refused(table):
    with pytest.raises(InputError, match="fitted on"):
        column_tests(ogive.fit(table, formula=FORMULA), table[1:])
    with pytest.raises(InputError, match="standard errors"):
        influence(ogive.fit(table, formula=FORMULA, penalty="ridge", C=1), table)


def test_influence_names_the_rows_that_were_used(table):
    incomplete = table.assign(y=table.y.mask(table.index == 1))
    result = influence(ogive.fit(incomplete, formula="y ~ age + group"), incomplete)
    expected = (
        smf.glm("y ~ age + group", incomplete, family=sm.families.Binomial()).fit(tol=1e-12).get_influence()
    )
    assert result["row"][:2].to_list() == [1, 3]
    assert_allclose(result["leverage"], expected.hat_matrix_diag, rtol=1e-6)
    assert_allclose(result["cooks_distance"], expected.cooks_distance[0], rtol=1e-6)


def test_variance_inflation_matches_coefficient_correlations(table):
    result = variance_inflation(ogive.fit(table, formula="y ~ age + group + log(income)"), table)
    covariance = fit_statsmodels("y ~ age + group + log(income)", table).cov_params().to_numpy()[1:, 1:]
    assert result["df"].to_list() == [1, 2, 1]
    assert_allclose(result["vif"][[0, 2]], (covariance * np.linalg.inv(covariance)).diagonal()[2:])


def test_effects_of_plain_columns_match_statsmodels(table):
    result = marginal_effects(ogive.fit(table, formula="y ~ age + income"), table)
    expected = fit_statsmodels("y ~ age + income", table).get_margeff()
    assert_allclose([result["effect"], result["se"]], [expected.margeff, expected.margeff_se], rtol=1e-6)
    assert_allclose(result["low", "high"], expected.conf_int(), rtol=1e-6)


@pytest.mark.parametrize(
    ("target", "options"), [("y", {}), ("kind", {}), ("kind", {"baseline": {"kind": "1"}})]
)
def test_effects_follow_transforms_and_interactions(table, target, options):
    model = ogive.fit(table, formula=FORMULA.replace("y", target), weights="w", **options)
    result = marginal_effects(model, table)
    repeated = table.loc[table.index.repeat(table.w)].reset_index(drop=True)
    fitted = smf.mnlogit(f"{target} ~ age * group + np.log(income)", repeated).fit(disp=0, tol=1e-12)

    def compute_effects(params):
        def average_probability(age=repeated.age, group=repeated.group, income=repeated.income):
            b, c = group == "b", group == "c"
            X = np.column_stack(np.broadcast_arrays(1, b, c, age, age * b, age * c, np.log(income)))
            scores = np.insert(X @ params.reshape(-1, 7).T, 0, 0, axis=1)
            return softmax(scores, axis=1).mean(axis=0)[target == "y" :]

        slopes = {
            c: (
                average_probability(**{c: repeated[c] + 1e-4})
                - average_probability(**{c: repeated[c] - 1e-4})
            )
            / 2e-4
            for c in ("age", "income")
        }
        return np.concatenate(
            [
                slopes["age"],
                *(average_probability(group=g) - average_probability(group="a") for g in "bc"),
                slopes["income"],
            ]
        )

    params = fitted.params.to_numpy().ravel("F")
    jacobian = approx_fprime(params, compute_effects, 1e-4, centered=True)
    assert result["term"].unique(maintain_order=True).to_list() == ["age", "group[b]", "group[c]", "income"]
    assert_allclose(result["effect"], compute_effects(params), rtol=1e-5)
    assert_allclose(
        result["se"], np.diag(jacobian @ fitted.cov_params().to_numpy() @ jacobian.T) ** 0.5, rtol=1e-4
    )


def test_penalised_model_has_effects_without_standard_errors(table):
    model = ogive.fit(table, formula="y ~ age", penalty="ridge", C=0.1)
    result = marginal_effects(model, table)
    assert result["effect"][0] == pytest.approx(
        model.predict_proba(table).prod(axis=1).mean() * model.coef[0, 0]
    )
    assert result["se", "p", "low"].null_count().row(0) == (1, 1, 1)


@pytest.mark.parametrize("options", [{}, {"penalty": "firth"}, {"se": "hc1"}])
def test_compare_matches_column_test(table, options):
    table = table.assign(age=table.age + 2000)
    small, large = (
        ogive.fit(table, formula=f"y ~ age + income{more}", **options) for more in ("", " + group")
    )
    expected = column_tests(large, table).row(-1)
    assert compare(small, large, table).row(0) == pytest.approx(expected[1:])


def test_diagnostics_use_complete_cases_of_fit(table):
    incomplete = table.assign(income=table.income.mask(table.index % 7 == 0))
    model, complete = ogive.fit(incomplete, formula="y ~ age + income"), incomplete.dropna()
    expected = 2 * (
        fit_statsmodels("y ~ age + income", complete).llf - fit_statsmodels("y ~ age", complete).llf
    )
    assert influence(model, incomplete)["row"].to_list() == (complete.index + 1).tolist()
    assert column_tests(model, incomplete)["statistic"][1] == pytest.approx(expected)
    assert compare(ogive.fit(incomplete, formula="y ~ age"), model, incomplete)["statistic"][
        0
    ] == pytest.approx(expected)
    margins = fit_statsmodels("y ~ age + income", complete).get_margeff()
    assert_allclose(marginal_effects(model, incomplete)["effect"], margins.margeff, rtol=1e-6)


@pytest.mark.parametrize(
    ("smaller", "larger"),
    [("age - 1", "age + income - 1"), ("age - 1", "age"), ("age", "age + group - 1")],
)
def test_compare_without_intercept(table, smaller, larger):
    nested, full = (fit_statsmodels(f"y ~ {terms}", table) for terms in (smaller, larger))
    result = compare(*(ogive.fit(table, formula=f"y ~ {terms}") for terms in (larger, smaller)), table)
    assert result.row(0)[:2] == (
        len(full.params) - len(nested.params),
        pytest.approx(2 * (full.llf - nested.llf)),
    )


def test_effect_of_binary_column_is_change_from_zero_to_one(table):
    table = table.assign(rich=(table.income > 2).astype(int))
    result = marginal_effects(ogive.fit(table, formula="y ~ age + rich"), table)
    expected = fit_statsmodels("y ~ age + rich", table).get_margeff(dummy=True)
    assert_allclose([result["effect"], result["se"]], [expected.margeff, expected.margeff_se], rtol=1e-6)


@pytest.mark.parametrize("term", ["I(w > 2)", "w + I(w > 2)", "sqrt(w - 1)", "I((w - 1) ** 0.9)"])
def test_effect_without_derivative_is_null(table, term):
    with pytest.warns(OgiveWarning, match="No marginal effect for 'w'"):
        result = marginal_effects(ogive.fit(table, formula=f"y ~ age + {term}"), table)
    assert result["effect"].is_null().to_list() == result["p"].is_null().to_list() == [False, True]


def test_effect_that_needs_empty_cell_is_null(table):
    table = table.assign(arm=np.where((table.w == 1) & (table.group != "c"), "x", "w"))
    with pytest.warns(OgiveWarning, match="combination of levels"):
        result = marginal_effects(ogive.fit(table, formula="y ~ group * arm"), table)
    assert result.drop_nulls("effect")["term"].to_list() == ["group[b]"]
