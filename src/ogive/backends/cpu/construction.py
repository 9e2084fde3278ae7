"""Constructors of a design matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from ogive.backends.cpu.matrix import CpuMatrix
from ogive.errors import InputError
from ogive.linalg import Array, DesignMatrix


def as_design_matrix(X: Any) -> DesignMatrix:
    """Wrap a two-dimensional array or a SciPy sparse matrix. Contiguous or CSR floats are not copied."""
    if isinstance(X, CpuMatrix):
        return X
    return CpuMatrix(None, X) if sp.issparse(X) else CpuMatrix(np.asarray(X))


def as_single_precision(X: DesignMatrix) -> DesignMatrix:
    """Return a view of X whose gradients over many classes come from float32 products."""
    view = CpuMatrix(*X.to_blocks())
    view.blas_dtype = np.float32
    return view


def build_design_matrix(
    dense: Array | None = None,
    sparse: Any = None,
    codes: Array | None = None,
    level_counts: Sequence[int] = (),
) -> DesignMatrix:
    """Join dense columns, sparse columns, and `level_counts[k]` one-hot columns for column k of `codes`.

    A code of -1 is the reference level, which has no column.
    """
    if codes is not None and len(level_counts):
        if codes.size and (codes.max(axis=0) >= level_counts).any():
            raise InputError("Each category code must be less than its column's level count.")
        one_hot = _encode_one_hot(codes, level_counts)
        sparse = one_hot if sparse is None else sp.hstack([sparse.tocsr(), one_hot], format="csr")
    elif codes is not None and dense is None and sparse is None:
        dense = np.empty((len(codes), 0))
    return CpuMatrix(dense, sparse)


def _encode_one_hot(codes: Array, level_counts: Sequence[int]) -> sp.csr_array:
    has_entry = codes >= 0
    index_type = np.int32 if codes.size < 2**31 else np.int64
    indices = (codes + np.cumsum([0, *level_counts[:-1]], dtype=index_type))[has_entry]
    indptr = np.zeros(len(codes) + 1, index_type)
    np.cumsum(sum(has_entry.T.view(np.uint8), indptr[1:]), out=indptr[1:])
    return sp.csr_array((np.ones(len(indices)), indices, indptr), shape=(len(codes), sum(level_counts)))
