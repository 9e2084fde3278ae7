import datetime
import decimal
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import ogive
from ogive.errors import InputError


@pytest.fixture(scope="module")
def model(training_table):
    return ogive.fit(
        training_table,
        formula="tier ~ plan * is_member + log(income) + has_loan + joined + I(region == 'north')",
    )


def record_outcome(function, row):
    """Return the probabilities and the warnings of a call, or its error."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = function(row)
        except InputError as error:
            return [], str(error)
    values = list(result.values()) if isinstance(result, dict) else result[0].tolist()
    return values, sorted(str(warning.message) for warning in caught)


def assert_same_outcome(model, row):
    values, messages = record_outcome(model.predict_row, row)
    expected_values, expected_messages = record_outcome(model.predict_proba, row)
    assert (values, messages) == (pytest.approx(expected_values, rel=1e-12), expected_messages)


def test_warnings_equal_those_of_predict_proba(model, awkward_table):
    for row in awkward_table.iter_rows(named=True):
        assert_same_outcome(model, row)


@pytest.mark.parametrize(
    "column, values",
    [
        (
            "income",
            [
                "12.5",
                "1.234",
                "1,234.50",
                "$5",
                "NA",
                "abc",
                0,
                np.inf,
                np.float32(0.1),
                decimal.Decimal("2.5"),
                pd.NA,
            ],
        ),
        ("has_loan", [True, np.False_, "yes", "1", np.int8(1)]),
        ("is_member", [1, 0.0, "TRUE", np.True_, "maybe"]),
        ("plan", [np.str_("basic"), float("nan"), 3, pd.NA, "rare"]),
        ("joined", ["2023-06-01", "2023-06-01T12:30:00", "1 June 2023", "2023-02-30", 20230601]),
        ("joined", [datetime.datetime(2023, 6, 1, 6), datetime.datetime(2023, 6, 1, tzinfo=datetime.UTC)]),
    ],
)
def test_every_type_of_value_is_read_as_by_predict_proba(model, training_table, column, values):
    for value in values:
        assert_same_outcome(model, training_table.row(0, named=True) | {column: value})


def test_empty_cell_is_reported(training_table):
    table = training_table.filter((training_table["plan"] != "basic") | training_table["is_member"])
    model = ogive.fit(table, formula="y ~ plan * is_member")
    assert "not estimable" in record_outcome(model.predict_row, {"plan": "basic", "is_member": False})[1][0]


def test_plain_rows_need_no_table(model, training_table, monkeypatch):
    monkeypatch.delattr(type(model.encoder), "open_table")
    row = training_table.row(1, named=True) | {"plan": "unseen", "income": "12.5", "has_loan": None}
    assert list(model.predict_row(row)) == model.classes


def test_column_names_are_matched_as_in_a_table(model, training_table):
    row = training_table.row(0, named=True)
    assert_same_outcome(model, {name.upper(): value for name, value in row.items()})
    with pytest.raises(InputError, match="no column 'plan'"):
        model.predict_row({name: value for name, value in row.items() if name != "plan"})
    with pytest.raises(InputError, match="row must map column names to values"):
        model.predict_row([row])


def test_text_model_is_scored(customers):
    assert_same_outcome(ogive.fit(customers, target="y", text=["remark"], C=1), customers.row(0, named=True))


@pytest.mark.parametrize("grouping", ["fixed_effects", "random_intercepts"])
def test_group_intercepts_are_included(training_table, grouping):
    model = ogive.fit(training_table, target="y", features=["income"], **{grouping: ["plan"]})
    for plan in ("basic", "unseen"):
        assert_same_outcome(model, {"income": 20.0, "plan": plan})


def test_model_with_strata_is_refused(training_table):
    with pytest.raises(InputError, match="A model with strata"):
        ogive.fit(training_table, target="y", features=["income"], strata="age").predict_row(
            {"income": 1, "age": 30}
        )


def test_threads_share_one_model(training_table):
    model = ogive.fit(training_table, target="y", features=["plan", "rank", "income"], categorical=["rank"])
    with ThreadPoolExecutor(8) as executor:
        results = list(executor.map(model.predict_row, training_table.to_dicts() * 5))
    expected = np.tile(model.predict_proba(training_table), (5, 1))
    np.testing.assert_allclose([list(result.values()) for result in results], expected, rtol=1e-12)


def test_model_can_be_pickled_after_a_call(model, training_table):
    row = training_table.row(1, named=True)
    expected = model.predict_row(row)
    assert pickle.loads(pickle.dumps(model)).predict_row(row) == expected
