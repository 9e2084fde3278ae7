"""One fork-safe thread pool, and the number of its threads that some work may use."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any

from ogive.errors import InputError
from ogive.parallel.cgroups import read_cpu_quota

MIN_WORK_PER_THREAD = 400_000
"""The approximate cost of waking a thread. All work is counted in multiply-adds."""
# NumPy releases the GIL only inside each call, so threads would mostly wait for it on shorter columns.
_MIN_THREADED_ROWS = 30_000
_NO_CONTEXT = nullcontext()
# Threads start on demand. The spare ones serve concurrent fits.
_MIN_POOL_SIZE = 32

_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


@cache
def _count_available_cores() -> int:
    """Apply CPU affinity, a container's quota, and OMP_NUM_THREADS, which joblib and Dask set in workers."""
    variable = os.environ.get("OMP_NUM_THREADS", "")
    requested = int(variable) if variable.isdigit() else 0
    return math.ceil(min(os.process_cpu_count() or 1, read_cpu_quota(), requested or math.inf))


@contextmanager
def limit_threads(count: int | None) -> Iterator[None]:
    """Run the fits inside the block on at most `count` threads (None: keep the current limit)."""
    if count is not None and count < 1:
        raise InputError(f"threads must be at least 1, not {count}.")
    token = _thread_limit.set(count or _thread_limit.get())
    try:
        yield
    finally:
        _thread_limit.reset(token)


@cache
def _get_executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(_MIN_POOL_SIZE, _count_available_cores()), "ogive")


if hasattr(os, "register_at_fork"):  # The parent's threads do not exist in the child.
    os.register_at_fork(after_in_child=_get_executor.cache_clear)


def get_thread_count(work: float) -> int:
    """Return the number of threads to use for `work` multiply-adds, within the current limit."""
    return max(1, min(_thread_limit.get() or _count_available_cores(), int(work // MIN_WORK_PER_THREAD)))


def map_threaded[T](
    function: Callable[[Any], T],
    items: Sequence[Any],
    work: float,
    context: AbstractContextManager = _NO_CONTEXT,
) -> Iterator[T]:
    """Yield `function(item)` in order, on as many threads as the total `work` justifies.

    `context` is entered while several threads run.
    """
    thread_count = min(get_thread_count(work), len(items))
    if thread_count <= 1:
        yield from map(function, items)
        return
    for start in range(0, len(items), thread_count):
        # Nested parallelism could deadlock, with every worker waiting for another.
        with context, limit_threads(1):
            futures = [
                _get_executor().submit(copy_context().run, function, item)
                for item in items[start + 1 : start + thread_count]
            ]
            results = [function(items[start])]
            # On a busy machine a worker may not have started yet, and running its task here is faster.
            results += [
                function(items[index]) if future.cancel() else future.result()
                for index, future in enumerate(futures, start + 1)
            ]
        yield from results


def map_columns[T](function: Callable[[Any], T], columns: Sequence[Any], row_count: int) -> list[T]:
    """Return `function(column)` for each of `columns`, on threads if `row_count` is large."""
    work = len(columns) * MIN_WORK_PER_THREAD if row_count >= _MIN_THREADED_ROWS else 0
    return list(map_threaded(function, columns, work))
