"""Influence of rows and columns on a fit: leverage, Cook's distance and variance inflation."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from ogive.data import Partition, get_weights
from ogive.errors import InputError
from ogive.families import Ordinal
from ogive.inference.basis import Standardization
from ogive.inference.estimation import Estimate
from ogive.inference.likelihood import compute_residuals


def _compute_row_influence(
    partition: Partition, standardization: Standardization, coef: np.ndarray, covariance: np.ndarray
) -> list[np.ndarray]:
    family, y, weights = partition.family, partition.y, get_weights(partition)[:, None, None]
    predictor = partition.compute_linear_predictor(coef)
    residuals = compute_residuals(family, predictor, y)
    count = residuals.shape[1]
    predictor_covariance = np.empty((len(y), count, count))
    for k, m in combinations_with_replacement(range(count), 2):
        block = covariance[k::count, m::count]
        forms = standardization.compute_quadratic_forms(partition.X, (block + block.T) / 2)
        predictor_covariance[:, k, m] = predictor_covariance[:, m, k] = forms
    is_binary = family.predictor_count == 1
    information = (
        family.link.compute_information(predictor)[..., None]
        if is_binary
        else family.compute_hessian(predictor, y)
    )
    hat = weights * information[:, -count:, -count:] @ predictor_covariance
    complement = np.eye(count) - hat
    # A row that alone determines a coefficient cannot be deleted.
    is_singular = np.linalg.det(complement) < 1e-9
    complement[is_singular] = np.eye(count)
    deleted = np.linalg.solve(complement, weights * residuals[..., None])
    distance = (deleted.mT @ predictor_covariance @ deleted)[:, 0, 0] / len(covariance)
    return [np.array([np.trace(hat, axis1=1, axis2=2), np.where(is_singular, np.nan, distance)])]


def compute_influence(estimate: Estimate) -> np.ndarray:
    """Return the leverage and Cook's distance of each row of positive weight, with shape (2, rows).

    The distance is that of one Newton step after deleting the whole row, however many trials it holds.
    """
    basis, root = estimate.basis, estimate.bread_root
    if isinstance(basis.statistics.family, Ordinal):
        raise InputError("Leverage and Cook's distance are not available for family ordinal.")
    coef = estimate.likelihood.to_coefficients(estimate.optimum.coef)
    return np.hstack(
        basis.data.map_reduce(_compute_row_influence, basis.standardization, coef, root @ root.T)
    )


def compute_variance_inflation(
    estimate: Estimate, groups: Sequence[Sequence[int]]
) -> list[tuple[float, int]]:
    """Return each group's generalised variance inflation (Fox and Monette, 1992) and coefficient count.

    It is the factor by which the other columns enlarge the determinant of the group's model-based
    covariance. It is infinite for a group whose columns are all aliased.
    """
    basis, count = estimate.basis, estimate.basis.shape[1]
    terms = np.append(basis.order, [-1] * basis.intercept).astype(np.intp)
    covariance_root = np.kron(basis.coefficient_map[terms], np.eye(count)) @ estimate.bread_root
    inverse_map = basis.to_theta(np.eye(len(basis.transform))[:, terms])
    information_root = np.kron(inverse_map.T, np.eye(count)) @ np.linalg.inv(estimate.bread_root).T
    if basis.intercept:  # Projecting out the intercept centres the information.
        intercept_space = np.linalg.qr(information_root[-count:].T).Q
        information_root -= information_root @ intercept_space @ intercept_space.T

    def compute_factor(is_member: np.ndarray) -> float:
        diagonals = [
            np.linalg.qr(root[is_member].T).R.diagonal() for root in (covariance_root, information_root)
        ]
        return float(np.exp(2 * np.log(np.abs(diagonals)).sum())) if is_member.any() else np.inf

    masks = [np.repeat(np.isin(terms, group), count) for group in groups]
    return [(compute_factor(mask), int(mask.sum())) for mask in masks]
