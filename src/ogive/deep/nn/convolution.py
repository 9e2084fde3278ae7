"""Convolution layers."""

from typing import Any

from ..core.tensor import Tensor, sizes
from . import functional as F
from .functional.convolution import padding_of
from .layers import Weighted

__all__ = ["Conv1d", "Conv2d", "ConvTranspose2d"]


class _Convolution(Weighted):
    _dimensions = 2
    _convolve: Any

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        **factory: Any,
    ) -> None:
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{in_channels} and {out_channels} channels cannot be split into {groups} groups."
            )
        if padding_mode not in ("zeros", "reflect", "replicate", "circular"):
            raise ValueError(f"Unknown padding_mode {padding_mode!r}.")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size, self.stride, self.dilation = map(self._each, (kernel_size, stride, dilation))
        self.padding = padding if isinstance(padding, str) else self._each(padding)
        self.groups, self.padding_mode = groups, padding_mode
        super().__init__((*self._channels(), *self.kernel_size), out_channels if bias else None, **factory)

    def _each(self, value: Any) -> tuple[int, ...]:
        values = sizes((value,))
        return values * self._dimensions if len(values) == 1 else values

    def _channels(self) -> tuple[int, int]:
        return self.out_channels, self.in_channels // self.groups

    def forward(self, input: Tensor) -> Tensor:
        padding: Any = self.padding
        if self.padding_mode != "zeros":
            pairs = list(zip(*padding_of(padding, self.kernel_size, self.dilation)))
            input, padding = F.pad(input, [n for pair in pairs[::-1] for n in pair], self.padding_mode), 0
        return self._convolve(input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)


class Conv1d(_Convolution):
    """Trainable filters that slide along signals of (batch, channel, length)."""

    _dimensions = 1
    _convolve = staticmethod(F.conv1d)


class Conv2d(_Convolution):
    """Trainable filters that slide over images of (batch, channel, height, width)."""

    _convolve = staticmethod(F.conv2d)


class ConvTranspose2d(_Convolution):
    """The transpose of `Conv2d`, which makes images larger."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Any = 1,
        **factory: Any,
    ) -> None:
        options = stride, padding, dilation, groups, bias, "zeros"
        super().__init__(in_channels, out_channels, kernel_size, *options, **factory)
        self.output_padding = self._each(output_padding)

    def _channels(self) -> tuple[int, int]:
        return self.in_channels, self.out_channels // self.groups

    def forward(self, input: Tensor) -> Tensor:
        options = self.stride, self.padding, self.output_padding, self.groups, self.dilation
        return F.conv_transpose2d(input, self.weight, self.bias, *options)
