"""Loss functions as modules."""

from dataclasses import KW_ONLY

from ..core.tensor import Tensor
from . import functional as F
from .module import Module, options_as_fields

__all__ = [
    "BCELoss", "BCEWithLogitsLoss", "CrossEntropyLoss", "HuberLoss", "KLDivLoss", "L1Loss", "MSELoss",
    "NLLLoss", "SmoothL1Loss",
]  # fmt: skip


class _Loss(Module):
    def __post_init__(self) -> None:
        for name in ("weight", "pos_weight"):
            if name in vars(self):
                self.register_buffer(name, vars(self)[name])


@options_as_fields
class BCELoss(_Loss):
    """The loss of logistic regression, from probabilities."""

    weight: Tensor | None = None
    _: KW_ONLY
    reduction: str = "mean"

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.binary_cross_entropy(input, target, self.weight, reduction=self.reduction)


@options_as_fields
class BCEWithLogitsLoss(_Loss):
    """The loss of logistic regression, from scores."""

    weight: Tensor | None = None
    _: KW_ONLY
    reduction: str = "mean"
    pos_weight: Tensor | None = None

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(
            input, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )


@options_as_fields
class CrossEntropyLoss(_Loss):
    """The loss of softmax regression, from scores."""

    weight: Tensor | None = None
    _: KW_ONLY
    ignore_index: int = -100
    reduction: str = "mean"
    label_smoothing: float = 0.0

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )


@options_as_fields
class NLLLoss(_Loss):
    """Minus the log-probability of each target class."""

    weight: Tensor | None = None
    _: KW_ONLY
    ignore_index: int = -100
    reduction: str = "mean"

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.nll_loss(
            input, target, self.weight, ignore_index=self.ignore_index, reduction=self.reduction
        )


@options_as_fields
class KLDivLoss(Module):
    """The divergence of log-probabilities from a target distribution."""

    _: KW_ONLY
    reduction: str = "mean"
    log_target: bool = False

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.kl_div(input, target, reduction=self.reduction, log_target=self.log_target)


@options_as_fields
class MSELoss(Module):
    """The squared error."""

    _: KW_ONLY
    reduction: str = "mean"

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.mse_loss(input, target, reduction=self.reduction)


@options_as_fields
class L1Loss(Module):
    """The absolute error."""

    _: KW_ONLY
    reduction: str = "mean"

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.l1_loss(input, target, reduction=self.reduction)


@options_as_fields
class HuberLoss(Module):
    """Half the squared error up to `delta`, and a straight line beyond."""

    reduction: str = "mean"
    delta: float = 1.0

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.huber_loss(input, target, reduction=self.reduction, delta=self.delta)


@options_as_fields
class SmoothL1Loss(Module):
    """The absolute error, with its corner rounded within `beta`."""

    _: KW_ONLY
    reduction: str = "mean"
    beta: float = 1.0

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.smooth_l1_loss(input, target, reduction=self.reduction, beta=self.beta)
