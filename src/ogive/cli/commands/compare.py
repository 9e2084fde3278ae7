"""`ogive compare`."""

import polars as pl

import ogive
from ogive.cli.arguments import DataPaths, JsonFlag, ModelPath, get_source, is_rereadable
from ogive.cli.console import print_result
from ogive.cli.flags import expand_options
from ogive.errors import InputError
from ogive.io import ReadOptions
from ogive.model.display import TextTable, convert_to_records


@expand_options
def run_compare(
    first: ModelPath,
    second: ModelPath,
    data: DataPaths,
    /,
    *,
    json: JsonFlag = False,
    read_options: ReadOptions,
) -> None:
    """Test two nested models against each other, on the table that both were fitted to."""
    if not is_rereadable(data):
        raise InputError("DATA is read once for each model, so it must be a file and not a pipe.")
    table = ogive.compare(ogive.load(first), ogive.load(second), get_source(data), **vars(read_options))
    if json:
        print_result(convert_to_records(table)[0], as_json=True)
    else:
        print_result(TextTable.from_frame(table.select("test", pl.exclude("test"))).render_text())
