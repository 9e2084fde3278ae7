"""missing="auto": complete cases where standard errors are reported, and imputation elsewhere."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import ogive
from ogive.errors import InputError

BASE_OPTIONS = {"target": "y", "features": ["a", "kind", "b"]}


def mask_column(table, name, condition):
    return table.with_columns(pl.when(~condition).then(name).alias(name))


def assert_same_fit(actual, expected):
    assert actual.estimation.rows == expected.estimation.rows
    assert actual.encoder.names == expected.encoder.names
    assert_allclose(actual.coef, expected.coef, rtol=1e-6, atol=1e-9)
    for scores, expected_scores in zip(actual.evaluations, expected.evaluations, strict=True):
        assert scores.log_loss == pytest.approx(expected_scores.log_loss, rel=1e-6)


@pytest.fixture
def incomplete(table):
    return mask_column(mask_column(table, "a", pl.col("site") < 3), "kind", pl.col("site") == 24)


@pytest.fixture
def mostly_missing(table):
    return mask_column(table, "a", pl.col("site") < 16)


@pytest.mark.parametrize("options", [{}, {"penalty": "firth"}, {"target": "three"}, {"validate": 3}])
def test_inference_uses_complete_cases(incomplete, options):
    model, expected = (
        ogive.fit(rows, **BASE_OPTIONS | options) for rows in (incomplete, incomplete.drop_nulls())
    )
    assert_same_fit(model, expected)
    assert_allclose(model.uncertainty.se, expected.uncertainty.se, rtol=1e-6)
    counts = [f"'{name}' ({incomplete[name].null_count()})" for name in ("a", "kind")]
    assert any(all(count in note for count in counts) for note in model.notes)


@pytest.mark.filterwarnings("ignore::ogive.OgiveWarning")
def test_complete_case_model_scores_every_row(incomplete):
    probabilities = ogive.fit(incomplete, **BASE_OPTIONS).predict_proba(incomplete)
    assert len(probabilities) == len(incomplete) and np.isfinite(probabilities).all()


def test_missing_confounder_does_not_bias_exposure():
    rng = np.random.default_rng(1)
    confounder = rng.normal(size=20_000)
    exposure, y = (confounder + rng.logistic(size=(2, len(confounder))) > 0).astype(int)
    confounder[rng.random(len(y)) < 0.3] = np.nan
    table = {"exposure": exposure, "confounder": confounder, "y": y}
    default, imputed = (ogive.fit(table, target="y", missing=missing) for missing in ("auto", "indicate"))
    assert abs(default.coefficients()["z"][1]) < 3 < imputed.coefficients()["z"][1]


@pytest.mark.parametrize(
    "options",
    [
        {"C": 1},
        {"penalty": "lasso", "validate": 2},
        {"features": ["a", "note"], "text": "note"},
        {"target": "three", "features": ["a", "separator"], "validate": 2},
    ],
    ids=["ridge", "lasso", "text", "separated"],
)
def test_penalized_fit_imputes(incomplete, options):
    table = incomplete.with_columns(separator=(pl.col("three") == "oak") & (pl.col("w") == 1))
    model = ogive.fit(table, **BASE_OPTIONS | options)
    assert model.estimation.rows == len(table) and model.estimation.C is not None
    assert_same_fit(model, ogive.fit(table, **BASE_OPTIONS | options, missing="indicate"))


def test_imputation_replaces_losing_half_the_rows(mostly_missing):
    model, explicit = (
        ogive.fit(mostly_missing, **BASE_OPTIONS, missing=missing, validate=3)
        for missing in ("auto", "indicate")
    )
    assert_same_fit(model, explicit)
    assert model.uncertainty is None and explicit.uncertainty is not None
    assert any("No standard errors" in note and "missing to drop" in note for note in model.notes)


def test_imputation_replaces_losing_a_class(table):
    table = mask_column(table, "a", pl.col("three") == "ash")
    model = ogive.fit(table, target="three", features=["a"])
    assert (model.estimation.rows, len(model.classes), model.uncertainty) == (len(table), 3, None)


@pytest.mark.parametrize("options", [{"se": "hc0"}, {"level": 0.9}, {"cluster": "site"}])
def test_inference_options_are_rejected_after_imputation(mostly_missing, options):
    with pytest.raises(InputError, match=f"option {next(iter(options))}"):
        ogive.fit(mostly_missing, **BASE_OPTIONS, **options)


@pytest.mark.parametrize("backend", ["disk", "dask"])
@pytest.mark.parametrize("case", ["dropped", "imputed", "ridge"])
def test_partitioned_fit_equals_in_memory_fit(incomplete, mostly_missing, tmp_path, case, backend):
    table = mostly_missing if case == "imputed" else incomplete
    options = {"target": "y", "features": ["a", "note"], "text": "note"} if case == "ridge" else BASE_OPTIONS
    options = options | ({} if case == "ridge" else {"validate": 2})
    if backend == "disk":
        table.write_csv(tmp_path / "table.csv")
        model = ogive.fit(tmp_path / "table.csv", **options, memory="150kB")
    else:
        frame = pytest.importorskip("dask.dataframe").from_pandas(table.to_pandas(), npartitions=2)
        model = ogive.fit(frame, **options)
    expected = ogive.fit(table, **options)
    assert_same_fit(model, expected)
    assert (model.uncertainty is None) == (case != "dropped")
