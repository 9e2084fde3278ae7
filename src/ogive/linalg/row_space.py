"""The row space of a wide matrix. By the representer theorem, it contains the optimum of any ridge fit."""

import numpy as np
from scipy.linalg import solve_triangular

from ogive.linalg.cholesky import factorize_pivoted
from ogive.linalg.design_matrix import Array, DesignMatrix


class RowSpace:
    """Orthonormal `coordinates` of the rows of X, with at most as many columns as rows.

    A fit to them with ridge strength s equals the fit to X with `s * ridge`, which must be positive in every
    column. Rows outside `row_indices` (None: all rows) get zero coordinates.
    """

    def __init__(
        self, X: DesignMatrix, ridge: Array, intercept: bool, row_indices: Array | None = None
    ) -> None:
        row_indices = np.arange(X.shape[0]) if row_indices is None else row_indices
        self._X, self.ridge = X, ridge
        with np.errstate(all="ignore"):  # The first pass over X reports NaN and infinity.
            gram, self._center = X.compute_row_gram(row_indices, ridge**-0.5, intercept)
            factor, pivots = factorize_pivoted(np.nan_to_num(gram), len(gram) * np.finfo(np.float64).eps)
        self._basis_rows, self._lower = row_indices[pivots], factor[pivots]
        self.coordinates = np.zeros((X.shape[0], len(pivots)))
        self.coordinates[row_indices] = factor

    def expand_coefficients(self, coef: Array) -> Array:
        """Convert coefficients for `coordinates` to coefficients for X, both with the intercept last."""
        dual_coef = np.zeros((self._X.shape[0], coef.shape[1]))
        if len(self._basis_rows):
            dual_coef[self._basis_rows] = solve_triangular(
                self._lower, coef[:-1], trans=1, lower=True, check_finite=False
            )
        expanded = self._X.rmatvec(dual_coef)
        expanded[:-1] = (expanded[:-1] - self._center[:, None] * expanded[-1]) / self.ridge[:, None]
        expanded[-1] = coef[-1] - self._center @ expanded[:-1]
        return expanded
