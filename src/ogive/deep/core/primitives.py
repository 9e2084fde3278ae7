"""The basic operations, each a NumPy forward beside its derivative rules. All others are built of these.

Rules never undo broadcasting or casting: the backward pass does that, in one place. They use only
operators, `.reshape`, `.T`, `.mT` and the primitives, which work on arrays and tensors alike.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from . import kernels
from .graph import Edge, Node, mode
from .recording import Function, primitive
from .tensor import Tensor, raw, wrap

elementwise = partial(primitive, layout="same")
viewing = partial(primitive, layout="view")


def _flat(g: Any) -> Any:
    """The rule of a step function."""
    return keep(g, False)


# Arithmetic.

add = elementwise("Add", np.add, lambda g: g, lambda g: g)
sub = elementwise("Sub", np.subtract, lambda g: g, lambda g: -g)
mul = elementwise("Mul", np.multiply, lambda g, b: g * b, lambda g, a: g * a)
div = elementwise("Div", np.divide, lambda g, b: g / b, lambda g, a, b: -g * (a / b / b))
neg = elementwise("Neg", np.negative, lambda g: -g)
floor_divide = elementwise("FloorDivide", np.floor_divide, _flat, _flat)
remainder = elementwise("Remainder", np.remainder, lambda g: g, lambda g, a, b: -g * floor_divide(a, b))
fmod = elementwise("Fmod", np.fmod, lambda g: g, lambda g, a, b: -g * trunc(a / b))
power: Function = elementwise(
    "Pow",
    kernels.power,
    lambda g, a, exponent: g * (exponent * power(a, exponent - 1)) if exponent else _flat(g),
)
# At a zero exponent, and at a zero base, the slopes are 0 where the formulas would give 0 * inf.
tensor_power: Function = elementwise(
    "Pow",
    np.power,
    lambda g, a, b: g * b * tensor_power(where(a, 1, (raw(a) != 0) | (raw(b) != 0)), b - 1),
    lambda g, a, b, out: g * out * log(where(a, 1, (raw(a) != 0) | (raw(b) < 0))),
)

# Smooth functions.

exp = elementwise("Exp", np.exp, lambda g, out: g * out)
expm1 = elementwise("Expm1", np.expm1, lambda g, out: g * (out + 1))
log: Function = elementwise("Log", np.log, lambda g, a: g / a)
log2 = elementwise("Log2", np.log2, lambda g, a: g / (a * math.log(2)))
log10 = elementwise("Log10", np.log10, lambda g, a: g / (a * math.log(10)))
log1p = elementwise("Log1p", np.log1p, lambda g, a: g / (1 + a))
sqrt = elementwise("Sqrt", np.sqrt, lambda g, out: g / (2 * out))
sin: Function = elementwise("Sin", np.sin, lambda g, a: g * cos(a))
cos: Function = elementwise("Cos", np.cos, lambda g, a: -g * sin(a))
tan = elementwise("Tan", np.tan, lambda g, out: g * (1 + out * out))
asin = elementwise("Asin", np.arcsin, lambda g, a: g / sqrt(1 - a * a))
acos = elementwise("Acos", np.arccos, lambda g, a: -g / sqrt(1 - a * a))
atan = elementwise("Atan", np.arctan, lambda g, a: g / (1 + a * a))
atan2 = elementwise(
    "Atan2", np.arctan2, lambda g, a, b: g * b / (a * a + b * b), lambda g, a, b: -g * a / (a * a + b * b)
)
sinh: Function = elementwise("Sinh", np.sinh, lambda g, a: g * cosh(a))
cosh: Function = elementwise("Cosh", np.cosh, lambda g, a: g * sinh(a))
tanh = elementwise("Tanh", np.tanh, lambda g, out: g * (1 - out * out))
erf = elementwise("Erf", kernels.erf, lambda g, a: g * exp(-a * a) * (2 / math.sqrt(math.pi)))
sigmoid = elementwise("Sigmoid", lambda a: 1 / (1 + np.exp(-a)), lambda g, out: g * out * (1 - out))
softplus = elementwise("Softplus", kernels.softplus, lambda g, a: g * sigmoid(a))
logaddexp = elementwise(
    "Logaddexp", np.logaddexp, lambda g, a, b: g * sigmoid(a - b), lambda g, a, b: g * sigmoid(b - a)
)

# Piecewise functions and selections. A branch that is not taken gets a gradient of exactly 0.

keep: Function = elementwise("Keep", kernels.keep, lambda g, mask: keep(g, mask), None)
where: Function = elementwise(
    "Where",
    lambda a, b, mask: np.where(mask, a, b),
    lambda g, mask: keep(g, mask),
    lambda g, mask: keep(g, ~mask),
    None,
)
sign = elementwise("Sign", lambda a: np.sign(kernels.keep(a, a == a)), _flat)
floor = elementwise("Floor", np.floor, _flat)
ceil = elementwise("Ceil", np.ceil, _flat)
trunc: Function = elementwise("Trunc", np.trunc, _flat)
rounded = elementwise("Round", lambda a, decimals: np.round(a, decimals), _flat)
absolute = elementwise("Abs", np.absolute, lambda g, a: g * sign(a))
relu = elementwise("Relu", kernels.relu, lambda g, out: gate(g, out))
gate: Function = elementwise("Gate", lambda a, by: kernels.keep(a, by != 0), lambda g, by: gate(g, by), _flat)
leaky: Function = elementwise("LeakyRelu", kernels.leaky, lambda g, by, slope: leaky(g, by, slope), _flat)
# The bounds are numbers, and an infinite one stands for none.
clamp = elementwise(
    "Clamp",
    lambda a, low, high: np.clip(a, low, high),
    lambda g, a, low, high: keep(
        g, ((raw(a) > low) | (low == -np.inf)) & ((raw(a) < high) | (high == np.inf))
    ),
    None,
    None,
)


def _if_larger(g: Any, a: Any, b: Any) -> Any:
    """`g` where a > b, and half of it at a tie."""
    a, b = raw(a), raw(b)
    return keep(where(g / 2, g, np.equal(a, b)), ~np.less(a, b))


maximum = elementwise("Maximum", np.maximum, _if_larger, lambda g, a, b: _if_larger(g, b, a))
minimum = elementwise("Minimum", np.minimum, lambda g, a, b: _if_larger(g, b, a), _if_larger)

# Reductions. `axes` are sorted and not negative.


def _unreduced(g: Any, shape: tuple[int, ...], axes: tuple[int, ...]) -> Any:
    """`g` with the reduced axes put back, at length one."""
    if len(axes) == len(shape) and g.ndim == 0:
        return g
    return g.reshape([1 if axis in axes else length for axis, length in enumerate(shape)])


def _count(shape: tuple[int, ...], axes: tuple[int, ...]) -> int:
    return math.prod(shape if len(axes) == len(shape) else [shape[axis] for axis in axes])


def _shared_by_ties(g: Any, a: Any, out: Any, axes: tuple[int, ...]) -> Any:
    a = raw(a)
    winners = (a == _unreduced(raw(out), a.shape, axes)) | (a != a)
    return keep(_unreduced(g, a.shape, axes) / winners.sum(axes, a.dtype, keepdims=True), winners)


spread = primitive("Spread", kernels.spread, lambda g: g)
total = primitive("Sum", kernels.total, lambda g, shape, axes: spread(_unreduced(g, shape, axes), shape))
mean = primitive(
    "Mean",
    lambda a, axes, keepdims: kernels.total(a, axes, keepdims) / _count(a.shape, axes),
    lambda g, shape, axes: expand(_unreduced(g, shape, axes) / _count(shape, axes), shape),
)
amax = primitive("Amax", lambda a, axes, keepdims: a.max(axes, keepdims=keepdims), _shared_by_ties)
amin = primitive("Amin", lambda a, axes, keepdims: a.min(axes, keepdims=keepdims), _shared_by_ties)
cumsum: Function = primitive(
    "Cumsum",
    lambda a, axis: a.cumsum(axis, np.float64 if a.dtype.kind == "f" else None).astype(a.dtype, copy=False),
    lambda g, axis: flip(cumsum(flip(g, axis), axis), axis),
)
softmax = primitive(
    "Softmax", kernels.softmax, lambda g, out, axis: out * (g - total(g * out, (axis,), True))
)
log_softmax = primitive(
    "LogSoftmax", kernels.log_softmax, lambda g, out, axis: g - exp(out) * total(g, (axis,), True)
)

# Linear algebra.

matmul = primitive("Matmul", np.matmul, lambda g, b: g @ b.mT, lambda g, a: a.mT @ g)
# For two matrices. Unlike `np.matmul`, `np.dot` keeps to BLAS when the inner dimension is 1.
dot: Function = primitive("Mm", lambda a, b: a.dot(b), lambda g, b: dot(g, b.T), lambda g, a: dot(a.T, g))
matvec = primitive("Mv", np.matmul, lambda g, b: g[:, None] * b, lambda g, a: g @ a)
solve: Function = primitive(
    "Solve",
    lambda a, b: np.linalg.solve(a, b),
    lambda g, a, out: -solve(a.mT, g) @ out.mT,
    lambda g, a: solve(a.mT, g),
)

# Copies and views.

cast = elementwise("To", lambda a, dtype: a.astype(dtype), lambda g: g)
contiguous = primitive("Contiguous", lambda a: a.copy(), lambda g: g)
flip: Function = primitive("Flip", lambda a, axes: np.flip(a, axes).copy(), lambda g, axes: flip(g, axes))
reshape = viewing("Reshape", lambda a, size: a.reshape(size), lambda g, shape: g.reshape(shape))
expand: Function = viewing("Expand", lambda a, size: np.broadcast_to(a, size), lambda g: g)
permute: Function = viewing(
    "Permute",
    lambda a, order: a.transpose(order),
    lambda g, order: permute(g, sorted(range(len(order)), key=order.__getitem__)),
)

# Indexing. An `index` is a tuple in NumPy's terms.


class Patch(NamedTuple):
    """A gradient that is zero outside `index`. Adding it in place keeps a loop over rows linear in time."""

    values: Any
    where: tuple[Any, ...]


def placed(g: Any, index: tuple[Any, ...], shape: tuple[int, ...]) -> Any:
    """The rule of indexing: `g` at `index`, and zero elsewhere."""
    return scatter(g, index, shape) if isinstance(g, Tensor) else Patch(g, index)


select = viewing("Select", lambda a, index: a[index], placed)
take: Function = primitive("Index", lambda a, index: a[index], placed)
scatter: Function = primitive(
    "Scatter",
    lambda a, index, size: kernels.add_at(np.zeros(size, a.dtype), a, index),
    lambda g, index: take(g, index),
)
_put_rules = (lambda g, index: put(g, 0, index), lambda g, index: take(g, index))
put: Function = primitive(
    "Put", lambda a, values, index: kernels.assign(np.array(a), values, index), *_put_rules
)
put_in_place = elementwise("Put", kernels.assign, *_put_rules)
diagonal = viewing(
    "Diagonal",
    lambda a: np.einsum("...ii->...i", a),
    lambda g, shape: placed(g, (..., np.arange(shape[-1]), np.arange(shape[-1])), shape),
)


def concatenate(tensors: Sequence[Tensor], axis: int) -> Tensor:
    """Join tensors of one dtype. It has any number of inputs, so it writes its own edges."""
    try:
        array = np.ascontiguousarray(np.concatenate([tensor._array for tensor in tensors], axis))
    except ValueError as error:
        raise RuntimeError(f"Cat: {error}") from None
    edges: list[Edge] = []
    stop = 0
    for tensor in tensors:
        start, stop = stop, stop + tensor._array.shape[axis]
        if mode.recording and (node := tensor._history()):
            edges.append((node, select, [(slice(None),) * axis + (slice(start, stop),)], None))
    return wrap(array, Node("Cat", array.shape, array.dtype, edges) if edges else None)
