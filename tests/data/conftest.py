import numpy as np
import polars as pl
import pytest

import ogive


@pytest.fixture(scope="session")
def customers():
    """Sorted by label, with missing values, and with a level that only the last rows have."""
    rng, n = np.random.default_rng(7), 1500
    age, income = rng.normal(45, 12, n), rng.lognormal(10, 0.5, n)
    region = rng.choice(["north", "south", "east"], n)
    scores = (age - 45) / 15 - (income - 25_000) / 20_000 + (region == "east") + rng.logistic(size=n)
    table = pl.DataFrame(
        {
            "age": pl.Series(np.where(rng.random(n) < 0.05, np.nan, age)).fill_nan(None),
            "income": income,
            "region": region,
            "noise": rng.normal(size=n),
            "count": rng.integers(0, 4, n),
            "shop": rng.integers(0, 40, n),
            "tier": np.array(["gold", "iron", "silver"])[np.digitize(scores, [-0.5, 1])],
            "churn": np.where(scores > 0.3, "yes", "no"),
        }
    ).sort("churn", maintain_order=True)
    late = table.sample(20, seed=1).with_columns(region=pl.lit("west"))
    return pl.concat([table, late])


@pytest.fixture(scope="session")
def directories(customers, tmp_path_factory):
    """The customers in uneven files: one is empty, one has one row, and most have one class."""
    directories = {}
    for suffix in ("csv", "parquet"):
        directories[suffix] = directory = tmp_path_factory.mktemp(suffix)
        boundaries = [0, 400, 400, 401, 1100, 1500, 1520]
        for index, (start, stop) in enumerate(zip(boundaries, boundaries[1:])):
            getattr(customers[start:stop], f"write_{suffix}")(directory / f"part-{index}.{suffix}")
    return directories


@pytest.fixture(scope="session")
def assert_matches_in_memory(customers):
    """Check a partitioned fit against that of the same rows in memory, and return it."""

    def check(data, backend, table=customers, **options):
        options = {"target": "churn", "features": ["age", "income", "region", "noise"]} | options
        expected, model = ogive.fit(table, **options), ogive.fit(data, **backend, **options)
        assert model.encoder.names == expected.encoder.names
        assert model.notes == expected.notes
        assert model.estimation.penalty == expected.estimation.penalty
        assert model.estimation.rows == expected.estimation.rows
        assert (model.estimation.C or 0) == pytest.approx(expected.estimation.C or 0, rel=1e-8)
        scales = np.append(model.encoder.scales, 1)[:, None]
        np.testing.assert_allclose(model.coef * scales, expected.coef * scales, rtol=1e-8, atol=1e-8)
        assert (model.uncertainty is None) == (expected.uncertainty is None)
        for name in ("se", "low", "high") if model.uncertainty else ():
            actual, reference = (getattr(fit.uncertainty, name) * scales for fit in (model, expected))
            np.testing.assert_allclose(actual, reference, rtol=1e-7, atol=1e-7)
        for actual, reference in zip(model.evaluations, expected.evaluations, strict=True):
            assert (actual.log_loss, actual.roc_auc) == pytest.approx(
                (reference.log_loss, reference.roc_auc), rel=1e-7
            )
        return model

    return check
