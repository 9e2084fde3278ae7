"""Decides where the training table is held."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ogive.data import ProgressTracker
from ogive.errors import import_optional
from ogive.fitting.options import Options
from ogive.fitting.sources import streaming
from ogive.fitting.sources.source import Source
from ogive.preprocessing import open_table
from ogive.progress import report_progress


@contextmanager
def open_source(data: Any, options: Options) -> Iterator[Source]:
    """Read the table into memory, unless the options, its type or its size call for partitions."""
    report_progress("Reading the data")
    uses_dask = options.scheduler is not None or _is_dask_frame(data)
    if not uses_dask and options.memory is None:
        data = open_table(data, options.reading, options.spec)
        if not streaming.exceeds_memory(data):
            yield Source(data.read(), data)
            return
    _reject_in_memory_options(options, uses_dask)
    tracker = ProgressTracker()
    with tracker.capture_stages(), ExitStack() as stack:
        report_progress("Reading the data")
        if uses_dask:
            import_optional("dask", "dask")
            from ogive.fitting.sources import distributed

            # The client must outlive the batches, since the encoded rows are held on it too.
            client = stack.enter_context(distributed.connect_client(options))
            reader = distributed.read_distributed(data, options, client, tracker)
        else:
            reader = streaming.read_streamed(data, options, tracker)
        resources = stack.enter_context(ExitStack())
        yield Source(*resources.enter_context(reader), resources)


def _is_dask_frame(data: Any) -> bool:
    module = sys.modules.get("dask.dataframe")  # Importing Dask would be slow.
    return module is not None and isinstance(data, module.DataFrame)


def _reject_in_memory_options(options: Options, uses_dask: bool) -> None:
    if uses_dask:
        context = "with Dask"
        options.reject(["memory"], "with Dask, whose workers have their own limits")
        if options.scheduler not in (None, "local"):
            options.reject(["threads"], "with a scheduler's address, whose workers have their own")
    else:
        context = "with memory" if options.memory else "on a table this large, which is streamed"
    options.reject(["solver"], f"{context}: gd and sgd need all the rows in memory")
    options.reject(["device"], f"{context}: a GPU needs all the rows in memory")
    if not isinstance(options.cv, int):
        options.reject(["cv"], f"{context}, except as a number of folds")
    if options.scoring != "neg_log_loss":
        options.reject(["scoring"], f"{context}: a scorer needs every held-out row in memory at once")
