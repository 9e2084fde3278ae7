"""The ordinal loss as a function of the slopes and the thresholds together.

A row depends on two adjacent thresholds only, so their block of the Hessian is tridiagonal.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from ogive.backends import evaluate_intervals, multiply_sparse_left
from ogive.data import Dataset, Partition
from ogive.families import IntervalLoss, Ordinal
from ogive.linalg import Array, BorderedFactor, BorderedTridiagonal
from ogive.optimize.iterate import Iterate

MIN_GRADIENT = 1e-100
"""A limit with a smaller derivative contributes no curvature to its row."""
_MIN_CENTERED_FRACTION = 1e-12  # A smaller fraction of a sum of squares is rounding error.


@dataclass(frozen=True, eq=False)
class OrdinalIterate(Iterate):
    """The objective at `coef`, a vector of the slopes and then the thresholds."""

    loss: float
    hessian: BorderedTridiagonal
    """That of the loss."""
    ridge: Array | float

    @cached_property
    def factor(self) -> BorderedFactor:
        """The factorisation of the objective's Hessian."""
        return BorderedFactor(self.hessian, self.ridge)


@dataclass(frozen=True, eq=False)
class OrdinalLoss:
    """The weighted loss plus sum(ridge * slopes**2) / 2. The thresholds are those for X - center."""

    data: Dataset
    center: Array
    ridge: Array | float = 0.0
    is_wide: bool = False
    """Whether to approximate the slopes' part of the Hessian by its diagonal. Iterates then omit it."""

    def evaluate_at(self, coef: Array) -> OrdinalIterate:
        """See `Objective`. The value is infinite unless the thresholds increase."""
        slopes, thresholds = np.split(coef, [len(self.center)])
        if not (np.diff(thresholds) > 0).all():
            empty = BorderedTridiagonal(*np.empty((4, 0)))
            return OrdinalIterate(coef, np.inf, np.zeros_like(coef), np.inf, empty, self.ridge)
        loss, gradient, hessian = self.data.map_reduce(_sum_derivatives, coef, self.center, self.is_wide)
        gradient[: len(slopes)] += self.ridge * slopes
        value = loss + float(np.sum(self.ridge * slopes**2)) / 2
        return OrdinalIterate(coef, value, gradient, loss, hessian, self.ridge)

    def factorize_hessian(self, iterate: OrdinalIterate) -> Callable[[Array], Array]:
        """See `TwiceDifferentiable`."""
        if not self.is_wide:
            return iterate.factor.solve
        diagonal = (
            self.data.map_reduce(_sum_slope_curvatures, iterate.coef, self.center) + self.ridge + 1e-300
        )
        return lambda vector: np.append(
            vector[: len(diagonal)] / diagonal, iterate.factor.solve(vector[len(diagonal) :])
        )

    def compute_max_predictor_change(self, iterate: OrdinalIterate, displacement: Array) -> float:
        """Return the largest relative change, to first order, in a row's derivative by one of its limits.

        Below 1, the derivatives that a Newton step predicts keep their signs: they are a feasible dual point.
        """
        return max(self.data.map_reduce(_compute_max_change, iterate.coef, self.center, displacement))


def set_thresholds(partition: Partition, thresholds: Array) -> Partition:
    """Return the rows with these thresholds fixed in their family, so that `solve` can fit the slopes."""
    assert isinstance(partition.family, Ordinal)
    return replace(partition, family=partition.family.with_thresholds(thresholds))


def merge_classes(partition: Partition, groups: Array) -> Partition:
    """Return the rows with class k relabelled `groups[k]`. Merging adjacent classes keeps the true slopes."""
    family = Ordinal(int(groups[-1]) + 1, partition.family.link)
    return replace(partition, y=groups[partition.y.astype(np.intp)], family=family)


def evaluate_rows(partition: Partition, coef: Array, center: Array) -> IntervalLoss:
    """Return each row's weighted loss and derivatives, from the last pass if that was at `coef`."""
    key = np.append(coef, center)
    if np.array_equal(key, partition.cache.get("intervals", [None])[0]):
        return partition.cache["intervals"][1]
    partition.cache.pop("intervals", None)
    slopes, thresholds = np.split(coef, [len(center)])
    assert isinstance(partition.family, Ordinal)
    family, weights = partition.family.with_thresholds(thresholds), partition.weights
    predictor = partition.compute_linear_predictor(np.append(slopes, -center @ slopes)[:, None])[:, 0]
    if weights is not None:
        predictor[weights == 0] = 0
    values = evaluate_intervals(family, predictor, partition.y)
    if weights is not None:
        values *= weights
    partition.cache["intervals"] = key, IntervalLoss(*values)
    return IntervalLoss(*values)


def sum_second_derivatives(
    partition: Partition, center: Array, lower: Array, upper: Array, width: Array
) -> BorderedTridiagonal:
    """Sum the rows' matrices over the slopes and thresholds. See `IntervalLoss` for the three curvatures."""
    X, classes, class_count = partition.X, partition.y.astype(np.intp), partition.family.class_count
    lower_sums, upper_sums, width_sums = (
        np.bincount(classes, values, class_count) for values in (lower, upper, width)
    )
    shift_sums = lower_sums[1:] + upper_sums[:-1]
    dense, border = np.empty((0, 0)), np.empty((class_count - 1, 0))
    if len(center):
        dense = X.compute_gram(np.maximum(lower + upper, 0), center)[:-1, :-1]
        # Row k of this matrix is the lower limit of class k, and the first and the last limit are infinite.
        indices, pointers = np.column_stack([classes, classes + 1]).ravel(), 2 * np.arange(len(classes) + 1)
        entries = np.column_stack([lower, upper]).ravel(), indices, pointers
        sums = multiply_sparse_left(sp.csc_array(entries, (class_count + 1, len(classes))), X)
        border = np.outer(shift_sums, center) - sums[1:-1]
    return BorderedTridiagonal(
        dense, border, shift_sums + width_sums[1:] + width_sums[:-1], -width_sums[1:-1]
    )


def _sum_derivatives(
    partition: Partition, coef: Array, center: Array, is_wide: bool
) -> tuple[float, Array, BorderedTridiagonal]:
    rows, classes = evaluate_rows(partition, coef, center), partition.y.astype(np.intp)
    lower_sums, upper_sums = (
        np.bincount(classes, values, partition.family.class_count)
        for values in (rows.lower_gradient, rows.upper_gradient)
    )
    sums = partition.X.rmatvec((rows.lower_gradient + rows.upper_gradient)[:, None])[:, 0]
    gradient = np.concatenate([center * sums[-1] - sums[:-1], lower_sums[1:] + upper_sums[:-1]])
    curvatures = rows.lower_curvature, rows.upper_curvature, rows.width_curvature
    return (
        float(rows.loss.sum()),
        gradient,
        sum_second_derivatives(partition, center[:0] if is_wide else center, *curvatures),
    )


def _sum_slope_curvatures(partition: Partition, coef: Array, center: Array) -> Array:
    rows = evaluate_rows(partition, coef, center)
    curvature = np.maximum(rows.lower_curvature + rows.upper_curvature, 0)
    sums, squares = partition.X.compute_moments(curvature)
    return np.maximum(
        squares - center * (2 * sums - center * curvature.sum()), _MIN_CENTERED_FRACTION * squares
    )


def _compute_max_change(partition: Partition, coef: Array, center: Array, step: Array) -> list[float]:
    rows, classes = evaluate_rows(partition, coef, center), partition.y.astype(np.intp)
    slope_step, limit_step = step[: len(center)], np.pad(step[len(center) :], 1)
    shift = partition.X.matvec(np.append(slope_step, -center @ slope_step)[:, None])[:, 0]
    lower_step, upper_step = limit_step[classes] - shift, limit_step[1:][classes] - shift
    width_change = rows.width_curvature * (upper_step - lower_step)
    sides = (
        (rows.lower_curvature * lower_step - width_change, rows.lower_gradient),
        (rows.upper_curvature * upper_step + width_change, -rows.upper_gradient),
    )
    return [
        float(np.abs(change / np.maximum(gradient, MIN_GRADIENT)).max(initial=0))
        for change, gradient in sides
    ]
