"""Multi-head attention."""

import math
from typing import Any

from ..core.tensor import Tensor
from . import functional as F
from . import init
from .functional.layers import attention_weights
from .layers import Linear, blank
from .module import Module

__all__ = ["MultiheadAttention"]


def _additive(mask: Tensor, scores_like: Tensor) -> Tensor:
    """A mask as what it adds to the scores. In a bool mask, True hides a position."""
    return (
        mask.to(scores_like)
        if mask.is_floating_point()
        else scores_like.new_zeros(()).masked_fill(mask, -math.inf)
    )


class MultiheadAttention(Module):
    """Several heads of attention side by side, over sequences of (time, batch, feature)."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        batch_first: bool = False,
        **factory: Any,
    ) -> None:
        if embed_dim % num_heads:
            raise ValueError(f"{embed_dim} features cannot be split among {num_heads} heads.")
        self.embed_dim, self.num_heads, self.dropout, self.batch_first = (
            embed_dim,
            num_heads,
            dropout,
            batch_first,
        )
        self.in_proj_weight = init.xavier_uniform_(blank(3 * embed_dim, embed_dim, **factory))
        self.register_parameter("in_proj_bias", blank(3 * embed_dim, **factory) if bias else None)
        self.out_proj = Linear(embed_dim, embed_dim, bias, **factory)
        if bias:
            init.zeros_(self.in_proj_bias)
            init.zeros_(self.out_proj.bias)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """What each query gathers from the values, and the weights with which it does."""
        if is_causal and attn_mask is None:
            raise RuntimeError("is_causal describes attn_mask, so attn_mask is needed as well.")
        time = -2 if self.batch_first else 0
        biases = [None] * 3 if self.in_proj_bias is None else self.in_proj_bias.chunk(3)
        q, k, v = (  # Each is (batch, head, time, feature).
            F.linear(x, weight, bias).movedim(time, -2).unflatten(-1, (self.num_heads, -1)).transpose(-2, -3)
            for x, weight, bias in zip((query, key, value), self.in_proj_weight.chunk(3), biases)
        )
        mask = None
        if attn_mask is not None:
            mask = _additive(attn_mask.unflatten(0, q.shape[:-2]) if attn_mask.ndim == 3 else attn_mask, q)
        if key_padding_mask is not None:
            mask = _additive(key_padding_mask[..., None, None, :], q) + (0 if mask is None else mask)
        weights = F.dropout(attention_weights(q, k, mask), self.dropout, self.training)
        out = self.out_proj((weights @ v).transpose(-2, -3).flatten(-2).movedim(-2, time))
        return out, (weights.mean(-3) if average_attn_weights else weights) if need_weights else None
