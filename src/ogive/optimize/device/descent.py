"""From a guess to the optimum, for rows on a device."""

import numpy as np

from ogive.data import DevicePartition
from ogive.linalg import Array
from ogive.optimize.descent import choose_start, evaluate_start, minimize_penalized
from ogive.optimize.device.resident import minimize_resident
from ogive.optimize.device.selection import DeviceHessianSelector
from ogive.optimize.newton import OptimizeResult
from ogive.optimize.objective import LossIterate, PenalizedLoss

# The sample that gives a start on tall data.
SAMPLE_STRIDE, MIN_ROWS_PER_COEFFICIENT, MAX_SAMPLE_ITER = 19, 20, 12
MIN_SAMPLED_ENTRIES = 1e8
"""A pass over fewer entries costs little more than its overhead, which a sample does not reduce."""
ASSUMED_SPARSITY = 8
"""A lasso's dense Hessian covers only the coefficients that move, which may be one in so many."""


def minimize_on_device(
    objective: PenalizedLoss, guess: Array | None, rtol: float, max_iter: int, selector: DeviceHessianSelector
) -> OptimizeResult[LossIterate]:
    """Descend from `guess`, or from a start of its own, until the relative gap is within `rtol`."""
    null = objective.build_null_coefficients()
    guess = None if guess is None else objective.normalize_guess(guess)
    with selector.data.X.activate_device():
        if objective.intercept and np.count_nonzero(objective.statistics.class_weight_sums) == 1:
            return OptimizeResult(evaluate_start(objective, null), True, 0, np.inf)
        if not selector.affords_dense_matrix(
            null.size // (1 if objective.penalty.is_smooth else ASSUMED_SPARSITY)
        ):
            return minimize_resident(objective, null if guess is None else guess, rtol, max_iter, selector)
        guess = _fit_sample(objective, selector.data) if guess is None else guess
        start = choose_start(objective, None if guess is None else evaluate_start(objective, guess))
        return minimize_penalized(objective, start, rtol, max_iter, selector)


def _fit_sample(objective: PenalizedLoss, data: DevicePartition) -> Array | None:
    """Return a rough fit to evenly spaced rows, or None if there are too few to gain from one."""
    (row_count, column_count), size = data.X.shape, objective.build_null_coefficients().size
    if data.X.pass_cost < MIN_SAMPLED_ENTRIES or row_count < SAMPLE_STRIDE * MIN_ROWS_PER_COEFFICIENT * size:
        return None
    sample = DevicePartition.from_loss(data.loss.sample_rows(SAMPLE_STRIDE))
    penalty = objective.penalty.select_columns(np.arange(column_count)).scale(1 / SAMPLE_STRIDE)
    inner = PenalizedLoss(sample, penalty, objective.intercept)
    if not inner.statistics.class_weight_sums.all():
        return None
    selector = DeviceHessianSelector(sample, inner.statistics, objective.intercept)
    # The sample's optimum is about this far from that of all rows, so a closer fit would gain nothing.
    sampling_error = size / sample.X.shape[0]
    result = minimize_penalized(
        inner, choose_start(inner, None), sampling_error / 4, MAX_SAMPLE_ITER, selector
    )
    return result.iterate.coef if result.converged else None
