"""Operations on each element: arithmetic, functions, choices, comparisons and logic."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import primitives as prim
from ..core.recording import Function, primitive
from ..core.tensor import Tensor, raw
from .arguments import Operand, floating, operand, pair, promoted, same_dtype

__all__ = [
    "abs", "acos", "add", "addcdiv", "addcmul", "allclose", "asin", "atan", "atan2", "bitwise_and",
    "bitwise_not", "bitwise_or", "bitwise_xor", "ceil", "clamp", "clamp_max", "clamp_min", "clip", "cos",
    "cosh", "div", "divide", "eq", "equal", "erf", "exp", "expm1", "floor", "floor_divide", "fmod", "ge",
    "gt", "isclose", "isfinite", "isin", "isinf", "isnan", "le", "lerp", "log", "log1p", "log2", "log10",
    "logaddexp", "logical_and", "logical_not", "logical_or", "logical_xor", "logit", "lt", "masked_fill",
    "maximum", "minimum", "mul", "multiply", "nan_to_num", "ne", "neg", "pow", "reciprocal", "relu",
    "remainder", "round", "rsqrt", "sigmoid", "sign", "sin", "sinh", "sqrt", "square", "sub", "subtract",
    "tan", "tanh", "true_divide", "trunc", "where",
]  # fmt: skip


def _named(function: Callable[..., Tensor], after: Function) -> Callable[..., Tensor]:
    function.__name__ = function.__qualname__ = after.__name__
    function.__doc__ = f"Apply {after.__name__} to each element."
    return function


def _real(operation: Function) -> Callable[..., Tensor]:
    """A function whose result is a float, whatever it is given."""
    return _named(lambda input: operation(floating(input)), operation)


def _unary(operation: Function) -> Callable[..., Tensor]:
    return _named(lambda input: operation(*promoted(input)), operation)


def _binary(operation: Function, to_float: bool = False) -> Callable[..., Tensor]:
    return _named(lambda input, other: operation(*pair(input, other, to_float)), operation)


def _test(ufunc: np.ufunc) -> Callable[..., Tensor]:
    """An operation that has no gradient."""
    operation = primitive(ufunc.__name__, ufunc, *[None] * ufunc.nin, layout="same")
    return _unary(operation) if ufunc.nin == 1 else _binary(operation)


def _scaling(operation: Function, to_float: bool) -> Callable[..., Tensor]:
    """A product or quotient. A factor may be too large or small for float16 when the result is not."""

    def scale(input: Operand, other: Operand) -> Tensor:
        a, b = pair(input, other, to_float)
        if (a if isinstance(a, Tensor) else b)._array.dtype.char != "e":
            return operation(a, b)
        wide = [x.float() if isinstance(x, Tensor) else x for x in map(operand, (input, other))]
        return operation(*wide).half()

    return _named(scale, operation)


mul, true_divide = _scaling(prim.mul, False), _scaling(prim.div, True)


def add(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    """input + alpha * other."""
    return prim.add(*pair(input, other if alpha == 1 else other * alpha))


def sub(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    """input - alpha * other."""
    for value in (input, other):
        if isinstance(value, Tensor) and value._array.dtype.kind == "b":
            raise RuntimeError("A bool tensor cannot take part in a subtraction: use ~ or ^, or convert it.")
    return prim.sub(*pair(input, other if alpha == 1 else other * alpha))


def _division(operation: Function) -> Callable[..., Tensor]:
    """An operation that keeps integers as integers, which have no infinity to return."""

    def divide(input: Operand, other: Operand) -> Tensor:
        a, b = promoted(input, other)
        if not b.is_floating_point() and not b._array.all():
            raise RuntimeError("ZeroDivisionError")
        return operation(a, b)

    return _named(divide, operation)


floor_divide, remainder, fmod = map(_division, (prim.floor_divide, prim.remainder, prim.fmod))


def div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """input / other, rounded if `rounding_mode` is "floor" or "trunc"."""
    if rounding_mode is None:
        return true_divide(input, other)
    if rounding_mode not in ("floor", "trunc"):
        raise RuntimeError(f"rounding_mode must be None, 'floor' or 'trunc', not {rounding_mode!r}.")
    a, b = promoted(input, other)
    if rounding_mode == "floor":
        return floor_divide(a, b)
    return trunc(a / b) if a.is_floating_point() else floor_divide(a - fmod(a, b), b)


def pow(input: Operand, exponent: Operand) -> Tensor:
    """`input` to the power `exponent`."""
    if isinstance(exponent := operand(exponent), Tensor):
        return prim.tensor_power(*promoted(input, exponent))
    return prim.power(pair(input, exponent)[0], exponent)


maximum, minimum = map(_binary, (prim.maximum, prim.minimum))
atan2, logaddexp = _binary(prim.atan2, True), _binary(prim.logaddexp, True)
multiply, subtract, divide = mul, sub, div
exp, expm1, sqrt, erf, sigmoid = map(_real, (prim.exp, prim.expm1, prim.sqrt, prim.erf, prim.sigmoid))
log, log1p, log2, log10 = map(_real, (prim.log, prim.log1p, prim.log2, prim.log10))
sin, cos, tan, asin, acos, atan = map(_real, (prim.sin, prim.cos, prim.tan, prim.asin, prim.acos, prim.atan))
sinh, cosh, tanh = map(_real, (prim.sinh, prim.cosh, prim.tanh))
abs, neg, sign, relu = map(_unary, (prim.absolute, prim.neg, prim.sign, prim.relu))


def _rounding(operation: Function) -> Callable[..., Tensor]:
    return _named(lambda input: operation(input) if input.is_floating_point() else input.clone(), operation)


floor, ceil, trunc = map(_rounding, (prim.floor, prim.ceil, prim.trunc))


def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """Round each element; halves go to the even neighbour."""
    return prim.rounded(input, decimals) if input.is_floating_point() or decimals else input.clone()


def square(input: Tensor) -> Tensor:
    """input ** 2."""
    return pow(input, 2)


def reciprocal(input: Tensor) -> Tensor:
    """1 / input."""
    return prim.power(floating(input), -1)


def rsqrt(input: Tensor) -> Tensor:
    """1 / sqrt(input)."""
    return prim.power(floating(input), -0.5)


def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """The log-odds of probabilities, which are first brought within [eps, 1 - eps] if `eps` is given."""
    p = floating(input) if eps is None else clamp(input, eps, 1 - eps)
    return log(p / (1 - p))


def lerp(input: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """The point that lies the fraction `weight` of the way from `input` to `end`."""
    same_dtype("lerp", input, end)
    return input + weight * (end - input)


def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """input + value * tensor1 * tensor2."""
    return add(input, tensor1 * tensor2, alpha=value)


def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    """input + value * tensor1 / tensor2."""
    return add(input, tensor1 / tensor2, alpha=value)


def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """Bring each element within [min, max].

    An element that equals a bound gets no gradient if that is a number, and half if it is a tensor.
    """
    if min is None and max is None:
        raise RuntimeError("clamp needs min, max or both.")
    x, *bounds = promoted(input, *(bound for bound in (min, max) if bound is not None))
    if isinstance(min, Tensor) or isinstance(max, Tensor):
        if len(bounds) == 1:
            return (prim.minimum if min is None else prim.maximum)(x, bounds[0])
        low, high = bounds
        # Where the bounds meet, PyTorch does not split the gradient.
        unsplit = where(x < low, low, where(x > high, high, x))
        return where(low == high, unsplit, prim.minimum(prim.maximum(x, low), high))
    reach: Any = np.inf if x.is_floating_point() else np.iinfo(np.int64).max
    return prim.clamp(x, -reach if min is None else bounds[0], reach if max is None else bounds[-1])


clip = clamp


def clamp_min(input: Tensor, min: Operand) -> Tensor:
    """Raise each element to at least `min`."""
    return clamp(input, min)


def clamp_max(input: Tensor, max: Operand) -> Tensor:
    """Lower each element to at most `max`."""
    return clamp(input, None, max)


def as_mask(mask: Tensor) -> Tensor:
    """`mask`, which must be a bool tensor."""
    if not isinstance(mask, Tensor) or mask._array.dtype.kind != "b":
        raise RuntimeError("A mask or condition must be a bool tensor.")
    return mask


def where(condition: Tensor, input: Operand | None = None, other: Operand | None = None) -> Any:
    """`input` where `condition` holds and `other` elsewhere; or, alone, the indices at which it holds."""
    if input is None and other is None:
        return condition.nonzero(as_tuple=True)
    return prim.where(*promoted(input, other), as_mask(condition))


def masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """`input`, with `value` wherever `mask` holds."""
    if not input.is_floating_point() and not np.isfinite(raw(value)):
        raise RuntimeError(f"A {input.dtype} tensor cannot hold {value}.")
    filling = value.to(input) if isinstance(value, Tensor) else input.new_tensor(value)
    return prim.where(filling, input, as_mask(mask)).contiguous()


def nan_to_num(
    input: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replace NaN and the infinities, the latter by default with the largest finite numbers."""
    replaced = np.nan_to_num(input._array, nan=nan, posinf=posinf, neginf=neginf)
    return prim.where(input, replaced, isfinite(input))


eq, ne, lt, le = map(_test, (np.equal, np.not_equal, np.less, np.less_equal))
gt, ge, isnan, isinf, isfinite = map(_test, (np.greater, np.greater_equal, np.isnan, np.isinf, np.isfinite))
logical_and, logical_or, logical_xor = map(_test, (np.logical_and, np.logical_or, np.logical_xor))
bitwise_and, bitwise_or, bitwise_xor = map(_test, (np.bitwise_and, np.bitwise_or, np.bitwise_xor))
logical_not, bitwise_not = map(_test, (np.logical_not, np.invert))
_isclose = primitive("Isclose", np.isclose, None, None)
_isin = primitive("Isin", lambda a, b, invert: np.isin(a, b, invert=invert), None, None)


def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Where |input - other| <= atol + rtol * |other|."""
    same_dtype("isclose", input, other)
    return _isclose(input, other, rtol, atol, equal_nan)


def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(isclose(input, other, rtol, atol, equal_nan)._array.all())


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape and the same elements."""
    return np.array_equal(input._array, other._array)


def isin(elements: Operand, test_elements: Operand, *, invert: bool = False) -> Tensor:
    """Which of `elements` are among `test_elements`."""
    return _isin(*promoted(elements, test_elements), invert)
