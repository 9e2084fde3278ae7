"""Validation in time: each fold trains on all the rows before a period, and scores that period."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ogive.data import Partition
from ogive.errors import InputError
from ogive.fitting.options import Options
from ogive.fitting.sources import Source
from ogive.fitting.validation import Fold, encode_targets, score_fold
from ogive.io import (
    Batch,
    ColumnIndex,
    format_count,
    format_value,
    get_finite_floats,
    get_floats,
    get_label_codes,
    quote_value,
)
from ogive.model import Evaluation, FoldScores, MetricAccumulator, Model
from ogive.preprocessing import (
    MAX_SAMPLE_ROWS,
    Distribution,
    OutcomeSpec,
    is_missing_label,
    sample_rows,
)

# A year, then a number within it: 2024-03, 2024Q1 or 2024-W07.
_PERIOD_PATTERN = r"^\s*(\d{4})[-/ ]?([-/HQMW])(\d{1,2})\s*$"
_PERIOD_DAYS = {"H": 182.6, "Q": 91.3, "M": 30.4, "-": 30.4, "/": 30.4, "W": 7.0}


@dataclass(frozen=True)
class TimeFold(Fold):
    """Trains on the rows up to the time `start`, and holds out the later ones up to `end`."""

    column: str
    start: float
    end: float

    def select_rows(self, batch: Batch, held_out: bool) -> Partition:
        """See `Fold`."""
        targets = encode_targets(batch, self.table_encoder)
        times = _read_times(batch.take(targets.tags["row"]), self.column)
        is_selected = (self.start < times) & (times <= self.end) if held_out else times <= self.start
        return targets.select_rows(np.flatnonzero(is_selected))


def validate_in_time(model: Model, source: Source, options: Options) -> Evaluation:
    """The pooled metrics of every period but the first, and those of each."""
    column = ColumnIndex(model.encoder.source_format.columns).find(str(options.validate_by))
    outcome, row_count = model.encoder.outcome, model.estimation.rows
    assert isinstance(options.validate, int)
    breaks = _choose_breaks(
        sample_rows(source.batches, outcome, MAX_SAMPLE_ROWS / row_count), column, options.validate
    )
    notes, metrics, scores = [], list[MetricAccumulator](), []
    if len(breaks) < options.validate:
        notes.append(
            f"The distinct values of {quote_value(column)} allow only {format_count(len(breaks), 'fold')}."
        )
    for index, (start, end) in enumerate(zip(breaks, [*breaks[1:], np.inf])):
        fold = TimeFold(index, len(breaks), model.encoder, column, start, end)
        fold_model, fold_metrics = score_fold(source, fold, options)
        extremes = sorted(source.batches.map_reduce(_find_extreme_times, fold))
        period = " to ".join(dict.fromkeys([extremes[0][1], extremes[-1][1]]))
        metrics.append(fold_metrics)
        scores.append(
            FoldScores.from_evaluation(
                period, fold_model.estimation.rows, fold_metrics.build_evaluation(model.classes, "given")
            )
        )
    if undated_count := source.batches.map_reduce(_count_undated_rows, outcome, column):
        notes.append(
            f"Validation left out {format_count(undated_count, 'row')} with no {quote_value(column)}."
        )
    pooled = sum(metrics[1:], metrics[0])
    evaluation = pooled.build_evaluation(
        model.classes, "cross-validation", options.threshold_criterion, notes
    )
    return replace(evaluation, folds=scores)


def _choose_breaks(sample: Batch, column: str, fold_count: int) -> list[float]:
    """The last time of every period but the final one. Periods have about equal numbers of rows."""
    distribution = Distribution.from_present_values(_read_times(sample, column), None)
    times, cumulative = distribution.values, distribution.weights.cumsum()
    if len(times) < 2:
        raise InputError(
            f"The option validate_by needs two different times or more in {quote_value(column)}."
        )
    fold_count, indices = min(fold_count, len(times) - 1), [-1]
    for remaining_count in range(fold_count, 0, -1):
        # Equal times stay together, so each period takes its share of the rows that the earlier ones left.
        used = cumulative[indices[-1]] if indices[-1] >= 0 else 0
        nearest = np.abs(cumulative - used - (cumulative[-1] - used) / (remaining_count + 1)).argmin()
        indices.append(int(np.clip(nearest, indices[-1] + 1, len(times) - 1 - remaining_count)))
    return times[indices[1:]].tolist()


def _read_times(batch: Batch, column: str) -> np.ndarray:
    """Numbers that sort as the times do, with NaN where one is missing."""
    dtype = batch.get_dtype(column)
    if dtype.is_numeric() or dtype.is_temporal():
        return get_finite_floats(batch, column, date=dtype.is_temporal())
    labels = get_label_codes(batch, column)
    text = labels.distinct.cast(pl.String).str.to_uppercase()
    year, unit, number = (text.str.extract(_PERIOD_PATTERN, group) for group in (1, 2, 3))
    # Approximate days since 1970, since the reader may have parsed some of the same column as dates.
    days = unit.replace_strict(_PERIOD_DAYS, default=None, return_dtype=pl.Float64) * (number.cast(float) - 1)
    times = (365.25 * (year.cast(float) - 1970) + days).to_numpy()[labels.codes]
    for is_date in (True, False):
        times = np.where(np.isnan(times), get_floats(batch, column, date=is_date), times)
    spellings = labels.format_values()
    for code in np.unique(labels.codes[~np.isfinite(times)]):
        if not is_missing_label(spellings[code]):
            raise InputError(
                f"The option validate_by needs dates, numbers or periods such as 2024-03, but "
                f"{quote_value(column)} has {quote_value(spellings[code])}."
            )
    return times


def _find_extreme_times(batch: Batch, fold: TimeFold) -> list[tuple[float, str]]:
    """The first and last held-out times of a batch, each with its spelling."""
    batch = batch.take(fold.select_rows(batch, held_out=True).tags["row"])
    times = _read_times(batch, fold.column)
    rows = np.array([times.argmin(), times.argmax()] if len(times) else [], np.intp)
    return list(zip(times[rows].tolist(), map(format_value, batch.take(rows).get_column(fold.column))))


def _count_undated_rows(batch: Batch, outcome: OutcomeSpec, column: str) -> int:
    return int(np.isnan(_read_times(outcome.select_rows(batch).batch, column)).sum())
