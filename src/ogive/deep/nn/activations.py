"""Activation functions as modules."""

from typing import Any

from ..core.tensor import Tensor
from . import functional as F
from . import init as initial
from .layers import blank
from .module import Module, options_as_fields

__all__ = [
    "ELU", "GELU", "Hardtanh", "LeakyReLU", "LogSigmoid", "LogSoftmax", "Mish", "PReLU", "ReLU", "ReLU6",
    "SELU", "SiLU", "Sigmoid", "Softmax", "Softplus", "Softsign", "Tanh",
]  # fmt: skip


@options_as_fields
class ReLU(Module):
    """max(x, 0)."""

    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return F.relu(input, self.inplace)


@options_as_fields
class ReLU6(Module):
    """x brought within [0, 6]."""

    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return F.relu6(input, self.inplace)


@options_as_fields
class LeakyReLU(Module):
    """x where it is positive, and `negative_slope` * x elsewhere."""

    negative_slope: float = 0.01
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return F.leaky_relu(input, self.negative_slope, self.inplace)


@options_as_fields
class Hardtanh(Module):
    """x brought within bounds."""

    min_val: float = -1.0
    max_val: float = 1.0
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return F.hardtanh(input, self.min_val, self.max_val, self.inplace)


@options_as_fields
class ELU(Module):
    """x where it is positive, and `alpha` * (exp(x) - 1) elsewhere."""

    alpha: float = 1.0
    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return F.elu(input, self.alpha, self.inplace)


@options_as_fields
class SELU(Module):
    """`ELU`, scaled so that it keeps a mean of 0 and a variance of 1."""

    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return F.selu(input, self.inplace)


@options_as_fields
class GELU(Module):
    """x times the standard normal distribution function of x."""

    approximate: str = "none"

    def forward(self, input: Tensor) -> Tensor:
        return F.gelu(input, self.approximate)


@options_as_fields
class SiLU(Module):
    """x * sigmoid(x)."""

    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return F.silu(input, self.inplace)


@options_as_fields
class Mish(Module):
    """x * tanh(softplus(x))."""

    inplace: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return F.mish(input, self.inplace)


@options_as_fields
class Softplus(Module):
    """log(1 + exp(beta * x)) / beta."""

    beta: float = 1.0
    threshold: float = 20.0

    def forward(self, input: Tensor) -> Tensor:
        return F.softplus(input, self.beta, self.threshold)


class Sigmoid(Module):
    """1 / (1 + exp(-x))."""

    def forward(self, input: Tensor) -> Tensor:
        return F.sigmoid(input)


class LogSigmoid(Module):
    """log(sigmoid(x))."""

    def forward(self, input: Tensor) -> Tensor:
        return F.logsigmoid(input)


class Tanh(Module):
    """The hyperbolic tangent."""

    def forward(self, input: Tensor) -> Tensor:
        return F.tanh(input)


class Softsign(Module):
    """x / (1 + |x|)."""

    def forward(self, input: Tensor) -> Tensor:
        return F.softsign(input)


@options_as_fields
class Softmax(Module):
    """exp(x), scaled to sum to one along `dim`."""

    dim: int | None = None

    def forward(self, input: Tensor) -> Tensor:
        return F.softmax(input, self.dim)


@options_as_fields
class LogSoftmax(Module):
    """The logarithm of `Softmax`."""

    dim: int | None = None

    def forward(self, input: Tensor) -> Tensor:
        return F.log_softmax(input, self.dim)


class PReLU(Module):
    """A leaky ReLU whose slope, one in all or one for each channel, is trained."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25, **factory: Any) -> None:
        self.num_parameters = num_parameters
        self.weight = initial.constant_(blank(num_parameters, **factory), init)

    def forward(self, input: Tensor) -> Tensor:
        return F.prelu(input, self.weight)
