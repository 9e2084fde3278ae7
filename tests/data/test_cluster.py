import os
import socket
import subprocess
import sys
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
import psutil
import pytest
import scipy.sparse as sp
from distributed import Client

import ogive
from ogive import LogisticRegression, progress
from ogive.data import ProgressTracker, cluster, persist_tasks, scheduler, start_local_cluster
from ogive.errors import FitError, InputError


@pytest.fixture(scope="module")
def workers():
    with start_local_cluster(2) as started:
        yield started


@pytest.fixture
def address(workers):
    return {"scheduler": workers.scheduler_address}


@pytest.fixture(params=["cluster", "no cluster"])
def optional_client(request):
    if request.param == "cluster":
        with Client(request.getfixturevalue("workers")):
            yield
    else:
        yield


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        ("csv", {"weights": "count", "cluster": "shop"}),
        ("parquet", {"target": "tier"}),
        ("parquet", {"penalty": "lasso", "C": 0.05}),
        ("parquet", {"validate": 2, "C": 1.0}),
    ],
    ids=str,
)
def test_files_on_cluster_match_in_memory_fit(
    assert_matches_in_memory, directories, address, suffix, options
):
    assert_matches_in_memory(directories[suffix], address, **options)


def test_dask_dataframe_matches_in_memory_fit(assert_matches_in_memory, customers, optional_client):
    frame = dd.from_pandas(customers.to_pandas(), npartitions=6)
    assert_matches_in_memory(
        frame[~frame.index.to_series().between(200, 600)], {}, pl.concat([customers[:200], customers[601:]])
    )


def test_date_order_from_one_file_resolves_ambiguous_file(assert_matches_in_memory, address, tmp_path):
    rng = np.random.default_rng(0)
    for name, days in (("a", range(1, 29)), ("b", range(1, 12))):
        dates = [f"{day:02}/{rng.integers(1, 13):02}/2024" for day in days] * 3
        pl.DataFrame({"day": dates, "churn": rng.random(len(dates)) < 0.5}).write_csv(
            tmp_path / f"{name}.csv"
        )
    assert assert_matches_in_memory(
        tmp_path, address, tmp_path, features=None
    ).encoder.source_format.day_first


def test_invalid_cell_error_names_its_file(customers, address, tmp_path):
    customers.write_csv(tmp_path / "a.csv")
    customers.with_columns(customers["count"].clone().scatter(4, -1)).write_csv(tmp_path / "b.csv")
    with pytest.raises(InputError, match=r"row 5 of .*b\.csv"):
        ogive.fit(tmp_path, target="churn", weights="count", **address)


def count_received_bytes(client):
    logs = client.run(lambda dask_worker: [entry["total"] for entry in dask_worker.transfer_incoming_log])
    return sum(map(sum, logs.values()))


def test_partitions_stay_on_workers_and_are_released(workers):
    X = da.random.default_rng(0).normal(size=(400_000, 20), chunks=(100_000, 20))
    with Client(workers) as client:
        X, y = client.persist([X, X[:, 0] + X[:, 1] ** 3 > X[:, 2] * X[:, 3]])
        y.sum().compute()
        before = count_received_bytes(client)
        LogisticRegression().fit(X, y)
        assert before > 0 and count_received_bytes(client) - before < X.nbytes / 10

        def get_held_keys():
            return {key[0] for keys in client.has_what().values() for key in keys}

        deadline = time.monotonic() + 20
        while get_held_keys() != {X.name, y.name} and time.monotonic() < deadline:
            time.sleep(0.1)
        assert get_held_keys() == {X.name, y.name}


def test_tree_reduction_preserves_order(workers):
    with (
        Client(workers) as client,
        persist_tasks([dask.delayed(list)([i]) for i in range(70)], client, ProgressTracker()) as dataset,
    ):
        assert dataset.map_reduce(list) == list(range(70))
        steps = [str(entry[0]) for entry in workers.scheduler.transition_log if entry[2] == "memory"]
    assert len({key for key in steps[-100:] if "ogive-add" in key}) >= 9 + 2


def test_arrays_match_in_memory_fit_and_predict_lazily(optional_client):
    rng = np.random.default_rng(0)
    X, weights, offset = rng.normal(size=(900, 5)), rng.random(900), rng.normal(size=(900, 3))
    y = np.array(["a", "b", "c"])[(X[:, :3] + rng.gumbel(size=(900, 3))).argmax(axis=1)]
    X, y = X[order := np.argsort(y)], y[order]
    blocks = da.from_array(X, chunks=((100, 0, 500, 300), (2, 3)))
    expected = LogisticRegression(class_weight="balanced").fit(X, y, weights, offset)
    model = LogisticRegression(class_weight="balanced").fit(blocks, da.from_array(y, 250), weights, offset)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-8)
    for method in ("decision_function", "predict_proba", "predict_log_proba"):
        lazy = getattr(model, method)(blocks, offset)
        assert isinstance(lazy, da.Array) and lazy.shape == (900, 3)
        np.testing.assert_allclose(lazy.compute(), getattr(expected, method)(X, offset), atol=1e-7)
    assert np.array_equal(model.predict(blocks).compute(), expected.predict(X))


def test_sparse_blocks_and_dataframes(customers):
    table = customers.to_pandas()[["income", "noise", "churn"]]
    X, y = table[["income", "noise"]], table["churn"]
    expected, frame = LogisticRegression().fit(X, y), dd.from_pandas(table, npartitions=3)
    named = LogisticRegression().fit(frame[["income", "noise"]], frame["churn"])
    sparse = LogisticRegression().fit(da.from_array(X.to_numpy(), 400).map_blocks(sp.csr_matrix), y)
    for model in (named, sparse):
        np.testing.assert_allclose(model.coef_, expected.coef_, rtol=1e-7)
    assert list(named.feature_names_in_) == ["income", "noise"]
    assert np.array_equal(named.predict(frame[["income", "noise"]]).compute(), expected.predict(X))


def test_predicting_computes_nothing():
    model = LogisticRegression().fit(np.eye(2), [0, 1])
    lazy = model.predict_proba(da.from_delayed(dask.delayed(divmod)(1, 0), (5, 2), float))
    with pytest.raises(ZeroDivisionError):
        lazy.compute()


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[np.nan], [1], [2], [3]], [0, 1, 0, 1], "NaN"),
        ([[0], [1], [2], [3]], [1, 1, 1, 1], "one class"),
        ([[0], [1], [2], [3]], [0, 1, 0], "X has 4 and y has 3"),
    ],
)
def test_invalid_arrays_are_rejected(X, y, message):
    with pytest.raises(InputError, match=message):
        LogisticRegression().fit(da.from_array(np.array(X), 2), da.from_array(np.array(y), 2))


def test_worker_death_gives_identical_result(directories, workers, address):
    options = {"target": "churn", "exclude": "tier", **address}
    expected, killed = ogive.fit(directories["parquet"], **options), []

    def kill_worker(line):
        if line.startswith("Fitting") and not killed:
            busiest = max(workers.scheduler.workers.values(), key=lambda worker: len(worker.has_what))
            killed.append((len(busiest.has_what), psutil.Process(workers.workers[busiest.name].pid)))
            killed[0][1].kill()

    with progress.listen_for_progress(kill_worker):
        model = ogive.fit(directories["parquet"], **options)
    assert killed[0][0] > 0 and not killed[0][1].is_running()
    assert np.array_equal(model.coef, expected.coef)
    assert np.array_equal(model.uncertainty.se, expected.uncertainty.se)


def test_unreachable_scheduler_is_named(directories, monkeypatch):
    monkeypatch.setattr(scheduler, "CONNECT_TIMEOUT", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(FitError, match=f"No Dask scheduler answers at {address}"):
            ogive.fit(directories["csv"], target="churn", scheduler=address)


def test_cluster_without_workers_is_named(directories, monkeypatch):
    monkeypatch.setattr(cluster, "WORKER_TIMEOUT", 0)
    with start_local_cluster(0) as empty, pytest.raises(FitError, match="no workers"):
        ogive.fit(directories["csv"], target="churn", scheduler=empty.scheduler_address)


def test_local_cluster_is_loopback_only_and_has_no_lasting_side_effects(directories, tmp_path):
    """The script has no `if __name__ == "__main__"`, as few scripts do."""
    (script := tmp_path / "script.py").write_text("""
import logging, os, sys, distributed, psutil, ogive, ogive.progress

def get_settings():
    logger = logging.getLogger("distributed")
    return os.environ.get("OMP_NUM_THREADS"), logger.level, [handler.level for handler in logger.handlers]

def list_workers():
    return [p for p in psutil.Process().children(True) if "spawn_main" in " ".join(p.cmdline())]

def print_sockets(line):
    if ": pass 3, 0 " in line:
        sockets = [s for p in [psutil.Process(), *list_workers()] for s in p.net_connections()]
        print(len(list_workers()), {s.laddr.ip for s in sockets})

before = get_settings()
with ogive.progress.listen_for_progress(print_sockets):
    model = ogive.fit(sys.argv[1], target="churn", exclude="tier", scheduler="local", threads=1)
print(model.estimation.rows, list_workers(), before == get_settings())
""")
    (scratch := tmp_path / "scratch").mkdir()
    environment = os.environ | {"TMPDIR": str(scratch)}
    done = subprocess.run(
        [sys.executable, script, directories["csv"]], env=environment, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("1 {'127.0.0.1'}\n1448 [] True\n", "")
    assert not os.listdir(scratch)
