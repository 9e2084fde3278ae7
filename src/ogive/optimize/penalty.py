"""What is added to the loss: ridge and lasso terms, and bounds. None of them applies to the intercept."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from ogive.backends.array_api import Device, get_namespace
from ogive.errors import InputError
from ogive.linalg import Array


@dataclass(frozen=True, eq=False)
class Penalty:
    """sum(l1 * |w|) + sum(l2 * w**2) / 2, with lower <= w <= upper. Each is a number, or one per column."""

    l1: Any = 0.0
    l2: Any = 0.0
    lower: Any = None
    upper: Any = None

    @classmethod
    def elastic(
        cls,
        C: float,
        l1_ratio: float = 0.0,
        factors: Any = None,
        scales: Any = None,
        lower: Any = None,
        upper: Any = None,
    ) -> Penalty:
        """The elastic net of strength `factors / C` on `scales * w`, which standardises without a copy."""
        strength = 1 / C if factors is None else np.asarray(factors, np.float64) / C
        scale = 1.0 if scales is None else np.asarray(scales, np.float64)
        return cls(strength * l1_ratio * scale, strength * (1 - l1_ratio) * scale**2, lower, upper)

    def scale(self, factor: float) -> Penalty:
        """Return the same penalty, `factor` times as strong."""
        return Penalty(self.l1 * factor, self.l2 * factor, self.lower, self.upper)


def _broadcast(values: Any, length: int, intercept_value: float) -> Array:
    values = np.asarray(values, np.float64)
    if values.ndim and len(values) != length - 1:
        raise InputError(f"X has {length - 1} columns, but the penalty or bounds give {len(values)}.")
    result = np.empty((length, values.shape[1] if values.ndim == 2 else 1))
    result[:-1], result[-1] = values[:, None] if values.ndim == 1 else values, intercept_value
    return result


class ElasticNetPenalty:
    """A `Penalty` broadcast against a coefficient array with `length` rows, the intercept last."""

    def __init__(self, penalty: Penalty, length: int) -> None:
        self.l1, self.l2 = _broadcast(penalty.l1, length, 0), _broadcast(penalty.l2, length, 0)
        self.is_bounded = penalty.lower is not None or penalty.upper is not None
        self.has_l1 = bool(self.l1.any())
        self.is_smooth = not (self.has_l1 or self.is_bounded)
        self.lower = _broadcast(-np.inf if penalty.lower is None else penalty.lower, length, -np.inf)
        self.upper = _broadcast(np.inf if penalty.upper is None else penalty.upper, length, np.inf)
        if self.is_bounded and not (self.lower <= self.upper).all():
            raise InputError("Each lower bound must be a number no larger than its upper bound.")

    def select_columns(self, columns: Array) -> Penalty:
        """Return the penalty on the columns with these indices."""
        parts = (self.l1, self.l2, self.lower, self.upper) if self.is_bounded else (self.l1, self.l2)
        return Penalty(*(part.take(columns, 0) for part in parts))

    def upload(self, device: Device) -> ElasticNetPenalty:
        """Return a copy for coefficients on `device`. `compute_optimal_shift` remains for NumPy alone."""
        result = copy.copy(self)
        result.l1, result.l2, result.lower, result.upper = map(
            device.upload, (self.l1, self.l2, self.lower, self.upper)
        )
        return result

    def project(self, coef: Array) -> Array:
        """Return the nearest coefficients within the bounds."""
        return get_namespace(coef).clip(coef, self.lower, self.upper) if self.is_bounded else coef

    def compute_l1_term(self, coef: Array) -> float:
        """Return sum(l1 * |coef|)."""
        return float(get_namespace(coef).sum(self.l1 * abs(coef))) if self.has_l1 else 0.0

    def compute_min_norm_subgradient(self, coef: Array, gradient: Array) -> Array:
        """Return the objective's smallest subgradient, given the `gradient` of its differentiable part."""
        if self.is_smooth:
            return gradient
        xp, l1 = get_namespace(coef), self.l1
        if not self.is_bounded:
            return gradient + xp.where(coef != 0, xp.copysign(l1, coef), -xp.clip(gradient, -l1, l1))
        right = xp.minimum(gradient + xp.where(coef < 0, -l1, l1), 0.0)
        left = xp.maximum(gradient + xp.where(coef > 0, l1, -l1), 0.0)
        return xp.where(coef < self.upper, right, 0.0) + xp.where(coef > self.lower, left, 0.0)

    def find_free(self, coef: Array) -> Array:
        """Return the mask of coefficients that are neither zero under an L1 term nor at a bound."""
        return ((coef != 0) | (self.l1 == 0)) & (coef > self.lower) & (coef < self.upper)

    def get_orthant_bounds(self, coef: Array, subgradient: Array) -> tuple[Array, Array]:
        """Return the box on which the penalty is smooth. A zero takes the side opposite to `subgradient`."""
        xp = get_namespace(coef)
        side, has_l1 = xp.where(coef != 0, coef, -subgradient), self.l1 > 0
        lower = xp.where(has_l1 & (side >= 0), xp.maximum(self.lower, 0.0), self.lower)
        return lower, xp.where(has_l1 & (side <= 0), xp.minimum(self.upper, 0.0), self.upper)

    def compute_optimal_shift(self, coef: Array, columns: Array) -> Array:
        """For each of `columns`, return the constant to subtract from all classes for the least penalty.

        No softmax probability depends on it. It lies between the median (lasso) and the mean (ridge).
        """
        values, class_count = coef[columns], coef.shape[1]
        l1, l2 = self.l1[columns], self.l2[columns]
        ratio = l1 / np.maximum(l2, 1e-100 * l1 + 1e-300)
        stationary = values.mean(axis=1, keepdims=True) + ratio * np.linspace(-1, 1, class_count + 1)
        shift = np.sort(np.hstack([values, stationary]), axis=1)[:, class_count]
        # An even number of classes has an interval of medians, and an endpoint gives an exact zero.
        low, high = np.sort(values, axis=1)[:, [(class_count - 1) // 2, class_count // 2]].T
        is_pure_lasso = (l1[:, 0] > 0) & (l2[:, 0] == 0)
        shift = np.where(is_pure_lasso, np.where(np.abs(low) < np.abs(high), low, high), shift)
        min_shift, max_shift = (values - self.upper[columns]).max(1), (values - self.lower[columns]).min(1)
        return np.clip(shift, min_shift, max_shift)[:, None]
