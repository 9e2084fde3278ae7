"""Epochs of mini-batch gradient descent: the row order, and the buffers that the kernel updates."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ogive.backends.cpu.compilation import Array
from ogive.backends.cpu.kernels.simd import LANES
from ogive.backends.cpu.kernels.stochastic.sgd import copy_scaled_rows, run_steps
from ogive.backends.cpu.matrix import CpuMatrix
from ogive.backends.cpu.storage import make_readonly_view
from ogive.backends.cpu.thread_pool import run_ranges_parallel

_SHUFFLE_BLOCK_SIZE = 16
_MAX_CACHED_ENTRIES = 1_000_000  # Up to this many sparse entries, random access is as fast as sequential.
_MAX_WORK_PER_CALL = 200_000_000  # multiply-adds between two opportunities to handle Ctrl-C


class ColumnScaling(NamedTuple):
    """The columns (X - center) * inverse_scale, of which the sparse ones are not centred."""

    center: Array
    inverse_scale: Array
    ridge: Array  # on the transformed coefficients, per unit of weight
    intercept: bool


class EpochSampler:
    """A scaled copy of the sparse block, and the row order of each epoch, which `rng` shuffles.

    Scaling on the fly would cost as much as the step. Random access costs half as much again, so a large
    copy is stored in shuffled order and each epoch permutes blocks of its rows.
    """

    def __init__(self, X: CpuMatrix, inverse_scale: Array, rng: np.random.Generator | None) -> None:
        self.rng, self.csr, self.rows, self.block_size = rng, X.csr, np.arange(X.shape[0]), 1
        inverse_scale = inverse_scale[X.dense_column_count :]
        if X.csr is None or (inverse_scale == 1).all():
            return
        if rng and X.sparse_entry_count > _MAX_CACHED_ENTRIES and X.shape[0] > 1000 * _SHUFFLE_BLOCK_SIZE:
            self.rows, self.block_size = rng.permutation(X.shape[0]), _SHUFFLE_BLOCK_SIZE
        indices, indptr = X.csr[1][: X.sparse_entry_count], X.csr[2]
        copy = np.empty(len(indices), np.float32), np.empty_like(indices), np.zeros_like(indptr)
        np.cumsum(np.diff(indptr)[self.rows], out=copy[2][1:])
        copy_range = partial(copy_scaled_rows, X.csr, inverse_scale, self.rows, copy)
        run_ranges_parallel(copy_range, X.shape[0], X.pass_cost)
        self.csr = tuple(map(make_readonly_view, copy))

    def generate_permutation(self) -> tuple[Array, Array]:
        """Return the rows of X in the order of the next epoch, and the same rows' indices in `csr`."""
        if not self.rng:
            return self.rows, self.rows
        indices = self.rng.permutation(-(-len(self.rows) // self.block_size))
        if self.block_size == 1:
            return indices, indices
        indices = (indices[:, None] * self.block_size + np.arange(self.block_size)).ravel()
        indices = indices[indices < len(self.rows)]
        return self.rows[indices], indices


class EpochRunner:
    """Runs epochs on one data. `state` stacks the transformed coefficients and their velocity."""

    def __init__(self, data: Any, scaling: ColumnScaling, batch_size: int, state: Array, rng: Any) -> None:
        X, row_count, predictor_count = data.X, len(data.y), state.shape[2]
        dense_count, (center, inverse_scale, ridge, intercept) = X.dense_column_count, scaling
        self.sampler = EpochSampler(X, inverse_scale, rng)
        weights = np.empty(0) if data.weights is None else data.weights / data.weights.mean()
        offset = np.empty((0, 0)) if data.offset is None else data.offset.reshape(row_count, -1)
        per_row = data.y, weights, make_readonly_view(offset.copy())
        self.inputs = X.dense_buffer, X.is_column_major, self.sampler.csr, *per_row, center, inverse_scale
        self.batch_size, self.work_per_row = batch_size, predictor_count * X.pass_cost / row_count
        batch = np.full((batch_size, dense_count + 1), float(intercept))
        z, curvature = np.zeros((2, predictor_count, batch_size + LANES))
        self.scratch = batch, z, curvature, *np.ones((2, batch_size)), np.empty((3, batch_size))

        # Dense coefficients have one row per class, which ends with the intercept and SIMD padding. Sparse
        # coefficients are flat, with the classes of a column adjacent. The ridge arrays match these layouts.
        self.dense_state = np.zeros((2, predictor_count, dense_count + 1 + LANES))
        self.dense_state[..., :-LANES] = np.delete(state, np.s_[dense_count:-1], axis=1).swapaxes(1, 2)
        self.sparse_state = state[:, dense_count:-1].reshape(2, -1).copy()
        self.dense_ridge = np.tile(np.append(ridge[:dense_count], np.zeros(1 + LANES)), predictor_count)
        self.sparse_ridge = ridge[dense_count:].repeat(predictor_count)
        self.max_sparse_ridge = self.sparse_ridge.max(initial=0)

    def get_state(self) -> Array:
        """Return the coefficients and their velocity in the layout of `state`."""
        dense = self.dense_state[..., :-LANES].swapaxes(1, 2)
        sparse = self.sparse_state.reshape(2, -1, dense.shape[2])
        return np.concatenate([dense[:, :-1], sparse, dense[:, -1:]], axis=1)

    def run_epoch(self, order: tuple[Array, Array], rates: tuple[float, float], momentum: float) -> float:
        """Visit the rows in the sampler's order at a linearly changing rate. Returns the mean objective."""
        (rows, sparse_rows), (rate, end_rate), batch_size = order, rates, self.batch_size
        # The ridge step touches every column, so with many sparse columns it is applied lazily.
        sparse_count, stable_interval = len(self.sparse_ridge), 4 / (rate * self.max_sparse_ridge + 1e-99)
        amortized_interval = sparse_count / (8 * self.dense_state.shape[1] * batch_size)
        ridge_interval = 1 if momentum else max(1, int(min(amortized_interval, stable_interval)))
        work_per_batch = batch_size * self.work_per_row + sparse_count / ridge_interval
        rows_per_call = batch_size * (1 + int(_MAX_WORK_PER_CALL / work_per_batch))

        dense, sparse = self.dense_state[0].ravel(), self.sparse_state[0]
        penalty = np.einsum("j,j,j", self.dense_ridge, dense, dense)
        penalty += np.einsum("j,j,j", self.sparse_ridge, sparse, sparse)
        state = self.dense_ridge, self.sparse_ridge, self.dense_state, self.sparse_state
        decay, loss = (rate - end_rate) / len(rows), 0.0
        for start in range(0, len(rows), rows_per_call):
            chunk = slice(start, start + rows_per_call)
            schedule = rate - decay * start, decay, momentum, ridge_interval
            loss += run_steps(*self.inputs, rows[chunk], sparse_rows[chunk], *schedule, *state, self.scratch)
        return float(loss / len(rows) + penalty / 2)
