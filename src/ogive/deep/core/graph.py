"""The record of a computation, and the switch that turns recording off."""

import functools
import inspect
import itertools
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

# A guard is (position in `saved`, version counter, its count when saved, history of the saved value).
Guard = tuple[int, list[int], int, Any]
# An edge is (node of an input, rule, values saved for the rule, guards); `rule(g, *saved)` is the
# input's share of the gradient g. Guards are None where the rule holds no data that could be freed.
Edge = tuple["Node", Callable[..., Any], list[Any], list[Guard] | None]
# Stands in a guard for the node that owns the edge, which would otherwise be a reference cycle.
ITSELF = object()

_countdown = itertools.count(0, -1)


class Node:
    """One value in the graph: its shape, and an edge to each input that needs a gradient.

    A leaf's node has no edges. Nodes refer to tensors only weakly, so the graph has no cycles and is
    freed as soon as its last tensor goes.
    """

    __slots__ = ("__weakref__", "dtype", "edges", "hooks", "keeper", "label", "order", "shape")

    def __init__(self, label: str, shape: Any, dtype: Any, edges: Sequence[Edge] = ()) -> None:
        self.label, self.shape, self.dtype, self.edges = label, shape, dtype, edges
        self.order = next(_countdown)  # Newer nodes sort first.
        self.hooks: dict[Any, Callable[..., Any]] | None = None
        self.keeper: weakref.ref[Any] | None = None  # The tensor whose `.grad` receives the gradient.

    def name(self) -> str:
        """The name under which the node is printed."""
        return f"{self.label}Backward"

    def __repr__(self) -> str:
        return f"<{self.name()}>"


class Handle:
    """Enters a hook in a table of hooks, until `remove` is called."""

    def __init__(self, hooks: dict[Any, Callable[..., Any]], hook: Callable[..., Any]) -> None:
        self._hooks, self._key = hooks, next(_countdown)
        hooks[self._key] = hook

    def remove(self) -> None:
        """Stop calling the hook."""
        self._hooks.pop(self._key, None)


class _Mode(threading.local):
    recording = True


mode = _Mode()


def is_grad_enabled() -> bool:
    """Whether this thread records operations for differentiation."""
    return mode.recording


class _Switch:
    """A context manager and decorator that holds this thread's recording on or off."""

    def __init__(self, recording: bool) -> None:
        self._recording = recording
        self._earlier: list[bool] = []

    def __enter__(self) -> None:
        self._earlier.append(mode.recording)
        mode.recording = self._recording

    def __exit__(self, *exception: object) -> None:
        mode.recording = self._earlier.pop()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            with _Switch(self._recording):
                return function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Iterator[Any]:
            resume, sent = self(function(*args, **kwargs).send), None
            while True:
                try:
                    item = resume(sent)
                except StopIteration as stop:
                    return stop.value
                sent = yield item

        return functools.wraps(function)(generate if inspect.isgeneratorfunction(function) else call)


def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """Record nothing in this thread, within a `with` block or a decorated function."""
    return _Switch(False)(function) if function else _Switch(False)


def enable_grad(function: Callable[..., Any] | None = None) -> Any:
    """Record again, inside `no_grad`."""
    return _Switch(True)(function) if function else _Switch(True)


def inference_mode(mode: Any = True) -> Any:
    """`no_grad` by another name, or `enable_grad` if `mode` is false."""
    return no_grad(mode) if callable(mode) else _Switch(not mode)


class set_grad_enabled(_Switch):
    """Turn recording on or off at once; in a `with` statement, until the block ends."""

    def __init__(self, mode: bool) -> None:
        super().__init__(mode)
        super().__enter__()

    def __enter__(self) -> None:
        pass

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self.__exit__()
        return _Switch(self._recording)(function)
