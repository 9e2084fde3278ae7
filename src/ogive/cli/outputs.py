"""Output files: validation before any long work, and writing the model and the report."""

import os
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from ogive.errors import InputError, import_optional
from ogive.io import list_files
from ogive.model import Model


def validate_outputs(outputs: dict[str, Path | None], inputs: Iterable[str | Path | None]) -> None:
    """Raise InputError if an output, keyed by its flag, is unwritable, is an input, or is another output."""
    sources = [str(source) for source in inputs if source is not None]
    if outputs.get("--report"):
        import_optional("matplotlib", "plot")
    flags_by_target: dict[Path, str] = {}
    for flag, path in outputs.items():
        if path is None:
            continue
        if str(path) == "-":
            raise InputError(f"{flag} takes the name of a file, not '-'.")
        if path.is_dir():
            raise InputError(f"{flag} takes the name of a file, and {path} is a directory.")
        if path.exists() and not path.is_file():
            continue  # A pipe or a device has no content to lose.
        target = Path(os.path.realpath(path))
        if not target.parent.is_dir():
            raise InputError(f"{flag} cannot write {path}, because its directory does not exist.")
        if not all(os.access(entry, os.W_OK) for entry in (target.parent, target) if entry.exists()):
            raise InputError(f"{flag} has no permission to write {path}.")
        if target.exists() and any(_includes_file(source, target) for source in sources):
            raise InputError(f"{flag} would replace the input {path}: choose another name.")
        if (first_flag := flags_by_target.setdefault(target, flag)) != flag:
            raise InputError(f"{first_flag} and {flag} name the same file: choose another name for one.")


def write_outputs(
    model: Model, model_path: Path | None, report_path: Path | None, drift: pl.DataFrame | None = None
) -> None:
    """Save `model` and write its report, each if its path is given."""
    if model_path:
        model.save(model_path)
    if report_path:
        from ogive.report import write_report

        write_report(model, report_path, drift=drift)


def _includes_file(source: str, target: Path) -> bool:
    """Whether reading `source` (a file, a directory, a glob or standard input) would read `target`."""
    if source == "-":
        return os.path.samestat(os.fstat(0), target.stat())
    return any(path.samefile(target) for path in list_files(source))
