"""Covariance matrices of an estimate: model-based, sandwich (HC0, HC1), cluster-robust and design-based."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from ogive.errors import InputError
from ogive.inference.firth import FirthLikelihood
from ogive.inference.likelihood import Scores
from ogive.inference.options import InferenceOptions
from ogive.inference.results import ConvergenceError
from ogive.inference.survey import center_within_strata


class Covariance(NamedTuple):
    """The covariance matrix `root @ root.T`."""

    root: np.ndarray
    cluster_count: int | None = None
    design_df: int | None = None
    """The degrees of freedom of a survey design."""


class Meat(NamedTuple):
    """The variance of the total score, which is `correction` times `matrix`."""

    matrix: Any
    """It need not be an array, but it can multiply one with `@`."""
    correction: float
    cluster_count: int | None = None
    design_df: int | None = None


@dataclass(frozen=True, eq=False)
class OuterProductSum:
    """The matrix rows.T @ rows, which may be much larger than `rows`."""

    rows: np.ndarray

    def __matmul__(self, columns: np.ndarray) -> np.ndarray:
        return self.rows.T @ (self.rows @ columns)


def compute_inverse_root(information: np.ndarray) -> np.ndarray:
    """Return the upper triangular R for which R @ R.T is the inverse of `information`."""
    factor, failed = dpotrf(information)
    if failed:
        raise ConvergenceError("The Fisher information is singular, as the classes are nearly separated.")
    return dtrtri(factor)[0]


def compute_symmetric_root(matrix: np.ndarray) -> np.ndarray:
    """Return R for which R @ R.T is the positive semi-definite `matrix`, and which has its rank."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    # The square root of rounding error is large enough to pass for variance in a Wald test.
    is_positive = eigenvalues > 1e-14 * len(matrix) * eigenvalues.max(initial=0)
    return eigenvectors * np.sqrt(np.where(is_positive, eigenvalues, 0))


def compute_meat(
    likelihood: Scores,
    theta: np.ndarray,
    options: InferenceOptions,
    class_weight_sums: np.ndarray,
    observation_count: float,
) -> Meat:
    """Return the variance of the total score at `theta`, of the kind that `options` ask for."""
    correction = 1.0
    if options.se == "hc1":
        if observation_count <= theta.size:
            raise InputError(f"se=hc1 needs more observations than the {theta.size} coefficients.")
        correction = (observation_count - options.clustered) / (observation_count - theta.size)
    if options.clustered:
        clusters = likelihood.sum_cluster_scores(theta)
        if (count := len(clusters.ids)) < 2:
            raise InputError("Cluster-robust standard errors need at least two clusters.")
        if not options.survey:
            return Meat(OuterProductSum(clusters.scores), correction * count / (count - 1), count)
        centered, design_df = center_within_strata(likelihood.data, clusters.scores)
        if design_df < 1:
            raise InputError("Design-based standard errors need a stratum with two clusters in the fit.")
        return Meat(OuterProductSum(centered), 1.0, count, design_df)
    if options.sampling:
        return Meat(likelihood.sum_score_products(theta, None), correction)
    # The weights were normalised to average 1, so the class factors are rescaled likewise.
    factors = np.ones(len(class_weight_sums)) * options.class_factors
    factors *= (class_weight_sums / factors).sum() / observation_count
    return Meat(likelihood.sum_score_products(theta, factors), correction)


def compute_sandwich(
    likelihood: Scores,
    theta: np.ndarray,
    bread_root: np.ndarray,
    options: InferenceOptions,
    class_weight_sums: np.ndarray,
    observation_count: float,
) -> Covariance:
    """Return the sandwich covariance. `bread_root` is the root of the inverse information."""
    meat = compute_meat(likelihood, theta, options, class_weight_sums, observation_count)
    product = meat.matrix @ bread_root
    if isinstance(likelihood, FirthLikelihood):
        product += likelihood.sum_pseudo_score_products(theta, bread_root @ bread_root.T) @ bread_root
    root = bread_root @ compute_symmetric_root(meat.correction * bread_root.T @ product)
    return Covariance(root, meat.cluster_count, meat.design_df)
