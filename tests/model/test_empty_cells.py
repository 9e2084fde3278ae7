"""A row in an interaction cell that training lacked has no prediction, unless a penalty determines it."""

import numpy as np
import polars as pl
import pytest

import ogive
from ogive.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::ogive.OgiveWarning")

CELLS = [("north", "a"), ("north", "b"), ("south", "a"), ("south", "b"), ("west", "a")]
TRAINING = pl.DataFrame(
    [(*cell, "yes" if i < 4 + rank else "no") for rank, cell in enumerate(CELLS) for i in range(12)],
    ["site", "arm", "y"],
    orient="row",
)
ROWS = pl.DataFrame({"site": ["north", "west", "west"], "arm": ["b", "b", "a"], "y": ["no", "no", "yes"]})


@pytest.fixture(scope="module", params=["north", "west"])
def model(request):
    return ogive.fit(TRAINING, formula="y ~ site * arm", baseline={"site": request.param})


def test_probability_is_nan_under_any_reference_level(model):
    with pytest.warns(ogive.OgiveWarning, match="not estimable"):
        probability, low, high = model.predict_proba(ROWS, intervals=True)
    np.testing.assert_allclose(probability[:, 1], [5 / 12, np.nan, 8 / 12])
    assert np.isnan([low[1], high[1]]).all() and np.isfinite([low[::2], high[::2]]).all()
    assert np.isnan(list(model.predict_row(ROWS.row(1, named=True)).values())).all()
    assert model.predict(ROWS).tolist() == ["no", None, "yes"]


def test_tables_keep_the_row_with_nulls(model):
    table = model.predictions(ROWS, keep=["site"], intervals=True, reasons=1, contributions=True)
    assert table.row(1) == ("west", *[None] * (table.width - 1))
    assert table["prediction"].to_list() == ["no", None, "yes"]
    assert set(model.compute_contributions(ROWS).row(1)) == {None}
    assert np.isnan(model.compute_scores(ROWS)).tolist() == [False, True, False]
    with pytest.raises(InputError, match="Row 2 cannot be explained.*not estimable"):
        model.explain(ROWS, 2)


def test_evaluation_and_drift_count_the_row_as_unscored(model):
    evaluation = model.evaluate(ROWS)
    assert evaluation.log_loss == pytest.approx(-np.log([7 / 12, 8 / 12]).mean())
    assert evaluation.rows == 2 and "1 of 3 rows" in evaluation.notes[-1]
    assert model.compute_drift(ROWS[[1] * 200]).row(0, named=True)["bin"] == "missing"


def test_cross_validation_skips_a_row_that_is_alone_in_its_cell():
    table = pl.concat([TRAINING, ROWS[1]])
    first, second = (
        ogive.fit(table, formula="y ~ site * arm", baseline={"site": site}, validate=3).evaluations[-1]
        for site in ("north", "west")
    )
    assert first.rows == len(TRAINING) and first.log_loss == pytest.approx(second.log_loss)


def test_penalty_determines_the_cell():
    model = ogive.fit(TRAINING, formula="y ~ site * arm", C=1)
    coef = dict(model.coefficients()["term", "coef"].rows())
    log_odds = coef["intercept"] + coef["site[west]"] + coef["arm[b]"]
    assert model.predict_proba(ROWS)[1, 1] == pytest.approx(1 / (1 + np.exp(-log_odds)))
    assert "No row has 'site[west]:arm[b]', so the penalty determines the probability there." in model.notes
