"""Dual coordinate ascent with adaptive sampling (AdaSDCA: Csiba et al., 2015), for a ridge penalty.

It serves the softmax loss on sparse rows, and the logit loss on dense rows.

The dual variables are the rows' residuals, and coef = -(X - center).T @ residuals / ridge. The intercept has
no penalty, so it has a proximal term toward its value after the previous epoch.
"""

import numpy as np

from ogive.backends.cpu.kernels.stochastic import adaptive_dual_ascent as kernels
from ogive.backends.cpu.matrix import CpuMatrix
from ogive.backends.cpu.multinomial.alignment import allocate_vectors
from ogive.backends.cpu.storage import make_readonly_view
from ogive.linalg import Array, DesignMatrix

_INTERCEPT_STIFFNESS = 100
"""The intercept's step size times the row count, relative to what opposes a change in a row's residuals."""
_MAX_WORK_PER_CALL = 500_000_000  # Ctrl-C is handled only between calls.
_PROPORTIONALITY_RTOL = 1e-13
_IMPORTANCE_DECAY = 0.5
"""The weight of earlier epochs in a row's importance, as the gain of one update is noisy."""


class AdaptiveDualAscent:
    """The dual variables and the coefficients that they imply."""

    def __init__(
        self, X: DesignMatrix, y: Array, weights: Array, start: Array, intercept: bool, ridge: Array
    ) -> None:
        """`start` is the null model, and `ridge` has one positive value for each column of X."""
        assert isinstance(X, CpuMatrix)
        self._X, self._class_count, self._step_sizes = X, start.shape[1], 1 / ridge
        self._rows = np.flatnonzero(weights)
        center = X.rmatvec(weights[:, None] * (intercept / weights.sum()))[:, 0]
        center[-1] = 0
        self._scaled_center = center[:-1] * self._step_sizes
        center_dots = X.matvec(np.append(self._scaled_center, 0)[:, None])[:, 0]
        center_norm = float(center[:-1] @ self._scaled_center)
        norms = X.compute_squared_row_norms(center, np.sqrt(self._step_sizes))
        if X.csr:  # Only dense columns have been centered.
            norms += center_norm - 2 * center_dots
        stiffness = norms[self._rows].mean() + self._class_count / weights[self._rows].mean()
        self._intercept_step = intercept * _INTERCEPT_STIFFNESS * stiffness / len(self._rows)
        self._center_norm = center_norm + self._intercept_step

        self._state = np.zeros((len(y), kernels.FIELD_COUNT))
        self._state[:, kernels.Y], self._state[:, kernels.WEIGHT] = y, weights
        self._state[:, kernels.CENTER_DOT] = center_dots
        self._state[:, kernels.SQUARED_NORM] = np.maximum(norms, 0) + self._intercept_step
        self._importance = np.zeros(len(self._rows))
        self._max_visit_counts = (weights * self._state[:, kernels.SQUARED_NORM])[self._rows]
        self._residuals = np.zeros((len(y), self._class_count))
        self._dense = None if X.csr else make_readonly_view(np.ascontiguousarray(X.to_blocks()[0]))
        length = X.shape[1] + 2
        self._coef = (
            allocate_vectors(length, self._class_count)
            if X.csr
            else allocate_vectors(1, length)[:, :length].T
        )
        self._coef[-1, : self._class_count] = start[-1]
        self._scratch = allocate_vectors(kernels.SCRATCH_ROW_COUNT, self._class_count)
        self._random = np.random.default_rng(0)

    def continue_from(self, other: AdaptiveDualAscent) -> None:
        """Take over the state of a fit to the same rows, if its ridge is a larger multiple of this one.

        Scaling the residuals by the ratio of the ridges keeps both the coefficients and dual feasibility.
        """
        ratios = other._step_sizes / self._step_sizes
        if ratios[0] <= 1 and np.ptp(ratios) <= _PROPORTIONALITY_RTOL * ratios[0]:
            self._coef, self._residuals = other._coef, ratios[0] * other._residuals
            self._coef[-2] *= ratios[0]

    def run_epoch(self) -> tuple[float, float]:
        """Update each row, then rows in proportion to their gains. Return the approximate objective and gain.

        A duplicated row with two classes needs about weight * squared norm updates, far more than the rest.
        """
        self._coef[-1] -= self._intercept_step * self._coef[-2]
        self._update_rows(rows := self._rows)
        gains = self._state[rows, kernels.GAIN]
        if 0 < (gain := float(gains.sum())) < np.inf:
            self._importance += (1 - _IMPORTANCE_DECAY) * (gains / gain - self._importance)
            visit_counts = np.minimum(self._importance * len(rows), self._max_visit_counts)
            self._update_rows(rows.repeat(visit_counts.astype(np.intp)))
        return float(self._state[:, kernels.VALUE].sum()), gain

    def estimate_support_size(self) -> float:
        """Count the rows whose curvature outweighs the ridge, each by its leverage if it were alone."""
        residuals = np.abs(self._residuals[self._rows]).max(axis=1)
        ratios = self._max_visit_counts * residuals * (1 - residuals)
        return float((ratios / (1 + ratios)).sum())

    def get_coefficients(self) -> Array:
        """Return the coefficients for the uncentered columns, with the intercept last."""
        coef = self._coef[:, : self._class_count]
        result = np.outer(np.append(self._scaled_center, 0), coef[-2])
        result[:-1] += coef[:-2]
        result[-1] = coef[-1]
        return result

    def _update_rows(self, rows: Array) -> None:
        work = self._X.pass_cost * self._class_count
        for block in np.array_split(self._random.permutation(rows), 1 + work // _MAX_WORK_PER_CALL):
            residuals, coef, steps = self._residuals, self._coef, (self._step_sizes, self._center_norm)
            if self._dense is None:
                kernels.update_sparse_rows(
                    self._X.csr, block, self._state, residuals, *steps, coef, self._scratch
                )
            else:
                kernels.update_dense_rows(
                    self._dense, block, self._state, residuals.ravel(), *steps, coef.ravel()
                )
