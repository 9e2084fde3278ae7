"""The decorators that compile kernels with Numba."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numba import njit
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

from ogive.backends.cpu.kernel_cache import KernelCache
from ogive.progress import COMPILING, report_progress

Array = np.ndarray[Any, Any]
Csr = tuple[Array, Array, Array]  # data, indices, indptr

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Sums may be reordered, but NaN and infinity keep their meaning: invalid input is detected through them.
_FASTMATH = {"reassoc", "contract", "nsz"}

helper = njit(fastmath=_FASTMATH, no_cpython_wrapper=True, _nrt=False, **_OPTIONS)
"""Compile a function that only kernels call and that does not allocate."""
inlined = njit(fastmath={"contract"}, no_cpython_wrapper=True, forceinline=True, _nrt=False, **_OPTIONS)
"""Compile a small function that is always inlined and whose arithmetic must not be reassociated."""


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL, and is cached for each signature.

    A kernel that allocates or reshapes an array adds 50 ms of imports to a short command.
    """
    compiled = njit(fastmath=_FASTMATH, **_OPTIONS)(function)
    # Kernels use no Numba extension, and the search for them would import other packages.
    compiled._compilation_chain_init_hook = lambda: None
    with suppress(OSError):  # Without source files to hash, each process compiles for itself.
        compiled._cache = KernelCache(function)
    return compiled


class _CompilationListener(event.Listener):
    """Reports a cache miss as progress, because compilation takes seconds."""

    def on_start(self, started: event.Event) -> None:
        if str(started.data["dispatcher"].py_func.__module__).startswith("ogive."):
            report_progress(COMPILING)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationListener())

# A fork waits while another thread compiles or loads a kernel: the child could never release the lock.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
