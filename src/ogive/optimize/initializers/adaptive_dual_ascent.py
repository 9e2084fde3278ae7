"""Dual coordinate ascent with adaptive sampling, for ridge fits to data with many columns.

Few rows have curvature in nearly separable data, so the dual problem is well conditioned where the primal one
is not. An epoch costs about a pass, and there is no arithmetic on whole coefficient arrays.
"""

from collections.abc import Iterator

import numpy as np

from ogive.backends import AdaptiveDualAscent
from ogive.data.dataset import Partition, get_weights
from ogive.families import Binomial, Multinomial
from ogive.linalg import Array
from ogive.optimize.convergence import DEFAULT_RTOL
from ogive.optimize.initializers.dual_ascent import is_suitable_matrix
from ogive.optimize.objective import PenalizedLoss
from ogive.progress import report_progress

# The dense problems that may be nearly separable. A row's stiffness is its squared norm over the ridge.
_MIN_COLUMN_COUNT, _MAX_ROWS_PER_COLUMN, _MIN_ROW_STIFFNESS, _MIN_EFFECTIVE_COLUMN_COUNT = 1000, 3, 40, 100
_PROBE_ROW_COUNT = 32
_MAX_COPIED_BYTES = 400_000_000  # A column-major X is copied. A Hessian and its factor may take as much.
_MAX_SUPPORT_PER_COLUMN = 0.8
"""As the rows with curvature approach the columns in number, the dual problem becomes singular."""

_MAX_EPOCH_COUNT, _MAX_START_COUNT = 100, 6
# The convergence rate is the ratio of successive epochs' gains, averaged over a window.
_RATE_WINDOW, _STALLED_RATE = 6, 0.8
_GAP_PER_GAIN = 4
"""The expected duality gap after an epoch, relative to its gain."""
_ROUGH_ERROR_PER_GAIN = 0.1
"""A rough fit may stop sooner: what remains is in a few duplicated rows, and hardly moves a held-out loss."""
_TOLERANCE_REDUCTION = 30


def applies_to(objective: PenalizedLoss) -> bool:
    """Return whether this is a ridge fit in memory: multinomial and sparse, or binary, dense and wide."""
    data, penalty = objective.data, objective.penalty
    if not isinstance(data, Partition) or data.offset is not None or not penalty.is_smooth:
        return False
    if not (objective.statistics.class_weight_sums.all() and penalty.l2[:-1].min(initial=1) > 0):
        return False
    if isinstance(data.family, Multinomial):
        return is_suitable_matrix(data.X)
    return data.family == Binomial() and _is_weakly_penalized_and_wide(data, penalty.l2[:-1])


def _is_weakly_penalized_and_wide(data: Partition, ridge: Array) -> bool:
    (row_count, column_count), (dense, sparse) = data.X.shape, data.X.to_blocks()
    if (
        dense is None
        or sparse is not None
        or column_count < max(_MIN_COLUMN_COUNT, row_count / _MAX_ROWS_PER_COLUMN)
    ):
        return False
    if dense.nbytes > _MAX_COPIED_BYTES and not dense.flags.c_contiguous:
        return False
    rows = np.flatnonzero(weights := get_weights(data))
    with np.errstate(all="ignore"):
        variances = (
            dense[rows[:: 1 + len(rows) // _PROBE_ROW_COUNT]].var(axis=0, dtype=np.float64) / ridge[:, 0]
        )
        # A few columns in large units would leave the others no influence on a row's update.
        is_balanced = variances.sum() ** 2 > _MIN_EFFECTIVE_COLUMN_COUNT * (variances**2).sum()
    return bool(is_balanced and weights[rows].mean() * variances.sum() > _MIN_ROW_STIFFNESS)


def generate_starts(objective: PenalizedLoss, rtol: float) -> Iterator[Array]:
    """Yield successively better estimates, the first when the gap is predicted to meet `rtol`."""
    data = objective.data
    assert isinstance(data, Partition)
    start, ridge = objective.build_null_coefficients(), objective.penalty.l2[:-1, 0]
    ascent = AdaptiveDualAscent(data.X, data.y, get_weights(data), start, objective.intercept, ridge)
    key = f"dual_ascent:{objective.intercept}"
    if previous := data.cache.pop(key, None):  # From the last fit of a path.
        ascent.continue_from(previous)
    gains, start_count, is_rough = [], 0, rtol > DEFAULT_RTOL
    for epoch in range(_MAX_EPOCH_COUNT):
        report_progress(f"Fitting: epoch {epoch + 1}")
        value, gain = ascent.run_epoch()
        gains.append(gain)
        if data.X.dense_column_count and ascent.estimate_support_size() > _MAX_SUPPORT_PER_COLUMN * len(
            ridge
        ):
            return
        if not gain > 0 or (
            epoch >= _RATE_WINDOW and gain > _STALLED_RATE**_RATE_WINDOW * gains[-1 - _RATE_WINDOW]
        ):
            break
        if gain * (_ROUGH_ERROR_PER_GAIN if is_rough else _GAP_PER_GAIN) < rtol * value:
            if (start_count := start_count + 1) == _MAX_START_COUNT:
                break
            data.cache[key] = ascent
            yield ascent.get_coefficients()
            rtol = _GAP_PER_GAIN * gain / value / _TOLERANCE_REDUCTION
    if not is_rough:  # It has stalled, but the Newton loop can go on from here.
        yield ascent.get_coefficients()
