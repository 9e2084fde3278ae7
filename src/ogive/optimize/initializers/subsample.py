"""On tall data, a rough fit to a sample of the rows saves most of the full passes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ogive.backends import sample_rows
from ogive.data.dataset import DatasetStatistics, Partition, get_weights
from ogive.linalg import Array
from ogive.optimize.descent import choose_start, evaluate_start, minimize_penalized
from ogive.optimize.objective import PenalizedLoss

ROW_FRACTION = 1 / 16
MIN_ROWS, MAX_SAMPLE_ENTRIES = 2000, 3_000_000
MIN_ROWS_PER_COLUMN, MIN_ROWS_PER_MULTICLASS_COEFFICIENT = 20, 5
MAX_ITER = 12
RUN_LENGTH = 8


def applies_to(objective: PenalizedLoss) -> bool:
    """See `Initializer`."""
    statistics = objective.statistics
    predictor_count = statistics.family.predictor_count
    per_column = (
        MIN_ROWS_PER_COLUMN if predictor_count == 1 else MIN_ROWS_PER_MULTICLASS_COEFFICIENT * predictor_count
    )
    return _get_sample_size(statistics) >= max(MIN_ROWS, per_column * statistics.column_count)


def generate_starts(objective: PenalizedLoss, rtol: float) -> Iterator[Array]:
    """See `Initializer`. Rare classes are oversampled, and the sample is weighted to represent all rows."""
    statistics = objective.statistics
    size, weight_sums = _get_sample_size(statistics), statistics.class_weight_sums
    class_probabilities = size / len(weight_sums) / np.maximum(weight_sums, 1e-300)
    sample = Partition.concatenate(objective.data.map_reduce(_sample_partition, class_probabilities, size))
    penalty = objective.penalty.select_columns(np.arange(statistics.column_count))
    inner = PenalizedLoss(sample, penalty, objective.intercept)
    coef = next(generate_starts(inner, rtol), None) if applies_to(inner) else None
    start = choose_start(inner, None if coef is None else evaluate_start(inner, coef))
    # The sample's optimum is about this far from that of all rows, so a closer fit would gain nothing.
    sampling_error = max(statistics.column_count, 1) * statistics.family.predictor_count / size
    result = minimize_penalized(inner, start, sampling_error / 4, MAX_ITER)
    if result.converged:
        yield result.iterate.coef


def _get_sample_size(statistics: DatasetStatistics) -> int:
    row_size = statistics.dense_column_count + 1.5 * statistics.sparse_entry_count / statistics.row_count + 4
    return int(min(ROW_FRACTION * statistics.row_count, MAX_SAMPLE_ENTRIES / row_size))


def _sample_partition(partition: Partition, class_probabilities: Array, size: int) -> list[Partition]:
    y = partition.y
    if partition.weights is None and class_probabilities.max() < 3 * class_probabilities.min():
        # With no class to favour, evenly spaced runs of rows will do, and are faster to find and to copy.
        stride = round(RUN_LENGTH * (1 / class_probabilities).mean()) | 1
        rows = (np.arange(0, len(y) - RUN_LENGTH + 1, stride)[:, None] + np.arange(RUN_LENGTH)).ravel()
        inverse_probabilities = np.full(len(rows), len(y) / max(1, len(rows)))
    else:
        importance = partition.family.apply_class_weights(y, class_probabilities)[1]
        if partition.weights is not None:
            importance = importance * partition.weights
        rows, inverse_probabilities = sample_rows(importance, 1.0, size)
    sample = replace(partition, tags={}).select_rows(rows)
    return [replace(sample, weights=inverse_probabilities * get_weights(sample))]
