"""Available memory, and the partition size that fits in it."""

from contextlib import suppress
from pathlib import Path

from ogive.parallel import iter_cgroup_directories

MAX_PARTITION_BYTES = 48 << 20
"""Larger partitions do not make a pass faster."""
# One partition is read and encoded while the previous one is written, and each exists in several forms.
_PARTITION_COPY_COUNT = 10

# The limit file and the memory.stat key of unreclaimable usage, in cgroup v2 and v1.
_CGROUP_NAMES = (("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss"))


def get_available_memory(root: Path = Path("/")) -> int:
    """Return the bytes that this process can still allocate. `root` contains proc and sys."""
    import psutil

    available, resident = psutil.virtual_memory().available, psutil.Process().memory_info().rss
    for directory in iter_cgroup_directories("memory", root):
        statistics = {}
        with suppress(OSError):
            statistics = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
        for limit_file, usage_key in _CGROUP_NAMES:
            with suppress(OSError, ValueError):  # The file is of the other version, or the limit is "max".
                usage = max(resident, int(statistics.get(usage_key, 0)))
                available = min(available, int((directory / limit_file).read_text()) - usage)
    return max(0, available)


def compute_partition_size(memory_limit: int) -> int:
    """Return the partition size in bytes that keeps a streamed fit within `memory_limit` bytes."""
    return max(1, min(MAX_PARTITION_BYTES, memory_limit // _PARTITION_COPY_COUNT))
