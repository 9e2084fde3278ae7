"""Column names and categorical columns of pandas, polars and Arrow frames."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from ogive import LogisticRegression, LogisticRegressionCV, LogisticRegressionSGD
from ogive.errors import InputError, OgiveWarning

rng = np.random.default_rng(0)
LEVELS = ["low", "unused", "medium", "high"]
codes = rng.choice([0, 2, 3, -1], 200)
FRAME = pd.DataFrame(
    {
        "dose": pd.Categorical.from_codes(codes, LEVELS, ordered=True),
        "a": rng.normal(size=200),
        "b": rng.normal(size=200),
    }
)
y = FRAME["a"] + codes / 2 + rng.logistic(size=200) > 0


def convert_to_polars(frame):
    return pl.from_pandas(frame).with_columns(
        pl.col(pl.Categorical, pl.Enum).cast(pl.String).cast(pl.Enum(LEVELS))
    )


def convert_to_chunked_table(frame):
    return pa.Table.from_batches(pa.table(frame).to_batches(70))


CONVERTERS = [pd.DataFrame, convert_to_polars, convert_to_chunked_table, pa.record_batch]


@pytest.mark.parametrize("convert", CONVERTERS)
@pytest.mark.parametrize("columns", [["a", "b"], ["dose", "a", "b"]])
@pytest.mark.parametrize(
    "estimator", [LogisticRegression(), LogisticRegressionCV(Cs=2), LogisticRegressionSGD(epochs=9)], ids=type
)
@pytest.mark.filterwarnings("error")
def test_column_names_are_checked(estimator, columns, convert):
    frame = FRAME[columns]
    expected = estimator.fit(frame, y).predict_proba(convert(frame))
    assert_allclose(estimator.fit(convert(frame), y).predict_proba(convert(frame)), expected, atol=1e-9)
    assert list(estimator.feature_names_in_) == columns
    for invalid, message in [(frame[columns[::-1]], "order"), (frame.rename(columns={"a": "c"}), "unseen")]:
        for method in (estimator.predict, estimator.predict_proba, estimator.decision_function):
            with pytest.raises(InputError, match=message):
                method(convert(invalid))
        with pytest.raises(InputError, match=message):
            estimator.score(convert(invalid), y)


@pytest.mark.parametrize("convert", CONVERTERS)
def test_declared_order_sets_reference_level(convert):
    model = LogisticRegression(C=np.inf).fit(convert(FRAME), y)
    assert list(model.terms_) == ["a", "b", "dose[medium]", "dose[high]", "dose[missing]"]
    one_hot = np.column_stack([FRAME[["a", "b"]], codes[:, None] == [2, 3, -1]])
    assert_allclose(model.coef_, LogisticRegression(C=np.inf).fit(one_hot, y).coef_, atol=1e-8)
    assert list(LogisticRegression().fit(convert(FRAME[["dose"]]), y).terms_)[:2] == [
        "dose[low]",
        "dose[medium]",
    ]


def test_undeclared_order_is_sorted():
    labels = ["b", "c", "a", "b"] * 50
    for frame in (
        pl.DataFrame({"g": pl.Series(labels, dtype=pl.Categorical)}),
        pa.table({"g": pa.array(labels).dictionary_encode()}),
    ):
        assert list(LogisticRegression().fit(frame, y).terms_) == ["g[a]", "g[b]", "g[c]"]


@pytest.mark.parametrize("convert", [pl.DataFrame, pa.table])
def test_levels_are_matched_by_value(convert):
    model = LogisticRegression().fit(FRAME[["dose"]], y)
    effects = model.coef_[0] + model.intercept_
    assert_allclose(model.decision_function(convert({"dose": ["high", None, "low"]})), effects[[2, 3, 0]])
    assert_allclose(model.decision_function(convert({"dose": [None]})), effects[[3]])
    with pytest.warns(OgiveWarning, match="not seen in training in 1 rows"):
        unseen = model.decision_function(convert({"dose": ["other"]}))
    assert unseen == pytest.approx(model.decision_function(FRAME[["dose"]]).mean())
