"""The values that the Newton loop passes around, and the only arithmetic that it does on them."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.linalg.blas import daxpy

from ogive.backends.array_api import get_namespace

type Vector = Any
"""A float64 array of coefficients, of any shape: a NumPy array, or an array on a device."""


@dataclass(frozen=True, eq=False)
class Iterate:
    """An objective evaluated at `coef`. A subclass may carry by-products, such as the Hessian."""

    coef: Vector
    value: float
    gradient: Vector
    """Gradient of the differentiable part of the objective."""


class Objective[I: Iterate](Protocol):
    """A function to minimise."""

    def evaluate_at(self, coef: Vector) -> I:
        """Return the value and gradient. The value is infinite or NaN outside the domain."""


class Step(NamedTuple):
    """A proposed move from the current iterate to `target`."""

    target: Vector
    slope: float
    """Change in the objective over the step if its differentiable part were linear."""
    may_extrapolate: bool = False
    """Whether the line search may go beyond `target`."""

    @property
    def decrement(self) -> float:
        """Decrease that the quadratic model predicts: half the squared Newton decrement."""
        return -0.5 * self.slope


def compute_inner_product(left: Vector, right: Vector) -> float:
    """Return the sum of the elementwise products."""
    if isinstance(left, np.ndarray):
        return float(left.reshape(-1) @ right.reshape(-1))
    return float(get_namespace(left).sum(left * right))


def add_scaled(vector: Vector, scale: float, other: Vector) -> None:
    """Add `scale * other` to the C-contiguous `vector` in place, without a temporary array."""
    if isinstance(vector, np.ndarray):
        daxpy(other.reshape(-1), vector.reshape(-1), a=scale)
    else:
        vector += scale * other
