"""Changes to a table that must not change the fit, under every estimator."""

import numpy as np
import polars as pl
import pytest

import ogive

ESTIMATORS = {
    "ml": {"target": "y"},
    "sandwich": {"target": "y", "se": "hc1"},
    "profile": {"target": "y", "intervals": "profile"},
    "balanced": {"target": "y", "class_weight": "balanced"},
    "firth": {"target": "y", "penalty": "firth"},
    "ridge": {"target": "y", "C": 0.1},
    "lasso": {"target": "y", "penalty": "lasso", "C": 0.1},
    "multinomial": {"target": "three"},
    "multinomial-elasticnet": {"target": "three", "penalty": "elasticnet", "C": 0.1},
}
STATISTICS = ["coef", "se", "p", "low", "high"]


@pytest.fixture(params=ESTIMATORS)
def options(request):
    return ESTIMATORS[request.param]


@pytest.fixture(params=range(2))
def table(request, make_table):
    return make_table(10 + request.param, 200)


@pytest.fixture
def rng(table):
    return np.random.default_rng(table["site"].sum())


def fit_table(table, options, **overrides):
    return ogive.fit(table, **{"features": ["a", "kind", "b"], **options, **overrides})


def assert_same(first, second):
    actual, expected = first.coefficients(), second.coefficients()
    assert actual["term"].to_list() == expected["term"].to_list()
    np.testing.assert_allclose(
        actual[STATISTICS].to_numpy(), expected[STATISTICS].to_numpy(), rtol=1e-6, atol=1e-8
    )
    assert first.estimation.log_likelihood == pytest.approx(second.estimation.log_likelihood, rel=1e-8)


def test_affine_transform_of_column(table, options, rng):
    scale, origin = 10.0 ** rng.uniform(-8, 8), 10.0 ** rng.uniform(0, 5)
    transformed = table.with_columns(a=(pl.col("a") + origin) * scale)
    before, after = fit_table(table, options), fit_table(transformed, options)
    np.testing.assert_allclose(after.predict_proba(transformed), before.predict_proba(table), atol=1e-7)
    slopes = [
        m.coefficients().filter(term="a")["coef", "se", "low", "high"].to_numpy() for m in (before, after)
    ]
    np.testing.assert_allclose(slopes[1] * scale, slopes[0], rtol=1e-6)


def test_row_order(table, options, rng):
    assert_same(fit_table(table, options), fit_table(table[rng.permutation(len(table))], options))


def test_weights_equal_repeated_rows(table, options):
    table = table.with_columns(a=pl.when(pl.col("site") > 3).then("a"))
    repeated = table[np.repeat(np.arange(len(table)), table["w"])]
    assert_same(fit_table(table, options, weights="w"), fit_table(repeated, options))


def test_rows_without_weight_or_target_have_no_effect(table, options):
    outliers = table.head(9).with_columns(a=pl.lit(1e12), kind=pl.lit("other"))
    padded = pl.concat(
        [outliers.with_columns(w=pl.col("w") * 0), table, outliers.drop("y", "three")], how="diagonal"
    )
    assert_same(fit_table(padded, options, weights="w"), fit_table(table, options, weights="w"))


def test_sparse_storage_equals_dense(table, options, tmp_path):
    table = table.select(
        column_1=pl.col("a").clip(0),
        column_2=(pl.col("b") - 60).clip(0),
        label=pl.col(options["target"]).rank("dense"),
    )
    lines = [
        f"{label} " + " ".join(f"{k}:{value!r}" for k, value in enumerate(values, 1) if value)
        for *values, label in table.iter_rows()
    ]
    (tmp_path / "rows.svm").write_text("\n".join(lines))
    sparse = ogive.fit(tmp_path / "rows.svm", **{**options, "target": None})
    dense = ogive.fit(table, **{**options, "target": "label"})
    actual, expected = (model.coefficients()[STATISTICS].to_numpy() for model in (sparse, dense))
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("name", [name for name, options in ESTIMATORS.items() if options["target"] == "y"])
def test_grouped_counts_equal_single_trials(table, name):
    table = table.with_columns(pl.col("a").round(), (pl.col("b") / 30).round())
    grouped = table.group_by("a", "kind", "b", maintain_order=True).agg(pl.col("y").sum(), n=pl.len())
    single = fit_table(table, ESTIMATORS[name])
    assert_same(fit_table(grouped, ESTIMATORS[name], trials="n"), single)
    assert_same(
        fit_table(grouped.with_columns(y=pl.col("y") / pl.col("n")), ESTIMATORS[name], weights="n"), single
    )


def test_scale_of_sampling_weights(table):
    options = {"target": "y", "weights": "w", "weight_kind": "sampling"}
    small, large = (
        fit_table(table.with_columns(pl.col("w") * k), options).coefficients() for k in (1e-6, 1e6)
    )
    np.testing.assert_allclose(small[STATISTICS].to_numpy(), large[STATISTICS].to_numpy(), rtol=1e-6)


def test_other_positive_class_negates_coefficients(table):
    default, flipped = fit_table(table, {"target": "y"}), fit_table(table, {"target": "y", "positive": 0})
    assert (flipped.classes, flipped.positive) == ([1, 0], 0)
    np.testing.assert_allclose(flipped.coef, -default.coef, rtol=1e-7)
    assert (flipped.predict(table) == default.predict(table)).all()


def test_baselines_do_not_change_probability_intervals(table):
    default = fit_table(table, {"target": "three"})
    other = fit_table(table, {"target": "three", "baseline": {"three": "oak", "kind": "r"}})
    assert other.coefficients()["class"].unique().sort().to_list() == ["ash", "elm"]
    actual, expected = (model.predict_proba(table, intervals=True) for model in (other, default))
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_cross_validated_C_is_scale_invariant(table):
    before = fit_table(table, {"target": "y", "penalty": "ridge"})
    after = fit_table(table.with_columns(pl.col("a") * 1e6), {"target": "y", "penalty": "ridge"})
    assert pytest.approx(before.estimation.C, rel=1e-6) == after.estimation.C
