"""A Hessian approximation for many coefficients, which is held and applied on the device."""

from functools import cached_property

from ogive.backends.array_api import DeviceArray, DeviceLoss, copy_to_host
from ogive.linalg import Array
from ogive.optimize.hessian.base import ColumnMoments, HessianFactor

MATRIX_COPY_COUNT = 6
"""The float64 matrices of one order that building and factorising one holds at once."""
JITTERS = {True: 1e-7, False: 1e-12}
"""The ridge term added to each column relative to its curvature, by whether the precision is reduced."""


def fits_in_workspace(loss: DeviceLoss, order: int) -> bool:
    """Return whether a matrix of this order can be built within half the device's workspace."""
    return 2 * MATRIX_COPY_COUNT * 8 * order**2 <= loss.X.workspace_bytes


class KroneckerHessian:
    """Each class's total curvature times one within-class covariance, about each class's own centre.

    For one predictor this is the exact Hessian. Where the covariance is too large for the workspace, or
    `is_diagonal` is set, it is the exact diagonal.
    """

    def __init__(
        self, loss: DeviceLoss, coef: DeviceArray, center: Array, intercept: bool, is_diagonal: bool
    ):
        self._device, self._jitter = loss.X.device, JITTERS[loss.is_reduced]
        xp, shift = loss.X.xp, self._device.upload(center[:-1])
        is_diagonal = is_diagonal or not fits_in_workspace(loss, loss.X.shape[1])
        totals, sums, second_moments = loss.compute_class_moments(coef, shift[:, 0], not is_diagonal)
        self._totals = totals + 1e-12 * xp.mean(totals) + 1e-300
        means = sums / self._totals * float(intercept)
        self._centers, self._covariance = shift + means, None
        if is_diagonal:
            self._diagonal = xp.maximum(second_moments - sums * means, self._jitter * second_moments)
        else:
            self._covariance = (second_moments - means @ sums.T) / xp.sum(self._totals)
            floor = self._jitter * xp.linalg.diagonal(second_moments) / xp.sum(self._totals)
            self._diagonal = xp.maximum(xp.linalg.diagonal(self._covariance), floor)[:, None] * self._totals

    @cached_property
    def moments(self) -> ColumnMoments:
        """See `HessianApproximation`. They are on the host."""
        xp, totals = self._device.xp, self._totals[None, :]
        center, diagonal = xp.concat([self._centers, 0 * totals]), xp.concat([self._diagonal, totals])
        return ColumnMoments(copy_to_host(center), copy_to_host(diagonal))

    def factorize(self, ridge: Array, intercept: bool) -> HessianFactor:
        """See `HessianApproximation`. The factor takes and returns arrays on the device."""
        xp, totals, centers, basis = self._device.xp, self._totals, self._centers, None
        strength = self._device.upload(ridge[:-1]) + self._jitter * xp.mean(self._diagonal, axis=1)[:, None]
        strength = xp.where(strength > 0, strength, 1.0)  # An all-zero column has no gradient either.
        scale = 1 / xp.sqrt(strength)
        if self._covariance is None:
            curvature = self._diagonal / strength + 1
        else:  # With the ridge term scaled to the identity, one eigenbasis serves every class.
            eigenvalues, eigenvectors = xp.linalg.eigh(self._covariance * scale * scale.T)
            basis, curvature = scale * eigenvectors, xp.abs(eigenvalues)[:, None] * totals + 1

        def solve(gradient: DeviceArray) -> DeviceArray:
            centered = gradient[:-1, :] - centers * gradient[-1, :]
            slopes = (
                centered / (curvature * strength)
                if basis is None
                else basis @ (basis.T @ centered / curvature)
            )
            intercepts = (gradient[-1, :] / totals - xp.sum(centers * slopes, axis=0)) * float(intercept)
            return xp.concat([slopes, intercepts[None, :]])

        return HessianFactor(
            solve, lambda: float(xp.sum(xp.log(curvature * strength)) + intercept * xp.sum(xp.log(totals)))
        )
