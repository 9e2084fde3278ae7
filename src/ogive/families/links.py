"""Link functions. Each is the inverse of a distribution function F, whose density f is log-concave."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np

type LinkName = Literal["logit", "probit", "cloglog"]

BLOCK_SIZE = 1 << 14
"""The number of rows to process at a time, so that temporary arrays stay in the CPU cache."""
# Beyond this magnitude of the predictor, the exponential in cloglog would overflow or underflow in products.
_MAX_EXPONENT = 300.0
# Below this rate, r / expm1(r) - 1 + r cancels, and its Taylor series is exact to rounding.
_MAX_SERIES_RATE = 1e-3


class LinkLoss(NamedTuple):
    """The log loss of each row, and its first two derivatives in the predictor."""

    loss: np.ndarray
    gradient: np.ndarray
    curvature: np.ndarray


class Link(ABC):
    """A map between an event probability F and a linear predictor, elementwise and accurate in both tails.

    Probabilities come in pairs (non-event, event), because the smaller cannot be recovered from the larger.
    """

    name: ClassVar[str]

    @abstractmethod
    def compute_predictor(self, log_odds: np.ndarray) -> np.ndarray:
        """Return the predictor at which the event has the given `log_odds`."""

    @abstractmethod
    def compute_log_tails(self, predictor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return log(1 - F) and log F."""

    @abstractmethod
    def compute_log_density(self, predictor: np.ndarray) -> np.ndarray:
        """Return log f, the log of the derivative of the event probability."""

    @abstractmethod
    def compute_log_density_slope(self, predictor: np.ndarray) -> np.ndarray:
        """Return the derivative of `compute_log_density`."""

    @abstractmethod
    def evaluate_loss(self, predictor: np.ndarray, y: np.ndarray) -> LinkLoss:
        """Return the log loss of the event proportions `y`, with its derivatives."""

    def compute_log_odds(self, predictor: np.ndarray) -> np.ndarray:
        """Invert `compute_predictor`."""
        log_non_event, log_event = self.compute_log_tails(predictor)
        return log_event - log_non_event

    def compute_log_probabilities(self, predictor: np.ndarray) -> np.ndarray:
        """Return the logs of both probabilities, of shape (rows, 2), for `predictor` of shape (rows,)."""
        return np.column_stack(self.compute_log_tails(predictor))

    def compute_probabilities(self, predictor: np.ndarray) -> np.ndarray:
        """Return both probabilities, of shape (rows, 2)."""
        return np.exp(self.compute_log_probabilities(predictor))

    def compute_loss(self, predictor: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the log loss of the event proportions `y`."""
        log_non_event, log_event = self.compute_log_tails(predictor)
        return (y - 1) * log_non_event - y * log_event

    def compute_derivatives(self, predictor: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the first and second derivatives of `compute_loss` in `predictor`."""
        return self.evaluate_loss(predictor, y)[1:]

    def bound_curvature_decay(self, curvature: np.ndarray) -> np.ndarray | float:
        """Bound the rate at which a row's `curvature` or gradient can decay, relative to itself.

        A tail that is lighter than the exponential decays faster as it gets smaller.
        """
        return 1 + 2 * np.log1p(1 / (curvature + 1e-300))

    def compute_information(self, predictor: np.ndarray) -> np.ndarray:
        """Return the expected second derivative of the loss, f^2 / (F (1 - F))."""
        log_non_event, log_event = self.compute_log_tails(predictor)
        return np.exp(2 * self.compute_log_density(predictor) - log_non_event - log_event)


def compute_sigmoid(log_odds: np.ndarray) -> np.ndarray:
    """Return 1 / (1 + exp(-log_odds)) elementwise, without overflow."""
    odds = np.exp(-np.abs(log_odds))
    return np.maximum(odds, log_odds >= 0) / (1 + odds)


@dataclass(frozen=True)
class Logit(Link):
    """The canonical link: the predictor is the log odds of the event."""

    name: ClassVar[str] = "logit"

    def compute_predictor(self, log_odds: np.ndarray) -> np.ndarray:
        return log_odds

    def compute_log_odds(self, predictor: np.ndarray) -> np.ndarray:
        return predictor

    def bound_curvature_decay(self, curvature: np.ndarray) -> float:
        return 1.0  # The loss is generalised self-concordant: its third derivative is at most its second.

    def compute_log_tails(self, predictor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_normalizer = np.log1p(np.exp(-np.abs(predictor)))
        return np.minimum(-predictor, 0) - log_normalizer, np.minimum(predictor, 0) - log_normalizer

    def compute_log_density(self, predictor: np.ndarray) -> np.ndarray:
        return np.add(*self.compute_log_tails(predictor))

    def compute_log_density_slope(self, predictor: np.ndarray) -> np.ndarray:
        return -np.tanh(predictor / 2)

    def compute_probabilities(self, predictor: np.ndarray) -> np.ndarray:
        probabilities = np.empty((len(predictor), 2))
        for start in range(0, len(predictor), BLOCK_SIZE):
            values, block = predictor[start : start + BLOCK_SIZE], probabilities[start : start + BLOCK_SIZE]
            odds = np.exp(-np.abs(values))
            normalizer = 1 + odds
            # The numerator is 1 for the more probable class. `maximum` selects it faster than `where`.
            np.divide(np.maximum(odds, values <= 0), normalizer, out=block[:, 0])
            np.divide(np.maximum(odds, values >= 0), normalizer, out=block[:, 1])
        return probabilities

    def compute_loss(self, predictor: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.log1p(np.exp(-np.abs(predictor))) + ((predictor > 0) * 1.0 - y) * predictor

    def compute_derivatives(self, predictor: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        non_event, event = self.compute_probabilities(predictor).T
        return event * (1 - y) - non_event * y, event * non_event

    def evaluate_loss(self, predictor: np.ndarray, y: np.ndarray) -> LinkLoss:
        return LinkLoss(self.compute_loss(predictor, y), *self.compute_derivatives(predictor, y))


@dataclass(frozen=True)
class Probit(Link):
    """F is the standard normal distribution. scipy.special is imported on use, as it slows the start."""

    name: ClassVar[str] = "probit"

    def compute_predictor(self, log_odds: np.ndarray) -> np.ndarray:
        from scipy.special import ndtri_exp

        return np.copysign(ndtri_exp(-np.logaddexp(0, np.abs(log_odds))), log_odds)

    def compute_log_tails(self, predictor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_smaller = np.log(_compute_mills_ratio(np.abs(predictor))) + self.compute_log_density(predictor)
        log_larger, is_positive = np.log1p(-np.exp(log_smaller)), predictor > 0
        return np.where(is_positive, log_smaller, log_larger), np.where(is_positive, log_larger, log_smaller)

    def compute_log_density(self, predictor: np.ndarray) -> np.ndarray:
        return -0.5 * predictor**2 - 0.5 * math.log(2 * math.pi)

    def compute_log_density_slope(self, predictor: np.ndarray) -> np.ndarray:
        return -predictor

    def evaluate_loss(self, predictor: np.ndarray, y: np.ndarray) -> LinkLoss:
        # By symmetry, work with the less and the more probable class at the predictor's magnitude.
        magnitude, sign = np.abs(predictor), np.copysign(1.0, predictor)
        smaller_weight = np.abs((sign + 1) / 2 - y)
        larger_weight = 1 - smaller_weight
        log_density, ratio = self.compute_log_density(magnitude), _compute_mills_ratio(magnitude)
        density = np.exp(log_density)
        smaller = density * ratio
        smaller_hazard, larger_hazard = 1 / ratio, density / (1 - smaller)
        # This curvature increases from 2 / pi to 1, and its difference cancels in the far tail.
        smaller_curvature = (smaller_hazard * (smaller_hazard - magnitude)).clip(2 / math.pi, 1)
        larger_hazard *= larger_weight
        return LinkLoss(
            -smaller_weight * (np.log(ratio) + log_density) - larger_weight * np.log1p(-smaller),
            sign * (smaller_weight * smaller_hazard - larger_hazard),
            smaller_weight * smaller_curvature + larger_hazard * (density / (1 - smaller) + magnitude),
        )


def _compute_mills_ratio(magnitude: np.ndarray) -> np.ndarray:
    """Return the upper tail of the normal distribution over its density, which never underflows."""
    from scipy.special import erfcx

    return math.sqrt(math.pi / 2) * erfcx(magnitude / math.sqrt(2))


@dataclass(frozen=True)
class CLogLog(Link):
    """The complementary log-log link: F = 1 - exp(-rate), where the predictor is the log of the rate."""

    name: ClassVar[str] = "cloglog"

    def compute_predictor(self, log_odds: np.ndarray) -> np.ndarray:
        bounded = np.maximum(log_odds, -_MAX_EXPONENT)
        return np.log(np.logaddexp(0, bounded)) + (log_odds - bounded)

    def compute_log_tails(self, predictor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rate = _compute_rate(predictor)
        log_small_event = np.log(-np.expm1(-rate)) + np.minimum(predictor + _MAX_EXPONENT, 0)
        return -rate, np.where(rate < 1, log_small_event, np.log1p(-np.exp(-np.maximum(rate, 1))))

    def compute_log_density(self, predictor: np.ndarray) -> np.ndarray:
        return np.minimum(predictor, _MAX_EXPONENT) - _compute_rate(predictor)

    def compute_log_density_slope(self, predictor: np.ndarray) -> np.ndarray:
        return 1 - _compute_rate(predictor)

    def evaluate_loss(self, predictor: np.ndarray, y: np.ndarray) -> LinkLoss:
        rate = _compute_rate(predictor)
        hazard = rate * np.exp(-rate) / -np.expm1(-rate)
        small = np.minimum(rate, _MAX_SERIES_RATE)
        excess = np.where(
            rate < _MAX_SERIES_RATE, small / 2 + small**2 / 12 - small**4 / 720, hazard - 1 + rate
        )
        non_event_term, event_hazard = (1 - y) * rate, y * hazard
        return LinkLoss(
            self.compute_loss(predictor, y),
            non_event_term - event_hazard,
            non_event_term + event_hazard * excess,
        )


def _compute_rate(predictor: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(predictor, -_MAX_EXPONENT, _MAX_EXPONENT))


LINKS: dict[str, Link] = {link.name: link for link in (Logit(), Probit(), CLogLog())}


def get_link(name: str) -> Link:
    """Return the link called logit, probit or cloglog."""
    return LINKS[name]
