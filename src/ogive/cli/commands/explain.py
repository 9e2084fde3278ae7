"""`ogive explain`."""

from ogive.cli.arguments import DataPaths, JsonFlag, ModelPath, get_source
from ogive.cli.console import print_result
from ogive.cli.flags import expand_options
from ogive.io import ReadOptions
from ogive.model import load


@expand_options
def run_explain(
    model: ModelPath,
    data: DataPaths,
    /,
    *,
    row: int | None = None,
    top: int = 10,
    json: JsonFlag = False,
    read_options: ReadOptions,
) -> None:
    """Show the contribution of each column or word to one prediction.

    Parameters
    ----------
    row
        The row to explain, counting from 1 below the header; by default the first.
    top
        The number of contributions to list.
    """
    print_result(load(model).explain(get_source(data), row, top, **vars(read_options)), json)
