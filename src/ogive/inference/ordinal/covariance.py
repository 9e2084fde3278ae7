"""The covariance of the slopes and thresholds, without a dense matrix over thousands of thresholds."""

from typing import NamedTuple

import numpy as np

from ogive.inference.basis import ModelBasis
from ogive.inference.covariance import Covariance, OuterProductSum, compute_meat, compute_symmetric_root
from ogive.inference.options import InferenceOptions
from ogive.inference.ordinal.likelihood import ProfiledLikelihood
from ogive.linalg import BorderedFactor, BorderedTridiagonal

MAX_JOINT_THRESHOLDS = 500
"""With more thresholds, their variances are computed but not their covariances."""


class OrdinalCovariance(NamedTuple):
    """The uncertainty of theta, and that of the thresholds for the caller's columns."""

    slopes: Covariance
    threshold_variances: np.ndarray
    threshold_root: np.ndarray | None
    """The rows that extend `slopes.root` to the joint covariance."""


def compute_ordinal_covariance(
    likelihood: ProfiledLikelihood, basis: ModelBasis, options: InferenceOptions, observation_count: float
) -> OrdinalCovariance:
    """Return the covariance at the maximum of `likelihood`, from the observed information."""
    joint, scale = likelihood.joint_optimum, basis.standardization.scale[:-1]
    factor, slope_count, threshold_count = joint.factor, len(scale), len(joint.coef) - len(scale)
    is_joint = threshold_count <= MAX_JOINT_THRESHOLDS
    # A threshold for the caller's columns is the centred one plus `shift` @ slopes.
    shift = -basis.coefficient_map[-1, :-1] * scale
    meat = None
    if options.robust:
        sums = basis.statistics.class_weight_sums
        meat = compute_meat(likelihood, joint.coef, options, sums, observation_count)

    def multiply_covariance(columns: np.ndarray) -> np.ndarray:
        solved = factor.solve(columns)
        return solved if meat is None else meat.correction * factor.solve(meat.matrix @ solved)

    size = len(joint.coef) if is_joint else slope_count
    root = _factorize_covariance(multiply_covariance(np.eye(len(joint.coef), size))[:size])
    threshold_root = root[slope_count:] + shift @ root[:slope_count] if is_joint else None
    if threshold_root is not None:
        variances = np.vecdot(threshold_root, threshold_root)
    elif meat is None:
        variances = factor.compute_tridiagonal_inverse_diagonal()
        variances += np.square((shift - factor.coupling) @ root).sum(axis=1)
    else:
        variances = meat.correction * _compute_sandwich_variances(factor, meat.matrix, shift)
    # The last row is that of the intercept, which is fixed.
    theta_root = np.pad(root[:slope_count] * scale[:, None], [(0, 1), (0, int(not size))])
    slopes = Covariance(theta_root, meat and meat.cluster_count, meat and meat.design_df)
    return OrdinalCovariance(slopes, variances, threshold_root)


def _compute_sandwich_variances(
    factor: BorderedFactor, meat: BorderedTridiagonal | OuterProductSum, shift: np.ndarray
) -> np.ndarray:
    """Return the variance of each threshold plus `shift` @ slopes, in time linear in their number.

    Its error is `loadings` times the slopes' efficient score, plus its error at the true slopes.
    """
    efficient = np.vstack([np.eye(len(shift)), -factor.coupling])
    loadings = (shift - factor.coupling) @ factor.solve(np.eye(*efficient.shape))[: len(shift)]
    product = meat @ efficient
    if isinstance(meat, OuterProductSum):
        own_variances = np.square(factor.solve_tridiagonal(meat.rows.T[len(shift) :])).sum(axis=1)
    else:
        own_variances = factor.compute_tridiagonal_sandwich_diagonal(meat)
    covariances = factor.solve_tridiagonal(product[len(shift) :])
    return own_variances + np.vecdot(loadings, loadings @ (efficient.T @ product) + 2 * covariances)


def _factorize_covariance(covariance: np.ndarray) -> np.ndarray:
    """Return a root that is accurate whatever the units of the parameters."""
    sds = np.sqrt(covariance.diagonal().clip(np.finfo(float).tiny))
    return sds[:, None] * compute_symmetric_root(covariance / sds / sds[:, None])
