import json
from pathlib import Path

import polars as pl
import pytest

import ogive


@pytest.fixture(scope="session")
def cohort():
    table = pl.read_csv(Path(__file__).parents[2] / "examples" / "cohort.csv")
    return table.with_columns(pl.col("smoking").cast(pl.Enum(["never", "current", "former"])))


@pytest.fixture(scope="session")
def r_results():
    """What references.R computes on the cohort."""
    return json.loads(Path(__file__).with_name("references.json").read_text())


@pytest.fixture(scope="session")
def interaction_model(cohort):
    return ogive.fit(cohort, formula="disease ~ age + smoking * sex")
