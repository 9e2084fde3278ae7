"""The groups of some rows, which turn the linear predictor of the terms into the log odds of a prediction."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ogive.families import StratumBatch, build_stratum_batches, compute_sigmoid
from ogive.preprocessing.groups.variable import LevelEffects

DIFFERENCE_STEPS = (1e-4, -1e-4)
"""The steps of a central difference, in standard errors or in log odds."""
MAX_LOG_ODDS = 600.0
MIN_PROBABILITY = 1e-300
NODE_SPACING, NODE_RANGE = 0.6, 9.0
"""With these, the trapezoidal rule averages a probability over a normal variable to about 1e-14."""


@dataclass(frozen=True, eq=False)
class RowGroups(ABC):
    """Each row's group in each factor."""

    codes: list[np.ndarray]

    @abstractmethod
    def compute_log_odds(self, predictor: np.ndarray) -> np.ndarray:
        """Return the log odds of each row, given the `predictor` of the terms and the offset."""

    @abstractmethod
    def condition_on(self, y: np.ndarray) -> RowGroups:
        """Return the groups that predict the observed outcomes `y`."""

    @abstractmethod
    def find_informative_rows(self) -> np.ndarray:
        """Return which rows a fit would use."""

    @abstractmethod
    def linearize(self, predictor: np.ndarray, factors: np.ndarray) -> EffectRows:
        """Return intercepts that give each row the same log odds, and hold if that row's terms change.

        `factors` is the covariance root of `predictor`, with a row for each row.
        """

    def compute_se(self, predictor: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Return the standard error of the log odds, by the delta method."""
        groups = self.linearize(predictor, factors)
        variances = sum(effects.variances[codes] for effects, codes in zip(groups.effects, groups.codes))
        for component, factor in enumerate(factors.T):
            above, below = (
                groups.perturb(component, step).compute_log_odds(predictor + step * factor)
                for step in DIFFERENCE_STEPS
            )
            variances = variances + ((above - below) / np.ptp(DIFFERENCE_STEPS)) ** 2
        return np.sqrt(variances)


@dataclass(frozen=True, eq=False)
class StratumRows(RowGroups):
    """Rows whose probabilities are conditional on the number of events in their stratum."""

    event_counts: np.ndarray

    @cached_property
    def _batches(self) -> list[StratumBatch]:
        return build_stratum_batches(self.codes[0], self.event_counts)

    def compute_log_odds(self, predictor: np.ndarray) -> np.ndarray:
        """See `RowGroups`. The outcome of a stratum that is in no batch is certain."""
        log_odds = np.append(np.where(self.event_counts, MAX_LOG_ODDS, -MAX_LOG_ODDS)[self.codes[0]], 0)
        for batch in self._batches:
            moments = batch.compute_moments(predictor)
            log_odds[batch.rows] = np.log(
                moments.event_probability.clip(MIN_PROBABILITY)
                / moments.non_event_probability.clip(MIN_PROBABILITY)
            )
        return log_odds[:-1]

    def condition_on(self, y: np.ndarray) -> StratumRows:
        """See `RowGroups`."""
        return replace(self, event_counts=np.bincount(self.codes[0], y, len(self.event_counts)))

    def find_informative_rows(self) -> np.ndarray:
        """See `RowGroups`."""
        sizes = np.bincount(self.codes[0], minlength=len(self.event_counts))
        return ((self.event_counts > 0) & (self.event_counts < sizes))[self.codes[0]]

    def linearize(self, predictor: np.ndarray, factors: np.ndarray) -> EffectRows:
        """See `RowGroups`. A row's log odds is its own predictor plus a function of the other rows'."""
        loadings = np.zeros((len(predictor) + 1, factors.shape[1]))
        for loading, factor in zip(loadings.T, factors.T):
            above, below = (self.compute_log_odds(predictor + step * factor) for step in DIFFERENCE_STEPS)
            loading[:-1] = (above - below) / np.ptp(DIFFERENCE_STEPS) - factor
        values = np.append(self.compute_log_odds(predictor) - predictor, 0)
        return EffectRows(
            [np.arange(len(predictor))], [LevelEffects(values, np.zeros(len(values)), loadings)]
        )


@dataclass(frozen=True, eq=False)
class EffectRows(RowGroups):
    """Rows with an intercept for each of their levels. An unknown random intercept is averaged over."""

    effects: list[LevelEffects]

    def _iter_factors(self) -> Iterator[tuple[LevelEffects, np.ndarray]]:
        return zip(self.effects, self.codes)

    def compute_log_odds(self, predictor: np.ndarray) -> np.ndarray:
        """See `RowGroups`."""
        log_odds = sum((effects.values.take(codes) for effects, codes in self._iter_factors()), predictor)
        unknown_variances = np.asarray(
            sum((codes == len(e.values) - 1) * e.sd**2 for e, codes in self._iter_factors() if e.sd)
        )
        for variance in np.unique(unknown_variances[unknown_variances > 0]):
            rows = unknown_variances == variance
            log_odds[rows] = average_log_odds(log_odds[rows], np.sqrt(variance))
        return log_odds

    def condition_on(self, y: np.ndarray) -> EffectRows:
        """See `RowGroups`."""
        return self

    def find_informative_rows(self) -> np.ndarray:
        """See `RowGroups`."""
        return np.all(
            [(codes < len(e.values) - 1) | (e.sd is not None) for e, codes in self._iter_factors()], axis=0
        )

    def linearize(self, predictor: np.ndarray, factors: np.ndarray) -> EffectRows:
        """See `RowGroups`."""
        return self

    def perturb(self, component: int, step: float) -> EffectRows:
        """Return the intercepts when the estimate moves by `step` times a column of its covariance root."""
        return replace(self, effects=[effects.perturb(component, step) for effects in self.effects])

    def compute_slopes(self, predictor: np.ndarray) -> np.ndarray:
        """Return the derivative of each row's probability by its `predictor`."""
        log_odds = self.compute_log_odds(predictor)
        above, below = (self.compute_log_odds(predictor + step) for step in DIFFERENCE_STEPS)
        return (
            compute_sigmoid(log_odds)
            * compute_sigmoid(-log_odds)
            * (above - below)
            / np.ptp(DIFFERENCE_STEPS)
        )

    def sum_by_level(self, gradient: np.ndarray) -> list[np.ndarray]:
        """Convert a `gradient` by each row's predictor to one by each level's standardised error.

        The factors share one intercept, so its error is counted for the first factor alone.
        """
        gradients: list[np.ndarray] = []
        for effects, codes in self._iter_factors():
            sums, sds = (
                np.bincount(codes, gradient, len(effects.values))[:-1],
                np.sqrt(effects.variances[:-1]),
            )
            if gradients and sds.all():
                sums -= sums.sum() * sds**-2 / (sds**-2).sum()
            gradients.append(sums * sds)
        return gradients

    def select_rows(self, rows: np.ndarray) -> EffectRows:
        """Return the groups of some of the rows."""
        return replace(self, codes=[codes[rows] for codes in self.codes])


def average_log_odds(log_odds: np.ndarray, sd: float) -> np.ndarray:
    """Return the log odds of the mean probability when a normal variable with `sd` is added to `log_odds`."""
    # Only the rarer outcome is averaged, which keeps its digits. Its integrand peaks between 0 and sd.
    nodes = np.arange(-NODE_RANGE, NODE_RANGE + sd, NODE_SPACING / max(sd, 1))
    weights, rarer = np.exp(-(nodes**2) / 2), -np.abs(log_odds).clip(max=MAX_LOG_ODDS)
    mean = np.zeros(len(log_odds))
    for node, weight in zip(nodes, weights / weights.sum()):
        mean += weight * compute_sigmoid(rarer + sd * node)
    return np.copysign(np.log1p(-mean) - np.log(mean), log_odds)
