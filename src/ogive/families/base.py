"""The `Family` interface: everything that depends on the distribution of the response."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from ogive.families.links import Link, LinkLoss, Logit

# An empty class gets this fraction of the total weight, which keeps the null intercepts finite.
_MIN_CLASS_FRACTION = 1e-17


class Family(ABC):
    """A likelihood for `y`, as a function of K = `predictor_count` linear predictors for each row.

    `predictor` has shape (rows, K). The loss is the unweighted negative log-likelihood. Curvature factors
    are the compact form of each row's Hessian that a pass stores, and have shape (K, rows).
    """

    name: ClassVar[str]
    is_shift_invariant: ClassVar[bool] = False
    """Whether adding a constant to all of a row's predictors leaves its probabilities unchanged."""
    requires_whole_strata: ClassVar[bool] = False
    """Whether the loss couples the rows of a stratum, so that no sample, fold or partition may split one."""
    class_count: int
    link: Link = Logit()

    # Parameter layout

    @property
    @abstractmethod
    def predictor_count(self) -> int:
        """The number of linear predictors of a row, which is the number of columns of `coef`."""

    def get_coefficient_shape(self, column_count: int) -> tuple[int, int]:
        """Return the shape of `coef`: one row for each column of X, and the intercept last."""
        return column_count + 1, self.predictor_count

    def to_contrasts(self, coef: np.ndarray, baseline: int = 0) -> np.ndarray:
        """Return identifiable coefficients: those of each other class relative to class `baseline`."""
        return coef

    def from_contrasts(self, contrasts: np.ndarray, baseline: int = 0) -> np.ndarray:
        """Invert `to_contrasts`."""
        return contrasts

    def merge_for_reporting(self) -> tuple[Family, np.ndarray]:
        """Return the same model with few enough classes to report on each, and each class's index in it."""
        return self, np.arange(self.class_count)

    # Targets

    @abstractmethod
    def expand_targets(self, y: np.ndarray) -> np.ndarray:
        """Return the proportion of each class in each row, of shape (rows, class_count)."""

    @abstractmethod
    def sum_class_weights(self, y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """Return the total weight of each class."""

    @abstractmethod
    def apply_class_weights(self, y: np.ndarray, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the `y` and the row weight factors that multiply the weight of class k by `factors[k]`."""

    # The null model

    @abstractmethod
    def compute_intercepts(self, log_weights: np.ndarray) -> np.ndarray:
        """Return the intercepts whose class probabilities are proportional to `exp(log_weights)`."""

    def build_null_coefficients(
        self, column_count: int, class_weight_sums: np.ndarray, intercept: bool
    ) -> np.ndarray:
        """Return the maximum-likelihood coefficients of the model without columns or offset."""
        coef = np.zeros(self.get_coefficient_shape(column_count))
        if intercept:
            floor = _MIN_CLASS_FRACTION * class_weight_sums.sum()
            coef[-1] = self.compute_intercepts(np.log(np.maximum(class_weight_sums, floor)))
        return coef

    def compute_null_loss(self, class_weight_sums: np.ndarray, intercept: bool = True) -> float:
        """Return the weighted loss of the model without columns or offset."""
        if not intercept:
            log_probabilities = self.compute_log_probabilities(np.zeros((1, self.predictor_count)))[0]
            return -float(class_weight_sums @ log_probabilities)
        weights = class_weight_sums[class_weight_sums > 0]
        return -float(weights @ np.log(weights / weights.sum()))

    # Probabilities, the loss and its derivatives

    @abstractmethod
    def compute_probabilities(self, predictor: np.ndarray) -> np.ndarray:
        """Return the probability of each class, of shape (rows, class_count)."""

    @abstractmethod
    def compute_log_probabilities(self, predictor: np.ndarray) -> np.ndarray:
        """Return the log of each probability, which is finite even where the probability underflows."""

    def compute_class_log_odds(self, predictor: np.ndarray) -> np.ndarray:
        """For two classes, return the log odds of the second, of shape (rows,)."""
        return np.diff(self.compute_log_probabilities(predictor))[:, 0]

    def compute_probability_derivatives(self, predictor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For a family with one predictor, return the first and second derivatives of each probability."""
        density = np.exp(self.link.compute_log_density(predictor)) * [-1, 1]
        return density, density * self.link.compute_log_density_slope(predictor)

    @abstractmethod
    def compute_loss(self, predictor: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the log loss of each row, of shape (..., rows), for `predictor` of shape (..., rows, K)."""

    def evaluate_loss(self, predictor: np.ndarray, y: np.ndarray) -> LinkLoss:
        """For a family with one predictor, of shape (rows,), return each row's loss and its derivatives."""
        return self.link.evaluate_loss(predictor, y)

    @abstractmethod
    def compute_gradient(self, predictor: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the derivative of each row's loss in its predictors, of shape (rows, K)."""

    @abstractmethod
    def compute_hessian(self, predictor: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the second derivatives of each row's loss in its predictors, of shape (rows, K, K)."""

    @abstractmethod
    def compute_curvature_factors(self, predictor: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return each row's curvature factors f. Entry (k, m) of its Hessian is -f[k] * f[m] if k != m."""

    @abstractmethod
    def compute_hessian_diagonal(self, factors: np.ndarray) -> np.ndarray:
        """Return the diagonal of each row's Hessian, of shape (K, rows), from its curvature factors."""

    @abstractmethod
    def multiply_hessian(self, factors: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Multiply each row's Hessian by a `step` in its predictors, of shape (K, rows).

        Also return a first-order bound on the relative decrease of each curvature factor along the step.
        """


class CategoricalTargets:
    """The target methods of a family whose `y` is the class index."""

    class_count: int

    def expand_targets(self, y: np.ndarray) -> np.ndarray:
        return (y[:, None] == np.arange(self.class_count)).astype(np.float64)

    def sum_class_weights(self, y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        return np.bincount(y.astype(np.intp), weights, self.class_count).astype(np.float64)

    def apply_class_weights(self, y: np.ndarray, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return y, factors[y.astype(np.intp)]
