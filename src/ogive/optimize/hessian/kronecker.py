"""A Kronecker-factored softmax Hessian, for when there are too many classes for a matrix each."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import get_lapack_funcs

from ogive.backends import map_parallel
from ogive.data.dataset import Dataset, DatasetStatistics, Partition
from ogive.linalg import Array, Cholesky
from ogive.optimize.hessian.base import ColumnMoments, HessianFactor, center_gradient, uncenter_step
from ogive.optimize.hessian.subsampled import build_subsampled_hessians
from ogive.optimize.loss import compute_row_curvature

CURVATURE_RATIO = 3
"""Classes whose total curvatures are within about this factor share a factorisation."""
CLASSES_PER_BATCH = 64
# Limits on each class's exact rows: the cost of whitening them, in passes, and their total size.
EXACT_ROW_PASSES, MAX_EXACT_ENTRIES = 0.5, 2e7
MIN_EXACT_SHARE = 0.1
"""The exact rows are used if they hold this share of the curvature."""
CAPACITANCE_JITTER = 1e-4
"""Keeps the Woodbury formula positive definite in float32."""


@dataclass(frozen=True)
class KroneckerHessian:
    """Each class's block: its rows of most curvature exactly, and a shared covariance for all the others.

    A block is centered on its class's own mean. That matters, because a class's curvature lies in the rows
    near it, which couples its slopes to its intercept.
    """

    covariance: Array
    means: Array
    """In the shape of the coefficients. They are zero without an intercept."""
    curvature_sums: Array
    shared_sums: Array
    """The part of `curvature_sums` that multiplies `covariance`."""
    exact_rows: Array
    """Of shape (classes, rows, columns): centered, and multiplied by the roots of their curvatures."""

    def factorize(self, ridge: Array, intercept: bool) -> HessianFactor:
        """See `HessianApproximation`."""
        sums, dtype = self.shared_sums, self.covariance.dtype
        levels = np.round(np.log(sums / np.median(sums)) / np.log(CURVATURE_RATIO))
        tasks, log_determinant = [], intercept * np.log(self.curvature_sums).sum()
        for level in np.unique(levels):
            classes = np.flatnonzero(levels == level)
            factor = Cholesky(self.covariance * dtype.type(sums[classes].mean()), ridge[:-1, 0])
            [invert_triangular] = get_lapack_funcs(["trtri"], [factor.lower])
            whitening = np.triu(invert_triangular(factor.lower, lower=True)[0].T)
            log_determinant += len(classes) * factor.compute_log_determinant()
            tasks += [
                (part, whitening)
                for part in np.array_split(classes, math.ceil(len(classes) / CLASSES_PER_BATCH))
            ]
        work = self.exact_rows.size + self.covariance.size * len(sums) / 16
        batches = list(map_parallel(lambda task: _WoodburyBatch(self.exact_rows, *task), tasks, work))

        def solve(gradient: Array) -> Array:
            step = center_gradient(gradient, self.means)
            list(map_parallel(lambda batch: batch.solve_in_place(step[:-1]), batches, work))
            step[-1] *= intercept / self.curvature_sums
            return uncenter_step(step, self.means)

        return HessianFactor(
            solve,
            lambda: log_determinant - sum(np.linalg.slogdet(batch.inverse)[1].sum() for batch in batches),
        )

    @property
    def moments(self) -> ColumnMoments:
        """See `HessianApproximation`."""
        variances = np.append(self.covariance.diagonal(), 1)
        return ColumnMoments(self.means, np.outer(variances, self.curvature_sums))


class _WoodburyBatch:
    """Solves with B + rows.T @ rows for each of `classes`, where inverse(B) = whitening @ whitening.T."""

    def __init__(self, exact_rows: Array, classes: Array, whitening: Array) -> None:
        self._classes, self._whitening, rows = classes, whitening, exact_rows[classes]
        self._rows = (rows.reshape(math.prod(rows.shape[:2]), len(whitening)) @ whitening).reshape(rows.shape)
        identity, products = np.eye(rows.shape[1]), self._rows @ self._rows.mT
        self.inverse = np.linalg.inv(identity + products * (1 + CAPACITANCE_JITTER * identity))

    def solve_in_place(self, right_sides: Array) -> None:
        dtype, vectors = self._rows.dtype, right_sides[:, self._classes].T
        scale = np.abs(vectors).max(initial=0) or 1.0  # Keeps the values within the range of float32.
        vectors = (vectors / scale).astype(dtype) @ self._whitening
        weights = np.matvec(self.inverse, np.matvec(self._rows, vectors)).astype(dtype)
        vectors -= np.vecmat(weights, self._rows)
        right_sides[:, self._classes] = np.float64(scale) * (self._whitening @ vectors.T)


def build_kronecker_hessian(
    data: Dataset,
    coef: Array,
    center: Array,
    row_fraction: float,
    dtype: Any,
    intercept: bool,
    statistics: DatasetStatistics,
) -> KroneckerHessian:
    """Compute the classes' means at `coef`, and estimate the covariance from `row_fraction` of the rows."""
    [pooled] = build_subsampled_hessians(data, coef, center, row_fraction, dtype, is_pooled=True)
    moments = pooled.matrix / max(pooled.matrix[-1, -1], np.finfo(dtype).tiny)
    covariance = moments[:-1, :-1] - intercept * np.outer(moments[-1, :-1], moments[-1, :-1])

    row_count = statistics.row_count
    # Beyond the square root of the row count, the products of the exact rows would cost more than a pass.
    exact_count = min(
        2 * EXACT_ROW_PASSES * row_count / len(coef), MAX_EXACT_ENTRIES / coef.size, row_count**0.5
    )
    exact_fraction = exact_count / row_count
    sums, exact_parts = data.map_reduce(_sum_columns, coef, center[:-1, 0], exact_fraction, covariance.dtype)
    min_sum = 1e-9 * sums[-1].max() + 1e-300
    curvature_sums = np.maximum(sums[-1], min_sum)
    means = sums * (intercept / curvature_sums)
    means[-1] = 0
    rows, curvatures = (np.concatenate(parts, axis=1) for parts in zip(*exact_parts))
    rows -= (means - center)[:-1].T[:, None].astype(rows.dtype)
    rows *= np.sqrt(curvatures)[:, :, None].astype(rows.dtype)
    shared_sums = np.maximum(curvature_sums - curvatures.sum(axis=1), 1e-3 * curvature_sums)
    return KroneckerHessian(covariance, means, curvature_sums, shared_sums, rows)


def _sum_columns(
    partition: Partition, coef: Array, center: Array, exact_fraction: float, dtype: Any
) -> tuple[Array, list[tuple[Array, Array]]]:
    """Return each class's sums, and its rows of most curvature less `center`, with those curvatures."""
    X, curvature = partition.X, compute_row_curvature(partition, coef)
    (class_count, row_count), sums = curvature.shape, X.rmatvec(curvature.T)
    count = int(exact_fraction * row_count) * (X.dense_column_count == X.shape[1])
    probe = curvature[:: 1 + class_count // 16]
    if count and np.sort(probe)[:, -count:].sum() < MIN_EXACT_SHARE * probe.sum():
        count = 0
    if not count:
        return sums, [(np.empty((class_count, 0, X.shape[1]), dtype), curvature[:, :0].copy())]
    indices = np.array([np.argpartition(values, -count)[-count:].copy() for values in curvature])
    curvatures = np.take_along_axis(curvature, indices, axis=1)
    rows = X.gather_dense_rows(indices.ravel(), np.ones(indices.size), center, dtype)[:, :-1]
    rows[curvatures.ravel() == 0] = 0  # A row without weight may hold placeholders.
    return sums, [(rows.reshape(class_count, count, -1), curvatures)]
