"""Time `predict_row` against a scikit-learn pipeline, and reason codes against plain predictions.

    OGIVE_DATA=DIRECTORY python benchmarks/serving.py [rows] [reasons]

DIRECTORY/files holds UCI_Credit_Card.csv.gz, adult.data.gz and Telco-Customer-Churn.csv.gz.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from nonlinear import read_tables
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from timing import best_time, duration, print_header, print_row

import ogive

SAMPLE_SIZE = 200
BATCH_ROW_COUNT = 500_000


def time_each_row(predict, rows):
    """Return the mean time of one call, in the fastest pass over `rows`."""
    return best_time(lambda: [predict(row) for row in rows], budget=0.3)[0] / len(rows)


def benchmark_rows(tables):
    print_header("Table", "Model", "predict_row", "DictVectorizer pipeline", "Speed-up")
    for name, table in tables.items():
        complete = table.dropna().head(5000)
        rows = complete.drop(columns="y").to_dict("records")
        pipeline = make_pipeline(DictVectorizer(), LogisticRegression()).fit(rows, complete["y"])
        rows = rows[:SAMPLE_SIZE]
        peer_time = time_each_row(lambda row, pipeline=pipeline: pipeline.predict_proba([row]), rows)
        for label, options in {
            "linear": {},
            "bins": {"bins": "auto"},
            "splines": {"splines": "auto"},
        }.items():
            model = ogive.fit(complete, target="y", **options)
            actual = [list(model.predict_row(row).values()) for row in rows]
            np.testing.assert_allclose(actual, model.predict_proba(rows), atol=1e-12)
            own_time = time_each_row(model.predict_row, rows)
            print_row(name, label, duration(own_time), duration(peer_time), f"{peer_time / own_time:.0f}x")


def benchmark_reasons(tables, directory):
    print_header("Table", "Call", "Without reasons", "With 3 reasons", "Ratio")
    for name, table in tables.items():
        model, rows = ogive.fit(table, target="y"), pl.from_pandas(table).cast({pl.Categorical: pl.String})
        rows = rows.sample(BATCH_ROW_COUNT, with_replacement=True, seed=0)
        model.save(directory / "model.json")
        rows.write_csv(directory / "rows.csv")
        command = [sys.executable, "-m", "ogive", "predict", "model.json", "rows.csv", "--out", "scores.csv"]
        run_command = partial(subprocess.run, cwd=directory, check=True, capture_output=True)
        calls = {
            "`ogive predict`": (
                partial(run_command, command),
                partial(run_command, [*command, "--reasons=3"]),
            ),
            "`predictions`": (partial(model.predictions, rows), partial(model.predictions, rows, reasons=3)),
            "`predict`, `compute_contributions`": (
                partial(model.predict, rows),
                partial(model.compute_contributions, rows),
            ),
        }
        for label, pair in calls.items():
            plain_time, reasons_time = (best_time(call, budget=0.3)[0] for call in pair)
            print_row(
                name, label, duration(plain_time), duration(reasons_time), f"{reasons_time / plain_time:.1f}"
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    public_tables, parts = (
        read_tables(Path(os.environ["OGIVE_DATA"], "files")),
        sys.argv[1:] or ["rows", "reasons"],
    )
    if "rows" in parts:
        benchmark_rows(public_tables)
    if "reasons" in parts:
        with tempfile.TemporaryDirectory() as temporary_directory:
            benchmark_reasons(public_tables, Path(temporary_directory))
