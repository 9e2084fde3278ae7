"""A column whose name polars would expand as a selector behaves like any other, in every role."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import ogive

PLAIN_NAME = "plain"
SCORING = ["predict m.json t.csv --keep @ --contributions", "evaluate m.json t.csv --json"]
INFERENCE = [f"{command} m.json t.csv --json" for command in ("drift", "explain", "diagnose", "odds-ratios")]
COMMANDS = {
    "number": ["--features @,label", *INFERENCE, "margins m.json t.csv --at @=1 --json"],
    "label": ["--features @,number --baseline @=b", *INFERENCE, "effects m.json t.csv --by @ --json"],
    "target": ["--features number"],
    "count": ["--features number --weights @"],
    "group": ["--features number --fixed-effects @", "groups m.json --json"],
    "day": ["--features @ --validate 2 --validate-by @"],
    "price": ["--features @,number --bins auto", "scorecard m.json t.csv --keep @"],
    "text": ["--features @ --text @ --C 1"],
}


def generate_table(row_count=120):
    rng = np.random.default_rng(0)
    number = rng.normal(size=row_count)
    columns = {
        "target": np.where(number + rng.logistic(size=row_count) > 0, "yes", "no"),
        "number": number,
        "label": rng.choice(["a", "b", "=c"], row_count),
        "count": rng.integers(1, 4, row_count),
        "group": rng.integers(6, size=row_count),
        "day": np.datetime64("2024-01-01") + rng.integers(300, size=row_count),
        "price": [f"${value:,.2f}" for value in 900 * np.exp(number)],
        "text": [" ".join(rng.choice(["good", "bad", "very"], 5)) for _ in number],
    }
    return pl.DataFrame(columns)


@pytest.mark.parametrize("role", COMMANDS)
def test_selector_name_gives_the_results_of_a_plain_name(role, run):
    def collect_outputs(name):
        table = generate_table()
        header = ",".join(name if column == role else column for column in table.columns)
        Path("t.csv").write_text(f"{header}\n{table.write_csv(include_header=False)}")
        options, *commands = COMMANDS[role]
        fit = f"fit t.csv --target {'@' if role == 'target' else 'target'} {options} --out m.json --json"
        for line in (fit, *SCORING, *commands):
            result = run(line.replace("@", name))
            assert result.status == 0, (line, result.err)
            text = result.out
            if "--json" in line:  # Notes quote a name in a way that depends on its characters.
                text = json.dumps({**result.json, "notes": None})
            yield text.replace(f"'{name}'", name).replace(name, PLAIN_NAME)

    expected = list(collect_outputs(PLAIN_NAME))
    for name in ("*", "^x.*$"):
        assert list(collect_outputs(name)) == expected


def test_query_reads_a_column_named_as_a_regular_expression():
    table = generate_table()["number", "target"].rename({"number": "^x.*$"})
    model = ogive.fit(table, target="target")
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute('CREATE TABLE data AS SELECT 0.5 AS "^x.*$"')
        ((_, probability),) = connection.execute(model.to_sql(dialect="sqlite"))
    assert probability == pytest.approx(model.predict_row({"^x.*$": 0.5})["yes"])
