"""The usable cores, a thread pool on them, and the allocator. It imports neither Numba nor BLAS."""

from ogive.parallel.allocator import raise_mmap_threshold
from ogive.parallel.cgroups import iter_cgroup_directories
from ogive.parallel.pool import (
    MIN_WORK_PER_THREAD,
    get_thread_count,
    limit_threads,
    map_columns,
    map_threaded,
)

__all__ = [
    "MIN_WORK_PER_THREAD",
    "get_thread_count",
    "iter_cgroup_directories",
    "limit_threads",
    "map_columns",
    "map_threaded",
    "raise_mmap_threshold",
]
