"""Runs kernels on the thread pool, which shares the cores with BLAS."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ContextDecorator
from functools import cache
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController

from ogive.parallel import MIN_WORK_PER_THREAD, get_thread_count, map_threaded

# Python handles Ctrl-C only between kernel calls.
_MAX_WORK_PER_CALL = 500_000_000
# The cost of allocating and adding one element of a range's result.
_WORK_PER_RESULT_ELEMENT = 8


@cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _SerialBlas(ContextDecorator):
    """Limits BLAS to one thread while any fit runs, because its idle threads would spin on the pool's cores.

    The limit is process-wide, so it is reference-counted. It may be set and restored by different threads,
    so neither remains threadpoolctl's controlling thread.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.reference_count = 0
        self.limiter: Any = None

    def __enter__(self) -> None:
        with self.lock:
            if not self.reference_count:
                self.limiter = _get_blas_controller().limit(limits=1)
                OpenBLASController.clear_controlling_thread()
            self.reference_count += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.reference_count -= 1
            if not self.reference_count:
                self.restore_limits()

    def restore_limits(self) -> None:
        self.limiter.restore_original_limits()
        OpenBLASController.clear_controlling_thread()


serial_blas = _SerialBlas()


def _reset_after_fork() -> None:
    """The fits that the parent's threads were running do not exist in the child."""
    if serial_blas.reference_count:
        serial_blas.restore_limits()
    serial_blas.reference_count = 0
    serial_blas.lock.release()


if hasattr(os, "register_at_fork"):
    # The lock is held across a fork, so that the child never inherits a partly applied limit.
    os.register_at_fork(
        before=serial_blas.lock.acquire,
        after_in_parent=serial_blas.lock.release,
        after_in_child=_reset_after_fork,
    )


def map_parallel[T](function: Callable[[Any], T], items: Sequence[Any], work: float) -> Iterator[T]:
    """`map_threaded`, for a `function` that may call BLAS."""
    return map_threaded(function, items, work, serial_blas)


def map_ranges_parallel[T](
    function: Callable[[int, int], T], length: int, work: float, result_size: int = 0
) -> Iterator[T]:
    """Yield `function(start, stop)` for ranges that cover `length` and never depend on timing.

    Each range allocates a result of `result_size` elements, so large results get fewer ranges.
    """
    result_cost = _WORK_PER_RESULT_ELEMENT * result_size
    thread_count = get_thread_count(work / max(1, result_cost / MIN_WORK_PER_THREAD))
    count = max(1, min(length, thread_count * (1 + int(work // (thread_count * _MAX_WORK_PER_CALL)))))
    if count == 1:
        return iter([function(0, length)])
    ranges = [(length * index // count, length * (index + 1) // count) for index in range(count)]
    return map_parallel(lambda bounds: function(*bounds), ranges, thread_count * MIN_WORK_PER_THREAD)


def run_ranges_parallel(function: Callable[[int, int], object], length: int, work: float) -> None:
    """As `map_ranges_parallel`, for a `function` that writes its results in place."""
    list(map_ranges_parallel(function, length, work))
