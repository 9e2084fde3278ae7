"""Calibration and net benefit of a two-class model, from the histogram of its log odds."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ogive.distributions import compute_chi_squared_p_value, compute_critical_value
from ogive.families import Logit, compute_sigmoid
from ogive.model.metrics.histogram import ScoreHistogram
from ogive.preprocessing import compute_restricted_splines

MAX_POINT_COUNT = 10_000
"""A histogram with more bins is merged to about this many before a regression is fitted to it."""
KNOT_QUANTILES = (0.05, 0.35, 0.65, 0.95)
CURVE_POINT_COUNT = 60
HOSMER_LEMESHOW_GROUP_COUNT = 10
RANK_ATOL = 1e-6
"""The allowance for rounding in a sum of weights that is compared with a rank."""
DECISION_THRESHOLDS = np.arange(1, 100) / 100
MAX_NEWTON_STEPS = 30
MAX_STEP = 1e12
"""A longer Newton step shows that the information is numerically singular."""
MAX_FINAL_STEP = 1e-4
"""After a Newton step that changes no log odds by more than this, the error is about its square."""


@dataclass(frozen=True)
class CalibrationCurve:
    """The smoothed event rate at each predicted probability. The band is empty for dependent rows."""

    predicted: list[float]
    observed: list[float]
    low: list[float]
    high: list[float]


@dataclass(frozen=True)
class DecisionCurve:
    """The net benefit of treating the rows whose probability is above each threshold."""

    threshold: list[float]
    net_benefit: list[float]


@dataclass(frozen=True)
class ChiSquaredTest:
    """A test statistic, its degrees of freedom and its p-value."""

    statistic: float
    df: int
    p: float


class ScoredPoints(NamedTuple):
    """Distinct log odds in increasing order, with the event rate and the weight of each."""

    log_odds: np.ndarray
    rates: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_histogram(cls, histogram: ScoreHistogram) -> ScoredPoints:
        """Take the bins of `histogram`. If there are too many, neighbours merge at their weighted mean."""
        log_odds, positives, weights = (
            x[::-1] for x in (histogram.log_odds, histogram.positives, histogram.weights)
        )
        if len(weights) > MAX_POINT_COUNT:
            # Groups are narrow both in rank and in log odds, so the sparse tails keep their resolution.
            count = MAX_POINT_COUNT // 2
            stride, grid = len(weights) // count, np.linspace(log_odds[0], log_odds[-1], count)
            starts = np.union1d(np.arange(0, len(weights), stride), log_odds.searchsorted(grid))
            sums, positives, weights = (
                np.add.reduceat(v, starts) for v in (log_odds * weights, positives, weights)
            )
            log_odds = sums / weights
        return cls(log_odds, positives / weights, weights)

    def compute_intercept(self) -> float | None:
        """Return the calibration intercept: the shift of all log odds that matches the event rate."""
        coef = self._fit_correction(np.ones((1, len(self.weights))))
        return None if coef is None else float(coef[0])

    def compute_slope(self) -> float | None:
        """Return the calibration slope: the coefficient of the log odds in a logistic regression."""
        coef = self._fit_correction(np.array([np.ones(len(self.weights)), self.log_odds]))
        return None if coef is None else 1 + float(coef[1])

    def compute_curve(self, level: float | None) -> CalibrationCurve | None:
        """Return the regression on a restricted cubic spline of the log odds, with a band at `level`."""
        cumulative = np.cumsum(self.weights)
        ranks = np.array(KNOT_QUANTILES) * cumulative[-1] * (1 - np.finfo(float).eps)
        knots = np.unique(self.log_odds[cumulative.searchsorted(ranks)])
        if len(knots) < 3:
            return None
        grid = np.linspace(self.log_odds[0], self.log_odds[-1], CURVE_POINT_COUNT)
        basis, grid_basis = (
            np.vstack([np.ones(len(x)), compute_restricted_splines(x, knots)]) for x in (self.log_odds, grid)
        )
        if (coef := self._fit_correction(basis)) is None:
            return None
        fitted, limits = grid + coef @ grid_basis, [np.empty(0)] * 2
        if level is not None:
            _, information = self._compute_derivatives(basis, self.log_odds + coef @ basis)
            se = np.sqrt(np.sum(grid_basis * np.linalg.lstsq(information, grid_basis)[0], axis=0).clip(0))
            limits = [fitted + sign * compute_critical_value(level) * se for sign in (-1, 1)]
        return CalibrationCurve(*(compute_sigmoid(x).round(9).tolist() for x in (grid, fitted, *limits)))

    def _fit_correction(self, basis: np.ndarray) -> np.ndarray | None:
        """Return the coefficients of the rows of `basis`, with the log odds as offset, if they exist.

        This is Newton's method with step halving, as a model is evaluated without importing the optimiser.
        """
        if len(self.weights) < len(basis):
            return None
        coef, predictor = np.zeros(len(basis)), self.log_odds
        for _ in range(MAX_NEWTON_STEPS):
            gradient, information = self._compute_derivatives(basis, predictor)
            try:
                step = np.linalg.solve(information, gradient)
            except np.linalg.LinAlgError:
                return None
            if not np.abs(step).max() < MAX_STEP:
                return None
            change = step @ basis
            if (max_change := np.abs(change).max()) < MAX_FINAL_STEP:
                return coef - step
            # A step that changes no log odds by more than 1 always descends.
            while max_change > 1 and self._compute_loss(predictor - change) >= self._compute_loss(predictor):
                step, change, max_change = step / 2, change / 2, max_change / 2
            coef, predictor = coef - step, predictor - change
        return None

    def _compute_loss(self, predictor: np.ndarray) -> float:
        return float(np.sum(self.weights * Logit().compute_loss(predictor, self.rates)))

    def _compute_derivatives(self, basis: np.ndarray, predictor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient and the Hessian of the loss."""
        first, second = Logit().compute_derivatives(predictor, self.rates)
        return basis @ (self.weights * first), (basis * (self.weights * second)) @ basis.T


def run_hosmer_lemeshow_test(histogram: ScoreHistogram, is_fitted: bool) -> ChiSquaredTest | None:
    """Compare observed and expected events between the deciles of risk. Tied rows stay in one group.

    The test loses two degrees of freedom if the model `is_fitted` to these rows.
    """
    total_weight, deciles = histogram.cumulative_weights[-1], np.arange(1, HOSMER_LEMESHOW_GROUP_COUNT)
    # As with R's quantile and cut, a group ends with the ties of the observation at or below its decile.
    ranks = np.floor((total_weight - 1) * deciles / HOSMER_LEMESHOW_GROUP_COUNT + RANK_ATOL) + 1
    starts = histogram.cumulative_weights.searchsorted(total_weight - ranks + RANK_ATOL) - 1
    weights, expected, observed = histogram.sum_groups(np.union1d(0, starts.clip(0, len(histogram.low) - 1)))
    with np.errstate(all="ignore"):
        statistic = float(np.sum((observed - expected) ** 2 / (expected * (1 - expected / weights))))
    df = len(weights) - 2 * is_fitted
    if df < 1 or not 0 <= statistic < np.inf:
        return None
    return ChiSquaredTest(statistic, df, compute_chi_squared_p_value(statistic, df))


def compute_decision_curve(histogram: ScoreHistogram) -> DecisionCurve:
    """Return true positives minus false positives times the threshold's odds, for each row scored."""
    odds = DECISION_THRESHOLDS / (1 - DECISION_THRESHOLDS)
    cuts = len(histogram.low) - histogram.low[::-1].searchsorted(np.log(odds), "right")
    total_weight = histogram.cumulative_weights[-1]
    net_benefit = (histogram.true_positives[cuts] - odds * histogram.false_positives[cuts]) / total_weight
    return DecisionCurve(DECISION_THRESHOLDS.tolist(), net_benefit.round(9).tolist())
