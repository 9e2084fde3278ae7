"""Epochs of stochastic dual coordinate ascent (SDCA) for the logit loss with a ridge penalty, on CSR rows.

The dual variables are the rows' residuals. As in CoCoA+, each thread updates its own copy of the
coefficients, scaled as if the other threads made the same updates, and the copies are merged a few times in
each epoch. Columns are centered, and the intercept is a column of zeros whose center is -1.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ogive.backends.cpu.kernels.stochastic import dual_ascent as kernels
from ogive.backends.cpu.matrix import CpuMatrix
from ogive.backends.cpu.thread_pool import map_parallel
from ogive.linalg import Array, DesignMatrix
from ogive.parallel import get_thread_count

_MAX_THREAD_COUNT, _MIN_MERGE_LIMIT = 4, 4
_MAX_BLOCK_ENTRIES = 100_000_000  # Ctrl-C is handled only between blocks.
# Rows are shuffled in contiguous runs. Long runs are read faster, but sorted data needs many of them.
_RUN_ENTRIES, _MIN_RUN_COUNT = 4000, 2000
_LARGE_BATCH_MIN_ROWS = 100_000
# Short rows, as of one-hot data, share their frequent columns, so threads that seldom merge add epochs.
_SHORT_ROW_ENTRIES, _MIN_SHORT_ROW_MERGES = 16, 8
# The basic method is used while a column's mean weighted sum of squares is below this multiple of the ridge.
_MAX_BASIC_SQUARES_PER_RIDGE, _PROBE_ENTRY_COUNT = 0.4, 2000


class DualAscent(ABC):
    """The dual variables, and the threads that update them."""

    center: Array
    center_norm: float
    entries_per_merge: int
    """The entries per column that a block of rows needs to amortise the merge after it."""

    def __init__(self, X: CpuMatrix, y: Array, weights: Array, offset: Array | None) -> None:
        (row_count, column_count), entry_count = X.shape, X.sparse_entry_count
        self.X, self.state, self.are_norms_stale = X, np.zeros((kernels.FIELD_COUNT, row_count)), True
        self.state[kernels.Y], self.state[kernels.WEIGHT] = y, weights
        self.state[kernels.OFFSET] = 0 if offset is None else offset.ravel()
        # More threads need more merges, or their copies would diverge.
        max_merges = max(1, round(entry_count / (self.entries_per_merge * column_count)))
        self.thread_count = min(
            get_thread_count(X.pass_cost / 2), _MAX_THREAD_COUNT, max_merges, max(2, max_merges // 2)
        )
        has_short_rows = entry_count < _SHORT_ROW_ENTRIES * row_count
        if has_short_rows and max_merges < _MIN_SHORT_ROW_MERGES:
            self.thread_count = 1
        merge_count = min(max_merges, max(_MIN_MERGE_LIMIT, 2 * self.thread_count))
        self.block_count = max(merge_count, entry_count // _MAX_BLOCK_ENTRIES)
        self.update_scale = float(self.thread_count)
        self.run_length = 1 + min(_RUN_ENTRIES * row_count // entry_count, row_count // _MIN_RUN_COUNT)
        self.batch_size = 8 if row_count > _LARGE_BATCH_MIN_ROWS or has_short_rows else 4
        self.random = np.random.default_rng(0)

    def run_epoch(self, min_gain: float) -> tuple[float, float]:
        """Visit each row once. Return the rows' total curvature and the approximate dual gain."""
        shared = (self.X.csr, self.state, self.center, self.center_norm, self.are_norms_stale)
        shared_args = (*shared, self.run_length, self.update_scale, min_gain)
        starts = self.random.permutation(np.arange(0, self.X.shape[0], self.run_length))
        count = self.block_count * self.thread_count
        parts = (starts[len(starts) * k // count : len(starts) * (k + 1) // count] for k in range(count))
        results: list[tuple[float, float]] = []
        for _ in range(self.block_count):
            tasks = [(thread, *shared_args, next(parts)) for thread in range(self.thread_count)]
            results += map_parallel(lambda task: self._update_rows(*task), tasks, self.X.pass_cost)
            self._merge_threads()
        self.are_norms_stale = False
        return tuple(np.sum(results, axis=0))

    @abstractmethod
    def _update_rows(self, thread: int, *args: Any) -> tuple[float, float]:
        """Call the `update_rows` kernel on this thread's coefficients."""

    @abstractmethod
    def _merge_threads(self) -> None:
        """Combine the threads' coefficients."""

    @abstractmethod
    def estimate_duality_gap(self, remaining_gain: float) -> float:
        """Predict the duality gap of `get_coefficients` from the dual suboptimality `remaining_gain`."""

    @abstractmethod
    def get_coefficients(self) -> Array:
        """Return the current estimate for the uncentered columns, with the intercept last."""

    def adapt_proximal_weight(self, curvature: float, relaxation: float) -> None:  # noqa: B027
        """Set the weight of the proximal term, if there is one, in proportion to curvature / relaxation."""


class BasicDualAscent(DualAscent):
    """For one strong ridge, by which `weights` are already divided: coef = -X.T @ residuals."""

    entries_per_merge = 4
    INTERCEPT_STEP = 400
    """The intercept's step size times the total weight."""
    GAP_PER_GAIN = 6

    def __init__(
        self, X: CpuMatrix, y: Array, weights: Array, offset: Array | None, start: Array, intercept: bool
    ) -> None:
        super().__init__(X, y, weights, offset)
        self.center = X.rmatvec(weights[:, None] * (intercept / weights.sum()))[:-1, 0]
        # The intercept has a weak proximal term toward its value after the previous epoch.
        self.intercept_step = intercept * self.INTERCEPT_STEP / weights.sum()
        self.center_norm = float(self.center @ self.center + self.intercept_step)
        self.local_coefs = np.zeros((self.thread_count, len(self.center) + 2))
        self.local_coefs[:, -1] = start[-1]

    def run_epoch(self, min_gain: float) -> tuple[float, float]:
        self.local_coefs[:, -1] -= self.intercept_step * self.local_coefs[:, -2]
        return super().run_epoch(min_gain)

    def _update_rows(self, thread: int, *args: Any) -> tuple[float, float]:
        return kernels.update_rows(*args, self.local_coefs[thread], None, np.empty((2, self.batch_size)))

    def _merge_threads(self) -> None:
        kernels.average_coefficients(self.local_coefs)

    def estimate_duality_gap(self, remaining_gain: float) -> float:
        return self.GAP_PER_GAIN * remaining_gain

    def get_coefficients(self) -> Array:
        coef = self.local_coefs[0]
        return np.append(coef[:-2] + coef[-2] * self.center, coef[-1])


class ProximalDualAscent(DualAscent):
    """For a weak ridge, under which frequent columns make the basic method slow.

    Each column has a proximal term, in proportion to its variance, toward `anchor`: the mean of the
    coefficients at which the residuals were computed. The term vanishes as the two converge. The invariant is
    coef = anchor - step_sizes * (X.T @ residuals + ridge * anchor), with
    step_sizes = 1 / (ridge + proximal_weight * variance). The constants are empirical.
    """

    entries_per_merge = 5
    THREAD_CORRELATION = 0.8
    """The fraction of the other threads' updates that resembles a thread's own."""
    CENTERING_FRACTION = 0.99
    """Below 1, so that a constant column has a small proximal term too."""
    INTERCEPT_VARIANCE = 0.25
    FREQUENT_CURVATURE_RATIO, FREQUENT_EXPONENT = 7, 0.5
    CURVATURE_PER_WEIGHT, WEIGHT_HYSTERESIS = 1.3, 1.4
    CENTER_GAP_DIVISOR = 30
    ANCHOR_FRACTION = 0.3
    """The result averages in the anchor, because the last rows' updates are partly noise."""

    def __init__(
        self,
        X: CpuMatrix,
        y: Array,
        weights: Array,
        offset: Array | None,
        start: Array,
        intercept: bool,
        ridge: Array,
    ) -> None:
        super().__init__(X, y, weights, offset)
        self.update_scale = max(1.0, self.THREAD_CORRELATION * self.update_scale)
        means, mean_squares = X.compute_moments(weights / weights.sum())
        self.center, self.ridge = np.append(means * intercept, -1), ridge
        variance = np.abs(mean_squares - self.CENTERING_FRACTION * self.center[:-1] ** 2)
        self.coef, self.anchor, self.proximal_weight = start.copy(), start.copy(), 0.0
        self.local_coefs = np.empty((self.thread_count, 2 * len(start) + 2))
        self.updates = np.empty((self.thread_count, len(start)))
        # The final curvature is about half of the null model's, or less with many degrees of freedom.
        curvature = weights.sum() / (4 + 4 * np.cosh(start[-1]))
        degrees_of_freedom = (curvature * variance / (curvature * variance + ridge[:-1])).sum()
        curvature *= max(0.5, 1 - degrees_of_freedom / len(weights))
        # The flattest directions oppose frequent columns to rare ones. Frequent columns are few, so their
        # proximal terms can be weaker without coupling the rows much more strongly.
        ratios = curvature * variance / (self.FREQUENT_CURVATURE_RATIO * ridge[:-1])
        variance /= np.maximum(1, ratios) ** self.FREQUENT_EXPONENT
        self.variance = np.append(variance, self.INTERCEPT_VARIANCE if intercept else np.inf)
        self.adapt_proximal_weight(curvature, 1)

    def adapt_proximal_weight(self, curvature: float, relaxation: float) -> None:
        weight = curvature / (self.CURVATURE_PER_WEIGHT * relaxation)
        if 1 / self.WEIGHT_HYSTERESIS < self.proximal_weight / weight < self.WEIGHT_HYSTERESIS:
            return
        self.anchor = self.coef + (self.anchor - self.coef) * (self.proximal_weight / weight)
        self.local_coefs[:, 1:-2:2] = step_sizes = 1 / (self.ridge + weight * self.variance)
        self.proximal_weight, self.coupling, self.are_norms_stale = weight, 1 - step_sizes * self.ridge, True
        self.center_norm = self.center * step_sizes @ self.center

    def run_epoch(self, min_gain: float) -> tuple[float, float]:
        self.previous_anchor = self.anchor.copy()
        return super().run_epoch(min_gain)

    def _update_rows(self, thread: int, *args: Any) -> tuple[float, float]:
        local = self.local_coefs[thread]
        kernels.copy_to_local(self.coef, self.center, local)
        result = kernels.update_rows(*args, local, local[1:], np.empty((2, self.batch_size)))
        kernels.extract_local_update(
            self.coef, self.center, local, 1 / self.update_scale, self.updates[thread]
        )
        return result

    def _merge_threads(self) -> None:
        kernels.merge_thread_updates(
            self.updates, self.coupling, 1 / self.block_count, self.previous_anchor, self.anchor, self.coef
        )

    def estimate_duality_gap(self, remaining_gain: float) -> float:
        # The gap credits only the ridge's curvature, so it exceeds the suboptimality: in a typical column,
        # much more along the center, and by the proximal gradient where the anchor lags.
        center, ridge = self.center[:-1], self.ridge[:-1]
        proximal = self.proximal_weight * self.variance[:-1]
        column_factor = 1 + (proximal / ridge).sum() / self.coupling[:-1].sum()
        center_factor = (
            self.state[kernels.CENTER_DOT].var() * self.proximal_weight * (center @ (center / ridge))
        )
        center_factor /= self.CENTER_GAP_DIVISOR * self.center_norm**2 or 1
        gradient = (self.anchor - self.coef)[:-1] * proximal
        return remaining_gain * (column_factor + center_factor) + 0.5 * gradient @ (gradient / ridge)

    def get_coefficients(self) -> Array:
        coef = (1 - self.ANCHOR_FRACTION) * self.coef + self.ANCHOR_FRACTION * self.anchor
        coef[-1] = -self.center @ coef
        return coef


def create_dual_ascent(
    X: DesignMatrix,
    y: Array,
    weights: Array,
    offset: Array | None,
    start: Array,
    intercept: bool,
    ridge: Array,
) -> DualAscent:
    """Choose the method for a sparse X. `start` is the null model; it and `ridge` end with the intercept.

    A proximal term costs a few reads of every column in each epoch, which pays off only for a weak ridge.
    """
    assert isinstance(X, CpuMatrix)
    values = X.csr[0][:: 1 + X.sparse_entry_count // _PROBE_ENTRY_COUNT].astype(np.float64)
    column_squares = weights.mean() * np.mean(values**2) * X.sparse_entry_count / X.shape[1]
    if column_squares < _MAX_BASIC_SQUARES_PER_RIDGE * ridge[0] and ridge[:-1].min() == ridge.max():
        return BasicDualAscent(X, y, weights / ridge[0], offset, start, intercept)
    return ProximalDualAscent(X, y, weights, offset, start, intercept, ridge)
