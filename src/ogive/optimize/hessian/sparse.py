"""The exact Hessian of sparse data for proximal steps, as a sparse Gram matrix or as its factor."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ogive.backends import (
    SparseFactorBuilder,
    SparseGramBuilder,
    SparseQuadratic,
    count_row_products,
    wrap_gram,
)
from ogive.data.dataset import Dataset, DatasetStatistics, Partition, get_weights
from ogive.linalg import Array, DesignMatrix
from ogive.optimize.hessian.base import ColumnMoments, derive_moments
from ogive.optimize.loss import compute_row_curvature, get_curvature_factors

COST_PER_PRODUCT, COST_PER_FACTOR_ENTRY = 2, 150
"""Of building each form and minimising on it, in the units of `CostModel`."""
MAX_GRAM_PASSES = 12
"""Longer rows fill a Gram matrix in."""
MIN_GRAM_ROWS_PER_COLUMN = 3
"""With fewer rows, a Gram matrix has more entries than its factor."""
MAX_FACTOR_ENTRIES = 5e7
MAX_DENSE_RATIO = 4
"""With more dense entries than this for each sparse one, dense linear algebra is faster than a factor."""
MAX_OFFSET_SPREAD = 0.01
"""A column is far from zero if its center explains all but this fraction of its sum of squares.

Between two of them, such as start and end times, Newton steps amplify the rounding error of the predictor.
"""


@dataclass(frozen=True)
class SparseHessian:
    """A matrix over some coefficients of X - center. It serves proximal steps, which need no inverse."""

    matrix: SparseQuadratic
    center: Array
    entries: Array
    """The flat indices that it covers, in its own order, which ends with the intercepts."""
    inverse_scales: Array
    """For each column, 1 / the root mean square of its stored values; infinite if it is dense or centred."""

    @cached_property
    def moments(self) -> ColumnMoments:
        """See `HessianApproximation`. Coefficients that it does not cover have no curvature."""
        entries, cross = self.entries, self.matrix.cross
        diagonal, intercept_row = np.zeros((2, len(self.center), cross.shape[1]))
        diagonal.flat[entries] = self.matrix.diagonal
        intercept_row.flat[entries] = cross[np.arange(len(entries)), entries % cross.shape[1]]
        return derive_moments(diagonal, intercept_row, self.center)


class SparseHessianBuilder:
    """Chooses the form for one data set. A factor has the size of the data, so it needs that in memory."""

    def __init__(self, data: Dataset, statistics: DatasetStatistics, center: Array, pass_cost: float) -> None:
        self._data, self._center, self._class_count = data, center, statistics.family.predictor_count
        total_weight, column_center = statistics.class_weight_sums.sum(), center[:-1, 0]
        counts, squares = data.map_reduce(_sum_stored_values)
        is_sparse = (np.arange(len(counts)) >= statistics.dense_column_count) & (column_center == 0)
        self._lengths = statistics.row_count * np.append(np.where(is_sparse, counts / total_weight, 1), 1)
        """The columns' numbers of entries. It is an estimate if the rows are weighted."""
        infinity = np.full(len(counts), np.inf)
        self._inverse_scales = np.sqrt(
            np.divide(counts, squares, out=infinity, where=is_sparse & (squares > 0))
        )

        is_offset = np.abs(squares - total_weight * column_center**2) < MAX_OFFSET_SPREAD * squares
        dense_count = statistics.row_count * statistics.dense_column_count
        self._can_factor = (
            isinstance(data, Partition)
            and dense_count < MAX_DENSE_RATIO * statistics.sparse_entry_count
            and dense_count + statistics.sparse_entry_count < MAX_FACTOR_ENTRIES
            and np.count_nonzero(is_offset & (column_center != 1)) < 2  # 1 is that of a frequent indicator.
        )
        is_tall = statistics.row_count >= MIN_GRAM_ROWS_PER_COLUMN * statistics.column_count
        self._gram_cost = math.inf
        if self._class_count == 1 and (is_tall or not self._can_factor):
            cost = COST_PER_PRODUCT * data.map_reduce(_count_products)
            self._gram_cost = cost if cost <= MAX_GRAM_PASSES * pass_cost else math.inf

    def estimate_cost(self, entries: Array) -> float:
        """Return the cost of a step on these flat `entries` of the coefficients; infinite if unsuitable."""
        if self._gram_cost < math.inf or not self._can_factor:
            return self._gram_cost
        lengths = self._lengths[entries // self._class_count]
        size = min(self._class_count, 2) * float(lengths.sum()) + self._class_count * len(entries)
        return COST_PER_FACTOR_ENTRY * size if size <= MAX_FACTOR_ENTRIES else math.inf

    def build(self, coef: Array, entries: Array) -> SparseHessian:
        """Compute the Hessian at `coef`, over at least `entries` and the intercepts."""
        if self._gram_cost < math.inf:
            gram = self._data.map_reduce(_compute_gram, coef, self._center[:-1, 0])
            return SparseHessian(wrap_gram(gram), self._center, np.arange(len(coef)), self._inverse_scales)
        intercepts = np.arange(coef.size - self._class_count, coef.size)
        entries = entries[entries < intercepts[0]]
        # Sweeps converge faster from the longest column to the shortest.
        order = np.argsort(-self._lengths[entries // self._class_count], kind="stable")
        entries = np.append(entries[order], intercepts)
        matrix = self._data.map_reduce(_compute_factor, coef, self._center[:-1, 0], entries)
        return SparseHessian(matrix, self._center, entries, self._inverse_scales)


def _sum_stored_values(partition: Partition) -> tuple[Array, Array]:
    return partition.X.compute_moments(get_weights(partition), count_entries=True)


def _count_products(partition: Partition) -> float:
    return count_row_products(partition.X)


def _get_builder[B](
    partition: Partition, builder_type: Callable[[DesignMatrix, Array], B], center: Array
) -> B:
    """Return the partition's cached builder, if it is for this `center`."""
    cached_center, builder = partition.cache.get(builder_type.__name__, (None, None))
    if not np.array_equal(cached_center, center):
        builder = builder_type(partition.X, center)
        partition.cache[builder_type.__name__] = center, builder
    return builder


def _compute_gram(partition: Partition, coef: Array, center: Array) -> sp.csr_array:
    builder = _get_builder(partition, SparseGramBuilder, center)
    return builder.compute_gram(compute_row_curvature(partition, coef)[0])


def _compute_factor(partition: Partition, coef: Array, center: Array, entries: Array) -> SparseQuadratic:
    builder = _get_builder(partition, SparseFactorBuilder, center)
    return builder.compute_factor(entries, get_curvature_factors(partition, coef), get_weights(partition))
