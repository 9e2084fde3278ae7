"""The few forward computations that take more than a line of NumPy."""

import functools
import itertools
import math
from typing import Any

import numpy as np

_INTEGER_OF_WIDTH = {1: np.int8, 2: np.int16, 4: np.int32, 8: np.int64}
_ERF_STEPS = 256  # Grid points per unit.
_ERF_REACH = 6  # Beyond this, erf rounds to 1.


def keep(a: Any, mask: Any) -> Any:
    """`a` where `mask` holds and 0 elsewhere, even where `a` is NaN.

    Multiplying the bits as integers is exact, and unlike `np.where` has no branch to mispredict.
    """
    return (a.view(_INTEGER_OF_WIDTH[a.itemsize]) * mask).view(a.dtype)


def relu(a: Any) -> Any:
    """max(a, 0). On large arrays `clip` is three times as fast as `maximum` with a number."""
    return a.clip(0, np.inf) if a.size > 8192 and a.dtype.kind == "f" else np.maximum(a, 0)


def leaky(a: Any, by: Any, slope: float) -> Any:
    """`a` where `by` is positive, and `slope` * `a` elsewhere."""
    positive = by > 0
    return a * (positive + ~positive * a.dtype.type(slope))


def total(a: Any, axes: tuple[int, ...], keepdims: Any) -> Any:
    """The sum over `axes`, which are sorted and not negative."""
    # NumPy sums pairwise only along the last axis in memory; elsewhere long float32 sums would drift.
    if a.size > 4096 and axes and a.itemsize < 8 and a.dtype.kind == "f":
        memory_order = sorted(range(a.ndim), key=lambda axis: -abs(a.strides[axis]))
        pairwise = (
            sorted(memory_order[-len(axes) :]) == [*axes] and a.transpose(memory_order).flags.c_contiguous
        )
        if not pairwise and math.prod([a.shape[axis] for axis in axes if axis != memory_order[-1]]) > 4096:
            return np.add.reduce(a, axes, np.float64, keepdims=keepdims).astype(a.dtype)
    return np.add.reduce(a, axes, keepdims=keepdims)


def spread(a: Any, size: tuple[int, ...]) -> np.ndarray:
    """A new array of shape `size` that repeats `a`."""
    out = np.empty(size, a.dtype)
    out[...] = a
    return out


def copy_in_tiles(a: np.ndarray) -> np.ndarray:
    """A row-major copy of a matrix. Tiles that stay in the cache speed up that of a column-major one."""
    out = np.empty(a.shape, a.dtype)
    side = 272  # Not a power of two, at which a tile's rows would compete for the same cache lines.
    for top, left in itertools.product(*(range(0, length, side) for length in a.shape)):
        tile = slice(top, top + side), slice(left, left + side)
        out[tile] = np.asfortranarray(a[tile])
    return out


def power(a: Any, exponent: float) -> Any:
    """`a` to a constant power, sparing the common cases the slow general routine."""
    if exponent == 3:
        return a * a * a
    return 1 / np.sqrt(a) if exponent == -0.5 else a**exponent


def softplus(a: Any) -> Any:
    """log(1 + exp(a)), which neither overflows nor rounds a small result to zero."""
    return np.maximum(a, 0) + np.log1p(np.exp(-np.abs(a)))


def _shifted(a: Any, axis: int) -> Any:
    """`a` less its largest element along `axis`, so that no exponential overflows."""
    if a.ndim == 2 and axis == 1 and 0 < a.shape[1] <= 16:
        return a - np.maximum.reduce(a.T.copy())[:, None]  # NumPy is slow to reduce many short rows.
    return a - np.maximum.reduce(a, axis, keepdims=True, initial=-np.inf)


def softmax(a: Any, axis: int) -> Any:
    """exp(a), scaled to sum to one along `axis`."""
    out = np.exp(_shifted(a, axis))
    out /= np.add.reduce(out, axis, keepdims=True)
    return out


def log_softmax(a: Any, axis: int) -> Any:
    """The logarithm of `softmax`, finite wherever `a` is."""
    out = _shifted(a, axis)
    out -= np.log(np.add.reduce(np.exp(out), axis, keepdims=True))
    return out


@functools.cache
def _erf_series(dtype: np.dtype) -> list[np.ndarray]:
    """Taylor coefficients of erf about each grid point, highest first; they are Hermite polynomials."""
    grid = np.arange(_ERF_REACH * _ERF_STEPS + 1) / _ERF_STEPS
    bell = 2 / math.sqrt(math.pi) * np.exp(-grid * grid)
    series = [np.array([math.erf(x) for x in grid])]
    for n in range(1, 7 if dtype == np.float64 else 4):
        hermite = np.polynomial.Hermite.basis(n - 1)(-grid)
        series.append(bell * hermite / math.factorial(n))
    return [coefficients.astype(dtype) for coefficients in reversed(series)]


def erf(a: Any) -> Any:
    """The error function, which NumPy lacks, from a short series about the nearest grid point."""
    x = np.minimum(np.abs(a), _ERF_REACH)
    nearest = np.rint(x * _ERF_STEPS)
    offset, point = x - nearest / _ERF_STEPS, nearest.astype(np.intp)
    first, *rest = _erf_series(a.dtype)
    out = first.take(point, mode="clip")  # NaN finds no point, and stays NaN through its offset.
    for coefficients in rest:
        out *= offset
        out += coefficients.take(point, mode="clip")
    return np.copysign(out, a)


def assign(a: np.ndarray, values: Any, index: Any) -> np.ndarray:
    """Write `values` to `a[index]` and return `a`."""
    a[index] = values
    return a


def add_at(a: np.ndarray, values: Any, index: tuple[Any, ...]) -> np.ndarray:
    """Add `values` to `a[index]`, once for each time that an element is indexed, and return `a`."""
    if not any(isinstance(part, np.ndarray) and part.dtype != bool for part in index):
        a[index] += values
    elif len(index) == 1 and a.flags.c_contiguous:
        # Whole rows, as in an embedding: `np.add.at` is many times faster on flat positions.
        width = math.prod(a.shape[1:])
        positions = index[0].astype(np.intp).reshape(-1, 1) * width + np.arange(width)
        np.add.at(a.reshape(-1), positions.reshape(-1), values.reshape(-1))
    else:
        np.add.at(a, index, values)
    return a
