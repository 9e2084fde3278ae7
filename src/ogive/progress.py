"""Progress messages from long-running work, sent to a listener that the caller installs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

COMPILING = "Compiling the numerical kernels; this happens once and takes a few seconds."

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


def report_progress(message: str) -> None:
    """Send `message` to the current listener, if there is one."""
    if listener := _listener.get():
        listener(message)


@contextmanager
def listen_for_progress(listener: Callable[[str], None]) -> Iterator[None]:
    """Send the progress messages of the code inside the block to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
