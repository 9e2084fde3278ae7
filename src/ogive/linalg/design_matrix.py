"""The `DesignMatrix` protocol: every operation on X that a backend must implement."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from ogive.families import Family

Array = np.ndarray[Any, Any]


class LossGradient(NamedTuple):
    """The result of one pass over the rows."""

    loss: float
    gradient: Array
    curvature_factors: Array
    """Unweighted, of shape (predictors, rows). See `Family.compute_curvature_factors`."""


class DesignMatrix(Protocol):
    """A read-only matrix X: dense columns, followed by sparse columns.

    Products include an implicit column of ones, so the intercept is the last row of `coef` and of a
    gradient, and the last row and column of a Gram matrix. Centering is algebraic and never copies X.
    """

    shape: tuple[int, int]
    dense_column_count: int
    sparse_entry_count: int
    pass_cost: int
    """The approximate number of multiply-adds in a product with one vector."""

    # Products

    def matvec(self, coef: Array, offset: Array | None = None) -> Array:
        """Return [X, 1] @ coef + offset, of shape (rows, predictors)."""

    def rmatvec(self, residuals: Array) -> Array:
        """Return [X, 1].T @ residuals, of shape (columns + 1, predictors)."""

    def compute_loss_gradient(
        self, family: Family, coef: Array, y: Array, weights: Array | None, offset: Array | None
    ) -> LossGradient:
        """Return the weighted loss and its gradient. NaN or infinity in X propagates to the gradient."""

    # Second-order sums

    def compute_moments(self, weights: Array, count_entries: bool = False) -> tuple[Array, Array]:
        """Return X.T @ weights and (X**2).T @ weights, for `weights` of shape (rows,) or (rows, classes).

        With `count_entries`, the first sum treats each stored entry of a sparse column as 1.
        """

    def compute_gram(self, weights: Array, center: Array | None = None) -> Array:
        """Return [X - center, 1].T @ diag(weights) @ [X - center, 1]. Weights may be negative."""

    def compute_sample_gram(
        self, row_indices: Array, root_weights: Array, center: Array, dtype: Any = np.float64
    ) -> Array:
        """Return `compute_gram` over `row_indices` with weights `root_weights**2`, in at least `dtype`."""

    def compute_block_gram(
        self, row_indices: Array, root_weights: Array, center: Array, retained: Array | None = None
    ) -> tuple[Array, Array, Array]:
        """Return the blocks of a Gram matrix that a Schur complement needs. Only dense columns are centered.

        The retained columns are the sparse ones in `retained` (indices among the sparse columns; None for
        all), then the dense ones, then the intercept. The blocks are their Gram matrix, the other columns'
        products with them, and the other columns' sums of squares.
        """

    def compute_row_gram(self, row_indices: Array, scale: Array, intercept: bool) -> tuple[Array, Array]:
        """Return Z @ Z.T and `center`, for Z = (X[row_indices] - center) * scale.

        With an `intercept`, `center` is the mean of each dense column over those rows. Otherwise it is zero.
        """

    def compute_quadratic_forms(self, form: Array, center: Array | None = None) -> Array:
        """Return z @ form @ z for each row z of [X - center, 1]. Only dense columns are centered."""

    def compute_squared_row_norms(self, center: Array, scale: Array) -> Array:
        """Return the squared norm of each row of (X - center) * scale. Only dense columns are centered."""

    # Selection and export

    def select_rows(self, selection: Any) -> Self:
        """Return the rows selected by indices, a boolean mask or a slice."""

    def select_columns(self, column_indices: Any) -> Self:
        """Return a copy of the columns at `column_indices`, which must be increasing."""

    def append_rows(self, others: Sequence[Self]) -> Self:
        """Return these rows followed by those of `others`, which have the same columns."""

    def gather_dense_rows(
        self, row_indices: Array, factors: Array, center: Array, dtype: Any = np.float64
    ) -> Array:
        """Return factors[:, None] * [X[row_indices] - center, 1], for the dense columns only."""

    def to_dense(self) -> Array:
        """Return a float64 NumPy copy of X."""

    def to_blocks(self) -> tuple[Array | None, Any]:
        """Return the dense columns as a NumPy array and the sparse ones as SciPy CSR; None where absent."""
