"""The Python side of the compiled Newton loop for small dense problems."""

from typing import NamedTuple

import numpy as np

from ogive.backends.cpu.kernels.dense_sums import TILE_SIZE
from ogive.backends.cpu.kernels.simd import LANES
from ogive.backends.cpu.kernels.small_newton import run_newton
from ogive.backends.cpu.multinomial.alignment import allocate_vectors
from ogive.linalg import Array

_BLOCK_ROWS = 248  # Not a power of two, whose rows would share cache sets.


class SmallNewtonResult(NamedTuple):
    """The last iterate of the compiled loop."""

    coef: Array
    objective: float
    loss: float
    step_count: int


def run_small_newton(
    X: Array,
    y: Array,
    weights: Array | None,
    offset: Array | None,
    ridge: Array | float,
    start: Array | None,
    max_predictor_change: float,
) -> SmallNewtonResult | None:
    """Fit a logit model with an intercept. Return None if columns are collinear or the steps run out."""
    row_count, size = len(X), X.shape[1] + 1
    columns, penalty, coef = np.empty((size, row_count)), np.zeros(size), np.zeros((1, size))
    weights = np.ones(row_count) if weights is None else weights.copy()
    offset = np.zeros(row_count) if offset is None else offset.flatten()
    center = X[weights.argmax()].astype(np.float64)
    with np.errstate(all="ignore"):
        np.subtract(X.T, center[:, None], out=columns[:-1])
    columns[-1], penalty[:-1] = 1, ridge
    if start is not None:
        coef[0] = start[:, 0]
        coef[0, -1] += center @ coef[0, :-1]
    padded_size = size + -size % TILE_SIZE
    block = allocate_vectors(padded_size, min(row_count, _BLOCK_ROWS))
    scratch = np.empty((4, row_count + LANES)), np.zeros((padded_size + 4, padded_size + LANES)), block
    result = SmallNewtonResult(
        coef.T, *run_newton(columns, y, weights, offset, penalty, max_predictor_change, coef, *scratch)
    )
    if not result.step_count:
        return None
    coef[0, -1] -= center @ coef[0, :-1]
    return result
