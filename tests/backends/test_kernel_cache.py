"""The kernel cache never runs stale code and never fails a call."""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from textwrap import dedent

import numba
import pytest

import ogive
from ogive.backends.cpu.compilation import kernel

CALLER = dedent("""
    from ogive.backends.cpu.compilation import kernel
    from ogive.backends.cpu.kernels.callee import get_constant

    @kernel
    def add_constant(x):
        return x + get_constant()

    print(add_constant(1), sum(add_constant.stats.cache_hits.values()))
""")
CALLEE = dedent("""
    from ogive.backends.cpu.compilation import helper

    @helper
    def get_constant():
        return {}
""")


def double(x):
    return 2 * x


def call_new_kernel(argument):
    """Return the result of a new dispatcher, and whether its code came from the cache."""
    dispatcher = kernel(double)
    return dispatcher(argument), bool(dispatcher.stats.cache_hits)


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path / "ogive"


def test_each_signature_has_its_own_entry(cache_directory):
    results = [call_new_kernel(argument) for argument in (2, 1.25, 2, 1.25)]
    assert results == [(4, False), (2.5, False), (4, True), (2.5, True)]


@pytest.mark.parametrize(
    "corrupt",
    [lambda data: b"", lambda data: data[:1000], lambda data: data[:900] + bytes(range(100)) + data[1000:]],
    ids=["empty", "truncated", "overwritten"],
)
def test_damaged_entry_is_replaced(cache_directory, corrupt):
    call_new_kernel(2)
    (entry,) = cache_directory.iterdir()
    entry.write_bytes(corrupt(entry.read_bytes()))
    assert [call_new_kernel(2), call_new_kernel(2)] == [(4, False), (4, True)]


def test_unwritable_cache_is_skipped(cache_directory):
    cache_directory.write_text("A file blocks the directory, even for the superuser.")
    assert [call_new_kernel(2), call_new_kernel(2)] == [(4, False), (4, False)]


def test_only_unused_entries_are_evicted(cache_directory):
    call_new_kernel(2)
    (used_entry,) = cache_directory.iterdir()
    ages = {used_entry: 100, cache_directory / "old.nbc": 100, cache_directory / "recent.nbc": 7}
    for entry, days in ages.items():
        entry.touch()
        os.utime(entry, (time.time() - days * 86_400,) * 2)
    call_new_kernel(2)
    call_new_kernel(1.5)
    assert [entry.exists() for entry in ages] == [True, False, True]


def test_key_depends_on_callee_source_and_not_on_path(cache_directory, tmp_path):
    def run_installation(name, constant):
        package = tmp_path / name / "ogive"
        shutil.copytree(
            Path(ogive.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__", "deep")
        )
        (package / "backends/cpu/kernels/callee.py").write_text(CALLEE.format(constant))
        (package.parent / "caller.py").write_text(CALLER)
        return subprocess.check_output([sys.executable, package.parent / "caller.py"], text=True).split()

    assert run_installation("first", 1) == ["2", "0"]
    assert run_installation("moved", 1) == ["2", "1"]
    assert run_installation("upgraded", 5) == ["6", "0"]


def test_kernels_import_only_modules_that_the_key_covers():
    for path in (Path(ogive.__file__).parent / "backends/cpu/kernels").glob("*.py"):
        imports = re.findall(r"^ *(?:from|import) (?:ogive|\.).*", path.read_text(), re.MULTILINE)
        assert all(line.startswith("from ogive.backends.cpu.") for line in imports), path
