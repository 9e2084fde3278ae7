"""The options splines, bins, monotone and min_level_count, and the note on non-linear columns."""

import itertools

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit, xlogy

import ogive
from ogive.errors import InputError, OgiveWarning
from ogive.fitting.estimation.smoothing import QuadraticFolds
from ogive.preprocessing import Distribution
from ogive.preprocessing.shaping import binning


def simulate_table(row_count=3000, seed=0):
    """`convex` is U-shaped, `skewed` is logarithmic, `line` is linear, and `noise` has no effect."""
    rng = np.random.default_rng(seed)
    convex, log_skewed, line, noise = rng.normal(size=(4, row_count))
    kind = rng.choice(list("abcdef"), row_count, p=[0.3, 0.3, 0.2, 0.19, 0.005, 0.005])
    log_odds = convex**2 - 1 + log_skewed + 0.5 * line + np.isin(kind, ["b", "d"])
    return pl.DataFrame(
        {
            "convex": convex,
            "skewed": np.exp(2 * log_skewed),
            "line": line,
            "noise": pl.Series(np.where(rng.random(row_count) < 0.1, np.nan, noise), nan_to_null=True),
            "kind": kind,
            "y": (rng.logistic(size=row_count) < log_odds).astype(int),
            "three": np.digitize(log_odds + rng.logistic(size=row_count), [-0.5, 1.5]),
            "truth": expit(log_odds),
            "w": rng.integers(1, 4, row_count),
        }
    )


FEATURES = ["convex", "skewed", "line", "noise", "kind"]
TABLE = simulate_table()


def fit_table(table=TABLE, **options):
    return ogive.fit(table, **{"target": "y", "features": FEATURES, **options})


def compute_divergence(model, table):
    """The expected log loss above that of the true probabilities."""
    truth, probability = table["truth"].to_numpy(), model.predict_proba(table)[:, 1].clip(max=1 - 1e-15)
    return np.mean(xlogy(truth, truth / probability) + xlogy(1 - truth, (1 - truth) / (1 - probability)))


def compute_curve(model, column, values):
    rows = pl.concat([TABLE.head(1)] * len(values)).with_columns(pl.Series(column, values))
    return logit(model.predict_proba(rows)[:, 1])


@pytest.mark.filterwarnings("ignore:.*far outside")
def test_splines_recover_curved_and_skewed_effects():
    held_out = simulate_table(seed=1)
    assert compute_divergence(fit_table(splines="auto"), held_out) < 0.012
    assert compute_divergence(fit_table(missing="indicate"), held_out) > 0.08


def test_splines_stay_close_to_linear_truth():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 4))
    truth = expit(X @ [1, -0.5, 0.3, 0])
    table = pl.DataFrame(X).with_columns(truth=truth, y=rng.random(6000) < truth)
    model = ogive.fit(table[:3000], target="y", exclude="truth", splines="auto")
    assert compute_divergence(model, table[3000:]) < 0.003


def test_spline_is_flat_outside_training_range_and_warns():
    model, maximum = fit_table(splines="convex"), TABLE["convex"].max()
    assert list(model.encoder.find_expansions("pspline")) == ["convex"]
    with pytest.warns(OgiveWarning, match=r"'convex' is far outside its training range .* in 1 row;"):
        curve = compute_curve(model, "convex", [maximum, maximum + 1, 1000])
    assert curve == pytest.approx(curve[0])


def test_spline_derivative_matches_finite_difference():
    model = fit_table(splines="auto")
    rows = simulate_table(50, seed=2).drop_nulls()
    batches = [model.encoder.open_table(rows.with_columns(pl.col("convex") + h)).read() for h in (0, 1e-7)]
    before, after = (model.encoder.encode(batch).toarray() for batch in batches)
    derivative = model.encoder.encode_derivative(batches[0], "convex").toarray()
    np.testing.assert_allclose(derivative, (after - before) / 1e-7, atol=1e-5)


def test_held_out_loss_of_quadratic_folds_is_exact_for_least_squares():
    rng = np.random.default_rng(0)
    X, y, coef, ridge = (
        rng.normal(size=(3, 20, 4)),
        rng.normal(size=(3, 20)),
        rng.normal(size=4),
        rng.random(4),
    )

    def compute_loss(ridge):
        total = 0
        for k in range(3):
            A, b = np.delete(X, k, 0).reshape(-1, 4), np.delete(y, k, 0).ravel()
            total += np.sum((X[k] @ np.linalg.solve(A.T @ A + np.diag(ridge), A.T @ b) - y[k]) ** 2) / 2
        return total - np.sum((X @ coef - y) ** 2) / 2

    folds = QuadraticFolds(coef, np.einsum("kij,ki->kj", X, X @ coef - y), X.mT @ X)
    loss, gradient = folds.compute_held_out_loss(ridge)
    assert loss == pytest.approx(compute_loss(ridge))
    steps = np.exp(1e-5 * np.eye(4))
    expected = [(compute_loss(ridge * step) - compute_loss(ridge / step)) / 2e-5 for step in steps]
    assert gradient == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_merged_bins_match_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    events = rng.binomial(100, rng.uniform(0.2, 0.6, 8))
    counts = np.c_[100 - events, events].astype(float)

    def compute_score(starts):
        merged = np.add.reduceat(counts, starts)
        return xlogy(merged, merged / merged.sum(axis=1, keepdims=True)).sum() - binning.SPLIT_COST * len(
            starts
        )

    candidates = [[0, *cuts] for k in range(1, 8) for cuts in itertools.combinations(range(1, 8), k)]
    assert compute_score(binning.merge_bins(counts)) == pytest.approx(max(map(compute_score, candidates)))


def test_quantiles_keep_resolution_beside_tied_value():
    values = np.r_[np.zeros(9000), np.arange(1.0, 1001)]
    quantiles = Distribution.from_present_values(values, None).select_quantiles(11)
    np.testing.assert_allclose(quantiles, np.arange(0, 1001, 100), atol=1)


def test_bins_find_step_and_group_levels():
    rng = np.random.default_rng(0)
    x, kind = rng.integers(0, 40, 4000), rng.choice(list("abcd"), 4000)
    y = rng.logistic(size=4000) < 2 * (x > 12) + 2 * np.isin(kind, ["a", "c"]) - 2
    model = ogive.fit(pl.DataFrame({"x": x, "kind": kind, "y": y}), target="y", bins="auto")
    assert 12 in model.encoder.find_expansions("woe")["x"][0].parameters
    assert set(model.encoder.variables["kind"].levels) == {"a, c", "b, d"}


@pytest.mark.parametrize("options", [{}, {"penalty": "none"}, {"penalty": "firth"}, {"target": "three"}])
def test_binned_model_reports_no_tests(options):
    model = fit_table(TABLE.head(600), bins=["convex"], **options)
    assert model.coefficients()["p"].null_count() == len(model.coefficients())
    assert model.estimation.aic is None and model.estimation.rows == 600


def test_bins_are_learnt_inside_each_fold():
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.normal(size=(400, 25))).with_columns(y=rng.integers(0, 2, 400))
    training, held_out = ogive.fit(table, target="y", bins="auto", validate=3).evaluations
    assert training.roc_auc > 0.75 and held_out.roc_auc < 0.58


@pytest.mark.parametrize("option", ["splines", "bins"])
def test_monotone_holds_in_fitted_model(option):
    directions = {"convex": "decreasing", "skewed": "auto", "line": -1, "noise": "increasing"}
    model = fit_table(**{option: "auto"}, monotone=directions)
    for column, sign in {"convex": -1, "skewed": 1, "line": -1, "noise": 1}.items():
        curve = compute_curve(model, column, TABLE[column].drop_nulls().sort()[::15])
        assert (sign * np.diff(curve) >= -1e-9).all()
        if column in ("convex", "skewed"):
            assert sign * (curve[-1] - curve[0]) > 1


def test_monotone_bounds_linear_slope():
    model = fit_table(features=["line", "skewed"], monotone={"line": "decreasing"})
    assert model.coef[model.encoder.names.index("line"), 0] == 0


@pytest.mark.parametrize("target", ["y", "three"])
@pytest.mark.parametrize("option", ["splines", "bins"])
def test_streaming_and_saving_keep_predictions(option, target, tmp_path):
    table, options = (
        TABLE.head(900),
        {option: "auto", "target": target, "min_level_count": 20, "weights": "w"},
    )
    table.write_csv(tmp_path / "table.csv")
    model = fit_table(table, **options)
    fit_table(tmp_path / "table.csv", memory="400kB", **options).save(tmp_path / "model.json")
    loaded = ogive.load(tmp_path / "model.json")
    np.testing.assert_allclose(loaded.predict_proba(table), model.predict_proba(table), atol=1e-6)


@pytest.mark.parametrize("options", [{"splines": "auto", "C": 0.1}, {"bins": "auto", "monotone": "auto"}])
def test_frequency_weights_equal_repeated_rows(options):
    table = TABLE.head(900)
    repeated = table[np.repeat(np.arange(900), table["w"])]
    weighted, expected = fit_table(table, weights="w", **options), fit_table(repeated, **options)
    np.testing.assert_allclose(weighted.predict_proba(table), expected.predict_proba(table), atol=1e-6)


@pytest.mark.parametrize("option", ["splines", "bins"])
def test_scale_of_sampling_weights_does_not_matter(option):
    small, large = (
        fit_table(TABLE.head(900).with_columns(pl.col("w") * factor), weights="w", **{option: "auto"})
        for factor in (1e-4, 123.45)
    )
    np.testing.assert_allclose(small.coef, large.coef, atol=1e-5)


def test_rare_levels_are_pooled_like_recoded_column():
    model = fit_table(features=["line", "kind"], min_level_count=50, baseline={"kind": "e"})
    recoded = TABLE.with_columns(pl.col("kind").replace(["e", "f"], "(other)"))
    expected = fit_table(recoded, features=["line", "kind"], baseline={"kind": "(other)"})
    assert model.encoder.names == expected.encoder.names
    np.testing.assert_allclose(model.coef, expected.coef, atol=1e-7)
    upper_case = TABLE.with_columns(pl.col("kind").str.to_uppercase())
    np.testing.assert_allclose(model.predict_proba(upper_case), expected.predict_proba(recoded), atol=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"splines": "kind"}, "splines names 'kind', which is not a column of numbers"),
        ({"bins": "w"}, "bins names 'w', which is not a predictor"),
        ({"splines": "convec"}, "did you mean 'convex'"),
        ({"splines": "auto", "bins": "auto"}, "cannot both be auto"),
        ({"splines": "convex", "bins": "convex"}, "both splines and bins"),
        ({"splines": "auto", "penalty": "none"}, "splines cannot be used with maximum likelihood"),
        ({"bins": "auto", "se": "hc0"}, "se cannot be used with bins"),
        ({"monotone": "auto"}, "needs a direction"),
        ({"monotone": {"line": "up"}}, "takes increasing, decreasing"),
        ({"monotone": "auto", "bins": "auto", "target": "three"}, "monotone needs two classes"),
        ({"features": None, "formula": "y ~ convex * line", "bins": "line"}, "an interaction"),
        ({"features": None, "formula": "y ~ I(kind == 'e')", "min_level_count": 50}, "cannot pool 'kind'"),
    ],
)
def test_unsupported_request_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        fit_table(**options)


@pytest.mark.parametrize("target", ["y", "three"])
def test_note_names_only_nonlinear_columns(target):
    (note,) = [note for note in fit_table(target=target).notes if "plainly not linear" in note]
    assert "'convex'" in note and "'skewed'" in note and "'line'" not in note and "'noise'" not in note


def test_correct_model_has_no_note_on_linearity():
    model = ogive.fit(TABLE, formula="y ~ convex + I(convex**2) + log(skewed) + line + kind")
    assert not any("plainly not linear" in note for note in model.notes)


def test_values_equal_but_for_rounding_share_one_knot():
    table = TABLE.head(400).with_columns(dose=np.resize([0, 0.3, 0.1 + 0.2, 1], 400))
    model = fit_table(table, features="dose", splines="auto")
    assert model.encoder.find_expansions("pspline")["dose"][0].parameters == pytest.approx([0, 0.3, 1])
