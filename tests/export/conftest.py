"""Real engines that score a polars frame with an exported model, and generated tables to score."""

import os
import sqlite3
import warnings
from contextlib import closing

import duckdb
import numpy as np
import onnx
import onnxruntime
import polars as pl
import psycopg
import pytest

from ogive.errors import InputError, OgiveWarning

POSTGRES_TYPES = {
    pl.Float64: "double precision",
    pl.Int64: "bigint",
    pl.Boolean: "boolean",
    pl.Date: "date",
    pl.Datetime("us"): "timestamp",
    pl.Datetime("us", "Asia/Tokyo"): "timestamptz",
    pl.String: "text",
    pl.Null: "text",
}


@pytest.fixture(autouse=True)
def ignore_scoring_warnings():
    with warnings.catch_warnings(action="ignore", category=OgiveWarning):
        yield


def quote_identifier(name):
    return '"' + name.replace('"', '""') + '"'


def fetch_result(cursor):
    return [column[0] for column in cursor.description], cursor.fetchall()


def run_duckdb(query, frame, table):
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("SET TimeZone = 'America/Lima'")
        connection.register(table, frame)
        return fetch_result(connection.execute(query))


def run_sqlite(query, frame, table):
    rows = frame.with_columns(pl.selectors.temporal().cast(pl.String)).rows()
    with closing(sqlite3.connect(":memory:")) as connection:
        table = quote_identifier(table)
        connection.execute(f"CREATE TABLE {table} ({', '.join(map(quote_identifier, frame.columns))})")
        connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * frame.width)})", rows)
        return fetch_result(connection.execute(query))


def run_postgres(query, frame, table):
    if not (address := os.environ.get("OGIVE_POSTGRES")):
        pytest.skip("OGIVE_POSTGRES is not set; .ci/with-postgres starts a server")
    columns = [f"{quote_identifier(name)} {POSTGRES_TYPES[dtype]}" for name, dtype in frame.schema.items()]
    with psycopg.connect(address) as connection, connection.cursor() as cursor:
        cursor.execute("SET TIME ZONE 'America/Lima'")
        cursor.execute(f"CREATE TEMPORARY TABLE {quote_identifier(table)} ({', '.join(columns)})")
        with cursor.copy(f"COPY {quote_identifier(table)} FROM STDIN") as copy:
            for row in frame.iter_rows():
                copy.write_row(row)
        return fetch_result(cursor.execute(query))


DATABASES = {"duckdb": run_duckdb, "sqlite": run_sqlite, "postgres": run_postgres}


def score_in_database(dialect, model, frame):
    _, rows = DATABASES[dialect](model.to_sql("data", dialect), frame, "data")
    return np.array([row[1:] for row in rows], dtype=float)


def score_in_onnxruntime(model, frame):
    graph, inputs = model.to_onnx(), {}
    onnx.checker.check_model(graph, full_check=True)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    for declared in session.get_inputs():
        column = frame[declared.name]
        if declared.type == "tensor(string)":
            inputs[declared.name] = np.array(column.cast(pl.String).fill_null("").to_list(), object)
        elif column.dtype.is_temporal():
            inputs[declared.name] = column.dt.epoch("us").to_numpy() / 86_400e6
        else:
            numbers = column.str.strip_chars() if column.dtype == pl.String else column
            inputs[declared.name] = numbers.cast(pl.Float64, strict=False).to_numpy()
    return session.run(["probabilities"], inputs)[0]


def score_row(model, row):
    try:
        return list(model.predict_row(row).values())
    except InputError:
        return [np.nan] * len(model.classes)


@pytest.fixture(params=list(DATABASES))
def database(request):
    """A dialect, and a function that runs a query on a frame with a table name and returns (names, rows)."""
    return request.param, DATABASES[request.param]


@pytest.fixture(params=[*DATABASES, "onnx", "row"])
def assert_same_probabilities(request):
    """Assert that an engine's probabilities are those of `predict_proba`, and missing in `invalid_rows`."""

    def assert_same_probabilities(model, frame, invalid_rows=()):
        if request.param == "onnx":
            actual = score_in_onnxruntime(model, frame)
        elif request.param == "row":
            actual = np.array([score_row(model, row) for row in frame.iter_rows(named=True)])
        else:
            actual = score_in_database(request.param, model, frame)
        is_valid = ~np.isin(np.arange(len(frame)), invalid_rows)
        expected = np.full((len(frame), len(model.classes)), np.nan)
        expected[is_valid] = model.predict_proba(frame.filter(is_valid))
        column_count = 1 if request.param in DATABASES and len(model.classes) == 2 else len(model.classes)
        np.testing.assert_allclose(actual, expected[:, -column_count:], rtol=1e-9, atol=1e-200)

    return assert_same_probabilities


@pytest.fixture(scope="session")
def training_table():
    """A column of each kind, and targets with two, three and four classes."""
    rng, n = np.random.default_rng(0), 600
    age, income = rng.integers(18, 80, n), np.round(rng.lognormal(3, 1, n), 2)
    plan = rng.choice(
        ["basic", "pro plus", "Équipe", "o'neil \\ co", "rare"], n, p=[0.4, 0.3, 0.15, 0.14, 0.01]
    )
    balance, is_member = rng.normal(0, 900, n), rng.random(n) < 0.4
    latent = np.sin(age / 8) + np.log(income) - 3 + (plan == "basic") - is_member + rng.logistic(size=n)
    return pl.DataFrame(
        {
            "age": age,
            "income": income,
            "balance": pl.Series(balance).scatter(np.flatnonzero(rng.random(n) < 0.1), None),
            "plan": plan,
            "region": pl.Series(rng.choice(["north", "south"], n)).scatter(np.arange(0, n, 9), None),
            "rank": rng.choice([1, 2, 7], n),
            "is_member": is_member,
            "has_loan": rng.integers(0, 2, n),
            "joined": np.datetime64("2023-01-01") + rng.integers(0, 700, n),
            "exposure": rng.uniform(0.5, 2, n),
            "y": np.where(latent > 0, "yes", "no"),
            "tier": np.array(["bronze", "it's gold", "silver"])[np.digitize(latent, [-1, 1])],
            "grade": np.digitize(latent, [-1, 0, 2]),
        }
    )


@pytest.fixture(scope="session")
def awkward_table(training_table):
    """Training rows, each with one or two values that are missing, unseen, misspelled, extreme or a break."""
    replacements = {
        "age": [None, 18, 30, 65, 79, 1, 130, 5000],
        "income": [None, float("nan"), 1e-9, 1.0, 10.0, 1000.0, 1e7],
        "balance": [None, float("nan"), 0.0, -1e6, 1e-30],
        "plan": [
            None,
            "",
            "NA",
            "unseen",
            " BASIC ",
            "Pro \t Plus.",
            "'basic'",
            "éQUIPE",
            "O’NEIL \\ CO",
            "%",
        ],
        "region": [None, "n/a", " Null", "?", "east", "\xa0North\u200b"],
        "rank": [None, 3, 7],
        "is_member": [None],
        "has_loan": [None, 2],
        "joined": [None, np.datetime64("1969-07-20").item()],
    }
    changes = [{name: value} for name, values in replacements.items() for value in values]
    changes += [{"plan": "unseen", "region": "east"}, dict.fromkeys(replacements), *[{}] * 20]
    rows = [row | change for row, change in zip(training_table.iter_rows(named=True), changes)]
    return pl.DataFrame(rows, schema=training_table.schema)
