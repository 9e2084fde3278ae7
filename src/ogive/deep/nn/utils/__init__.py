"""Gradient clipping, and parameters as one vector."""

from collections.abc import Iterable

from ...autograd.engine import Tensors, listed
from ...core.tensor import Tensor
from ...ops.creation import tensor
from ...ops.shapes import cat, stack
from . import rnn

__all__ = ["clip_grad_norm_", "clip_grad_value_", "parameters_to_vector", "rnn", "vector_to_parameters"]


def _grads(parameters: Tensors) -> list[Tensor]:
    return [parameter.grad.detach() for parameter in listed(parameters) if parameter.grad is not None]


def clip_grad_norm_(
    parameters: Tensors, max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> Tensor:
    """Scale the gradients down, together, to a norm of at most `max_norm`. Return the norm they had."""
    grads, order = _grads(parameters), float(norm_type)
    norm = stack([grad.norm(order) for grad in grads]).norm(order) if grads else tensor(0.0)
    if error_if_nonfinite and not norm.isfinite():
        raise RuntimeError("The norm of the gradients is non-finite, so they cannot be clipped.")
    factor = max_norm / (norm + 1e-6)
    if not factor >= 1:
        for grad in grads:
            grad.mul_(factor)
    return norm


def clip_grad_value_(parameters: Tensors, clip_value: float) -> None:
    """Bring each element of each gradient within `clip_value` of zero."""
    for grad in _grads(parameters):
        grad.clamp_(-clip_value, clip_value)


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The parameters, end to end."""
    return cat([parameter.flatten() for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Set the parameters from a vector like that of `parameters_to_vector`."""
    parameters = list(parameters)
    for parameter, values in zip(parameters, vec.split([parameter.numel() for parameter in parameters])):
        parameter.data = values.view_as(parameter)
