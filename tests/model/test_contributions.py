import numpy as np
import polars as pl
import pytest

import ogive
from ogive.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::ogive.OgiveWarning")


@pytest.fixture(scope="module")
def table(customers):
    return customers.with_columns(grade=pl.col("age") // 21 % 3, exposure=pl.col("age") / 50)


@pytest.fixture(scope="module")
def new_rows(table):
    plan = table["plan"].clone().scatter([0, 5], "unseen")
    return table.with_columns(plan, table["region"].clone().scatter([5, 6], "unseen")).head(30)


@pytest.fixture(
    scope="module",
    params=[
        {"formula": "y ~ plan * region + plan:log(income) + ns(age, 3) + balance + offset(exposure)", "C": 1},
        {"formula": "y ~ 0 + plan + age", "link": "probit"},
        {"formula": "grade ~ plan * income + region", "C": 1},
        {"formula": "grade ~ plan + income", "family": "ordinal"},
        {"target": "y", "features": ["age", "plan", "remark"], "text": ["remark"], "C": 10},
        {"target": "grade", "features": ["income", "remark"], "text": ["remark"], "C": 10},
        {"target": "y", "features": ["age", "income", "plan"], "splines": ["age"]},
    ],
)
def model(request, table):
    return ogive.fit(table, **request.param)


def test_contributions_sum_to_linear_predictor(model, new_rows):
    predictor = model.inputs(new_rows) @ model.coef[:-1] + model.coef[-1]
    predictor += new_rows[["exposure"]].to_numpy() * bool(model.encoder.offset)
    expected = predictor[:, 0] if predictor.shape[1] == 1 else np.diff(np.sort(predictor))[:, -1]
    actual = model.compute_contributions(new_rows).drop("(towards)", "(against)", strict=False)
    np.testing.assert_allclose(actual.sum_horizontal(), expected, atol=1e-10)


def test_reasons_are_largest_positive_terms_of_explanation(model, new_rows):
    predictions = model.predictions(new_rows, reasons=3)
    for index in (0, 5, 17):
        terms = sorted(
            model.explain(new_rows, index + 1, top=1000).terms, key=lambda term: -term.contribution
        )
        expected = [
            (term.term, pytest.approx(term.contribution)) for term in terms if term.contribution > 1e-12
        ]
        actual = [predictions.select(f"reason_{n}", f"contribution_{n}").row(index) for n in (1, 2, 3)]
        assert actual == [*expected, *[(None, None)] * 3][:3]


def test_contribution_is_effect_minus_its_training_mean(table):
    model = ogive.fit(table, target="y", features=["age", "plan"])
    coef = dict(model.coefficients().select("term", "coef").rows())
    effects = np.array([coef.get(f"plan[{level}]", 0) for level in table["plan"]])
    actual = model.compute_contributions(table)
    assert actual.columns == ["(average)", "age", "plan"]
    np.testing.assert_allclose(actual["age"], coef["age"] * (table["age"] - table["age"].mean()))
    np.testing.assert_allclose(actual["plan"], effects - effects.mean())


@pytest.mark.parametrize("grouping", ["fixed_effects", "random_intercepts"])
def test_group_intercepts_are_one_contribution(table, new_rows, grouping):
    model = ogive.fit(table, target="y", features=["age"], offset="exposure", **{grouping: ["plan"]})
    actual, p = model.compute_contributions(new_rows), model.predict_proba(new_rows)
    assert actual.columns == ["(average)", "age", "exposure (offset)", f"({grouping.replace('_', ' ')})"]
    np.testing.assert_allclose(actual.sum_horizontal(), np.log(p[:, 1] / p[:, 0]))
    assert actual[:, -1].filter(new_rows["plan"] == "basic").round(9).n_unique() == 1
    terms = {term.term: term.contribution for term in model.explain(new_rows, 2).terms}
    assert terms == pytest.approx(actual[:, 1:].row(1, named=True))


def test_model_with_strata_is_refused(table):
    with pytest.raises(InputError, match="A model with strata has no contributions"):
        ogive.fit(table, target="y", features=["age"], strata="plan").predictions(table, reasons=1)


def test_towards_selects_the_class(table):
    binary = ogive.fit(table, formula="y ~ age + plan + offset(exposure)")
    np.testing.assert_allclose(
        binary.compute_contributions(table, towards="no"), -binary.compute_contributions(table).to_numpy()
    )
    multinomial = ogive.fit(table, formula="grade ~ income + plan")
    actual = multinomial.compute_contributions(table, towards="1")
    p = multinomial.predict_proba(table)
    assert actual["(towards)"].unique().to_list() == [1]
    np.testing.assert_allclose(actual[:, 2:].sum_horizontal(), np.log(p[:, 1] / p[:, [0, 2]].max(axis=1)))


def test_table_without_rows_has_the_columns(model, table):
    actual = model.predictions(table.head(0), reasons=2, contributions=True)
    assert (len(actual), actual.schema) == (0, model.predictions(table, reasons=2, contributions=True).schema)


def test_reasons_span_blocks_of_rows(table):
    model = ogive.fit(table, target="y", features=["age", "income", "plan"])
    assert (
        model.predictions(pl.concat([table] * 200), reasons=5)
        .tail(150)
        .drop("probability")
        .equals(model.predictions(table, reasons=5).drop("probability"))
    )


@pytest.mark.parametrize(
    "options, message",
    [
        ({"reasons": -1}, "from 0 to 100, not -1"),
        ({"reasons": 1.5}, "must be an integer"),
        ({"reasons": 1, "towards": "maybe"}, "towards is 'maybe', but the classes are"),
        ({"reasons": 1, "towards": 1}, "the lowest or highest class"),
        ({"towards": 0}, "neither was requested"),
    ],
)
def test_invalid_option_is_rejected(table, options, message):
    with pytest.raises(InputError, match=message):
        ogive.fit(table, formula="grade ~ income", family="ordinal").predictions(table, **options)


def test_column_named_like_the_average_is_refused(table):
    table = table.rename({"age": "(average)"})
    model = ogive.fit(table, target="y", features=["(average)"])
    with pytest.raises(InputError, match=r"would be named '\(average\)'"):
        model.compute_contributions(table)
