"""The CPU quota is read from either version of Linux control groups."""

import math

import pytest

from ogive.parallel.cgroups import read_cpu_quota

V1_MEMBERSHIP = "5:memory:/other\n4:cpu,cpuacct:/docker/abc\n"


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "150000 100000\n"}, 1.5),
        ("0::/\n", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/pod/job\n", {"pod/cpu.max": "200000 100000\n", "pod/job/cpu.max": "800000 100000\n"}, 2),
        ("0::/pod/job\n", {"pod/cpu.max": "max 100000\n", "pod/job/cpu.max": "50000 100000\n"}, 0.5),
        (V1_MEMBERSHIP, {"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        (V1_MEMBERSHIP, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, math.inf),
    ],
)
def test_smallest_quota_applies(tmp_path, membership, files, expected):
    files = {"proc/self/cgroup": membership} | {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert read_cpu_quota(tmp_path) == expected


def test_system_without_cgroups_has_no_quota(tmp_path):
    assert read_cpu_quota(tmp_path) == math.inf
