"""The interface between a model and inference, and its implementation for independent rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp

from ogive.backends import compute_expected_information, multiply_sparse_left
from ogive.data import Dataset, Partition, get_weights
from ogive.families import Binomial, Family, Logit
from ogive.inference.basis import Standardization
from ogive.linalg import Cholesky
from ogive.optimize import Iterate, compute_hessian, compute_loss_gradient
from ogive.optimize.loss import get_curvature_factors

MIN_PROBABILITY = 1e-100
"""A class less probable than this contributes no curvature to its row."""


@dataclass(frozen=True, eq=False)
class Evaluation(Iterate):
    """The negative (penalised) log-likelihood at the parameter vector theta = `coef`."""

    hessian: np.ndarray
    """The Hessian of `value`, or a positive definite approximation of it."""
    information: np.ndarray
    """The Fisher information."""
    log_likelihood: float
    """Without any penalty."""

    @cached_property
    def hessian_factor(self) -> Cholesky:
        """The factorisation of `hessian`."""
        return Cholesky(self.hessian)


@dataclass
class ClusterScores:
    """The summed score of each cluster. A cluster may span partitions, so addition merges equal ids."""

    ids: np.ndarray
    scores: np.ndarray

    def __add__(self, other: ClusterScores) -> ClusterScores:
        ids = np.union1d(self.ids, other.ids)
        scores = np.zeros((len(ids), self.scores.shape[1]))
        for part in self, other:
            scores[np.searchsorted(ids, part.ids)] += part.scores
        return ClusterScores(ids, scores)


class Scores(Protocol):
    """What a sandwich covariance needs from a model."""

    @property
    def data(self) -> Dataset:
        """The rows. Only a survey design reads them."""

    def sum_score_products(self, theta: np.ndarray, class_factors: np.ndarray | None) -> Any:
        """Return the sum over observations of the outer product of the weighted score, as a matrix.

        `class_factors` is the weight of one observation of each class, so that a row stands for as many
        observations as its weight holds. With None, each row is one observation.
        """

    def sum_cluster_scores(self, theta: np.ndarray) -> ClusterScores:
        """Return the summed weighted score for each value of the tag "cluster"."""


class Likelihood(Scores, Protocol):
    """All that covariances, profiles, tests and the proof of existence need from a model."""

    def evaluate_at(self, coef: np.ndarray) -> Evaluation:
        """Evaluate the objective at the parameter vector `coef`."""

    def factorize_hessian(self, iterate: Evaluation) -> Callable[[np.ndarray], np.ndarray]:
        """Return the function that multiplies by the inverse Hessian."""

    def compute_max_predictor_change(self, iterate: Evaluation, displacement: np.ndarray) -> float:
        """Return the largest first-order change in a log-probability over the step `displacement`."""


@dataclass(frozen=True, eq=False)
class RowLikelihood:
    """The `Likelihood` of independent rows of any family. Theta holds contrasts with the first class."""

    data: Dataset
    standardization: Standardization
    family: Family

    def to_coefficients(self, theta: np.ndarray) -> np.ndarray:
        """Return the family's coefficients for the columns of `data`."""
        matrix = theta.reshape(len(self.standardization.scale), -1)
        return self.family.from_contrasts(self.standardization.to_coefficients(matrix))

    def to_theta(self, coef: np.ndarray) -> np.ndarray:
        """Invert `to_coefficients`."""
        return self.standardization.to_theta(self.family.to_contrasts(coef)).ravel()

    def evaluate_at(self, coef: np.ndarray) -> Evaluation:
        """See `Likelihood`."""
        theta, coef = coef, self.to_coefficients(coef)
        center, scale = self.standardization
        free = slice(int(self.family.is_shift_invariant), None)
        loss, gradient = compute_loss_gradient(self.data, coef)
        gradient = self.standardization.transform_sums(gradient)[:, free]
        is_canonical = self.family.link == Logit()
        if is_canonical:
            sums = compute_hessian(self.data, coef, center)
        else:
            sums = self.data.map_reduce(_sum_expected_information, coef, center)
        block = sums.reshape(coef.shape * 2)[: len(scale), free, : len(scale), free]
        scales = scale.repeat(gradient.shape[1])
        information = block.reshape(theta.size, theta.size) / scales / scales[:, None]
        # A distinct array marks the Hessian as approximate, which turns Fisher scoring into L-BFGS.
        hessian = information if is_canonical else information.copy()
        return Evaluation(theta, loss, gradient.ravel(), hessian, information, -loss)

    def factorize_hessian(self, iterate: Evaluation) -> Callable[[np.ndarray], np.ndarray]:
        """See `Likelihood`."""
        return iterate.hessian_factor.solve

    def compute_max_predictor_change(self, iterate: Evaluation, displacement: np.ndarray) -> float:
        """See `Likelihood`."""
        coef, step = self.to_coefficients(iterate.coef), self.to_coefficients(displacement)
        return max(self.data.map_reduce(_compute_max_change, coef, step))

    def sum_score_products(self, theta: np.ndarray, class_factors: np.ndarray | None) -> Any:
        """See `Scores`."""
        coef = self.to_coefficients(theta)
        return self.data.map_reduce(_sum_score_products, self.standardization, coef, class_factors)

    def sum_cluster_scores(self, theta: np.ndarray) -> ClusterScores:
        """See `Scores`."""
        return self.data.map_reduce(_sum_cluster_scores, self.standardization, self.to_coefficients(theta))


def compute_residuals(family: Family, predictor: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the derivative of each row's unweighted log-likelihood by each identified linear predictor."""
    return -family.compute_gradient(predictor, y)[:, int(family.is_shift_invariant) :]


def _sum_expected_information(partition: Partition, coef: np.ndarray, center: np.ndarray) -> np.ndarray:
    link, predictor = partition.family.link, partition.compute_linear_predictor(coef)[:, 0]
    information = compute_expected_information(link, predictor)
    return partition.X.compute_gram(information * get_weights(partition), center)


def _compute_max_change(partition: Partition, coef: np.ndarray, step: np.ndarray) -> list[float]:
    change = partition.X.matvec(step)
    if change.shape[1] == 1:
        (curvature,) = get_curvature_factors(partition, coef)
        change = np.abs(change[:, 0]) * partition.family.link.bound_curvature_decay(curvature)
        change = change[curvature > MIN_PROBABILITY]
    else:
        probabilities = partition.compute_probabilities(coef)
        change = np.abs(change - np.vecdot(probabilities, change)[:, None])[probabilities > MIN_PROBABILITY]
    return [float(change.max(initial=0))]


def _sum_score_products(
    partition: Partition, standardization: Standardization, coef: np.ndarray, class_factors: np.ndarray | None
) -> np.ndarray:
    y, weights, predictor = partition.y, get_weights(partition), partition.compute_linear_predictor(coef)
    if class_factors is None:
        outcomes = [(y, weights)]
    elif isinstance(partition.family, Binomial):  # A proportion stands for observations of both classes.
        outcomes = [(np.zeros_like(y), class_factors[0] * (1 - y)), (np.ones_like(y), class_factors[1] * y)]
    else:
        outcomes = [(y, class_factors[y.astype(np.intp)])]
    terms = [(compute_residuals(partition.family, predictor, y), weights * factor) for y, factor in outcomes]
    size, predictor_count = len(standardization.scale), terms[0][0].shape[1]
    products = np.empty((size, predictor_count) * 2)
    for k, m in combinations_with_replacement(range(predictor_count), 2):
        row_weights = np.sum([weight * residuals[:, k] * residuals[:, m] for residuals, weight in terms], 0)
        products[:, k, :, m] = products[:, m, :, k] = standardization.compute_gram(partition.X, row_weights)
    return products.reshape(size * predictor_count, -1)


def _sum_cluster_scores(
    partition: Partition, standardization: Standardization, coef: np.ndarray
) -> ClusterScores:
    residuals = compute_residuals(partition.family, partition.compute_linear_predictor(coef), partition.y)
    return sum_residuals_by_cluster(partition, standardization, residuals * get_weights(partition)[:, None])


def sum_residuals_by_cluster(
    partition: Partition, standardization: Standardization, residuals: np.ndarray
) -> ClusterScores:
    """Return each cluster's sum of Z.T @ `residuals`, flattened. The residuals are already weighted."""
    ids, cluster_index = np.unique(partition.tags["cluster"], return_inverse=True)
    row_count, size = len(cluster_index), len(standardization.scale)
    scores = np.empty((len(ids), size, residuals.shape[1]))
    for k, values in enumerate(residuals.T):
        summation = sp.csc_array((values, cluster_index, np.arange(row_count + 1)), (len(ids), row_count))
        sums = np.column_stack([multiply_sparse_left(summation, partition.X), summation.sum(axis=1)])
        scores[..., k] = standardization.transform_sums(sums.T).T
    return ClusterScores(ids, scores.reshape(len(ids), size * residuals.shape[1]))
