"""`ogive export`."""

import sys
from collections.abc import Sequence
from pathlib import Path

from ogive.cli.arguments import ModelPath
from ogive.cli.flags import annotate_flag
from ogive.cli.outputs import validate_outputs
from ogive.errors import InputError
from ogive.files import replace_atomically
from ogive.model import load
from ogive.model.display import escape_controls

ColumnNames = annotate_flag("keep", Sequence[str])


def run_export(
    model: ModelPath,
    /,
    *,
    out: Path | None = None,
    dialect: str | None = None,
    table: str | None = None,
    keep: ColumnNames = (),  # type: ignore[valid-type]
) -> None:
    """Write a model as a SQL query or an ONNX graph, from raw columns to probabilities.

    Parameters
    ----------
    out
        Write to this .sql or .onnx file; by default SQL is printed.
    dialect
        duckdb (the default), sqlite, postgres, bigquery, snowflake or spark.
    table
        The table that the query scores, such as sales.customers; by default data.
    keep
        Columns that the query copies to its output, such as identifiers.
    """
    validate_outputs({"--out": out}, [model])
    given = {"dialect": dialect, "table": table, "keep": keep or None}
    options: dict = {name: value for name, value in given.items() if value is not None}
    suffix = out.suffix.lower() if out else ".sql"
    if suffix not in (".sql", ".onnx"):
        raise InputError(f"--out must name a .sql or an .onnx file, not {out}.")
    if suffix == ".onnx" and options:
        raise InputError(f"--{next(iter(options))} applies to SQL, and --out names an ONNX file.")
    loaded = load(model)
    content = (
        loaded.to_onnx().SerializeToString()
        if suffix == ".onnx"
        else f"{loaded.to_sql(**options)}\n".encode()
    )
    if out:
        with replace_atomically(out) as temporary_path:
            temporary_path.write_bytes(content)
    elif sys.stdout.isatty():
        print("\n".join(map(escape_controls, content.decode().splitlines())))
    else:
        sys.stdout.buffer.write(content)
