"""Batches of sequences that differ in length."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core import primitives as prim
from ...core.tensor import Tensor, raw, wrap
from ...ops.shapes import stack
from ..functional import pad


class PackedSequence(NamedTuple):
    """The steps that exist, one time after another, with the longest sequence first at each time."""

    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None = None
    unsorted_indices: Tensor | None = None


def pad_sequence(
    sequences: Sequence[Tensor], batch_first: bool = False, padding_value: float = 0.0
) -> Tensor:
    """Stack sequences as (time, batch, ...), filling out the shorter ones."""
    longest = max(map(len, sequences))
    padded = [pad(x, [0] * (2 * x.ndim - 1) + [longest - len(x)], value=padding_value) for x in sequences]
    return stack(padded, 0 if batch_first else 1)


def pack_padded_sequence(
    input: Tensor, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Drop the padding, so that a recurrent layer stops at each sequence's own end."""
    x, counts = input.transpose(0, 1) if batch_first else input, np.array(raw(lengths), np.int64)
    if counts.shape != x.shape[1:2] or counts.min() < 1 or counts.max() > len(x):
        raise RuntimeError(f"Each of the {x.shape[1]} sequences needs a length from 1 to {len(x)}.")
    if enforce_sorted and (np.diff(counts) > 0).any():
        raise RuntimeError("lengths must be in decreasing order, unless enforce_sorted=False.")
    order = (-counts).argsort(stable=True)
    times, ranks = (np.arange(len(x))[:, None] < counts[order]).nonzero()
    orders = () if enforce_sorted else (wrap(order), wrap(order.argsort()))
    return PackedSequence(x[times, order[ranks]], wrap(np.bincount(times)), *orders)


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of sequences."""
    return pack_padded_sequence(pad_sequence(sequences), [len(x) for x in sequences], False, enforce_sorted)


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Undo `pack_padded_sequence`: the padded batch, and the lengths."""
    data, sizes, order = sequence.data, sequence.batch_sizes._array, sequence.sorted_indices
    if total_length is not None and total_length < len(sizes):
        raise ValueError(f"total_length must be at least {len(sizes)}, the longest sequence.")
    times, ranks = (np.arange(sizes[0]) < sizes[:, None]).nonzero()
    members = ranks if order is None else order._array[ranks]
    blank = data.new_full((total_length or len(sizes), sizes[0], *data.shape[1:]), padding_value)
    padded = prim.put(blank, data, (times, members))
    return padded.transpose(0, 1).contiguous() if batch_first else padded, wrap(np.bincount(members))
