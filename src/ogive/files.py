"""Atomic file replacement."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replace_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write to, which is renamed to `path` only if the block succeeds."""
    if os.path.exists(path) and not os.path.isfile(path):
        yield Path(path)  # A pipe or device is written to, never replaced.
        return
    target = Path(path).resolve()
    temporary_path = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        temporary_path.touch()
        if target.exists():
            shutil.copymode(target, temporary_path)
        yield temporary_path
        os.replace(temporary_path, target)
    except OSError as error:
        if error.filename == str(temporary_path):
            error.filename = os.fspath(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)
