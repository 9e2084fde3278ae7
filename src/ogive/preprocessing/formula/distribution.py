"""A mergeable weighted distribution, from which knots and polynomial coefficients are fitted."""

from dataclasses import dataclass, replace

import numpy as np

MAX_DISTINCT_VALUES = 500_000


@dataclass(frozen=True)
class Distribution:
    """Sorted distinct values with their weights. The distributions of batches add up.

    Past `MAX_DISTINCT_VALUES`, as few low bits as possible are truncated, so that the result does not
    depend on how the rows were partitioned. `minimum` and `maximum` stay exact.
    """

    values: np.ndarray
    weights: np.ndarray
    minimum: float
    maximum: float
    truncated_bits: int = 0

    @classmethod
    def from_values(cls, values: np.ndarray, weights: np.ndarray) -> Distribution:
        """The distribution of some rows."""
        return cls(values, weights, values.min(initial=np.inf), values.max(initial=-np.inf))._merge_ties()

    @classmethod
    def from_present_values(cls, values: np.ndarray, weights: np.ndarray | None) -> Distribution:
        """The distribution of the values that are not NaN. Rows without `weights` count once."""
        is_present = ~np.isnan(values)
        if weights is not None:
            return cls.from_values(values[is_present], weights[is_present])
        values, counts = np.unique(values[is_present] + 0.0, return_counts=True)  # It needs no argsort.
        return cls(values, counts.astype(float), values.min(initial=np.inf), values.max(initial=-np.inf))

    def __add__(self, other: Distribution) -> Distribution:
        return Distribution(
            np.concatenate([self.values, other.values]),
            np.concatenate([self.weights, other.weights]),
            min(self.minimum, other.minimum),
            max(self.maximum, other.maximum),
            max(self.truncated_bits, other.truncated_bits),
        )._merge_ties()

    def _merge_ties(self) -> Distribution:
        order = np.argsort(self.values)
        patterns, bits = (self.values[order] + 0.0).view(np.int64), self.truncated_bits
        while np.count_nonzero(np.diff(patterns >> bits)) > MAX_DISTINCT_VALUES:
            bits += 2
        patterns = patterns >> bits << bits
        starts = np.flatnonzero(np.diff(patterns, prepend=~patterns[:1]))
        weights = np.add.reduceat(self.weights[order], starts) if len(starts) else self.weights
        return replace(self, values=patterns[starts].view(np.float64), weights=weights, truncated_bits=bits)

    def select_values(self, selection: np.ndarray | slice) -> Distribution:
        """The distribution of some of the distinct values."""
        return replace(self, values=self.values[selection], weights=self.weights[selection])

    def select_quantiles(self, count: int) -> np.ndarray:
        """About `count` distinct values at equal steps of weight, including the first and the last.

        A tied value takes at most one step, so a column that is mostly zero keeps its resolution elsewhere.
        """
        values = self.values if len(self.values) <= count else self.values[self._find_quantile_indices(count)]
        # Values such as 0.3 and 0.1 + 0.2 differ only by rounding, and the larger stands for both.
        return values[np.diff(values, append=np.inf) > 1e-12 * np.abs(values)]

    def _find_quantile_indices(self, count: int) -> np.ndarray:
        heaviest = np.sort(self.weights)[: -count - 1 : -1]
        # The step size if the k heaviest values take one step each, for every k. The smallest is consistent.
        step = np.min((self.weights.sum() - np.cumsum(heaviest) + heaviest) / np.arange(count, 0, -1))
        cumulative = np.cumsum(np.minimum(self.weights, step))
        indices = np.searchsorted(
            cumulative, np.linspace(cumulative[0], cumulative[-1], count)[1:-1] * (1 - 1e-12)
        )
        return np.unique([0, *indices, len(cumulative) - 1])

    def get_order_statistics(self, ranks: np.ndarray) -> np.ndarray:
        """The values at zero-based `ranks`, with each value repeated as often as its weight says."""
        indices = np.searchsorted(np.cumsum(self.weights), ranks + 0.5)
        return self.values[np.minimum(indices, len(self.values) - 1)]

    def compute_quantiles(self, probabilities: np.ndarray) -> np.ndarray:
        """R's default (type 7) quantiles."""
        ranks, fractions = np.divmod(probabilities * (self.weights.sum() - 1), 1)
        below, above = self.get_order_statistics(ranks), self.get_order_statistics(ranks + 1)
        return np.clip(below + fractions * (above - below), self.minimum, self.maximum)


def assign_bins(values: np.ndarray, breaks: np.ndarray) -> np.ndarray:
    """The index of each value's right-closed bin. NaN has a last bin of its own, `len(breaks) + 1`."""
    # For so few breaks, comparisons are several times faster than a binary search, whose branches mispredict.
    indices = np.isnan(values).astype(np.min_scalar_type(len(breaks) + 1)) * (len(breaks) + 1)
    for value in breaks:
        indices += values > value
    return indices
