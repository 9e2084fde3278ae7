"""Time the estimators' other jobs against their peers, and print a Markdown table.

Usage: estimators.py [JOB ...], with jobs among predict, memory, compile, cv, path and sgd.
The path job needs R with glmnet: `Rscript` on the PATH, or named by the variable RSCRIPT.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from contestants import fit_ogive, objective
from sklearn import linear_model
from timing import OUR_GAP, PEER_GAP, best_time, duration, print_header, print_row
from workloads import load

import ogive

FIRST_FIT = """
import time, numpy as np, scipy.sparse as sp
from ogive import LogisticRegression
X = np.random.default_rng(0).standard_normal((20_000, 30))
y = X[:, 0] + np.sin(np.arange(len(X))) > 0
X = {}
begin = time.perf_counter()
LogisticRegression({}).fit(X, y)
print(time.perf_counter() - begin)
"""

GLMNET = """
suppressMessages(library(glmnet))
read <- function(name) readBin(name, "double", file.size(name) / 8)
y <- read("y"); X <- matrix(read("X"), length(y)); lambda <- read("lambda")
thresh <- as.numeric(commandArgs(TRUE)[1])
glmnet.control(fdev = 0, devmax = 1)
run <- function() glmnet(X, y, family = "binomial", lambda = lambda, standardize = FALSE, thresh = thresh)
seconds <- min(replicate(2, system.time(fit <<- suppressWarnings(run()))[["elapsed"]]))
writeBin(c(seconds, as.vector(as.matrix(coef(fit)))), "out")
"""


def print_comparison(job, peer, peer_seconds, ogive_seconds, floor):
    ratio = peer_seconds / ogive_seconds
    target = f"{floor}x" + ("" if ratio >= floor else " (missed)")
    print_row(job, f"{peer}, {duration(peer_seconds)}", duration(ogive_seconds), f"**{ratio:.1f}x**", target)


def time_predict():
    X, y, *_ = load("easy")
    models = [
        estimator_class().fit(X[:5000], y[:5000])
        for estimator_class in (linear_model.LogisticRegression, ogive.LogisticRegression)
    ]
    for job, rows, floor in (("one row", X[:1], 5), ("1,000,000 x 50", X, 1)):
        times = [best_time(lambda m=model, r=rows: m.predict_proba(r), budget=0.4)[0] for model in models]
        print_comparison(f"`predict_proba`, {job}", "scikit-learn", *times, floor)


def measure_memory():
    for name in ("tall", "embeddings"):
        problem = load(name)
        fit_ogive(problem)
        tracemalloc.start()  # NumPy reports its arrays to it, and the kernels allocate nothing large
        fit_ogive(problem)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print_row(
            f"Extra memory, {name}", "", f"{peak / 1e6:.0f} MB", f"{peak / problem.X.nbytes:.0%} of X", "25%"
        )


def time_first_fit():
    cases = {"dense": ("X", ""), "sparse lasso": ("sp.csr_matrix(X * (X > 1))", "l1_ratio=1")}
    for name, case in cases.items():
        with tempfile.TemporaryDirectory() as cache:
            command, environment = [sys.executable, "-c", FIRST_FIT.format(*case)], {"NUMBA_CACHE_DIR": cache}
            cold, warm = (float(subprocess.check_output(command, env=os.environ | environment)) for _ in "12")
        print_row(
            f"First fit, {name}", "", f"{duration(cold)}, then {duration(warm)} in a new process", "", "10 s"
        )


def time_cross_validation():
    X, y, *_ = load("tall")
    X, y = X[:100_000].copy(), y[:100_000]
    options = {"alphas": 10, "cv": 5, "scoring": "neg_log_loss"}
    peer = linear_model.LogisticRegressionCV(solver="newton-cholesky", **options)
    peer_seconds = best_time(lambda: peer.fit(X, y), at_least=1)[0]
    ogive_seconds, model = best_time(lambda: ogive.LogisticRegressionCV(**options).fit(X, y))
    assert np.allclose(model.scores_, peer.scores_, rtol=1e-3)
    print_comparison(
        "10 values of C by 5 folds, 100,000 x 100", "newton-cholesky", peer_seconds, ogive_seconds, 10
    )


def time_lasso_path():
    """glmnet is timed twice: at its loosest threshold that is within 1e-6 at every step, and within 1e-8."""
    if not (rscript := shutil.which(os.environ.get("RSCRIPT", "Rscript"))):
        return print("Skipping the path: there is no Rscript.", file=sys.stderr)
    problem = load("wide_l1")
    ogive_seconds, path = best_time(lambda: ogive.logistic_path(problem.X, problem.y, 100))

    def compute_objectives(coefs, intercepts):
        steps = zip(path.Cs, coefs, intercepts, strict=True)
        return np.array([objective(problem._replace(C=C), coef, intercept) for C, coef, intercept in steps])

    reached, gaps = compute_objectives(path.coefs, path.intercepts), [PEER_GAP, OUR_GAP]
    with tempfile.TemporaryDirectory() as directory:
        for name, values in {
            "X": problem.X.T,
            "y": problem.y,
            "lambda": 1 / path.Cs / len(problem.y),
        }.items():
            values.astype(float).tofile(Path(directory, name))
        Path(directory, "path.R").write_text(GLMNET)
        for exponent in range(7, 15):
            subprocess.run([rscript, "path.R", f"1e-{exponent}"], cwd=directory, check=True)
            seconds, table = np.split(np.fromfile(Path(directory, "out")), [1])
            table = table.reshape(len(path.Cs), -1)
            excess = compute_objectives(table[:, 1:], table[:, 0]) / reached - 1
            assert excess.min() > -OUR_GAP, "glmnet found a lower objective"
            while gaps and excess.max() <= gaps[0]:
                peer = f"glmnet within {gaps.pop(0):.0e}"
                print_comparison("100-step lasso path, wide_l1", peer, seconds[0], ogive_seconds, 2)
            if not gaps:
                break


def time_sgd():
    """An epoch is timed two ways: as a fifth of a whole five-epoch fit, and as the cost of each one more."""

    def time_epoch(make_estimator, X, y):
        five, ten = (best_time(partial(make_estimator(epochs).fit, X, y), budget=1)[0] for epochs in (5, 10))
        return {"a fifth of a fit": five / 5, "each further epoch": (ten - five) / 5}

    for name in ("easy", "text"):
        X, y = (part[:300_000] for part in load(name)[:2])
        peer_seconds = time_epoch(
            lambda n: linear_model.SGDClassifier("log_loss", max_iter=n, tol=None), X, y
        )
        for label, options in {"default batches": {}, "single examples": {"batch_size": 1}}.items():
            ogive_seconds = time_epoch(
                lambda n, options=options: ogive.LogisticRegressionSGD(epochs=n, **options), X, y
            )
            for measure in ogive_seconds:
                job = "SGD, {:,} x {:,}, {}: {}".format(*X.shape, label, measure)
                print_comparison(job, "SGDClassifier", peer_seconds[measure], ogive_seconds[measure], 2)


JOBS = {
    "predict": time_predict,
    "memory": measure_memory,
    "compile": time_first_fit,
    "cv": time_cross_validation,
    "path": time_lasso_path,
    "sgd": time_sgd,
}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= JOBS.keys():
        sys.exit(__doc__)
    warnings.simplefilter("ignore", FutureWarning)
    print_header("Job", "Peer", "Ogive", "Ratio", "Floor or limit")
    for name in sys.argv[1:] or JOBS:
        JOBS[name]()
