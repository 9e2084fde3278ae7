"""Vectors looked up by integer index."""

import numpy as np

from ...core import primitives as prim
from ...core.tensor import Tensor, wrap
from ...ops.arguments import same_dtype
from ...ops.elementwise import where

__all__ = ["embedding", "embedding_bag", "one_hot"]


def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` that `input` names. The row `padding_idx` gets no gradient."""
    rows = weight.index_select(0, input.flatten())
    if padding_idx is not None:
        rows = where(input.reshape(-1, 1) == range(len(weight))[padding_idx], rows.detach(), rows)
    return rows.reshape(*input.shape, weight.shape[1])


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """A new last dimension, with 1 at each class and 0 elsewhere."""
    count = int(tensor.max()) + 1 if num_classes == -1 else num_classes
    return tensor.new_zeros((*tensor.shape, count)).scatter(-1, tensor.unsqueeze(-1), 1)


def _assign_bags(input: Tensor, offsets: Tensor | None, include_last_offset: bool) -> tuple[np.ndarray, int]:
    """The bag index of each leading element of the flattened `input`, and the number of bags."""
    if input.ndim != (2 if offsets is None else 1):
        raise ValueError("embedding_bag takes a 2-D input, or a 1-D input with offsets.")
    if offsets is None:
        return np.arange(len(input)).repeat(input.shape[1]), len(input)
    bounds = offsets._array if include_last_offset else np.append(offsets._array, len(input))
    lengths = np.diff(bounds)
    if bounds[0] != 0 or bounds[-1] > len(input) or (lengths < 0).any():
        raise RuntimeError(f"offsets must start at 0, never decrease, and not exceed {len(input)}.")
    return np.arange(len(lengths)).repeat(lengths), len(lengths)


def _reduce_max(rows: Tensor, bags: np.ndarray, bag_count: int) -> Tensor:
    """The maximum of each bag's consecutive `rows`. The first of several ties gets the gradient."""
    occupied, starts, inverse = np.unique(bags, return_index=True, return_inverse=True)
    values, row_count = rows._array, len(bags)
    is_maximum = (values == np.maximum.reduceat(values, starts)[inverse]) | np.isnan(values)
    argmax = np.minimum.reduceat(np.where(is_maximum, np.arange(row_count)[:, None], row_count), starts)
    return prim.scatter(rows.gather(0, wrap(argmax)), (occupied,), (bag_count, rows.shape[1]))


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    *,
    mode: str = "mean",
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The sum, mean or maximum of the rows of `weight` in each bag; an empty bag gives zeros.

    A bag is a row of a 2-D `input`, or starts at each of the `offsets`. `padding_idx` is left out.
    """
    if mode not in ("sum", "mean", "max"):
        raise ValueError(f"mode must be 'sum', 'mean' or 'max', not {mode!r}.")
    bags, bag_count = _assign_bags(input, offsets, include_last_offset)
    indices, positions = input._array.ravel(), np.arange(len(bags))
    if padding_idx is not None:
        positions = np.flatnonzero(indices[: len(bags)] != range(len(weight))[padding_idx])
    rows, bags = weight.index_select(0, wrap(indices[positions])), bags[positions]
    if per_sample_weights is not None:
        if mode != "sum":
            raise NotImplementedError(f"per_sample_weights needs mode='sum', not {mode!r}.")
        if per_sample_weights.shape != input.shape:
            raise ValueError(f"per_sample_weights must have the shape of input, {list(input.shape)}.")
        same_dtype("embedding_bag", weight, per_sample_weights)
        rows = rows * per_sample_weights.flatten()[wrap(positions), None]
    if mode == "max":
        return _reduce_max(rows, bags, bag_count)
    sums = prim.scatter(rows, (bags,), (bag_count, weight.shape[1]))
    return sums if mode == "sum" else sums / wrap(np.bincount(bags, minlength=bag_count).clip(1)[:, None])
