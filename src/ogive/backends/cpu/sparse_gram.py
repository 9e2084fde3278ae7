"""Sparse forms of the Hessian of [X - center, 1].

A Gram matrix suits tall data with short rows, such as one-hot categories. Elsewhere it has more entries than
X, so the Hessian is left as a product of factors with the pattern of X's columns.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from ogive.backends.cpu.compilation import Csr
from ogive.backends.cpu.kernels import sparse_gram as kernels
from ogive.backends.cpu.matrix import CpuMatrix
from ogive.backends.cpu.storage import make_readonly_view
from ogive.backends.cpu.thread_pool import map_ranges_parallel
from ogive.linalg import Array, DesignMatrix

_WORK_PER_PRODUCT = 4
_JITTER = 1e-13


def count_row_products(X: DesignMatrix) -> float:
    """Return the number of products in a sparse Gram matrix of [X, 1]: the sum of squared row lengths."""
    sparse = X.to_blocks()[1]
    lengths = (
        (np.zeros(X.shape[0]) if sparse is None else np.diff(sparse.indptr)) + X.dense_column_count + 1.0
    )
    return float(lengths @ lengths)


class SparseQuadratic(NamedTuple):
    """A Hessian over some coefficients and then the intercepts, in a form of `coordinate_descent`."""

    rows: Csr
    term_counts: tuple[int, int]
    """The numbers of columns of P and N, or zeros if `rows` is a Gram matrix."""
    diagonal: Array
    jitter: Array
    """A little more than rounding can have removed from the diagonal. Adding it keeps the matrix convex."""
    cross: Array
    """The Hessian's columns for the intercepts."""


def _build_centered_rows(X: DesignMatrix, center: Array) -> sp.csr_array:
    """Return [X - center, 1]. Only the sparse columns with a non-zero center become dense."""
    (dense, sparse), row_count = X.to_blocks(), X.shape[0]
    pattern = np.zeros(row_count, np.int32), np.arange(row_count + 1, dtype=np.int32)
    ones, dense_count = sp.csr_array((np.ones(row_count), *pattern), (row_count, 1)), X.dense_column_count
    blocks = [] if dense is None else [sp.csr_array(dense - center[:dense_count])]
    if sparse is not None:
        shift = center[None, dense_count:]
        blocks.append(sparse - ones @ sp.csr_array(shift) if shift.any() else sparse)
    return sp.hstack([*blocks, ones], format="csr", dtype=np.float64)


class SparseFactorBuilder:
    """Holds [X - center, 1] by columns."""

    def __init__(self, X: DesignMatrix, center: Array) -> None:
        columns = _build_centered_rows(X, center).tocsc()
        columns.sum_duplicates()
        self._columns, self._column_lengths = CpuMatrix(None, columns.T).csr, np.diff(columns.indptr)

    def compute_factor(self, entries: Array, factors: Array, weights: Array) -> SparseQuadratic:
        """Return the Hessian over these flat `entries` of the coefficients, which end with the intercepts.

        `factors` are the curvature factors: with several predictors, a softmax's probabilities.
        """
        class_count, row_count = factors.shape
        factors = np.where(weights > 0, factors, 0).astype(np.float64, "C", copy=False)
        shared = np.ascontiguousarray((factors * np.sqrt(weights)).T) if class_count > 1 else np.empty((0, 1))
        capacity = int(self._column_lengths[entries // class_count].sum()) * min(class_count, 2) + 1
        rows = np.empty(capacity), np.empty(capacity, np.uint32), np.zeros(2 * len(entries) + 1, np.uint32)
        squares, cross = np.empty((2, len(entries))), np.zeros((len(entries), class_count))
        kernels.fill_factor(self._columns, entries, np.sqrt(factors * weights), shared, rows, squares, cross)
        term_counts = class_count * row_count, len(shared)
        diagonal = np.maximum(squares[0] - squares[1], 0)
        return SparseQuadratic(_make_readonly(rows), term_counts, diagonal, _JITTER * squares[0], cross)


class SparseGramBuilder:
    """Holds [X - center, 1] by rows and by columns."""

    def __init__(self, X: DesignMatrix, center: Array) -> None:
        rows = _build_centered_rows(X, center)
        positions = np.arange(rows.nnz, dtype=rows.indices.dtype)
        columns = sp.csr_array((positions, rows.indices, rows.indptr), rows.shape).tocsc()
        self._rows, self._columns = CpuMatrix(None, rows).csr, (columns.data, columns.indices, columns.indptr)
        self._product_count = count_row_products(CpuMatrix(None, rows))

    def compute_gram(self, weights: Array) -> sp.csr_array:
        """Return the Gram matrix under these row weights. Its rows are not sorted."""
        indptr, weights = self._columns[2], np.array(weights)
        size = len(indptr) - 1

        def compute_range(first_entry: int, last_entry: int) -> sp.csr_array:
            start, stop = map(int, np.searchsorted(indptr, [first_entry, last_entry]).clip(max=size))
            capacity = int(min(self._product_count, size * (stop - start))) + 1
            out = np.empty(capacity), np.empty(capacity, np.uint32), np.zeros(stop - start + 1, np.uint32)
            scratch = np.zeros(size), np.full(size, -1)
            kernels.compute_gram_rows(self._rows, self._columns, weights, start, stop, *scratch, out)
            values, indices = out[0][: out[2][-1]], out[1][: out[2][-1]]
            return sp.csr_array((values, indices.view(np.int32), out[2].view(np.int32)), (stop - start, size))

        work = _WORK_PER_PRODUCT * self._product_count
        half = sp.vstack(list(map_ranges_parallel(compute_range, int(indptr[-1]) + 1, work)), format="csr")
        return half + half.T


def wrap_gram(gram: sp.csr_array) -> SparseQuadratic:
    """Return the Hessian for a result of `compute_gram`, or a sum of them."""
    diagonal = gram.diagonal()
    return SparseQuadratic(
        CpuMatrix(None, gram).csr, (0, 0), diagonal, _JITTER * diagonal, gram[-1:].toarray().T
    )


def _make_readonly(csr: Csr) -> Csr:
    return make_readonly_view(csr[0]), make_readonly_view(csr[1]), make_readonly_view(csr[2])
