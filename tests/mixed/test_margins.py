"""Marginal effects and margins of grouped models."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import ogive
from ogive.errors import InputError, OgiveWarning


@pytest.mark.parametrize(("groups", "se_rtol"), [(["unit"], 1e-5), (["unit", "period"], 0.05)])
def test_fixed_effects_give_margins_of_indicator_columns(panel, groups, se_rtol):
    rows = panel.filter(pl.col("y").n_unique().over("unit") > 1)
    model = ogive.fit(panel, target="y", features=["x", "kind"], fixed_effects=groups, bias_correction=False)
    indicators = ogive.fit(rows, target="y", features=["x", "kind", *groups], categorical=groups)
    for function, name, options in [
        (ogive.marginal_effects, "effect", {"columns": ["x", "kind"]}),
        (ogive.compute_margins, "probability", {"at": {"x": [49, 51]}, "by": "kind"}),
    ]:
        actual, expected = function(model, panel, **options), function(indicators, rows, **options)
        np.testing.assert_allclose(actual[name], expected[name], 1e-6)
        np.testing.assert_allclose(actual["se"], expected["se"], se_rtol)


def test_conditional_effect_changes_one_row_of_stratum(pairs):
    model = ogive.fit(pairs, target="y", strata="pair")
    [effect] = ogive.marginal_effects(model, pairs).to_dicts()

    def compute_effect(coef):
        partner = pairs["x"].to_numpy().reshape(-1, 2)[:, ::-1]
        return np.mean(expit(coef * (1 - partner)) - expit(-coef * partner))

    coef, se = model.coefficients()["coef", "se"].row(0)
    assert effect["effect"] == pytest.approx(compute_effect(coef))
    assert effect["se"] == pytest.approx(
        se * (compute_effect(coef + 1e-5) - compute_effect(coef - 1e-5)) / 2e-5
    )


@pytest.mark.filterwarnings("ignore::ogive.errors.OgiveWarning")
@pytest.mark.parametrize("is_new", [False, True])
def test_random_intercept_effect_is_derivative_of_predictions(panel, is_new):
    model = ogive.fit(panel, formula="y ~ z + (1 | unit)")
    table = panel.with_columns(unit=pl.lit(None, pl.String)) if is_new else panel
    above, below = (
        model.predict_proba(table.with_columns(pl.col("z") + h))[:, 1].mean() for h in (1e-4, -1e-4)
    )
    assert ogive.marginal_effects(model, table)["effect"].item() == pytest.approx((above - below) / 2e-4)


def test_population_margin_has_error_of_mean_over_groups():
    # With an intercept alone and equal groups, the margin is nearly the mean of the groups' event rates.
    rng = np.random.default_rng(0)
    rates = rng.binomial(8, expit(1.5 + 1.5 * rng.standard_normal(2000))) / 8
    table = pl.DataFrame({"events": 8 * rates, "g": np.arange(2000)})
    model = ogive.fit(table, target="events", trials=8, random_intercepts="g")
    with pytest.warns(OgiveWarning, match="averaging"):
        [margin] = ogive.compute_margins(model, table.with_columns(g=-1)).to_dicts()
    assert margin["probability"] == pytest.approx(rates.mean(), abs=2e-3)
    assert margin["se"] == pytest.approx(rates.std() / np.sqrt(2000), rel=0.05)


@pytest.mark.parametrize("kind", ["strata", "fixed_effects", "random_intercepts"])
def test_results_that_would_ignore_groups_are_refused(panel, kind):
    model = ogive.fit(panel, target="y", features="x", **{kind: "unit"})
    for call in (
        model.to_network,
        model.to_sql,
        lambda: ogive.influence(model, panel),
    ):
        with pytest.raises(InputError, match=kind):
            call()
