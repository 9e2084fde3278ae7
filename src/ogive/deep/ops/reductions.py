"""Operations along dimensions: sums, extremes, moments, norms, scans, softmax and sorting."""

import builtins
import math
from typing import Any, NamedTuple

import numpy as np

from ..core import primitives as prim
from ..core.dtypes import numpy_dtype
from ..core.recording import Function, primitive
from ..core.tensor import Tensor, raw, wrap
from .arguments import Dims, axes_of, axis_of, converted, floating, numpy_names
from .elementwise import maximum, minimum, where
from .indexing import gather
from .shapes import cat

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "argsort", "bincount", "count_nonzero", "cumprod",
    "cumsum", "diff", "kthvalue", "log_softmax", "logsumexp", "max", "mean", "median", "min", "mode",
    "nanmean", "nansum", "norm", "prod", "quantile", "softmax", "sort", "std", "std_mean", "sum", "topk",
    "unique", "var", "var_mean",
]  # fmt: skip


class Found(NamedTuple):
    """Chosen elements, and where along the dimension they were."""

    values: Tensor
    indices: Tensor


def _widened(input: Tensor, dtype: Any) -> Tensor:
    """`input` in the type in which it is summed: `dtype`, or int64 for integers and booleans."""
    if dtype is None and input._array.dtype.kind == "f":
        return input
    return converted(input, numpy_dtype(dtype, np.int64))


def _floats(operation: str, input: Tensor, dtype: Any = None) -> Tensor:
    x = _widened(input, dtype)
    if not x.is_floating_point():
        raise RuntimeError(f"{operation} needs a floating-point tensor, not {input.dtype}: call .float().")
    return x


@numpy_names
def sum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """The sum over `dim`, or over everything."""
    x = _widened(input, dtype)
    return converted(prim.total(x, axes_of(dim, x.ndim), keepdim), x._array.dtype)


@numpy_names
def mean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """The mean over `dim`, or over everything."""
    x = _floats("mean", input, dtype)
    if x.element_size() == 2:  # A float16 sum, or count, soon overflows.
        return mean(x.float(), dim, keepdim).half()
    return prim.mean(x, axes_of(dim, x.ndim), keepdim)


@numpy_names
def nansum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """`sum`, passing over NaN."""
    return sum(prim.keep(input, ~input.isnan()), dim, keepdim, dtype=dtype)


@numpy_names
def nanmean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """`mean`, passing over NaN."""
    return nansum(input, dim, keepdim, dtype=dtype) / sum(~input.isnan(), dim, keepdim)


def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """How many elements are not zero."""
    return sum(input != 0, dim)


@numpy_names
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether some element is true."""
    return wrap(np.asarray(raw(input).any(axes_of(dim, input.ndim), keepdims=keepdim), order="C"))


@numpy_names
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether every element is true."""
    return wrap(np.asarray(raw(input).all(axes_of(dim, input.ndim), keepdims=keepdim), order="C"))


def _along(input: Tensor, dim: int) -> tuple[Tensor, int]:
    """`input` with at least one dimension, and the axis that `dim` names."""
    return input if input.ndim else input.reshape(1), axis_of(dim, input.ndim)


def _shaped(out: Tensor, input: Tensor) -> Tensor:
    """Undo `_along`."""
    return out if input.ndim else out.reshape(())


@numpy_names
def cumsum(input: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    """Running sums."""
    return _shaped(prim.cumsum(*_along(_widened(input, dtype), dim)), input)


def cumprod(input: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    """Running products. Each round doubles the run; with no division, zeros get the right gradient."""
    x, axis = _along(_widened(input, dtype).clone(), dim)
    length, run = x.shape[axis], 1
    while run < length:
        longer = x.narrow(axis, run, length - run) * x.narrow(axis, 0, length - run)
        x, run = cat([x.narrow(axis, 0, run), longer], axis), 2 * run
    return _shaped(x, input)


@numpy_names
def prod(input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """The product over `dim`, or over everything, found by multiplying halves."""
    x, axis = _along(_widened(input if dim is not None else input.flatten(), dtype).clone(), dim or 0)
    if x.shape[axis] == 0:
        x = sum(x, axis, True) + 1
    while half := x.shape[axis] // 2:
        first, second, odd = x.split([half, half, x.shape[axis] % 2], axis)
        x = cat([first * second, odd], axis)
    return _shaped(x if keepdim else x.squeeze(axis), input)


def diff(input: Tensor, n: int = 1, dim: int = -1) -> Tensor:
    """Differences between neighbours, taken `n` times."""
    for _ in range(n):
        length = input.shape[dim] - 1
        input = input.narrow(dim, 1, length) - input.narrow(dim, 0, length)
    return input


@numpy_names
def var(
    input: Tensor, dim: Any = None, unbiased: bool = True, keepdim: bool = False, *, correction: Any = None
) -> Tensor:
    """The variance, over n - `correction` (1 by default)."""
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    x, axes = _floats("var", input), axes_of(dim, input.ndim)
    if x.element_size() == 2:
        return var(x.float(), dim, unbiased, keepdim, correction=correction).half()
    count = math.prod(x.shape[axis] for axis in axes) - (unbiased if correction is None else correction)
    return prim.total(prim.power(x - prim.mean(x, axes, True), 2), axes, keepdim) / builtins.max(count, 0)


def _root(x: Tensor, order: float) -> Tensor:
    """x ** (1 / order), with a slope of 0 rather than infinity at 0."""
    nonzero = x != 0
    return prim.keep(where(nonzero, x, 1) ** (1 / order), nonzero)


def std(input: Tensor, *args: Any, **options: Any) -> Tensor:
    """The square root of `var`, whose arguments it takes."""
    if _floats("std", input).element_size() == 2:
        return std(input.float(), *args, **options).half()
    return _root(var(input, *args, **options), 2)


def var_mean(
    input: Tensor, dim: Any = None, unbiased: bool = True, keepdim: bool = False, *, correction: Any = None
) -> tuple[Tensor, Tensor]:
    """`var` and `mean`."""
    variance = var(input, dim, unbiased, keepdim, correction=correction)
    return variance, mean(input, None if isinstance(dim, bool) else dim, keepdim)


def std_mean(input: Tensor, *args: Any, **options: Any) -> tuple[Tensor, Tensor]:
    """`std` and `mean`."""
    variance, centre = var_mean(input, *args, **options)
    return _root(variance, 2), centre


@numpy_names
def norm(
    input: Tensor, p: Any = "fro", dim: Dims = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    """The p-norm of the elements along `dim`, taken as one vector."""
    x, order = _floats("norm", input, dtype), 2 if p in ("fro", None) else p
    if isinstance(order, str):
        raise NotImplementedError(f"ogive.deep does not support the norm {p!r}.")
    if x.element_size() == 2:  # Powers overflow float16 long before their root does.
        return norm(x.float(), order, dim, keepdim).half()
    if order == 0:
        return sum(x.sign().abs(), dim, keepdim)
    if math.isinf(order):
        return (amax if order > 0 else amin)(x.abs(), dim, keepdim)
    if order == 1:
        return sum(x.abs(), dim, keepdim)
    if order == 2:
        return _root(sum(x**2, dim, keepdim), 2)
    return _root(sum(_root(x.abs(), 1 / order) if order > 0 else x.abs() ** order, dim, keepdim), order)


@numpy_names
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """log(sum(exp(input))), without overflow."""
    x, axes = floating(input), axes_of(dim, input.ndim)
    peak = wrap(np.asarray(x._array.max(axes, keepdims=True, initial=-np.inf))).nan_to_num(0, 0, 0)
    total = sum((x - peak).exp(), axes, keepdim)
    return total.log() + peak.reshape(total.shape)


@numpy_names
def softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """exp(input), scaled to sum to one along `dim`."""
    return _shaped(prim.softmax(*_along(_floats("softmax", input, dtype), dim)), input)


@numpy_names
def log_softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """The logarithm of `softmax`, finite wherever `input` is."""
    return _shaped(prim.log_softmax(*_along(_floats("log_softmax", input, dtype), dim)), input)


@numpy_names
def amax(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The largest element over `dim`. Ties share the gradient equally."""
    return prim.amax(input, axes_of(dim, input.ndim), keepdim)


@numpy_names
def amin(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The smallest element over `dim`. Ties share the gradient equally."""
    return prim.amin(input, axes_of(dim, input.ndim), keepdim)


_argmax = primitive("Argmax", lambda a, axis, keepdims: a.argmax(axis, keepdims=keepdims), None)
_argmin = primitive("Argmin", lambda a, axis, keepdims: a.argmin(axis, keepdims=keepdims), None)


@numpy_names
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The position of the first largest element."""
    return _argmax(input, dim, keepdim)


@numpy_names
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The position of the first smallest element."""
    return _argmin(input, dim, keepdim)


def _chosen(input: Tensor, dim: int, indices: Tensor, keepdim: bool = True) -> Found:
    x, axis = _along(input, dim)
    values = gather(x, axis, indices)
    if keepdim and input.ndim:
        return Found(values, indices)
    return Found(values.squeeze(axis), indices.squeeze(axis))


def _extreme(pairwise: Function, overall: Function, position: Function) -> Function:
    @numpy_names
    def extreme(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
        """The extreme of all elements; of each pair, given a second tensor; or along `dim`, with its index.

        Along `dim`, the first of several ties gets the whole gradient.
        """
        if isinstance(dim, Tensor) or other is not None:
            return pairwise(input, dim if other is None else other)
        if dim is None:
            return overall(input, None, keepdim)
        return _chosen(input, dim, position(*_along(input, dim), True), keepdim)

    return extreme


max, min = _extreme(maximum, amax, argmax), _extreme(minimum, amin, argmin)


@numpy_names
def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool | None = None) -> Tensor:
    """The order that sorts `input`. Ties always keep their order, and NaN is the largest value."""
    x, axis = _along(input.detach(), dim)
    if descending:
        order = x.shape[axis] - 1 - np.flip(np.flip(x._array, axis).argsort(axis, stable=True), axis)
    else:
        order = x._array.argsort(axis, stable=True)
    return _shaped(wrap(np.ascontiguousarray(order)), input)


@numpy_names
def sort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool | None = None) -> Found:
    """The elements in order along `dim`."""
    return _chosen(input, dim, argsort(*_along(input, dim), descending))


def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Found:
    """The `k` largest, or smallest, elements along `dim`, always in order."""
    return _chosen(input, dim, argsort(*_along(input, dim), largest).narrow(dim, 0, k).contiguous())


def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Found:
    """The k-th smallest element along `dim`, counting from 1."""
    return _chosen(input, dim, topk(input.detach(), k, dim, False).indices.narrow(dim, k - 1, 1), keepdim)


@numpy_names
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower of the two middle elements: of all, or along `dim` with its index. NaN if any is NaN."""
    if dim is None:
        middle = median(input.detach().flatten(), 0).values
        return amax(where((input == middle) | input.isnan(), input, amin(input.detach())))
    x, axis = _along(input, dim)
    position = argsort(x, axis).narrow(axis, (x.shape[axis] - 1) // 2, 1)
    return _chosen(input, dim, where(any(x.isnan(), axis, True), argmax(x, axis, True), position), keepdim)


def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> Found:
    """The most frequent element along `dim`; the smallest, if several are as frequent."""
    ordered, order = sort(input.detach().movedim(dim, -1))
    positions = np.arange(ordered.shape[-1])
    run_starts = np.maximum.accumulate(positions * (ordered != ordered.roll(1, -1))._array, -1)
    position = order.gather(-1, wrap((positions - run_starts).argmax(-1, keepdims=True)))
    return _chosen(input, dim, position.movedim(-1, dim), keepdim)


def quantile(input: Tensor, q: Any, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """Quantiles by linear interpolation. If `q` is a vector, they run along a new first dimension."""
    x, levels = _floats("quantile", input), input.new_tensor(q)
    if not all((levels >= 0) & (levels <= 1)):
        raise RuntimeError("Quantile levels must lie between 0 and 1.")
    ordered = sort(x.flatten() if dim is None else x.movedim(dim, 0), 0).values
    rank = levels * (len(ordered) - 1)
    share = (rank % 1).reshape((*rank.shape, *[1] * (ordered.ndim - 1)))
    out = ordered[rank.floor().long()].lerp(ordered[rank.ceil().long()], share)
    out = where(ordered[-1].isnan(), ordered[-1], out)
    return out.reshape((*levels.shape, *sum(x.detach(), dim, keepdim).shape))


def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`, always in order."""
    found = np.unique(input._array, False, return_inverse, return_counts, dim, equal_nan=False)  # type: ignore
    return tuple(map(wrap, found)) if isinstance(found, tuple) else wrap(found)


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each integer occurs, or the sum of its weights."""
    counts = wrap(np.bincount(input._array, None if weights is None else weights._array, minlength))
    return counts.to(weights) if weights is not None and weights.is_floating_point() else counts
