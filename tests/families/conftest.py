import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def cohort():
    """The example table, with `stage` in a declared order and the frequency weights of references.R."""
    stage = pl.col("stage").cast(pl.Enum(["none", "mild", "severe"]))
    return pl.read_csv(ROOT / "examples" / "cohort.csv").with_columns(stage, count=1 + pl.col("site") % 3)


@pytest.fixture(scope="session")
def references():
    """R's results on `cohort`, from references.R."""
    return json.loads(Path(__file__).with_name("references.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="session")
def make_ordinal_table():
    """Return a function that draws a table from an ordinal logit model with slopes 1, -0.5 and zeros."""

    def make_table(row_count, class_count, column_count=2, seed=0):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((row_count, column_count))
        latent = X[:, 0] - 0.5 * X[:, 1] + rng.logistic(size=row_count)
        y = latent.argsort().argsort() * class_count // row_count
        table = pl.DataFrame(X, [f"x{j}" for j in range(column_count)], orient="row")
        return table.with_columns(y=y)

    return make_table
