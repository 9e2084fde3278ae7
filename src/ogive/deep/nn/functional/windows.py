"""Sliding windows, which turn a convolution into a matrix product and pooling into a reduction.

The operations take and return images of shape (batch, channel, height, width), but compute on pixels of
(channel, height, width, batch): with the batch last, NumPy copies long runs of memory even when the images
are small. Results stay in that memory order, so the next layer needs no transposition.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...core import kernels
from ...core.recording import Function, primitive

Pair = tuple[int, int]
_BAND_BYTES = 2**19  # A convolution copies about this much of its patches at a time, to stay in cache.


def to_pixels(images: np.ndarray) -> np.ndarray:
    """Move the batch axis last, in memory too. That takes a copy unless it is already there."""
    batch_size, *shape = images.shape
    if batch_size <= 1 or images.strides[0] == images.itemsize:
        return images.transpose(1, 2, 3, 0)
    return kernels.copy_in_tiles(images.reshape(batch_size, -1).T).reshape(*shape, batch_size)


def to_images(pixels: np.ndarray) -> np.ndarray:
    """A view of `pixels` with the batch axis first."""
    return pixels.transpose(3, 0, 1, 2)


class Window(NamedTuple):
    """How a window slides. Each field has a value for the height and one for the width."""

    kernel: Pair
    stride: Pair
    dilation: Pair
    before: Pair  # Padding.
    after: Pair

    def get_output_size(self, size: tuple[int, ...]) -> Pair:
        """How many windows fit down and across an image of `size`."""
        height, width = ((n + a + b - d * (k - 1) - 1) // s + 1 for n, k, s, d, a, b in zip(size, *self))
        if min(height, width) < 1:
            raise RuntimeError(f"A kernel of {self.kernel} does not fit in an input of {tuple(size)}.")
        return height, width

    def has_overlap(self) -> bool:
        """Whether a window reaches the start of the next one."""
        return any(d * (k - 1) >= s for k, s, d in zip(self.kernel, self.stride, self.dilation))

    def allocate(self, shape: tuple[int, ...], dtype: Any, fill: float = 0) -> tuple[np.ndarray, np.ndarray]:
        """Padded pixels for images of `shape`, and a view of their interior."""
        (batch_size, channels, height, width), (top, left) = shape, self.before
        size = top + height + self.after[0], left + width + self.after[1]
        padded = np.full((channels, *size, batch_size), fill, dtype)
        return padded, padded[:, top : top + height, left : left + width]

    def pad(self, images: np.ndarray, fill: float = 0) -> np.ndarray:
        """The pixels of `images`, with padding of the value `fill`."""
        if not any(self.before + self.after):
            return to_pixels(images)
        padded, interior = self.allocate(images.shape, images.dtype, fill)
        interior[...] = to_pixels(images)
        return padded

    def view_patches(self, padded: np.ndarray, output_size: tuple[int, ...]) -> np.ndarray:
        """A view of (channel, kernel row, kernel column, output row, output column, batch)."""
        channel, row, column, batch = padded.strides
        steps = [
            step for down, across in (self.dilation, self.stride) for step in (down * row, across * column)
        ]
        shape = len(padded), *self.kernel, *output_size, padded.shape[3]
        return as_strided(padded, shape, (channel, *steps, batch))


def _add_patches(view: np.ndarray, patches: np.ndarray) -> None:
    """`view += patches`, one kernel element at a time because the windows may overlap."""
    patches = patches.reshape(view.shape)
    with np.errstate():  # Restores the buffer size.
        np.setbufsize(256)  # NumPy would copy runs shorter than its buffer into it and back.
        for row, column in itertools.product(*map(range, view.shape[1:3])):
            target = view[:, row, column]
            target += patches[:, row, column]


def _split_bands(view: np.ndarray, pixels: np.ndarray, groups: int) -> Iterator[tuple[Any, Any]]:
    """A few output rows at a time: their part of the patch `view`, and of the output `pixels`.

    The latter is a matrix for each group of channels, and a view if `pixels` is contiguous.
    """
    channels, height, width, batch_size = pixels.shape
    row_length = width * batch_size
    matrices = pixels.reshape(groups, channels // groups, height * row_length)
    step = 1 + _BAND_BYTES * height // (view.nbytes + 1)
    for top in range(0, height, step):
        yield view[:, :, :, top : top + step], matrices[..., top * row_length : (top + step) * row_length]


# Copying out the patches and adding them back are each other's derivatives. The copy has the shape
# (channel, kernel element, output row, output column, batch).


def _unfold(images: np.ndarray, window: Window, fill: float) -> np.ndarray:
    view = window.view_patches(window.pad(images, fill), window.get_output_size(images.shape[2:]))
    return view.copy().reshape(len(view), math.prod(window.kernel), *view.shape[3:])


def _fold(patches: np.ndarray, window: Window, size: tuple[int, ...]) -> np.ndarray:
    padded, interior = window.allocate(size, patches.dtype)
    view = window.view_patches(padded, patches.shape[2:4])
    if window.has_overlap():
        _add_patches(view, patches)
    else:
        view[...] = patches.reshape(view.shape)
    return to_images(interior)


unfold: Function = primitive("Unfold", _unfold, lambda g, window, shape: fold(g, window, shape))
fold: Function = primitive("Fold", _fold, lambda g, window: unfold(g, window, 0), layout="deferred")

# A convolution is out = filters @ patches(images), with filters of (group, output, input and kernel element).
# It and its gradients for the images and the filters are three products, whose derivatives are one another.


def _convolve(images: Any, filters: Any, bias: Any, window: Window, output_size: Pair) -> np.ndarray:
    groups, outputs, depth = filters.shape
    out = np.empty((groups * outputs, *output_size, len(images)), images.dtype)
    for patches, band in _split_bands(window.view_patches(window.pad(images), output_size), out, groups):
        np.matmul(filters, patches.reshape(groups, depth, band.shape[2]), out=band)
    return to_images(out if bias is None else np.add(out, bias[..., None], out=out))


def _convolve_transposed(a: Any, filters: Any, window: Window, size: tuple[int, ...]) -> np.ndarray:
    padded, interior = window.allocate(size, a.dtype)
    for patches, band in _split_bands(window.view_patches(padded, a.shape[2:]), to_pixels(a), len(filters)):
        _add_patches(patches, filters.mT @ band)
    return to_images(interior)


def _correlate(a: Any, images: Any, window: Window, size: tuple[int, ...]) -> np.ndarray:
    groups, outputs, depth = size
    out = np.zeros((groups, depth, outputs), a.dtype)
    for patches, band in _split_bands(
        window.view_patches(window.pad(images), a.shape[2:]), to_pixels(a), groups
    ):
        out += patches.reshape(groups, depth, band.shape[2]) @ band.mT
    return out.mT


convolve: Function = primitive(
    "Convolution",
    _convolve,
    lambda g, filters, window, shape: convolve_transposed(g, filters, window, shape),
    lambda g, images, window, shape: correlate(g, images, window, shape),
    lambda g: g,
    layout="deferred",
)
convolve_transposed: Function = primitive(
    "ConvolutionTranspose",
    _convolve_transposed,
    lambda g, filters, window, shape: convolve(g, filters, None, window, shape[2:]),
    lambda g, a, window, shape: correlate(a, g, window, shape),
    layout="deferred",
)
correlate: Function = primitive(
    "ConvolutionFilters",
    _correlate,
    lambda g, images, window, shape: convolve(images, g, None, window, shape[2:]),
    lambda g, a, window, shape: convolve_transposed(a, g, window, shape),
)
