"""Reading and writing elements by position."""

import operator
from types import EllipsisType
from typing import Any

import numpy as np

from ..core import primitives as prim
from ..core.tensor import Tensor, raw, wrap
from ..core.writes import write
from .arguments import axis_of, operand, same_dtype
from .elementwise import as_mask

__all__ = [
    "argwhere", "gather", "index_add", "index_fill", "index_put", "index_select", "masked_select", "nonzero",
    "scatter", "scatter_add", "take", "take_along_dim",
]  # fmt: skip

Index = tuple[Any, ...]


def _bound(value: Any) -> int | None:
    """A slice's bound as a plain integer, which unlike a tensor cannot change before the backward pass."""
    return None if value is None else operator.index(value)


def _part(part: Any) -> Any:
    """One part of an index as an integer, a slice, None, ... or an array of our own."""
    if type(part) is int or part is None or part is ...:
        return part
    if type(part) is slice:
        if part.step is not None and part.step <= 0:
            raise ValueError("step must be greater than zero: use flip() to reverse.")
        return slice(_bound(part.start), _bound(part.stop), _bound(part.step))
    array = np.array(raw(part))
    if array.dtype.kind not in "biu" and (array.size or isinstance(part, Tensor)):
        raise IndexError(f"Indices must be integers or booleans, not {array.dtype}.")
    if array.dtype.kind == "b" or (array.dtype == np.uint8 and isinstance(part, Tensor)):
        return array.astype(bool, copy=False)
    return array.astype(np.intp, copy=False) if array.ndim else int(array)


def _resolved(input: Tensor, index: Any) -> tuple[Tensor, Index, bool]:
    """The tensor to index, an index for it that NumPy reads as PyTorch would, and whether it has arrays."""
    # PyTorch reads a short list of anything but numbers as if it were a tuple.
    several = isinstance(index, tuple) or (
        type(index) is list and len(index) < 32 and not all(np.isscalar(part) for part in index)
    )
    parts = tuple([_part(part) for part in index]) if several else (_part(index),)
    kinds = set(map(type, parts))
    if np.ndarray not in kinds:
        return input, parts if EllipsisType in kinds else (*parts, ...), False  # `...` makes a scalar a view.
    if int in kinds:
        # NumPy counts an integer as an array in ordering the dimensions. PyTorch applies it first.
        first: list[Any] = []
        for part in parts:
            if type(part) is np.ndarray:
                first += [slice(None)] * (part.ndim if part.dtype == bool else 1)
            elif part is not None:
                first.append(slice(None) if type(part) is slice else part)
        input, parts = getitem(input, tuple(first)), tuple(part for part in parts if type(part) is not int)
    return input, parts, True


def getitem(input: Tensor, index: Any) -> Tensor:
    """input[index]: a view, unless the index holds tensors or lists."""
    input, parts, has_arrays = _resolved(input, index)
    return (prim.take if has_arrays else prim.select)(input, parts)


def setitem(input: Tensor, index: Any, value: Any) -> None:
    """input[index] = value."""
    input, parts, _ = _resolved(input, index)
    value = operand(value)
    while isinstance(value, Tensor) and value.shape[:1] == (1,):
        value = value.squeeze(0)  # Leading ones may outnumber the dimensions that are written to.
    write(input, value, parts)


def checked_positions(index: Tensor, length: int) -> np.ndarray:
    """A copy of integer positions, which must lie in a dimension of `length`."""
    if index._array.dtype.kind not in "iu":
        raise RuntimeError(f"An index must be an integer tensor, not {index.dtype}.")
    positions = index._array.astype(np.intp)
    if np.count_nonzero(positions.view(np.uintp) >= length):  # Unsigned, a negative is huge.
        wrong = positions[(positions < 0) | (positions >= length)][0]
        raise OutOfRange(f"Index {wrong} is out of range for a dimension of size {length}.")
    return positions


class OutOfRange(IndexError, RuntimeError):
    """A position lies outside its dimension. PyTorch raises one base class here and the other there."""


def _along(input: Tensor, dim: int, index: Tensor) -> Index:
    """The index that follows `index` along `dim`, and stays in place along the other dimensions."""
    axis = axis_of(dim, input.ndim)
    pairs = enumerate(zip(index.shape, input.shape))
    if index.ndim != input.ndim or any(count > length for i, (count, length) in pairs if i != axis):
        raise RuntimeError(f"An index of {index.shape} does not fit a tensor of {input.shape}.")
    grid = np.indices(index.shape, sparse=True)
    return (*grid[:axis], checked_positions(index, input.shape[axis]), *grid[axis + 1 :])


def _slices(input: Tensor, dim: int, index: Tensor) -> Index:
    if index.ndim > 1:
        raise IndexError("The index must be a vector.")
    return (slice(None),) * axis_of(dim, input.ndim) + (
        checked_positions(index, input.size(dim)).reshape(-1),
    )


def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """out[i, j] = input[i, index[i, j]] for dim=1, and likewise for others."""
    return prim.take(input, _along(input, dim, index))


def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """`gather`, with the other dimensions broadcast."""
    if dim is None:
        return gather(input.flatten(), 0, indices.flatten())
    shape = [max(lengths) for lengths in zip(input.shape, indices.shape)]
    shape[dim] = -1
    return gather(input.expand(shape), dim, indices.expand(shape))


def take(input: Tensor, index: Tensor) -> Tensor:
    """Elements by their positions in row-major order."""
    return input.flatten()[index.flatten()].reshape(index.shape)


def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The slices along `dim` that `index` lists."""
    return prim.take(input, _slices(input, dim, index))


def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """A vector of the elements where `mask` holds."""
    shape = np.broadcast_shapes(input.shape, as_mask(mask).shape)
    return input.expand(shape)[mask.expand(shape)]


def _sources(input: Tensor, index: Tensor, src: Tensor) -> Tensor:
    same_dtype("scatter", input, src)
    for axis, length in enumerate(index.shape):
        src = src.narrow(axis, 0, length)
    return src


def scatter(input: Tensor, dim: int, index: Tensor, src: Any = None, *, value: Any = None) -> Tensor:
    """A copy of `input` with `src`, a tensor or a number, written to the elements that `gather` reads."""
    values = (
        _sources(input, index, src) if isinstance(src, Tensor) else operand(value if src is None else src)
    )
    return prim.put(input, values, _along(input, dim, index))


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """`scatter` that adds, once for each time that an element is indexed."""
    return input + prim.scatter(_sources(input, index, src), _along(input, dim, index), input.shape)


def index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    """`input`, with the slices of `source` added to those that `index` lists."""
    same_dtype("index_add", input, source)
    shape = list(input.shape)
    shape[dim] = index.numel()
    if list(source.shape) != shape:
        raise RuntimeError(f"index_add needs a source of size {shape}, not {list(source.shape)}.")
    return input.add(prim.scatter(source, _slices(input, dim, index), input.shape), alpha=alpha)


def index_fill(input: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
    """A copy of `input` with `value` in the slices that `index` lists."""
    return prim.put(input, operand(value), _slices(input, dim, index))


def index_put(input: Tensor, indices: Index, values: Tensor, accumulate: bool = False) -> Tensor:
    """A copy of `input` with `values` written to `input[indices]`, or added for each time it is named."""
    index = tuple(_part(part) for part in indices)
    if not accumulate:
        return prim.put(input, values, index)
    return input + prim.scatter(values.expand(np.shape(input._array[index])), index, input.shape)


def argwhere(input: Tensor) -> Tensor:
    """A row of indices for each element that is not zero."""
    return wrap(np.argwhere(input._array))


def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """`argwhere`, or its columns."""
    return argwhere(input if input.ndim else input.reshape(1)).unbind(1) if as_tuple else argwhere(input)
