"""The tensors that training changes."""

from typing import Any

from ..core.tensor import Tensor


class Parameter(Tensor):
    """A tensor that a module is to train. It shares its memory with `data`."""

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        data = Tensor() if data is None else data
        if not isinstance(data, Tensor):
            raise TypeError(f"A Parameter is made from a tensor, not from {type(data).__name__}.")
        self._hold(data._materialize(), data._counter)
        self.requires_grad = requires_grad

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


def clear_grads(parameters: Any, set_to_none: bool) -> None:
    """Drop each parameter's gradient, or fill it with zeros."""
    for parameter in parameters:
        if set_to_none:
            parameter._grad = None
        elif parameter._grad is not None:
            parameter._grad.detach_().zero_()
