"""The ordinal family: a cumulative link model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import ClassVar, NamedTuple

import numpy as np

from ogive.families.base import CategoricalTargets, Family
from ogive.families.links import Link, LinkLoss, Logit

# Stands for the infinite outer thresholds: the density there is zero, but no product with it is NaN.
_OUTER_THRESHOLD = 1e100
MAX_REPORTED_CLASSES = 50
"""Results that are given for each class, such as a confusion matrix, merge more classes than this."""
_MERGED_CLASS_COUNT = 10


class IntervalLoss(NamedTuple):
    """Each row's loss -log(F(upper) - F(lower)), with its derivatives in the two limits."""

    loss: np.ndarray
    lower_gradient: np.ndarray
    upper_gradient: np.ndarray
    lower_curvature: np.ndarray
    """The second derivative in the lower limit and a shift of both limits. Likewise `upper_curvature`."""
    upper_curvature: np.ndarray
    width_curvature: np.ndarray
    """Minus the mixed second derivative in the two limits, which is never negative."""


@dataclass(frozen=True)
class Ordinal(CategoricalTargets, Family):
    """Ordered classes and one predictor, with P(Y <= j) = F(thresholds[j] - predictor) as in R's clm.

    `y` is the class index. The thresholds replace the intercept, whose coefficient stays zero. Training data
    holds the family without them; probabilities and losses need `with_thresholds`.
    """

    name: ClassVar[str] = "ordinal"
    class_count: int
    link: Link = Logit()
    thresholds: np.ndarray = field(default_factory=lambda: np.empty(0), compare=False, repr=False)

    @property
    def predictor_count(self) -> int:
        return 1

    @property
    def limits(self) -> np.ndarray:
        """The limits of class k are entries k and k + 1."""
        return np.concatenate([[-_OUTER_THRESHOLD], self.thresholds, [_OUTER_THRESHOLD]])

    def with_thresholds(self, thresholds: np.ndarray) -> Ordinal:
        """Return the family with these increasing thresholds, one between each pair of adjacent classes."""
        return replace(self, class_count=len(thresholds) + 1, thresholds=thresholds)

    def merge_for_reporting(self) -> tuple[Ordinal, np.ndarray]:
        groups = _group_reported_classes(self.class_count)
        return self.with_thresholds(self.thresholds[np.diff(groups) > 0]), groups

    def compute_null_thresholds(self, class_weight_sums: np.ndarray) -> np.ndarray:
        """Return the maximum-likelihood thresholds of the model without columns or offset."""
        below, above = class_weight_sums.cumsum()[:-1], class_weight_sums[::-1].cumsum()[-2::-1]
        return self.link.compute_predictor(np.log(below / above))

    def compute_intercepts(self, log_weights: np.ndarray) -> np.ndarray:
        return np.zeros(1)

    def compute_probabilities(self, predictor: np.ndarray) -> np.ndarray:
        return np.exp(self.compute_log_probabilities(predictor))

    def compute_log_probabilities(self, predictor: np.ndarray) -> np.ndarray:
        log_above, log_below = self.link.compute_log_tails(self.thresholds[:, None] - predictor.T)
        inner = _subtract_tails((log_above[:-1], log_below[:-1]), (log_above[1:], log_below[1:]))
        return np.vstack([log_below[:1], inner, log_above[-1:]]).T

    def compute_threshold_densities(self, predictor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the first and second derivatives of each P(Y <= j) in its threshold, for each row."""
        limits = self.thresholds - predictor
        density = np.exp(self.link.compute_log_density(limits))
        return density, density * self.link.compute_log_density_slope(limits)

    def compute_probability_derivatives(self, predictor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        density, slope = self.compute_threshold_densities(predictor)
        return np.diff(-density, prepend=0, append=0), np.diff(slope, prepend=0, append=0)

    def compute_loss(self, predictor: np.ndarray, y: np.ndarray) -> np.ndarray:
        lower, upper = self._compute_limits(predictor[..., 0], y)
        return -_subtract_tails(self.link.compute_log_tails(lower), self.link.compute_log_tails(upper))

    def evaluate_intervals(self, predictor: np.ndarray, y: np.ndarray) -> IntervalLoss:
        """Return the loss and its derivatives in each row's two thresholds. `predictor` has shape (rows,)."""
        link, (lower, upper) = self.link, self._compute_limits(predictor, y)
        loss = -_subtract_tails(link.compute_log_tails(lower), link.compute_log_tails(upper))
        lower_ratio, upper_ratio = (np.exp(link.compute_log_density(side) + loss) for side in (lower, upper))
        shift_gradient = lower_ratio - upper_ratio
        return IntervalLoss(
            loss,
            lower_ratio,
            -upper_ratio,
            lower_ratio * (shift_gradient + link.compute_log_density_slope(lower)),
            -upper_ratio * (shift_gradient + link.compute_log_density_slope(upper)),
            lower_ratio * upper_ratio,
        )

    def evaluate_loss(self, predictor: np.ndarray, y: np.ndarray) -> LinkLoss:
        rows = self.evaluate_intervals(predictor, y)
        curvature = np.maximum(rows.lower_curvature + rows.upper_curvature, 0)
        return LinkLoss(rows.loss, -(rows.lower_gradient + rows.upper_gradient), curvature)

    def compute_gradient(self, predictor: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.evaluate_loss(predictor[:, 0], y).gradient[:, None]

    def compute_hessian(self, predictor: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.compute_curvature_factors(predictor, y).reshape(-1, 1, 1)

    def compute_curvature_factors(self, predictor: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.evaluate_loss(predictor[:, 0], y).curvature[None]

    def compute_hessian_diagonal(self, factors: np.ndarray) -> np.ndarray:
        return factors

    def multiply_hessian(self, factors: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return factors * step, np.abs(step) * self.link.bound_curvature_decay(factors)

    def _compute_limits(self, predictor: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        limits, classes = self.limits, y.astype(np.intp)
        return limits[classes] - predictor, limits[1:][classes] - predictor


def group_adjacent_classes(class_weight_sums: np.ndarray, max_count: int) -> np.ndarray:
    """Return the index of each class's group, for at most `max_count` runs of classes of similar weight."""
    if len(class_weight_sums) <= max_count:
        return np.arange(len(class_weight_sums))
    midpoints = (class_weight_sums.cumsum() - class_weight_sums / 2) / class_weight_sums.sum()
    return np.unique((midpoints * max_count).astype(np.intp), return_inverse=True)[1]


def name_reported_classes(classes: Sequence[object], reported_count: int) -> list[str]:
    """Return the names of the `reported_count` classes of `Family.merge_for_reporting`, such as "3 to 17"."""
    if reported_count == len(classes):
        return [str(label) for label in classes]
    starts = np.unique(_group_reported_classes(len(classes)), return_index=True)[1].tolist()
    return [f"{classes[start]} to {classes[stop - 1]}" for start, stop in pairwise([*starts, len(classes)])]


def _group_reported_classes(class_count: int) -> np.ndarray:
    max_count = _MERGED_CLASS_COUNT if class_count > MAX_REPORTED_CLASSES else class_count
    return group_adjacent_classes(np.ones(class_count), max_count)


def _subtract_tails(lower: tuple[np.ndarray, np.ndarray], upper: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Return log(F(u) - F(l)) from the log tails at both limits.

    It equals F(u) (1 - F(l)) (1 - odds(l) / odds(u)), in which nothing cancels in either tail.
    """
    log_odds_ratio = (lower[1] - upper[1]) + (upper[0] - lower[0])
    return upper[1] + lower[0] + np.log(np.maximum(-np.expm1(log_odds_ratio), np.finfo(float).tiny))
