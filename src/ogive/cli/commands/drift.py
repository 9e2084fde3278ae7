"""`ogive drift`."""

from pathlib import Path

from ogive.cli.arguments import DataPaths, JsonFlag, ModelPath, ReportPath, get_source
from ogive.cli.console import print_result
from ogive.cli.flags import expand_options
from ogive.cli.outputs import validate_outputs, write_outputs
from ogive.cli.table_writer import write_table
from ogive.io import ReadOptions
from ogive.model import format_drift, load
from ogive.model.display import convert_to_records, render_text


@expand_options
def run_drift(
    model: ModelPath,
    data: DataPaths,
    /,
    *,
    out: Path | None = None,
    report: ReportPath = None,
    json: JsonFlag = False,
    read_options: ReadOptions,
) -> None:
    """Measure how far each column and the score have moved from training. It needs no outcomes.

    Parameters
    ----------
    out
        Write the table to this file.
    """
    validate_outputs({"--out": out, "--report": report}, [model, *data])
    loaded = load(model)
    drift = loaded.compute_drift(get_source(data), **vars(read_options))
    if out:
        write_table([drift], out)
    write_outputs(loaded, None, report, drift)
    print_result({"drift": convert_to_records(drift)} if json else render_text([format_drift(drift)]), json)
