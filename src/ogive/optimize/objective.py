"""The objective of a penalised fit: the loss of a data set plus a penalty."""

from dataclasses import dataclass

import numpy as np

from ogive.data.dataset import Dataset, DatasetStatistics, compute_statistics
from ogive.linalg import Array
from ogive.optimize.iterate import Iterate, compute_inner_product
from ogive.optimize.loss import compute_loss_gradient
from ogive.optimize.penalty import ElasticNetPenalty, Penalty


@dataclass(frozen=True, eq=False)
class LossIterate(Iterate):
    """An iterate that keeps its loss apart from the penalty, so that another penalty can reuse it."""

    loss: float
    loss_gradient: Array


class PenalizedLoss:
    """Evaluates iterates, and counts the passes over the data that this takes."""

    def __init__(
        self, data: Dataset, penalty: Penalty, intercept: bool, statistics: DatasetStatistics | None = None
    ) -> None:
        self.data, self.intercept = data, intercept
        self.statistics = statistics or compute_statistics(data)
        self.penalty = ElasticNetPenalty(penalty, self.statistics.column_count + 1)
        self.pass_count = 0

    def build_null_coefficients(self) -> Array:
        """Return the coefficients of the model that has only an intercept."""
        statistics = self.statistics
        return statistics.family.build_null_coefficients(
            statistics.column_count, statistics.class_weight_sums, self.intercept
        )

    def normalize_guess(self, guess: Array) -> Array:
        """Return a copy of `guess` without an excluded intercept or a shift that is common to all classes."""
        coef = np.array(guess, np.float64, order="C")
        if self.statistics.family.is_shift_invariant and self.penalty.is_smooth:
            coef -= coef.mean(axis=1, keepdims=True)
        coef[-1] *= self.intercept
        return coef

    def evaluate_at(self, coef: Array) -> LossIterate:
        """Make one pass over the data."""
        self.pass_count += 1
        coef.setflags(write=False)  # A partition can then cache per-row results by the identity of `coef`.
        return self.add_penalty(coef, *compute_loss_gradient(self.data, coef))

    def add_penalty(self, coef: Array, loss: float, loss_gradient: Array) -> LossIterate:
        """Build the iterate at `coef` from a loss and gradient that are already known."""
        gradient = self.penalty.l2 * coef
        value = loss + 0.5 * compute_inner_product(gradient, coef) + self.penalty.compute_l1_term(coef)
        gradient += loss_gradient
        if not self.intercept:
            gradient[-1] = 0
        return LossIterate(coef, value, gradient, loss, loss_gradient)

    def compute_slope(self, iterate: Iterate, target: Array) -> float:
        """Return `Step.slope` for the move from `iterate` to `target`."""
        l1_change = (self.penalty.l1 * (abs(target) - abs(iterate.coef))).sum()
        return compute_inner_product(iterate.gradient, target - iterate.coef) + float(l1_change)
