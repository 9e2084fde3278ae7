"""The commands that turn a saved model into one table of results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import polars as pl
from cyclopts import Parameter

import ogive
from ogive.cli.arguments import DataPaths, JsonFlag, ModelPath, get_source
from ogive.cli.console import print_result
from ogive.cli.flags import annotate_flag, expand_options
from ogive.cli.outputs import validate_outputs
from ogive.cli.table_writer import write_table
from ogive.errors import InputError
from ogive.io import ReadOptions
from ogive.model.display import TextTable, convert_to_records
from ogive.postestimation import EffectScale, TableFormat

TablePath = Annotated[
    Path | None, Parameter(help="Write the table to a .csv, .tsv, .jsonl or .parquet file.")
]
Increments = annotate_flag("per", Mapping[str, float] | None)
ColumnNames = annotate_flag("columns", Sequence[str] | None)


@dataclass(frozen=True)
class AveragingOptions:
    """The rows that are averaged together, and the values that they are given."""

    at: dict[str, list[str]] | None = None
    """Set a column to each of these values in every row, as in age=40,age=60,sex=male."""
    by: list[str] | None = None
    """Average within each group of these columns."""


@expand_options
def run_odds_ratios(
    model: ModelPath,
    data: DataPaths,
    /,
    *,
    crude: Annotated[bool, Parameter(negative_bool="no-")] = True,
    per: Increments = None,  # type: ignore[valid-type]
    format: TableFormat = "text",
    out: Path | None = None,
    json: JsonFlag = False,
    read_options: ReadOptions,
) -> None:
    """Print a paper's table of crude and adjusted odds ratios, from the training table.

    Parameters
    ----------
    crude
        Include the odds ratios of each column fitted alone.
    per
        The increment of a numeric column, as in age=10.
    format
        The format of standard output.
    out
        Write the table to a .md, .tex, .csv or .html file.
    """
    if json and format != "text":
        raise InputError("Give either --json or --format.")
    validate_outputs({"--out": out}, [model, *data])
    table = ogive.tabulate_odds_ratios(
        ogive.load(model), get_source(data), crude=crude, per=per, **vars(read_options)
    )
    if out:
        ogive.write_odds_ratios(table, out)
    print_result(
        {"rows": convert_to_records(table)} if json else ogive.format_odds_ratios(table, format).rstrip(),
        json,
    )


def run_covariance(model: ModelPath, /, *, out: TablePath = None, json: JsonFlag = False) -> None:
    """Print the covariance matrix of the coefficients, as CSV."""
    validate_outputs({"--out": out}, [model])
    _write_rows(ogive.load(model).get_covariance(), out, json)


def run_groups(model: ModelPath, /, *, out: TablePath = None, json: JsonFlag = False) -> None:
    """Print each group's fixed effect, or the conditional mode of its random intercept, as CSV."""
    validate_outputs({"--out": out}, [model])
    _write_rows(ogive.load(model).get_group_effects(), out, json)


def _write_rows(table: pl.DataFrame, out: Path | None, json: bool) -> None:
    if out or not json:
        write_table([table], out)
    if json:
        print_result({"rows": convert_to_records(table)}, as_json=True)


def run_contrast(
    model: ModelPath,
    contrasts: Annotated[list[str], Parameter(json_list=False, allow_leading_hyphen=True)],
    /,
    *,
    joint: bool = False,
    out: TablePath = None,
    json: JsonFlag = False,
) -> None:
    """Estimate linear combinations of the coefficients, or test several together.

    Parameters
    ----------
    contrasts
        One or more expressions, such as "race[black] - race[other]".
    joint
        Test that all of them are zero. The name of a category stands for all its terms.
    """
    validate_outputs({"--out": out}, [model])
    compute = ogive.compute_joint_test if joint else ogive.compute_contrast
    _print_table(compute(ogive.load(model), contrasts), out, json)


def run_nonlinearity(model: ModelPath, /, *, out: TablePath = None, json: JsonFlag = False) -> None:
    """Test whether each spline or polynomial is a straight line."""
    validate_outputs({"--out": out}, [model])
    _print_table(ogive.compute_nonlinearity_tests(ogive.load(model)), out, json)


@expand_options
def run_margins(
    model: ModelPath,
    data: DataPaths,
    /,
    *,
    out: TablePath = None,
    json: JsonFlag = False,
    averaging: AveragingOptions,
    read_options: ReadOptions,
) -> None:
    """Print average predicted probabilities, with their limits."""
    validate_outputs({"--out": out}, [model, *data])
    table = ogive.compute_margins(
        ogive.load(model), get_source(data), **vars(averaging), **vars(read_options)
    )
    _print_table(table, out, json)


@expand_options
def run_effects(
    model: ModelPath,
    data: DataPaths,
    /,
    *,
    columns: ColumnNames = None,  # type: ignore[valid-type]
    scale: EffectScale = "difference",
    out: TablePath = None,
    json: JsonFlag = False,
    averaging: AveragingOptions,
    read_options: ReadOptions,
) -> None:
    """Print average marginal effects: risk differences, risk ratios or odds ratios.

    Parameters
    ----------
    columns
        The columns whose effects to compute; by default all.
    scale
        How two averages are compared. With --by, conditional_odds_ratio gives the odds ratio in each group.
    """
    validate_outputs({"--out": out}, [model, *data])
    options = vars(averaging) | vars(read_options)
    table = ogive.marginal_effects(
        ogive.load(model), get_source(data), columns=columns, scale=scale, **options
    )
    _print_table(table, out, json)


def run_pool(models: list[Path], /, *, out: TablePath = None, json: JsonFlag = False) -> None:
    """Pool the fits to multiply imputed tables by Rubin's rules.

    Parameters
    ----------
    models
        A saved model for each imputation.
    """
    validate_outputs({"--out": out}, models)
    _print_table(ogive.pool_models(map(ogive.load, models)), out, json)


def _print_table(table: pl.DataFrame, out: Path | None, json: bool) -> None:
    if out:
        write_table([table], out)
    if json:
        print_result({"rows": convert_to_records(table)}, as_json=True)
        return
    if "odds_ratio_low" in table.columns:  # As in the summary, which must fit a terminal.
        has_ratios = table["odds_ratio"].is_not_null().any()
        table = table.drop("z", *["low", "high"] * has_ratios)
        table = table.rename(
            {"odds_ratio": "odds ratio", "odds_ratio_low": "OR low", "odds_ratio_high": "OR high"}
        )
    print_result(TextTable.from_frame(table).render_text())
