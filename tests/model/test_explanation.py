import json
import math

import numpy as np
import polars as pl
import pytest

import ogive
from ogive.errors import OgiveWarning


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x, group = rng.normal(5, 2, 300), rng.choice(["a", "b", "c"], 300)
    latent = x + (group == "b") + rng.logistic(size=300)
    columns = {
        "x": x,
        "z": rng.normal(size=300),
        "group": group,
        "y": latent > 5,
        "grade": np.digitize(latent, [4, 6]),
    }
    return pl.DataFrame(columns)


def get_contributions(explanation):
    return {term.term: term.contribution for term in explanation.terms}


@pytest.mark.parametrize(
    "options",
    [
        {"target": "y", "features": ["x", "z", "group"]},
        {"target": "y", "features": ["x", "group"], "offset": "z"},
        {"formula": "y ~ poly(x, 2) + z * group"},
        {"target": "grade", "features": ["x", "z", "group"]},
        {"target": "grade", "features": ["x", "z", "group"], "penalty": "lasso", "C": 0.1},
    ],
)
def test_contributions_sum_to_log_odds(table, options):
    model = ogive.fit(table, **options)
    for row in (1, 2, 300):
        actual = model.explain(table, row=row, top=2)
        p = dict(zip(model.classes, model.predict_proba(table)[row - 1]))
        total = actual.average + sum(get_contributions(actual).values()) + actual.other_terms
        assert total == pytest.approx(math.log(p[actual.towards] / p[actual.against]))
        assert (actual.prediction, actual.probability) == (
            model.predict(table)[row - 1],
            pytest.approx(p[actual.towards]),
        )
        json.dumps(actual.to_dict(), allow_nan=False)


def test_contributions_depend_on_neither_units_nor_baseline(table):
    model = ogive.fit(table, target="y", features=["x", "group"])
    coef = dict(model.coefficients().select("term", "coef").rows())
    actual = get_contributions(model.explain(table, row=7))
    assert actual["x"] == pytest.approx(coef["x"] * (table["x"][6] - table["x"].mean()))
    rescaled = table.with_columns(pl.col("x") * 1000 + 1e6)
    other = ogive.fit(rescaled, target="y", features=["x", "group"], baseline={"group": "c"})
    assert get_contributions(other.explain(rescaled, row=7)) == pytest.approx(actual)


def test_unseen_level_contributes_zero(table):
    model = ogive.fit(table, target="y", features=["x", "group"])
    with pytest.warns(OgiveWarning, match="not seen in training"):
        actual = model.explain(table.with_columns(group=pl.lit("new")))
    assert get_contributions(actual)["group"] == pytest.approx(0, abs=1e-12)


def test_predictive_word_is_listed_first():
    rng = np.random.default_rng(0)
    filler = ["the", "a", "film", "was", "very", "quite", "plot", "and"]
    texts = [" ".join(rng.permutation([word, *rng.choice(filler, 5)])) for word in ["dull", "superb"] * 100]
    model = ogive.fit(pl.DataFrame({"t": texts, "y": [0, 1] * 100}), target="y", text=["t"], C=10)
    actual = model.explain(pl.DataFrame({"t": ["the plot was dull"]}))
    assert "dull" in actual.terms[0].term and actual.terms[0].contribution < 0
    assert not any("superb" in name for name in get_contributions(actual))
