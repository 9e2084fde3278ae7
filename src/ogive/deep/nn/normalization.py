"""Layers that standardise their input, and then apply a trained scale and shift."""

from typing import Any

from ..core.tensor import Tensor, sizes
from ..ops.creation import ones, tensor, zeros
from . import functional as F
from . import init
from .layers import blank
from .module import Module

__all__ = ["BatchNorm1d", "BatchNorm2d", "GroupNorm", "LayerNorm"]


class _Normalization(Module):
    def __init__(self, shape: tuple[int, ...], weight: bool, bias: bool, **factory: Any) -> None:
        for name, enabled in (("weight", weight), ("bias", weight and bias)):
            parameter = blank(*shape, **factory)
            self.register_parameter(name, parameter if enabled else None)
        _Normalization.reset_parameters(self)

    def reset_parameters(self) -> None:
        """Go back to a scale of one and no shift."""
        for parameter, value in ((self.weight, 1), (self.bias, 0)):
            if parameter is not None:
                init.constant_(parameter, value)


class LayerNorm(_Normalization):
    """Standardise each example over its last dimensions."""

    def __init__(
        self,
        normalized_shape: Any,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        **factory: Any,
    ) -> None:
        self.normalized_shape, self.eps = sizes((normalized_shape,)), eps
        self.elementwise_affine = elementwise_affine
        super().__init__(self.normalized_shape, elementwise_affine, bias, **factory)

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class GroupNorm(_Normalization):
    """Standardise each example over each group of channels."""

    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True, **factory: Any
    ) -> None:
        self.num_groups, self.num_channels, self.eps, self.affine = num_groups, num_channels, eps, affine
        super().__init__((num_channels,), affine, True, **factory)

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class _BatchNorm(_Normalization):
    _ndims: tuple[int, ...]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        **factory: Any,
    ) -> None:
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        super().__init__((num_features,), affine, True, **factory)
        starts = zeros(num_features, **factory), ones(num_features, **factory), tensor(0)
        for name, start in zip(("running_mean", "running_var", "num_batches_tracked"), starts):
            self.register_buffer(name, start if track_running_stats else None)

    def reset_running_stats(self) -> None:
        """Forget the batches seen."""
        for buffer, start in zip(self.buffers(), (0, 1, 0)):
            buffer.fill_(start)

    def reset_parameters(self) -> None:
        """Forget the batches seen, and go back to a scale of one and no shift."""
        self.reset_running_stats()
        super().reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in self._ndims:
            raise ValueError(
                f"Expected {' or '.join(f'{n}D' for n in self._ndims)} input, not {input.ndim}D."
            )
        running, momentum = (self.running_mean, self.running_var), self.momentum or 0.0
        if self.training and not self.track_running_stats:
            running = (None, None)
        elif self.training:
            seen = self.num_batches_tracked.add_(1).item()
            momentum = 1 / seen if self.momentum is None else momentum  # None asks for a plain average.
        from_batch = self.training or self.running_mean is None
        return F.batch_norm(input, *running, self.weight, self.bias, from_batch, momentum, self.eps)


class BatchNorm1d(_BatchNorm):
    """Standardise each feature over the batch in training, and by running averages otherwise."""

    _ndims = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Standardise each channel over a batch of images in training, and by running averages otherwise."""

    _ndims = (4,)
