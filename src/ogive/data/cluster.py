"""A dataset whose partitions stay on Dask workers. A pass sends a function and receives one sum.

Every partition is the result of a task and is never uploaded, so Dask can recompute it if its worker dies.
"""

import pickle
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import Any

from dask.sizeof import sizeof
from distributed import Client, Future, KilledWorker
from distributed.client import FutureCancelledError
from distributed.comm import CommClosedError

from ogive.backends import limit_threads, serial_blas
from ogive.data.dataset import Partition
from ogive.data.partitioned import FAN_IN, PartitionedDataset, add_all, apply_transforms, estimate_byte_size
from ogive.errors import FitError

WORKER_TIMEOUT = 30.0
"""The seconds for which a cluster may have no workers."""
_POLL_INTERVAL = 1.0

# Dask moves a task to its data, instead of the reverse, only if it knows that the data is large.
sizeof.register(Partition, estimate_byte_size)


@dataclass(frozen=True, eq=False, kw_only=True)
class ClusterDataset(PartitionedDataset):
    """One future for each partition."""

    client: Client
    futures: Sequence[Future]

    def map_reduce[T](self, function: Callable[..., T], *args: Any) -> T:
        """See `PartitionedDataset`."""
        token, task = uuid.uuid4().hex, self.map_partitions(function, *args)._build_task()
        graph: dict[Any, Any] = {(f"ogive-sum-{token}", i): (task, f) for i, f in enumerate(self.futures)}
        keys = list(graph)
        while len(keys) > FAN_IN:  # The client computes the root of the tree, which saves a round trip.
            groups = list(batched(keys, FAN_IN, strict=False))
            keys = [(f"ogive-add-{token}", len(graph) + i) for i in range(len(groups))]
            graph |= {key: (add_all, *group) for key, group in zip(keys, groups)}
        self.tracker.start_pass()
        try:
            with release_on_exit(self.client.get(graph, keys, sync=False)) as subtrees:
                for subtree in subtrees:
                    self._wait_for_result(subtree)
                result = add_all(*self.client.gather(subtrees))
        except KilledWorker as error:
            raise FitError(
                "Dask workers died repeatedly on the same partition, most likely from lack of memory: "
                "give them more memory, or use smaller files or partitions."
            ) from error
        except (FutureCancelledError, CommClosedError) as error:
            raise FitError("The connection to the Dask scheduler was lost.") from error
        self.tracker.report_rows(self.tracker.row_count or 0)
        return result

    @contextmanager
    def persist(self) -> Iterator[ClusterDataset]:
        """See `PartitionedDataset`."""
        futures = self.client.map(self._build_task(), self.futures, key="ogive-persist", pure=False)
        with release_on_exit(futures):
            yield replace(self, futures=futures, transforms=())

    def _build_task(self) -> Callable[[Any], Any]:
        """Pickle the transforms once, so that Dask does not traverse their arguments for every partition."""
        return partial(_run_task, pickle.dumps(self.transforms))

    def _wait_for_result(self, future: Future) -> None:
        """Wait for a result or an error. Dask itself would wait indefinitely on a cluster without workers."""
        deadline = time.monotonic() + WORKER_TIMEOUT
        while True:
            with suppress(TimeoutError):
                future.exception(_POLL_INTERVAL)
                return
            if self.client.nthreads():
                deadline = time.monotonic() + WORKER_TIMEOUT
            elif time.monotonic() > deadline:
                raise FitError(
                    f"The Dask scheduler at {self.client.scheduler.address} has had no workers for "
                    f"{WORKER_TIMEOUT:g} seconds: start some with `dask worker ADDRESS`."
                )


@contextmanager
def release_on_exit(futures: Sequence[Future]) -> Iterator[Sequence[Future]]:
    """Free the results on the workers when the block ends, even if references to the futures remain."""
    try:
        yield futures
    finally:
        for future in futures:
            future.release()


def _run_task(transforms: bytes, partition: Any) -> Any:
    """Run with one thread and an empty partition cache, so that every worker gives identical results."""
    with limit_threads(1), serial_blas:
        partition = replace(partition) if isinstance(partition, Partition) else partition
        return apply_transforms(pickle.loads(transforms), partition)
