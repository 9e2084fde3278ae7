"""What the solver's benchmarks share: the stopwatch, the rules on accuracy and the table."""

import time
from pathlib import Path

SCRATCH = Path(__file__).resolve().parent.parent / ".race"
OUR_GAP = 1e-8  # relative distances from the optimal objective
PEER_GAP = 1e-6


def best_time(call, budget=1.5, at_least=2):
    """The least time of `call`, repeated for about `budget` seconds, and its result."""
    time.sleep(0.2)  # the last contestant's BLAS or OpenMP threads spin for a while
    times = []
    while len(times) < at_least or sum(times) < budget:
        begin = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - begin)
    return min(times), result


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def print_header(*names):
    print_row(*names)
    print_row(*["---"] * len(names))


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
