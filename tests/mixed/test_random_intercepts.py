"""Random intercepts against numerical integration, dense algebra and finite differences."""

import numpy as np
import polars as pl
import pytest
from scipy.integrate import quad
from scipy.linalg import hadamard
from scipy.special import expit, log_expit, logsumexp
from scipy.stats import norm

import ogive
from ogive.backends import as_design_matrix
from ogive.data import Partition
from ogive.errors import InputError, OgiveWarning, SeparationError
from ogive.inference import InferenceOptions
from ogive.mixed.design import build_design
from ogive.mixed.levels import Levels
from ogive.mixed.marginal import LaplaceLikelihood, QuadratureLikelihood
from ogive.preprocessing.groups.rows import average_log_odds


def build_panel_design(panel, groups):
    data = Partition(
        as_design_matrix(panel["x", "z"].to_numpy()), panel["y"].to_numpy(), panel["w"].to_numpy()
    )
    levels = Levels([np.unique(panel[group].to_numpy(), return_inverse=True)[1] for group in groups])
    return build_design(data, levels, InferenceOptions(), absorb=False)


def differentiate(function, point, step=1e-5):
    return np.array(
        [(function(point + h) - function(point - h)) / (2 * step) for h in step * np.eye(len(point))]
    )


def compute_group_log_likelihoods(panel, parameters):
    """The trapezoidal rule on a fine grid, for the parameters intercept, z and sd."""
    grid = np.linspace(-9, 9, 721)
    predictor = parameters[0] + parameters[1] * panel["z"].to_numpy()[:, None] + parameters[2] * grid
    rows = log_expit((2 * panel["y"].to_numpy()[:, None] - 1) * predictor)
    return logsumexp(panel["unit"].to_dummies().to_numpy().T @ rows + norm.logpdf(grid), axis=1) + np.log(
        0.025
    )


@pytest.mark.parametrize(
    "groups", [1, 2, 9, ["unit", "period"], ["region", "unit"], ["unit", "region", "period", "kind"]], ids=str
)
@pytest.mark.parametrize("min_in_place_size", [1, 1000])
def test_gradient_equals_finite_differences(panel, groups, min_in_place_size, monkeypatch):
    monkeypatch.setattr("ogive.mixed.selected_inverse.MIN_IN_PLACE_SIZE", min_in_place_size)
    if isinstance(groups, int):
        likelihood = QuadratureLikelihood(build_panel_design(panel, ["unit"]), groups)
    else:
        likelihood = LaplaceLikelihood(build_panel_design(panel, groups))
    point = np.array([0.3, 0.8, -0.4, 1.7, -0.6, 0.0, 0.4])[: 3 + len(likelihood.design.levels.spans)]
    expected = differentiate(lambda coef: likelihood.evaluate_at(coef).value, point)
    np.testing.assert_allclose(likelihood.evaluate_at(point).gradient, expected, 1e-6, 1e-6)


@pytest.mark.parametrize("groups", [["unit", "region"], ["unit", "period", "region"]])
@pytest.mark.parametrize("min_in_place_size", [1, 1000])
def test_laplace_value_equals_dense_formula(panel, groups, min_in_place_size, monkeypatch):
    monkeypatch.setattr("ogive.mixed.selected_inverse.MIN_IN_PLACE_SIZE", min_in_place_size)
    design = build_panel_design(panel.filter(pl.col("member") <= pl.col("region")), groups)
    coef = np.array([0.3, 0.8, -0.4, 1.2, 0.7, 0.5])[: 3 + len(groups)]
    A = np.einsum("k,kil->il", coef[3:], np.eye(design.levels.count)[design.levels.codes])
    modes, w = np.zeros(A.shape[1]), design.weights
    for _ in range(30):
        p = expit(design.Z @ coef[:3] + A @ modes)
        precision = np.eye(len(modes)) + A.T * (w * p * (1 - p)) @ A
        modes -= np.linalg.solve(precision, A.T @ (w * (p - design.y)) + modes)
    loss = -w @ np.log(np.where(design.y > 0, p, 1 - p))
    expected = loss + (modes @ modes + np.linalg.slogdet(precision)[1]) / 2
    assert LaplaceLikelihood(design).evaluate_at(coef).value == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("se", ["model", "hc0"])
def test_default_fit_maximises_exact_likelihood(panel, se):
    model = ogive.fit(panel, formula="y ~ z + (1 | unit)", se=se)
    [effect] = model.summary().to_dict()["random_effects"]
    point = np.r_[model.coefficients()["coef"], effect["sd"]]

    def compute_scores(parameters):
        return differentiate(lambda values: compute_group_log_likelihoods(panel, values), parameters, 1e-4)

    scores = compute_scores(point)
    covariance = np.linalg.inv(-differentiate(lambda values: compute_scores(values).sum(axis=1), point, 1e-3))
    np.testing.assert_allclose(covariance @ scores.sum(axis=1), 0, atol=1e-5)
    if se == "hc0":
        covariance = covariance @ scores @ scores.T @ covariance
    np.testing.assert_allclose(model.coefficients()["se"], np.sqrt(covariance.diagonal()[:2]), 1e-4)
    assert model.estimation.log_likelihood == pytest.approx(compute_group_log_likelihoods(panel, point).sum())
    assert (effect["group"], effect["level_count"]) == ("unit", 40)
    assert effect["icc"] == pytest.approx(point[2] ** 2 / (point[2] ** 2 + np.pi**2 / 3))


def test_conditional_modes_solve_their_score_equations(panel):
    model = ogive.fit(panel, formula="y ~ x + (1 | period) + (1 | unit)")
    residuals = panel.with_columns(residual=panel["y"] - model.predict_proba(panel)[:, 1])
    for effect in model.summary().to_dict()["random_effects"]:
        sums = dict(residuals.group_by(pl.col(effect["group"]).cast(str)).agg(pl.sum("residual")).rows())
        modes = model.get_group_effects().filter(group=effect["group"])
        np.testing.assert_allclose(
            modes["effect"], [effect["sd"] ** 2 * sums[x] for x in modes["level"]], atol=1e-7
        )


def test_nested_formula_equals_distinct_labels(panel):
    nested = ogive.fit(panel, formula="y ~ x + (1 | region/member)", cluster="region")
    expected = ogive.fit(
        panel, target="y", features="x", random_intercepts=["region", "unit"], cluster="region"
    )
    np.testing.assert_allclose(
        nested.coefficients()["coef", "se"], expected.coefficients()["coef", "se"], 1e-4
    )
    np.testing.assert_allclose(nested.predict_proba(panel), expected.predict_proba(panel), 1e-5)


def test_frequency_weights_equal_repeated_rows(panel):
    formula = "y ~ x + offset(shift) + (1 | unit)"
    weighted = ogive.fit(panel, formula=formula, weights="w")
    repeated = ogive.fit(panel[np.repeat(np.arange(len(panel)), panel["w"])], formula=formula)
    np.testing.assert_allclose(
        weighted.coefficients()["coef", "se"], repeated.coefficients()["coef", "se"], 1e-4
    )


@pytest.mark.parametrize("groups", [["g"], ["g", "h"]])
def test_identical_groups_reach_boundary(groups):
    signs = hadamard(16)
    table = pl.DataFrame({"x": np.tile(signs[1], 10), "g": np.arange(160) // 16, "h": np.arange(160) // 32})
    table = table.with_columns(y=np.tile(signs[1] + signs[2] + signs[4] > 0, 10))
    model = ogive.fit(table, target="y", features="x", random_intercepts=groups)
    assert [effect["sd"] for effect in model.summary().to_dict()["random_effects"]] == [0] * len(groups)
    assert any("boundary" in note for note in model.notes)
    expected = ogive.fit(table, formula="y ~ x").coefficients()["coef", "se"]
    np.testing.assert_allclose(model.coefficients()["coef", "se"], expected, 1e-5, 1e-8)


@pytest.mark.parametrize("sd", [0.1, 1, 3, 20])
def test_average_log_odds_equals_integral(sd):
    def integrate_probability(mean):
        return quad(lambda u: expit(mean + sd * u) * norm.pdf(u), -15, 15, epsabs=0, epsrel=1e-12, limit=200)[
            0
        ]

    values = np.array([-30.0, -2, 0, 5])
    expected = [np.log(integrate_probability(value) / integrate_probability(-value)) for value in values]
    np.testing.assert_allclose(average_log_odds(values, sd), expected, atol=1e-9)


def test_new_group_is_averaged_over_its_random_intercept(panel):
    model = ogive.fit(panel, formula="y ~ z + (1 | period) + (1 | unit)")
    period_sd, unit_sd = (effect["sd"] for effect in model.summary().to_dict()["random_effects"])
    mode = model.get_group_effects().filter(group="period", level="0")["effect"].item()
    with pytest.warns(OgiveWarning, match="averaging over its random intercept"):
        actual = model.predict_proba(
            pl.DataFrame({"z": [2.0, 2.0], "period": [0, 99], "unit": ["new", "new"]})
        )
    for probability, shift, sd in zip(actual[:, 1], [mode, 0], [unit_sd, np.hypot(period_sd, unit_sd)]):
        mean = model.coef[:, 0] @ [2, 1] + shift
        assert probability == pytest.approx(norm(mean, sd).expect(expit), rel=1e-7)


def test_unidentified_models_are_refused(panel):
    table = panel.with_columns(
        row=pl.row_index(), high=pl.col("member") > 2, s=pl.col("y") * (pl.col("period") == 0)
    )
    with pytest.raises(InputError, match="'row' has 480 levels for 480 rows"):
        ogive.fit(table, formula="y ~ x + (1 | row)")
    with pytest.raises(SeparationError, match="completely separated by 'unit'"):
        ogive.fit(table, formula="high ~ x + (1 | unit)")
    with pytest.raises(SeparationError, match="separated, in .* rows, by s;"):
        ogive.fit(table, formula="y ~ x + s + (1 | unit)")
