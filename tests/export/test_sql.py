import sqlite3

import numpy as np
import polars as pl
import pytest
import sqlglot

import ogive
from ogive.errors import InputError

DIALECTS = ["duckdb", "sqlite", "postgres", "bigquery", "snowflake", "spark"]
QUOTED_NAME = 'a "b" `c`; -- d\\'
QUOTED_LABELS = ["x'); DROP TABLE data; --", "back\\slash\\", "$1 ? :x %s {y} /* z"]


@pytest.fixture(scope="module")
def quoted_table():
    rng = np.random.default_rng(0)
    columns = {
        QUOTED_NAME: rng.choice(QUOTED_LABELS, 90),
        "select": rng.normal(size=90),
        "level_2": np.arange(90) % 7,
    }
    return pl.DataFrame(columns | {"y": rng.choice(QUOTED_LABELS, 90)})


@pytest.fixture(scope="module")
def formula_model(training_table):
    formula = (
        "tier ~ plan * ns(age, 2) + factor(rank) + has_loan + log10(income) + joined + I(region == 'north')"
    )
    return ogive.fit(training_table, formula=formula, C=1)


@pytest.mark.parametrize("target", ["y", "tier", "grade", "is_member", "age > 40"])
def test_query_selects_columns_of_predictions(database, training_table, target):
    dialect, run_query = database
    model = ogive.fit(training_table, target=target, features=["income", "plan"])
    model = model.with_threshold(0.4) if len(model.classes) == 2 else model
    rows, keep = training_table.head(50), ["rank", "plan"]
    names, actual = run_query(model.to_sql("my rows", dialect, keep=keep), rows, "my rows")
    expected = model.predictions(rows, keep=keep)
    assert names == expected.columns
    assert [row[:3] for row in actual] == expected[:, :3].rows()


def test_quotes_in_names_and_labels_stay_text(database, quoted_table):
    dialect, run_query = database
    model = ogive.fit(quoted_table, target="y")
    names, rows = run_query(model.to_sql(QUOTED_NAME, dialect, keep=QUOTED_NAME), quoted_table, QUOTED_NAME)
    expected = model.predictions(quoted_table, keep=QUOTED_NAME)
    assert names == expected.columns
    assert [row[:2] for row in rows] == expected[:, :2].rows()
    np.testing.assert_allclose([row[2:] for row in rows], expected[:, 2:], rtol=1e-9)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_query_parses_as_one_statement_with_its_names_intact(quoted_table, dialect):
    query = ogive.fit(quoted_table, target="y").to_sql(["sales", QUOTED_NAME], dialect)
    (statement,) = sqlglot.parse(query, read=dialect)
    assert set(QUOTED_LABELS) <= {literal.name for literal in statement.find_all(sqlglot.exp.Literal)}
    assert QUOTED_NAME in {column.name for column in statement.find_all(sqlglot.exp.Column)}
    assert ("sales", QUOTED_NAME) in {
        (table.db, table.name) for table in statement.find_all(sqlglot.exp.Table)
    }


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake", "spark"])
@pytest.mark.parametrize("database", ["duckdb"], indirect=True)
def test_query_of_cloud_dialect_is_right_after_translation(database, formula_model, awkward_table, dialect):
    (query,) = sqlglot.transpile(formula_model.to_sql("data", dialect), read=dialect, write="duckdb")
    session = "SET TimeZone = 'UTC'; CREATE MACRO current_timezone() AS 'UTC'"
    _, rows = database[1](f"{session}; {query}", awkward_table, "data")
    np.testing.assert_allclose(
        [row[1:] for row in rows], formula_model.predict_proba(awkward_table), rtol=1e-9
    )


def test_bigquery_names_have_no_brackets(formula_model):
    names = sqlglot.parse_one(formula_model.to_sql(dialect="bigquery"), read="bigquery").named_selects
    assert names == ["prediction", "probability_bronze", "probability_it_s_gold", "probability_silver"]


def test_columns_imported_as_text_are_parsed(database, training_table):
    dialect, run_query = database
    model = ogive.fit(training_table, target="y", features=["income", "has_loan", "joined"])
    rows = pl.DataFrame(
        {
            "income": ["12.5", " 7 ", "1e2", "NA", " ", "?"],
            "has_loan": ["1", "0.0", "Yes", "false", "", None],
            "joined": ["2023-05-01", "2024-01-31", "2024-02-29", "", "NA", None],
        }
    )
    _, actual = run_query(model.to_sql("data", dialect), rows, "data")
    np.testing.assert_allclose([row[1] for row in actual], model.predict_proba(rows)[:, 1], rtol=1e-9)


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_sqlite_never_reads_a_word_or_an_absent_column_as_a_value(database, training_table):
    query = ogive.fit(training_table, target="y", features=["income", "plan"]).to_sql("data", "sqlite")
    rows = pl.DataFrame({"income": ["12 apples", "$5"], "plan": ["basic"] * 2})
    assert database[1](query, rows, "data")[1] == [(None, None)] * 2
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        database[1](query, rows.drop("plan"), "data")


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_sqlite_never_reads_a_number_as_a_date(database, training_table):
    query = ogive.fit(training_table, target="y", features=["joined"]).to_sql("data", "sqlite")
    assert database[1](query, pl.DataFrame({"joined": [45292]}), "data")[1] == [(None, None)]


def test_model_past_the_limits_is_refused():
    rng = np.random.default_rng(0)
    model = ogive.fit(
        pl.DataFrame({"x": rng.normal(size=5010), "y": np.arange(5010) % 501}), target="y", family="ordinal"
    )
    with pytest.raises(InputError, match="501 classes, and the limits are 250,000 and 500"):
        model.to_sql()
    with pytest.raises(InputError, match="501 classes cannot be exported"):
        model.to_onnx()
    assert list(model.predict_row({"x": 1.0}).values()) == pytest.approx(model.predict_proba({"x": 1.0})[0])


def test_wide_model_with_many_classes_is_within_limits_of_database(database):
    dialect, run_query = database
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.normal(size=(240, 60))).with_columns(y=np.arange(240) % 60)
    for features in (table.columns[:2], table.columns[:-1]):
        model = ogive.fit(table, target="y" if len(features) == 2 else "y > 30", features=features, C=1)
        _, rows = run_query(model.to_sql("data", dialect), table.head(5), "data")
        np.testing.assert_allclose(
            [row[-1] for row in rows], model.predict_proba(table.head(5))[:, -1], rtol=1e-9
        )


@pytest.mark.parametrize(
    "options, message",
    [
        ({"dialect": "postgress"}, "did you mean 'postgres'"),
        ({"table": ""}, "table must be a name"),
        ({"table": "a..b"}, "table must be a name"),
        ({"keep": ["prediction"]}, "two columns named 'prediction'"),
    ],
)
def test_invalid_option_is_rejected(formula_model, options, message):
    with pytest.raises(InputError, match=message):
        formula_model.to_sql(**options)
