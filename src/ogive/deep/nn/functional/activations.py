"""Activation functions."""

import math
import warnings
from typing import Any

from ...core import primitives as prim
from ...core.tensor import Tensor
from ...ops import reductions
from ...ops.arguments import floating
from ...ops.elementwise import sigmoid, tanh, where
from ...ops.methods import in_place

__all__ = [
    "elu", "gelu", "hardtanh", "leaky_relu", "log_softmax", "logsigmoid", "mish", "prelu", "relu", "relu6",
    "selu", "sigmoid", "silu", "softmax", "softplus", "softsign", "tanh",
]  # fmt: skip


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(x, 0)."""
    return input.relu_() if inplace else prim.relu(input)


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """A leaky ReLU whose slope, one in all or one for each channel, is a tensor."""
    slope = weight.reshape((-1, *[1] * (input.ndim - 2)) if weight.numel() > 1 else ())
    return where(input > 0, input, input * slope)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """x where it is positive, and `negative_slope` * x elsewhere."""
    if inplace:
        return in_place(leaky_relu)(input, negative_slope)
    return prim.leaky(floating(input), input, negative_slope)


def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """x brought within bounds."""
    if inplace:
        return in_place(hardtanh)(input, min_val, max_val)
    if min_val > max_val:
        raise ValueError("min_val cannot be greater than max_val.")
    return input.clamp(min_val, max_val)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """x brought within [0, 6]."""
    return hardtanh(input, 0, 6, inplace)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, and `alpha` * (exp(x) - 1) elsewhere."""
    if inplace:
        return in_place(elu)(input, alpha)
    positive = input > 0
    return prim.keep(input, positive) + alpha * prim.keep(input, ~positive).expm1()


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """`elu`, scaled so that it keeps a mean of 0 and a variance of 1."""
    return in_place(selu)(input) if inplace else 1.0507009873554805 * elu(input, 1.6732632423543772)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """x times the standard normal distribution function of x, or an approximation to it by "tanh"."""
    if approximate == "tanh":
        return input * sigmoid(math.sqrt(8 / math.pi) * (input + 0.044715 * input**3))
    if approximate != "none":
        raise RuntimeError(f"approximate must be 'none' or 'tanh', not {approximate!r}.")
    return input * (0.5 + 0.5 * (input * math.sqrt(0.5)).erf())


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """x * sigmoid(x)."""
    return in_place(silu)(input) if inplace else input * sigmoid(input)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """x * tanh(softplus(x))."""
    return in_place(mish)(input) if inplace else input * tanh(prim.softplus(input))


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """log(1 + exp(beta * x)) / beta; just x once beta * x is past `threshold`."""
    scaled = input * beta
    return where(scaled > threshold, input, prim.softplus(scaled) / beta)


def logsigmoid(input: Tensor) -> Tensor:
    """log(sigmoid(x)), finite wherever x is."""
    return -prim.softplus(-floating(input))


def softsign(input: Tensor) -> Tensor:
    """x / (1 + |x|)."""
    return input / (1 + input.abs())


def _dim_or_guess(input: Tensor, dim: int | None) -> int:
    if dim is not None:
        return dim
    warnings.warn("Softmax was given no dim, and has guessed one: pass dim.", stacklevel=3)
    return 0 if input.ndim in (0, 1, 3) else 1


def softmax(input: Tensor, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    """exp(x), scaled to sum to one along `dim`."""
    return reductions.softmax(input, _dim_or_guess(input, dim), dtype)


def log_softmax(input: Tensor, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    """The logarithm of `softmax`, finite wherever x is."""
    return reductions.log_softmax(input, _dim_or_guess(input, dim), dtype)
