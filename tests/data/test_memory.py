"""Container memory limits, read from a mock /proc and /sys."""

from types import SimpleNamespace

import psutil
import pytest

from ogive.data import get_available_memory

V1_UNLIMITED = "9223372036854771712"


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        (None, {}, 9000),
        ("0::/", {"memory.max": "max"}, 9000),
        ("0::/", {"memory.max": "1000"}, 900),
        ("0::/a/b", {"a/b/memory.max": "1000", "a/memory.max": "5000"}, 900),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "2000", "c/memory.max": "200"}, 1900),
        ("0::/a/b", {"a/memory.max": "2000", "a/memory.stat": "anon 1500\nfile 400\n"}, 500),
        ("0::/a", {"a/memory.max": "50"}, 0),
        ("4:memory:/unmounted/group\n0::/", {"memory/memory.limit_in_bytes": "3000"}, 2900),
        (
            "5:cpu:/c\n4:blkio,memory:/a/b",
            {
                "memory/a/b/memory.limit_in_bytes": V1_UNLIMITED,
                "memory/a/memory.limit_in_bytes": "3000",
                "memory/a/memory.stat": "rss 0\ntotal_rss 700\n",
            },
            2300,
        ),
    ],
)
def test_tightest_limit_among_ancestor_groups_applies(tmp_path, monkeypatch, membership, files, expected):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=9000))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=100))
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert get_available_memory(tmp_path) == expected
