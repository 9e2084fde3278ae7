"""Connections to Dask schedulers, and datasets from Dask tasks. Dask is imported on first use."""

import logging
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from types import ModuleType
from typing import Any

from ogive.data.disk import DiskDataset, ScratchFile
from ogive.data.partitioned import PartitionedDataset, ProgressTracker
from ogive.errors import FitError, InputError, import_optional

CONNECT_TIMEOUT = 4


def get_default_client() -> Any:
    """Return the `distributed.Client` that Dask would compute with, or None."""
    client = getattr(import_optional("dask", "dask").base.get_scheduler(), "__self__", None)
    return client if hasattr(client, "submit") else None


@contextmanager
def persist_tasks(
    tasks: Sequence[Any], client: Any, tracker: ProgressTracker
) -> Iterator[PartitionedDataset]:
    """Run each delayed task once, and store its result as a partition: on the cluster, or else on disk."""
    if client is None:
        dask = import_optional("dask", "dask")
        with closing(ScratchFile()) as scratch:
            write = dask.delayed(scratch.write_partition, pure=False)
            extents = dask.compute(*map(write, tasks), scheduler="threads")
            yield DiskDataset(load_partitions=lambda: map(scratch.read_partition, extents), tracker=tracker)
    else:
        from ogive.data.cluster import ClusterDataset, release_on_exit

        with release_on_exit(client.compute(list(tasks))) as futures:
            yield ClusterDataset(client=client, futures=futures, tracker=tracker)


@contextmanager
def connect_scheduler(scheduler: str, worker_count: int | None = None) -> Iterator[Any]:
    """Yield a client of the scheduler at this address or, for "local", of a new local cluster."""
    distributed = import_optional("distributed", "dask")
    with ExitStack() as stack:
        address = scheduler
        if scheduler == "local":
            address = stack.enter_context(start_local_cluster(worker_count))
        try:
            client = distributed.Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
        except ValueError as error:
            raise InputError(
                f"The option scheduler takes local or an address like tcp://host:8786, not '{scheduler}'."
            ) from error
        except OSError as error:
            raise FitError(
                f"No Dask scheduler answers at {scheduler}: check the address, and that it is running."
            ) from error
        yield stack.enter_context(client)


@contextmanager
def start_local_cluster(worker_count: int | None = None) -> Iterator[Any]:
    """Start worker processes, by default one for each core, that listen on the loopback address only."""
    with (
        _isolate_host_process(),
        tempfile.TemporaryDirectory(prefix="ogive-") as directory,
        import_optional("dask", "dask").config.set({"temporary-directory": directory}),
        import_optional("distributed", "dask").LocalCluster(
            host="127.0.0.1",
            n_workers=worker_count,
            threads_per_worker=1,
            dashboard_address=None,
            # Without a dashboard the scheduler still serves health checks, by default on port 8787.
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster


@contextmanager
def _isolate_host_process() -> Iterator[None]:
    """Hide `__main__`, which spawned workers would run again, and undo Dask's changes to `os.environ`."""
    main, environment = sys.modules["__main__"], dict(os.environ)
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
