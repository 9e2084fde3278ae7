"""A symmetric matrix with a dense block and a tridiagonal one, solved in time linear in the latter."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from scipy.linalg.lapack import dpttrf, dpttrs

from ogive.linalg.cholesky import Cholesky
from ogive.linalg.design_matrix import Array

_JITTER = 1e-15  # Relative to the diagonal. It keeps a semi-definite matrix factorisable.
_MIN_PIVOT = 1e-150


@dataclass(frozen=True, eq=False)
class BorderedTridiagonal:
    """The matrix [[dense, border.T], [border, T]], where T has the given `diagonal` and `off_diagonal`."""

    dense: Array
    border: Array
    diagonal: Array
    off_diagonal: Array

    def __add__(self, other: BorderedTridiagonal) -> BorderedTridiagonal:
        return BorderedTridiagonal(*map(np.add, vars(self).values(), vars(other).values()))

    def __matmul__(self, columns: Array) -> Array:
        head, tail = np.split(columns, [len(self.dense)])
        product = self.border @ head + self.diagonal[:, None] * tail
        product[1:] += self.off_diagonal[:, None] * tail[:-1]
        product[:-1] += self.off_diagonal[:, None] * tail[1:]
        return np.vstack([self.dense @ head + self.border.T @ tail, product])


class BorderedFactor:
    """The factorisation of a positive definite `BorderedTridiagonal`, by the Schur complement of T."""

    def __init__(self, matrix: BorderedTridiagonal, ridge: Array | float = 0.0) -> None:
        """`ridge` is added to the diagonal of the dense block."""
        self._diagonal = matrix.diagonal * (1 + _JITTER) + _MIN_PIVOT
        self._off_diagonal = matrix.off_diagonal
        self.pivots, self._multipliers = _factorize_tridiagonal(self._diagonal, matrix.off_diagonal)
        self.coupling = self.solve_tridiagonal(matrix.border)
        """inv(T) @ border."""
        self.schur_complement = matrix.dense - matrix.border.T @ self.coupling
        self._dense_factor = Cholesky(self.schur_complement, ridge) if len(matrix.dense) else None

    def solve_tridiagonal(self, right_side: Array) -> Array:
        """Return inv(T) @ right_side."""
        return dpttrs(self.pivots, self._multipliers, right_side)[0] if right_side.size else right_side

    def solve(self, right_side: Array) -> Array:
        """Return the solution for a vector, or for each column of a matrix."""
        head, tail = np.split(right_side, [len(self.schur_complement)])
        if self._dense_factor is not None:
            head = self._dense_factor.solve(head - self.coupling.T @ tail)
        return np.concatenate([head, self.solve_tridiagonal(tail) - self.coupling @ head])

    def compute_tridiagonal_inverse_diagonal(self) -> Array:
        """Return the diagonal of inv(T), from the pivots of elimination in both directions."""
        reverse_pivots = _factorize_tridiagonal(self._diagonal[::-1], self._off_diagonal[::-1])[0]
        return 1 / (self.pivots + reverse_pivots[::-1] - self._diagonal)

    def compute_tridiagonal_sandwich_diagonal(self, middle: BorderedTridiagonal) -> Array:
        """Return the diagonal of inv(T) @ M @ inv(T), where M is the tridiagonal block of `middle`.

        That product is minus the derivative of inv(T + h M) at h = 0.
        """
        forward, reverse = (
            _differentiate_pivots(
                *(
                    values[::step]
                    for values in (self._diagonal, self._off_diagonal, middle.diagonal, middle.off_diagonal)
                )
            )[::step]
            for step in (1, -1)
        )
        return (forward + reverse - middle.diagonal) * self.compute_tridiagonal_inverse_diagonal() ** 2


def _differentiate_pivots(
    diagonal: Array, off_diagonal: Array, diagonal_step: Array, off_diagonal_step: Array
) -> Array:
    """Return the derivative of each pivot along a step in the matrix."""
    multipliers = _factorize_tridiagonal(diagonal, off_diagonal)[1][: len(off_diagonal)]
    terms = zip((multipliers**2).tolist(), (diagonal_step[1:] - 2 * multipliers * off_diagonal_step).tolist())
    return np.array(
        list(accumulate(terms, lambda last, term: term[0] * last + term[1], initial=diagonal_step[0]))
    )


def _factorize_tridiagonal(diagonal: Array, off_diagonal: Array) -> tuple[Array, Array]:
    # The LAPACK wrapper requires one off-diagonal entry even for order 1.
    pivots, multipliers, _ = dpttrf(diagonal, off_diagonal if len(off_diagonal) else np.zeros(1))
    return np.maximum(pivots, _MIN_PIVOT), multipliers
