"""Lazy loading of the modules that dependencies import at start-up and that a command seldom uses."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import LazyLoader
from typing import Any

DEFERRED_MODULES = frozenset(
    {"_colorize", "importlib.metadata", "numba.experimental", "numpy.f2py", "numpy.testing", "pydoc", "yaml"}
)


class _DeferringFinder:
    """A meta path finder under which each of `DEFERRED_MODULES` executes on its first attribute access."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in DEFERRED_MODULES else None
        if spec and spec.loader:
            spec.loader = LazyLoader(spec.loader)
        return spec


def defer_imports() -> None:
    """Install the finder. It affects the whole process, so the library never calls this."""
    sys.meta_path.insert(0, _DeferringFinder())
