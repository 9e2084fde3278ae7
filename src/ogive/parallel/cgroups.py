"""Linux control groups, through which a container limits CPU time and memory."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath


def iter_cgroup_directories(controller: str, root: Path = Path("/")) -> Iterator[Path]:
    """Yield the directories of this process's cgroup (v1 or v2) and its ancestors, whose limits all apply.

    A directory does not exist if it is outside the container's mount. `root` contains proc and sys.
    """
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                mount = root / "sys/fs/cgroup" / (controller if controllers else "")
                group = PurePosixPath(path.lstrip("/"))
                yield from (mount / ancestor for ancestor in (group, *group.parents))


def read_cpu_quota(root: Path = Path("/")) -> float:
    """Return the smallest CPU quota that applies to this process, in cores, or infinity if there is none."""
    core_count = math.inf
    for directory in iter_cgroup_directories("cpu", root):
        for names in ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]:
            with suppress(OSError, ValueError):  # The file is of the other version, or the quota is "max".
                quota, period = map(int, " ".join((directory / name).read_text() for name in names).split())
                if quota > 0:
                    core_count = min(core_count, quota / period)
    return core_count
