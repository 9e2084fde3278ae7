"""Linear maps, dropout and reshaping.

A layer with parameters takes `dtype` and `device` as its last keywords (`factory`).
"""

import math
from typing import Any

from ..core.tensor import Tensor
from ..ops.creation import empty
from . import functional as F
from . import init
from .module import Module, options_as_fields
from .parameter import Parameter

__all__ = ["Dropout", "Dropout2d", "Flatten", "Identity", "Linear", "Unflatten"]


def blank(*shape: int, dtype: Any = None, device: Any = None) -> Parameter:
    """A parameter that is yet to be initialised."""
    return Parameter(empty(shape, dtype=dtype, device=device))


class Weighted(Module):
    """A layer with a `weight` and perhaps a `bias`, which start uniform within 1 / sqrt(fan in)."""

    def __init__(self, shape: tuple[int, ...], biases: int | None, **factory: Any) -> None:
        self.weight = blank(*shape, **factory)
        self.register_parameter("bias", None if biases is None else blank(biases, **factory))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new starting values."""
        bound = 1 / math.sqrt(math.prod(self.weight.shape[1:]) or 1)
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                init.uniform_(parameter, -bound, bound)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, bias={self.bias is not None}"


class Linear(Weighted):
    """input @ weight.T + bias: the scores of `out_features` logistic regressions."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True, **factory: Any) -> None:
        self.in_features, self.out_features = in_features, out_features
        super().__init__((out_features, in_features), out_features if bias else None, **factory)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)


@options_as_fields
class Dropout(Module):
    """In training, zero each element with probability `p`, and scale up the rest."""

    p: float = 0.5
    inplace: bool = False

    def __post_init__(self) -> None:
        F.dropout(empty(0), self.p, training=False)  # Refuses a bad `p` now, not at first use.

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout(input, self.p, self.training, self.inplace)


class Dropout2d(Dropout):
    """`Dropout` of whole channels."""

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout2d(input, self.p, self.training, self.inplace)


@options_as_fields
class Flatten(Module):
    """Merge a run of dimensions, by default all but the batch."""

    start_dim: int = 1
    end_dim: int = -1

    def forward(self, input: Tensor) -> Tensor:
        return input.flatten(self.start_dim, self.end_dim)


@options_as_fields
class Unflatten(Module):
    """Split one dimension into several."""

    dim: int
    unflattened_size: tuple[int, ...]

    def forward(self, input: Tensor) -> Tensor:
        return input.unflatten(self.dim, self.unflattened_size)


class Identity(Module):
    """Return the input. It takes any arguments, so that it can stand in for any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def forward(self, input: Any) -> Any:
        return input
