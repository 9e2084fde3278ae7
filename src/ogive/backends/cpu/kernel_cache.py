"""The on-disk cache of compiled kernels.

Numba's own cache misses changes to a callee in another file, fails on a damaged entry, and races on its
index when processes share it. Here each entry is one checksummed file, named by a hash of everything that
determines its machine code.
"""

import hashlib
import inspect
import os
import pickle
import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import AppDirs

_MAX_UNUSED_SECONDS = 30 * 24 * 3600
_CHECKSUM_SIZE = hashlib.sha256().digest_size
_BACKEND_IMPORT = re.compile(rb"^from ogive\.backends\.cpu\.?([\w.]*) import", re.MULTILINE)
_TOOLCHAIN = (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__)


@cache
def hash_sources(source_file: Path) -> str:
    """Hash the contents of `source_file` and of every backend module that it imports, transitively."""
    sources: dict[Path, bytes] = {}
    pending = [source_file]
    while pending:
        if (path := pending.pop()) not in sources:
            sources[path] = path.read_bytes()
            for name in _BACKEND_IMPORT.findall(sources[path]):
                module = Path(__file__).parent.joinpath(*name.decode().split("."))
                pending += module.rglob("*.py") if module.is_dir() else [module.with_suffix(".py")]
    return hashlib.sha256(b"\0".join(sorted(sources.values()))).hexdigest()


def get_cache_directories() -> list[Path]:
    """Return the directories that may hold entries, in order of preference."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "ogive")]
    user_directory = AppDirs(appname="ogive", appauthor=False).user_cache_dir
    return [Path(__file__).parent / "__pycache__" / "kernels", Path(user_directory, "kernels")]


class KernelCache(NullCache):
    """The cache of one kernel, as Numba's dispatcher calls it. Any failure is a cache miss."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        # Hashed at import: a later upgrade must not file this process's code under the new sources.
        self.source_hash = hash_sources(Path(inspect.getfile(function)))

    def _get_entry_name(self, signature: Any, codegen: Any) -> str:
        function = self.function
        closure = dumps([cell.cell_contents for cell in function.__closure__ or ()])
        identity = (function.__module__, function.__code__.co_firstlineno, closure, self.source_hash)
        key = (identity, str(signature), _TOOLCHAIN, codegen.magic_tuple(), numba.config.BOUNDSCHECK)
        return f"{function.__name__}-{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.nbc"

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # Numba refreshes the whole context here, which imports the compiler: a fifth of a short run.
        rtsys.initialize(target_context)
        name = self._get_entry_name(signature, target_context.codegen())
        for directory in get_cache_directories():
            with suppress(OSError):
                entry = (directory / name).read_bytes()
                checksum, payload = entry[:_CHECKSUM_SIZE], entry[_CHECKSUM_SIZE:]
                if checksum == hashlib.sha256(payload).digest():
                    with suppress(OSError):
                        os.utime(directory / name)  # Eviction goes by the time of last use.
                    return CompileResult._rebuild(target_context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # The code holds addresses of this process.
            return
        name = self._get_entry_name(signature, result.codegen)
        payload = dumps(result._reduce())
        for directory in get_cache_directories():
            with suppress(OSError):
                directory.mkdir(parents=True, exist_ok=True)
                temporary = directory / f"{os.urandom(8).hex()}.nbc"
                temporary.write_bytes(hashlib.sha256(payload).digest() + payload)
                temporary.replace(directory / name)
                _evict_unused_entries(directory)
                return


def _evict_unused_entries(directory: Path) -> None:
    for entry in directory.glob("*.nbc"):
        with suppress(OSError):  # Another process may evict it first.
            if entry.stat().st_mtime < time.time() - _MAX_UNUSED_SECONDS:
                entry.unlink()
