"""Time whole `ogive fit` commands that search for C or profile Firth's likelihood, as a Markdown table.

    OGIVE_DATA=DIRECTORY python benchmarks/default_commands.py [NAME ...] [--baseline CHECKOUT]

Each command is fitted to nine rows in ten and scored on the rest. With `--baseline`, the source of another
checkout runs the same command straight afterwards. Kernels are compiled by a first run on a sample.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from commands import OGIVE, measure_process
from timing import print_header, print_row

CHECKOUT = Path(__file__).resolve().parent.parent
FLIGHT_COLUMNS = "month,hour,distance,carrier,origin,dest,tailnum"
CREDIT_CATEGORIES = "SEX,EDUCATION,MARRIAGE,PAY_0,PAY_2,PAY_3,PAY_4,PAY_5,PAY_6"
COMMANDS = {
    "newsgroups": "--target group --features text",
    "covtype": "--target Cover_Type",
    "flights_classes": f"--target delay --features {FLIGHT_COLUMNS}",
    "flights_lasso": f"--target late --features {FLIGHT_COLUMNS} --penalty lasso",
    "mnist_lasso": "--target column_784 --penalty lasso",
    "credit_firth": f"--target default_payment_next_month --categorical {CREDIT_CATEGORIES}",
    "levels_firth": "--target y --categorical level",
}
HELD_OUT_STRIDE, WARM_UP_ROW_COUNT = 10, 2000


def load_table(name):
    import numpy as np
    import polars as pl

    def read_file(stem, **options):
        path = Path(os.environ["OGIVE_DATA"], "files", f"{stem}.csv.gz")
        return pl.read_csv(path, infer_schema_length=None, **options)

    match name.partition("_")[0]:
        case "newsgroups":
            return read_file("20newsgroups")
        case "covtype":
            return read_file("covtype")
        case "flights":
            minutes = pl.col("arr_delay")
            delay = pl.when(minutes > 15).then(2).when(minutes > -10).then(1).otherwise(0)
            table = read_file("flights", null_values="NA").drop_nulls("arr_delay")
            return table.with_columns(delay=delay, late=(minutes > 15).cast(pl.Int8))
        case "mnist":
            return read_file("mnist_5k", has_header=False, new_columns=[f"column_{j}" for j in range(785)])
        case "credit":
            return read_file("UCI_Credit_Card").drop("ID")
    rng, row_count = np.random.default_rng(0), 445  # 400 training rows
    x, level = rng.standard_normal(row_count), rng.permutation(row_count) % 100
    y = rng.logistic(size=row_count) < x + 0.5 * rng.standard_normal(100)[level]
    return pl.DataFrame({"x": x, "level": level, "y": y.astype(int)})


def write_tables(name, directory):
    import polars as pl

    table = load_table(name)
    is_held_out = pl.int_range(pl.len()) % HELD_OUT_STRIDE == 0
    train = table.filter(~is_held_out)
    train.write_csv(directory / f"{name}_train.csv")
    table.filter(is_held_out).write_csv(directory / f"{name}_test.csv")
    train.sample(min(WARM_UP_ROW_COUNT, len(train)), seed=0).write_csv(directory / f"{name}_sample.csv")


def measure_command(name, directory, checkout, warm_up):
    """Return the seconds, peak megabytes and held-out log loss of one command on the source in `checkout`."""
    os.environ["PYTHONPATH"] = str(checkout / "src")
    model, arguments = directory / "model.json", COMMANDS[name].split()
    if warm_up:
        sample = directory / f"{name}_sample.csv"
        subprocess.run([*OGIVE, "fit", sample, *arguments], capture_output=True, check=False)
    costs = measure_process([*OGIVE, "fit", directory / f"{name}_train.csv", *arguments, "--out", model])
    scores = subprocess.check_output([*OGIVE, "evaluate", model, directory / f"{name}_test.csv", "--json"])
    return *costs, json.loads(scores)["log_loss"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", choices=COMMANDS, help=", ".join(COMMANDS))
    parser.add_argument("--baseline", type=Path, metavar="CHECKOUT", help="another checkout to run")
    parser.add_argument("--no-warm-up", action="store_true", help="the kernels are already compiled")
    arguments = parser.parse_args()
    checkouts = [CHECKOUT, *filter(None, [arguments.baseline])]
    print_header("Command", *["Time, memory, log loss", "Baseline"][: len(checkouts)])
    # A child's peak memory starts from its parent's, so the tables are made in another process.
    executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with executor, tempfile.TemporaryDirectory() as directory:
        for name in arguments.names or COMMANDS:
            executor.submit(write_tables, name, Path(directory)).result()
            runs = [
                measure_command(name, Path(directory), each, not arguments.no_warm_up) for each in checkouts
            ]
            print_row(name, *("{:.2f} s, {:,.0f} MB, {:.5f}".format(*run) for run in runs))


if __name__ == "__main__":
    sys.exit(main())
