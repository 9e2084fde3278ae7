"""Regularisation paths: a sequence of fits to the same data, each starting from the last."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ogive.backends import serial_blas
from ogive.data import DevicePartition
from ogive.data.dataset import Dataset, DatasetStatistics, compute_statistics
from ogive.linalg import Array
from ogive.optimize.convergence import DualPoint
from ogive.optimize.loss import compute_loss_gradient
from ogive.optimize.nonsmooth.small_lasso import KKT_THRESHOLD
from ogive.optimize.penalty import ElasticNetPenalty, Penalty
from ogive.optimize.solve import Solution, is_small, solve
from ogive.optimize.working_set import (
    compute_dual_gradients,
    compute_kkt_scores,
    select_columns,
    select_top_columns,
)

SCREENED_PREDICTORS = 8
"""One pass checks the KKT conditions of this many linear predictors."""


def compute_smallest_C(data: Dataset, penalty: Penalty, *, intercept: bool = True) -> float:
    """Return the C above which a penalised coefficient leaves zero, given the lasso `penalty` at C = 1."""
    statistics = compute_statistics(data)
    terms = ElasticNetPenalty(penalty, statistics.column_count + 1)
    if not terms.has_l1:
        return np.inf
    free = np.flatnonzero(terms.l1[:-1, 0] == 0)
    coef = np.zeros(statistics.family.get_coefficient_shape(statistics.column_count))
    bounds = replace(terms.select_columns(free), l2=0.0)
    coef[np.append(free, -1)] = solve(
        data.map_partitions(select_columns, free), bounds, intercept=intercept
    ).coef
    scores = compute_kkt_scores(terms, coef, compute_loss_gradient(data, coef)[1])
    max_score = scores.max(initial=0, where=scores < np.inf)
    return 1 / max_score if max_score else np.inf


def path(data: Dataset, penalties: Iterable[Penalty], *, intercept: bool = True) -> Iterator[Solution]:
    """Yield the fit for each penalty in turn. It is fastest from the strongest to the weakest."""
    penalties = list(penalties)
    if (
        len(penalties) > 4
        and not isinstance(data, DevicePartition)
        and all(np.any(penalty.l1) for penalty in penalties)
    ):
        statistics = compute_statistics(data)
        # A pass over sparse data is too cheap for screening to pay.
        if statistics.dense_column_count > max(1000, 4 * statistics.row_count):
            yield from _fit_screened_path(data, statistics, penalties, intercept)
            return
    solution = None
    for penalty in penalties:
        solution = solve(data, penalty, intercept=intercept, start=solution)
        yield solution


def _fit_screened_path(
    data: Dataset, statistics: DatasetStatistics, penalties: list[Penalty], intercept: bool
) -> Iterator[Solution]:
    """Fit a batch of penalties on the likeliest columns, then check all columns for it in one pass."""
    fit = solve(data, penalties[0], intercept=intercept)
    yield fit
    gradient, length = compute_loss_gradient(data, fit.coef)[1], statistics.column_count + 1
    recent = [(ElasticNetPenalty(penalties[0], length).l1.sum(), fit.coef)]
    batch_size = max(2, SCREENED_PREDICTORS // statistics.family.predictor_count)
    for start in range(1, len(penalties), batch_size):
        batch = [ElasticNetPenalty(penalty, length) for penalty in penalties[start : start + batch_size]]
        scores = compute_kkt_scores(batch[-1], fit.coef, gradient)
        columns = select_top_columns(scores, 50 + 4 * int(np.count_nonzero(scores == np.inf)))
        indices = np.append(columns, statistics.column_count)
        fits: list[Solution] = []
        dual_fits = []
        with serial_blas:
            screened, part = data.map_partitions(select_columns, columns), fit
            for terms in batch:
                guess = _extrapolate_warm_start(recent, strength := terms.l1.sum(), indices)
                part = solve(
                    screened,
                    terms.select_columns(columns),
                    intercept=intercept,
                    start=replace(part, coef=guess) if fits else guess,
                    precise=is_small(statistics),
                )
                dual_point = part.warm_start_state and part.warm_start_state.dual_point
                dual_fits.append((part.coef, dual_point or DualPoint(np.zeros_like(part.coef), 1.0)))
                fits.append(replace(part, coef=np.zeros_like(fit.coef), warm_start_state=None))
                fits[-1].coef[indices] = part.coef
                recent = [recent[-1], (strength, fits[-1].coef)]
            gradients = compute_dual_gradients(data, columns, dual_fits)
        for penalty, terms, fit, gradient in zip(penalties[start:], batch, fits, gradients):
            if (
                np.delete(compute_kkt_scores(terms, fit.coef, gradient), columns).max(initial=0)
                > KKT_THRESHOLD
            ):
                fit = solve(data, penalty, intercept=intercept, start=fit.coef)
                recent = [recent[-1], (terms.l1.sum(), fit.coef)]
            yield fit


def _extrapolate_warm_start(recent: list[tuple[float, Array]], strength: float, indices: Array) -> Array:
    """Extrapolate the last two solutions linearly in the log of the penalty's strength, stopping at zero."""
    (older_strength, older), (last_strength, last) = recent[0], recent[-1]
    last_step, next_step = np.log(last_strength / older_strength), np.log(strength / last_strength)
    last, factor = last[indices], min(max(next_step / last_step, 0), 2) if last_step else 0
    guess = last + factor * (last - older[indices])
    return np.where(guess * last > 0, guess, 0)
