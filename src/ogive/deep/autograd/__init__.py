"""Automatic differentiation."""

from ..core.graph import enable_grad, no_grad, set_grad_enabled
from ..core.tensor import Tensor
from . import functional
from .checks import GradcheckError, gradcheck, gradgradcheck
from .engine import backward, grad
from .function import Function

__all__ = [
    "Function", "GradcheckError", "Variable", "backward", "enable_grad", "functional", "grad", "gradcheck",
    "gradgradcheck", "no_grad", "set_grad_enabled",
]  # fmt: skip


def Variable(data: Tensor, requires_grad: bool = False) -> Tensor:
    """A new leaf on the memory of `data`, as older tutorials write it."""
    return data.detach().requires_grad_(requires_grad)
