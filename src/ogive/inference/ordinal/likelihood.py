"""The ordinal likelihood as a function of the slopes alone, and the scores of all its parameters."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ogive.data import Partition, get_weights, move_predictor_to_offset
from ogive.errors import InputError
from ogive.inference.basis import Standardization
from ogive.inference.likelihood import ClusterScores, Evaluation, RowLikelihood, sum_residuals_by_cluster
from ogive.inference.results import ConvergenceError
from ogive.linalg import BorderedTridiagonal
from ogive.optimize.convergence import HIGH_PRECISION_RTOL
from ogive.optimize.ordinal import (
    OrdinalIterate,
    OrdinalLoss,
    evaluate_rows,
    minimize_ordinal,
    sum_second_derivatives,
)

MAX_SCORE_ENTRIES = 200_000_000
"""The limit on clusters times thresholds."""


@dataclass(frozen=True, eq=False)
class ProfiledLikelihood(RowLikelihood):
    """The likelihood maximised over the thresholds. Its information is the Schur complement of theirs.

    Theta has the basis's usual layout. The thresholds absorb its last entry, the intercept, which a unit
    quadratic holds at zero.
    """

    joint_optimum: OrdinalIterate
    """The maximum over the slopes and thresholds, in the parameters of `loss`."""

    @property
    def loss(self) -> OrdinalLoss:
        """The negative log-likelihood of the slopes and thresholds."""
        return OrdinalLoss(self.data, self.standardization.center)

    def evaluate_at(self, coef: np.ndarray) -> Evaluation:
        """See `Likelihood`."""
        slope_coef = self.to_coefficients(np.append(coef[:-1], 0))
        offset_loss = OrdinalLoss(self.data.map_partitions(move_predictor_to_offset, slope_coef), np.empty(0))
        result = minimize_ordinal(offset_loss, self.joint_optimum.coef[len(coef) - 1 :], HIGH_PRECISION_RTOL)
        if not result.converged:
            raise ConvergenceError("The thresholds of a profile likelihood did not converge.")
        return self.eliminate_thresholds(
            self.loss.evaluate_at(np.append(slope_coef[:-1], result.iterate.coef)), coef[-1]
        )

    def eliminate_thresholds(self, joint: OrdinalIterate, intercept: float = 0.0) -> Evaluation:
        """Convert an iterate whose thresholds are optimal for its slopes."""
        scale = self.standardization.scale[:-1]
        information = np.eye(len(scale) + 1)
        information[:-1, :-1] = joint.factor.schur_complement / scale / scale[:, None]
        slope_gradient, threshold_gradient = np.split(joint.gradient, [len(scale)])
        gradient = np.append((slope_gradient - threshold_gradient @ joint.factor.coupling) / scale, intercept)
        theta = np.append(joint.coef[: len(scale)] * scale, intercept)
        return Evaluation(
            theta, joint.loss + intercept**2 / 2, gradient, information, information, -joint.loss
        )

    def compute_max_predictor_change(self, iterate: Evaluation, displacement: np.ndarray) -> float:
        """See `Likelihood`."""
        return max(self.data.map_reduce(_compute_max_change, self.to_coefficients(displacement)))

    def sum_score_products(self, theta: np.ndarray, class_factors: np.ndarray | None) -> BorderedTridiagonal:
        """See `Scores`. Here `theta` and the result are in the parameters of `loss`."""
        return self.data.map_reduce(_sum_score_products, theta, self.standardization.center, class_factors)

    def sum_cluster_scores(self, theta: np.ndarray) -> ClusterScores:
        """See `sum_score_products`."""
        return self.data.map_reduce(_sum_cluster_scores, theta, self.standardization.center)


def compute_product_weights(partition: Partition, class_factors: np.ndarray | None) -> np.ndarray:
    """Return the factor on the outer product of each row's weighted score. See `Scores`."""
    if class_factors is None:
        return np.ones(len(partition.y))
    return class_factors[partition.y.astype(np.intp)] / get_weights(partition)


def _compute_max_change(partition: Partition, step: np.ndarray) -> list[float]:
    return [float(np.abs(partition.X.matvec(step)).max(initial=0))]


def _sum_score_products(
    partition: Partition, coef: np.ndarray, center: np.ndarray, class_factors: np.ndarray | None
) -> BorderedTridiagonal:
    _, lower, upper, *_ = evaluate_rows(partition, coef, center)
    weights = compute_product_weights(partition, class_factors)
    shift = weights * (lower + upper)
    return sum_second_derivatives(partition, center, lower * shift, upper * shift, -weights * lower * upper)


def _sum_cluster_scores(partition: Partition, coef: np.ndarray, center: np.ndarray) -> ClusterScores:
    _, lower, upper, *_ = evaluate_rows(partition, coef, center)
    unscaled = Standardization(center, np.ones(len(center)))
    slopes = sum_residuals_by_cluster(partition, unscaled, (lower + upper)[:, None])
    shape = len(slopes.ids), partition.family.class_count + 1
    if shape[0] * shape[1] > MAX_SCORE_ENTRIES:
        raise InputError(
            f"Cluster-robust errors of an ordinal model allow at most {MAX_SCORE_ENTRIES:,} clusters times "
            "classes: round the target."
        )
    clusters, classes = np.searchsorted(slopes.ids, partition.tags["cluster"]), partition.y.astype(np.intp)
    entries = -np.append(lower, upper), (np.tile(clusters, 2), np.append(classes, classes + 1))
    return ClusterScores(
        slopes.ids, np.hstack([slopes.scores, sp.coo_array(entries, shape).toarray()[:, 1:-1]])
    )
