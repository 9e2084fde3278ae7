"""`ogive predict`."""

from collections.abc import Sequence
from pathlib import Path

from ogive.cli.arguments import DataPaths, ModelPath, Threshold, get_source, load_model
from ogive.cli.flags import annotate_flag, expand_options
from ogive.cli.outputs import validate_outputs
from ogive.cli.table_writer import write_table
from ogive.io import ReadOptions

ColumnNames = annotate_flag("keep", Sequence[str])


@expand_options
def run_predict(
    model: ModelPath,
    data: DataPaths,
    /,
    *,
    out: Path | None = None,
    keep: ColumnNames = (),  # type: ignore[valid-type]
    threshold: Threshold = None,
    intervals: bool = False,
    reasons: int = 0,
    contributions: bool = False,
    towards: str | None = None,
    read_options: ReadOptions,
) -> None:
    """Write a prediction for each row of a table, in the same order.

    Parameters
    ----------
    out
        Write to this .csv, .tsv, .jsonl (each may end in .gz) or .parquet file; by default CSV is printed.
    keep
        Columns to copy to the output unchanged, such as identifiers.
    intervals
        Add the confidence limits of each probability.
    reasons
        Add this many reason codes: the columns that raise the row's log odds most, with their contributions.
    contributions
        Add the contribution of every column to the log odds.
    towards
        The class that reasons and contributions favour; by default the positive or the predicted one.
    """
    validate_outputs({"--out": out}, [model, *data])
    batches = load_model(model, threshold).prediction_batches(
        get_source(data),
        keep=keep,
        intervals=intervals,
        reasons=reasons,
        contributions=contributions,
        towards=towards,
        **vars(read_options),
    )
    write_table(batches, out)
