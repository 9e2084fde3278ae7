from pathlib import Path

import polars as pl
import pytest

import ogive


@pytest.fixture(scope="session")
def penguins():
    return pl.read_csv(Path(__file__).parents[2] / "examples" / "penguins.csv", null_values="NA").drop_nulls()


@pytest.fixture(scope="session")
def binary_model(penguins):
    return ogive.fit(penguins, target="sex", features=["species", "bill_depth_mm", "body_mass_g"])


@pytest.fixture(scope="session")
def multinomial_model(penguins):
    return ogive.fit(penguins, target="species", features=["sex", "year"])
