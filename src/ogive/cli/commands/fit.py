"""`ogive fit`."""

from pathlib import Path

from ogive.cli.arguments import DataPaths, JsonFlag, ReportPath, get_source
from ogive.cli.console import print_result
from ogive.cli.flags import expand_options
from ogive.cli.outputs import validate_outputs, write_outputs
from ogive.fitting import Options, fit_with


@expand_options
def run_fit(
    data: DataPaths,
    /,
    *,
    out: Path | None = None,
    report: ReportPath = None,
    json: JsonFlag = False,
    options: Options,
) -> None:
    """Fit a model to a table and print its summary.

    Parameters
    ----------
    out
        Save the model to this JSON file.
    """
    validate_outputs({"--out": out, "--report": report}, [*data, options.test])
    model = fit_with(get_source(data), options)
    write_outputs(model, out, report)
    print_result(model.summary(), json)
