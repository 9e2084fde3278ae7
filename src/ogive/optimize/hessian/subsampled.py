"""Hessians estimated from an importance sample of the rows, and column statistics from a few rows."""

from typing import Any

import numpy as np

from ogive.backends import build_design_matrix, map_parallel, sample_rows
from ogive.data.dataset import Dataset, Partition
from ogive.linalg import Array, DesignMatrix
from ogive.optimize.hessian.exact import DenseHessian
from ogive.optimize.loss import compute_row_curvature

MEDIAN_ROW_COUNT = 9
CORRELATION_ROW_COUNT = 96
LEVERAGE_ROW_COUNT = 256
MAX_ROW_SHARE = 0.3
"""Rows are drawn by leverage if one of LEVERAGE_ROW_COUNT holds this share of a column's sum of squares."""


def build_subsampled_hessians(
    data: Dataset, coef: Array, center: Array, row_fraction: float, dtype: Any, is_pooled: bool
) -> list[DenseHessian]:
    """Estimate each class's own block of the Hessian, or their mean, from `row_fraction` of the rows.

    Raises FloatingPointError if `dtype` is float32 and the columns' units are beyond its range.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        matrices = data.map_reduce(
            _compute_sample_grams, coef, center[:-1, 0], row_fraction, dtype, is_pooled
        )
    diagonals = np.array([matrix.diagonal() for matrix in matrices])
    if dtype == np.float32 and not ((diagonals < 1e30) & (diagonals > 1e-25) | (diagonals == 0)).all():
        raise FloatingPointError
    return [DenseHessian(matrix, center) for matrix in matrices]


def _compute_sample_grams(
    partition: Partition, coef: Array, center: Array, row_fraction: float, dtype: Any, is_pooled: bool
) -> tuple[Array, ...]:
    curvatures, sample_size = compute_row_curvature(partition, coef), row_fraction * len(partition.y)
    if is_pooled:
        curvatures = curvatures.mean(axis=0, keepdims=True)
    leverage = get_leverage_scores(partition, coef, center, row_fraction)

    def compute_gram(curvature: Array) -> Array:
        return partition.X.compute_sample_gram(*_draw_sample(curvature, leverage, sample_size), center, dtype)

    work = len(curvatures) * sample_size * len(coef) * (1 + len(coef) / 32)
    return tuple(map_parallel(compute_gram, list(curvatures), work))


def get_leverage_scores(
    partition: Partition, coef: Array, center: Array, row_fraction: float
) -> Array | None:
    """Return the cached approximate leverage of each row, or None if the rows are alike."""
    if "leverage" not in partition.cache and row_fraction < 4:  # Beyond that, nearly every row is drawn.
        curvatures = compute_row_curvature(partition, coef)
        total = curvatures[0] if len(curvatures) == 1 else curvatures.sum(axis=0)
        partition.cache["leverage"] = _estimate_leverage_scores(partition.X, total, center, row_fraction)
    return partition.cache.get("leverage")


def _draw_sample(curvature: Array, leverage: Array | None, size: float) -> tuple[Array, Array]:
    """Return row indices for a Gram matrix, and the square roots of their weights in it."""
    importance = curvature if leverage is None else curvature * leverage
    rows, inverse_probabilities = sample_rows(importance, max(importance.sum() / max(size, 1), 1e-300), size)
    return rows, np.sqrt(inverse_probabilities * curvature[rows])


def _estimate_leverage_scores(
    X: DesignMatrix, curvature: Array, center: Array, row_fraction: float
) -> Array | None:
    """Approximate leverage by standardised row length: near 1 for a typical row, large for an outlier.

    This takes a pass, so it returns None if the columns are dense and no sampled row dominates one.
    """
    stride, dense_count, sparse = 1 + len(curvature) // 20_000, X.dense_column_count, X.to_blocks()[1]
    rows, root_weights = _draw_sample(curvature[::stride].copy(), None, LEVERAGE_ROW_COUNT)
    squares = X.gather_dense_rows(rows * stride, root_weights, center) ** 2
    sums = squares.sum(axis=0)
    if sparse is None and (squares.max(axis=0, initial=0) < MAX_ROW_SHARE * sums).all():
        return None
    variances = np.zeros(X.shape[1])
    variances[:dense_count] = sums[:-1] / max(sums[-1], 1e-300)
    if sparse is not None:
        weights = curvature / max(curvature.sum(), 1e-300)
        variances[dense_count:] = build_design_matrix(None, sparse).compute_moments(weights)[1]
    norms = X.compute_squared_row_norms(center, 1 / np.sqrt(np.maximum(variances, 1e-200))) / X.shape[1]
    return np.fmin(0.25 + 0.75 * norms, 2 + 4 / row_fraction)


def estimate_column_medians(data: Dataset) -> Array:
    """Return a typical value of each column, and 0 for the intercept. A mean would follow outliers."""
    medians = data.map_reduce(_estimate_medians)
    return medians[0] if len(medians) == 1 else np.sort(medians, axis=0)[len(medians) // 2]


def _estimate_medians(partition: Partition) -> list[Array]:
    rows = range(len(partition.y)) if partition.weights is None else np.flatnonzero(partition.weights)
    if not len(rows):
        return []
    X, rows = partition.X, np.asarray(rows[:: max(1, len(rows) // MEDIAN_ROW_COUNT)])
    (dense, sparse), medians = X.to_blocks(), np.zeros(X.shape[1] + 1)
    if dense is not None:
        medians[: X.dense_column_count] = np.sort(dense[rows].T.copy())[:, len(rows) // 2]
    if sparse is not None:
        # A sparse column is centred only if it is a number far from zero, such as a timestamp.
        first_row = sparse[rows[:1]]
        if len(columns := first_row.indices[first_row.data != 1]):
            values = np.sort(sparse[rows][:, columns].toarray(), axis=0)
            median = values[len(rows) // 2]
            medians[X.dense_column_count + columns] = median * (values[-1] - values[0] < 0.1 * np.abs(median))
    return [medians]


def estimate_squared_correlation_sum(data: Dataset) -> float:
    """Estimate the sum of a dense column's squared correlations with the others, averaged over the columns.

    It follows from the variance of the inner product of two standardised rows, so a few rows suffice.
    """
    return float(np.median(data.map_reduce(_estimate_squared_correlation_sum)))


def _estimate_squared_correlation_sum(partition: Partition) -> list[float]:
    X, count = partition.X, CORRELATION_ROW_COUNT
    if not (stride := len(partition.y) // count):
        return [np.inf]
    sample = X.gather_dense_rows(stride * np.arange(count), np.ones(count), np.zeros(X.dense_column_count))[
        :, :-1
    ]
    with np.errstate(all="ignore"):
        sample -= sample.mean(axis=0)
        deviations = np.sqrt(np.einsum("ij,ij->j", sample, sample) / (count - 1))
        sample /= np.where(deviations > 0, deviations, 1)
        return [(sample @ sample.T)[np.triu_indices(count, 1)].var() / np.count_nonzero(deviations) - 1]
