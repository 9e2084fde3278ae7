"""Convolution and pooling, over images of (batch, channel, height, width) or (channel, height, width)."""

import math
from typing import Any

import numpy as np

from ...core import kernels
from ...core import primitives as prim
from ...core.recording import Function, primitive
from ...core.tensor import Tensor, raw, sizes, wrap
from ...ops.arguments import same_dtype
from ...ops.shapes import stack
from .windows import Pair, Window, convolve, convolve_transposed, to_images, to_pixels, unfold

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_max_pool1d", "adaptive_max_pool2d", "avg_pool1d",
    "avg_pool2d", "conv1d", "conv2d", "conv_transpose2d", "max_pool1d", "max_pool2d",
]  # fmt: skip


def _pair(value: Any, name: str, least: int = 1) -> Pair:
    values = sizes((value,))
    if len(values) not in (1, 2) or min(values) < least:
        raise RuntimeError(f"{name} must be one or two integers of at least {least}, not {value!r}.")
    return values[0], values[-1]


def padding_of(padding: Any, kernel: Any, dilation: Any) -> tuple[Any, Any]:
    """The padding before and after each dimension, where `padding` may also be "valid" or "same"."""
    if padding == "same":
        reach = [d * (k - 1) for k, d in zip(kernel, dilation)]
        return tuple(n // 2 for n in reach), tuple(n - n // 2 for n in reach)
    if isinstance(padding, str) and padding != "valid":
        raise RuntimeError(f"padding must be 'same', 'valid' or integers, not {padding!r}.")
    both = _pair(0 if padding == "valid" else padding, "padding", 0)[: len(kernel)]
    return both, both


def _window(kernel: Any, stride: Any, padding: Any, dilation: Any) -> Window:
    kernel, stride, dilation = (
        _pair(kernel, "kernel_size"),
        _pair(stride, "stride"),
        _pair(dilation, "dilation"),
    )
    if padding == "same" and stride != (1, 1):
        raise RuntimeError("padding='same' needs a stride of 1.")
    return Window(kernel, stride, dilation, *padding_of(padding, kernel, dilation))


def _batch(input: Tensor) -> Tensor:
    if input.ndim not in (3, 4):
        raise RuntimeError(f"Expected channels, with or without a batch, but got {input.shape}.")
    return input if input.ndim == 4 else input.unsqueeze(0)


def _restore_rank(result: Tensor, input: Tensor) -> Tensor:
    """`result` without its batch axis if `input` has none."""
    return result if input.ndim == 4 else result.squeeze(0)


def _filters(images: Tensor, weight: Tensor, bias: Tensor | None, channels: int, groups: int) -> Tensor:
    """`weight` as a matrix for each group, once it is known to fit."""
    same_dtype("Convolution", images, weight, bias)
    if weight.ndim != 4 or images.shape[1] != channels:
        raise RuntimeError(
            f"A weight of {list(weight.shape)} needs {channels} channels, not {images.shape[1]}."
        )
    return weight.reshape(groups, len(weight) // groups, math.prod(weight.shape[1:]))


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters of (output channel, input channel, height, width) over images."""
    images, window = _batch(input), _window(weight.shape[2:], stride, padding, dilation)
    filters = _filters(images, weight, bias, weight.shape[1] * groups, groups)
    offsets = None if bias is None else bias.reshape(len(weight), 1, 1)
    out = convolve(images, filters, offsets, window, window.get_output_size(input.shape[-2:]))
    return _restore_rank(out, input)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Tensor:
    """The transpose of `conv2d` as a linear map: each pixel adds the filters to a larger image."""
    images, window = _batch(input), _window(weight.shape[2:], stride, padding, dilation)
    filters = _filters(images, weight, bias, len(weight), groups)
    extra, channels = _pair(output_padding, "output_padding", 0), weight.shape[1] * groups
    if any(e >= max(s, d) for e, s, d in zip(extra, window.stride, window.dilation)):
        raise RuntimeError("output_padding must be smaller than the stride or the dilation.")
    axes = zip(input.shape[-2:], extra, *window)
    size = [(n - 1) * s + d * (k - 1) + 1 - a - b + e for n, e, k, s, d, a, b in axes]
    out = convolve_transposed(images, filters, window, (len(images), channels, *size))
    return _restore_rank(out if bias is None else out + bias.reshape(channels, 1, 1), input)


def _pooling_window(
    size: Any, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> Window:
    window = _window(kernel, stride or kernel, padding, dilation)
    if any(a > k // 2 for a, k in zip(window.before, window.kernel)):
        raise RuntimeError("Padding can be at most half the kernel size.")
    if not ceil_mode:
        return window
    after = []
    for n, k, s, d, a, b in zip(size, *window):
        # A last, partial window is added, unless it would start beyond the image.
        reach = d * (k - 1) + 1
        last = math.ceil((a + n + b - reach) / s) * s
        after.append(max(b, last + reach - a - n) if last < a + n else b)
    return window._replace(after=(after[0], after[1]))


def _broadcast_to_patches(g: Any) -> Any:
    return _move_batch_last(g)[:, None]


def _route_to_argmax(g: Any, patches: Any) -> Any:
    """`g` at the first maximum of each patch, and zero elsewhere."""
    patches = raw(patches)
    maxima = patches.max(1)  # Not the saved result, which users may overwrite.
    is_argmax = patches == maxima[:, None]
    if np.isnan(maxima).any():
        is_argmax |= np.isnan(patches)
    found = is_argmax[:, 0].copy()
    for index in range(1, patches.shape[1]):
        is_argmax[:, index] &= ~found
        found |= is_argmax[:, index]
    return prim.keep(_broadcast_to_patches(g), is_argmax)


_move_batch_last = primitive("Permute", to_pixels, lambda g: prim.permute(g, (3, 0, 1, 2)))
_max_patches = primitive(
    "MaxPool", lambda patches: to_images(patches.max(1)), _route_to_argmax, layout="deferred"
)
_sum_patches = primitive(
    "SumPool",
    lambda patches: to_images(kernels.total(patches, (1,), False)),
    lambda g, shape: prim.expand(_broadcast_to_patches(g), shape),
    layout="deferred",
)


def max_pool2d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """The largest element of each window. The first of several ties gets the gradient."""
    window = _pooling_window(input.shape[-2:], kernel_size, stride, padding, dilation, ceil_mode)
    lowest = -np.inf if input.is_floating_point() else np.iinfo(input._array.dtype).min
    return _restore_rank(_max_patches(unfold(_batch(input), window, lowest)), input)


def avg_pool2d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window."""
    window = _pooling_window(input.shape[-2:], kernel_size, stride, padding, 1, ceil_mode)
    is_half = input._array.dtype == np.float16  # Whose sums soon overflow.
    sums = _sum_patches(unfold(_batch(input.float() if is_half else input), window, 0))
    counts = []
    for n, count, k, s, _, a, _ in zip(input.shape[-2:], sums.shape[2:], *window):
        starts, margin = np.arange(count) * s - a, a if count_include_pad else 0
        counts.append(np.minimum(starts + k, n + margin) - np.maximum(starts, -margin))
    means = sums / (divisor_override or wrap(np.outer(*counts)))
    return _restore_rank(means.half() if is_half else means, input)


def _pool_adaptively(input: Tensor, output_size: Any, pool: Function, reduce: Function) -> Tensor:
    """Reduce the width and then the height to `output_size` nearly equal spans."""
    size, requested = _batch(input).shape[2:], sizes((output_size,))
    counts = requested[0] or size[0], requested[-1] or size[1]
    if all(0 < count <= n and n % count == 0 for n, count in zip(size, counts)):
        return pool(input, [n // count for n, count in zip(size, counts)])
    for dim in (-1, -2):
        n, count = size[dim], counts[dim]
        spans = [(i * n // count, math.ceil((i + 1) * n / count)) for i in range(count)]
        input = stack([reduce(input.narrow(dim, start, stop - start), dim) for start, stop in spans], dim)
    return input


def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Tensor:
    """Average pooling to a given height and width."""
    return _pool_adaptively(input, output_size, avg_pool2d, lambda x, dim: x.mean(dim))


def adaptive_max_pool2d(input: Tensor, output_size: Any) -> Tensor:
    """Max pooling to a given height and width."""
    return _pool_adaptively(input, output_size, max_pool2d, lambda x, dim: x.max(dim).values)


# A signal is an image that is one pixel high.


_reshape_deferred = primitive(
    "Reshape", lambda a, size: a.reshape(size), lambda g, shape: g.reshape(shape), layout="deferred"
)


def _apply_to_signals(function: Function, input: Tensor, *args: Any) -> Tensor:
    """Call a 2D `function` on signals, without the row-major copies that `unsqueeze` and `squeeze` force."""
    images = _reshape_deferred(input, (*input.shape[:-1], 1, input.shape[-1]))
    images._counter = input._counter  # The backward pass must notice a write to `input`.
    result = function(images, *args)
    return _reshape_deferred(result, (*result.shape[:-2], result.shape[-1]))


def _add_height(value: Any, height: int = 1) -> Any:
    return value if value is None or isinstance(value, str) else (height, *sizes((value,)))


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """`conv2d` for signals of (batch, channel, length)."""
    options = _add_height(stride), _add_height(padding, 0), _add_height(dilation), groups
    return _apply_to_signals(conv2d, input, weight.unsqueeze(-2), bias, *options)


def max_pool1d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """`max_pool2d` for signals."""
    options = (
        _add_height(kernel_size),
        _add_height(stride),
        _add_height(padding, 0),
        _add_height(dilation),
        ceil_mode,
    )
    return _apply_to_signals(max_pool2d, input, *options)


def avg_pool1d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """`avg_pool2d` for signals."""
    options = (
        _add_height(kernel_size),
        _add_height(stride),
        _add_height(padding, 0),
        ceil_mode,
        count_include_pad,
    )
    return _apply_to_signals(avg_pool2d, input, *options)


def adaptive_avg_pool1d(input: Tensor, output_size: Any) -> Tensor:
    """Average pooling to a given length."""
    return _apply_to_signals(adaptive_avg_pool2d, input, _add_height(output_size))


def adaptive_max_pool1d(input: Tensor, output_size: Any) -> Tensor:
    """Max pooling to a given length."""
    return _apply_to_signals(adaptive_max_pool2d, input, _add_height(output_size))
