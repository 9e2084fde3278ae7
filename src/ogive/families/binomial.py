"""The binomial family."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from ogive.families.base import Family
from ogive.families.links import Link, Logit


@dataclass(frozen=True)
class Binomial(Family):
    """Two classes and one predictor. `y` is the proportion of events, from 0 to 1.

    A row's only curvature factor is the second derivative of its loss.
    """

    name: ClassVar[str] = "binomial"
    link: Link = Logit()
    class_count: int = field(default=2, init=False, repr=False)

    @property
    def predictor_count(self) -> int:
        return 1

    def expand_targets(self, y: np.ndarray) -> np.ndarray:
        return np.column_stack([1.0 - y, y])

    def sum_class_weights(self, y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        if weights is None:
            event_count = y.sum()
            return np.array([len(y) - event_count, event_count], np.float64)
        # Unlike `@`, einsum does not wake the BLAS threads.
        return np.array([np.einsum("i,i", weights, 1.0 - y), np.einsum("i,i", weights, y)])

    def apply_class_weights(self, y: np.ndarray, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        row_factors = factors[0] * (1 - y) + factors[1] * y
        return np.divide(factors[1] * y, row_factors, out=y * 1.0, where=row_factors > 0), row_factors

    def compute_intercepts(self, log_weights: np.ndarray) -> np.ndarray:
        return self.link.compute_predictor(log_weights[1:] - log_weights[:1])

    def compute_probabilities(self, predictor: np.ndarray) -> np.ndarray:
        return self.link.compute_probabilities(predictor[:, 0])

    def compute_log_probabilities(self, predictor: np.ndarray) -> np.ndarray:
        return self.link.compute_log_probabilities(predictor[:, 0])

    def compute_class_log_odds(self, predictor: np.ndarray) -> np.ndarray:
        return self.link.compute_log_odds(predictor[:, 0])

    def compute_loss(self, predictor: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.link.compute_loss(predictor[..., 0], y)

    def compute_gradient(self, predictor: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.link.compute_derivatives(predictor[:, 0], y)[0][:, None]

    def compute_hessian(self, predictor: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.compute_curvature_factors(predictor, y).reshape(-1, 1, 1)

    def compute_curvature_factors(self, predictor: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.link.compute_derivatives(predictor[:, 0], y)[1][None]

    def compute_hessian_diagonal(self, factors: np.ndarray) -> np.ndarray:
        return factors

    def multiply_hessian(self, factors: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return factors * step, np.abs(step) * self.link.bound_curvature_decay(factors)
