"""The storage of a design matrix in main memory: a dense block beside a CSR block, neither of them copied."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from ogive.backends.cpu.kernels import selection as kernels
from ogive.backends.cpu.thread_pool import run_ranges_parallel
from ogive.linalg import Array
from ogive.parallel import raise_mmap_threshold

# Costs in multiply-adds.
_ROW_COST, _SPARSE_ENTRY_COST, _COPY_COST = 8, 3, 4


def cast_to_float(block: Any) -> Any:
    """Cast an array or CSR matrix to float32 if that is exact for its dtype, and to float64 otherwise."""
    dtype = np.float32 if np.can_cast(block.dtype, np.float32) else np.float64
    if block.dtype == dtype:
        return block
    if sp.issparse(block):  # SciPy's astype copies the indices too.
        return sp.csr_array((block.data.astype(dtype), block.indices, block.indptr), shape=block.shape)
    return block.astype(dtype)


def make_readonly_view(array: Array) -> Array:
    """Return a read-only view. Kernels take every input as one, so they compile once and cannot modify it."""
    view = array.view()
    view.setflags(write=False)
    return view


class BlockStorage:
    """Dense columns (float64 or float32, in C or Fortran order) followed by CSR columns.

    Kernels take the dense block as `dense_buffer`, which is C-contiguous and therefore its transpose if
    `is_column_major`, and the sparse block as `csr`, with unsigned indices. An absent block is None.
    The public methods are those of `DesignMatrix`.
    """

    def __init__(self, dense: Array | None, sparse: Any = None) -> None:
        raise_mmap_threshold()
        if dense is not None:
            dense = cast_to_float(np.asarray(dense))
            if not (dense.flags.forc and dense.flags.aligned):
                dense = dense.copy(order="K")
        if sparse is not None:
            sparse = cast_to_float(sparse.tocsr())
        row_count = (sparse if dense is None else dense).shape[0]
        if sparse is not None and not sparse.shape[1]:
            dense, sparse = np.empty((row_count, 0)) if dense is None else dense, None
        if sparse is not None and dense is not None and not dense.shape[1]:
            dense = None
        self._dense, self._sparse = dense, sparse
        self.dense_column_count = 0 if dense is None else dense.shape[1]
        self.shape = (row_count, self.dense_column_count + (0 if sparse is None else sparse.shape[1]))
        self.sparse_entry_count = 0 if sparse is None else int(sparse.nnz)
        self.pass_cost = row_count * (self.dense_column_count + _ROW_COST)
        self.pass_cost += _SPARSE_ENTRY_COST * self.sparse_entry_count

        self.is_column_major = dense is not None and not dense.flags.c_contiguous
        self.dense_buffer: Any = None
        self.csr: Any = None
        if dense is not None:
            self.dense_buffer = make_readonly_view(dense.T if self.is_column_major else dense)
        if sparse is not None:
            arrays = map(np.ascontiguousarray, (sparse.data, sparse.indices, sparse.indptr))
            self.csr = tuple(
                make_readonly_view(part.view(part.dtype.str.replace("i", "u"))) for part in arrays
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.to_blocks()

    def to_blocks(self) -> tuple[Array | None, Any]:
        return self._dense, self._sparse

    def to_dense(self) -> Array:
        blocks = [self._dense, None if self._sparse is None else self._sparse.toarray()]
        return np.hstack([block for block in blocks if block is not None], dtype=np.float64)

    def append_rows(self, others: Sequence[Self]) -> Self:
        dense, sparse = zip(*(matrix.to_blocks() for matrix in (self, *others)))
        return type(self)(
            None if self._dense is None else np.concatenate(dense),
            None if self._sparse is None else sp.vstack(sparse, format="csr"),
        )

    def select_rows(self, selection: Any) -> Self:
        dense = self._dense
        if dense is not None:
            is_index_array = isinstance(selection, np.ndarray) and selection.dtype == np.intp
            dense = self._take_dense(selection, axis=0) if is_index_array else dense[selection]
        return type(self)(dense, None if self._sparse is None else self._sparse[selection])

    def select_columns(self, column_indices: Any) -> Self:
        indices = np.asarray(column_indices, np.intp)
        boundary = np.searchsorted(indices, self.dense_column_count)
        dense = sparse = None
        if self._dense is not None:
            dense = self._take_dense(indices[:boundary], axis=1)
        if self._sparse is not None:
            sparse = self._take_sparse_columns(indices[boundary:] - self.dense_column_count)
        return type(self)(dense, sparse)

    def gather_dense_rows(
        self, row_indices: Array, factors: Array, center: Array, dtype: Any = np.float64
    ) -> Array:
        if self._dense is None:
            return factors[:, None].astype(dtype)
        out = np.empty((len(row_indices), self.dense_column_count + 1), dtype)
        center = center[: self.dense_column_count]
        kernels.gather_dense_rows(self.dense_buffer, self.is_column_major, row_indices, factors, center, out)
        return out

    def _take_dense(self, indices: Array, axis: int) -> Array:
        """A parallel `take` from the dense block, which keeps its memory order."""
        buffer, axis = self.dense_buffer, axis ^ self.is_column_major
        length = buffer.shape[axis]
        if len(indices) and not -length <= indices.min() <= indices.max() < length:
            raise IndexError(f"An index is out of range for an axis of length {length}.")
        out = np.empty((len(buffer), len(indices)) if axis else (len(indices), buffer.shape[1]), buffer.dtype)

        def copy_range(start: int, stop: int) -> None:
            source, selected = (buffer[start:stop], indices) if axis else (buffer, indices[start:stop])
            source.take(selected, axis, out[start:stop], "wrap")  # The default mode would copy twice.

        run_ranges_parallel(copy_range, len(out), _COPY_COST * out.size)
        return out.T if self.is_column_major else out

    def _take_sparse_columns(self, indices: Array) -> sp.csr_array:
        """Several times faster than SciPy's column indexing, which would dominate a working-set fit."""
        sparse, csr, row_count, work = self._sparse, self.csr, self.shape[0], self.pass_cost
        column_map = np.full(sparse.shape[1], -1, sparse.indices.dtype)
        column_map[indices] = np.arange(len(indices))
        indptr = np.zeros(row_count + 1, sparse.indptr.dtype)
        run_ranges_parallel(
            lambda start, stop: kernels.count_selected_entries(csr, column_map, start, stop, indptr),
            row_count,
            work,
        )
        np.cumsum(indptr, out=indptr)
        out = np.empty(indptr[-1], sparse.dtype), np.empty(indptr[-1], column_map.dtype), indptr
        run_ranges_parallel(
            lambda start, stop: kernels.copy_selected_entries(csr, column_map, start, stop, out),
            row_count,
            work,
        )
        return sp.csr_array(out, shape=(row_count, len(indices)))
