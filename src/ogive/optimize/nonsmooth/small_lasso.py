"""Proximal Newton on plain arrays, for a binary lasso so small that the general loop's overhead dominates.

Its result is used only if the duality gap of the free coefficients' Newton step proves it. Otherwise the
general optimiser starts again.
"""

import numpy as np

from ogive.backends import serial_blas
from ogive.backends.cpu.kernels import steps as kernels
from ogive.data.dataset import Dataset, Partition, get_weights
from ogive.families import Binomial
from ogive.linalg import Array, Cholesky
from ogive.optimize.convergence import compute_self_concordance_bound
from ogive.optimize.line_search import SUFFICIENT_DECREASE
from ogive.optimize.nonsmooth.proximal import MIN_SWEEPS, SWEEP_RTOL, compute_max_step_size
from ogive.optimize.penalty import ElasticNetPenalty, Penalty

MAX_ENTRY_COUNT = 2_000_000
MAX_HESSIAN_COST = 10_000_000
"""Rows times the square of the number of columns, of which a lasso needs at most about twice the rows."""
MAX_ITER, MAX_HALVINGS, MAX_SOLVES = 30, 10, 10
MIN_NEW_COLUMNS = 20
"""A step adds this many of the columns that most violate their KKT conditions, or doubles the set."""
RTOL = 1e-13
"""The relative gap before the last step. That step squares it, which makes the coefficients precise."""
MIN_RELATIVE_PIVOT = 1e-7
"""A smaller squared pivot means nearly dependent columns, whose gap needs more than their Gram matrix."""
KKT_THRESHOLD = 1 + 1e-9
"""A smaller excess of |gradient| / l1 over 1 is rounding, as between duplicated columns."""
_LOGIT_FAMILY = Binomial()


def fit_small_lasso(
    data: Dataset, penalty: Penalty, start: Array | None
) -> tuple[Array, float, float, int] | None:
    """Return the coefficients, objective, loss and step count of a fit with an intercept.

    Return None unless it is a small logit problem with an L1 term on every column, and the loop converges.
    """
    if not isinstance(data, Partition) or data.family != _LOGIT_FAMILY or not np.all(penalty.l1):
        return None
    row_count, column_count = data.X.shape
    if (
        row_count * column_count > MAX_ENTRY_COUNT
        or row_count * min(column_count, 2 * row_count) ** 2 > MAX_HESSIAN_COST
    ):
        return None
    terms, class_weight_sums = ElasticNetPenalty(penalty, column_count + 1), data.sum_class_weights()
    if (
        terms.is_bounded
        or not class_weight_sums.all()
        or (start is not None and start.shape != terms.l1.shape)
    ):
        return None
    if start is None:
        start = _LOGIT_FAMILY.build_null_coefficients(column_count, class_weight_sums, True)
    dense, sparse = data.X.to_blocks()
    X = data.X.to_dense() if sparse is not None else np.asarray(dense, np.float64)
    with serial_blas, np.errstate(all="ignore"):
        return _minimize(data, X, terms.l1[:-1, 0], terms.l2[:-1, 0], np.array(start, np.float64).ravel())


def _minimize(
    data: Partition, X: Array, l1: Array, l2: Array, coef: Array
) -> tuple[Array, float, float, int] | None:
    weights, slopes = get_weights(data), coef[:-1]
    offset = 0.0 if data.offset is None else data.offset.ravel()

    def evaluate_at(predictor: Array, columns: Array, values: Array) -> tuple[float, float, Array, Array]:
        losses, residuals, curvature = _LOGIT_FAMILY.evaluate_loss(predictor, data.y)
        loss = float(weights @ losses)
        value = loss + float(l1[columns] @ np.abs(values) + 0.5 * l2[columns] @ values**2)
        return value, loss, weights * residuals, weights * curvature

    predictor = X @ slopes + coef[-1] + offset
    value, loss, residuals, curvature = evaluate_at(predictor, np.flatnonzero(slopes), slopes[slopes != 0])
    for iteration in range(1, MAX_ITER + 1):
        gradient = residuals @ X + l2 * slopes
        if not np.isfinite(value + gradient.sum()):
            return None
        columns = _select_columns(np.abs(gradient) / l1, slopes != 0)
        # Centring on the curvature-weighted means eliminates the intercept.
        block, total, values = X[:, columns], curvature.sum(), slopes[columns]
        means = curvature @ block / total
        block -= means
        scaled = block * np.sqrt(curvature)[:, None]
        hessian, reduced_gradient = scaled.T @ scaled, residuals @ block + l2[columns] * values
        hessian.flat[:: len(columns) + 1] += l2[columns]
        if not np.isfinite(hessian.trace()):
            return None
        target, is_newton_step = _minimize_model(hessian, reduced_gradient, values, l1[columns])
        step, intercept_step = target - values, -residuals.sum() / total
        change = block @ step + intercept_step
        slope = (
            reduced_gradient @ step
            + l1[columns] @ (np.abs(target) - np.abs(values))
            - total * intercept_step**2
        )
        decrement = 0.5 * (step @ hessian @ step + total * intercept_step**2)
        is_proven = is_newton_step and decrement <= RTOL * value
        if is_proven:
            gap = compute_self_concordance_bound(decrement, np.abs(change[weights > 0]).max())
            scores = np.abs((residuals + curvature * change) @ X) / l1
            is_proven = gap < np.inf and scores.max(initial=0, where=slopes == 0) <= KKT_THRESHOLD

        for step_size in 0.5 ** np.arange(MAX_HALVINGS):
            trial = evaluate_at(predictor + step_size * change, columns, values + step_size * step)
            if trial[0] <= value * (1 + RTOL) + SUFFICIENT_DECREASE * step_size * slope:
                break
        else:
            return None
        value, loss, residuals, curvature = trial
        slopes[columns] += step_size * step
        coef[-1] += step_size * (intercept_step - means @ step)
        predictor += step_size * change
        if is_proven:
            return coef[:, None], value, loss, iteration
    return None


def _select_columns(scores: Array, is_active: Array) -> Array:
    """Return the active columns and the worst violators of the KKT conditions."""
    active, violators = np.flatnonzero(is_active), np.flatnonzero((scores > 1) > is_active)
    if len(violators) > (count := max(MIN_NEW_COLUMNS, len(active))):
        violators = violators[np.argpartition(-scores[violators], count)[:count]]
    return np.concatenate([active, violators])


def _minimize_model(hessian: Array, gradient: Array, start: Array, l1: Array) -> tuple[Array, bool]:
    """Run coordinate descent, then Newton steps on the non-zero coefficients as far as the first new zero.

    Also return whether the result is an accurate Newton step from `start` that changes no sign.
    """
    coef, infinity = start.copy(), np.full(len(start), np.inf)
    problem = hessian, gradient, np.zeros(len(start)), coef, l1, -infinity, infinity
    kernels.run_coordinate_descent(*problem, 0.0, SWEEP_RTOL, MIN_SWEEPS)
    for _ in range(MAX_SOLVES):
        if not len(active := np.flatnonzero(coef)):
            return coef, not start.any()
        values, rows = coef[active], hessian[active]
        factor = Cholesky(block := rows[:, active])
        step = -factor.solve(gradient[active] + rows @ (coef - start) + np.copysign(l1[active], values))
        lower, upper = np.where(values > 0, 0, -np.inf), np.where(values > 0, np.inf, 0)
        step_size = compute_max_step_size(values, step, lower, upper)
        coef[active] = np.clip(values + step_size * step, lower, upper)
        if step_size == 1:
            is_accurate = (factor.lower.diagonal() ** 2 > MIN_RELATIVE_PIVOT * block.diagonal()).all()
            return coef, bool(is_accurate) and np.array_equal(np.sign(coef), np.sign(start))
    return coef, False
