"""`ogive scorecard`."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from ogive.cli.arguments import DataPaths, JsonFlag, ModelPath, get_source
from ogive.cli.console import print_result
from ogive.cli.flags import annotate_flag, expand_options
from ogive.cli.outputs import validate_outputs
from ogive.cli.table_writer import write_table
from ogive.errors import InputError
from ogive.io import ReadOptions
from ogive.model import PointScale, format_scorecard, load, tabulate_scores
from ogive.model.display import convert_to_records, render_text

ColumnNames = annotate_flag("keep", Sequence[str])


@expand_options
def run_scorecard(
    model: ModelPath,
    data: DataPaths = [],  # noqa: B006
    /,
    *,
    out: Path | None = None,
    keep: ColumnNames = (),  # type: ignore[valid-type]
    json: JsonFlag = False,
    scale: PointScale,
    read_options: ReadOptions,
) -> None:
    """Print the points of each bin of a binned model or, given a table, write the score of each row.

    Parameters
    ----------
    out
        Write the scorecard, or the scores, to this file.
    keep
        Columns to copy beside the scores, such as identifiers.
    """
    if json and data:
        raise InputError("--json cannot be used with a table: write its scores with --out NAME.jsonl.")
    if not data and (keep or read_options != ReadOptions()):
        raise InputError("--keep and the reading options need a table to score.")
    validate_outputs({"--out": out}, [model, *data])
    loaded = load(model)
    if data:
        write_table(tabulate_scores(loaded, get_source(data), read_options, keep, scale), out)
        return
    scorecard = loaded.build_scorecard(**vars(scale))
    if out:
        write_table([scorecard.with_columns(pl.col("labels").list.join("|"))], out)
    if json:
        print_result({**vars(scale), "bins": convert_to_records(scorecard)}, as_json=True)
    else:
        print_result(render_text(format_scorecard(loaded, scale)))
