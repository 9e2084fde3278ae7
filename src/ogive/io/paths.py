"""Expansion of paths, directories, globs and file objects to readers."""

import glob
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from ogive.errors import InputError
from ogive.io.formats.detection import open_reader
from ogive.io.formats.reader import Reader, translate_errors
from ogive.io.formats.stream import Stream
from ogive.io.names import normalize_name
from ogive.io.options import ReadOptions, SourceFormat

_TABLE_SUFFIX = re.compile(r"(?i)\.(?:[ct]sv|tab|parquet|pq|arrow|feather|jsonl|ndjson|xlsx|dta|sav|xpt)\b")
# Hidden files, backups, and the markers and logs that Spark and macOS put beside data.
_AUXILIARY_PATH = re.compile(
    r"(?:^|/)(?:[.~]|_[^./]*$|(?:_temporary|_delta_log|_spark_metadata|__MACOSX)/)|(?:~|\.(?:bak|tmp|orig))$"
)


class SourceFile(NamedTuple):
    """An open file, with the column values in its Hive-style directory names such as `year=2024`."""

    stream: Stream
    reader: Reader
    constants: dict[str, str | None]


def _expand_path(name: str) -> list[Path]:
    path = Path(os.path.expanduser(name))
    if os.path.isdir(path):
        return sorted(file for file in path.rglob("*") if file.is_file() or file.is_symlink())
    if os.path.exists(path):
        return [path]
    if files := sorted(Path(file) for file in glob.glob(str(path), recursive=True) if os.path.isfile(file)):
        return files
    raise InputError(f"There is no file {name}.")


def list_files(name: str) -> list[Path]:
    """Return the files that reading a path, a directory or a glob would use, sorted by name."""
    if os.path.isdir(os.path.expanduser(name)):
        with suppress(InputError):
            return [file.stream.path for file in open_files(name, ReadOptions(), None)[0]]
    return _expand_path(name)


def open_files(
    source: Any, options: ReadOptions, training: SourceFormat | None
) -> tuple[list[SourceFile], list[str]]:
    """Open a path, directory, glob, `-` or file object. Also return the names of the files it skips."""

    def open_file(stream: Stream, directories: tuple[str, ...] = ()) -> SourceFile:
        reader = open_reader(stream, options, training)
        pairs = [
            part.split("=", 1)
            for part in directories
            if "=" in part and part not in Path(source).absolute().parts
        ]
        constants = {
            key: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs
        }
        return SourceFile(
            stream, reader, {key: constants[key] for key in constants if key not in reader.columns}
        )

    if not isinstance(source, str | os.PathLike):
        return [open_file(Stream.from_pipe(source, "the input", options.encoding))], []
    if (name := os.fspath(source)) == "-":
        return [open_file(Stream.from_pipe(sys.stdin.buffer, "standard input", options.encoding))], []
    paths, root = _expand_path(name), Path(os.path.expanduser(name))
    if paths == [root] and not root.is_file():
        with translate_errors(name, "a table"), open(root, "rb") as pipe:
            return [open_file(Stream.from_pipe(pipe, name, options.encoding))], []
    files, optional = {}, {}
    for path in paths:
        stream = Stream(path.absolute(), path.name if len(paths) == 1 else str(path), options.encoding)
        if root.is_dir() and _AUXILIARY_PATH.search(path.relative_to(root).as_posix()):
            continue
        if not root.is_dir() or _TABLE_SUFFIX.search(path.name):
            files[path] = open_file(stream, stream.path.parts[:-1])
        else:
            with suppress(InputError):
                optional[path] = open_file(stream, stream.path.parts[:-1])
    if optional:
        # A file with another suffix is data if it has most of the columns of the largest table.
        tables = [file for file in files.values() if file.reader.columns] or optional.values()
        expected = _get_column_keys(
            max(tables, key=lambda file: file.reader.estimated_bytes * (len(file.reader.columns) > 1))
        )
        files |= {
            path: file
            for path, file in optional.items()
            if 2 * len(_get_column_keys(file) & expected) > len(expected)
        }
    used = {path: files[path] for path in paths if path in files and files[path].reader.columns}
    if not used:
        raise InputError(f"There is no data in {root.name}.")
    return list(used.values()), [path.name for path in paths if path not in used]


def _get_column_keys(file: SourceFile) -> set[str]:
    return set(map(normalize_name, file.reader.columns))
