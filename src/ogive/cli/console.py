"""Standard output for results, and standard error for progress, warnings and errors."""

import json
import os
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ogive import progress
from ogive.model.display import TERMINAL_WIDTH, escape_controls, measure_width, truncate_text

PROGRESS_DELAY_SECONDS = 0.3
"""A command that ends sooner than this shows no progress."""


class _StatusLine:
    """One line on a terminal, which each progress message overwrites."""

    def __init__(self) -> None:
        self.start_time = time.monotonic()
        self.width = 0
        self.has_announced_compilation = False

    def update(self, message: str) -> None:
        elapsed = time.monotonic() - self.start_time
        if message == progress.COMPILING:
            # Compilation would look like a hang, so it is announced even if stderr is not a terminal.
            if not self.has_announced_compilation:
                print_diagnostic(message)
            self.has_announced_compilation = True
        elif sys.stderr.isatty() and elapsed > PROGRESS_DELAY_SECONDS:
            max_width = os.get_terminal_size(sys.stderr.fileno()).columns or TERMINAL_WIDTH
            line = truncate_text(f"{elapsed:.0f} s  {escape_controls(message)}", max(max_width - 1, 2))
            self.clear()
            self.width = measure_width(line)
            print(line, end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self.width:
            print(f"\r{' ' * self.width}\r", end="", file=sys.stderr, flush=True)
            self.width = 0


status_line = _StatusLine()


def print_diagnostic(message: object) -> None:
    """Write one line to standard error."""
    status_line.clear()
    with suppress(BrokenPipeError):
        print(escape_controls(message), file=sys.stderr, flush=True)


def print_result(result: Any, as_json: bool = False) -> None:
    """Write `result` to standard output, as text or as one JSON object."""
    if as_json:
        result = json.dumps(result if isinstance(result, dict) else result.to_dict(), allow_nan=False)
    status_line.clear()
    print(result, flush=True)


@contextmanager
def show_diagnostics() -> Iterator[None]:
    """Print the progress messages and warnings of the code inside the block."""
    with progress.listen_for_progress(status_line.update), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print_diagnostic(f"warning: {message}")
        try:
            yield
        finally:
            status_line.clear()
