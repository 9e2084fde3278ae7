"""Stochastic dual coordinate ascent, for binary ridge fits to sparse data with many columns, like text.

Each update solves for one row's dual variable and moves the coefficients at once. In shuffled order its
convergence does not depend on correlations between columns.
"""

from collections.abc import Iterator

import numpy as np

from ogive.backends import DualAscent, create_dual_ascent
from ogive.data.dataset import Partition, get_weights
from ogive.families import Binomial
from ogive.linalg import Array, DesignMatrix
from ogive.optimize.convergence import DEFAULT_RTOL
from ogive.optimize.objective import PenalizedLoss
from ogive.progress import report_progress

# The shapes on which the method beats L-BFGS.
_MIN_ENTRY_COUNT, _MIN_COLUMN_COUNT = 100_000, 4000
_LONG_ROW_ENTRIES, _MAX_LONG_ROWS_PER_COLUMN, _MAX_SHORT_ROWS_PER_COLUMN = 28, 100, 10
_PROBE_ENTRY_COUNT = 20_000

_MAX_EPOCH_COUNT, _MAX_START_COUNT = 100, 3
_DIVERGENCE_FACTOR = 1e6
_OBJECTIVE_PER_CURVATURE = 3.3  # A typical ratio, which spares a pass to evaluate the objective.
# The convergence rate is the ratio of successive epochs' gains, averaged over a window.
_RATE_WINDOW, _INITIAL_RATE, _SLOW_RATE, _STALLED_RATE = 3, 0.1, 0.35, 0.9
# A row's update is skipped if it gains less than this fraction of the next epoch's expected mean.
_SKIP_FRACTION, _MAX_SKIP_RATE = 0.1, 0.3
# Long rows can repeat a column many times, and then stall under a weak proximal term.
_MAX_SHORT_ROW_RELAXATION, _MAX_LONG_ROW_RELAXATION, _TOLERANCE_REDUCTION = 32, 4, 4


def applies_to(objective: PenalizedLoss) -> bool:
    """Return whether this is a binary ridge fit in memory, on a matrix that suits dual ascent."""
    data, penalty = objective.data, objective.penalty
    if not isinstance(data, Partition) or data.family != Binomial() or not penalty.is_smooth:
        return False
    return is_suitable_matrix(data.X) and bool(penalty.l2[:-1].min() > 0)


def is_suitable_matrix(X: DesignMatrix) -> bool:
    """Return whether X is sparse, and either wide or with too many columns for a Hessian."""
    (row_count, column_count), entry_count = X.shape, X.sparse_entry_count
    if X.dense_column_count or entry_count < _MIN_ENTRY_COUNT:
        return False
    max_rows_per_column = _MAX_LONG_ROWS_PER_COLUMN if _has_long_rows(X) else _MAX_SHORT_ROWS_PER_COLUMN
    if column_count < min(row_count, _MIN_COLUMN_COUNT) or row_count > max_rows_per_column * column_count:
        return False
    sample = X.to_blocks()[1][: 1 + _PROBE_ENTRY_COUNT * row_count // entry_count].copy()
    stored_count = sample.nnz
    sample.sum_duplicates()
    return sample.nnz == stored_count  # Duplicate entries would make the row norms too small.


def generate_starts(objective: PenalizedLoss, rtol: float) -> Iterator[Array]:
    """Yield up to three successively better estimates, the first when the gap is predicted to meet `rtol`."""
    data = objective.data
    assert isinstance(data, Partition)
    start, ridge = objective.build_null_coefficients()[:, 0], objective.penalty.l2[:, 0]
    ascent = create_dual_ascent(
        data.X, data.y, get_weights(data), data.offset, start, objective.intercept, ridge
    )
    max_relaxation = _MAX_LONG_ROW_RELAXATION if _has_long_rows(data.X) else _MAX_SHORT_ROW_RELAXATION
    return _run_epochs(ascent, len(data.y), rtol, max_relaxation)


def _has_long_rows(X: DesignMatrix) -> bool:
    return X.sparse_entry_count > _LONG_ROW_ENTRIES * X.shape[0]


def _run_epochs(ascent: DualAscent, row_count: int, rtol: float, max_relaxation: int) -> Iterator[Array]:
    gains, min_gain, relaxation, start_count = [], 0.0, 1, 0
    for epoch in range(_MAX_EPOCH_COUNT):
        report_progress(f"Fitting: epoch {epoch + 1}")
        curvature, gain = ascent.run_epoch(min_gain)
        gains.append(gain)
        window = min(_RATE_WINDOW, epoch)
        rate = (gain / gains[-1 - window]) ** (1 / window) if window else _INITIAL_RATE
        min_gain = _SKIP_FRACTION * gain * min(rate, _MAX_SKIP_RATE) / row_count
        if not gain <= _DIVERGENCE_FACTOR * gains[0] < np.inf:  # It diverged, or X is not finite.
            return
        tolerance = rtol * _OBJECTIVE_PER_CURVATURE * curvature
        if gain * rate < tolerance and (gap := ascent.estimate_duality_gap(gain * rate)) < tolerance:
            if (start_count := start_count + 1) == _MAX_START_COUNT:
                break
            yield ascent.get_coefficients()[:, None]
            rtol *= gap / tolerance / _TOLERANCE_REDUCTION
        # A new proximal weight disturbs the gains, so it is kept for a whole window.
        if epoch % (_RATE_WINDOW + 1) == 1:
            if epoch > 1 and rate > _SLOW_RATE and relaxation < max_relaxation:
                relaxation *= 2
            elif epoch > 1 and not rate < _STALLED_RATE:
                break
            ascent.adapt_proximal_weight(curvature, relaxation)
    if rtol <= DEFAULT_RTOL:  # It has stalled, but the Newton loop can go on from here.
        yield ascent.get_coefficients()[:, None]
