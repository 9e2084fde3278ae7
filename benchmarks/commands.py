"""Time whole `ogive` processes beside the scripts that they replace, and print a Markdown table.

    OGIVE_DATA=DIRECTORY python benchmarks/commands.py [penguins] [flights] [text] [predict] [sizes]

Each figure is the best of `--repeats`, with compiled kernels and bytecode cached by one earlier run. All
jobs but the penguins and `sizes` need the flights table and the sentence polarity data in OGIVE_DATA/files.
`sizes` has no peers: it runs each command on the generated table of calls.py, at three sizes.
"""

import argparse
import gzip
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from timing import print_header, print_row

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
OGIVE = [sys.executable, "-m", "ogive"]
PEER = [sys.executable, BENCHMARK_DIRECTORY / "command_peers.py"]
NUMBERS, CATEGORIES = "month,hour,distance", "carrier,origin,dest"
FIT_FLIGHTS = ["--target", "late", "--features", f"{NUMBERS},{CATEGORIES}"]
SIZES = (1_000, 30_000, 300_000)
# Each upper-case word is a file in the directory of one size. A command without DATA runs at the first size.
SIZED_COMMANDS = [
    "fit DATA --target y --out MODEL.json",
    "fit DATA --target y --bins auto --out BINS.json",
    "predict MODEL.json DATA --out OUT.csv",
    "predict MODEL.json DATA --intervals --reasons 3 --out OUT.parquet",
    "evaluate MODEL.json DATA",
    "explain MODEL.json DATA",
    "drift MODEL.json DATA",
    "scorecard BINS.json DATA --out OUT.csv",
    "effects MODEL.json DATA",
    "margins MODEL.json DATA --at x0=0,x0=1 --by plan",
    "odds-ratios MODEL.json DATA",
    "diagnose MODEL.json DATA",
    "summary MODEL.json",
    "summary MODEL.json --report OUT.html",
    "contrast MODEL.json x0-x1",
    "export MODEL.json --out OUT.sql",
    "export MODEL.json --out OUT.onnx",
    "plot MODEL.json roc --out OUT.png",
]


class Job(NamedTuple):
    title: str
    ours: list
    peer_name: str
    peer: list


def build_penguins_job(directory):
    import polars as pl

    path = directory / "penguins.csv"
    table = pl.read_csv(BENCHMARK_DIRECTORY.parent / "examples" / "penguins.csv", null_values="NA")
    table.with_columns(sex=(pl.col("sex") == "male").cast(pl.Int8)).write_csv(path)
    formula = "sex ~ " + " + ".join(name for name in table.columns if name != "sex")
    ours = [*OGIVE, "fit", path, "--target", "sex"]
    return Job(
        "`fit`, 344 penguins", ours, "pandas + statsmodels", [*PEER, "coefficient_table", path, formula]
    )


def build_flights_job(directory):
    path, table = directory / "flights.csv", _load_flights()
    table.write_csv(path)
    formula = "late ~ " + f"{NUMBERS},{CATEGORIES}".replace(",", " + ")
    peer = [*PEER, "coefficient_table", path, formula]
    title = f"`fit`, {len(table):,} flights, about 120 terms"
    return Job(title, [*OGIVE, "fit", path, *FIT_FLIGHTS], "pandas + statsmodels", peer)


def build_text_job(directory):
    import polars as pl

    path, rows = directory / "sentences.csv", []
    for label in ("pos", "neg"):
        with gzip.open(_get_data_path(f"rt-polarity.{label}.gz"), "rt", encoding="utf-8") as file:
            rows += [(label, line.strip()) for line in file]
    pl.DataFrame(rows, ["label", "text"], orient="row").write_csv(path)
    title = f"`fit`, {len(rows):,} sentences, C by cross-validation"
    return Job(title, [*OGIVE, "fit", path, "--target", "label"], "scikit-learn", [*PEER, "text_fit", path])


def build_predict_job(directory):
    training, path, out = directory / "training.csv", directory / "million.csv", directory / "scored.csv"
    table = _load_flights()
    table.write_csv(training)
    table.sample(1_000_000, with_replacement=True, seed=0).write_csv(path)
    model, pipeline = directory / "model.json", directory / "model.joblib"
    measure_process([*OGIVE, "fit", training, *FIT_FLIGHTS, "--out", model])
    measure_process([*PEER, "save_pipeline", training, NUMBERS, CATEGORIES, pipeline])
    ours, peer = [*OGIVE, "predict", model, path, "--out", out], [*PEER, "predict", pipeline, path, out]
    return Job("`predict`, 1,000,000 flights", ours, "pandas + scikit-learn", peer)


def write_sized_tables(directory):
    import polars as pl
    from calls import Task

    for row_count in SIZES:
        (directory / str(row_count)).mkdir()
        pl.from_pandas(Task(row_count, directory).table).write_csv(
            directory / str(row_count) / "DATA", float_precision=4
        )


def measure_sizes(directory, repeats):
    print_header("Command", *(f"{row_count:,} rows" for row_count in SIZES))
    for line in SIZED_COMMANDS:
        cells = [""] * len(SIZES)
        for index, row_count in enumerate(SIZES if "DATA" in line else SIZES[:1]):
            words = [directory / str(row_count) / w if w[0].isupper() else w for w in line.split()]
            if line.startswith("fit"):
                measure_process([*OGIVE, *words])
            seconds, memory = map(min, zip(*(measure_process([*OGIVE, *words]) for _ in range(repeats))))
            cells[index] = f"{seconds:.2f} s, {memory:.0f} MB"
        print_row(f"`{line}`", *cells)


def _load_flights():
    """All 19 columns and the outcome. One destination has no late flight, so Ogive uses Firth's estimate."""
    import polars as pl

    table = pl.read_csv(_get_data_path("flights.csv.gz"), null_values="NA").drop_nulls("arr_delay")
    return table.with_columns(late=(pl.col("arr_delay") > 15).cast(pl.Int8))


def _get_data_path(name):
    return Path(os.environ["OGIVE_DATA"], "files", name)


def measure_process(command):
    """The seconds and the peak resident megabytes of one process."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {' '.join(map(str, command))}")
    return time.perf_counter() - started, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main():
    jobs = {
        "penguins": build_penguins_job,
        "flights": build_flights_job,
        "text": build_text_job,
        "predict": build_predict_job,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of {', '.join(jobs)} and sizes; by default all")
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()
    names = arguments.jobs or [*(jobs if os.environ.get("OGIVE_DATA") else ["penguins"]), "sizes"]
    # A child's peak memory starts from its parent's, so the inputs are made in another process.
    executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with executor, tempfile.TemporaryDirectory() as directory:
        if "sizes" in names:
            executor.submit(write_sized_tables, Path(directory)).result()
            measure_sizes(Path(directory), arguments.repeats)
            print()
        if names := [name for name in names if name != "sizes"]:
            print_header("Command", "Ogive", "Peer", "Peer's figures", "Faster", "Leaner")
        for name in names:
            job = executor.submit(jobs[name], Path(directory)).result()
            measure_process(job.ours)
            runs = [
                (*measure_process(job.ours), *measure_process(job.peer)) for _ in range(arguments.repeats)
            ]
            seconds, memory, peer_seconds, peer_memory = map(min, zip(*runs))
            print(
                f"| {job.title} | {seconds:.2f} s, {memory:.0f} MB | {job.peer_name} "
                f"| {peer_seconds:.2f} s, {peer_memory:,.0f} MB "
                f"| {peer_seconds / seconds:.1f}x | {peer_memory / memory:.1f}x |",
                flush=True,
            )


if __name__ == "__main__":
    main()
