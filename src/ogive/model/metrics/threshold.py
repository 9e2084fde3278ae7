"""Selection of the decision threshold of a two-class model."""

import math
from dataclasses import dataclass

import numpy as np

from ogive.errors import InputError
from ogive.families import compute_sigmoid
from ogive.model.metrics.histogram import ScoreHistogram

TIE_RTOL = 1e-12
"""Sums of weights within this relative tolerance are equal but for rounding."""


def validate_two_classes(class_count: int) -> None:
    """Raise InputError if a model of `class_count` classes has no threshold."""
    if class_count > 2:
        raise InputError(f"A threshold needs two classes, and this model has {class_count}.")


@dataclass(frozen=True)
class ThresholdCriterion:
    """What the threshold optimises on the scored rows. At most one field may be set."""

    costs: tuple[float, float] | None = None
    """Choose the threshold of least cost, given those of a false positive and negative, such as 1,5."""
    precision: float | None = None
    """Choose the threshold of highest recall that has at least this precision."""
    recall: float | None = None
    """Choose the threshold of highest precision that has at least this recall."""

    def __post_init__(self) -> None:
        if sum(value is not None for value in (self.costs, self.precision, self.recall)) > 1:
            raise InputError("A threshold has one criterion: give only one of costs, precision and recall.")
        if self.costs is not None and not (
            np.shape(self.costs) == (2,) and all(0 < cost < math.inf for cost in self.costs)
        ):
            raise InputError("costs must be two positive numbers: for a false positive and a false negative.")
        for name, value in (("precision", self.precision), ("recall", self.recall)):
            if value is not None and not 0 < value <= 1:
                raise InputError(f"{name} must be above 0 and at most 1, not {value:g}.")

    def __bool__(self) -> bool:
        return self != ThresholdCriterion()

    def __str__(self) -> str:
        if self.costs is not None:
            return (
                f"the least cost, at {self.costs[0]:g} for a false positive "
                f"and {self.costs[1]:g} for a false negative"
            )
        if self.precision is not None:
            return f"a precision of at least {self.precision:g}"
        return f"a recall of at least {self.recall:g}"

    def validate(self, class_count: int) -> None:
        """Raise InputError if a criterion is set for a model that has no threshold."""
        if self:
            validate_two_classes(class_count)

    def choose_threshold(self, histogram: ScoreHistogram) -> tuple[float, int]:
        """Return the optimal threshold and its cut in `histogram`."""
        if not histogram.has_both_classes:
            raise InputError("A threshold can be chosen only on rows that hold both classes.")
        true_positives, false_positives = histogram.true_positives, histogram.false_positives
        # Every threshold in [lower[k], upper[k]) gives cut k.
        lower = np.r_[compute_sigmoid(histogram.high), 0.0]
        upper = np.r_[np.nextafter(1, 2), compute_sigmoid(histogram.low)]
        thresholds = lower + (upper - lower) / 2
        cuts = np.flatnonzero(thresholds < upper)
        if self.costs is None:
            best_cut = self._choose_constrained_cut(histogram, cuts[true_positives[cuts] > 0])
        else:
            false_negatives = true_positives[-1] - true_positives[cuts]
            total_costs = self.costs[0] * false_positives[cuts] + self.costs[1] * false_negatives
            cuts = cuts[total_costs <= total_costs.min() * (1 + TIE_RTOL)]
            # Ties are broken towards the Bayes-optimal threshold of a calibrated model.
            bayes_threshold = self.costs[0] / sum(self.costs)
            thresholds[(lower <= bayes_threshold) & (bayes_threshold < upper)] = bayes_threshold
            best_cut = cuts[np.argmin(np.abs(thresholds[cuts] - bayes_threshold))]
        return float(thresholds[best_cut]), int(best_cut)

    def _choose_constrained_cut(self, histogram: ScoreHistogram, cuts: np.ndarray) -> int:
        """Maximise recall subject to a minimum precision, or the reverse."""
        recalls = histogram.true_positives[cuts] / histogram.true_positives[-1]
        if self.precision is not None:
            minimum, constrained, objective = self.precision, histogram.precisions[cuts], recalls
        else:
            minimum, constrained, objective = self.recall or 0, recalls, histogram.precisions[cuts]
        is_feasible = constrained >= minimum * (1 - TIE_RTOL)
        if not is_feasible.any():
            maximum = constrained.max(initial=0)
            raise InputError(f"No threshold gives {self} on these rows; the maximum is {maximum:.4g}.")
        is_optimal = is_feasible & (objective >= objective[is_feasible].max() * (1 - TIE_RTOL))
        return cuts[is_optimal][np.argmax(constrained[is_optimal])]
