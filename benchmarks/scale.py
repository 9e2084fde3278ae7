"""Data larger than memory, and on a cluster.

    python benchmarks/scale.py [memory] [streaming] [traffic] [dask-ml] [spark] [--rows N]

With no names it runs `streaming` and `traffic`. `memory` fits ten times the rows, which by default
needs about 11 GB in the temporary directory. `dask-ml` needs dask-ml, and `spark` needs pyspark and Java.
Every server listens on the loopback address only, and all generated files are removed.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import psutil
from contestants import objective
from timing import OUR_GAP, PEER_GAP, best_time, duration, print_header, print_row

import ogive
from ogive import progress
from ogive.data import start_local_cluster

COLUMNS, FILES = 50, 4
MEMORY = "500MB"
CORES = len(psutil.Process().cpu_affinity())
PEER_TIMEOUT = 40  # A peer's solver is given up once one fit takes longer.


def write_files(directory, rows, files):
    """Parquet files of correlated columns in mixed units, with `rows` rows in each."""
    directory.mkdir()
    shared = np.random.default_rng(0)
    slopes, units = shared.normal(size=COLUMNS) / 5, 10 ** shared.uniform(-0.5, 0.5, COLUMNS)
    for number in range(files):
        random = np.random.default_rng([1, number])
        lines = random.standard_normal((COLUMNS, rows))
        for j in range(1, COLUMNS):
            lines[j] = 0.6 * lines[j - 1] + 0.8 * lines[j]
        y = (slopes @ lines - 0.5 > random.logistic(size=rows)).astype(np.int8)
        columns = {f"x{j}": lines[j] * units[j] for j in range(COLUMNS)}
        pl.DataFrame(columns | {"y": y}).write_parquet(directory / f"{number:03}.parquet")
    return directory


def run_command(*arguments):
    """The seconds and the peak resident megabytes of one `ogive` process."""
    # A forked child starts with its parent's peak, so a small process stands between.
    between = (
        "import os, sys; _, code, use = os.wait4(os.posix_spawn(sys.executable, sys.argv[1:], os.environ), 0)"
    )
    between += "; print(use.ru_maxrss); sys.exit(bool(code))"
    line = [sys.executable, "-c", between, sys.executable, "-m", "ogive", *map(str, arguments)]
    begin = time.perf_counter()
    output = subprocess.run(line, stdout=subprocess.PIPE, check=True).stdout
    return time.perf_counter() - begin, int(output.split()[-1]) * 1024 / 1e6


def memory(directory, rows):
    """Whole processes, on the rows and on ten times as many."""
    large = write_files(directory.with_name("large"), rows // FILES, 10 * FILES)
    model, scored = directory.with_name("model.json"), directory.with_name("scored.parquet")
    print_header("Command", "Rows", "Time", "Peak resident memory")
    for name, arguments in {
        f"fit --memory {MEMORY}": lambda data: (data, "--target", "y", "--memory", MEMORY, "--out", model),
        "predict": lambda data: (model, data, "--out", scored),
        "evaluate": lambda data: (model, data),
    }.items():
        for data, count in ((directory, rows), (large, 10 * rows)):
            seconds, peak = run_command(name.split()[0], *arguments(data))
            print_row(f"`ogive {name}`", f"{count:,}", duration(seconds), f"{peak:.0f} MB")


FITS = {
    "Default, with standard errors": {},
    "Ridge, C given": {"C": 1.0},
    "Lasso, C given": {"penalty": "lasso", "C": 1e-3},
    "Ridge, C cross-validated": {"penalty": "ridge"},
}


def fit_with_monitoring(data, **options):
    """A fit, and how many bytes the loopback interface had carried when each of its passes began."""
    counts = {}

    def listen(line):
        if line.partition(", ")[2].startswith("0 "):
            counts[len(counts)] = psutil.net_io_counters(pernic=True)["lo"].bytes_sent

    with progress.listen_for_progress(listen):
        return ogive.fit(data, target="y", **options), list(counts.values())


def streaming(directory, rows):
    """`ogive.fit` on the same Parquet files, read whole and streamed."""
    print_header(f"{rows:,} x {COLUMNS}", "In memory", "Streamed", "Ratio", "Passes", "Largest difference")
    for name, options in FITS.items():
        in_memory, expected = best_time(partial(ogive.fit, directory, target="y", **options), 0, 2)
        streamed, (model, passes) = best_time(
            partial(fit_with_monitoring, directory, memory=MEMORY, **options), 0, 2
        )
        difference = np.abs(model.coef - expected.coef).max()
        print_row(
            name,
            duration(in_memory),
            duration(streamed),
            f"{streamed / in_memory:.2f}",
            len(passes),
            f"{difference:.0e}",
        )


def traffic(directory, rows):
    """All that crosses the network in a fit on a cluster, Dask's own messages included."""
    print_header(f"{rows:,} x {COLUMNS} on {CORES} workers", "Time", "Passes", "Median pass", "Whole fit")
    with start_local_cluster(CORES) as workers:
        fit_with_monitoring(directory / "000.parquet", scheduler=workers.scheduler_address)
        for name, options in list(FITS.items())[:3]:
            begin = time.perf_counter()
            counts = fit_with_monitoring(directory, scheduler=workers.scheduler_address, **options)[1]
            seconds, sent = time.perf_counter() - begin, psutil.net_io_counters(pernic=True)["lo"].bytes_sent
            typical, total = statistics.median(np.diff(counts)), sent - counts[0]
            print_row(
                name, duration(seconds), len(counts), f"{typical / 1e3:.0f} kB", f"{total / 1e6:.1f} MB"
            )


def read_arrays(path):
    table = pl.read_parquet(path)
    return table.drop("y").to_numpy(order="c"), table["y"].to_numpy()


class Comparison(NamedTuple):
    """Ridge with C = 1 on rows that are already in the workers' memory, judged by one objective."""

    X: np.ndarray
    y: np.ndarray
    optimum: float

    @classmethod
    def from_files(cls, directory):
        X, y = read_arrays(directory)
        best = ogive.LogisticRegression(tol=0).fit(X, y)
        return cls(X, y, objective((X, y, 1.0, 0.0), best.coef_, best.intercept_))

    def compute_gap(self, coef, intercept):
        return objective((self.X, self.y, 1.0, 0.0), coef, intercept) / self.optimum - 1

    def fit_on_dask(self, client, directory):
        """The rows as Dask arrays in the workers' memory, and the time of our fit to them."""
        import dask
        import dask.array as da
        from distributed import wait

        rows, files = len(self.y) // FILES, sorted(directory.iterdir())
        blocks = [dask.delayed(read_arrays)(file) for file in files]
        X = da.concatenate([da.from_delayed(block[0], (rows, COLUMNS), float) for block in blocks])
        y = da.concatenate([da.from_delayed(block[1], (rows,), np.int8) for block in blocks])
        X, y = client.persist([X, y])
        wait([X, y])
        seconds, model = best_time(lambda: ogive.LogisticRegression().fit(X, y), at_least=3)
        assert self.compute_gap(model.coef_, model.intercept_) <= OUR_GAP
        return X, y, seconds

    def show(self, name, fit, iterations, ours):
        """Time a peer at the first of these iteration limits that brings it close enough."""
        for limit in iterations:
            seconds, answer = best_time(lambda: fit(limit), 0, 1)  # noqa: B023
            if (gap := self.compute_gap(*answer)) <= PEER_GAP:
                seconds = min(seconds, best_time(lambda: fit(limit), 0, 1)[0])  # noqa: B023
            if gap <= PEER_GAP or seconds > PEER_TIMEOUT:
                break
        over = "" if gap <= PEER_GAP else "over "
        print_row(
            name, limit, f"{gap:.0e}", duration(seconds), duration(ours), f"{over}{seconds / ours:.1f}x"
        )


def race_header(rows):
    print_header(f"{rows:,} x {COLUMNS}", "Iterations", "Gap", "Time", "Ogive on Dask", "Ratio")


def dask_ml(directory, rows):
    """dask-ml's two quickest solvers, on the same cluster and the same arrays."""
    from dask_ml.linear_model import LogisticRegression
    from distributed import Client

    comparison = Comparison.from_files(directory)
    with (
        start_local_cluster(CORES) as workers,
        Client(workers) as client,
        warnings.catch_warnings(action="ignore"),
    ):
        X, y, ours = comparison.fit_on_dask(client, directory)
        race_header(rows)
        for solver, iterations in (("lbfgs", (11, 13, 15, 19, 24, 30, 40)), ("newton", range(2, 9))):

            def fit(limit, solver=solver):
                model = LogisticRegression(solver=solver, max_iter=limit, tol=0).fit(X, y)
                return model.coef_, model.intercept_

            comparison.show(f"dask-ml, {solver}", fit, iterations, ours)


def spark(directory, rows):
    """Spark MLlib in local mode, on a cached DataFrame of vectors and with its JVM warmed up."""
    from distributed import Client
    from pyspark.ml.classification import LogisticRegression
    from pyspark.ml.feature import VectorAssembler
    from pyspark.sql import SparkSession

    comparison = Comparison.from_files(directory)
    with start_local_cluster(CORES) as workers, Client(workers) as client:
        ours = comparison.fit_on_dask(client, directory)[2]
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="localhost")
    settings = {
        "spark.master": f"local[{CORES}]",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "6g",
        "spark.local.dir": str(directory.with_name("spark")),
        "spark.log.level": "ERROR",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    with SparkSession.builder.config(map=settings).getOrCreate() as session:
        assembler = VectorAssembler(inputCols=[f"x{j}" for j in range(COLUMNS)], outputCol="features")
        table = assembler.transform(session.read.parquet(str(directory))).select("features", "y").cache()
        count = table.count()

        def fitted(limit):
            same = {"labelCol": "y", "regParam": 1 / count, "standardization": False}
            return LogisticRegression(maxIter=limit, tol=0, **same).fit(table)

        def fit(limit):
            model = fitted(limit)
            return model.coefficients.toArray(), model.intercept

        history = np.array(fitted(30).summary.objectiveHistory) * count
        needed = int(np.argmax(history / comparison.optimum - 1 <= PEER_GAP)) or 30
        race_header(rows)
        comparison.show("Spark MLlib", fit, range(needed, 200, 5), ours)


PARTS = {"memory": memory, "streaming": streaming, "traffic": traffic, "dask-ml": dask_ml, "spark": spark}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["streaming", "traffic"])
    parser.add_argument("--rows", type=int, default=1_200_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="ogive-scale-") as scratch:
        directory = write_files(Path(scratch, "rows"), arguments.rows // FILES, FILES)
        for name in arguments.parts:
            try:
                PARTS[name](directory, arguments.rows)
            except ModuleNotFoundError as error:
                print(f"Skipped {name}: {error}.")
            print()


if __name__ == "__main__":
    main()
