"""Time the default fit on 1, 2, 4, 8 and 16 threads, and print a Markdown table.

The serial share is the fraction of a fit's processor time that stays outside the pool on 16 threads. It is
measured on one thread, so it needs neither 16 cores nor an idle machine, and by Amdahl's law it bounds the
speed-up. The last row times a plain read of memory, which bounds a pass over data larger than the cache.
"""

import argparse
import os
import time
from unittest.mock import patch

import numpy as np
from contestants import fit_ogive
from timing import best_time, duration, print_header, print_row
from workloads import WORKLOADS, list_available, load

from ogive.backends import map_ranges_parallel
from ogive.backends.cpu import thread_pool
from ogive.parallel import get_thread_count, limit_threads

MAX_THREAD_COUNT = 16
THREAD_COUNTS = [count for count in (1, 2, 4, 8, MAX_THREAD_COUNT) if count <= os.process_cpu_count()]
MEMORY_PROBE_SIZE = 1 << 27


def report_scaling(name, function):
    times = []
    for count in THREAD_COUNTS:
        with limit_threads(count):
            times.append(best_time(function, 0.6, at_least=1)[0])
    share = measure_serial_share(function)
    bound = 1 / (share + (1 - share) / MAX_THREAD_COUNT)
    print_row(name, *map(duration, times), f"{times[0] / times[-1]:.1f}x", f"{share:.0%} ({bound:.1f}x)")


def measure_serial_share(function):
    """Split the work as for MAX_THREAD_COUNT threads, but run the parts in turn and time them."""
    parallel_seconds = 0.0

    def map_in_turn(task, items, work, context):
        nonlocal parallel_seconds
        is_parallel, start = min(get_thread_count(work), len(items)) > 1, time.thread_time()
        with context, limit_threads(1 if is_parallel else None):
            results = list(map(task, items))
        parallel_seconds += is_parallel * (time.thread_time() - start)
        return iter(results)

    with patch.object(thread_pool, "map_threaded", map_in_turn), limit_threads(MAX_THREAD_COUNT):
        start = time.thread_time()
        function()
        return 1 - parallel_seconds / (time.thread_time() - start)


def read_memory(values):
    return max(map_ranges_parallel(lambda start, stop: values[start:stop].max(), len(values), len(values)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, the real problems")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(list_available()):
        parser.error(f"unknown, or in need of OGIVE_DATA: {', '.join(sorted(unknown))}")
    print_header(
        "Problem",
        *(f"{count} thread{'s' * (count > 1)}" for count in THREAD_COUNTS),
        "Speed-up",
        "Serial share (bound on 16 threads)",
    )
    for name in arguments.names or [
        name for name in list_available() if WORKLOADS[name].group != "generated"
    ]:
        problem = load(name)
        fit_ogive(problem)  # compiles, or loads the cache
        report_scaling(name, lambda problem=problem: fit_ogive(problem))
    values = np.ones(MEMORY_PROBE_SIZE)
    report_scaling("reading 1 GiB", lambda: read_memory(values))


if __name__ == "__main__":
    main()
