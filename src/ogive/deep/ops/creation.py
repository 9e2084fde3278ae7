"""Making tensors, and converting them between types."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import dtypes
from ..core import primitives as prim
from ..core.dtypes import check_device, common_dtype, dtype_of, numpy_dtype
from ..core.recording import quietly
from ..core.tensor import Tensor, is_data, raw, sizes, wrap
from .arguments import converted, operand

__all__ = [
    "BoolTensor", "ByteTensor", "DoubleTensor", "FloatTensor", "IntTensor", "LongTensor", "arange",
    "as_tensor", "clone", "detach", "empty", "empty_like", "eye", "from_numpy", "full", "full_like",
    "is_floating_point", "is_tensor", "linspace", "logspace", "numel", "ones", "ones_like", "result_type",
    "tensor", "zeros", "zeros_like",
]  # fmt: skip

detach, numel, is_floating_point = Tensor.detach, Tensor.numel, Tensor.is_floating_point


@quietly
def made(
    array: Any,
    otherwise: Any = None,
    /,
    *,
    dtype: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """A new leaf around `array`. Its keywords are the `options` of every function that makes a tensor."""
    check_device(device)
    out = wrap(np.asarray(array, numpy_dtype(dtype, otherwise), order="C"))
    return out.requires_grad_() if requires_grad else out


def _unpacked(data: Any, found: set[np.dtype]) -> Any:
    """Nested sequences as nested lists, with the type of every element added to `found`."""
    if isinstance(data, Tensor | np.ndarray | np.generic):
        found.add(raw(data).dtype)
        return raw(data)
    if isinstance(data, int | float):
        found.add(common_dtype(data))
        return data
    if isinstance(data, str | bytes | dict | set) or not hasattr(data, "__len__"):
        raise TypeError(f"A tensor cannot be made from {type(data).__name__}.")
    if hasattr(data, "__array__"):
        return _unpacked(np.asarray(data), found)
    if (kinds := set(map(type, data))) <= {bool, int, float}:
        found.update(common_dtype(kind()) for kind in kinds)
        return data
    return [item.item() if _is_single(item, found) else _unpacked(item, found) for item in data]


def _is_single(item: Any, found: set[np.dtype]) -> bool:
    """Whether `item` is a tensor that, inside a list, counts as one number."""
    if single := isinstance(item, Tensor) and item.numel() == 1:
        found.add(item._array.dtype)
    return single


def tensor(data: Any, **options: Any) -> Tensor:
    """A copy of `data`: a number, nested sequences, an array or a tensor. Python floats become float32."""
    found: set[np.dtype] = set()
    array = np.array(_unpacked(data, found))
    dtype_of(array.dtype)
    return made(array, common_dtype(*(np.empty(0, kind) for kind in found)) if found else None, **options)


def from_numpy(ndarray: np.ndarray) -> Tensor:
    """A tensor that shares its memory with `ndarray`."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"Expected a NumPy array, not {type(ndarray).__name__}.")
    return wrap(ndarray.view(dtype_of(ndarray.dtype).numpy, np.ndarray))


def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Tensor:
    """`data` as a tensor, copied only if it has to be."""
    if isinstance(data, np.ndarray):
        data = from_numpy(data)
    return to(data, device, dtype) if isinstance(data, Tensor) else tensor(data, dtype=dtype, device=device)


def is_tensor(obj: Any) -> bool:
    """Whether `obj` is a tensor."""
    return isinstance(obj, Tensor)


def result_type(tensor1: Any, tensor2: Any) -> dtypes.dtype:
    """The type of the result of arithmetic on two tensors or numbers."""
    return dtype_of(common_dtype(raw(operand(tensor1)), raw(operand(tensor2))))


def shape_from(arguments: tuple[Any, ...], options: dict[str, Any]) -> tuple[int, ...]:
    """The shape in a call written `f(2, 3)`, `f((2, 3))` or `f(size=(2, 3))`."""
    shape = sizes(arguments) if arguments else tuple(options.pop("size", ()))
    if any(length < 0 for length in shape):
        raise RuntimeError(f"A tensor cannot have the negative size in {list(shape)}.")
    return shape


def full(size: Any, fill_value: Any, **options: Any) -> Tensor:
    """A tensor that holds `fill_value` throughout."""
    value = fill_value.item() if isinstance(fill_value, Tensor) else operand(fill_value)
    dtype = numpy_dtype(options.get("dtype"), common_dtype(value))
    return made(np.full(shape_from((size,), options), value, dtype), dtype, **options)


def zeros(*size: Any, **options: Any) -> Tensor:
    """A tensor of zeros."""
    return made(np.zeros(shape_from(size, options), numpy_dtype(options.get("dtype"))), **options)


def ones(*size: Any, **options: Any) -> Tensor:
    """A tensor of ones."""
    return full(shape_from(size, options), 1.0, **options)


def _typed_as(input: Tensor, options: dict[str, Any]) -> dict[str, Any]:
    return options | {"dtype": options.get("dtype") or input.dtype}


def like(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The `_like` form of a function that makes a tensor."""

    def make_like(input: Tensor, *args: Any, **options: Any) -> Tensor:
        """A new tensor with the shape and, unless another is given, the dtype of `input`."""
        return make(input.shape, *args, **_typed_as(input, options))

    return make_like


def _new(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda input, *args, **options: make(*args, **_typed_as(input, options))


empty = zeros
zeros_like, ones_like, empty_like, full_like = map(like, (zeros, ones, empty, full))


def eye(n: int, m: int | None = None, **options: Any) -> Tensor:
    """A matrix with ones on its diagonal."""
    return made(np.eye(n, m, dtype=bool), **options)


def arange(start: Any = 0, end: Any = None, step: Any = 1, **options: Any) -> Tensor:
    """Numbers `step` apart, from `start` up to but without `end`; `arange(n)` starts from 0."""
    bounds = (0, start, step) if end is None else (start, end, step)
    start, end, step = (np.asarray(raw(bound)).item() for bound in bounds)
    if step == 0 or (end - start) * step < 0:
        raise RuntimeError(f"Steps of {step} do not lead from {start} to {end}.")
    count = math.ceil((end - start) / step)
    return made(start + step * np.arange(count), common_dtype(start, end, step), **options)


def linspace(start: Any, end: Any, steps: int, **options: Any) -> Tensor:
    """`steps` evenly spaced numbers, from `start` to `end` inclusive."""
    return made(np.linspace(float(start), float(end), steps), **options)


def logspace(start: Any, end: Any, steps: int, base: float = 10.0, **options: Any) -> Tensor:
    """`base` to the powers that `linspace` gives."""
    return made(np.logspace(float(start), float(end), steps, base=base), **options)


class _TypedConstructor:
    """`FloatTensor` and its kin: takes data, or sizes, and gives a tensor of one type."""

    def __init__(self, dtype: dtypes.dtype) -> None:
        self.dtype = dtype

    def __call__(self, *data: Any) -> Tensor:
        if len(data) == 1 and isinstance(data[0], Tensor):
            return Tensor(data[0].to(self.dtype))
        return tensor(*data, dtype=self.dtype) if is_data(data) else zeros(*data or (0,), dtype=self.dtype)

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(value, Tensor) and value.dtype is self.dtype


BoolTensor, ByteTensor = _TypedConstructor(dtypes.bool_), _TypedConstructor(dtypes.uint8)
IntTensor, LongTensor = _TypedConstructor(dtypes.int32), _TypedConstructor(dtypes.int64)
FloatTensor, DoubleTensor = _TypedConstructor(dtypes.float32), _TypedConstructor(dtypes.float64)


def clone(input: Tensor) -> Tensor:
    """A copy, through which gradients flow."""
    return prim.cast(input, input._array.dtype)


def to(
    input: Tensor,
    *args: Any,
    device: Any = None,
    dtype: Any = None,
    non_blocking: bool = False,
    copy: bool = False,
) -> Tensor:
    """Convert to a dtype, or to that of another tensor.

    A device may be named, and must be the CPU. `non_blocking` allows a copy to finish later; ours never do.
    """
    for arg in args:
        if isinstance(arg, Tensor | _TypedConstructor):
            dtype = arg.dtype
        elif isinstance(arg, dtypes.dtype | type):
            dtype = arg
        else:
            check_device(arg)
    check_device(device)
    out = converted(input, numpy_dtype(dtype, input._array.dtype))
    return clone(out) if copy and out is input else out


_TYPE_NAMES = {
    "bool": dtypes.bool_, "byte": dtypes.uint8, "char": dtypes.int8, "short": dtypes.int16,
    "int": dtypes.int32, "long": dtypes.int64, "half": dtypes.float16, "float": dtypes.float32,
    "double": dtypes.float64,
}  # fmt: skip


def _to(dtype: dtypes.dtype) -> Callable[[Tensor], Tensor]:
    return lambda input: converted(input, dtype.numpy)


def _type(input: Tensor, dtype: Any = None) -> Any:
    """`input` converted to `dtype`; or, without one, the name of its type."""
    if dtype is not None:
        return to(input, dtype)
    return next(f"torch.{name.title()}Tensor" for name, kind in _TYPE_NAMES.items() if kind is input.dtype)


METHODS: dict[str, Any] = {
    "clone": clone,
    "to": to,
    "type": _type,
    "type_as": lambda input, other: to(input, other),
    "cpu": lambda input: input,
    "cuda": lambda input: to(input, "cuda"),
    **{name: _to(dtype) for name, dtype in _TYPE_NAMES.items()},
    "new": lambda input, *data: _TypedConstructor(input.dtype)(*data),
    "new_tensor": _new(tensor),
    "new_empty": _new(empty),
    "new_zeros": _new(zeros),
    "new_ones": _new(ones),
    "new_full": _new(full),
}
