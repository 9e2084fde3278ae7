"""Every operation as a method of `Tensor`, with its operator and its in-place form."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.dtypes import CATEGORY
from ..core.graph import enable_grad
from ..core.tensor import Tensor
from ..core.writes import is_recorded, rebuild, write
from . import creation, elementwise, indexing, products, random, reductions, shapes
from .arguments import operand

Method = Callable[..., Any]

_NOT_METHODS = {
    "broadcast_tensors", "cat", "cdist", "column_stack", "concat", "concatenate", "einsum", "hstack", "isin",
    "meshgrid", "stack", "std_mean", "tensordot", "var_mean", "vstack",
}  # fmt: skip
_IN_PLACE = [
    "abs", "add", "addcdiv", "addcmul", "bitwise_and", "bitwise_or", "bitwise_xor", "ceil", "clamp",
    "clamp_max", "clamp_min", "clip", "cos", "cumsum", "div", "erf", "exp", "expm1", "floor", "floor_divide",
    "fmod", "index_add", "index_fill", "index_put", "lerp", "log", "log1p", "logical_and", "logical_not",
    "logical_or", "masked_fill", "mul", "nan_to_num", "neg", "pow", "reciprocal", "relu", "remainder",
    "round", "rsqrt", "scatter", "scatter_add", "sigmoid", "sign", "sin", "sqrt", "square", "sub", "tan",
    "tanh", "tril", "triu", "trunc",
]  # fmt: skip
_ARITHMETIC = {
    "add": "add", "sub": "sub", "mul": "mul", "truediv": "div", "floordiv": "floor_divide",
    "mod": "remainder", "pow": "pow", "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor",
    "matmul": "matmul",
}  # fmt: skip
_OTHER_OPERATORS = {
    "lt": "lt", "le": "le", "gt": "gt", "ge": "ge", "neg": "neg", "abs": "abs", "invert": "bitwise_not",
}  # fmt: skip


def in_place(function: Method) -> Method:
    """The form of `function` that writes its result over its first argument."""

    def update(input: Tensor, *args: Any, **options: Any) -> Tensor:
        operands = [input, *args]
        if is_recorded(*operands, *options.values()):
            # The rules may need the old values, which are about to be overwritten.
            old = [x.clone() if getattr(x, "_counter", None) is input._counter else x for x in operands]
            result = function(*old, **options)
        else:
            result = function(*operands, **options)
        if result._array.shape != input._array.shape:
            raise RuntimeError(f"A result of {result.shape} does not fit in place in {input.shape}.")
        if CATEGORY[result._array.dtype.kind] > CATEGORY[input._array.dtype.kind]:
            raise RuntimeError(f"A result of type {result.dtype} can't be cast in place to {input.dtype}.")
        return write(input, result, derived=True)

    update.__doc__ = f"In place: {function.__doc__}"
    return update


def _reshaping_in_place(function: Method) -> Method:
    def update(input: Tensor, *args: Any, **options: Any) -> Tensor:
        if input._node is not None and input.is_leaf:
            raise RuntimeError("A leaf tensor that requires grad cannot be reshaped in place.")
        view = enable_grad(function)(input, *args, **options)  # The history must follow the new shape.
        input._array = view._array
        input._adopt(view._node)
        return input

    return update


def _reflected(function: Method) -> Method:
    return lambda input, other: function(other, input)


def _equality(function: Method) -> Method:
    comparable = (Tensor, int, float, np.ndarray, np.generic)
    return lambda input, other: function(input, other) if isinstance(other, comparable) else NotImplemented


def _methods() -> dict[str, Any]:
    methods: dict[str, Any] = {}
    for module in (elementwise, indexing, products, reductions, shapes):
        methods |= {name: getattr(module, name) for name in module.__all__ if name not in _NOT_METHODS}
    methods |= creation.METHODS | random.METHODS | shapes.METHODS
    methods |= {f"{name}_": in_place(methods[name]) for name in _IN_PLACE}
    methods |= {
        f"{name}_": _reshaping_in_place(methods[name]) for name in ("squeeze", "unsqueeze", "t", "transpose")
    }
    for symbol, name in _ARITHMETIC.items():
        methods[f"__{symbol}__"], methods[f"__r{symbol}__"] = methods[name], _reflected(methods[name])
        if f"{name}_" in methods:
            methods[f"__i{symbol}__"] = methods[f"{name}_"]
    methods |= {f"__{symbol}__": methods[name] for symbol, name in _OTHER_OPERATORS.items()}
    return methods | {
        "__eq__": _equality(elementwise.eq),
        "__ne__": _equality(elementwise.ne),
        "__pos__": lambda input: input,
        "__getitem__": indexing.getitem,
        "__setitem__": indexing.setitem,
        "__reversed__": lambda input: input.flip(0),
        "where": lambda input, condition, other: elementwise.where(condition, input, other),
        "copy_": lambda input, src: write(input, src),
        "fill_": lambda input, value: write(input, operand(value)),
        "zero_": lambda input: write(input, 0),
        "fill_diagonal_": lambda input, fill_value: (input.diagonal().fill_(fill_value), input)[1],
        "_rebuild": rebuild,
    }


def install() -> None:
    """Complete the `Tensor` class. The operations are written in terms of it, so it cannot import them."""
    for name, method in _methods().items():
        setattr(Tensor, name, method)
