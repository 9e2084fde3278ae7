"""Solving, inverting, norms and the singular value decomposition."""

from typing import Any, NamedTuple

import numpy as np

from .autograd import Function
from .core.tensor import Tensor, wrap
from .ops.arguments import Dims, axes_of
from .ops.creation import eye
from .ops.products import inverse as inv
from .ops.products import solve

__all__ = ["inv", "norm", "solve", "svd", "svdvals", "vector_norm"]


def vector_norm(
    x: Tensor, ord: float = 2, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    """The norm of the elements along `dim`, taken as one vector."""
    return x.norm(ord, dim, keepdim, dtype=dtype)


def norm(A: Tensor, ord: Any = None, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """Any norm of a vector, or the Frobenius norm of a matrix."""
    if ord not in (None, "fro") and len(axes_of(dim, A.ndim)) > 1:
        raise NotImplementedError(f"ogive.deep does not support the matrix norm ord={ord!r}.")
    return A.norm(ord, dim, keepdim, dtype=dtype)


class SVDResult(NamedTuple):
    """The factors of A = U @ diag(S) @ Vh."""

    U: Tensor
    S: Tensor
    Vh: Tensor


def _differentiate_left_vectors(U: Tensor, S: Tensor, Vh: Tensor, d_U: Tensor) -> Tensor:
    """The gradient for A that comes through U. It is infinite where singular values coincide."""
    row, overlap = S[..., None, :], U.mT @ d_U
    # The identity avoids 0 / 0 on the diagonal, where the antisymmetric numerator vanishes.
    gaps = row**2 - row.mT**2 + eye(S.shape[-1], dtype=S.dtype)
    gradient = U @ ((overlap - overlap.mT) / gaps * row)
    if U.shape[-2] > U.shape[-1]:
        gradient = gradient + (d_U - U @ overlap) / row
    return gradient @ Vh


class _SVD(Function):
    @staticmethod
    def forward(ctx: Any, A: Tensor, full_matrices: bool) -> tuple[Tensor, ...]:
        factors = tuple(map(wrap, np.linalg.svd(A._array, full_matrices)))
        ctx.save_for_backward(*factors)
        ctx.set_materialize_grads(False)
        return factors

    @staticmethod
    def backward(ctx: Any, d_U: Tensor | None, d_S: Tensor | None, d_Vh: Tensor | None) -> Any:
        U, S, Vh = ctx.saved_tensors
        rank = S.shape[-1]  # Further singular vectors are an arbitrary basis, and pass no gradient.
        U, Vh = U[..., :rank], Vh[..., :rank, :]
        gradient: Any = 0 if d_S is None else (U * d_S[..., None, :]) @ Vh
        if d_U is not None:
            gradient = gradient + _differentiate_left_vectors(U, S, Vh, d_U[..., :rank])
        if d_Vh is not None:
            gradient = gradient + _differentiate_left_vectors(Vh.mT, S, U.mT, d_Vh[..., :rank, :].mT).mT
        return gradient, None


def svd(A: Tensor, full_matrices: bool = True) -> SVDResult:
    """The singular value decomposition of a matrix, or of each in a batch. Signs are arbitrary."""
    if A.ndim < 2 or A._array.dtype not in (np.float32, np.float64) or not A.isfinite().all():
        raise RuntimeError(f"svd needs finite float32 or float64 matrices, not {A.dtype} of {list(A.shape)}.")
    return SVDResult(*_SVD.apply(A, full_matrices))


def svdvals(A: Tensor) -> Tensor:
    """The singular values, in descending order."""
    return svd(A, full_matrices=False).S
