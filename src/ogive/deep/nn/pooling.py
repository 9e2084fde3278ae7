"""Pooling layers."""

from dataclasses import KW_ONLY
from typing import Any

from ..core.tensor import Tensor
from . import functional as F
from .module import Module, options_as_fields

__all__ = [
    "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AdaptiveMaxPool1d", "AdaptiveMaxPool2d", "AvgPool1d",
    "AvgPool2d", "MaxPool1d", "MaxPool2d",
]  # fmt: skip


@options_as_fields
class MaxPool1d(Module):
    """The largest element of each window of a signal."""

    kernel_size: Any
    stride: Any = None
    padding: Any = 0
    dilation: Any = 1
    _: KW_ONLY
    ceil_mode: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return F.max_pool1d(input, self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode)


@options_as_fields
class AvgPool1d(Module):
    """The mean of each window of a signal."""

    kernel_size: Any
    stride: Any = None
    padding: Any = 0
    ceil_mode: bool = False
    count_include_pad: bool = True

    def forward(self, input: Tensor) -> Tensor:
        return F.avg_pool1d(
            input, self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad
        )


@options_as_fields
class AdaptiveAvgPool1d(Module):
    """Average pooling of a signal to a given size."""

    output_size: Any

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool1d(input, self.output_size)


@options_as_fields
class AdaptiveMaxPool1d(Module):
    """Max pooling of a signal to a given size."""

    output_size: Any

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_max_pool1d(input, self.output_size)


@options_as_fields
class MaxPool2d(Module):
    """The largest element of each window of an image."""

    kernel_size: Any
    stride: Any = None
    padding: Any = 0
    dilation: Any = 1
    _: KW_ONLY
    ceil_mode: bool = False

    def forward(self, input: Tensor) -> Tensor:
        return F.max_pool2d(input, self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode)


@options_as_fields
class AvgPool2d(Module):
    """The mean of each window of an image."""

    kernel_size: Any
    stride: Any = None
    padding: Any = 0
    ceil_mode: bool = False
    count_include_pad: bool = True
    divisor_override: int | None = None

    def forward(self, input: Tensor) -> Tensor:
        return F.avg_pool2d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.count_include_pad,
            self.divisor_override,
        )


@options_as_fields
class AdaptiveAvgPool2d(Module):
    """Average pooling of an image to a given size."""

    output_size: Any

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(input, self.output_size)


@options_as_fields
class AdaptiveMaxPool2d(Module):
    """Max pooling of an image to a given size."""

    output_size: Any

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_max_pool2d(input, self.output_size)
