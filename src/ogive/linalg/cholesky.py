"""Cholesky factorisations of positive semi-definite matrices, invariant to the units of the columns."""

from functools import cached_property

import numpy as np
from scipy.linalg.blas import dtrsv, strsv
from scipy.linalg.lapack import dpotrf, dpotrs, dpstrf, spotrf, spotrs

from ogive.errors import InputError
from ogive.linalg.design_matrix import Array

# Relative increases of the diagonal, tried in turn when collinear columns leave a non-positive pivot.
_JITTERS = (1e-13, 1e-10, 1e-7, 1e-5, 1e-3, 1.0)
# An eigenvalue of the correlation matrix is unreliable below this multiple of the jitter.
_JITTER_SAFETY_FACTOR = 30
_FLOAT32_MIN_EIGENVALUE, _FLOAT32_MIN_PIVOT = 2e-6, 2e-5
_FLOAT32_MIN_DIAGONAL, _FLOAT32_MAX_DIAGONAL, _FLOAT64_MAX_DIAGONAL = 1e-25, 1e30, 1e300


class Cholesky:
    """The factorisation of `matrix + diag(ridge)`, with the least jitter that makes it positive definite.

    Only the lower triangle of `lower` is meaningful. A float32 matrix is factorised in float32, and raises
    FloatingPointError if that precision cannot resolve its smallest eigenvalue.
    """

    def __init__(self, matrix: Array, ridge: Array | float = 0.0) -> None:
        is_float32, diagonal = matrix.dtype == np.float32, matrix.diagonal() + np.float64(ridge)
        if not diagonal.sum() < np.inf:
            raise InputError("X contains values whose squares overflow; rescale those columns.")
        # A huge pivot gives an all-zero column a zero solution.
        diagonal[diagonal <= 0] = _FLOAT32_MAX_DIAGONAL if is_float32 else _FLOAT64_MAX_DIAGONAL
        if (
            is_float32
            and not _FLOAT32_MIN_DIAGONAL < diagonal.min() <= diagonal.max() <= _FLOAT32_MAX_DIAGONAL
        ):
            raise FloatingPointError("The diagonal is outside the range of float32.")
        factorize = spotrf if is_float32 else dpotrf
        for jitter in _JITTERS[:1] if is_float32 else (*_JITTERS, len(matrix)):
            jittered = matrix.copy()
            jittered.reshape(-1)[:: len(matrix) + 1] = diagonal * (1 + jitter)
            self.lower, status = factorize(jittered.T, True, clean=False, overwrite_a=True)
            if status == 0:
                break
        self._scale = np.sqrt(diagonal)
        self._min_eigenvalue = _FLOAT32_MIN_EIGENVALUE if is_float32 else _JITTER_SAFETY_FACTOR * jitter
        if is_float32 and (
            status != 0
            or (self.lower.diagonal() ** 2 < _FLOAT32_MIN_PIVOT * diagonal).any()
            or self.is_numerically_singular
        ):
            raise FloatingPointError("The matrix is numerically singular in float32.")

    @cached_property
    def is_numerically_singular(self) -> bool:
        """Whether the smallest eigenvalue is as small as the jitter or the rounding error.

        The pivots need not reveal that, but one step of inverse iteration does.
        """
        probe = np.cos(np.arange(len(self._scale)) ** 2)
        solution = self.solve(probe * self._scale) * self._scale
        return bool(self._min_eigenvalue * (solution @ solution) > solution @ probe)

    def solve(self, right_side: Array) -> Array:
        """Return the float64 solution for a vector, or for each column of a matrix."""
        if not right_side.size:
            return right_side
        if self.lower.dtype == np.float64:
            return self._substitute(right_side)
        scale = np.abs(right_side).max() or 1.0  # Keeps the values within the range of float32.
        return scale * self._substitute(right_side / scale).astype(np.float64)

    def compute_log_determinant(self) -> float:
        """Return the log-determinant, including the jitter and the huge pivot of any all-zero column."""
        return 2 * float(np.log(self.lower.diagonal(), dtype=np.float64).sum())

    def _substitute(self, right_side: Array) -> Array:
        potrs, trsv = (dpotrs, dtrsv) if self.lower.dtype == np.float64 else (spotrs, strsv)
        if right_side.ndim > 1:
            return potrs(self.lower, right_side, True)[0]
        # potrs would treat the vector as a matrix, at several times the cost.
        forward = trsv(self.lower, right_side, lower=True)
        return trsv(self.lower, forward, lower=True, trans=True, overwrite_x=True)


def factorize_pivoted(matrix: Array, tolerance: float = 1e-12) -> tuple[Array, Array]:
    """Return a rank-revealing factor, of shape (size, rank), and its pivots.

    `matrix` is about `factor @ factor.T`, and `factor[pivots]` is lower triangular. The factorisation stops
    when every remaining pivot is below `tolerance` times its diagonal entry.
    """
    scale = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    lower, order, rank, _ = dpstrf(matrix / scale / scale[:, None], tol=tolerance, lower=True)
    factor = np.empty((len(matrix), rank))
    factor[order - 1] = np.tril(lower[:, :rank])
    return factor * scale[:, None], order[:rank].astype(np.intp) - 1
