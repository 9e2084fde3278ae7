"""Whole `ogive.fit` calls for ordinal and probit models, with standard errors; prints Markdown tables.

Each peer that is installed gets the same table, already in memory, and must give the same slopes. The R peers
need Rscript with the packages rms and ordinal. Memory is the peak that NumPy allocates beyond the table.
"""

import argparse
import shutil
import subprocess
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import best_time, duration, print_header, print_row

import ogive

R_PROGRAM = """
suppressMessages(library({package}))
size <- {row_count}
values <- matrix(readBin("{path}", "double", size * {column_count}), size)
table <- data.frame(values[, -ncol(values)], y = factor(values[, ncol(values)]))
formula <- reformulate(head(names(table), -1), "y")
times <- sapply(1:{repeats}, function(i) system.time({{ fit <<- {call}; vcov(fit) }})[["elapsed"]])
cat(min(times), tail(coef(fit), ncol(values) - 1))
"""


def make_predictors(rng, row_count, column_count):
    X = rng.standard_normal((row_count, column_count)) + 0.5 * rng.standard_normal((row_count, 1))
    return pd.DataFrame(X).add_prefix("x"), X @ rng.standard_normal(column_count) / np.sqrt(column_count)


def make_ordinal(rng, scale=1):
    table, predictor = make_predictors(rng, int(200_000 * scale), 20)
    table["y"] = np.digitize(predictor + rng.logistic(size=len(table)), [-2, -0.5, 0.5, 2])
    return table, {"family": "ordinal"}


def make_continuous(rng, scale=1):
    table, predictor = make_predictors(rng, int(10_000 * scale), 10)
    table["y"] = (predictor + rng.logistic(size=len(table))).round(4)
    return table, {"family": "ordinal"}


def make_probit(rng, scale=1):
    table, predictor = make_predictors(rng, int(500_000 * scale), 50)
    table["y"] = (predictor + rng.standard_normal(len(table)) > 0).astype(int)
    return table, {"link": "probit"}


def time_r_peer(package, call, table, repeats):
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.bin")
        table.to_numpy(float).T.tofile(path)
        shape = {"row_count": len(table), "column_count": table.shape[1]}
        program = R_PROGRAM.format(package=package, call=call, path=path.as_posix(), repeats=repeats, **shape)
        result = subprocess.run(["Rscript", "-e", program], capture_output=True, text=True)
    if result.returncode:
        return None
    seconds, *slopes = map(float, result.stdout.split())
    return seconds, slopes


def time_statsmodels(table, repeats):
    from statsmodels.api import Probit, add_constant

    def fit_probit():
        result = Probit(table["y"], add_constant(table.drop(columns="y"))).fit(disp=False)
        return result.params.to_numpy()[1:], result.bse

    seconds, (slopes, _) = best_time(fit_probit, 0, repeats)
    return seconds, slopes


ORM = partial(time_r_peer, "rms", "orm(formula, table)")
CLM = partial(time_r_peer, "ordinal", "clm(formula, data = table)")
WORKLOADS = {
    "ordinal": (make_ordinal, {"R rms::orm": ORM, "R ordinal::clm": CLM}),
    "continuous": (make_continuous, {"R rms::orm": ORM}),
    "probit": (make_probit, {"statsmodels": time_statsmodels}),
}


def compare_with_peers(names, repeats):
    print_header("Problem", "Shape", "Ogive", "Peer", "Its time", "Speed-up", "Largest difference in a slope")
    for name in names:
        make_table, peers = WORKLOADS[name]
        table, options = make_table(np.random.default_rng(0))
        seconds, model = best_time(partial(ogive.fit, table, target="y", **options), at_least=3)
        shape = f"{len(table):,} x {table.shape[1] - 1}, {len(model.classes):,} classes"
        for peer, time_peer in peers.items():
            cells = ["not installed", "", ""]
            if result := time_peer(table, repeats):
                difference = np.abs(model.coef[:-1, 0] - result[1]).max()
                cells = [duration(result[0]), f"{result[0] / seconds:.1f}x", f"{difference:.0e}"]
            print_row(name, shape, duration(seconds), peer, *cells)


def measure_scaling(workloads, names, scales):
    print_header("Problem", "Rows", "Time", "For a million rows", "Added peak memory, in tables")
    for name in names:
        for scale in scales:
            table, options = workloads[name][0](np.random.default_rng(0), scale)
            call = partial(ogive.fit, table, target="y", **options)
            ogive.fit(table.head(20_000), target="y", **options)  # Loading kernels belongs to no measurement.
            tracemalloc.start()
            call()
            ratio = tracemalloc.get_traced_memory()[1] / table.memory_usage().sum()
            tracemalloc.stop()
            seconds = best_time(call, 1, 1)[0]
            rate = duration(1e6 * seconds / len(table))
            print_row(name, f"{len(table):,}", duration(seconds), rate, f"{ratio:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=list(WORKLOADS))
    parser.add_argument("--repeats", type=int, default=2, help="runs of each peer")
    parser.add_argument(
        "--scales", type=float, nargs="+", help="time these multiples of the rows, without peers"
    )
    arguments = parser.parse_args()
    if arguments.scales:
        measure_scaling(WORKLOADS, arguments.names or WORKLOADS, arguments.scales)
    else:
        compare_with_peers(arguments.names or WORKLOADS, arguments.repeats)


if __name__ == "__main__":
    main()
