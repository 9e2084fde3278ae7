"""Many logit models of the same rows, evaluated together: a profile likelihood fits hundreds.

Their information matrices share a sparsity pattern, so one symbolic factorisation serves them all. With a
category of many levels, both the factor and the entries of the inverse that leverages need are sparse.

A batch of vectors is an array of shape (groups, length, LANES), with a model in each lane of each group.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import iadd
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ogive.backends.cpu.kernels.batched import ldl, logit
from ogive.backends.cpu.kernels.simd import LANES
from ogive.backends.cpu.multinomial.alignment import allocate_vectors
from ogive.backends.cpu.thread_pool import map_ranges_parallel, run_ranges_parallel
from ogive.linalg import Array, DesignMatrix

_MAX_BLOCK_ELEMENTS, _MIN_BLOCK_ROWS, _MIN_BLOCK_COUNT = 2**16, 512, 32
_MAX_CACHED_PASS_COST = 2**22
_LOSS_COST = 150
"""The cost of one row's loss in all lanes. Costs are counted in multiply-adds of whole vectors."""


def _allocate_batch(group_count: int, length: int) -> Array:
    return allocate_vectors(group_count * length, LANES).reshape(group_count, length, LANES)


def find_column_adjacency(X: DesignMatrix) -> Array:
    """Return whether each pair of sparse columns has stored entries in a common row."""
    if (sparse := X.to_blocks()[1]) is None:
        return np.zeros((0, 0), bool)
    is_stored = sp.csr_array(
        (np.ones(len(sparse.indices), bool), sparse.indices, sparse.indptr), sparse.shape
    )
    return (is_stored.T @ is_stored).toarray()


class LogitSums(NamedTuple):
    """Batches of the loss, its gradient, and its Hessian on the pattern."""

    loss: Array
    gradient: Array
    hessian: Array


@dataclass(frozen=True, eq=False)
class BatchLayout:
    """The elimination order and the sparsity pattern of the information matrices of [X - center, 1]."""

    order: Array
    """The column at each position. The sparse columns come first, and the intercept is last."""
    dense_count: int
    """Including the intercept."""
    pattern: ldl.Pattern

    @staticmethod
    def analyze_pattern(adjacency: Array, dense_column_count: int, intercept: bool) -> BatchLayout:
        """Order the sparse columns by their degree in `adjacency`, and find the fill-in of the factor."""
        sparse_count, sparse_order = len(adjacency), np.argsort(adjacency.sum(axis=0), kind="stable")
        size = sparse_count + dense_column_count + intercept
        order = np.r_[dense_column_count + sparse_order, :dense_column_count, size - intercept : size]
        is_stored = np.ones((size, size), bool)
        is_stored[:sparse_count, :sparse_count] = adjacency[sparse_order][:, sparse_order]
        is_stored = np.triu(is_stored | np.eye(size, dtype=bool))
        # Eliminating a column connects its neighbours to the first of them.
        for j in range(sparse_count - 1):
            parent = j + 1 + is_stored[j, j + 1 :].argmax()
            is_stored[parent, parent:] |= is_stored[j, parent:]
        columns, rows = np.nonzero(is_stored)
        entry_table = np.full((size, size), len(rows), np.uint32)
        entry_table[rows, columns] = entry_table[columns, rows] = np.arange(len(rows))
        pattern = np.searchsorted(columns, np.arange(size + 1)), rows.astype(np.uint32), entry_table
        return BatchLayout(order, size - sparse_count, pattern)

    @property
    def entry_count(self) -> int:
        """The number of entries stored for each matrix."""
        return len(self.pattern[1])

    @staticmethod
    def count_groups(count: int) -> int:
        """Return the number of groups in a batch of `count` models."""
        return math.ceil(count / LANES)

    @cached_property
    def positions(self) -> Array:
        """The inverse of `order`."""
        return np.argsort(self.order)

    @cached_property
    def factorization_cost(self) -> float:
        """The cost of factorising one group."""
        return float(np.square(np.diff(self.pattern[0])).sum())

    def estimate_pass_cost(self, row_count: int, sparse_entry_count: int) -> float:
        """Return the cost of `BatchRows.compute_sums` for one group."""
        row_length = self.dense_count + sparse_entry_count / max(row_count, 1)
        return row_count * (_LOSS_COST + row_length**2 - self.dense_count**2 / 2)

    def pack_vectors(self, vectors: Array) -> Array:
        """Return the batch of the rows of `vectors`. Spare lanes repeat the last row."""
        batch = _allocate_batch(self.count_groups(len(vectors)), len(self.order))
        indices = np.minimum(np.arange(len(batch) * LANES), len(vectors) - 1).reshape(-1, 1, LANES)
        batch[:] = vectors[indices, self.order[:, None]]
        return batch

    def unpack_vectors(self, batch: Array, count: int) -> Array:
        """Invert `pack_vectors` for `count` rows."""
        return batch.transpose(0, 2, 1).reshape(-1, len(self.order))[:count, self.positions]

    def unpack_first_matrix(self, batch: Array) -> Array:
        """Return the first matrix of `batch` as a dense array."""
        positions = self.positions
        return np.append(batch[0, :, 0], 0).take(self.pattern[2].take(positions, 0).take(positions, 1))


class BatchRows:
    """The rows of [X - center, 1] in the kernel's layout, by blocks. Those of a small table are kept."""

    def __init__(
        self, layout: BatchLayout, X: DesignMatrix, center: Array, runs: Array, row_values: Sequence[Array]
    ) -> None:
        """`row_values` are the targets, weights and offsets; see `accumulate_logit_sums` for `runs`."""
        self._layout, self._X, self._center, self._runs, self._row_values = (
            layout,
            X,
            center,
            runs,
            row_values,
        )
        row_count = X.shape[0]
        self._block_rows = min(
            _MAX_BLOCK_ELEMENTS // (layout.dense_count + LANES),
            max(_MIN_BLOCK_ROWS, row_count // _MIN_BLOCK_COUNT),
        )
        self._group_cost = layout.estimate_pass_cost(row_count, X.sparse_entry_count)
        self._block_count = math.ceil(row_count / self._block_rows)
        is_small = X.pass_cost <= _MAX_CACHED_PASS_COST
        self._blocks = list(map(self._copy_block, range(self._block_count))) if is_small else None

    def compute_sums(self, coef: Array, form: Array | None, min_leverage: float) -> LogitSums:
        """Run `accumulate_logit_sums` for each group of the batches `coef` and `form`."""
        layout, (group_count, size, _) = self._layout, coef.shape
        form = np.empty((group_count, 0, LANES)) if form is None else form

        def sum_blocks(start: int, stop: int) -> Array:
            sums = _allocate_batch(group_count, 1 + size + layout.entry_count)
            vectors = allocate_vectors(
                logit.SCRATCH_VECTOR_COUNT, max(logit.BLOCK_ROWS, layout.dense_count) * LANES
            )
            scratch = vectors, np.empty(logit.BLOCK_ROWS, np.uint64)
            for block in (
                self._blocks[start:stop] if self._blocks else map(self._copy_block, range(start, stop))
            ):
                for group_coef, group_form, out in zip(coef, form, sums):
                    logit.accumulate_logit_sums(
                        layout.pattern, *block, group_coef, group_form, min_leverage, out, scratch
                    )
            return sums

        work = group_count * self._group_cost
        sums = reduce(
            iadd, map_ranges_parallel(sum_blocks, self._block_count, work, group_count * layout.entry_count)
        )
        return LogitSums(sums[:, 0], sums[:, 1 : 1 + size], sums[:, 1 + size :])

    def _copy_block(self, index: int) -> tuple[logit.Rows, Array]:
        X, span = self._X, slice(index * self._block_rows, (index + 1) * self._block_rows)
        rows, sparse = np.arange(*span.indices(X.shape[0])), X.to_blocks()[1]
        dense = X.gather_dense_rows(rows, np.ones(len(rows)), self._center)[:, : self._layout.dense_count]
        values, columns, indptr = np.empty(0), np.empty(0, np.intp), np.zeros(len(rows) + 1, np.intp)
        if sparse is not None:
            indptr = sparse.indptr[span.start : span.stop + 1]
            values, columns = (array[indptr[0] : indptr[-1]] for array in (sparse.data, sparse.indices))
        positions = self._layout.positions[X.dense_column_count :].astype(np.uint32)
        csr = values.astype(np.float64), positions.take(columns), (indptr - indptr[0]).astype(np.uint64)
        row_values = np.array([vector[span] for vector in self._row_values])
        return (np.ascontiguousarray(dense), csr, self._runs[rows]), row_values


class BatchFactor:
    """The LDL' factorisation of a batch of matrices. That of a singular matrix has infinite or NaN values."""

    def __init__(self, layout: BatchLayout, matrices: Array) -> None:
        self._layout, self._factor = layout, _allocate_batch(len(matrices), layout.entry_count)
        self._factor[:] = matrices
        self._reciprocals = _allocate_batch(len(matrices), len(layout.order))
        self._run_kernel(ldl.factorize_ldl, layout.factorization_cost)

    def compute_log_determinants(self) -> Array:
        """Return one for each lane of each group. It is not finite unless the matrix is positive definite."""
        with np.errstate(all="ignore"):
            return -np.log(-self._reciprocals).sum(axis=1).ravel()

    def solve(self, right_sides: Array) -> Array:
        """Return the solution for each row of `right_sides` and the matrix of the same index."""
        batch = self._layout.pack_vectors(right_sides)
        self._run_kernel(ldl.solve_ldl, self._layout.entry_count, batch)
        return self._layout.unpack_vectors(batch, len(right_sides))

    def compute_inverse_forms(self) -> Array:
        """Return the inverses on the pattern, with their off-diagonal entries doubled."""
        forms = _allocate_batch(*self._factor.shape[:2])
        self._run_kernel(ldl.invert_on_pattern, self._layout.factorization_cost, forms)
        forms *= 2
        forms[:, self._layout.pattern[0][:-1]] /= 2
        return forms

    def _run_kernel(self, kernel: Callable[..., None], group_cost: float, *batches: Array) -> None:
        def run_range(start: int, stop: int) -> None:
            for arrays in zip(*(batch[start:stop] for batch in (self._factor, self._reciprocals, *batches))):
                kernel(self._layout.pattern, *arrays)

        run_ranges_parallel(run_range, len(self._factor), len(self._factor) * group_cost)
