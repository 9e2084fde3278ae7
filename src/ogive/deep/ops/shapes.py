"""Rearranging elements: views, joining, splitting and repeating."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core import primitives as prim
from ..core.tensor import Tensor, raw, sizes
from .arguments import Dims, axes_of, axis_of, numpy_names, promoted

__all__ = [
    "broadcast_tensors", "broadcast_to", "cat", "chunk", "column_stack", "concat", "concatenate", "diag",
    "diagonal", "flatten", "flip", "hstack", "meshgrid", "movedim", "narrow", "permute", "ravel",
    "repeat_interleave", "reshape", "roll", "select", "split", "squeeze", "stack", "swapaxes", "t", "tile",
    "transpose", "tril", "triu", "unbind", "unflatten", "unsqueeze", "vstack",
]  # fmt: skip


def _given(positional: tuple[Any, ...], keyword: Any) -> tuple[Any, ...]:
    """The numbers in a call written `f(2, 3)`, `f((2, 3))` or `f(name=(2, 3))`."""
    return sizes(positional if keyword is None else (*positional, keyword))


def reshape(input: Tensor, *args: Any, shape: Any = None) -> Tensor:
    """The same elements in a new shape, as a view where possible. One size may be -1."""
    return prim.reshape(input, _given(args, shape))


def view(input: Tensor, *args: Any, size: Any = None) -> Tensor:
    """`reshape`, but never a copy."""
    out = prim.reshape(input, _given(args, size))
    if out._counter is not input._counter and out.numel():
        raise RuntimeError("view size is not compatible with the tensor's size and stride: use reshape().")
    return out


def contiguous(input: Tensor) -> Tensor:
    """`input` with its elements in row-major order, copied only if they are not."""
    return input if input.is_contiguous() else prim.contiguous(input)


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge a run of dimensions into one."""
    shape = input._array.shape
    start, end = axis_of(start_dim, len(shape)), axis_of(end_dim, len(shape)) + 1
    if start >= end:
        raise RuntimeError("start_dim cannot come after end_dim.")
    return prim.reshape(input, (*shape[:start], math.prod(shape[start:end]), *shape[end:]))


def ravel(input: Tensor) -> Tensor:
    """All elements as a contiguous vector."""
    return contiguous(input).reshape(-1)


def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Split one dimension into several."""
    axis = axis_of(dim, input.ndim)
    return prim.reshape(input, (*input.shape[:axis], *sizes, *input.shape[axis + 1 :]))


@numpy_names
def squeeze(input: Tensor, dim: Dims = None) -> Tensor:
    """Drop the dimensions of length one, or those of them that `dim` names."""
    shape = input._array.shape
    axes = axes_of(dim, len(shape))
    return prim.reshape(input, [n for axis, n in enumerate(shape) if n != 1 or axis not in axes])


@numpy_names
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Insert a dimension of length one."""
    shape = input._array.shape
    axis = axis_of(dim, len(shape) + 1)
    return prim.reshape(input, (*shape[:axis], 1, *shape[axis:]))


def permute(input: Tensor, *args: Any, dims: Any = None) -> Tensor:
    """Put the dimensions in a new order."""
    return prim.permute(input, [axis_of(dim, input.ndim) for dim in _given(args, dims)])


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swap two dimensions."""
    first, second = axis_of(dim0, input.ndim), axis_of(dim1, input.ndim)
    return prim.permute(input, [{first: second, second: first}.get(i, i) for i in range(input.ndim)])


swapaxes = transpose


def t(input: Tensor) -> Tensor:
    """The transpose of a matrix."""
    if input.ndim > 2:
        raise RuntimeError(f"t() takes at most two dimensions, not {input.ndim}: use transpose().")
    return transpose(input, 0, -1)


def movedim(input: Tensor, source: Any, destination: Any) -> Tensor:
    """Move dimensions to new positions; the others keep their order."""
    # Move the axes of an empty array whose lengths are their own numbers.
    return prim.permute(input, np.moveaxis(np.empty(range(input.ndim)), source, destination).shape)


def expand(input: Tensor, *args: Any, size: Any = None) -> Tensor:
    """A view that repeats dimensions of length one; -1 keeps a length."""
    requested = _given(args, size)
    shape = tuple(input.shape[i - len(requested)] if n == -1 else n for i, n in enumerate(requested))
    if shape == (1,) * (len(shape) - input.ndim) + input.shape:
        return prim.reshape(input, shape)  # Nothing repeats, so the view can be written to.
    return prim.expand(input, shape)


broadcast_to = expand


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """The tensors, expanded to their common shape."""
    shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
    return tuple(expand(tensor, shape) for tensor in tensors)


def meshgrid(*tensors: Any, indexing: str = "ij") -> tuple[Tensor, ...]:
    """Coordinate grids from vectors; "xy" swaps the first two dimensions."""
    if indexing not in ("ij", "xy"):
        raise RuntimeError(f"indexing must be 'ij' or 'xy', not {indexing!r}.")
    vectors = sizes(tensors)
    grids = broadcast_tensors(*(x.reshape(-1, *[1] * (len(vectors) - 1 - i)) for i, x in enumerate(vectors)))
    return tuple(grid.transpose(0, 1) for grid in grids) if indexing == "xy" and len(grids) > 1 else grids


def repeat(input: Tensor, *repeats: Any) -> Tensor:
    """Copies of the whole tensor, side by side along each dimension."""
    counts = sizes(repeats)
    if len(counts) < input.ndim:
        raise RuntimeError(f"repeat needs a count for each of the {input.ndim} dimensions.")
    pairs = list(zip(counts, (1,) * (len(counts) - input.ndim) + input.shape))
    spaced = input.reshape([n for _, length in pairs for n in (1, length)])
    return prim.spread(spaced, tuple(itertools.chain(*pairs))).reshape([count * n for count, n in pairs])


def tile(input: Tensor, *dims: Any) -> Tensor:
    """`repeat`, where leading counts may be left out."""
    return repeat(input, (1,) * (input.ndim - len(sizes(dims))) + sizes(dims))


def _taken(input: Tensor, dim: int, positions: np.ndarray) -> Tensor:
    return prim.take(input, (slice(None),) * axis_of(dim, input.ndim) + (positions,))


def repeat_interleave(input: Tensor, repeats: Any, dim: int | None = None) -> Tensor:
    """Repeat each element, or each slice along `dim`."""
    x, dim = (input.flatten(), 0) if dim is None else (input, dim)
    return _taken(x, dim, np.arange(x.shape[dim]).repeat(raw(repeats)))


def flip(input: Tensor, *args: Any, dims: Any = None) -> Tensor:
    """Reverse the elements along some dimensions."""
    requested = _given(args, dims)
    return prim.flip(input, axes_of(requested, input.ndim) if requested else ())


def roll(input: Tensor, shifts: Any, dims: Any = None) -> Tensor:
    """Shift elements along `dims`, wrapping round at the end."""
    if dims is None:
        return roll(input.flatten(), shifts, 0).reshape(input.shape)
    for shift, dim in zip(sizes((shifts,)), sizes((dims,)), strict=True):
        input = _taken(input, dim, np.roll(np.arange(input.shape[dim]), shift))
    return input


def _listed(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    if not (isinstance(tensors, list | tuple) and all(isinstance(tensor, Tensor) for tensor in tensors)):
        raise TypeError("Expected a list or tuple of tensors.")
    if not tensors:
        raise ValueError("Expected at least one tensor.")
    return tensors


@numpy_names
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along a dimension that they have."""
    if len({tensor._array.dtype for tensor in _listed(tensors)}) > 1:
        tensors = promoted(*tensors)
    # An empty vector, the usual start of a loop that grows a tensor, fits any shape.
    parts = [tensor for tensor in tensors if tensor._array.shape != (0,)] or tensors
    return prim.concatenate(parts, axis_of(dim, parts[0].ndim))


concat = concatenate = cat


@numpy_names
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new dimension."""
    shapes = {tensor._array.shape for tensor in _listed(tensors)}
    if len(shapes) > 1:
        raise RuntimeError("stack needs tensors of equal size.")
    (shape,) = shapes
    axis = axis_of(dim, len(shape) + 1)
    # Joined along the dimension that follows the new one, the elements are already in their final order.
    parts = tensors if axis < len(shape) else [unsqueeze(tensor, axis) for tensor in tensors]
    return cat(parts, axis).reshape(*shape[:axis], len(tensors), *shape[axis:])


def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join as rows."""
    return cat([x if x.ndim > 1 else x.reshape(1, -1) for x in tensors])


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join vectors end to end, and anything larger side by side."""
    return cat([x if x.ndim else x.reshape(1) for x in tensors], 1 if tensors[0].ndim > 1 else 0)


def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Join as columns."""
    return cat([x if x.ndim > 1 else x.reshape(-1, 1) for x in tensors], 1)


def select(input: Tensor, dim: int, index: int) -> Tensor:
    """A view of one slice along `dim`, without that dimension."""
    return prim.select(input, (slice(None),) * axis_of(dim, input.ndim) + (int(index), ...))


def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """A view of `length` slices along `dim`."""
    axis, size = axis_of(dim, input.ndim), input.size(dim)
    first = int(start + size if start < 0 else start)
    if first < 0 or length < 0 or first + length > size:
        raise RuntimeError(f"A length of {length} from {start} is out of range for a dimension of {size}.")
    return prim.select(input, (slice(None),) * axis + (slice(first, first + int(length)),))


def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Every slice along `dim`."""
    return tuple(select(input, dim, i) for i in range(input.size(dim)))


def split(tensor: Tensor, split_size_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of consecutive pieces, of one length (the last may be shorter) or of the listed lengths."""
    size, lengths = tensor.size(dim), split_size_or_sections
    if not isinstance(lengths, tuple | list):
        lengths = [min(lengths, size - start) for start in range(0, size, lengths)] if size else [0]
    if sum(lengths) != size:
        raise RuntimeError(f"The lengths {list(lengths)} do not add up to {size}.")
    starts = itertools.accumulate(lengths, initial=0)
    return tuple(narrow(tensor, dim, start, length) for start, length in zip(starts, lengths))


def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """`split` into at most `chunks` pieces."""
    return split(input, math.ceil(input.size(dim) / chunks), dim)


def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view of a diagonal of two dimensions, as the last dimension."""
    x = movedim(input, (dim1, dim2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    length = min(x.shape[-2:])
    return prim.diagonal(x[..., :length, :length])


def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """A matrix with a vector on a diagonal, or a copy of that diagonal of a matrix."""
    if input.ndim == 2:
        return prim.contiguous(input.diagonal(diagonal))
    if input.ndim != 1:
        raise RuntimeError("diag takes a vector or a matrix.")
    steps, side = np.arange(len(input)), len(input) + abs(diagonal)
    return prim.scatter(input, (steps + max(-diagonal, 0), steps + max(diagonal, 0)), (side, side))


def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zero everything above a diagonal."""
    return contiguous(prim.keep(input, np.tri(input.shape[-2], input.shape[-1], diagonal, bool)))


def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """Zero everything below a diagonal."""
    return contiguous(prim.keep(input, ~np.tri(input.shape[-2], input.shape[-1], diagonal - 1, bool)))


METHODS: dict[str, Any] = {
    "view": view,
    "split": lambda input, split_size, dim=0: split(input, split_size, dim),
    "contiguous": contiguous,
    "expand": expand,
    "repeat": repeat,
    "view_as": lambda input, other: view(input, other.shape),
    "reshape_as": lambda input, other: reshape(input, other.shape),
    "expand_as": lambda input, other: expand(input, other.shape),
    "T": property(lambda input: prim.permute(input, range(input.ndim)[::-1])),
    "mT": property(lambda input: transpose(input, -2, -1)),
}
