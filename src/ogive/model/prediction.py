"""Predicted probabilities and their confidence limits, computed a batch at a time."""

import os
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ogive.errors import InputError, OgiveWarning
from ogive.families import Ordinal, compute_sigmoid
from ogive.io import Batch, ReadOptions, Table, quote_value
from ogive.model.contributions import ContributionGroups, Contributions, validate_reason_count
from ogive.model.estimate import Label
from ogive.model.state import ModelState
from ogive.preprocessing import Design, describe_unseen_values

MAX_INTERVAL_CELLS = 2**21
"""Limits take a float for each row, class and parameter; batches are split to hold at most this many."""
_PACKAGE_PREFIX = f"{Path(__file__).parents[1]}{os.sep}"


class Interval(NamedTuple):
    """Probabilities with their confidence limits, each of shape (rows, classes)."""

    probability: np.ndarray
    low: np.ndarray
    high: np.ndarray


class ScoredBatch(NamedTuple):
    """A batch, and each stage of its scoring."""

    batch: Batch
    design: Design
    predictor: np.ndarray
    arrays: list[np.ndarray]
    """The probabilities, then their limits if those were requested."""


class PredictionOptions(NamedTuple):
    """The optional columns of a table of predictions. See `Model.predictions`."""

    keep: Sequence[str]
    intervals: bool
    reasons: int
    contributions: bool
    towards: Label | None


def predict_batches(model: ModelState, table: Table, intervals: bool = False) -> Iterator[ScoredBatch]:
    """Yield each batch with its probabilities and, if `intervals`, their limits. Warns at the end."""
    batches, root = iter(model.encoder.iter_batches(table)), model.root if intervals else None
    if intervals:
        if root is None or model.uncertainty is None:
            raise InputError("This model has no standard errors, so its probabilities have no intervals.")
        if model.thresholds is not None and model.thresholds.root is None:
            raise InputError(
                "This model has too many thresholds to store the covariance that intervals need."
            )
        if model.encoder.outcome.grouping != "strata":
            batches = _split_batches(
                batches, MAX_INTERVAL_CELLS // (model.family.class_count * len(root)) + 1
            )
    elif model.thresholds is not None:  # It may have thousands of classes.
        batches = _split_batches(batches, MAX_INTERVAL_CELLS // model.family.class_count + 1)
    unseen_counts: Counter = Counter()
    for batch in batches:
        design = model.encoder.encode(batch)
        unseen_counts += design.unseen_counts
        predictor = design.compute_linear_predictor(model.coef)
        yield ScoredBatch(batch, design, predictor, predict_design(model, design, predictor, intervals))
    warn_caller(collect_scoring_notes(model, table, unseen_counts))


def predict_design(
    model: ModelState, design: Design, predictor: np.ndarray, intervals: bool
) -> list[np.ndarray]:
    """Return the probabilities of encoded rows and, if `intervals` and the model has them, their limits."""
    arrays = [model.family.compute_probabilities(predictor)]
    if intervals and model.root is not None and model.uncertainty is not None:
        critical_value = model.uncertainty.compute_critical_value()
        arrays += _compute_limits(model, model.root, critical_value, design, predictor)
    for array in arrays:
        array[design.inestimable_rows] = np.nan
    return arrays


def predict_row(model: ModelState, row: Mapping[str, Any]) -> dict[Label, float]:
    """Return the probability of each class for one row, with the warnings and errors of `predict_batches`."""
    if not hasattr(row, "keys") or hasattr(row, "columns"):
        raise InputError(
            f"row must map column names to values, as a dict does, not be a {type(row).__name__}."
        )
    unseen_values: list[tuple[str, str, str]] = []
    probabilities = model.row_scorer.score_row(row, unseen_values)
    if probabilities is None:
        table = model.encoder.open_table({name: [value] for name, value in dict(row).items()})
        (scored,) = predict_batches(model, table)
        return dict(zip(model.classes, scored.arrays[0][0].tolist()))
    if unseen_values:
        warn_caller(describe_unseen_values(Counter(dict.fromkeys(unseen_values, 1))))
    return probabilities


def tabulate_predictions(
    model: ModelState, data: Any, read_options: ReadOptions, options: PredictionOptions
) -> Iterator[pl.DataFrame]:
    """Yield a table of the predicted class, the probabilities and what `options` adds, for each batch."""
    validate_reason_count(options.reasons)
    is_explained = options.reasons or options.contributions
    if options.towards is not None and not is_explained:
        raise InputError("towards applies to reasons and contributions, and neither was requested.")
    groups = ContributionGroups(model, options.towards) if is_explained else None
    keep = list_columns(options.keep)
    table = model.encoder.open_table(data, read_options, keep=keep)
    for scored in predict_batches(model, table, options.intervals):
        _, design, predictor, arrays = scored
        columns = {"prediction": model.class_labels.gather(model.choose_classes(arrays[0]))}
        for class_index, suffix in model.class_suffixes.items():
            for name, values in zip(Interval._fields, arrays):
                columns[name + suffix] = pl.Series(values[:, class_index])
        if groups:
            contributions = Contributions(groups, design, predictor)
            if options.reasons:
                columns |= {column.name: column for column in contributions.tabulate_reasons(options.reasons)}
            if options.contributions:
                columns |= {
                    f"contribution[{column.name}]": column for column in contributions.tabulate_values()
                }
        if collisions := columns.keys() & set(keep):
            name = quote_value(min(collisions))
            raise InputError(f"The column {name} cannot be kept, as the output has one of that name.")
        yield build_output_frame(columns, scored, table, keep)


def tabulate_contributions(
    model: ModelState, data: Any, read_options: ReadOptions, towards: Label | None
) -> pl.DataFrame:
    """Return a table with the contribution of each column to the linear predictor of each row."""
    groups = ContributionGroups(model, towards)
    frames = []
    for _, design, predictor, _ in predict_batches(model, model.encoder.open_table(data, read_options)):
        columns = Contributions(groups, design, predictor).tabulate_values()
        frames.append(pl.DataFrame([mask_rows(column, design.inestimable_rows) for column in columns]))
    return pl.concat(frames)


def build_output_frame(
    columns: dict[str, pl.Series], scored: ScoredBatch, table: Table, keep: list[str]
) -> pl.DataFrame:
    """Return the `keep` columns of a batch of `table`, then `columns` with null in the inestimable rows."""
    source, rows = scored.batch.passthrough_columns, scored.design.inestimable_rows
    kept = {} if source is None else {name: source.get_column(table.column_index.find(name)) for name in keep}
    return pl.DataFrame(kept | {name: mask_rows(column, rows) for name, column in columns.items()})


def mask_rows(column: pl.Series, rows: np.ndarray) -> pl.Series:
    """Return `column` with null at the indices `rows`."""
    return column.clone().scatter(rows, None) if len(rows) else column


def list_columns(names: str | Sequence[str]) -> list[str]:
    """Return one column name, or several, as a list without repeats."""
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def collect_scoring_notes(model: ModelState, table: Table, unseen_counts: Counter) -> list[str]:
    """Return the notes on reading `table` that the fit did not have, and those on values it never saw."""
    return [
        *(note for note in table.notes if note not in model.notes),
        *describe_unseen_values(unseen_counts),
    ]


def warn_caller(messages: Sequence[str]) -> None:
    """Issue an OgiveWarning for each message, attributed to the first stack frame outside Ogive."""
    for message in messages:
        warnings.warn(message, OgiveWarning, skip_file_prefixes=(_PACKAGE_PREFIX,))


def _split_batches(batches: Iterator[Batch], max_row_count: int) -> Iterator[Batch]:
    for batch in batches:
        for start in range(0, max(len(batch), 1), max_row_count):
            yield batch.take(np.arange(start, min(start + max_row_count, len(batch))))


def _compute_limits(
    model: ModelState, root: np.ndarray, critical_value: float, design: Design, predictor: np.ndarray
) -> list[np.ndarray]:
    """Return the lower and upper Wald limits of each probability."""
    family, contrast_count = model.family, len(root) // len(model.coef)
    # For each row, a factor of the covariance of its linear predictors.
    factors = replace(design, offset=None, groups=None).compute_linear_predictor(
        root.reshape(-1, contrast_count * root.shape[1])
    )
    if isinstance(family, Ordinal):
        log_odds, se = _compute_ordinal_log_odds(model, family, factors, predictor)
    elif family.predictor_count > 1:
        factors = factors.reshape(len(predictor), contrast_count, root.shape[1])
        log_odds, se = _compute_multinomial_log_odds(model, factors, predictor)
    else:
        se = np.sqrt(np.vecdot(factors, factors))
        if design.groups is not None:
            terms = replace(design, groups=None).compute_linear_predictor(model.coef)
            se = design.groups.compute_se(terms[:, 0], factors)
        half_width = critical_value * se[:, None]
        low, high = (family.compute_probabilities(predictor + sign * half_width) for sign in (-1, 1))
        return [np.minimum(low, high), np.maximum(low, high)]
    return [compute_sigmoid(log_odds + sign * critical_value * se) for sign in (-1, 1)]


def _compute_ordinal_log_odds(
    model: ModelState, family: Ordinal, factors: np.ndarray, predictor: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each class's log odds against the rest, and its standard error by the delta method."""
    assert model.thresholds is not None and model.thresholds.root is not None
    limits, log_probabilities = family.thresholds - predictor, family.compute_log_probabilities(predictor)
    log_above, log_below = family.link.compute_log_tails(limits)
    log_density, zero = family.link.compute_log_density(limits), np.full_like(predictor, -np.inf)
    log_complements = np.logaddexp(np.hstack([zero, log_below]), np.hstack([log_above, zero]))
    log_variances = log_probabilities + log_complements
    se = np.empty_like(log_probabilities)
    for k in range(family.class_count):
        gradient = np.zeros_like(factors)
        for sign, j in (-1, k - 1), (1, k):
            if 0 <= j < family.class_count - 1:
                slope = sign * np.exp(log_density[:, j] - log_variances[:, k])
                gradient += slope[:, None] * (model.thresholds.root[j] - factors)
        se[:, k] = np.linalg.norm(gradient, axis=1)
    return log_probabilities - log_complements, se


def _compute_multinomial_log_odds(
    model: ModelState, factors: np.ndarray, predictor: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each class's log odds against the rest, and its standard error by the delta method."""
    family, covariances = model.family, factors @ factors.mT
    log_odds, variances = np.empty_like(predictor), np.empty_like(predictor)
    for k, is_class in enumerate(np.eye(family.class_count, dtype=bool)):
        other_predictors = np.where(is_class, -np.inf, predictor)
        log_odds[:, k] = predictor[:, k] - np.logaddexp.reduce(other_predictors, axis=1)
        gradients = is_class - family.compute_probabilities(other_predictors)
        gradients = np.delete(gradients, model.baseline or 0, axis=1)
        variances[:, k] = np.einsum("ij,ijk,ik->i", gradients, covariances, gradients).clip(0)
    return log_odds, np.sqrt(variances)
