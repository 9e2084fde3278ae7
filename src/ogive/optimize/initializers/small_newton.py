"""A compiled Newton loop for problems so small that Python overhead would dominate the fit.

Its result is used only if it passes the self-concordance bound. Otherwise the general optimiser starts again.
"""

import numpy as np

from ogive.backends import run_small_newton
from ogive.data.dataset import Dataset, Partition
from ogive.families import Binomial
from ogive.linalg import Array
from ogive.optimize.convergence import MAX_PREDICTOR_CHANGE
from ogive.optimize.penalty import Penalty

_MAX_ENTRY_COUNT = 500_000  # rows * coefficients
_MAX_HESSIAN_COST = 50_000_000  # rows * coefficients**2
_LOGIT_FAMILY = Binomial()


def fit_small_problem(
    dataset: Dataset, penalty: Penalty, start: Array | None
) -> tuple[Array, float, float, int] | None:
    """Return the coefficients, objective, loss and step count of a fit with an intercept.

    Return None unless the problem is a small, dense, smooth logit fit and the loop converges.
    """
    if not isinstance(dataset, Partition) or dataset.family != _LOGIT_FAMILY:
        return None
    row_count, column_count = dataset.X.shape
    entry_count = row_count * (column_count + 1)
    if column_count >= row_count or entry_count > min(
        _MAX_ENTRY_COUNT, _MAX_HESSIAN_COST / (column_count + 1)
    ):
        return None
    is_smooth = penalty.lower is None and penalty.upper is None and not np.count_nonzero(penalty.l1)
    if not is_smooth or np.size(penalty.l2) not in (1, column_count):
        return None
    dense, sparse = dataset.X.to_blocks()
    if dense is None or sparse is not None or (start is not None and start.shape != (column_count + 1, 1)):
        return None
    rows = dense, dataset.y, dataset.weights, dataset.offset
    # The loop stops on a negligible decrement, which bounds the gap only if the curvature holds.
    return run_small_newton(*rows, np.ravel(penalty.l2), start, MAX_PREDICTOR_CHANGE)
