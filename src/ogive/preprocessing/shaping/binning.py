"""Supervised binning: the maximum-likelihood merge of ordered pre-bins, by dynamic programming.

`counts` always has a row for each bin and a column for each class, in units of observations.
"""

import math

import numpy as np

MAX_BIN_COUNT = 10
MIN_BIN_FRACTION, MIN_BIN_SIZE = 0.02, 20
SPLIT_COST = 3.0
"""The log-likelihood that each bin after the second must gain."""
_EMPTY_CELL_COUNT = 0.5


def choose_breaks(quantiles: np.ndarray) -> np.ndarray:
    """Round each quantile but the last up to a short decimal, by a fraction of the gap to its neighbours."""
    gaps = np.diff(quantiles)
    breaks = []
    for value, gap in zip(quantiles.tolist(), np.minimum(gaps, np.r_[gaps[:1], gaps[:-1]]).tolist()):
        digits = math.ceil(math.log10(2) - math.log10(gap))
        rounded = round(value, digits)
        breaks.append(rounded if rounded >= value else round(rounded + 10.0**-digits, digits))
    return np.unique(breaks) + 0.0


def merge_bins(counts: np.ndarray) -> np.ndarray:
    """The index of the first pre-bin of each merged bin. There are two bins or more, if `counts` has two."""
    cumulative = np.vstack([np.zeros(counts.shape[1]), np.cumsum(counts, axis=0)])
    total, size = cumulative[-1].sum(), len(counts)
    # Entry (i, j) describes the bin of pre-bins i to j - 1.
    merged = (cumulative[None] - cumulative[:, None]).clip(0)
    gains = _compute_log_likelihood(merged)
    # The cost is finite, so that a column with no split into large enough bins still has its best split.
    gains[merged.sum(axis=2) < max(MIN_BIN_FRACTION * total, min(MIN_BIN_SIZE, total / 4))] -= total
    gains[np.tril_indices(size + 1)] = -np.inf
    best, predecessors, scores = gains[0], [], []
    for split_count in range(1, min(size, MAX_BIN_COUNT)):
        # Rounding keeps ties independent of the order of summation.
        candidates = (best[:, None] + gains).round(7)
        predecessors.append(candidates.argmax(axis=0))
        best = candidates.max(axis=0)
        scores.append(best[-1] - SPLIT_COST * (counts.shape[1] - 1) * split_count)
    starts = [size]
    for predecessor in reversed(predecessors[: int(np.argmax(scores)) + 1] if scores else []):
        starts.append(predecessor[starts[-1]])
    return np.array([0, *starts[:0:-1]])


def pool_violators(counts: np.ndarray, direction: int) -> np.ndarray:
    """The first pre-bin of each block of the isotonic fit. Any merge of adjacent blocks is monotone too."""
    from scipy.optimize import isotonic_regression

    sizes = counts.sum(axis=1)
    return isotonic_regression(counts[:, 1] / sizes, weights=sizes, increasing=direction > 0).blocks[:-1]


def find_direction(counts: np.ndarray) -> int:
    """1 if an increasing event rate has a higher likelihood than a decreasing one, and otherwise -1."""
    return max(
        (1, -1),
        key=lambda d: _compute_log_likelihood(np.add.reduceat(counts, pool_violators(counts, d))).sum(),
    )


def compute_weight_of_evidence(counts: np.ndarray) -> np.ndarray:
    """For each bin, the log of its share of the non-events over its share of the events; 0 if it is empty.

    A class that a bin lacks counts as half an observation.
    """
    shares = np.where(counts > 0, counts, _EMPTY_CELL_COUNT) / counts.sum(axis=0)
    return np.log(shares[:, 0] / shares[:, 1]) * counts.any(axis=1)


def _compute_log_likelihood(counts: np.ndarray) -> np.ndarray:
    """The multinomial log-likelihood of each bin at its own class proportions."""
    tiny = np.finfo(float).tiny
    sizes = counts.sum(axis=-1)
    return (counts * np.log(counts + tiny)).sum(axis=-1) - sizes * np.log(sizes + tiny)
