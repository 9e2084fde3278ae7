import os
import re
import signal
import subprocess
import sys
import tempfile
import tracemalloc

import numpy as np
import polars as pl
import psutil
import pytest
from sklearn.model_selection import KFold

import ogive
from ogive import progress
from ogive.errors import FitError, InputError
from ogive.fitting.sources import streaming

LOW_MEMORY = {"memory": "300kB"}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_directory_glob_and_file_match_in_memory_fit(
    assert_matches_in_memory, directories, customers, tmp_path, suffix
):
    getattr(customers, f"write_{suffix}")(file := tmp_path / f"all.{suffix}")
    for data in (directories[suffix], f"{directories[suffix]}/part-*.{suffix}", file):
        assert "region[west]" in assert_matches_in_memory(data, LOW_MEMORY).encoder.names


@pytest.mark.parametrize(
    "options",
    [
        {"weights": "count"},
        {"weights": "count", "weight_kind": "sampling", "se": "hc1"},
        {"class_weight": "balanced", "cluster": "shop"},
        {"intervals": "profile", "missing": "drop"},
        {"penalty": "firth"},
        {"target": "tier"},
        {"target": "tier", "penalty": "ridge", "C": 0.1},
        {"penalty": "ridge", "cv": 3},
        {"penalty": "lasso", "cv": 2, "weights": "count"},
        {"penalty": "ridge", "cv": 2, "cluster": "shop"},
        {"penalty": "elasticnet", "C": 0.05, "lower": {"income": 0}},
        {"validate": 3, "weights": "count"},
        {"validate": 2, "cluster": "shop"},
        {"offset": "noise", "features": ["age", "region"]},
        {"formula": "churn ~ log(income) * region + poly(noise, 2)", "features": None},
        {"features": ["age", "tier"]},
    ],
    ids=str,
)
def test_option_matches_in_memory_fit(assert_matches_in_memory, directories, options):
    assert_matches_in_memory(directories["parquet"], LOW_MEMORY, **options)


def test_vocabulary_spans_files(assert_matches_in_memory, tmp_path):
    rng = np.random.default_rng(0)
    words = np.array(["good", "fine", "bad", "poor", "food", "late", "fast", "cold"])
    texts = [" ".join(rng.choice(words, 6)) for _ in range(300)] + ["superb meal"] * 3
    table = pl.DataFrame({"review": texts, "churn": [t.count("bad") > t.count("good") for t in texts]})
    for index, part in enumerate(table.iter_slices(101)):
        part.write_parquet(tmp_path / f"{index}.parquet")
    model = assert_matches_in_memory(tmp_path, {"memory": "10kB"}, table, features=None, text="review", C=1.0)
    assert any("superb" in name for name in model.encoder.names)


def test_file_without_targets_is_skipped(assert_matches_in_memory, customers, tmp_path):
    blank = customers.head(50).with_columns(churn=pl.lit(None, pl.String))
    for name, part in (("a", blank), ("b", customers), ("c", blank)):
        part.write_csv(tmp_path / f"{name}.csv")
    assert_matches_in_memory(tmp_path, LOW_MEMORY, pl.concat([blank, customers, blank]))


def test_file_with_other_columns_is_named(customers, tmp_path):
    customers.write_csv(tmp_path / "a.csv")
    customers.drop("income").write_csv(tmp_path / "b.csv")
    with pytest.raises(InputError, match=r"b\.csv.*income"):
        ogive.fit(tmp_path, target="churn", **LOW_MEMORY)


def test_csv_is_parsed_once(customers, tmp_path):
    customers.write_csv(file := tmp_path / "all.csv")
    with progress.listen_for_progress(
        lambda line: line.startswith("Learning") and file.unlink(missing_ok=True)
    ):
        model = ogive.fit(file, formula="churn ~ poly(income, 2) * region", validate=2, memory="5MB")
    assert not file.exists() and model.estimation.rows == len(customers)


@pytest.mark.parametrize("backend", [LOW_MEMORY, {"scheduler": "local"}], ids=str)
@pytest.mark.parametrize(
    "options", [{"solver": "sgd"}, {"cv": "loo"}, {"cv": KFold()}, {"scoring": "roc_auc"}], ids=str
)
def test_in_memory_options_are_rejected_before_reading(backend, options):
    with pytest.raises(InputError, match=f"The option {min(options)} cannot be used"):
        ogive.fit("no-such-file.csv", target="churn", **backend, **options)


@pytest.mark.parametrize(
    ("text", "size"), [("500MB", 5e8), ("1.5 GiB", 1.5 * 2**30), ("2g", 2e9), ("64000", 64e3), ("20 kB", 2e4)]
)
def test_parse_byte_size(text, size):
    assert streaming.parse_byte_size(text) == size


@pytest.mark.parametrize("text", ["lots", "500", "-1GB", "", "1 GB or so"])
def test_invalid_size_is_rejected(text):
    with pytest.raises(InputError, match="The option memory takes a size"):
        ogive.fit("no-such-file.csv", target="churn", memory=text)


def test_table_above_available_memory_streams_and_reports_progress(
    assert_matches_in_memory, directories, monkeypatch
):
    monkeypatch.setattr(streaming, "MIN_STREAMED_BYTES", 0)
    monkeypatch.setattr(streaming, "get_available_memory", lambda: 250_000)
    lines = []
    with progress.listen_for_progress(lines.append):
        ogive.fit(directories["parquet"], target="churn", exclude="tier")
    assert "Learning the columns: pass 1, 0 rows" in lines
    assert any(re.match(r"Encoding the columns: pass \d+, 401 of 1,520 rows", line) for line in lines)
    assert lines[-1].endswith(", 1,448 of 1,448 rows")  # the complete cases
    with pytest.raises(InputError, match="solver cannot be used on a table this large"):
        ogive.fit(directories["parquet"], target="churn", solver="gd")


def test_peak_allocation_is_independent_of_row_count(tmp_path, monkeypatch):
    monkeypatch.setattr("ogive.model.metrics.accumulator.MAX_BIN_COUNT", 1000)
    monkeypatch.setattr("ogive.optimize.initializers.subsample.MAX_SAMPLE_ENTRIES", 30_000)
    rng, peaks = np.random.default_rng(0), []
    for n in (1000, 20_000, 160_000):
        columns = {name: rng.normal(size=n) for name in "abcd"}
        pl.DataFrame(columns | {"y": rng.logistic(size=n) < columns["a"]}).write_parquet(tmp_path / "t")
        tracemalloc.start()
        ogive.fit(tmp_path / "t", target="y", memory="4MB", penalty="ridge", cv=2, class_weight="balanced")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def list_scratch_files(directory, process=None):
    descriptors = f"/proc/{process or os.getpid()}/fd"
    links = (os.path.realpath(f"{descriptors}/{name}") for name in os.listdir(descriptors))
    return [link for link in links if link.startswith(str(directory))] + os.listdir(directory)


@pytest.mark.skipif(not psutil.LINUX, reason="looks into /proc")
@pytest.mark.parametrize("failure", [None, KeyboardInterrupt, RuntimeError])
def test_scratch_is_released_however_the_fit_ends(directories, tmp_path, monkeypatch, failure):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    seen = []

    def inspect_scratch(line):
        if line.startswith("Fitting"):
            seen.extend(list_scratch_files(tmp_path))
            if failure:
                raise failure

    with progress.listen_for_progress(inspect_scratch):
        if failure:
            with pytest.raises(failure):
                ogive.fit(directories["csv"], target="churn", exclude="tier", **LOW_MEMORY)
        else:
            ogive.fit(directories["csv"], target="churn", exclude="tier", **LOW_MEMORY)
    assert seen and not list_scratch_files(tmp_path)


@pytest.mark.skipif(not psutil.LINUX, reason="looks into /proc")
def test_terminated_process_leaves_no_scratch_file(directories, tmp_path):
    script = """if True:
        import sys, time, ogive, ogive.progress
        def pause(line):
            if line.startswith("Encoding"):
                print(flush=True)
                time.sleep(60)
        with ogive.progress.listen_for_progress(pause):
            ogive.fit(sys.argv[1], target="churn", memory="1MB")
    """
    command, environment = [sys.executable, "-c", script, directories["csv"]], {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment) as process:
        process.stdout.readline()
        in_use = list_scratch_files(tmp_path, process.pid)
        process.terminate()
    assert in_use and process.returncode == -signal.SIGTERM and not os.listdir(tmp_path)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_full_disk_is_named(directories, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: open("/dev/full", "r+b", 0))  # noqa: SIM115
    with pytest.raises(FitError, match="no space left on device.*TMPDIR"):
        ogive.fit(directories["csv"], target="churn", **LOW_MEMORY)
