import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def panel():
    """Forty units in eight regions and six periods, with two rows for each. `x` correlates with the unit."""
    rng = np.random.default_rng(0)
    unit, period = np.divmod(rng.permutation(480) // 2, 6)
    unit_effects = 1.2 * rng.standard_normal(40) + np.repeat(rng.standard_normal(8), 5)
    x, z = 50 + rng.standard_normal(480) + 0.5 * unit_effects[unit], rng.standard_normal(480)
    kind = rng.choice(["a", "b", "c"], 480)
    predictor = 0.8 * (x - 50) - 0.5 * z + (kind == "b") + unit_effects[unit] + 0.4 * (period - 2.5)
    return pl.DataFrame(
        {
            "y": (predictor + rng.logistic(size=480) > 0).astype(int),
            "x": x,
            "z": z,
            "kind": kind,
            "unit": [f"u{index}" for index in unit],
            "period": period,
            "region": unit // 5,
            "member": unit % 5,
            "w": rng.integers(1, 4, 480),
            "shift": 8 + rng.standard_normal(480) / 2,
        }
    )


@pytest.fixture(scope="session")
def pairs():
    """Matched pairs: 30 with only the case exposed, 10 with only the control, and 20 concordant."""
    exposures = [(1, 0)] * 30 + [(0, 1)] * 10 + [(1, 1)] * 12 + [(0, 0)] * 8
    return pl.DataFrame({"y": [1, 0] * 60, "x": np.ravel(exposures), "pair": np.arange(120) // 2})
