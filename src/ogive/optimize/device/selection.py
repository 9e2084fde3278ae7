"""Selects and builds the Hessian approximation when the rows are on a device and the coefficients are not."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ogive.backends.array_api import copy_to_host
from ogive.data import DatasetStatistics, DevicePartition
from ogive.linalg import Array
from ogive.optimize.device.kronecker import KroneckerHessian, fits_in_workspace
from ogive.optimize.device.row_sums import choose_stride
from ogive.optimize.hessian import CostModel, DenseHessian, HessianApproximation, HessianSelector
from ogive.optimize.hessian.state import HessianKind, HessianPlan, HessianState
from ogive.optimize.objective import LossIterate

MAX_DENSE_ORDER = 2000
"""The host factorises a dense Hessian, and a larger one would take longer than many passes."""
ROWS_PER_COEFFICIENT = 150
"""The size of a sample, for each unit of the budget."""
MAX_REDUCED_BUDGET = 3
TYPICAL_ROW_COUNT = 15

# Costs in nanoseconds, on a data-centre GPU.
PASS_OVERHEAD, HESSIAN_OVERHEAD = 3e5, 1e6
PER_ENTRY_READ, PER_ENTRY_TRANSFORMED, PER_MULTIPLY_ADD = 0.002, 0.03, 4e-5


class DeviceCostModel(CostModel):
    """The costs when rows are summed on a GPU and matrices are factorised on the host."""

    def __init__(self, statistics: DatasetStatistics) -> None:
        super().__init__(statistics)
        row_cost = self._dense_count * (PER_ENTRY_READ + 2 * PER_MULTIPLY_ADD * self._predictor_count)
        row_cost += PER_ENTRY_TRANSFORMED * self._predictor_count
        self.pass_cost = PASS_OVERHEAD + self._row_count * row_cost

    def estimate_exact_hessian(self, order: int, row_fraction: float = 1.0) -> float:
        """See `CostModel`."""
        row_cost = PER_ENTRY_TRANSFORMED * (self._dense_count + order) + PER_MULTIPLY_ADD * order**2
        rows_cost = row_fraction * self._row_count * row_cost * min(2, self._predictor_count)
        return HESSIAN_OVERHEAD + rows_cost + self.estimate_cholesky(order)


class DeviceHessianSelector(HessianSelector):
    """One dense matrix from evenly spaced rows or, for too many nonsmooth coefficients, the diagonal."""

    data: DevicePartition

    def __init__(
        self, data: DevicePartition, statistics: DatasetStatistics, intercept: bool, budget: float = 1.0
    ) -> None:
        super().__init__(data, statistics, intercept, budget)
        self.costs = DeviceCostModel(statistics)
        self._correlation = np.nan  # It is not estimated, and NaN fails every comparison.

    @cached_property
    def typical_rows(self) -> Array:
        """A few evenly spaced rows, on the host."""
        stride = choose_stride(TYPICAL_ROW_COUNT / self.statistics.row_count)
        return self.data.X.select_rows(slice(None, None, stride)).to_dense()

    @cached_property
    def center(self) -> Array:
        """See `HessianSelector`."""
        medians = np.sort(self.typical_rows, axis=0)[len(self.typical_rows) // 2]
        return np.append(medians * self.intercept, 0)[:, None]

    def affords_dense_matrix(self, order: int) -> bool:
        """Return whether a dense Hessian over `order` coefficients may be built."""
        return order <= MAX_DENSE_ORDER and fits_in_workspace(self.data.loss, order)

    def choose_plan(self, iterate: LossIterate, entries: Array | None, budget: float) -> HessianPlan:
        """See `HessianSelector`."""
        order = iterate.coef.size if entries is None else len(entries)
        if not self.affords_dense_matrix(order):
            return HessianPlan(HessianKind.DIAGONAL, 3 * self.costs.pass_cost, True)
        stride = self._choose_stride(order, budget)
        is_exact = stride == 1 and not self._is_reduced(budget)
        cost = self.costs.estimate_exact_hessian(order, 1 / stride)
        return HessianPlan(HessianKind.EXACT if is_exact else HessianKind.SUBSAMPLED, cost, is_exact)

    def rebuild(self, iterate: LossIterate, entries: Array | None) -> None:
        """See `HessianSelector`."""
        self.state = dense = None
        plan, step_cost = self.choose_plan(iterate, entries, self.budget), self.costs.pass_cost
        approximation: HessianApproximation
        if plan.kind is HessianKind.DIAGONAL:
            coef = self.data.X.device.upload(iterate.coef)
            approximation = KroneckerHessian(self.data.loss, coef, self.center, self.intercept, True)
        else:
            approximation = dense = self._build_dense_hessian(iterate.coef, entries)
            step_cost += 0 if entries is None else self.costs.estimate_proximal_step(len(entries))
        self.state = HessianState(approximation, dense, plan, iterate, step_cost, entries is None)
        self.step_count = 0

    def _build_dense_hessian(self, coef: Array, entries: Array | None) -> DenseHessian:
        covered = np.arange(coef.size) if entries is None else entries
        stride, upload = self._choose_stride(len(covered), self.budget), self.data.X.device.upload
        loss = replace(self.data.loss.sample_rows(stride), is_reduced=self._is_reduced(self.budget))
        matrix = stride * loss.compute_hessian(upload(coef), upload(self.center[:-1, 0]), covered)
        if not loss.is_reduced:
            return DenseHessian(copy_to_host(matrix), self.center, entries)
        matrix = copy_to_host(loss.X.xp.astype(matrix, loss.X.xp.float32))
        if not (np.isfinite(matrix.diagonal()) & (matrix.diagonal() > 0)).all():
            raise FloatingPointError("A column's curvature is outside the range of float32.")
        return DenseHessian(matrix, self.center, entries)

    def _choose_stride(self, order: int, budget: float) -> int:
        # A sample of any size costs the overhead, so it may as well spend as much again.
        min_fraction = HESSIAN_OVERHEAD / self.costs.estimate_exact_hessian(order)
        return choose_stride(
            budget * max(ROWS_PER_COEFFICIENT * order / self.statistics.row_count, min_fraction)
        )

    def _is_reduced(self, budget: float) -> bool:
        """The joint Hessian of a softmax is singular, so it always needs float64."""
        is_single = self.statistics.family.predictor_count == 1
        return is_single and self._sample_dtype == np.float32 and budget <= MAX_REDUCED_BUDGET
