"""Notes on columns that reveal the target, and on duplicate rows."""

import numpy as np
import polars as pl
import pytest

import ogive

IS_RECORDED = (pl.col("y") == 1) & (pl.col("site") < 8)


def list_leaking_columns(model):
    return [note.split("'")[1] for note in model.notes if "target leakage" in note]


@pytest.mark.parametrize(
    "leak",
    [
        pytest.param(pl.col("y") * 10 + pl.col("shift"), id="number"),
        pytest.param(pl.format("s{}{}", "y", pl.col("site") % 3), id="level"),
        pytest.param((pl.col("y") == 1) ^ (pl.int_range(pl.len()) < 2), id="two-exceptions"),
        pytest.param(pl.when(pl.col("y") == 1).then("shift"), id="missing"),
        pytest.param(pl.when(IS_RECORDED).then("shift"), id="number-in-part-of-one-class"),
        pytest.param(pl.when(IS_RECORDED).then("three"), id="label-in-part-of-one-class"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"C": 1}], ids=["auto", "ridge"])
def test_leaking_column_is_named(table, leak, options):
    model = ogive.fit(table.select("a", "kind", "y", leak=leak), target="y", **options)
    assert list_leaking_columns(model) == ["leak"]


def test_jointly_predictive_columns_are_not_named(table):
    table = table.select("a", "shift", level=pl.int_range(pl.len()) // 2, y=pl.col("a") > 2 * pl.col("shift"))
    model = ogive.fit(table, target="y", categorical="level", C=100)
    assert model.evaluations[0].roc_auc > 0.99
    assert list_leaking_columns(model) == []


def test_randomly_missing_column_is_not_named(table):
    table = table.select("a", "y", sparse=pl.when(pl.col("site") < 5).then("shift"))
    assert list_leaking_columns(ogive.fit(table, target="y")) == []


@pytest.mark.parametrize(
    "leak",
    [
        pytest.param(pl.col("events") / pl.col("n"), id="rate"),
        pytest.param((100 - 100 * pl.col("events") / pl.col("n")).round(), id="rounded-percent"),
        pytest.param(pl.col("n") - pl.col("events"), id="failures"),
    ],
)
def test_column_derived_from_grouped_counts_is_named(leak):
    rng = np.random.default_rng(0)
    dose, trials = np.linspace(-2, 2, 15), rng.integers(30, 70, 15)
    table = pl.DataFrame({"dose": dose, "n": trials, "events": rng.binomial(trials, 1 / (1 + np.exp(-dose)))})
    assert list_leaking_columns(ogive.fit(table, target="events", trials="n")) == []
    assert list_leaking_columns(ogive.fit(table.with_columns(leak=leak), target="events", trials="n")) == [
        "leak"
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"validate": 2}, True),
        ({"penalty": "ridge"}, True),
        ({"validate": 2, "memory": "100kB"}, True),
        ({}, False),
        ({"validate": 2, "cluster": "site"}, False),
        ({"validate": 2, "features": ["kind"]}, False),
    ],
)
def test_duplicate_rows_across_folds_are_noted(table, options, expected):
    model = ogive.fit(
        pl.concat([table, table.head(100)]), **{"target": "y", "features": ["a", "kind"], **options}
    )
    assert any("25% of the rows duplicate" in note for note in model.notes) == expected
