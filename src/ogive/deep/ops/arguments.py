"""Bringing what callers pass into the form that the primitives take."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import primitives as prim
from ..core.dtypes import common_dtype, dtype_of, numpy_dtype
from ..core.tensor import Tensor, raw, wrap

Operand = Tensor | float
Dims = int | tuple[int, ...] | list[int] | None


def axis_of(dim: int, ndim: int) -> int:
    """`dim` counted from the front. A scalar is taken to have one dimension."""
    count = ndim or 1
    if not -count <= dim < count:
        raise IndexError(
            f"Dimension out of range (expected to be in [{-count}, {count - 1}], but got {dim})."
        )
    return operator.index(dim) % count


def axes_of(dim: Dims, ndim: int) -> tuple[int, ...]:
    """The sorted axes that `dim` names; None and () name them all."""
    if type(dim) is int and ndim:
        return (axis_of(dim, ndim),)
    if dim is None or dim in ((), []):
        return tuple(range(ndim))
    axes = sorted([axis_of(one, ndim) for one in (dim if isinstance(dim, tuple | list) else [dim])])
    if len(set(axes)) < len(axes):
        raise RuntimeError(f"A dimension appears more than once in {dim}.")
    return tuple(axes) if ndim else ()


def numpy_names(function: Callable[..., Any]) -> Callable[..., Any]:
    """Accept `axis` for `dim` and `keepdims` for `keepdim`, as PyTorch does."""

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        for theirs, ours in (("axis", "dim"), ("keepdims", "keepdim")) if options else ():
            if theirs in options and ours not in options:
                options[ours] = options.pop(theirs)
        return function(*args, **options)

    return call


def converted(input: Tensor, dtype: np.dtype) -> Tensor:
    """`input` in the NumPy type `dtype`, copied only if that is not its type already."""
    if input._array.dtype == dtype:
        return input
    return prim.cast(input if dtype.kind == "f" else input.detach(), dtype)


def floating(input: Tensor) -> Tensor:
    """`input`, with integers and booleans turned into the default float type."""
    if not isinstance(input, Tensor):
        raise TypeError(f"Expected a tensor, not {type(input).__name__}.")
    return input if input._array.dtype.kind == "f" else converted(input, numpy_dtype(None))


def operand(value: Any) -> Operand:
    """`value` as a tensor or a plain Python number."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Tensor | int | float):
        return value
    if isinstance(value, np.ndarray):
        dtype_of(value.dtype)
        return wrap(value)
    raise TypeError(f"Expected a tensor or a number, not {type(value).__name__}.")


def promoted(*values: Any, to_float: bool = False) -> list[Tensor]:
    """Tensors and numbers as tensors of their common type."""
    operands = [operand(value) for value in values]
    dtype = common_dtype(*map(raw, operands))
    if to_float and dtype.kind != "f":
        dtype = numpy_dtype(None)
    return [converted(x if isinstance(x, Tensor) else wrap(np.array(x)), dtype) for x in operands]


def pair(a: Any, b: Any, to_float: bool = False) -> Any:
    """`promoted` for two operands, with a short cut for floats that need no conversion."""
    tensor, other = (a, b) if isinstance(a, Tensor) else (b, a)
    if isinstance(tensor, Tensor) and (dtype := tensor._array.dtype).kind == "f":
        if type(other) is float or type(other) is int:
            return a, b
        if isinstance(other, Tensor) and other._array.dtype is dtype:
            return a, b
    return promoted(a, b, to_float=to_float)


def same_dtype(operation: str, first: Tensor, *others: Tensor | None) -> None:
    """Refuse mixed types where promotion would silently double the cost of a product."""
    for other in others:
        if other is not None and other._array.dtype != first._array.dtype:
            raise RuntimeError(f"{operation} needs the same dtype, but got {first.dtype} and {other.dtype}.")


def unsupported(**arguments: Any) -> None:
    """Refuse each argument of PyTorch's that is set although it has no meaning here."""
    for name, value in arguments.items():
        if value:
            raise NotImplementedError(f"ogive.deep does not support {name}={value!r}.")
