"""Time the default fit beside the fastest peer and scikit-learn's default call, and print a Markdown table.

One outside function evaluates the objective. Ogive must come within 1e-8 of the optimum; each peer has the
loosest tolerance that brings it within 1e-6 (see calibrate.py, which runs first where it has not yet).
The whole `fit` call is timed: the best of several runs, or one run if that takes over 1.5 seconds.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from contestants import PEERS, fit_ogive, fit_scikit_learn_default, objective, sample
from timing import OUR_GAP, PEER_GAP, SCRATCH, best_time, duration, print_header, print_row
from workloads import WORKLOADS, list_available, load


class Result(NamedTuple):
    name: str
    peer: str
    speedup: float
    is_accurate: bool


def load_calibration(name):
    path = SCRATCH / f"{name}.json"
    if not path.exists():
        subprocess.run([sys.executable, Path(__file__).with_name("calibrate.py"), name], check=True)
    return json.loads(path.read_text())


def time_peer(peer, problem, tol, optimum):
    """A peer's time. More threads can change its path, so its gap is checked again."""
    PEERS[peer].fit(sample(problem), 1e-2)
    for factor in (1, 10**-0.5, 0.1):
        seconds, fitted = best_time(lambda t=tol * factor: PEERS[peer].fit(problem, t), 0.7, at_least=1)
        if objective(problem, *fitted) / optimum - 1 <= PEER_GAP:
            return seconds
    return float("inf")


def time_problem(name, peer_count):
    calibration, problem = load_calibration(name), load(name)
    fit_ogive(problem)  # compiles, or loads the cache
    seconds, fitted = best_time(lambda: fit_ogive(problem), at_least=1)
    value = objective(problem, *fitted)
    optimum = min(calibration["optimum"], value)
    gap = value / optimum - 1

    ranked = sorted(calibration["peers"].items(), key=lambda item: item[1]["seconds"])
    peer_times = {
        peer: time_peer(peer, problem, found["tol"], optimum)
        for rank, (peer, found) in enumerate(ranked)
        # One run cannot rank fits that take milliseconds, and they cost nothing to repeat.
        if found["seconds"] < 0.02 or (rank < peer_count and found["seconds"] < 2 * ranked[0][1]["seconds"])
    }
    peer = min(peer_times, key=peer_times.get)
    default_seconds, fitted = best_time(lambda: fit_scikit_learn_default(problem), 0.7, at_least=1)
    result = Result(name, peer, peer_times[peer] / seconds, gap <= OUR_GAP)
    print_row(
        name,
        WORKLOADS[name].group,
        problem.describe(),
        f"{duration(seconds)} ({gap:.0e}{'' if result.is_accurate else ', too far'})",
        f"{peer}, {duration(peer_times[peer])}",
        f"**{result.speedup:.1f}x**",
        f"{duration(default_seconds)} ({objective(problem, *fitted) / optimum - 1:.0e})",
        f"{default_seconds / seconds:.1f}x",
    )
    return result


def draw_chart(results, path):
    from matplotlib.figure import Figure

    results = sorted(results, key=lambda result: result.speedup)
    figure = Figure(figsize=(7, 0.9 + 0.26 * len(results)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh([r.name for r in results], [r.speedup for r in results], color="#2b6cb0")
    axes.bar_label(bars, [f"{r.speedup:.1f}x  {r.peer}" for r in results], padding=4, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xlabel="Times faster than the fastest peer", xlim=(0, 1.35 * results[-1].speedup))
    axes.margins(y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=150)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"among {', '.join(WORKLOADS)}")
    parser.add_argument("--peers", type=int, default=3, help="how many of the leading peers to time")
    parser.add_argument("--chart", type=Path, help="write a bar chart of the real problems (.svg or .png)")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(list_available()):
        parser.error(f"unknown, or in need of OGIVE_DATA: {', '.join(sorted(unknown))}")

    default_columns = "scikit-learn's default (gap)", "Speed-up"
    print_header("Problem", "Group", "Shape", "Ogive (gap)", "Fastest peer", "Speed-up", *default_columns)
    results = [time_problem(name, arguments.peers) for name in arguments.names or list_available()]
    print()
    for groups in (["tuned", "held out"], ["tuned"], ["held out"], ["generated"]):
        if speedups := [result.speedup for result in results if WORKLOADS[result.name].group in groups]:
            print(f"Geometric mean, {' and '.join(groups)}: {statistics.geometric_mean(speedups):.1f}x")
    if arguments.chart:
        draw_chart([r for r in results if WORKLOADS[r.name].group != "generated"], arguments.chart)
    return 0 if all(result.is_accurate for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
