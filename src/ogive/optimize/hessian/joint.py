"""The softmax Hessian over all classes at once, for a smooth penalty: from all of its terms, or a sample.

Far from the optimum, a row whose class is improbable has a large residual and almost no curvature, so a
Newton step overshoots by orders of magnitude in a rare column. These matrices therefore move each row's
probabilities toward its observed class. That adds a multiple of the outer product of its score, as in the
BHHH method, whose sum is close to the Hessian near the optimum.
"""

import numpy as np

from ogive.backends import compute_pair_grams, sample_pair_grams
from ogive.data.dataset import Dataset, Partition, get_weights
from ogive.linalg import Array
from ogive.optimize.hessian.exact import DenseHessian
from ogive.optimize.hessian.subsampled import get_leverage_scores
from ogive.optimize.loss import assemble_pair_grams, fill_row_blocks, get_curvature_factors

SCORE_FRACTION = 0.2
"""The matrix is this fraction of the scores' outer products, and the rest of the Hessian."""


def build_joint_hessian(
    data: Dataset,
    coef: Array,
    center: Array,
    terms_per_row: float = np.inf,
    score_fraction: float = SCORE_FRACTION,
) -> DenseHessian:
    """Sum the (row, class pair) terms at `coef`. Only those of a dense X can be sampled."""
    grams = data.map_reduce(_sum_pair_grams, coef, center[:-1, 0], terms_per_row, score_fraction)
    return DenseHessian(assemble_pair_grams(grams, coef.shape[1]), center)


def _sum_pair_grams(
    partition: Partition, coef: Array, center: Array, terms_per_row: float, score_fraction: float
) -> Array:
    X, weights, factors = partition.X, get_weights(partition), get_curvature_factors(partition, coef)

    def blend_block(rows: slice) -> Array:
        # Adding f * onehot(y) to p adds f * (Hessian + outer(residual, residual)) to the sum over the pairs.
        block = (1 - score_fraction) * factors[:, rows]
        block[partition.y[rows].astype(np.intp), np.arange(block.shape[1])] += score_fraction
        return block

    probabilities = fill_row_blocks(np.empty_like(factors), blend_block)
    if terms_per_row == np.inf:
        return compute_pair_grams(X, probabilities, weights, center) / (1 - score_fraction**2)
    leverage = get_leverage_scores(partition, coef, center, terms_per_row / coef.shape[1])
    grams = sample_pair_grams(X, probabilities, weights, center, leverage, terms_per_row * len(weights))
    return grams / (1 - score_fraction**2)
