"""Time standard errors against statsmodels, and Firth's estimate against firthmodels; print a Markdown table.

Each pair must agree before its times count. Name some of the rows on the command line to run only those.
The first run also compiles firthmodels' kernels, which takes half a minute; it caches them.
"""

import sys

import numpy as np
import statsmodels.api as sm
from firthmodels import FirthLogisticRegression
from scipy.special import expit
from timing import best_time, duration, print_header, print_row
from workloads import load

from ogive.backends import as_design_matrix
from ogive.data import Partition
from ogive.inference import InferenceOptions, diagnose_separation, run_inference
from ogive.optimize import solve


def prepare_standard_errors(X, y):
    Z = sm.add_constant(X, prepend=False)

    def run_peer():
        fitted = sm.Logit(y, Z).fit(disp=0)
        return fitted.params, fitted.bse

    def run_ogive():
        result = run_inference(Partition(as_design_matrix(X), y))
        return result.coef[:, 0], result.se[:, 0]

    return "statsmodels", run_ogive, run_peer, 1e-6


def prepare_firth(n, p):
    """Ogive's time includes a likelihood-ratio test of each term, which the peer is not asked for."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    X[:, -1] = X[:, -1] > 1.3
    y = (rng.random(n) < expit(X @ rng.standard_normal(p) / np.sqrt(p) - 1)).astype(int)

    def run_peer():
        fitted = FirthLogisticRegression().fit(X, y)
        return np.append(fitted.coef_, fitted.intercept_), *fitted.conf_int(method="pl").T

    def run_ogive():
        result = run_inference(Partition(as_design_matrix(X), y), InferenceOptions(method="firth"))
        return result.coef[:, 0], result.low[:, 0], result.high[:, 0]

    FirthLogisticRegression().fit(X[:100, -3:], y[:100]).conf_int(method="pl")  # compiles
    return "firthmodels", run_ogive, run_peer, 1e-3


JOBS = {
    "tall": (
        "Coefficients and standard errors, 500,000 x 100",
        lambda: prepare_standard_errors(*load("tall")[:2]),
    ),
    "firth_tiny": ("Firth with profile intervals, 80 x 3", lambda: prepare_firth(80, 3)),
    "firth_small": ("Firth with profile intervals, 300 x 8", lambda: prepare_firth(300, 8)),
    "firth_large": ("Firth with profile intervals, 20,000 x 30", lambda: prepare_firth(20_000, 30)),
}


def main():
    print_header("Job", "Ogive", "Peer", "Peer's time", "Speed-up")
    for name in sys.argv[1:] or JOBS:
        title, prepare = JOBS[name]
        peer_name, run_ogive, run_peer, tolerance = prepare()
        our_time, result = best_time(run_ogive, budget=0.5)
        peer_time, expected = best_time(run_peer, budget=0.5, at_least=1)
        np.testing.assert_allclose(result, expected, rtol=tolerance, atol=tolerance / 10)
        speedup = f"{peer_time / our_time:.1f}x"
        print_row(title, duration(our_time), peer_name, duration(peer_time), speedup)
    if not sys.argv[1:]:
        time_separation_check()


def time_separation_check():
    print()
    print_header("Problem", "Unpenalised fit", "Its check for separation")
    for name in "easy", "unscaled", "small":
        X, y = load(name)[:2]
        rows = Partition(as_design_matrix(X), y)
        fit_time, solution = best_time(lambda rows=rows: solve(rows), budget=0.5)
        check_time, result = best_time(
            lambda rows=rows, coef=solution.coef: diagnose_separation(rows, coef), 0.5
        )
        print_row(name + " (separated)" * bool(result), duration(fit_time), duration(check_time))


if __name__ == "__main__":
    main()
