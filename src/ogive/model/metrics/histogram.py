"""A mergeable histogram of log odds: the input of the ROC, precision-recall and calibration curves."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive.families import compute_sigmoid

COARSE_BIN_COUNT = 100_000
"""A histogram that overflows is coarsened to this many bins, so that merging another batch stays cheap."""


@dataclass(frozen=True)
class ScoreHistogram:
    """The weights of positives and negatives in bins of decreasing score.

    Each distinct score has its own bin until there are more than `max_bin_count`. Then scores that agree
    in all but their last `dropped_bits` bits share a bin, which spans `low` to `high`. Bins never overlap,
    so the confusion matrix at cut k, which predicts the first k bins as positive, stays exact.
    """

    low: np.ndarray
    high: np.ndarray
    positives: np.ndarray
    negatives: np.ndarray
    max_bin_count: int
    dropped_bits: int = 0

    @classmethod
    def from_scores(
        cls, scores: np.ndarray, positives: np.ndarray, negatives: np.ndarray, max_bin_count: int
    ) -> ScoreHistogram:
        """Build the histogram of unsorted rows with these weights of positives and negatives."""
        scores = scores + 0.0  # A copy in which -0.0 is 0.0, so that the two tie.
        is_positive = positives == 1
        if np.array_equal(positives, is_positive) and np.array_equal(negatives, ~is_positive):
            # Unweighted rows need only sort, which is several times faster than argsort. The positives of
            # a tie are all counted in its first row, and merging the bins sums them.
            positive_scores = np.sort(scores[is_positive])
            scores.sort()
            positives = np.bincount(scores.searchsorted(positive_scores), minlength=len(scores)).astype(float)
            negatives = 1 - positives
        else:
            order = np.argsort(scores)
            scores, positives, negatives = scores[order], positives[order], negatives[order]
        scores = scores[::-1]
        return cls(scores, scores, positives[::-1], negatives[::-1], max_bin_count)._merge_bins()

    def __add__(self, other: ScoreHistogram) -> ScoreHistogram:
        low = np.concatenate([self.low, other.low])
        order = np.argsort(-low, kind="stable")  # The stable sort merges two sorted runs in linear time.
        return ScoreHistogram(
            low[order],
            np.concatenate([self.high, other.high])[order],
            np.concatenate([self.positives, other.positives])[order],
            np.concatenate([self.negatives, other.negatives])[order],
            self.max_bin_count,
            max(self.dropped_bits, other.dropped_bits),
        )._merge_bins()

    def _merge_bins(self) -> ScoreHistogram:
        bits = self.low.view(np.uint64)
        differing_bits, dropped_bits = bits[1:] ^ bits[:-1], self.dropped_bits
        is_boundary = differing_bits >= 1 << dropped_bits
        if np.count_nonzero(is_boundary) >= self.max_bin_count:
            bin_count = min(self.max_bin_count, COARSE_BIN_COUNT)
            dropped_bits = int(np.partition(differing_bits, -bin_count)[-bin_count]).bit_length()
            is_boundary = differing_bits >= 1 << dropped_bits
        if is_boundary.all():
            return replace(self, dropped_bits=dropped_bits)
        starts = np.flatnonzero(np.r_[True, is_boundary])
        return ScoreHistogram(
            self.low[np.append(starts[1:], len(bits)) - 1],
            self.high[starts] if self.high is self.low else np.maximum.reduceat(self.high, starts),
            np.add.reduceat(self.positives, starts),
            np.add.reduceat(self.negatives, starts),
            self.max_bin_count,
            dropped_bits,
        )

    @cached_property
    def log_odds(self) -> np.ndarray:
        """The midpoint of each bin."""
        return self.low / 2 + self.high / 2

    @cached_property
    def weights(self) -> np.ndarray:
        """The weight of each bin."""
        return self.positives + self.negatives

    @cached_property
    def expected_positives(self) -> np.ndarray:
        """The weight of positives that each bin's probability predicts."""
        return self.weights * compute_sigmoid(self.log_odds)

    @cached_property
    def cumulative_weights(self) -> np.ndarray:
        """The weight of the rows that are predicted as positive at each cut."""
        return self.true_positives + self.false_positives

    @cached_property
    def true_positives(self) -> np.ndarray:
        """The weight of true positives at each cut."""
        return np.r_[0.0, np.cumsum(self.positives)]

    @cached_property
    def false_positives(self) -> np.ndarray:
        """The weight of false positives at each cut."""
        return np.r_[0.0, np.cumsum(self.negatives)]

    @cached_property
    def precisions(self) -> np.ndarray:
        """The precision at each cut. Cut 0, which has none, repeats that of cut 1."""
        precisions = self.true_positives[1:] / self.cumulative_weights[1:]
        return np.r_[precisions[0], precisions]

    @property
    def has_both_classes(self) -> bool:
        """Whether both positives and negatives have weight."""
        return bool(self.true_positives[-1] and self.false_positives[-1])

    def compute_confusion(self, cut: int) -> np.ndarray:
        """Return the confusion matrix at `cut`, indexed by [actual, predicted]."""
        return np.array([[side[cut:].sum(), side[:cut].sum()] for side in (self.negatives, self.positives)])

    def compute_roc_auc(self) -> float | None:
        """Return the probability that a positive outranks a negative, with ties counting half."""
        if not self.has_both_classes:
            return None
        placements = (self.true_positives[1:] - self.positives / 2) / self.true_positives[-1]
        return min(1.0, float(np.sum(self.negatives * placements) / self.false_positives[-1]))

    def compute_ks(self) -> float | None:
        """Return the Kolmogorov-Smirnov distance between the scores of the positives and the negatives."""
        if not self.has_both_classes:
            return None
        recalls = self.true_positives / self.true_positives[-1]
        return float(np.abs(recalls - self.false_positives / self.false_positives[-1]).max())

    def compute_average_precision(self) -> float | None:
        """Return the mean, over positives, of the precision at the positive's score."""
        if not self.true_positives[-1]:
            return None
        # In a bin of several scores, the average positive is at the midpoint and not at the end.
        midpoint_shift = np.where(self.low < self.high, 0.5, 0)
        true_positives = self.true_positives[1:] - midpoint_shift * self.positives
        false_positives = self.false_positives[1:] - midpoint_shift * self.negatives
        precisions = true_positives / (true_positives + false_positives)
        return min(1.0, float(np.sum(self.positives * precisions) / self.true_positives[-1]))

    def compute_curves(self, max_point_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return false positive rates, recalls and precisions at cuts evenly spaced along the ROC curve."""
        false_positive_rates = self.false_positives / self.false_positives[-1]
        recalls = self.true_positives / self.true_positives[-1]
        cuts = np.arange(len(recalls))
        if len(cuts) > max_point_count:
            cuts = np.searchsorted(recalls + false_positive_rates, np.linspace(0, 2, max_point_count // 2))
            cuts = np.unique(np.r_[0, cuts - 1, cuts].clip(0, len(self.positives)))
        return false_positive_rates[cuts], recalls[cuts], self.precisions[cuts]

    def compute_calibration(self, group_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the weight, mean probability and event rate of quantile groups, lowest first."""
        quantiles = 1 - (self.cumulative_weights[1:] - self.weights / 2) / self.cumulative_weights[-1]
        groups = (quantiles * group_count).astype(np.intp).clip(0, group_count - 1)
        weights, predicted, observed = self.sum_groups(np.flatnonzero(np.r_[True, groups[1:] != groups[:-1]]))
        return weights[::-1], (predicted / weights)[::-1], (observed / weights)[::-1]

    def sum_groups(self, starts: np.ndarray) -> list[np.ndarray]:
        """Return the weight and the expected and observed positives of the bins from each of `starts`."""
        return [np.add.reduceat(x, starts) for x in (self.weights, self.expected_positives, self.positives)]
