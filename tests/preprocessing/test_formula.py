"""Formulas against patsy, SciPy and R, and their derivatives against finite differences."""

from pathlib import Path

import numpy as np
import patsy
import polars as pl
import pytest
from scipy.interpolate import BSpline

from ogive.errors import InputError


@pytest.mark.parametrize(
    "terms",
    [
        "age * plan",
        "plan * region",
        "plan / age",
        "plan + plan:region",
        "(age + income + region) ** 2",
        "np.log(income) + I(age ** 2 / 100) + np.sqrt(age):plan + plan + np.sqrt(age)",
        "bs(age, df=6)",
        "bs(income, knots=[1000, 4000], degree=2) * region",
        "0 + plan + age",
        "plan + region + age - 1",
        "age + plan:region - 1",
        "center(age) + C(plan, Treatment('pro plus'))",
    ],
)
def test_columns_match_patsy(terms, encoded, customers):
    encoding = encoded(customers, formula=f"y ~ {terms}").X
    expected = np.asarray(
        patsy.dmatrix(terms, customers.to_pandas().astype({"plan": object, "region": object}))
    )
    expected = expected[:, np.ptp(expected, axis=0) > 0]  # Without the intercept.
    assert encoding.shape == expected.shape
    for column in expected.T:
        assert np.isclose(encoding.T, column, rtol=1e-10).all(axis=1).any()


def test_names(encoded, customers):
    table = customers.rename({"income": "net pay", "age": "age.years"})
    encoding = encoded(table, None, formula="y ~ age.years * plan + log(`net pay`) + poly(balance, 2)")
    assert encoding.names == [
        *("age.years", "plan[pro plus]", "plan[équipe]", "log(net pay)"),
        *("poly(balance, 2)[1]", "poly(balance, 2)[2]", "balance[missing]"),
        *("age.years:plan[pro plus]", "age.years:plan[équipe]"),
    ]
    assert len(encoding.encoder.groups["age.years:plan"]) == 2


def test_dot_offset_and_comparison_target(encoded, customers):
    assert encoded(customers, formula="y ~ .").names == encoded(customers).names
    encoding = encoded(
        customers["age", "income", "plan"], None, formula="I(age > 40) ~ . - income + offset(income)"
    )
    assert encoding.encoder.columns == ["plan", "income"]
    np.testing.assert_array_equal(encoding.y, customers["age"] > 40)
    np.testing.assert_array_equal(encoding.examples.design.offset, customers["income"])


def test_caret_is_a_power(encoded, customers):
    encoding = encoded(customers, formula="y ~ I(2 * age^2 + 1)")
    np.testing.assert_array_equal(encoding.X[:, 0], 2 * customers["age"] ** 2 + 1)


def test_poly_is_the_orthonormal_basis(encoded, customers):
    x = customers["age"].to_numpy()
    q, r = np.linalg.qr(np.vander(x - x.mean(), 4, increasing=True))
    encoding = encoded(customers, formula="y ~ poly(age, 3)")
    np.testing.assert_allclose(encoding.X, (q * np.sign(np.diag(r)))[:, 1:], atol=1e-12)
    np.testing.assert_array_equal(encoding.design(customers[:2]).toarray(), encoding.X[:2])


def test_a_spline_continues_past_the_training_range(encoded, customers):
    encoding, age = encoded(customers, formula="y ~ bs(age, df=5)"), customers["age"].to_numpy()
    knots = np.pad(np.quantile(age, [0, 1 / 3, 2 / 3, 1]), 3, mode="edge")
    new = np.array([0.0, 18, 50, 79, 120])
    expected = BSpline.design_matrix(new, knots, 3, extrapolate=True).toarray()[:, 1:]
    np.testing.assert_allclose(encoding.design({"age": new}).toarray(), expected, atol=1e-12)


def test_derivatives_match_finite_differences(encoded, customers):
    formula = (
        "y ~ age * plan + log(age):income + poly(age, 2):region + bs(age, df=5) + abs(age - 40.5) + region"
        " + ns(age, 3, Boundary.knots=c(30.5, 60.5)) + rcs(age, 4)"
    )
    encoding = encoded(customers, formula=formula, text=["remark"], offset="income")
    above, below = (
        encoding.design(customers.with_columns(pl.col("age") + step)).toarray() for step in (1e-5, -1e-5)
    )
    slope = encoding.encoder.encode_derivative(encoding.encoder.open_table(customers).read(), "age")
    np.testing.assert_allclose(slope.toarray(), (above - below) / 2e-5, rtol=1e-6, atol=1e-7)
    coef = np.ones((len(encoding.names) + 1, 1))
    np.testing.assert_allclose(slope.compute_linear_predictor(coef)[:, 0], slope.toarray().sum(axis=1))


def test_fixed_columns(encoded, customers):
    encoding = encoded(customers, formula="y ~ age * plan")
    fixed = encoding.encoder.encode(
        encoding.encoder.open_table(customers).read(), {"plan": "équipe", "age": 30}
    )
    expected = encoding.design(customers.with_columns(plan=pl.lit("équipe"), age=30))
    np.testing.assert_array_equal(fixed.toarray(), expected.toarray())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ print(age)", "no function 'print'"),
        ("y ~ {[age for _ in age]}", "cannot use '{"),
        ("y ~ poly(age, len('ab'))", "a constant is expected"),
        ("y ~ poly(age, income, degree=2)", "poly takes one variable"),
        ("y ~ poly(age, 2, raw='no')", "raw must be TRUE or FALSE"),
        ("y ~ log(age, base=2)", "log takes one variable and no options"),
        ("y ~ bs(age, intercept=True)", "only df, knots, degree"),
        ("y ~ bs(age, df=7, knots=c(40))", "these knots give df=4"),
        ("y ~ ns(age, knots=c(400))", "inside its boundary"),
        ("y ~ factor(plan, levels=c('basic'))", "factor takes one variable"),
        ("y ~ C(plan, Treatment('basic', 'équipe'))", "only contrast is Treatment"),
        ("y ~ C(plan, Sum)", "only contrast is Treatment"),
        ("y ~ relevel(plan, 'basic') + relevel(plan, 'équipe'):age", "two reference levels"),
        ("y ~ cut(age, c(18, 40, 80))", r"no interval .* in row \d+: age is 18"),
        ("y ~ cut(age, c(0, 40, 80), labels=c('young'))", "labels must be 2"),
        ("y ~ I(plan == 'basik')", "did you mean 'basic'"),
        ("y ~ I(plan > 'basic')", "only with =="),
        ("y ~ I(20 < age < 40)", "join comparisons"),
        ("y ~ I(log(age - 30) > 1)", "no finite value"),
        ("y ~ log(scale(age))", "'scale.age.' cannot be part"),
        ("y ~ age > 40", "cannot use 'age > 40'"),
        ("y ~ age + (age | plan)", r"cannot use '\(age \| plan\)'"),
        ("y ~ age * strata(plan)", "no function 'strata'"),
        ("y ~ age + offset(income):age", "cannot be part of an interaction"),
        ("y ~ 2:age", "cannot use '2'"),
        ("y ~ 0", "no intercept and no terms"),
        ("y ~ log(age", "cannot be read at 'log.age'"),
        ("log(y) ~ age", "cannot predict 'log.y.'"),
        ("cbind(y) ~ age", "cbind.events, failures"),
        ("y ~ agee", "did you mean 'age'"),
        ("y ~ age +", "cannot be read"),
        ("y ~ age & plan", r"cannot use 'age & plan'"),
        ("y ~ log(plan)", "not a column of numbers"),
        ("y ~ log(age - 18)", r"no finite value in row \d+: age is 18"),
        ("y ~ poly(age, 99)", "from 1 to 50"),
        ("y ~ (age + income + plan) ** 40", "limit of 5,000 terms"),
        ("y ~ " + "log(" * 40 + "age" + ")" * 40, "limit of 30"),
        ("plan ~ age", "predicts 'plan'"),
    ],
)
def test_unsupported_form_is_named(formula, message, encoded, customers):
    with pytest.raises(InputError, match=message):
        encoded(customers, formula=formula)


@pytest.mark.parametrize(
    ("call", "row_count", "values"), pl.read_csv(Path(__file__).with_name("bases.csv")).rows()
)
def test_basis_matches_r(call, row_count, values, encoded):
    """The expected values are printed by bases.R."""
    index = np.arange(1, row_count + 1)
    table = pl.DataFrame(
        {
            "x": index * 37 % 151 / 10,
            "tied": np.maximum(0, index * 37 % 151 - 60),
            "few": index * 5 % 7,
            "y": index % 2,
        }
    )
    encoding = encoded(table, formula=f"y ~ {call}")
    (column,) = encoding.encoder.columns
    design = encoding.design({column: [*table[column].cast(float)[[0, 6, 19]], -3.0, 100.0]})
    expected = np.array(values.split(), dtype=float).reshape(5, -1)
    np.testing.assert_allclose(design.toarray(), expected, rtol=1e-9, atol=1e-10)
    assert encoding.encoder.is_basis.all()


@pytest.mark.parametrize(
    ("arguments", "intervals", "codes"),
    [
        ("c(-Inf, 10, 20, Inf)", ["(-Inf,10]", "(10,20]", "(20,Inf]"], [0, 0, 1, 1, 2, 2]),
        ("c(0, 10, 20, 30), include.lowest=TRUE", ["[0,10]", "(10,20]", "(20,30]"], [0, 0, 1, 1, 2, 2]),
        (
            "breaks=c(0, 10, 20, 30), right=FALSE, include.lowest=TRUE",
            ["[0,10)", "[10,20)", "[20,30]"],
            [0, 1, 1, 2, 2, 2],
        ),
        ("2, labels=c('low', 'high')", ["low", "high"], [0, 0, 0, 1, 1, 1]),
    ],
)
def test_cut(arguments, intervals, codes, encoded):
    table, label = {"x": [0, 10, 15, 20, 25, 30], "y": [0, 1] * 3}, f"cut(x, {arguments})"
    encoding, indicators = encoded(table, formula=f"y ~ {label}"), np.eye(len(intervals))[codes]
    assert encoding.names == [f"{label}[{interval}]" for interval in intervals[1:]]
    assert encoding.encoder.reference_levels == {label: intervals[0]}
    assert not encoding.encoder.is_differentiable("x")
    np.testing.assert_array_equal(encoding.X, indicators[:, 1:])
    np.testing.assert_array_equal(encoded(table, formula=f"y ~ 0 + {label}").X, indicators)


@pytest.mark.parametrize(
    "call", ["relevel(as.factor(g), ref='2')", "relevel(g, 2)", "C(g, Treatment(reference=2))"]
)
def test_reference_level_in_formula(call, encoded):
    assert encoded({"g": [1, 2, 3, 1], "y": [0, 1, 1, 0]}, formula=f"y ~ {call}").names == ["g[1]", "g[3]"]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("plan == 'basic'", pl.col("plan") == "basic"),
        ("'NA' != region", pl.col("region") != "NA"),
        ("plan %in% c('basic', 'équipe')", pl.col("plan") != "pro plus"),
        ("age %in% c(18, 40)", pl.col("age").is_in([18, 40])),
        (
            "age > 30 & age <= 50 | plan == 'basic'",
            pl.col("age").is_between(31, 50) | (pl.col("plan") == "basic"),
        ),
        ("!age > 30 & member", (pl.col("age") <= 30) & pl.col("member")),
        ("member == FALSE", ~pl.col("member")),
    ],
)
def test_logical_expression(condition, expected, encoded, customers):
    table = customers.with_columns(member=pl.col("income") > 3000)
    encoding = encoded(table, formula=f"y ~ I({condition})")
    assert encoding.names == [f"I({condition})"]
    np.testing.assert_array_equal(encoding.X, table.select(expected).to_numpy())


def test_label_comparison_with_missing_and_unseen_labels(encoded):
    table = {"g": ["a", "b", "b", None], "y": [0, 1, 0, 1]}
    assert encoded(table, formula="y ~ I(g == 'a')").names == ["I(g == 'a')", "g[missing]"]
    design = encoded(table, formula="y ~ I(g == 'a')", missing="drop").design({"g": ["c", None]})
    np.testing.assert_allclose(design.toarray(), [[0], [1 / 3]])
    assert design.warnings == ["'g' is missing in 1 row, scored at its training mean."]


def test_offset_expressions_add_up(encoded, customers):
    encoding = encoded(customers, formula="y ~ plan + offset(log(income)) + offset(age / 100)")
    expected = np.log(customers["income"]) + customers["age"] / 100
    np.testing.assert_allclose(encoding.design(customers.drop("y")).offset, expected)


@pytest.mark.parametrize("failures", ["alive", "total - dead", "10 - dead"])
def test_cbind_response(failures, encoded):
    table = {"dose": [1, 2, 4], "dead": [1, 5, 10], "alive": [9, 5, 0], "total": [10] * 3}
    encoding = encoded(table, None, formula=f"cbind(dead, {failures}) ~ dose")
    assert (encoding.y.tolist(), encoding.examples.weights.tolist()) == ([0.1, 0.5, 1], [10] * 3)


def test_dot_excludes_the_cbind_columns(encoded):
    table = {"dose": [1, 2, 4, 8], "dead": [1, 5, 7, 0], "alive": [9, 4, 0, 0]}
    encoding = encoded(table, None, formula="cbind(dead, alive) ~ .")
    assert encoding.names == ["dose"]
    assert "Left out 1 of 4 rows with no trials" in encoding.notes


def test_constant_column_is_kept_without_an_intercept(encoded):
    encoding = encoded({"one": [1] * 4, "x": [1, 2, 3, 5], "y": [0, 1, 1, 0]}, formula="y ~ one + x - 1")
    assert encoding.names == ["one", "x"]
    assert not encoding.encoder.has_intercept


def test_root_has_no_derivative_at_zero(encoded):
    table = {"x": [0, 1, 4, 9], "y": [0, 1, 1, 0]}
    encoder = encoded(table, formula="y ~ sqrt(x) + I(x ^ 2)").encoder
    derivative = encoder.encode_derivative(encoder.open_table(table).read(), "x").toarray()
    np.testing.assert_allclose(derivative, [[np.nan, 0], [1 / 2, 2], [1 / 4, 8], [1 / 6, 18]], atol=1e-50)


@pytest.mark.parametrize("reference", ["north", "west"])
def test_empty_cell_is_reported_under_any_reference_level(reference, encoded):
    table = {"site": ["north", "north", "west"] * 2, "arm": ["old", "new", "old"] * 2, "y": [0, 1] * 3}
    encoding = encoded(table, formula="y ~ site * arm", baseline={"site": reference})
    assert encoding.encoder.empty_cells == ["site[west]:arm[new]"]
    assert not encoding.design(table).warnings
    design = encoding.design({"site": ["west"], "arm": ["new"]})
    assert design.has_empty_cell
    assert "1 row ('site[west]:arm[new]')" in design.warnings[0]


def test_reusing_the_previous_design_changes_no_term(encoded):
    table = {"site": ["a", "b", "c"] * 4, "arm": ["old", "new"] * 6, "x": range(12), "y": [0, 1, 1, 0] * 3}
    encoder = encoded(table, formula="y ~ site * x + arm + I(x ^ 2)").encoder
    batch = encoder.open_table({"site": ["b", "unseen"], "arm": ["old", "new"], "x": [2, None]}).read()
    design = None
    for fixed in ({}, {"site": "b"}, {"site": "b", "arm": "old"}, {"site": "c", "x": 3.0}, {"x": 4.0}, {}):
        design = encoder.encode(batch, fixed, design)
        np.testing.assert_array_equal(design.toarray(), encoder.encode(batch, fixed).toarray())
