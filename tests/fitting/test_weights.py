"""The kind of row weights, and class weights."""

import polars as pl
import pytest
from numpy.testing import assert_allclose

import ogive

BASE_OPTIONS = {"target": "y", "features": ["a", "kind"], "weights": "w"}


@pytest.mark.parametrize(("scale", "kind"), [(1, "frequency"), (1000.0, "frequency"), (1000.5, "sampling")])
@pytest.mark.parametrize("options", [{}, {"validate": 2}, {"target": "three"}, {"memory": "100kB"}])
def test_weight_kind_follows_integrality(table, scale, kind, options):
    table = table.with_columns(pl.col("w") * scale)
    model, expected = (
        ogive.fit(table, **BASE_OPTIONS | options, weight_kind=name) for name in ("auto", kind)
    )
    assert model.estimation.weight_kind == kind
    assert_allclose(model.uncertainty.se, expected.uncertainty.se)
    assert model.evaluations[-1].log_loss == pytest.approx(expected.evaluations[-1].log_loss)
    assert any("not all integers" in note for note in model.notes) == (kind == "sampling")


def test_fractional_weights_of_proportions_are_frequencies(table):
    table = table.with_columns(y=pl.col("site") / 25, w=pl.col("w") + 0.5)
    assert ogive.fit(table, **BASE_OPTIONS).uncertainty.kind == "model"


def test_scale_of_fractional_weights_of_counts_has_no_effect(table):
    options = BASE_OPTIONS | {"target": "site", "trials": 25}
    expected = ogive.fit(table, **options, weight_kind="sampling")
    for scale in (0.3, 1000.5):
        model = ogive.fit(table.with_columns(pl.col("w") * scale), **options)
        assert_allclose(model.uncertainty.se, expected.uncertainty.se)


def test_frequency_kind_is_accepted_without_weights(table):
    assert ogive.fit(table, target="y", features="a", weight_kind="frequency").uncertainty.kind == "model"


@pytest.mark.parametrize("baseline", ["ash", "elm", "oak"])
def test_class_weights_equal_sampling_weights_for_any_baseline(table, baseline):
    options = {"target": "three", "features": ["a"], "baseline": {"three": baseline}}
    weighted = table.with_columns(w=pl.col("three").replace_strict({"ash": 10, "elm": 3, "oak": 1}))
    actual = ogive.fit(table, **options, class_weight={"ash": 10, "elm": 3})
    expected = ogive.fit(weighted, **options, weights="w", weight_kind="sampling")
    assert_allclose(actual.coefficients()["coef", "se"], expected.coefficients()["coef", "se"], rtol=1e-6)


def test_event_count_excludes_class_weights(table):
    model = ogive.fit(table, **BASE_OPTIONS, class_weight="balanced")
    assert model.estimation.event_count == (table["w"] * table["y"]).sum()
