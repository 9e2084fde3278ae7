"""`ogive summary`."""

from ogive.cli.arguments import JsonFlag, ModelPath, ReportPath
from ogive.cli.console import print_result
from ogive.cli.outputs import validate_outputs, write_outputs
from ogive.model import load


def run_summary(model: ModelPath, /, *, report: ReportPath = None, json: JsonFlag = False) -> None:
    """Print the summary of a saved model."""
    validate_outputs({"--report": report}, [model])
    loaded = load(model)
    write_outputs(loaded, None, report)
    print_result(loaded.summary(), json)
