import multiprocessing
import os
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from ogive.io import BatchStream, ReadOptions
from ogive.preprocessing import Spec, fit_encoder, open_table


@pytest.fixture(scope="session")
def data_dir():
    """The directory that holds `files/` (public data sets) and `reference/` (R's results on them)."""
    if not os.environ.get("OGIVE_DATA"):
        pytest.skip("OGIVE_DATA is not set")
    return Path(os.environ["OGIVE_DATA"])


@pytest.fixture
def forked():
    """Call a function in a forked child, and return its result or its exception. A hang fails the test."""
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("needs fork")

    def call(function):
        receiver, sender = multiprocessing.Pipe(duplex=False)

        def send_result():
            try:
                sender.send(function())
            except Exception as error:
                sender.send(error)

        child = multiprocessing.get_context("fork").Process(target=send_result)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child.start()
        try:
            assert receiver.poll(30), "the child hangs"
            return receiver.recv()
        finally:
            child.kill()
            child.join()

    return call


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a file, and return its path."""

    def write(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(scope="session")
def encoded():
    """Fit and apply an encoder. `size` reads the table in batches of that many bytes."""

    def encoded(data, target="y", reading=None, size=None, **options):
        spec = Spec(target, **options)
        table = open_table(data, ReadOptions(**reading or {}), spec)
        batches = list(table.iter_batches(size)) if size else [table.read()]
        result = fit_encoder(BatchStream(lambda: batches), spec, table.source_format)
        encoder = result.encoder
        examples = [encoder.encode_examples(batch) for batch in batches]
        X = np.vstack([part.design.toarray() for part in examples])
        return SimpleNamespace(
            encoder=encoder,
            fit_result=result,
            notes=" ".join(table.notes + result.notes),
            names=[encoder.names[index] for index in encoder.order],
            X=X[:, encoder.order],
            y=np.concatenate([part.y for part in examples]),
            terms=dict(zip(encoder.names, X.T)),
            examples=examples[0],
            design=lambda new, **reading: encoder.encode(
                encoder.open_table(new, ReadOptions(**reading)).read()
            ),
        )

    return encoded


@pytest.fixture(scope="session")
def customers():
    """A table with a column of each usual kind."""
    rng, n = np.random.default_rng(0), 150
    words = np.array("the service was very good bad slow friendly never again 2024 price".split())  # noqa: SIM905
    return pl.DataFrame(
        {
            "age": rng.integers(18, 80, n),
            "income": np.round(rng.lognormal(8, 1, n), 2),
            "balance": pl.Series(np.round(rng.normal(0, 900, n), 2)).scatter([3, 40, 149], None),
            "plan": rng.choice(["basic", "pro plus", "équipe"], n),
            "region": rng.choice(["EU", "NA", "AS"], n),
            "joined": np.datetime64("2023-01-01") + rng.integers(0, 700, n),
            "remark": [" ".join(rng.choice(words, 7)) for _ in range(n)],
            "y": rng.choice(["no", "yes"], n),
        }
    )
