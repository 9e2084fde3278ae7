"""Weighted sums over encoded rows of a prediction, and of its gradient in the model's parameters."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from ogive.errors import InputError
from ogive.families import MAX_REPORTED_CLASSES, Binomial, Ordinal, compute_sigmoid
from ogive.model import Model
from ogive.model.wald import Parameters
from ogive.preprocessing import DIFFERENCE_STEPS, Design, EffectRows


class Averager:
    """Each sum has a row for each of `classes`: the value, then its gradient in `Parameters.values`.

    A model without standard errors needs no gradient, so its sums have one column.
    """

    is_whitened = False
    """Whether the gradient is by independent standard normal errors instead."""

    def __init__(self, model: Model) -> None:
        self.model, self.parameters = model, Parameters(model)
        self.has_gradient = model.uncertainty is not None

    @cached_property
    def classes(self) -> list[int]:
        """The indices of the classes that are reported."""
        return list(self.model.class_suffixes)

    @cached_property
    def gradient_size(self) -> int:
        """The number of columns of a sum after the first."""
        return len(self.parameters.values) * self.has_gradient

    def sum_values(self, design: Design, weights: np.ndarray) -> np.ndarray:
        """Return the sum of the prediction."""
        raise NotImplementedError

    def sum_derivatives(self, design: Design, derivative: Design, weights: np.ndarray) -> np.ndarray:
        """Return the sum of the prediction's derivative, given the `derivative` of the terms."""
        raise NotImplementedError

    def _apply_chain_rule(self, design: Design, partial: Callable[[int, int], np.ndarray]) -> np.ndarray:
        """`partial(c, k)` is each row's weighted derivative, for class c, in linear predictor k."""
        columns = self.parameters.free_columns
        gradient = [[_sum_terms(design, partial(c, k)) for k in columns] for c in self.classes]
        return np.swapaxes(gradient, 1, 2).reshape(len(self.classes), -1)


class LogOddsAverager(Averager):
    """The linear predictor without its offset, for each class that has coefficients."""

    @cached_property
    def classes(self) -> list[int]:
        return self.parameters.free_columns

    def sum_values(self, design: Design, weights: np.ndarray) -> np.ndarray:
        sums = _sum_terms(design, weights)
        values = (sums @ self.model.coef[:, self.classes])[:, None]
        return (
            np.hstack([values, self.parameters.expand_constraints(sums[None])])
            if self.has_gradient
            else values
        )

    def sum_derivatives(self, design: Design, derivative: Design, weights: np.ndarray) -> np.ndarray:
        return self.sum_values(derivative, weights)


class SinglePredictorAverager(Averager):
    """The probabilities of a binomial or ordinal model, under any link."""

    def sum_values(self, design: Design, weights: np.ndarray) -> np.ndarray:
        family, predictor = self.model.family, design.compute_linear_predictor(self.model.coef)
        p = family.compute_probabilities(predictor)
        columns = [(weights @ p)[self.classes]]
        if self.has_gradient and family == Binomial():  # The logistic density needs no further exponential.
            columns.append(self._apply_chain_rule(design, lambda c, _: weights * p[:, 0] * p[:, 1]))
        elif self.has_gradient:
            first, _ = family.compute_probability_derivatives(predictor)
            columns.append(self._apply_chain_rule(design, lambda c, _: weights * first[:, c]))
            if isinstance(family, Ordinal):
                densities, _ = family.compute_threshold_densities(predictor)
                columns.append(self._difference_thresholds(weights @ densities))
        return np.column_stack(columns)

    def sum_derivatives(self, design: Design, derivative: Design, weights: np.ndarray) -> np.ndarray:
        family, predictor = self.model.family, design.compute_linear_predictor(self.model.coef)
        slopes = weights * derivative.compute_linear_predictor(self.model.coef)[:, 0]
        first, second = family.compute_probability_derivatives(predictor)
        columns = [(slopes @ first)[self.classes]]
        if self.has_gradient:
            direct = self._apply_chain_rule(derivative, lambda c, _: weights * first[:, c])
            columns.append(direct + self._apply_chain_rule(design, lambda c, _: slopes * second[:, c]))
            if isinstance(family, Ordinal):
                _, density_slopes = family.compute_threshold_densities(predictor)
                columns.append(self._difference_thresholds(-slopes @ density_slopes))
        return np.column_stack(columns)

    def _difference_thresholds(self, cumulative: np.ndarray) -> np.ndarray:
        """Convert the derivative of each P(Y <= j) in threshold j to the gradient of each P(Y = j)."""
        return np.diff(np.diag(cumulative), axis=0, prepend=0, append=0)[self.classes]


class MultinomialAverager(Averager):
    """The probabilities of a multinomial model."""

    def sum_values(self, design: Design, weights: np.ndarray) -> np.ndarray:
        p = self.model.family.compute_probabilities(design.compute_linear_predictor(self.model.coef))
        columns = [weights @ p]
        if self.has_gradient:
            columns.append(
                self._apply_chain_rule(design, lambda c, k: weights * p[:, c] * ((c == k) - p[:, k]))
            )
        return np.column_stack(columns)

    def sum_derivatives(self, design: Design, derivative: Design, weights: np.ndarray) -> np.ndarray:
        p = self.model.family.compute_probabilities(design.compute_linear_predictor(self.model.coef))
        slope = derivative.compute_linear_predictor(self.model.coef)
        slope -= np.vecdot(p, slope)[:, None]  # Now the derivative of each log-probability.
        columns = [weights @ (p * slope)]
        if self.has_gradient:
            weighted = weights[:, None] * p
            direct = self._apply_chain_rule(derivative, lambda c, k: weighted[:, c] * ((c == k) - p[:, k]))
            indirect = self._apply_chain_rule(
                design,
                lambda c, k: weighted[:, c] * (((c == k) - p[:, k]) * slope[:, c] - p[:, k] * slope[:, k]),
            )
            columns.append(direct + indirect)
        return np.column_stack(columns)


class GroupedAverager(Averager):
    """The probabilities of a model with groups, whose intercepts are uncertain too.

    A gradient has an entry for each column of the covariance root, and then one for each level. The designs'
    groups must be `EffectRows`.
    """

    is_whitened = True

    @cached_property
    def gradient_size(self) -> int:
        level_count = sum(len(variable.levels) for variable in self.model.encoder.group_variables)
        return self.parameters.root.shape[1] + level_count if self.has_gradient else 0

    def sum_values(self, design: Design, weights: np.ndarray) -> np.ndarray:
        return self._sum_rows(design, None, weights)

    def sum_derivatives(self, design: Design, derivative: Design, weights: np.ndarray) -> np.ndarray:
        return self._sum_rows(design, derivative, weights)

    def _sum_rows(self, design: Design, derivative: Design | None, weights: np.ndarray) -> np.ndarray:
        assert isinstance(groups := design.groups, EffectRows)
        ungrouped, width = replace(design, groups=None), np.ptp(DIFFERENCE_STEPS)

        def evaluate(coef: np.ndarray, groups: EffectRows, shift: float = 0.0) -> np.ndarray:
            predictor = ungrouped.compute_linear_predictor(coef)[:, 0] + shift
            if derivative is None:
                return weights * compute_sigmoid(groups.compute_log_odds(predictor))
            return (
                weights * groups.compute_slopes(predictor) * derivative.compute_linear_predictor(coef)[:, 0]
            )

        coef = self.model.coef
        sums = [evaluate(coef, groups).sum()]
        if not self.has_gradient:
            return np.array([sums])
        for component, direction in enumerate(self.parameters.root.T[:, :, None]):
            above, below = (
                evaluate(coef + h * direction, groups.perturb(component, h)) for h in DIFFERENCE_STEPS
            )
            sums.append((above - below).sum() / width)
        gradients = [np.array(sums)]
        if self.model.encoder.group_variables:
            above, below = (evaluate(coef, groups, shift) for shift in DIFFERENCE_STEPS)
            gradients += groups.sum_by_level((above - below) / width)
        return np.concatenate(gradients)[None]


def build_probability_averager(model: Model) -> Averager:
    """Return the averager of the model's probabilities."""
    if isinstance(model.family, Ordinal) and len(model.classes) > MAX_REPORTED_CLASSES:
        raise InputError(
            f"Average probabilities need at most {MAX_REPORTED_CLASSES} ordered classes, and this model has "
            f"{len(model.classes):,}."
        )
    if model.encoder.outcome.grouping:
        return GroupedAverager(model)
    return MultinomialAverager(model) if model.family.predictor_count > 1 else SinglePredictorAverager(model)


def _sum_terms(design: Design, weights: np.ndarray) -> np.ndarray:
    """Return the weighted sum of each term, and last that of the intercept."""
    sums = np.append(design.compute_weighted_sums(weights), weights.sum() * design.intercept)
    for unseen in design.unseen_encodings:
        np.add.at(sums, unseen.terms, weights[unseen.rows] @ unseen.scale * unseen.frequencies)
    return sums
