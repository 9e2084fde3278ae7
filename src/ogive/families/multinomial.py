"""The multinomial family."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ogive.families.base import CategoricalTargets, Family
from ogive.families.links import BLOCK_SIZE

# 1 - p is rounding error below this, and a zero would hide the curvature of a nearly certain class.
_MIN_COMPLEMENT = 1e-16
# NumPy is slow to reduce along shorter contiguous rows, and sums them in the same order in either layout.
_MIN_ROW_MAJOR_CLASS_COUNT = 8


@dataclass(frozen=True)
class Multinomial(CategoricalTargets, Family):
    """The softmax of one predictor for each class. `y` is the class index.

    A row's curvature factors are its class probabilities p, and its Hessian is diag(p) - outer(p, p).
    """

    name: ClassVar[str] = "multinomial"
    is_shift_invariant: ClassVar[bool] = True
    class_count: int

    @property
    def predictor_count(self) -> int:
        return self.class_count

    def to_contrasts(self, coef: np.ndarray, baseline: int = 0) -> np.ndarray:
        return np.delete(coef, baseline, axis=1) - coef[:, baseline, None]

    def from_contrasts(self, contrasts: np.ndarray, baseline: int = 0) -> np.ndarray:
        return np.insert(contrasts, baseline, 0, axis=1)

    def compute_intercepts(self, log_weights: np.ndarray) -> np.ndarray:
        return log_weights - log_weights.mean()

    def compute_probabilities(self, predictor: np.ndarray) -> np.ndarray:
        probabilities = np.empty(predictor.shape)
        order: Any = "F" if self.class_count < _MIN_ROW_MAJOR_CLASS_COUNT else "C"
        for start in range(0, len(predictor), BLOCK_SIZE):
            block = np.array(predictor[start : start + BLOCK_SIZE], np.float64, order=order)
            np.exp(block - block.max(axis=1, keepdims=True), out=block)
            probabilities[start : start + BLOCK_SIZE] = block / block.sum(axis=1, keepdims=True)
        return probabilities

    def compute_log_probabilities(self, predictor: np.ndarray) -> np.ndarray:
        shifted, log_normalizer = _normalize_predictor(predictor)
        return shifted - log_normalizer[:, None]

    def compute_loss(self, predictor: np.ndarray, y: np.ndarray) -> np.ndarray:
        shifted, log_normalizer = _normalize_predictor(predictor)
        return log_normalizer - shifted[..., np.arange(len(y)), y.astype(np.intp)]

    def compute_gradient(self, predictor: np.ndarray, y: np.ndarray) -> np.ndarray:
        gradient, observed = self.compute_probabilities(predictor), (np.arange(len(y)), y.astype(np.intp))
        gradient[observed] = 0
        gradient[observed] = -gradient.sum(axis=1)  # p - 1 would cancel for a nearly certain class.
        return gradient

    def compute_hessian(self, predictor: np.ndarray, y: np.ndarray) -> np.ndarray:
        probabilities = self.compute_probabilities(predictor)
        return probabilities[:, :, None] * (np.eye(self.class_count) - probabilities[:, None, :])

    def compute_curvature_factors(self, predictor: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.compute_probabilities(predictor).T

    def compute_hessian_diagonal(self, factors: np.ndarray) -> np.ndarray:
        diagonal = 1 - factors  # The only allocation, as there may be many rows and classes.
        np.maximum(diagonal, _MIN_COMPLEMENT, out=diagonal)
        diagonal *= factors
        return diagonal

    def multiply_hessian(self, factors: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Relative to a class that is nearly certain, the mean below keeps its precision.
        relative = np.einsum("ki,ki->i", factors > 0.5, step) - step
        relative -= np.einsum("ki,ki->i", factors, relative)
        return -factors * relative, relative


def _normalize_predictor(predictor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `predictor` minus its maximum over the last axis, and the log-sum-exp of that difference."""
    top_class = predictor.argmax(axis=-1, keepdims=True)
    shifted = predictor - np.take_along_axis(predictor, top_class, axis=-1)
    odds = np.exp(shifted)
    np.put_along_axis(odds, top_class, 0, axis=-1)  # With log1p, a tiny loss keeps its relative precision.
    return shifted, np.log1p(odds.sum(axis=-1))
