"""The logit likelihood, with or without Firth's penalty, at many parameter vectors at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ogive.backends import BatchFactor, BatchLayout, BatchRows, LogitSums, find_column_adjacency
from ogive.data import Partition, compute_statistics, get_weights
from ogive.inference.basis import merge_duplicate_rows
from ogive.inference.likelihood import Evaluation, RowLikelihood

MIN_HESSIAN_LEVERAGE = 0.01
"""The Hessian only sets the search direction, so it omits the penalty of rows with less leverage."""
SINGLE_CALL_COST, SINGLE_ROW_COST = 1e6, 1000
"""The overheads of evaluating one vector with `DesignMatrix` products, in the units of `BatchLayout`."""


class QuadraticModels(NamedTuple):
    """The quadratic model of the objective at each of several points, with a row for each."""

    thetas: np.ndarray
    values: np.ndarray
    gradients: np.ndarray
    solve: Callable[[np.ndarray], np.ndarray]
    """Multiplies each row by the inverse Hessian at its point."""


class BatchedLogit:
    """Evaluates `likelihood` in SIMD lanes, with sparse factorisations."""

    def __init__(self, likelihood: RowLikelihood, is_firth: bool) -> None:
        self.data = likelihood.data.map_partitions(merge_duplicate_rows)
        self.is_firth = is_firth
        self.center, self.scale = likelihood.standardization
        self.statistics = compute_statistics(self.data)
        self.layout = BatchLayout.analyze_pattern(
            self.data.map_reduce(_find_adjacency),
            self.statistics.dense_column_count,
            len(self.scale) > len(self.center),
        )

    def is_cost_effective(self, count: int) -> bool:
        """Whether a batch of `count` is faster than single evaluations, whose dense products use BLAS."""
        layout, row_count = self.layout, self.statistics.row_count
        pass_cost = layout.estimate_pass_cost(row_count, self.statistics.sparse_entry_count)
        single_cost = (
            SINGLE_CALL_COST + SINGLE_ROW_COST * row_count + pass_cost / 2 + len(self.scale) ** 3 / 8
        )
        group_cost = 2 * pass_cost + 3 * layout.factorization_cost
        return layout.count_groups(count) * group_cost < count * single_cost

    def evaluate_at(self, theta: np.ndarray) -> Evaluation:
        """See `Likelihood`."""
        values, gradients, hessians, loss_sums = self._evaluate_batch(theta[None])
        hessian, information = (
            self.layout.unpack_first_matrix(batch) / self.scale / self.scale[:, None]
            for batch in (hessians, loss_sums.hessian)
        )
        return Evaluation(theta, values[0], gradients[0], hessian, information, -loss_sums.loss[0, 0])

    def compute_quadratic_models(self, thetas: np.ndarray) -> QuadraticModels:
        """Return the model at each row of `thetas`. Its value is infinite if its Hessian is singular."""
        values, gradients, hessians, _ = self._evaluate_batch(thetas)
        factor = BatchFactor(self.layout, hessians)
        values[~np.isfinite(factor.compute_log_determinants()[: len(thetas)])] = np.inf
        return QuadraticModels(
            thetas, values, gradients, lambda rows: factor.solve(rows * self.scale) * self.scale
        )

    def _evaluate_batch(self, thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, LogitSums]:
        """Return the values, the gradients, the unscaled Hessians, and the sums without the penalty."""
        layout, count = self.layout, len(thetas)
        coef = layout.pack_vectors(thetas / self.scale)
        loss_sums = self.data.map_reduce(_sum_over_rows, layout, self.center, coef)
        values, gradients, hessians = loss_sums.loss.flatten(), loss_sums.gradient, loss_sums.hessian
        if self.is_firth:
            factor = BatchFactor(layout, hessians)
            values -= factor.compute_log_determinants() / 2 - np.log(self.scale).sum()
            values[~np.isfinite(values)] = np.inf
            forms = factor.compute_inverse_forms()
            penalty_sums = self.data.map_reduce(_sum_over_rows, layout, self.center, coef, forms)
            gradients = gradients + penalty_sums.gradient
            hessians = np.add(hessians, penalty_sums.hessian, out=penalty_sums.hessian)
        return values[:count], layout.unpack_vectors(gradients, count) / self.scale, hessians, loss_sums


def _find_adjacency(partition: Partition) -> np.ndarray:
    return find_column_adjacency(partition.X)


def _sum_over_rows(
    partition: Partition,
    layout: BatchLayout,
    center: np.ndarray,
    coef: np.ndarray,
    forms: np.ndarray | None = None,
) -> LogitSums:
    if (rows := partition.cache.get("batch_rows")) is None:
        offset = np.zeros(len(partition.y)) if partition.offset is None else partition.offset.ravel()
        row_values = partition.y, get_weights(partition), offset
        rows = partition.cache["batch_rows"] = BatchRows(
            layout, partition.X, center, partition.tags["run"], row_values
        )
    return rows.compute_sums(coef, forms, MIN_HESSIAN_LEVERAGE)
