"""Whole `ogive.fit` calls for conditional, fixed-effect and random-intercept models; prints Markdown tables.

Each peer that is installed gets the same table, already in memory, and computes standard errors too. The
peers are R's survival and fixest, and the Python packages fereg and glmm. `crossed` needs OGIVE_DATA.
"""

import argparse
import importlib.util
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from families import make_predictors, measure_scaling
from timing import best_time, duration, print_header, print_row
from workloads.registry import get_data_path

import ogive

R_PROGRAM = """
suppressMessages(library({package}))
table <- setNames(as.data.frame(matrix(readBin("{path}", "double", {size}), {row_count})), c({names}))
times <- sapply(1:{repeats}, function(i) system.time({{ fit <<- {call}; vcov(fit) }})[["elapsed"]])
cat(min(times), format(coef(fit), digits = 12))
"""


def make_matched(rng, scale):
    table, predictor = make_predictors(rng, 5 * int(50_000 * scale), 10)
    utility = (predictor + rng.gumbel(size=len(table))).reshape(-1, 5)
    table["y"] = (utility == utility.max(axis=1, keepdims=True)).ravel().astype(int)
    table["stratum"] = np.arange(len(table)) // 5
    return table, {"strata": "stratum"}


def make_panel(rng, scale):
    unit_count = int(50_000 * scale)
    table, predictor = make_predictors(rng, 20 * unit_count, 5)
    table["unit"], table["period"] = (rng.integers(0, count, len(table)) for count in (unit_count, 200))
    predictor += rng.standard_normal(unit_count)[table.unit] + 0.5 * rng.standard_normal(200)[table.period]
    table["y"] = (predictor + rng.logistic(size=len(table)) > 0).astype(int)
    return table, {"fixed_effects": ["unit", "period"], "bias_correction": False}


def make_clustered(rng, scale):
    clinic_count = int(5_000 * scale)
    table, predictor = make_predictors(rng, 40 * clinic_count, 10)
    table["clinic"] = rng.integers(0, clinic_count, len(table))
    predictor += rng.standard_normal(clinic_count)[table.clinic]
    table["y"] = (predictor + rng.logistic(size=len(table)) > 0).astype(int)
    return table, {"random_intercepts": ["clinic"], "quadrature_points": 1}


def load_crossed(rng, scale):
    """Students' ratings of lecturers. A larger table has copies of the students, with the same lecturers."""
    table = pd.read_csv(get_data_path("insteval.csv.gz"))
    copies = [table.assign(s=table.s + index * table.s.max()) for index in range(max(1, int(scale)))]
    table = pd.concat(copies, ignore_index=True).assign(y=lambda rows: (rows.y > 3).astype(int))
    return table, {"features": ["studage", "lectage", "service"], "random_intercepts": ["s", "d"]}


def time_r_peer(package, call, table, terms, repeats):
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.bin")
        table.to_numpy(float).T.tofile(path)
        program = R_PROGRAM.format(
            package=package,
            call=call.format(terms),
            path=path.as_posix(),
            size=table.size,
            row_count=len(table),
            names=", ".join(map(repr, table.columns)),
            repeats=repeats,
        )
        result = subprocess.run(["Rscript", "-e", program], capture_output=True, text=True)
    if result.returncode:
        return None
    seconds, *slopes = map(float, result.stdout.split())
    return seconds, slopes


def time_fereg(table, terms, repeats):
    if not importlib.util.find_spec("fereg"):
        return None
    from fereg import feglm

    call = partial(feglm, f"y ~ {terms} | unit + period", table, "logit", vcov="iid")
    seconds, fit = best_time(call, 0, repeats)
    return seconds, np.asarray(fit.coef())


def time_glmm(groups, table, terms, repeats):
    if not importlib.util.find_spec("glmm"):
        return None
    import glmm

    columns = {name: values.to_numpy(float) for name, values in table.items()}
    columns |= {group: table[group].astype(str).to_numpy() for group in groups}
    formula = " + ".join([f"y ~ {terms}", *(f"(1 | {group})" for group in groups)])
    seconds, fit = best_time(partial(glmm.fit, columns, formula, "binomial"), 0, repeats)
    return seconds, np.asarray(fit.beta)[1:]


CLOGIT = partial(time_r_peer, "survival", "clogit(y ~ {} + strata(stratum), table)")
FIXEST = partial(time_r_peer, "fixest", "feglm(y ~ {} | unit + period, table, 'logit', vcov = 'iid')")
WORKLOADS = {
    "matched": (make_matched, {"clogit": CLOGIT}),
    "panel": (make_panel, {"fereg": time_fereg, "fixest": FIXEST}),
    "clustered": (make_clustered, {"glmm": partial(time_glmm, ["clinic"])}),
    "crossed": (load_crossed, {"glmm": partial(time_glmm, ["s", "d"])}),
}


def compare_with_peers(names, repeats, skipped_peers):
    print_header("Problem", "Rows", "Ogive", "Peer", "Its time", "Speed-up", "Largest difference in a slope")
    for name in names:
        make_table, peers = WORKLOADS[name]
        table, options = make_table(np.random.default_rng(0), 1)
        seconds, model = best_time(partial(ogive.fit, table, target="y", **options), at_least=3)
        for peer, time_peer in peers.items():
            cells = ["not run", "", ""]
            if peer not in skipped_peers and (
                result := time_peer(table, " + ".join(model.encoder.names), repeats)
            ):
                difference = np.abs(model.coef[:-1, 0] - result[1]).max()
                cells = [duration(result[0]), f"{result[0] / seconds:.1f}x", f"{difference:.0e}"]
            print_row(name, f"{len(table):,}", duration(seconds), peer, *cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=list(WORKLOADS))
    parser.add_argument("--repeats", type=int, default=2, help="runs of each peer")
    parser.add_argument("--skip", nargs="+", default=[], help="peers to leave out")
    parser.add_argument(
        "--scales", type=float, nargs="+", help="time these multiples of the rows, without peers"
    )
    arguments = parser.parse_args()
    names = arguments.names or list(WORKLOADS)
    if arguments.scales:
        measure_scaling(WORKLOADS, names, arguments.scales)
    else:
        compare_with_peers(names, arguments.repeats, arguments.skip)


if __name__ == "__main__":
    main()
