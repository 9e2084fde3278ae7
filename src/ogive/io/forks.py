"""Polars' threads do not survive `fork`, and a child that submits work to them deadlocks."""

import os
from contextlib import suppress
from pathlib import Path

from ogive.errors import OgiveError

_has_threads = False
_has_lost_threads = False


def check_polars_threads() -> None:
    """Raise `OgiveError` if polars would deadlock. Call it before any multithreaded polars operation."""
    if _has_lost_threads:
        raise OgiveError(
            "This process was forked from one that had used polars, whose threads do not survive a fork: "
            'start workers with multiprocessing.get_context("spawn"), or with joblib.'
        )


def _record_threads() -> None:
    # Asking polars would start the threads. Linux lists them by name, and fork is seldom used elsewhere.
    global _has_threads
    for name in () if _has_threads else Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):  # The thread has just ended.
            _has_threads |= name.read_bytes() == b"polars-0\n"


def _mark_threads_lost() -> None:
    global _has_lost_threads
    _has_lost_threads = _has_threads


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_record_threads, after_in_child=_mark_threads_lost)
