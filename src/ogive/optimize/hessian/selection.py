"""Selects the Hessian approximation that a budget affords, and decides when to build it again.

The first budget is about one pass over the data. It triples whenever the passes still expected would cost
more than a better approximation.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from ogive.backends import estimate_pair_grams_cost
from ogive.data.dataset import Dataset, DatasetStatistics, Partition
from ogive.linalg import Array
from ogive.optimize.hessian import subsampled
from ogive.optimize.hessian.base import HessianApproximation, center_gradient, join_blocks
from ogive.optimize.hessian.cost_model import MAX_MATRIX_ORDER, CostModel
from ogive.optimize.hessian.diagonal import DiagonalHessian
from ogive.optimize.hessian.exact import build_exact_hessian
from ogive.optimize.hessian.joint import build_joint_hessian
from ogive.optimize.hessian.kronecker import build_kronecker_hessian
from ogive.optimize.hessian.one_hot import OneHotStructure, count_columns, find_one_hot_structure
from ogive.optimize.hessian.schur import build_schur_hessian
from ogive.optimize.hessian.sparse import SparseHessian, SparseHessianBuilder
from ogive.optimize.hessian.state import HessianKind, HessianPlan, HessianState
from ogive.optimize.objective import LossIterate

# How many budgets each approximation may cost.
BUDGET_GROWTH = 3
NONSMOOTH_BUDGET = 4  # Multiplies the others: coordinate descent needs a dense matrix.
EXACT_BUDGET, EXACT_MULTICLASS_BUDGET, SCHUR_BUDGET = 2, 4, 6
SUBSAMPLED_BUDGET, SUBSAMPLED_DENSE_BUDGET = 4, 8  # The diagonal is a poor guide to dense columns.
SPARSE_BUDGET = 10  # Beyond it, slow progress counts against the iterative solver of a sparse Hessian.
EAGER_SPARSE_ENTRIES = 3e6  # Larger data tries the diagonal first, as a copy by columns misses the cache.

# The size of a sample. With m rows for each column, a step leaves about 1 / m of the gap.
SAMPLE_BUDGET, MIN_ROWS_PER_COLUMN, MAX_ROWS_PER_COLUMN = 0.4, 6, 1100

JOINT_BUDGET, MIN_TERMS_PER_COEFFICIENT, MAX_TERMS_PER_COEFFICIENT = 6, 30, 300
TALL_ROWS_PER_COLUMN = 2000  # For each unit of budget. Beyond it, a sample of dense rows is as good as all.

# The drift (see `compute_drift`) after which an approximation is built again.
CHEAP_EXACT_DRIFT, DIAGONAL_DRIFT, DRIFT_PER_PASS = 1e-4, 0.3, 0.03
LARGE_CHANGE = 0.1  # A drift, or a decrement relative to the objective.

# A sample that costs over FREE_UPGRADE_PASSES waits until about that many steps have been spent without it.
FREE_UPGRADE_PASSES, MAX_UPGRADE_DELAY = 6, 500
MAX_DIAGONAL_AGE = 60

WEAK_CORRELATION, STRONG_CORRELATION = 0.4, 3  # Of `estimate_squared_correlation_sum`.
MAX_NON_INDICATOR_COLUMNS = 3000  # Rare words look like indicators, but come with many columns that do not.


class HessianSelector:
    """Holds the approximation for one data set. It outlives a fit, so that the next on a path can reuse it.

    Methods that take `entries` expect None for a smooth penalty. Otherwise they are the flat indices of the
    coefficients that may move, and only a dense or sparse matrix or the diagonal is selected.
    """

    def __init__(
        self, data: Dataset, statistics: DatasetStatistics, intercept: bool, budget: float = 1.0
    ) -> None:
        self.data, self.statistics, self.intercept = data, statistics, intercept
        self.budget = budget
        """In passes over the data."""
        has_pairs = statistics.family.predictor_count > 1 and statistics.column_count < MAX_MATRIX_ORDER
        self.costs = CostModel(
            statistics, max(data.map_reduce(_estimate_pair_cost)) if has_pairs else math.inf
        )
        self.state: HessianState | None = None
        self.step_count = 0
        """Steps taken since the last build."""
        self.one_hot = OneHotStructure()
        self._has_searched_one_hot = False
        self._sample_dtype: Any = np.float64 if statistics.sparse_entry_count else np.float32

    @cached_property
    def center(self) -> Array:
        """What to subtract from each column, of shape (columns + 1, 1). It is zero without an intercept."""
        if not self.intercept:
            return np.zeros((self.statistics.column_count + 1, 1))
        return subsampled.estimate_column_medians(self.data)[:, None]

    @cached_property
    def _correlation(self) -> float:
        """It is known only for dense data, and NaN fails every comparison."""
        if self.statistics.sparse_entry_count:
            return np.nan
        return subsampled.estimate_squared_correlation_sum(self.data)

    @cached_property
    def _sparse_builder(self) -> SparseHessianBuilder:
        return SparseHessianBuilder(self.data, self.statistics, self.center, self.costs.pass_cost)

    def center_gradient(self, gradient: Array) -> Array:
        """Remove the part that a column far from zero takes from the intercept's gradient."""
        return center_gradient(gradient, self.center)

    def record_step(self) -> None:
        """Count a step taken with the current approximation."""
        self.step_count += 1

    def require_float64(self) -> None:
        """Build later samples in float64."""
        self._sample_dtype = np.float64

    def increase_budget(self) -> None:
        """Raise the budget, unless the current approximation is the best available."""
        if not (self.state and self.state.plan.is_best_available):
            self.budget = min(BUDGET_GROWTH * self.budget, 1e9)

    def rebuild(self, iterate: LossIterate, entries: Array | None) -> None:
        """Build the best affordable approximation at `iterate`. Float32 may raise FloatingPointError."""
        self.state = None  # Frees the old matrix first.
        plan, coef, dense = self.choose_plan(iterate, entries, self.budget), iterate.coef, None
        approximation: HessianApproximation | SparseHessian
        arguments = self.data, coef, self.center
        sample = self._get_sample_size(entries, self.budget) / self.statistics.row_count, self._sample_dtype
        match plan.kind:
            case HessianKind.EXACT if entries is None and coef.shape[1] > 1:
                approximation = dense = build_joint_hessian(*arguments)
            case HessianKind.EXACT:
                covered = None if coef.shape[1] == 1 else entries
                approximation = dense = build_exact_hessian(*arguments, covered)
            case HessianKind.SCHUR:
                dense_count, eliminated = self.statistics.dense_column_count, self.one_hot.largest
                approximation = build_schur_hessian(*arguments, dense_count, eliminated)
            case HessianKind.JOINT_SUBSAMPLED:
                terms_per_row = self._get_term_count(coef.size, self.budget) / self.statistics.row_count
                approximation = dense = build_joint_hessian(*arguments, terms_per_row)
            case HessianKind.SPARSE:
                assert entries is not None
                approximation = self._sparse_builder.build(coef, entries)
            case HessianKind.SUBSAMPLED:
                blocks = subsampled.build_subsampled_hessians(*arguments, *sample, is_pooled=False)
                approximation, dense = join_blocks(blocks), blocks[0] if len(blocks) == 1 else None
            case HessianKind.KRONECKER:
                approximation = build_kronecker_hessian(*arguments, *sample, self.intercept, self.statistics)
            case HessianKind.DIAGONAL:
                approximation = diagonal = DiagonalHessian(self.data, coef, self.intercept)
                if entries is None and self.intercept and not self._has_searched_one_hot:
                    self._search_one_hot(diagonal.is_indicator)
        step_cost = self.costs.pass_cost + plan.cost * (plan.kind is HessianKind.SPARSE)
        if dense and entries is not None:
            step_cost += self.costs.estimate_proximal_step(len(entries))
        self.state = HessianState(approximation, dense, plan, iterate, step_cost, entries is None)
        self.step_count = 0

    def _search_one_hot(self, is_indicator: Array) -> None:
        self._has_searched_one_hot = True
        if np.count_nonzero(~is_indicator) < min((len(is_indicator) - 1) / 2, MAX_NON_INDICATOR_COLUMNS):
            self.one_hot = find_one_hot_structure(self.data, self.statistics, is_indicator)

    def choose_plan(self, iterate: LossIterate, entries: Array | None, budget: float) -> HessianPlan:
        """Return the most accurate approximation that `budget` affords."""
        statistics, costs, max_size = self.statistics, self.costs, MAX_MATRIX_ORDER**2
        row_count, (order, predictor_count) = statistics.row_count, iterate.coef.shape
        is_single, is_smooth = predictor_count == 1, entries is None
        allowance = budget * costs.pass_cost * (1 if is_smooth else NONSMOOTH_BUDGET)

        joint_order = iterate.coef.size if entries is None or is_single else len(entries)
        can_join, cost = joint_order <= MAX_MATRIX_ORDER, costs.estimate_exact_hessian(joint_order)
        is_affordable = cost <= (EXACT_BUDGET if is_single else EXACT_MULTICLASS_BUDGET) * allowance
        is_tall = is_single and is_smooth and row_count > TALL_ROWS_PER_COLUMN * order * budget
        is_exact = can_join and is_affordable and not (is_tall and not statistics.sparse_entry_count)
        may_be_sparse = 0 < statistics.sparse_entry_count < (math.inf if budget > 1 else EAGER_SPARSE_ENTRIES)
        if (
            entries is not None
            and may_be_sparse
            and (sparse_cost := self._sparse_builder.estimate_cost(entries)) < math.inf
        ):
            dense_cost = cost + costs.estimate_proximal_step(joint_order)
            if not is_exact or sparse_cost * max(1, budget / SPARSE_BUDGET) < dense_cost:
                return HessianPlan(HessianKind.SPARSE, sparse_cost, not can_join)
        if is_exact:
            return HessianPlan(HessianKind.EXACT, cost, True)

        retained = order - count_columns(self.one_hot.largest)
        can_eliminate = is_smooth and retained < order * (1 if self.one_hot.groups else 0.7)
        can_eliminate &= predictor_count * retained * order <= max_size
        if (
            can_eliminate
            and (cost := costs.estimate_schur_hessian(order, retained)) <= SCHUR_BUDGET * allowance
        ):
            return HessianPlan(HessianKind.SCHUR, cost, is_single or not can_join)

        if can_join and is_smooth and not is_single and not statistics.sparse_entry_count:
            cost = costs.estimate_joint_sample(joint_order, self._get_term_count(joint_order, budget))
            if cost <= JOINT_BUDGET * allowance:
                return HessianPlan(HessianKind.JOINT_SUBSAMPLED, cost, False)

        can_sample = order <= MAX_MATRIX_ORDER and (is_smooth or is_single)
        can_sample_each = can_sample and predictor_count * order**2 <= max_size
        is_dense = (row_count > order or not is_smooth) and not statistics.sparse_entry_count
        allowance *= SUBSAMPLED_DENSE_BUDGET if is_dense else SUBSAMPLED_BUDGET
        sample_size, cholesky_cost = self._get_sample_size(entries, budget), costs.estimate_cholesky(order)
        # Rows that a class has left far behind have no curvature, and are not drawn.
        mean_loss = iterate.loss / statistics.class_weight_sums.sum()
        drawn_count = min(sample_size, row_count * min(1, 8 * mean_loss / math.sqrt(predictor_count)))
        precision = 0.5 if self._sample_dtype == np.float32 else 1
        cost = predictor_count * (drawn_count * costs.gram_row_cost + precision * cholesky_cost)
        is_diagonal_enough = is_smooth and is_single and budget <= 1 and self._is_diagonal_enough(cost)
        if can_sample_each and cost <= allowance and not is_diagonal_enough:
            return HessianPlan(HessianKind.SUBSAMPLED, cost, sample_size > 4 * row_count and not can_join)

        cost = min(row_count, sample_size) * costs.gram_row_cost + cholesky_cost
        if can_sample and not is_single and row_count > order and cost <= allowance:
            return HessianPlan(HessianKind.KRONECKER, cost, not (can_join or can_sample_each))
        return HessianPlan(
            HessianKind.DIAGONAL, 1.5 * costs.pass_cost, not (can_join or can_sample or can_eliminate)
        )

    def _is_diagonal_enough(self, sample_cost: float) -> bool:
        """Whether the columns may be so weakly correlated that a first sample would not repay its cost."""
        pass_count = sample_cost / self.costs.pass_cost
        if self.statistics.sparse_entry_count:
            return pass_count > 1.2 and self.statistics.dense_column_count < 20
        return (
            pass_count >= 0.45
            and sample_cost >= 2e6
            and self._correlation < WEAK_CORRELATION * min(1, pass_count / 2)
        )

    def _get_sample_size(self, entries: Array | None, budget: float) -> float:
        order = self.statistics.column_count + 1
        allowance = (
            SAMPLE_BUDGET * budget * self.costs.pass_cost * (1 if entries is None else NONSMOOTH_BUDGET)
        )
        affordable = allowance / self.statistics.family.predictor_count / self.costs.gram_row_cost
        return max(MIN_ROWS_PER_COLUMN * order, min(affordable, MAX_ROWS_PER_COLUMN * order * budget))

    def _get_term_count(self, order: int, budget: float) -> float:
        affordable = SAMPLE_BUDGET * budget * self.costs.pass_cost / self.costs.term_cost
        return max(
            MIN_TERMS_PER_COEFFICIENT * order, min(affordable, MAX_TERMS_PER_COEFFICIENT * order * budget)
        )

    def is_stale(self, state: HessianState, iterate: LossIterate, decrement: float) -> bool:
        """Whether the coefficients have moved far enough to rebuild, given the last step's `decrement`."""
        if state.plan.kind is HessianKind.KRONECKER and state.cost_in_steps > 2:
            return False  # With so few classes, a matrix for each will soon be affordable.
        if state.plan.kind is HessianKind.SPARSE:
            return True  # No quasi-Newton update corrects it, and it costs less than the step.
        if state.cost_in_steps < 2 and state.plan.kind in (HessianKind.EXACT, HessianKind.SCHUR):
            return state.compute_drift(iterate) > CHEAP_EXACT_DRIFT
        is_coarse = state.plan.kind is HessianKind.KRONECKER or (
            state.is_diagonal and not self.one_hot.groups
        )
        # While the objective falls fast, an expensive approximation would be out of date at once.
        if (is_coarse or state.cost_in_steps > 2) and decrement > LARGE_CHANGE * iterate.value:
            return False
        limit = DIAGONAL_DRIFT if is_coarse else DRIFT_PER_PASS * max(1.5, state.cost_in_steps)
        return state.compute_drift(iterate) > limit

    def is_upgrade_cost_effective(
        self, state: HessianState, iterate: LossIterate, pass_count: int, rate: float, reduction: float
    ) -> bool:
        """Whether to raise the budget, `pass_count` passes after the last build or increase.

        The decrement falls by the factor `rate` in each step, and must still fall by the factor `reduction`.
        """
        if pass_count < max(3, min(state.cost_in_steps / 2, 20), min(self.budget, 20) / 2):
            return False
        step_count, next_budget = estimate_step_count(rate, reduction), BUDGET_GROWTH * self.budget
        if step_count <= 2 + min(40, state.cost_in_steps if state.plan.is_best_available else next_budget):
            return False
        if not state.is_for_smooth_penalty or self.step_count > MAX_UPGRADE_DELAY:
            return True
        plan = self.choose_plan(iterate, None, next_budget)
        if plan.kind not in (HessianKind.SUBSAMPLED, HessianKind.KRONECKER):
            return True
        # L-BFGS often accelerates by itself, but seldom among strongly correlated columns.
        cost, (order, predictor_count) = plan.cost / self.costs.pass_cost, iterate.coef.shape
        if cost > FREE_UPGRADE_PASSES:
            delay = (cost - FREE_UPGRADE_PASSES) * (0.25 if self._correlation > STRONG_CORRELATION else 1.5)
            if self.step_count < delay:
                return False
        if state.plan.kind is HessianKind.KRONECKER:
            return step_count > cost
        upgraded_rate = order / self._get_sample_size(None, next_budget)
        return predictor_count > 1 or step_count - estimate_step_count(upgraded_rate, reduction) > cost

    def would_rebuild_help(self, state: HessianState, iterate: LossIterate, entries: Array | None) -> bool:
        """Whether the current budget gives a better approximation at `iterate` than `state`."""
        kind = self.choose_plan(iterate, entries, self.budget).kind
        if kind is not state.plan.kind or state.is_decrement_reliable or kind is HessianKind.SUBSAMPLED:
            return True
        # One extreme row can dominate a diagonal and then lose its curvature, with hardly any drift.
        is_old = state.compute_drift(iterate) > LARGE_CHANGE or self.step_count > MAX_DIAGONAL_AGE
        return is_old and (kind is not HessianKind.KRONECKER or state.plan.is_best_available)


def _estimate_pair_cost(partition: Partition) -> list[float]:
    return [estimate_pair_grams_cost(partition.X, partition.family.predictor_count)]


def estimate_step_count(rate: float, reduction: float) -> float:
    """Return how many steps it takes to fall by the factor `reduction`, at the factor `rate` in each."""
    return math.log(max(reduction, 10)) / -math.log(min(max(rate, 1e-30), 0.98))
