"""The covariance of a grouped fit. The sandwich sums the scores over independent units."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ogive.data import Partition
from ogive.errors import InputError
from ogive.inference import ClusterScores, InferenceOptions, compute_inverse_root, compute_sandwich
from ogive.mixed.levels import Levels


class _UnitScores(NamedTuple):
    """The part of `Likelihood` that the sandwich uses, from scores with a row for each unit."""

    scores: np.ndarray

    def sum_cluster_scores(self, theta: np.ndarray) -> ClusterScores:
        return ClusterScores(np.arange(len(self.scores)), self.scores)

    def sum_score_products(self, theta: np.ndarray, class_factors: np.ndarray | None) -> np.ndarray:
        return self.scores.T @ self.scores


def compute_covariance_root(
    information: np.ndarray,
    compute_scores: Callable[[], np.ndarray],
    options: InferenceOptions,
    observation_count: float,
    parameter_count: int,
) -> tuple[np.ndarray, int | None]:
    """Return the root of the covariance that `options` ask for, and the number of clusters."""
    bread_root = compute_inverse_root(information)
    if not options.robust:
        return bread_root, None
    scores: Any = _UnitScores(compute_scores())
    covariance = compute_sandwich(
        scores, np.zeros(parameter_count), bread_root, options, np.ones(2), observation_count
    )
    return covariance.root, covariance.cluster_count


def index_clusters(data: Partition, levels: Levels) -> np.ndarray:
    """Return the index of each row's cluster."""
    return np.unique(data.tags["cluster"][levels.row_indices], return_inverse=True)[1]


def index_independent_units(data: Partition, levels: Levels, options: InferenceOptions) -> np.ndarray:
    """Return each row's unit, for a likelihood that joins the rows of a level: a cluster or a component."""
    factors = range(len(levels.codes))
    if options.clustered:
        units = index_clusters(data, levels)
        if not all(levels.is_nested_in(factor, units) for factor in factors):
            raise InputError(
                "The option cluster cannot split a group here, since the likelihood joins the group's rows: "
                "name the grouping column itself, or a coarser one."
            )
        return units
    units = np.unique(levels.label_components(0, factors)[levels.codes[0]], return_inverse=True)[1]
    if not units.any():
        raise InputError(
            "The option se cannot be robust here: the groups join all the rows, as crossed groups do, and a "
            "sandwich needs independent units."
        )
    return units


def sum_scores(Z: np.ndarray, row_gradient: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Return the gradient in theta of each unit, of shape (units, parameters)."""
    sums = [np.bincount(units, column * row_gradient) for column in Z.T]
    return np.reshape(sums, (Z.shape[1], units.max() + 1)).T
