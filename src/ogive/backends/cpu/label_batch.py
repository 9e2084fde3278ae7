"""One pass over X that evaluates the logit loss of a batch of labels, and their L-BFGS history."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ogive.backends.cpu.kernels import label_batch as kernels
from ogive.backends.cpu.kernels.label_batch import BATCH_SIZE
from ogive.backends.cpu.matrix import CpuMatrix
from ogive.backends.cpu.multinomial.alignment import allocate_vectors
from ogive.linalg import Array, DesignMatrix

_BLOCK_ROWS = 512
_MAX_CALL_ROWS = 2**18  # Python handles Ctrl-C only between kernel calls.


class BatchSums(NamedTuple):
    """The result of a pass, with a last axis for the labels. The intercept is the last row."""

    loss: Array
    """Zero unless the curvature was requested: it would add a fifth to a pass."""
    gradient: Array
    curvature_sums: Array
    """[X, 1].T @ curvature: the Hessian's column for the intercept. Zero unless it was requested."""
    curvature_squares: Array
    """The Hessian's diagonal. Zero unless it was requested."""


def run_batch_pass(X: DesignMatrix, coef: Array, Y: Array, weights: Array, moment_count: int) -> BatchSums:
    """Evaluate `coef` for the uint8 targets `Y`. These and `weights` have BATCH_SIZE columns, in C order.

    `moment_count` is 0, 1 for `loss` and `curvature_sums`, or 2 for `curvature_squares` too.
    """
    assert isinstance(X, CpuMatrix) and coef.shape[1] == BATCH_SIZE
    dense: Any = X.to_blocks()[0]
    dense_count = X.dense_column_count
    arrays = allocate_vectors(4 * len(coef), BATCH_SIZE).reshape(4, *coef.shape)
    aligned_coef, sums, loss = arrays[0], arrays[1:], np.zeros(BATCH_SIZE)
    aligned_coef[:] = coef
    z, curvature = allocate_vectors(2 * _BLOCK_ROWS, BATCH_SIZE).reshape(2, _BLOCK_ROWS, BATCH_SIZE)
    arguments = dense_count, aligned_coef, Y, weights, moment_count, z, curvature, loss, sums
    call_rows = _BLOCK_ROWS if dense_count else _MAX_CALL_ROWS
    for start in range(0, len(Y), call_rows):
        count = min(call_rows, len(Y) - start)
        if dense_count:
            block = np.asarray(dense[start : start + count], np.float64)
            np.matmul(block, coef[:dense_count], out=z[:count])
        kernels.run_batch_rows(X.csr, start, start + count, *arguments)
        for moment in range(1 + moment_count if dense_count else 0):
            factors = (curvature if moment else z)[:count]
            sums[moment, :dense_count] += (block * block if moment == 2 else block).T @ factors
    return BatchSums(loss, *sums)


class BatchHistory:
    """The last `size` curvature pairs of L-BFGS for each label, in a ring buffer."""

    def __init__(self, size: int, length: int) -> None:
        pairs = allocate_vectors(2 * size * length, BATCH_SIZE).reshape(2, size, length, BATCH_SIZE)
        self.steps, self.gradient_changes = pairs
        self.inverses = np.zeros((size, BATCH_SIZE))
        """1 / (step' gradient_change), or 0 for a pair that a label does not use."""
        self.order = np.arange(size)
        """From the oldest pair to the newest."""

    def append_pair(self, step: Array, gradient_change: Array, inverse: Array) -> None:
        """Replace the oldest pair."""
        index, self.order = self.order[0], np.roll(self.order, -1)
        self.steps[index], self.gradient_changes[index], self.inverses[index] = step, gradient_change, inverse

    def apply_inverse(self, precondition: Callable[[Array], Array], vector: Array) -> Array:
        """Run the two-loop recursion. `vector` is overwritten, and `precondition` returns a C-order array."""
        weights, pairs = np.zeros(self.inverses.shape), (self.steps, self.gradient_changes)
        kernels.run_lbfgs_loop(*pairs, self.inverses, self.order[::-1].copy(), weights, vector)
        vector = precondition(vector)
        kernels.run_lbfgs_loop(*pairs[::-1], self.inverses, self.order, weights, vector)
        return vector
