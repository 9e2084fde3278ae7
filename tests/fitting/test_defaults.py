"""The estimator that a fit selects, and its results."""

import subprocess
import sys
from functools import partial

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression

import ogive
from ogive.errors import FitError, InputError, SeparationError
from ogive.inference import ConvergenceError
from ogive.optimize import solve

BASE_OPTIONS = {"target": "y", "features": ["a", "kind", "b"]}


def make_noise(row_count, column_count, class_count=2):
    X = np.random.default_rng(0).normal(size=(row_count, column_count))
    return pl.DataFrame(X).with_columns(y=np.arange(row_count) % class_count)


@pytest.mark.parametrize(
    ("shape", "penalty", "reason"),
    [
        ((200, 5), "none", "maximum likelihood"),
        ((40, 60), "ridge", "60 terms for 40 rows"),
        ((40, 35), "ridge", "35 terms for 40 rows"),
        ((300, 105, 20), "ridge", "too many for a covariance matrix"),
    ],
)
def test_table_shape_selects_estimator(shape, penalty, reason):
    model = ogive.fit(make_noise(*shape), target="y")
    assert model.estimation.penalty == penalty
    assert reason in " ".join(str(model.summary()).split("\n")[:5]).lower()


def test_separated_multinomial_gets_ridge_or_error(table):
    table = table.with_columns(flag=(pl.col("three") == "oak") & (pl.col("site") < 9))
    options = {"target": "three", "features": ["a", "flag"]}
    model = ogive.fit(table, **options)
    assert (model.estimation.penalty, model.uncertainty) == ("ridge", None)
    assert "flag" in model.estimation.reason
    with pytest.raises(SeparationError, match="flag"):
        ogive.fit(table, penalty="none", **options)
    with pytest.raises(SeparationError, match="penalty_factors.*flag"):
        ogive.fit(table, C=1, penalty_factors={"flag": 0}, **options)


def test_later_collinear_column_is_dropped_from_model(table):
    both = table.select("kind", "a", "y", copy=3 * (pl.col("kind") == "q") - pl.col("a"))
    model, plain = ogive.fit(both, target="y"), ogive.fit(both.drop("copy"), target="y")
    assert any("copy" in note and "kind[q] and a" in note for note in model.notes)
    actual, expected = (fit.predict_proba(table, intervals=True) for fit in (model, plain))
    np.testing.assert_allclose(actual, expected, rtol=1e-7)


def test_nearly_collinear_columns_are_named_but_outliers_are_not(table):
    total = table.select("a", "shift", "b", "y", total=(pl.col("a") + pl.col("shift")).round(6))
    notes = ogive.fit(total, target="y").notes
    assert any("'a', 'shift' and 'total' are nearly collinear" in note for note in notes)
    outlier = pl.DataFrame({"a": 1e6, "b": -1e7, "y": 1})
    assert ogive.fit(pl.concat([table["a", "b", "y"], outlier]), target="y").notes == []


def test_collinear_column_with_name_of_level(table):
    both = table.select("kind", "y", (pl.col("kind") == "q").cast(int).alias("kind[q]"))
    actual, expected = (ogive.fit(t, target="y").predict_proba(both) for t in (both, both.drop("kind[q]")))
    np.testing.assert_allclose(actual, expected)


def test_penalty_applies_to_standardized_columns(table):
    X = table["a", "b"].to_numpy()
    peer = LogisticRegression(alpha=20, tol=1e-12, solver="newton-cholesky").fit(
        X / X.std(axis=0), table["y"]
    )
    model = ogive.fit(table, target="y", features=["a", "b"], C=0.05)
    expected = [*peer.intercept_, *peer.coef_[0] / X.std(axis=0)]
    np.testing.assert_allclose(model.coefficients()["coef"], expected, rtol=1e-7)


def test_null_model_includes_offset(table):
    null = sm.GLM(
        table["y"].to_numpy(), np.ones(len(table)), sm.families.Binomial(), table["shift"].to_numpy()
    )
    for options in ({}, {"C": 1}):
        model = ogive.fit(table, **BASE_OPTIONS, offset="shift", **options)
        assert model.estimation.null_log_likelihood == pytest.approx(null.fit().llf)


def test_active_bound_equals_fixed_coefficient(table):
    bounded = ogive.fit(table, **BASE_OPTIONS, upper={"a": 0.25})
    fixed = ogive.fit(
        table.with_columns(part=pl.col("a") / 4), target="y", features=["kind", "b"], offset="part"
    )
    np.testing.assert_allclose(
        bounded.coefficients().filter(pl.col("term") != "a")["coef"], fixed.coefficients()["coef"]
    )
    assert bounded.uncertainty is None
    assert ogive.fit(table, **BASE_OPTIONS, lower={"a": 0}).uncertainty is not None


def test_class_weights_equal_sampling_weights(table):
    named = ogive.fit(table, **BASE_OPTIONS, class_weight={1.0: 3})
    rows = table.with_columns(w=1 + 2 * pl.col("y"))
    sampled = ogive.fit(rows, **BASE_OPTIONS, weights="w", weight_kind="sampling")
    np.testing.assert_allclose(named.coefficients()["coef", "se"], sampled.coefficients()["coef", "se"])
    assert (named.uncertainty.kind, named.estimation.aic) == ("hc0", None)


def test_one_vs_rest(table):
    one = ogive.fit(table, target="three", positive="elm", features=["a", "b"])
    flagged = ogive.fit(table.select("a", "b", y=pl.col("three") == "elm"), target="y")
    assert one.positive == "elm"
    np.testing.assert_allclose(one.coef, flagged.coef)


def test_failed_firth_estimate_falls_back_to_ridge(table, monkeypatch):
    def fail(*arguments):
        raise ConvergenceError("Firth's estimate did not converge.")

    monkeypatch.setattr("ogive.fitting.estimation.unpenalized.run_inference", fail)
    estimation = ogive.fit(table, **BASE_OPTIONS).estimation
    assert estimation.penalty == "ridge" and "did not converge" in estimation.reason
    with pytest.raises(ConvergenceError):
        ogive.fit(table, **BASE_OPTIONS, penalty="firth")


def test_automatic_firth_matches_observed_event_rate(table):
    table = table.with_columns(y=pl.col("y") * (pl.col("site") < 3) * (pl.col("kind") != "r"))
    model = ogive.fit(table, **BASE_OPTIONS)
    assert model.estimation.penalty == "firth"
    assert model.predict_proba(table)[:, 1].mean() == pytest.approx(table["y"].mean(), rel=1e-6)


def test_unconverged_fit_warns(table, monkeypatch):
    monkeypatch.setattr("ogive.fitting.estimation.solver.solve", partial(solve, max_iter=1))
    with pytest.warns(ogive.OgiveWarning, match="did not converge"):
        model = ogive.fit(table, **BASE_OPTIONS, C=100)
    assert not model.estimation.converged


def test_gradient_descent_matches_reference_loop(table):
    X, y, coef = np.c_[np.ones(len(table)), table["a", "shift"]], table["y"].to_numpy(), np.zeros(3)
    for _ in range(7):
        coef -= 0.3 * X.T @ (1 / (1 + np.exp(-X @ coef)) - y) / len(y)
    options = {"solver": "gd", "learning_rate": 0.3, "epochs": 7, "standardize": False}
    model = ogive.fit(table, target="y", features=["a", "shift"], **options)
    np.testing.assert_allclose(model.coefficients()["coef"], coef)
    assert len(model.estimation.loss_curve) == 7
    assert not model.estimation.converged
    assert "NOT converged" in str(model.summary())


@pytest.mark.parametrize("options", [{}, {"C": 0.1}, {"target": "three"}, {"penalty": "ridge"}])
@pytest.mark.parametrize("solver", ["gd", "sgd"])
def test_descent_approaches_optimum_on_unscaled_columns(table, solver, options):
    exact, descended = (
        ogive.fit(table, **{**BASE_OPTIONS, **options}, solver=name) for name in ("auto", solver)
    )
    np.testing.assert_allclose(descended.predict_proba(table), exact.predict_proba(table), atol=0.02)
    assert descended.uncertainty is None


def test_divergent_descent_names_learning_rate(table):
    with pytest.raises(FitError, match="learning.rate"):
        ogive.fit(table, **BASE_OPTIONS, solver="gd", learning_rate=1e4, standardize=False)


def test_rare_class_is_rejected_by_cross_validation(table):
    table = table.with_columns(
        three=pl.when(pl.int_range(pl.len()) > 0).then("three").otherwise(pl.lit("yew"))
    )
    with pytest.raises(InputError, match="yew"):
        ogive.fit(table, target="three", features=["a"], penalty="ridge")


def test_fit_and_predict_avoid_heavy_imports(table, tmp_path):
    table.write_csv(tmp_path / "rows.csv")
    steps = {
        "ogive.fit('rows.csv', target='y', text='note').save('m')": {"sklearn", "pandas"},
        "m = ogive.load('m'); m.predict('rows.csv'); m.evaluate('rows.csv'); str(m)": {"sklearn", "numba"},
    }
    for step, banned in steps.items():
        script = f"import ogive, sys; {step}; print(*sys.modules)"
        process = subprocess.run(
            [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True
        )
        assert not banned & set(process.stdout.decode().split())
