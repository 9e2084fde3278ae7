"""The transformer: encoder and decoder layers, their stacks, and the two together.

Each `is_causal` argument is a promise that the mask beside it is causal; the mask itself is what applies.
"""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

from ..core.tensor import Tensor
from ..ops.creation import full
from . import functional as F
from . import init
from .attention import MultiheadAttention
from .containers import ModuleList
from .layers import Dropout, Linear
from .module import Module
from .normalization import LayerNorm

__all__ = [
    "Transformer", "TransformerDecoder", "TransformerDecoderLayer", "TransformerEncoder",
    "TransformerEncoderLayer",
]  # fmt: skip

Activation = str | Callable[[Tensor], Tensor]


class _TransformerLayer(Module):
    """Attention blocks and then a two-layer network, each with a residual connection and a LayerNorm."""

    _attention_names: tuple[str, ...]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        **factory: Any,
    ) -> None:
        if isinstance(activation, str) and activation not in ("relu", "gelu"):
            raise ValueError(f"activation must be 'relu', 'gelu' or a function, not {activation!r}.")
        for name in self._attention_names:
            attention = MultiheadAttention(d_model, nhead, dropout, bias, batch_first=batch_first, **factory)
            setattr(self, name, attention)
        self.linear1 = Linear(d_model, dim_feedforward, bias, **factory)
        self.linear2 = Linear(dim_feedforward, d_model, bias, **factory)
        for index in range(len(self._attention_names) + 1):
            setattr(self, f"norm{index + 1}", LayerNorm(d_model, layer_norm_eps, bias=bias, **factory))
        self.dropout, self.norm_first = Dropout(dropout), norm_first
        self.activation = getattr(F, activation) if isinstance(activation, str) else activation

    def _feed_forward(self, x: Tensor) -> Tensor:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))

    def _apply_blocks(self, x: Tensor, attention_blocks: Sequence[Callable[[Tensor], Tensor]]) -> Tensor:
        for number, block in enumerate([*attention_blocks, self._feed_forward], 1):
            norm = getattr(self, f"norm{number}")
            x = x + self.dropout(block(norm(x))) if self.norm_first else norm(x + self.dropout(block(x)))
        return x


def _bind_attention(
    attention: Module, memory: Tensor | None, mask: Tensor | None, padding: Tensor | None, is_causal: Any
) -> Callable[[Tensor], Tensor]:
    """Attention as a function of the queries, which attend to `memory` or else to one another."""

    def attend(x: Tensor) -> Tensor:
        keys = x if memory is None else memory
        return attention(x, keys, keys, padding, False, mask, is_causal=bool(is_causal))[0]

    return attend


class TransformerEncoderLayer(_TransformerLayer):
    """Self-attention, then a two-layer network."""

    _attention_names = ("self_attn",)

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        block = _bind_attention(self.self_attn, None, src_mask, src_key_padding_mask, is_causal)
        return self._apply_blocks(src, [block])


class TransformerDecoderLayer(_TransformerLayer):
    """Self-attention, attention to the encoder's `memory`, then a two-layer network."""

    _attention_names = ("self_attn", "multihead_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        blocks = [
            _bind_attention(self.self_attn, None, tgt_mask, tgt_key_padding_mask, tgt_is_causal),
            _bind_attention(
                self.multihead_attn, memory, memory_mask, memory_key_padding_mask, memory_is_causal
            ),
        ]
        return self._apply_blocks(tgt, blocks)


class _Stack(Module):
    def __init__(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        self.layers = ModuleList(copy.deepcopy(layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def _apply_layers(self, x: Tensor, *args: Any, **options: Any) -> Tensor:
        for layer in self.layers:
            x = layer(x, *args, **options)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """`num_layers` copies of an encoder layer, then `norm`.

    `enable_nested_tensor` and `mask_check` tune PyTorch's inference speed, and change nothing here.
    """

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        hint = {"is_causal": True} if is_causal else {}  # A custom layer need not take it.
        return self._apply_layers(src, mask, src_key_padding_mask, **hint)


class TransformerDecoder(_Stack):
    """`num_layers` copies of a decoder layer, then `norm`. It takes the layer's arguments."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(self, tgt: Tensor, memory: Tensor, *masks: Any, **named_masks: Any) -> Tensor:
        return self._apply_layers(tgt, memory, *masks, **named_masks)


class Transformer(Module):
    """An encoder of `src`, and a decoder of `tgt` that attends to its output."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Activation = "relu",
        custom_encoder: Module | None = None,
        custom_decoder: Module | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        **factory: Any,
    ) -> None:
        def build_stack(stack_type: Any, layer_type: Any, layer_count: int) -> Module:
            options = dim_feedforward, dropout, activation, layer_norm_eps, batch_first, norm_first, bias
            norm = LayerNorm(d_model, layer_norm_eps, bias=bias, **factory)
            return stack_type(layer_type(d_model, nhead, *options, **factory), layer_count, norm)

        if custom_encoder is None:
            custom_encoder = build_stack(TransformerEncoder, TransformerEncoderLayer, num_encoder_layers)
        if custom_decoder is None:
            custom_decoder = build_stack(TransformerDecoder, TransformerDecoderLayer, num_decoder_layers)
        self.encoder, self.decoder = custom_encoder, custom_decoder
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        batch_axis = 0 if self.batch_first else 1
        if src.ndim == 3 and src.shape[batch_axis] != tgt.shape[batch_axis]:
            raise RuntimeError(f"src and tgt differ in batch size: {list(src.shape)} and {list(tgt.shape)}.")
        memory = self.encoder(
            src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal
        )
        return self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )

    @staticmethod
    def generate_square_subsequent_mask(sz: int, device: Any = None, dtype: Any = None) -> Tensor:
        """The additive causal mask: -inf above the diagonal, and 0 elsewhere."""
        return full((sz, sz), -math.inf, dtype=dtype, device=device).triu(1)
