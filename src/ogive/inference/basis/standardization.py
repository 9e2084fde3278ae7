"""Centring and scaling applied to coefficients and sums, so that the data is never copied."""

from typing import NamedTuple

import numpy as np

from ogive.linalg import DesignMatrix


class Standardization(NamedTuple):
    """The map from X to Z = [X - center, 1] / scale. Without an intercept, Z lacks the last column."""

    center: np.ndarray
    scale: np.ndarray

    def to_coefficients(self, theta: np.ndarray) -> np.ndarray:
        """Return the coefficients of [X, 1] that give the linear predictors Z @ theta."""
        coef = np.zeros((len(self.center) + 1, theta.shape[1]))
        coef[: len(theta)] = theta / self.scale[:, None]
        coef[-1] -= self.center @ coef[:-1]
        return coef

    def to_theta(self, coef: np.ndarray) -> np.ndarray:
        """Invert `to_coefficients`."""
        centered = np.vstack([coef[:-1], coef[-1] + self.center @ coef[:-1]])
        return centered[: len(self.scale)] * self.scale[:, None]

    def transform_sums(self, sums: np.ndarray) -> np.ndarray:
        """Return Z.T @ r, given `sums` = [X, 1].T @ r."""
        centered = np.vstack([sums[:-1] - self.center[:, None] * sums[-1], sums[-1]])
        return centered[: len(self.scale)] / self.scale[:, None]

    def compute_gram(self, X: DesignMatrix, weights: np.ndarray) -> np.ndarray:
        """Return Z.T @ diag(weights) @ Z."""
        size = len(self.scale)
        return X.compute_gram(weights, self.center)[:size, :size] / self.scale / self.scale[:, None]

    def compute_quadratic_forms(self, X: DesignMatrix, form: np.ndarray) -> np.ndarray:
        """Return z @ form @ z for each row z of Z. `form` must be symmetric."""
        size = len(self.scale)
        padded = np.zeros((X.shape[1] + 1,) * 2)
        padded[:size, :size] = form / self.scale / self.scale[:, None]
        return X.compute_quadratic_forms(padded, self.center)

    def to_dense(self, X: DesignMatrix) -> np.ndarray:
        """Return Z as a dense array."""
        Z = np.ones((X.shape[0], X.shape[1] + 1))
        Z[:, :-1] = X.to_dense() - self.center
        return Z[:, : len(self.scale)] / self.scale
