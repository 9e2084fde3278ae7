"""Fixed effects against indicator columns and closed forms."""

import numpy as np
import polars as pl
import pytest
from scipy.optimize import linprog

import ogive
from ogive.errors import OgiveWarning

FEATURES = ["x", "z", "kind"]
TERMS = ["x", "z", "kind[b]", "kind[c]"]


def keep_informative_units(panel):
    return panel.filter(pl.col("y").n_unique().over("unit") > 1)


def fit_indicators(table, groups, **options):
    return ogive.fit(
        table, target="y", features=FEATURES + groups, categorical=groups, penalty="none", **options
    )


def get_estimates(model):
    return model.coefficients().filter(pl.col("term").is_in(TERMS))["coef", "se"]


@pytest.mark.parametrize(
    ("groups", "options"),
    [
        (["unit"], {}),
        (["period", "unit"], {}),
        (["unit", "region"], {}),
        (["unit", "period", "w"], {}),
        (["unit", "period"], {"se": "hc1", "weights": "w"}),
        (["unit", "period"], {"cluster": "region", "offset": "shift"}),
        (["unit"], {"weights": "shift"}),
    ],
)
def test_estimate_equals_that_of_indicator_columns(panel, groups, options):
    model = ogive.fit(
        panel, target="y", features=FEATURES, fixed_effects=groups, bias_correction=False, **options
    )
    rows = keep_informative_units(panel)
    expected = fit_indicators(rows, groups, **options)
    assert model.coefficients()["term"].to_list() == TERMS
    np.testing.assert_allclose(get_estimates(model), get_estimates(expected), 1e-6)
    np.testing.assert_allclose(model.predict_proba(rows), expected.predict_proba(rows), 1e-6)
    for name in "rows", "parameters", "log_likelihood", "null_log_likelihood", "event_count":
        assert getattr(model.estimation, name) == pytest.approx(getattr(expected.estimation, name))
    assert model.evaluations[0].log_loss == pytest.approx(expected.evaluations[0].log_loss)


def test_prediction_limits_equal_those_of_indicator_columns(panel):
    rows = keep_informative_units(panel)
    model = ogive.fit(panel, target="y", features=FEATURES, fixed_effects="unit", bias_correction=False)
    expected = fit_indicators(rows, ["unit"]).predict_proba(rows, intervals=True)
    np.testing.assert_allclose(model.predict_proba(rows, intervals=True), expected, 1e-5)


def test_two_periods_double_the_coefficient_and_the_correction_halves_it(pairs):
    uncorrected = ogive.fit(pairs, target="y", fixed_effects="pair", bias_correction=False)
    assert uncorrected.coef[0, 0] == pytest.approx(2 * np.log(3))
    corrected = ogive.fit(pairs, target="y", fixed_effects="pair")
    assert corrected.coef[0, 0] == pytest.approx(np.log(3))
    assert any("only 2 observations" in note and "strata" in note for note in corrected.notes)


def test_two_way_correction_equals_dense_formula(panel):
    rows, groups = keep_informative_units(panel), ["unit", "period"]
    plain = fit_indicators(rows, groups)
    p, X = (
        plain.predict_proba(rows)[:, 1],
        plain.inputs(rows)[:, [plain.encoder.names.index(t) for t in TERMS]],
    )
    w, indicators = p * (1 - p), [rows[group].to_dummies().to_numpy() for group in groups]
    D, root = np.hstack(indicators), np.sqrt(w)[:, None]
    residuals = X - D @ np.linalg.lstsq(root * D, root * X)[0]
    bias = sum(
        (((w * (1 - 2 * p)) * part.T @ residuals).T / (w @ part)).sum(axis=1) / 2 for part in indicators
    )
    expected = get_estimates(plain)["coef"].to_numpy() + np.linalg.solve(residuals.T * w @ residuals, bias)
    for names in groups, [*groups, "region"]:
        model = ogive.fit(panel, target="y", features=FEATURES, fixed_effects=names)
        np.testing.assert_allclose(get_estimates(model)["coef"], expected, 1e-6)
        assert model.predict_proba(rows)[:, 1].sum() == pytest.approx(rows["y"].sum())


def test_columns_that_several_factors_determine_are_named(panel):
    table = panel.with_columns(
        age=3.1 * pl.col("region") + pl.col("period"), both=pl.col("x") - 1e4 * pl.col("period")
    )
    model = ogive.fit(table, formula="y ~ x + age + both | unit + period")
    assert model.coefficients()["term"].to_list() == ["x"]
    assert "Left out 'age': determined by 'unit' and 'period'." in model.notes
    assert "Left out 'both': exactly collinear with x." in model.notes


def test_rows_that_two_factors_separate_together_are_dropped(panel):
    # Two disconnected panels, joined by rows that are all events.
    rows = keep_informative_units(panel)
    first = rows.select("y", "x", "unit", "period")
    second = first.with_columns(unit="v" + pl.col("unit"), period=pl.col("period") + 10)
    links = first.head(5).with_columns(y=pl.lit(1, pl.Int64), period=pl.col("period") + 10)
    model = ogive.fit(
        pl.concat([first, second, links]), formula="y ~ x | unit + period", bias_correction=False
    )
    expected = ogive.fit(first, formula="y ~ x | unit + period", bias_correction=False)
    assert model.estimation.rows == 2 * len(first)
    assert model.coef[0, 0] == pytest.approx(expected.coef[0, 0])
    assert model.estimation.parameters == 2 * expected.estimation.parameters - 1


@pytest.mark.parametrize("seed", range(2))
def test_rows_that_three_factors_separate_equal_those_of_linear_program(seed):
    rng = np.random.default_rng(seed)
    table = pl.DataFrame(rng.integers(0, 18, (130, 3)), ["a", "b", "c"]).with_columns(
        y=rng.integers(0, 2, 130)
    )
    signed = table.drop("y").to_dummies().to_numpy() * (2 * table["y"].to_numpy()[:, None] - 1)
    # Maximise the number of rows whose margin reaches 1, while none is negative.
    bounds = [(None, None)] * signed.shape[1] + [(0, 1)] * 130
    cost = np.r_[np.zeros(signed.shape[1]), -np.ones(130)]
    separated_count = round(
        -linprog(cost, np.hstack([-signed, np.eye(130)]), np.zeros(130), bounds=bounds).fun
    )
    # Four further rows in levels of their own identify a coefficient.
    anchor = pl.DataFrame({"a": 99, "b": 99, "c": 99, "y": [0, 1, 0, 1], "x": [0, 0, 1, 1]})
    table = pl.concat([table.with_columns(x=0), anchor], how="vertical_relaxed")
    model = ogive.fit(table, formula="y ~ x | a + b + c", bias_correction=False)
    assert model.estimation.rows == 134 - separated_count


def test_rows_that_only_three_factors_together_separate_are_dropped(pairs):
    cells = np.array([[0, 0, 0], [1, 0, 1], [0, 1, 1]])
    table = pairs.hstack(pl.DataFrame(cells[pairs["pair"].to_numpy() % 3], ["a", "b", "c"]))
    # The direction a + b - c raises these events, and changes no other row.
    events = table.head(5).with_columns(**dict.fromkeys("yabc", pl.lit(1, pl.Int64)))
    model = ogive.fit(pl.concat([table, events]), formula="y ~ x | a + b + c")
    assert model.estimation.rows == 120
    assert model.coef[0, 0] == pytest.approx(ogive.fit(table, formula="y ~ x | a + b + c").coef[0, 0])


def test_level_without_effect_is_scored_as_average_level(panel):
    model = ogive.fit(panel, formula="y ~ x | unit")
    with pytest.warns(OgiveWarning, match="'unit' has a level without an estimated effect in 2 rows"):
        p = model.predict_proba(pl.DataFrame({"x": [50.0, 50.0], "unit": ["new", None]}))[:, 1]
    expected = 50 * model.coef[0, 0] + model.get_group_effects()["effect"].mean()
    np.testing.assert_allclose(np.log(p / (1 - p)), expected)
    assert model.evaluate(panel).scored_on == "training"


def test_levels_do_not_count_against_limits():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((110_000, 2))
    y = x[:, 0] - x[:, 1] + rng.logistic(size=len(x)) > 0
    table = pl.DataFrame({"y": np.c_[y, ~y].ravel(), "x": x.ravel(), "unit": np.arange(x.size) // 2})
    fixed = ogive.fit(table, target="y", fixed_effects="unit", bias_correction=False)
    assert fixed.summary().to_dict()["fixed_effects"] == [{"group": "unit", "level_count": 110_000}]
    assert fixed.coef[0, 0] == pytest.approx(2 * ogive.fit(table, target="y", strata="unit").coef[0, 0])
