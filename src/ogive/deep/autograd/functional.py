"""Whole Jacobians and Hessians of a function, a row for each backward pass."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.graph import enable_grad
from ..core.tensor import Tensor, wrap
from ..ops.shapes import stack
from .engine import grad, listed


def jacobian_blocks(
    output: Tensor, inputs: Sequence[Tensor], create_graph: bool = False
) -> tuple[Tensor, ...]:
    """For each input, the derivatives of `output`, in a tensor of shape `output.shape + input.shape`."""
    if not (output.requires_grad and output.numel()):
        return tuple(x.new_zeros((*output.shape, *x.shape)) for x in inputs)
    rows = []
    for position in np.ndindex(output.shape):
        unit = np.zeros_like(output._array)
        unit[position] = 1
        rows.append(grad(output, inputs, wrap(unit), True, create_graph, materialize_grads=True))
    return tuple(stack(column).reshape((*output.shape, *x.shape)) for x, column in zip(inputs, zip(*rows)))


@enable_grad
def jacobian(func: Callable[..., Any], inputs: Any, create_graph: bool = False) -> Any:
    """The derivative of each output of `func` for each input, nested in tuples as they are."""
    points = [
        x.clone() if create_graph and x.requires_grad else x.detach().requires_grad_() for x in listed(inputs)
    ]
    outputs = func(*points)
    blocks = [jacobian_blocks(output, points, create_graph) for output in listed(outputs)]
    rows = tuple(row[0] if isinstance(inputs, Tensor) else row for row in blocks)
    return rows[0] if isinstance(outputs, Tensor) else rows


def hessian(func: Callable[..., Tensor], inputs: Any, create_graph: bool = False) -> Any:
    """The second derivatives of a function with one scalar output."""

    def gradient(*points: Tensor) -> Any:
        return jacobian(lambda *x: func(*x).reshape(()), points[0] if single else points, create_graph=True)

    single = isinstance(inputs, Tensor)
    return jacobian(gradient, inputs, create_graph)
