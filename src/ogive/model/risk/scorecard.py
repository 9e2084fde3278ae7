"""A binned model as a table of points, which add up to a score that is linear in the log odds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from ogive.errors import InputError
from ogive.families import Binomial
from ogive.io import Batch, BatchSource, ReadOptions, format_list
from ogive.model.display import Paragraph, Section, TextTable, format_weight
from ogive.model.prediction import build_output_frame, list_columns, predict_batches
from ogive.model.state import ModelState
from ogive.preprocessing import (
    BasisExpansion,
    CategoricalVariable,
    Encoder,
    OneHotFactor,
    compute_weight_of_evidence,
    count_classes_by_bin,
)

UNSEEN_BIN = "(unseen)"


@dataclass(frozen=True)
class PointScale:
    """The scale of a score. A higher score means a lower probability of the positive class."""

    points: float = 600
    """The score at the reference odds."""
    odds: float = 50
    """The reference odds against the positive class: 50 is 50 to 1."""
    pdo: float = 20
    """The points that double the odds."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            minimum = -math.inf if name == "points" else 0
            if not isinstance(value, Real) or not minimum < float(value) < math.inf:
                raise InputError(
                    f"{name} must be a finite number{' above 0' * (minimum == 0)}, not {value!r}."
                )

    def convert_log_odds(self, log_odds: Any) -> Any:
        """The score at these log odds of the positive class."""
        return self.points - self.pdo * (log_odds + math.log(self.odds)) / math.log(2)


def count_scorecard_bins(encoder: Encoder, batches: BatchSource) -> dict[str, list[list[float]]]:
    """The non-events and events in each bin of each column; nothing if the model can have no scorecard."""
    expansions, unbinned = _find_bins(encoder)
    if unbinned or not expansions or len(encoder.outcome.classes) > 2:
        return {}
    breaks = {column: None if bins is None else _get_breaks(bins) for column, bins in expansions.items()}
    counts = count_classes_by_bin(batches, encoder.outcome, encoder.variables, breaks)
    return {column: table.tolist() for column, table in counts.items()}


def build_scorecard(model: ModelState, scale: PointScale) -> pl.DataFrame:
    """A row for each bin of each column. Every column has an equal part of the average row's score."""
    _check_family(model)
    encoder = model.encoder
    expansions, unbinned = _find_bins(encoder)
    if unbinned:
        raise InputError(
            f"A scorecard needs every term to be the bins of one column, unlike {format_list(unbinned)}: "
            "fit with bins=auto."
        )
    if model.distributions is None or not expansions or expansions.keys() - model.distributions.class_counts:
        raise InputError("This model has no counts of its bins, which a scorecard needs: fit with bins=auto.")
    coef, tables = model.coef[:, 0], []
    average_log_odds = coef[-1] + coef[:-1] @ encoder.means
    average_score = scale.convert_log_odds(average_log_odds)
    for column, expansion in expansions.items():
        bins, values = _list_bins(encoder, column, expansion)
        counts = np.zeros((len(bins), 2))
        stored = np.array(model.distributions.class_counts[column])
        counts[: len(stored)] = stored
        log_odds = np.pad(_compute_centered_log_odds(model, column, values), (0, len(bins) - len(values)))
        shares, woe = counts / counts.sum(axis=0), compute_weight_of_evidence(counts)
        tables.append(
            bins.select(
                pl.lit(column).alias("column"),
                pl.all(),
                count=counts.sum(axis=1),
                events=counts[:, 1],
                event_rate=(pl.Series(counts[:, 1]) / pl.Series(counts.sum(axis=1))).fill_nan(None),
                woe=woe + 0.0,
                iv=(shares[:, 0] - shares[:, 1]) * woe + 0.0,
                points=scale.convert_log_odds(average_log_odds + log_odds)
                - average_score * (1 - 1 / len(expansions)),
            )
        )
    return pl.concat(tables)


def tabulate_scores(
    model: ModelState, data: Any, read_options: ReadOptions, keep: Sequence[str], scale: PointScale
) -> Iterator[pl.DataFrame]:
    """Yield a table of the `keep` columns and `score` for each batch."""
    _check_family(model)
    keep = list_columns(keep)
    if "score" in keep:
        raise InputError("The column 'score' cannot be kept, as the output has one of that name.")
    table = model.encoder.open_table(data, read_options, keep=keep)
    for scored in predict_batches(model, table):
        scores = pl.Series(scale.convert_log_odds(scored.predictor[:, 0]))
        yield build_output_frame({"score": scores}, scored, table, keep)


def format_scorecard(model: ModelState, scale: PointScale) -> Iterator[Section]:
    """The scale, then a table for each column, by decreasing information value."""
    tables = build_scorecard(model, scale).partition_by("column")
    yield [
        Paragraph(
            f"A row's score is the sum of its points. At {scale.points:g} the odds against "
            f"{model.positive!r} are {scale.odds:g} to 1, and they double with every {scale.pdo:g} points."
        )
    ]
    for table in sorted(tables, key=lambda table: -table["iv"].sum()):
        rows = [
            (name, format_weight(count), "" if rate is None else f"{rate:.1%}", f"{woe:.3f}", f"{points:.1f}")
            for name, count, rate, woe, points in table["bin", "count", "event_rate", "woe", "points"].rows()
        ]
        yield [
            Paragraph(f"{table['column'][0]}: information value {table['iv'].sum():.3f}"),
            TextTable(("bin", "count", "event rate", "WoE", "points"), rows),
        ]


def _check_family(model: ModelState) -> None:
    if model.family != Binomial():
        raise InputError("A scorecard needs a binomial model of two classes, with the logit link.")
    if grouping := model.encoder.outcome.grouping:
        raise InputError(f"A model with {grouping} has no scorecard.")


def _find_bins(encoder: Encoder) -> tuple[dict[str, BasisExpansion | None], list[str]]:
    """The intervals of each binned column (None for a category), and the labels of all other terms."""
    expansions: dict[str, BasisExpansion | None] = {}
    unbinned = [f"the offset {encoder.offset}"] if encoder.offset else []
    for block in encoder.blocks:
        match block.factors:
            case _ if block.label not in encoder.groups:
                pass  # Its terms were dropped as collinear.
            case [BasisExpansion(expression=["missing", column])] if column in expansions:
                pass
            case [OneHotFactor(column)] if column not in expansions:
                expansions[column] = None
            case [BasisExpansion(expression=["column", column], basis="cut" | "woe") as expansion] if (
                column not in expansions
            ):
                expansions[column] = expansion
            case _:
                unbinned.append(block.label)
    return expansions, list(dict.fromkeys(unbinned))


def _get_breaks(expansion: BasisExpansion) -> np.ndarray:
    """The interior breaks, as those of right-closed intervals."""
    breaks = np.array(expansion.parameters[1:-1])
    return breaks if expansion.is_right_closed else np.nextafter(breaks, -np.inf)


def _list_bins(encoder: Encoder, column: str, expansion: BasisExpansion | None) -> tuple[pl.DataFrame, list]:
    """The description of each bin, and a value in each bin that has one."""
    schema: Any = {"bin": pl.String, "low": pl.Float64, "high": pl.Float64, "labels": pl.List(pl.String)}
    variable, rows = encoder.variables[column], list[tuple[Any, ...]]()
    if expansion is not None:
        ends = [-math.inf, *expansion.parameters[1:-1], math.inf]
        rows += [(name, low, high, None) for name, low, high in zip(expansion.interval_names, ends, ends[1:])]
        values = expansion.parameters[1:] if expansion.is_right_closed else expansion.parameters[:-1]
        return pl.DataFrame([*rows, ("missing", None, None, None)], schema, orient="row"), [*values, math.nan]
    assert isinstance(variable, CategoricalVariable)
    members: dict[str, list[str]] = {}
    for label, level in variable.pooled_labels.items():
        members.setdefault(level, []).append(label)
    for level, name in zip(variable.levels, variable.names):
        rows.append((name[len(column) + 1 : -1], None, None, members.get(level, [level]) if level else None))
    return pl.DataFrame([*rows, (UNSEEN_BIN, None, None, None)], schema, orient="row"), variable.levels


def _compute_centered_log_odds(model: ModelState, column: str, values: Sequence[Any]) -> np.ndarray:
    """What `column` adds to the log odds of the average row, at each of `values`."""
    is_used = np.array([column in term.columns for term in model.encoder.terms])
    encoder, row = model.encoder.drop_terms(np.flatnonzero(~is_used)), Batch(pl.DataFrame(height=1))
    design = np.vstack([encoder.encode(row, {column: value}).toarray() for value in values])
    return (design - encoder.means) @ model.coef[:-1, 0][is_used]
