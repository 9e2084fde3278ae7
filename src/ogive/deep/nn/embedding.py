"""Trainable look-up tables."""

from typing import Any, Self

from ..core.tensor import Tensor
from ..ops.arguments import unsupported
from . import functional as F
from . import init
from .layers import blank
from .module import Module
from .parameter import Parameter

__all__ = ["Embedding", "EmbeddingBag"]


class Embedding(Module):
    """A trainable vector for each integer. The one for `padding_idx` starts at zero and is not trained.

    The gradient is dense even if `sparse` is true, which changes no step of `SGD` or `Adagrad`.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        *,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        **factory: Any,
    ) -> None:
        unsupported(max_norm=max_norm, scale_grad_by_freq=scale_grad_by_freq)
        self.sparse = sparse
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = None if padding_idx is None else range(num_embeddings)[padding_idx]
        self.weight = blank(num_embeddings, embedding_dim, **factory)
        self.reset_parameters()

    @classmethod
    def from_pretrained(cls, embeddings: Tensor, freeze: bool = True, padding_idx: int | None = None) -> Self:
        """A layer around existing vectors."""
        count, width = embeddings.shape
        layer = cls(count, width, padding_idx)
        layer.weight = Parameter(embeddings, not freeze)
        return layer

    def reset_parameters(self) -> None:
        """Draw new standard normal vectors."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx] = 0

    def forward(self, input: Tensor) -> Tensor:
        return F.embedding(input, self.weight, self.padding_idx)


class EmbeddingBag(Embedding):
    """The sum, mean or maximum of the vectors in each bag of integers."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        *,
        mode: str = "mean",
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(num_embeddings, embedding_dim, padding_idx, max_norm, **options)
        self.mode, self.include_last_offset = mode, include_last_offset

    @classmethod
    def from_pretrained(cls, embeddings: Tensor, freeze: bool = True, **options: Any) -> Self:  # type: ignore[override]
        """A layer around existing vectors."""
        layer = cls(*embeddings.shape, **options)
        layer.weight = Parameter(embeddings, not freeze)
        return layer

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        return F.embedding_bag(
            input,
            self.weight,
            offsets,
            mode=self.mode,
            per_sample_weights=per_sample_weights,
            include_last_offset=self.include_last_offset,
            padding_idx=self.padding_idx,
        )
