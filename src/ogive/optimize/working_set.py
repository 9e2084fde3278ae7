"""The lasso on many columns: fit a working set of likely ones, then check the KKT conditions of the rest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ogive.data.dataset import Dataset, DatasetStatistics, Partition, compute_statistics
from ogive.linalg import Array
from ogive.optimize.convergence import DEFAULT_RTOL, DualPoint, compute_dual_residuals
from ogive.optimize.descent import minimize_penalized
from ogive.optimize.hessian import HessianSelector
from ogive.optimize.iterate import Step
from ogive.optimize.newton import OptimizeResult
from ogive.optimize.nonsmooth.small_lasso import KKT_THRESHOLD
from ogive.optimize.objective import LossIterate, PenalizedLoss
from ogive.optimize.penalty import ElasticNetPenalty

ROUGH_RTOL = 0.03
"""The tolerance while the working set is still growing fast."""
SPARSE_RTOL, SPARSE_SET_FACTOR = 1e-3, 1.5
"""On sparse rows a check of all columns costs less than a step, so one precedes the last digits."""
MAX_CACHED_ENTRIES = 4_000_000


class WorkingSet(NamedTuple):
    """Some columns, and the selector that holds a copy of them and its Hessian."""

    columns: Array
    selector: HessianSelector


def select_columns(partition: Partition, columns: Array) -> Partition:
    """Return the same rows with only these columns."""
    return replace(partition, X=partition.X.select_columns(columns))


def compute_kkt_scores(penalty: ElasticNetPenalty, coef: Array, gradient: Array) -> Array:
    """Return each column's |gradient| / l1. Above 1 it must leave zero; infinity marks one that is active."""
    gradient, l1 = gradient[:-1], penalty.l1[:-1]
    if penalty.is_bounded:
        scores = np.maximum(-gradient * (penalty.upper[:-1] > 0), gradient * (penalty.lower[:-1] < 0))
    else:
        scores = np.abs(gradient)
    with np.errstate(divide="ignore", invalid="ignore"):
        scores /= l1
    scores[(coef[:-1] != 0) | (l1 == 0)] = np.inf
    return scores.max(axis=1) if scores.shape[1] > 1 else scores[:, 0]


def select_top_columns(scores: Array, count: int) -> Array:
    """Return the sorted indices of the `count` highest scores."""
    if count >= len(scores):
        return np.arange(len(scores))
    return np.sort(np.argpartition(-scores, count)[:count])


def compute_dual_gradients(data: Dataset, columns: Array, fits: Sequence[tuple[Array, DualPoint]]) -> Array:
    """In one pass, compute all columns' gradients at the dual points of fits to only `columns`.

    A fit's duality gap holds for the whole problem if the other columns meet their KKT conditions there. The
    result has shape (fits, all columns + 1, linear predictors).
    """
    is_used = np.any([coef.any(axis=1) | point.step.any(axis=1) for coef, point in fits], axis=0)
    is_used[-1] = True
    fits = [(coef[is_used], point._replace(step=point.step[is_used])) for coef, point in fits]
    gradients = data.map_reduce(_compute_dual_gradients, columns[is_used[:-1]], fits)
    return gradients.reshape(len(gradients), len(fits), -1).swapaxes(0, 1)


def _compute_dual_gradients(
    partition: Partition, columns: Array, fits: Sequence[tuple[Array, DualPoint]]
) -> Array:
    selected = select_columns(partition, columns)
    return partition.X.rmatvec(np.hstack([compute_dual_residuals(selected, *fit) for fit in fits]))


def needs_working_set(objective: PenalizedLoss) -> bool:
    """Return whether the objective is a lasso with enough columns to gain from a working set."""
    statistics = objective.statistics
    return objective.penalty.has_l1 and statistics.column_count > max(60, min(300, statistics.row_count / 50))


def minimize_on_working_sets(
    objective: PenalizedLoss,
    iterate: LossIterate,
    rtol: float,
    max_iter: int,
    selector: HessianSelector,
    working_set: WorkingSet | None,
) -> tuple[OptimizeResult[LossIterate], WorkingSet | None]:
    """Run `minimize_penalized` on a growing set of columns. Also return the last set, if it is worth caching.

    Along a path, the previous fit's `working_set` often suffices, and its Hessian can be reused.
    """
    penalty, statistics = objective.penalty, objective.statistics
    columns, result = np.empty(0, np.intp), OptimizeResult(iterate, False, 0, np.inf)
    iteration_count, is_final, previous_value = 0, False, np.inf
    while iteration_count < max_iter:
        scores = compute_kkt_scores(penalty, iterate.coef, selector.center_gradient(iterate.gradient))
        if (
            is_final
            and isinstance(result.certificate, DualPoint)
            and np.delete(scores, columns).max() <= KKT_THRESHOLD
        ):
            [gradient] = compute_dual_gradients(
                objective.data, columns, [(result.iterate.coef, result.certificate)]
            )
            scores = compute_kkt_scores(penalty, iterate.coef, selector.center_gradient(gradient))
        outside = np.delete(scores, columns)
        violation_count = int(np.count_nonzero((outside > KKT_THRESHOLD) & (outside < np.inf)))
        if is_final and not violation_count:
            break
        if is_final:  # Columns are not dropped from here on, so the set cannot cycle.
            scores[columns] = np.inf
        active_count = int(np.count_nonzero(scores == np.inf))
        is_final = (
            violation_count <= max(5, active_count // 4) or iterate.value > (1 - ROUGH_RTOL) * previous_value
        )
        inner_rtol = rtol if is_final else max(rtol, ROUGH_RTOL)
        is_changing = violation_count and iterate.value < (1 - SPARSE_RTOL) * previous_value
        if is_final and is_changing and rtol <= DEFAULT_RTOL and statistics.sparse_entry_count:
            is_final, inner_rtol = False, SPARSE_RTOL
        previous_value = iterate.value

        is_needed = scores > KKT_THRESHOLD
        if working_set is None or np.delete(is_needed, working_set.columns).any():
            size = _get_set_size(statistics, active_count, violation_count)
            if statistics.sparse_entry_count:  # Spare columns then cost less than another round.
                size = max(size, int(SPARSE_SET_FACTOR * active_count))
            columns = select_top_columns(scores, size)
            if not _is_copy_cost_effective(objective.data, statistics, columns):
                result = minimize_penalized(objective, iterate, rtol, max_iter - iteration_count, selector)
                return result._replace(iteration_count=iteration_count + result.iteration_count), None
            budget = (working_set.selector if working_set else selector).budget
            data = objective.data.map_partitions(select_columns, columns)
            working_set = WorkingSet(
                columns, HessianSelector(data, compute_statistics(data), objective.intercept, budget)
            )
        columns, inner_selector = working_set

        indices = np.append(columns, statistics.column_count)
        inner = PenalizedLoss(
            inner_selector.data,
            penalty.select_columns(columns),
            objective.intercept,
            inner_selector.statistics,
        )
        start = inner.add_penalty(iterate.coef[indices], iterate.loss, iterate.loss_gradient[indices])
        result = minimize_penalized(inner, start, inner_rtol, max_iter - iteration_count, inner_selector)
        iteration_count += max(1, result.iteration_count)
        # A rough fit ends with a step that it has not taken, and the pass over all columns can try it.
        steps = [result.certificate.target] if isinstance(result.certificate, Step) else []
        for target in *steps, result.iterate.coef:
            coef = np.zeros_like(iterate.coef)
            coef[indices] = target
            if (iterate := objective.evaluate_at(coef)).value <= result.iterate.value:
                break
    else:
        return OptimizeResult(iterate, False, iteration_count, np.inf), None
    is_small = (statistics.row_count + len(columns)) * len(columns) < MAX_CACHED_ENTRIES
    return OptimizeResult(
        iterate, result.converged, iteration_count, result.gap
    ), working_set if is_small else None


def _get_set_size(statistics: DatasetStatistics, active_count: int, violation_count: int) -> int:
    """The active columns, the violators and a few spare ones, but at most about twice as many as before."""
    max_growth = max(active_count, 30, min(statistics.row_count // 2, statistics.column_count // 4))
    return active_count + min(max_growth, violation_count + max(5, (active_count + violation_count) // 8))


def _is_copy_cost_effective(data: Dataset, statistics: DatasetStatistics, columns: Array) -> bool:
    if len(columns) > 0.7 * statistics.column_count:
        return False
    # A few thousand columns allow a dense Hessian. Beyond that, a copy pays only by making passes shorter.
    entry_count = statistics.sparse_entry_count
    return (
        len(columns) < 2000
        or 20 * statistics.column_count * statistics.family.predictor_count > entry_count
        or data.map_reduce(_estimate_entry_count, columns) < 0.3 * entry_count
    )


def _estimate_entry_count(partition: Partition, columns: Array) -> int:
    """Estimate how many of the sparse entries lie in `columns`."""
    X, stride = partition.X, 1 + partition.X.sparse_entry_count // 5000
    is_selected = np.zeros(X.shape[1], bool)
    is_selected[columns] = True
    sampled = X.to_blocks()[1].indices[: X.sparse_entry_count : stride]
    return stride * int(np.count_nonzero(is_selected[X.dense_column_count :][sampled]))
