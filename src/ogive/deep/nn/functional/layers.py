"""Linear maps, dropout, normalisation, padding and attention."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core import primitives as prim
from ...core.recording import primitive
from ...core.tensor import Tensor, sizes, wrap
from ...ops.arguments import same_dtype
from ...ops.random import stream

__all__ = [
    "batch_norm", "cosine_similarity", "dropout", "dropout2d", "group_norm", "layer_norm",
    "linear", "normalize", "pad", "scaled_dot_product_attention",
]  # fmt: skip


def _affine(x: Any, weight: Any, bias: Any) -> Any:
    out = x.dot(weight.T)
    if bias is not None:
        out += bias
    return out


_linear = primitive(
    "Linear",
    _affine,
    lambda g, weight: prim.dot(g, weight),
    lambda g, x: prim.dot(g.T, x),
    lambda g: prim.total(g, (0,), False),
)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input @ weight.T + bias."""
    if not isinstance(input, Tensor):
        raise TypeError(f"The input of a layer must be a tensor, not {type(input).__name__}.")
    same_dtype("linear", input, weight, bias)
    shape, weights = input._array.shape, weight._array.shape
    if len(weights) != 2 or shape[-1:] != weights[1:] or (bias is not None and bias.ndim > 1):
        return input @ weight.t() + (0 if bias is None else bias)  # Unusual shapes, or an error.
    if len(shape) == 2:
        return _linear(input, weight, bias)
    rows = input.reshape(math.prod(shape[:-1]), shape[-1])
    return _linear(rows, weight, bias).reshape(*shape[:-1], weights[0])


def _dropped(input: Tensor, shape: tuple[int, ...], p: float, training: bool, inplace: bool) -> Tensor:
    if not 0 <= p <= 1:
        raise ValueError(f"The dropout probability must lie between 0 and 1, not {p}.")
    if not training or p == 0:
        return input
    kept = stream().random(shape, np.float32) >= p
    scale = wrap(np.asarray(kept * input._array.dtype.type(1 / (1 - p) if p < 1 else 0)))
    return input.mul_(scale) if inplace else input * scale


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each element with probability `p`, and scale up the rest so that the mean is kept."""
    return _dropped(input, input.shape, p, training, inplace)


def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels."""
    return _dropped(input, input.shape[:2] + (1,) * (input.ndim - 2), p, training, inplace)


def _moments(input: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the deviations from it, and their mean square."""
    mean = input.mean(axes, True)
    deviations = input - mean
    return mean, deviations, (deviations**2).mean(axes, True)


def _rescaled(x: Tensor, scale: Tensor, weight: Any, bias: Any, shape: Sequence[int]) -> Tensor:
    same_dtype("Normalisation", x, weight, bias)
    out = x * (scale if weight is None else scale * weight.reshape(shape))
    return out if bias is None else out + bias.reshape(shape)


def _per_channel(input: Tensor) -> tuple[int, ...]:
    return (input.shape[1], *[1] * (input.ndim - 2))


def layer_norm(
    input: Tensor,
    normalized_shape: Any,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise each example over its last dimensions, then scale and shift."""
    shape = sizes((normalized_shape,))
    if input.shape[-len(shape) :] != shape:
        raise RuntimeError(f"layer_norm needs an input that ends in {list(shape)}, not {list(input.shape)}.")
    _, deviations, variance = _moments(input, [*range(-len(shape), 0)])
    return _rescaled(deviations, (variance + eps).rsqrt(), weight, bias, shape).contiguous()


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise each example over each group of channels, then scale and shift each channel."""
    groups = input.unflatten(1, (num_groups, -1))
    standard = layer_norm(groups, groups.shape[2:], eps=eps).reshape(input.shape)
    return _rescaled(standard, input.new_ones(()), weight, bias, _per_channel(input))


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise each channel, then scale and shift it.

    In training the batch's own moments are used, and update the running ones; otherwise the running ones are.
    """
    shape = _per_channel(input)
    if training:
        count = input.numel() // shape[0]
        if count == 1:
            raise ValueError(
                f"Training needs more than 1 value per channel, but the input has {input.shape}."
            )
        mean, deviations, variance = _moments(input, [0, *range(2, input.ndim)])
        for running, seen in (
            (running_mean, mean.data),
            (running_var, variance.data * (count / (count - 1))),
        ):
            if running is not None and count:
                running.lerp_(seen.reshape(running.shape), momentum)
    elif running_mean is None or running_var is None:
        raise RuntimeError("Outside training, batch_norm needs running_mean and running_var.")
    else:
        deviations, variance = input - running_mean.reshape(shape), running_var.reshape(shape)
    return _rescaled(deviations, (variance + eps).rsqrt(), weight, bias, shape)


def normalize(input: Tensor, p: float = 2.0, dim: Any = 1, eps: float = 1e-12) -> Tensor:
    """Scale to unit length along `dim`."""
    return input / input.norm(p, dim, True).clamp(min=eps)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between vectors that lie along `dim`."""
    shape = np.broadcast_shapes(x1.shape, x2.shape)
    return (normalize(x1.expand(shape), 2, dim, eps) * normalize(x2.expand(shape), 2, dim, eps)).sum(dim)


def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Widen the last dimensions by (before, after) pairs, the last dimension's first. Negatives crop."""
    modes: dict[str, Any] = {
        "constant": "constant",
        "reflect": "reflect",
        "replicate": "edge",
        "circular": "wrap",
    }
    if mode not in modes or (value and mode != "constant"):
        raise NotImplementedError(f"Padding in mode {mode!r} with value {value} is not supported.")
    if len(pad) % 2 or len(pad) > 2 * input.ndim:
        raise RuntimeError("pad needs two numbers for each of the last dimensions.")
    widths = [(0, 0)] * (input.ndim - len(pad) // 2) + list(zip(pad[-2::-2], pad[::-2]))
    if mode == "constant":
        kept = input[tuple(slice(max(-a, 0), n + min(b, 0)) for n, (a, b) in zip(input.shape, widths))]
        inside = tuple(slice(max(a, 0), max(a, 0) + n) for n, (a, _) in zip(kept.shape, widths))
        blank = input.new_full([a + n + b for n, (a, b) in zip(input.shape, widths)], value or 0)
        return prim.put(blank, kept, (*inside, ...))
    for axis, (before, after) in list(enumerate(widths))[input.ndim - len(pad) // 2 :]:
        sources = np.pad(np.arange(input.shape[axis]), (max(before, 0), max(after, 0)), modes[mode])
        input = input.index_select(axis, wrap(sources[max(-before, 0) : len(sources) + min(after, 0)]))
    return input


def attention_weights(query: Tensor, key: Tensor, mask: Tensor | None, scale: float | None = None) -> Tensor:
    """How much each query attends to each key. `mask` is added to the scores, or is True where allowed."""
    scores = (query * (query.shape[-1] ** -0.5 if scale is None else scale)) @ key.mT
    if mask is None:
        return scores.softmax(-1)
    scores = scores + mask if mask.is_floating_point() else scores.masked_fill(~mask, -math.inf)
    blind = (scores == -math.inf).all(-1, True)  # A query that may see nothing attends to nothing.
    return prim.keep(prim.keep(scores, ~blind).softmax(-1), ~blind)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> Tensor:
    """softmax(query @ key.T / sqrt(d)) @ value. If `is_causal`, no position sees a later one."""
    if is_causal:
        if attn_mask is not None:
            raise RuntimeError("Give attn_mask or is_causal, not both.")
        attn_mask = wrap(np.tri(query.shape[-2], key.shape[-2], dtype=bool))
    return dropout(attention_weights(query, key, attn_mask, scale), dropout_p) @ value
