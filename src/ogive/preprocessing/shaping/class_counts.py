"""Counts the rows of each class in the bins of some columns, in one pass."""

from collections.abc import Mapping

import numpy as np

from ogive.io import Batch, BatchSource
from ogive.preprocessing.columns.variables import Variable, VariableValues
from ogive.preprocessing.formula.distribution import assign_bins
from ogive.preprocessing.outcome import OutcomeSpec

type Breaks = Mapping[str, np.ndarray | None]
"""The interior breaks of each numeric column's right-closed bins, and None for a categorical column."""


def count_classes_by_bin(
    batches: BatchSource, outcome: OutcomeSpec, variables: Mapping[str, Variable], breaks: Breaks
) -> dict[str, np.ndarray]:
    """For each column, the weight of each class in each level, or in each interval and then where missing."""
    counts = batches.map_reduce(_count_batch, outcome, variables, breaks)
    sizes = [_count_bins(variables[column], values) for column, values in breaks.items()]
    return dict(zip(breaks, np.split(counts, np.cumsum(sizes)[:-1])))


def _count_bins(variable: Variable, breaks: np.ndarray | None) -> int:
    return len(variable.levels) if breaks is None else len(breaks) + 2  # type: ignore[union-attr]


def _count_batch(
    batch: Batch, outcome: OutcomeSpec, variables: Mapping[str, Variable], breaks: Breaks
) -> np.ndarray:
    batch, _, weights, *_ = outcome.select_rows(batch)
    y, inputs, class_count = (
        outcome.encode_target(batch),
        VariableValues(batch, variables),
        len(outcome.classes),
    )
    weights = np.ones(len(y)) if weights is None else weights
    class_weights = (weights * (1 - y), weights * y)  # With two classes, y may be a proportion.
    tables = [np.zeros((0, class_count))]
    for column, column_breaks in breaks.items():
        variable = variables[column]
        if column_breaks is None:
            bins = np.take(*inputs.get_level_codes(column)).astype(np.intp)
        else:
            bins = assign_bins(variable.read_values(batch), column_breaks).astype(np.intp)  # type: ignore[union-attr]
        size = _count_bins(variable, column_breaks)
        if class_count == 2:
            tables.append(np.column_stack([np.bincount(bins, side, size) for side in class_weights]))
        else:
            cells = bins * class_count + y.astype(np.intp)
            tables.append(np.bincount(cells, weights, size * class_count).reshape(size, class_count))
    return np.vstack(tables)
