"""The speed of the optimism bootstrap against R's rms, and of margins against `predict_proba`.

Run `python benchmarks/postestimation.py [bootstrap] [margins]`. The comparison needs Rscript with rms.
"""

import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
from timing import best_time, duration, print_header, print_row

import ogive

R_SCRIPT = """
suppressMessages(library(rms))
d <- read.csv(commandArgs(TRUE))
run <- function(count) validate(lrm(y ~ ., d, x = TRUE, y = TRUE), B = count)
invisible(run(2))
seconds <- system.time(result <- run(200))[["elapsed"]]
cat(seconds, result["Dxy", "index.corrected"] / 2 + 0.5)
"""


def generate_table(row_count, column_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count))
    y = X @ rng.normal(scale=0.3, size=column_count) + rng.logistic(size=row_count) > 0.5
    return pl.DataFrame(X).with_columns(y=y.astype(int))


def measure_bootstrap():
    table = generate_table(5000, 20)
    seconds, model = best_time(lambda: ogive.fit(table, target="y", validate="bootstrap"))
    with tempfile.TemporaryDirectory() as directory:
        table.write_csv(path := Path(directory, "table.csv"))
        output = subprocess.run(["Rscript", "-e", R_SCRIPT, path], capture_output=True, check=True).stdout
    r_seconds, r_auc = map(float, output.split())
    print_header("200 resamples of 5,000 x 20", "Time", "Corrected ROC AUC")
    print_row("Ogive", duration(seconds), f"{model.evaluations[-1].roc_auc:.4f}")
    print_row("rms::validate", f"{duration(r_seconds)} ({r_seconds / seconds:.1f}x)", f"{r_auc:.4f}")


def measure_peak_megabytes(call):
    """The peak of NumPy's and Python's allocations; the table itself is not counted."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def measure_margins(column_count):
    table = generate_table(1_000_000, column_count)
    table = table.with_columns(arm=np.random.default_rng(1).choice(["a", "b", "c"], len(table)))
    model = ogive.fit(table[:50_000], target="y")
    predict_seconds, _ = best_time(lambda: model.predict_proba(table))
    print_header(
        f"Margins of 1,000,000 x {column_count + 1}",
        "Time",
        "For each value, in predict_proba calls",
        "Peak memory",
    )
    print_row("predict_proba", duration(predict_seconds), 1, "")
    for values in (["a"], ["a", "b", "c"]):

        def compute_margins(values=values):
            return ogive.compute_margins(model, table, at={"arm": values})

        seconds, _ = best_time(compute_margins)
        ratio, peak = seconds / len(values) / predict_seconds, measure_peak_megabytes(compute_margins)
        print_row(f"{len(values)} at", duration(seconds), f"{ratio:.2f}", f"{peak:.0f} MB")


if __name__ == "__main__":
    names = sys.argv[1:] or ["bootstrap", "margins"]
    if "bootstrap" in names:
        measure_bootstrap()
    for column_count in (2, 20) if "margins" in names else ():
        measure_margins(column_count)
