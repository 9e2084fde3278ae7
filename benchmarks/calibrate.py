"""Find each problem's optimum and each peer's loosest tolerance, for race.py.

Peers run on one thread and are judged by processor time, so a busy machine does not matter. Each run
is a forked child with a timeout. Results are kept in .race/; delete a file there to calibrate again.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", NUMBA_NUM_THREADS="1")

import argparse
import json
import multiprocessing
import signal
import sys
import time

import scipy.sparse as sp
from contestants import PEERS, entrants, objective, sample
from timing import PEER_GAP, SCRATCH
from workloads import list_available, load

FIRST_TIMEOUT = 90.0  # seconds, until some peer has finished
HEADROOM = 2.0  # a peer this much slower than the best on one thread cannot win on two


def run_with_timeout(peer, problem, tol, timeout):
    """The objective that a peer reaches and its processor time, or None if it runs out of time."""

    def run(pipe):
        if peer == "scikit-learn-intelex":
            __import__("daal4py").daalinit(1)
        PEERS[peer].fit(sample(problem), 1e-2)
        signal.setitimer(signal.ITIMER_PROF, timeout)  # unhandled, the signal ends the child
        begin = time.thread_time()
        fitted = PEERS[peer].fit(problem, tol)
        seconds = time.thread_time() - begin
        signal.setitimer(signal.ITIMER_PROF, 0)
        pipe.send((objective(problem, *fitted), seconds))

    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=run, args=(sender,))
    child.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        return None
    finally:
        child.join()


def find_loosest_tolerance(peer, problem, optimum, timeout):
    """The loosest tolerance, to half a decade, that comes close enough, with its time."""

    def attempt(exponent):
        result = run_with_timeout(peer, problem, 10.0**exponent, timeout)
        if result is None:
            return None
        return {"tol": 10.0**exponent, "seconds": result[1]} if result[0] / optimum - 1 <= PEER_GAP else False

    exponent = -3
    found = attempt(exponent)
    while found and exponent < 4 and (looser := attempt(exponent + 1)):
        exponent, found = exponent + 1, looser
    while found is False and exponent > -12:
        exponent -= 1
        found = attempt(exponent)
    return attempt(exponent + 0.5) or found


def find_optimum(problem, peers):
    """The objective of a peer that is run as far as it will go, in float64."""
    problem = problem._replace(X=problem.X.astype(float, copy=False))
    tol = 1e-9 if problem.l1_ratio else 1e-11
    for peer in peers:
        if result := run_with_timeout(peer, problem, tol, 3 * FIRST_TIMEOUT):
            return result[0]
    raise RuntimeError("No peer finds the optimum in time.")


def calibrate(name, chosen_peers):
    problem = load(name)
    peers = entrants(problem)
    if sp.issparse(problem.X) or problem.y.max() > 1 or problem.X.shape[1] > 500:
        peers.sort(key=lambda peer: peer == "newton-cholesky")  # a likely winner first tightens the timeout
    peers = chosen_peers or peers
    for peer in set(peers) - {"scikit-learn-intelex"}:  # its thread pool would not survive a fork
        PEERS[peer].fit(sample(problem), 1e-2)
    optimum, timeout, finishers = find_optimum(problem, peers), FIRST_TIMEOUT, {}
    for peer in peers:
        if found := find_loosest_tolerance(peer, problem, optimum, timeout):
            finishers[peer] = found
            timeout = min(timeout, HEADROOM * found["seconds"] + 0.05)
        print(name, peer, found or "not within the timeout", file=sys.stderr, flush=True)
    SCRATCH.mkdir(exist_ok=True)
    (SCRATCH / f"{name}.json").write_text(json.dumps({"optimum": optimum, "peers": finishers}, indent=1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--peers", nargs="+", choices=PEERS, help="try only these, in this order")
    arguments = parser.parse_args()
    for name in arguments.names or list_available():
        if not (SCRATCH / f"{name}.json").exists():
            calibrate(name, arguments.peers)
