"""Bounds on separated classes: the estimate exists if a bound limits the diverging coefficient."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import ogive
from ogive.errors import SeparationError
from ogive.estimators.exact import SeparationWarning


@pytest.fixture
def separated_table(table):
    return table.select("a", "y", separator=pl.col("y") + pl.col("site") / 100, duplicate=2 * pl.col("a"))


@pytest.mark.parametrize("penalty", ["auto", "none"])
def test_active_bound_equals_offset(separated_table, penalty):
    model = ogive.fit(separated_table, target="y", upper={"separator": 2}, penalty=penalty)
    fixed = ogive.fit(
        separated_table.select("a", "y", shift=2 * pl.col("separator")), target="y", offset="shift"
    )
    assert (model.estimation.penalty, model.estimation.aliased) == ("none", ["duplicate"])
    assert_allclose(model.coef[:, 0], [fixed.coef[0, 0], 2, fixed.coef[1, 0]], atol=1e-7)
    assert model.estimation.log_likelihood == pytest.approx(fixed.estimation.log_likelihood)


def test_inactive_bound_leaves_separation(separated_table):
    with pytest.raises(SeparationError, match="separated by separator"):
        ogive.fit(
            separated_table,
            target="y",
            lower={"separator": 0},
            upper={"a": -50},
            exclude="duplicate",
            penalty="none",
        )
    assert "by separator" in ogive.fit(separated_table, target="y", lower={"separator": 0}).estimation.reason


def test_estimator_warns_only_of_unbounded_direction(separated_table):
    X, y = separated_table["a", "separator"], separated_table["y"]
    assert ogive.LogisticRegression(C=np.inf, upper_bounds=2).fit(X, y).coef_[0, 1] == 2
    with pytest.warns(SeparationWarning, match="by separator"):
        ogive.LogisticRegression(C=np.inf, lower_bounds=0).fit(X, y)
