"""The population stability index (PSI) of each column and of the score, against the training histograms."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from ogive.errors import InputError
from ogive.families import name_reported_classes
from ogive.io import Batch, ReadOptions, get_finite_floats, get_label_codes, quote_value
from ogive.model.display import Paragraph, Section, TextTable, truncate_text
from ogive.model.distributions import Histogram, TrainingDistributions
from ogive.model.prediction import collect_scoring_notes, warn_caller
from ogive.model.state import ModelState
from ogive.preprocessing import (
    CategoricalVariable,
    Design,
    NumericVariable,
    assign_bins,
    is_missing_label,
)

_DECILES = np.arange(1, 10) / 10 - 1e-12  # A decile that ends exactly at a row must not round past it.
MIN_LEVEL_FREQUENCY = 0.01
"""Rarer levels share a bin, since sampling noise in many small bins would look like drift."""
MODERATE_PSI, MAJOR_PSI = 0.1, 0.25
MIN_RELIABLE_ROW_COUNT = 200
"""Sampling alone gives deciles a PSI of about 9 / rows, so fewer rows often exceed `MODERATE_PSI`."""
_SCHEMA = {
    "column": pl.String,
    "psi": pl.Float64,
    "drift": pl.String,
    "bin": pl.String,
    "training_share": pl.Float64,
    "share": pl.Float64,
}


def build_training_distributions(
    model: ModelState, sample: Batch, scored: Batch, probabilities: np.ndarray
) -> TrainingDistributions:
    """The histograms of the columns of `sample`, and of the `probabilities` of its rows `scored`."""
    weights, binned, columns = _get_weights(model, sample), model.encoder.find_expansions("woe"), {}
    for column in model.encoder.columns:
        variable = model.encoder.variables.get(column)
        if isinstance(variable, NumericVariable):
            breaks = binned[column][0].parameters[1:-1] if column in binned else None
            columns[column] = _build_histogram(variable.read_values(sample), weights, breaks)
        elif isinstance(variable, CategoricalVariable):
            frequent = np.flatnonzero(np.array(variable.level_frequencies) >= MIN_LEVEL_FREQUENCY)
            levels = [variable.levels[index] for index in frequent if variable.levels[index]]
            counts = np.bincount(_assign_level_bins(variable, levels, sample), weights, len(levels) + 3)
            columns[column] = Histogram((counts / counts.sum()).tolist(), levels=levels)
    weights = _get_weights(model, scored)
    scores = [_build_histogram(values, weights, None) for values in _select_scores(probabilities)]
    return TrainingDistributions(len(sample), columns, scores)


def compute_monitored_probabilities(model: ModelState, design: Design) -> np.ndarray:
    """The probabilities whose drift is measured. They ignore strata, which a sample or a batch may split."""
    if model.encoder.outcome.grouping == "strata":
        design = replace(design, groups=None)
    family = model.family.merge_for_reporting()[0]
    probabilities = family.compute_probabilities(design.compute_linear_predictor(model.coef))
    probabilities[design.inestimable_rows] = np.nan
    return probabilities


def compute_drift(model: ModelState, data: Any, read_options: ReadOptions) -> pl.DataFrame:
    """A row for each score and then for each column, by decreasing PSI. `data` is read a batch at a time."""
    if (training := model.distributions) is None:
        raise InputError(
            "This model has no training distributions to measure drift against, since it comes from a "
            "version 1 model file: fit it again."
        )
    encoder, histograms = model.encoder, [*training.scores, *training.columns.values()]
    table = encoder.open_table(data, read_options, optional=_list_weight_columns(model))
    counts = [np.zeros(len(histogram.fractions)) for histogram in histograms]
    row_count, unseen_counts = 0, Counter[Any]()
    for batch in table.iter_batches():
        design, weights = encoder.encode(batch), _get_weights(model, batch)
        probabilities = compute_monitored_probabilities(model, design)
        for total, bins in zip(counts, _assign_all_bins(model, training, batch, probabilities)):
            total += np.bincount(bins, weights, len(total))
        row_count += len(batch) if weights is None else int(np.count_nonzero(weights))
        unseen_counts += design.unseen_counts
    if not row_count:
        raise InputError("The table has no rows to measure drift on.")
    notes = collect_scoring_notes(model, table, unseen_counts)
    if row_count < MIN_RELIABLE_ROW_COUNT:
        notes.append(f"With under {MIN_RELIABLE_ROW_COUNT} rows, sampling noise alone can look like drift.")
    warn_caller(notes)

    labels = name_reported_classes(model.classes, max(len(training.scores), 2))
    names = ["(score)"] if len(training.scores) == 1 else [f"(score[{label}])" for label in labels]
    variables = [None] * len(names) + [encoder.variables[column] for column in training.columns]
    rows = []
    for name, variable, histogram, total in zip([*names, *training.columns], variables, histograms, counts):
        expected, actual = np.array(histogram.fractions), total / total.sum()
        terms = _compute_psi_terms(expected, actual, training.row_count, row_count)
        psi, index = float(terms.sum()), int(terms.argmax())
        rating = "stable" if psi < MODERATE_PSI else "moderate" if psi < MAJOR_PSI else "major"
        rows.append(
            (name, psi, rating, _name_bins(histogram, variable)[index], expected[index], actual[index])
        )
    rows[len(names) :] = sorted(rows[len(names) :], key=lambda row: -row[1])
    return pl.DataFrame(rows, _SCHEMA, orient="row")


def format_drift(drift: pl.DataFrame) -> Section:
    """The result of `compute_drift`, for a terminal or a page."""
    rows = [
        (name, f"{psi:.4f}", rating, truncate_text(label, 22), f"{expected:.1%}", f"{actual:.1%}")
        for name, psi, rating, label, expected, actual in drift.rows()
    ]
    caption = (
        f"The population stability index (PSI) is stable below {MODERATE_PSI} and major from {MAJOR_PSI}. "
        "The bin shown adds most to it."
    )
    return [Paragraph(caption), TextTable(("column", "PSI", "drift", "bin", "training", "now"), rows)]


def _compute_psi_terms(
    expected: np.ndarray, actual: np.ndarray, expected_row_count: int, actual_row_count: int
) -> np.ndarray:
    """Each bin's term of the PSI. A bin that is empty on one side only has half a row there."""
    expected, actual = (
        np.where(expected > 0, expected, np.minimum(0.5 / expected_row_count, actual)),
        np.where(actual > 0, actual, np.minimum(0.5 / actual_row_count, expected)),
    )
    return (actual - expected) * np.log(np.divide(actual, expected, np.ones(len(actual)), where=expected > 0))


def _build_histogram(values: np.ndarray, weights: np.ndarray | None, breaks: list[float] | None) -> Histogram:
    """The histogram over `breaks`, or by default over deciles, which keep equal values together."""
    if weights is None:
        values, cumulative = np.sort(values), np.arange(len(values) + 1.0)
    else:
        order = np.argsort(values)
        values, cumulative = values[order], np.append(0, weights[order].cumsum())
    values = values[: values.searchsorted(np.nan)]  # NaN sorts last.
    if breaks is None and len(values) and values[0] < values[-1]:
        deciles = values[cumulative[1:].searchsorted(_DECILES * cumulative[len(values)])]
        stops = np.minimum(values.searchsorted(deciles, "right"), values.searchsorted(values[-1]))
        # Halfway to the next value, so that a rounding error cannot move a tie across a break.
        breaks = sorted(set((values[stops - 1] / 2 + values[stops] / 2).tolist()))
    breaks = breaks or []
    ends = cumulative[[0, *values.searchsorted(breaks, "right").tolist(), len(values), -1]]
    return Histogram(((ends[1:] - ends[:-1]) / ends[-1]).tolist(), breaks)


def _select_scores(probabilities: np.ndarray) -> np.ndarray:
    """A row for each score. Single precision makes equal rows tie, whatever their order of summation."""
    scores = probabilities.T[1:] if probabilities.shape[1] == 2 else probabilities.T
    return scores.astype(np.float32).astype(float, order="C")


def _assign_all_bins(
    model: ModelState, training: TrainingDistributions, batch: Batch, probabilities: np.ndarray
) -> Iterator[np.ndarray]:
    for histogram, scores in zip(training.scores, _select_scores(probabilities)):
        yield assign_bins(scores, np.array(histogram.breaks))
    for column, histogram in training.columns.items():
        variable = model.encoder.variables[column]
        if isinstance(variable, CategoricalVariable):
            yield _assign_level_bins(variable, histogram.levels or [], batch)
        elif isinstance(variable, NumericVariable):
            yield assign_bins(variable.read_values(batch), np.array(histogram.breaks))


def _assign_level_bins(variable: CategoricalVariable, levels: list[str], batch: Batch) -> np.ndarray:
    other, unseen, missing = len(levels) + np.arange(3)
    bins_by_level = np.append(np.full(len(variable.levels), other), unseen)
    bins_by_level[variable.label_encoder.encode(levels)] = np.arange(len(levels))
    if variable.has_missing_indicator:
        bins_by_level[variable.find_level("")] = missing
    labels = get_label_codes(batch, variable.column)
    spellings = labels.format_values()
    bins = bins_by_level[variable.label_encoder.encode(spellings)]
    bins[[index for index in np.flatnonzero(bins == unseen) if is_missing_label(spellings[index])]] = missing
    return bins[labels.codes]


def _name_bins(histogram: Histogram, variable: Any) -> list[str]:
    if histogram.breaks is None:
        return [*(histogram.levels or ()), "(rare levels)", "(unseen levels)", "missing"]
    breaks = [float(f"{value:.6g}") for value in histogram.breaks]
    return [*(variable or NumericVariable("", 0, 0, 1)).name_intervals(breaks), "missing"]


def _list_weight_columns(model: ModelState) -> list[str]:
    return list(filter(None, [model.encoder.outcome.weights, model.encoder.outcome.trials]))


def _get_weights(model: ModelState, batch: Batch) -> np.ndarray | None:
    """The product of those of the model's weights and trials that `batch` has. A blank counts as 0."""
    weights = None
    for column in _list_weight_columns(model):
        if column in batch.columns:
            if ((values := np.nan_to_num(get_finite_floats(batch, column))) < 0).any():
                location = batch.format_row_location(int(values.argmin()))
                raise InputError(f"Column {quote_value(column)} has a negative weight in {location}.")
            weights = values if weights is None else weights * values
    return weights
