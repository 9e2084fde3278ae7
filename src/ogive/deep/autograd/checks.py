"""Checking derivatives against finite differences."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.graph import enable_grad
from ..core.tensor import Tensor, wrap
from .engine import grad, listed
from .functional import jacobian_blocks


class GradcheckError(RuntimeError):
    """A derivative disagrees with its finite difference."""


def _variables(inputs: Any) -> list[Tensor]:
    return [x for x in inputs if isinstance(x, Tensor) and x.requires_grad]


def _floats(outputs: Any) -> list[Tensor]:
    return [out for out in listed(outputs) if out.is_floating_point()]


@enable_grad
def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Compare every derivative of `func(*inputs)` with a central difference. Inputs should be float64."""
    inputs = listed(inputs)
    variables = _variables(inputs)
    if not variables:
        raise ValueError("gradcheck needs at least one input that requires grad.")
    if any(x.element_size() < 8 for x in variables):
        warnings.warn("gradcheck is likely to fail on inputs that are not float64.", stacklevel=3)

    def nudged(x: Tensor, position: tuple[int, ...], step: float) -> list[np.ndarray]:
        original = x._array[position]
        x._array[position] = original + step  # In place, as `func` may reach x through a module.
        try:
            return [out._array.astype(float) for out in _floats(func(*inputs))]
        finally:
            x._array[position] = original

    analytic = [jacobian_blocks(out, variables) for out in _floats(func(*inputs))]
    for i, x in enumerate(variables):
        for position in np.ndindex(x.shape):
            for k, (above, below) in enumerate(zip(nudged(x, position, eps), nudged(x, position, -eps))):
                expected, found = (above - below) / (2 * eps), analytic[k][i]._array[(..., *position)]
                if not np.allclose(found, expected, rtol, atol):
                    if not raise_exception:
                        return False
                    raise GradcheckError(
                        f"Jacobian mismatch for output {k} with respect to input {i} at {position}:\n"
                        f"numerical: {expected}\nanalytical: {found}"
                    )
    return True


@enable_grad
def gradgradcheck(func: Callable[..., Any], inputs: Any, grad_outputs: Any = None, **options: Any) -> bool:
    """`gradcheck`, with its options, on the gradient of `func`: a check of the second derivatives."""
    inputs = listed(inputs)
    if grad_outputs is None:
        random = np.random.default_rng(0)
        grad_outputs = [
            wrap(random.uniform(-1, 1, out.shape).astype(out._array.dtype)).requires_grad_()
            for out in _variables(listed(func(*inputs)))
        ]

    def gradient(*args: Any) -> tuple[Tensor, ...]:
        points, weights = args[: len(inputs)], args[len(inputs) :]
        outputs = _variables(listed(func(*points)))
        return grad(outputs, _variables(points), weights, create_graph=True, materialize_grads=True)

    return gradcheck(gradient, (*inputs, *listed(grad_outputs)), **options)
