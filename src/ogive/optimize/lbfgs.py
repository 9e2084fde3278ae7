"""L-BFGS: an approximate inverse Hessian, corrected by the curvature that recent steps have measured."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ogive.optimize.iterate import Vector, add_scaled, compute_inner_product

type Preconditioner = Callable[[Vector], Vector]
"""Multiplies by an approximate inverse Hessian, and returns a new C-contiguous array."""


class CurvaturePair(NamedTuple):
    """The pair (s, y) of L-BFGS, and s'y."""

    step: Vector
    gradient_change: Vector
    inner_product: float


def make_curvature_pair(step: Vector, gradient_change: Vector) -> CurvaturePair:
    """Pair a step with the change in the gradient over it."""
    return CurvaturePair(step, gradient_change, compute_inner_product(step, gradient_change))


def compute_initial_scale(precondition: Preconditioner, pair: CurvaturePair) -> float:
    """Return the Oren-Luenberger scaling s'y / y'Py of the preconditioner P, capped at 1000."""
    predicted = compute_inner_product(pair.gradient_change, precondition(pair.gradient_change))
    return pair.inner_product / max(predicted, 1e-3 * pair.inner_product)


def apply_lbfgs_inverse(
    precondition: Preconditioner, history: Sequence[CurvaturePair], gradient: Vector, scale: float = 1.0
) -> Vector:
    """Run the two-loop recursion on a C-contiguous `gradient`, starting from `scale` times `precondition`."""
    vector, weights = 1.0 * gradient, []
    for step, gradient_change, inner_product in reversed(history):
        weights.append(compute_inner_product(step, vector) / inner_product)
        add_scaled(vector, -weights[-1], gradient_change)
    vector = precondition(vector)
    vector *= scale
    for step, gradient_change, inner_product in history:
        add_scaled(
            vector, weights.pop() - compute_inner_product(gradient_change, vector) / inner_product, step
        )
    return vector
