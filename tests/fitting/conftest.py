import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def make_table():
    """A seeded table with numbers, a category, a text, weights, an offset, clusters and two targets."""

    def make(seed=0, row_count=300):
        rng = np.random.default_rng(seed)
        a, b = rng.normal(size=(2, row_count))
        kind = rng.choice(["p", "q", "r"], row_count)
        score = a - 0.7 * b + (kind == "q")
        y = rng.random(row_count) < 1 / (1 + np.exp(-score))
        three = np.argmax(np.c_[0 * a, score, b] + rng.gumbel(size=(row_count, 3)), axis=1)
        words = np.array(["good", "poor", "the", "film"])
        odds = np.array([[2, 3, 3, 2], [3, 2, 3, 2]]) / 10
        return pl.DataFrame(
            {
                "a": a,
                "kind": kind,
                "b": 50 + 20 * b,
                "note": [" ".join(rng.choice(words, 6, p=odds[int(label)])) for label in y],
                "w": rng.integers(1, 4, row_count),
                "shift": rng.normal(size=row_count) / 2,
                "site": rng.integers(0, 25, row_count),
                "y": y.astype(int),
                "three": np.array(["ash", "elm", "oak"])[three],
            }
        )

    return make


@pytest.fixture(scope="session")
def table(make_table):
    return make_table()
