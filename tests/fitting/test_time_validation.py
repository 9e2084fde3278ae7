"""validate_by, against separate fits of the earlier rows."""

import numpy as np
import polars as pl
import pytest

import ogive
from ogive.errors import InputError


@pytest.fixture(scope="module")
def dated(make_table):
    """Four months of 100 rows each, shuffled."""
    months = np.random.default_rng(0).permutation(400) % 4 + 9
    return make_table(row_count=400).select("a", "b", "kind", "w", "y", "three").with_columns(month=months)


@pytest.mark.parametrize(
    "options", [{"exclude": "three", "bins": "auto"}, {"target": "three", "exclude": "y"}]
)
def test_each_fold_equals_fit_of_earlier_rows(dated, options):
    options = {"target": "y", "weights": "w", **options}
    model = ogive.fit(dated, validate_by="month", validate=3, **options)
    held_out = model.evaluations[-1]
    assert "month" not in model.encoder.columns and (model.estimation.rows, held_out.rows) == (400, 300)
    expected = [
        ogive.fit(dated.filter(pl.col("month") < month).drop("month"), **options).evaluate(
            dated.filter(month=month)
        )
        for month in (10, 11, 12)
    ]
    assert [(f.period, f.training_rows, f.rows) for f in held_out.folds] == [
        ("10", 100, 100),
        ("11", 200, 100),
        ("12", 300, 100),
    ]
    assert [f.log_loss for f in held_out.folds] == pytest.approx([e.log_loss for e in expected])
    weights = [np.sum(e.confusion) for e in expected]
    assert held_out.log_loss == pytest.approx(np.average([e.log_loss for e in expected], weights=weights))


@pytest.mark.parametrize("template", ["2024-{}-01", "2024-{}", "2024W{}", "15/{}/2024"])
@pytest.mark.parametrize("memory", [None, "100kB"])
def test_spellings_of_time_give_same_folds(dated, template, memory, tmp_path):
    options = {"target": "y", "features": ["a", "b"], "validate_by": "month"}
    dated.with_columns(month=pl.format(template, "month")).write_csv(tmp_path / "table.csv")
    ogive.fit(tmp_path / "table.csv", memory=memory, **options).save(tmp_path / "model.json")
    held_out, expected = (
        ogive.load(tmp_path / "model.json").evaluations[-1],
        ogive.fit(dated, **options).evaluations[-1],
    )
    assert [f.log_loss for f in held_out.folds] == pytest.approx([f.log_loss for f in expected.folds])
    assert "only 3 folds" in held_out.notes[0]


def test_rows_without_time_are_left_out_of_validation(dated):
    table = dated.with_columns(pl.col("month").replace(11, None))
    model = ogive.fit(table, target="y", features="a", validate_by="month", validate=2)
    assert (model.estimation.rows, model.evaluations[-1].rows) == (400, 200)
    assert "left out 100 rows with no 'month'" in str(model) and "trained on" in str(model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"validate_by": "kind"}, "needs dates, numbers or periods"),
        ({"validate_by": "one"}, "two different times"),
        ({"validate_by": "y"}, "validate_by fails in fold 1 of 1"),
        ({"validate_by": "month", "test": "other.csv"}, "validate_by cannot be used with test"),
    ],
)
def test_unusable_time_is_rejected(dated, options, message):
    with pytest.raises(InputError, match=message):
        ogive.fit(dated.with_columns(one=1), target="y", features="a", **options)


def test_column_filled_for_one_class_is_noted_with_bins_and_splines(dated):
    table = dated.with_columns(recovered=pl.when((pl.col("y") == 1) & (pl.col("month") < 11)).then("b"))
    for options in ({}, {"bins": "auto"}, {"splines": "auto"}):
        model = ogive.fit(table, target="y", features=["a", "recovered"], **options)
        assert any("'recovered' is filled almost only for the class '1'" in note for note in model.notes)
