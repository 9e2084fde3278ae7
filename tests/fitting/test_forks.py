"""A child forked after polars has started its threads returns or raises, and never deadlocks."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import ogive
from ogive.errors import OgiveError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists threads by name")

rng = np.random.default_rng(0)
rows = pl.DataFrame(
    {
        "x": rng.normal(size=600),
        "colour": rng.choice(["red", "green", "blue"], 600),
        "remark": [" ".join(rng.choice(["very", "good", "bad", "food"], 3)) for _ in range(600)],
        "y": rng.integers(2, size=600),
    }
)


@pytest.fixture
def path(tmp_path):
    rows.write_csv(tmp_path / "rows.csv")
    return tmp_path / "rows.csv"


def test_work_that_needs_polars_threads_is_rejected(forked, path):
    numbers, levels = (ogive.fit(rows, target="y", features=[name]) for name in ("x", "colour"))
    words = ogive.fit(rows, target="y", features=["x"], text=["remark"], C=1)
    for call in (
        lambda: ogive.fit(rows, target="y"),
        lambda: numbers.predict_proba(path),
        lambda: levels.predict_proba(rows),
        lambda: words.predict_proba(rows),
    ):
        error = forked(call)
        assert isinstance(error, OgiveError) and "spawn" in str(error)


def test_numbers_and_single_rows_need_no_threads(forked):
    numbers, levels = (ogive.fit(rows, target="y", features=[name]) for name in ("x", "colour"))
    row = rows.row(0, named=True)
    assert_array_equal(forked(lambda: numbers.predict_proba(rows)), numbers.predict_proba(rows))
    assert_array_equal(forked(lambda: levels.predict_proba(row)), levels.predict_proba(row))


def test_model_predicts_after_load_and_fork(path):
    ogive.fit(rows, target="y", text=["remark"], C=1).save(path.with_suffix(".json"))
    server = """
import os, sys, ogive
model = ogive.load(sys.argv[1])
if not os.fork():
    print(len(model.predict(sys.argv[2])), flush=True)
    os._exit(0)
os.wait()
"""
    arguments = [sys.executable, "-c", server, path.with_suffix(".json"), path]
    assert subprocess.check_output(arguments, text=True, timeout=60) == "600\n"
