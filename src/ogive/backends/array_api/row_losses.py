"""The loss of each row and its derivatives, for the families that have a device path.

Arrays have a row for each row of a block: `predictor` has a column for each linear predictor, and `y` has
one column. They follow the definitions in `ogive.families`, which uses NumPy's wider interface for speed.
"""

from dataclasses import dataclass
from typing import Any

from ogive.backends.array_api.devices import DeviceArray
from ogive.errors import InputError
from ogive.families import Binomial, Family, Multinomial

EXCLUSION_OFFSET = 1000.0
"""Subtracted from a class's predictor, it makes the probability underflow to zero."""
_MIN_COMPLEMENT = 1e-16  # 1 - p is rounding error below this.


@dataclass(frozen=True)
class LogitLoss:
    """Two classes. `y` is the proportion of events."""

    xp: Any

    def compute_probabilities(self, predictor: DeviceArray) -> DeviceArray:
        """Return the probability of each class."""
        return self.xp.concat(self._compute_probability_pair(predictor), axis=1)

    def compute_log_probabilities(self, predictor: DeviceArray) -> DeviceArray:
        """Return the log of each probability."""
        signed = self.xp.concat([predictor, -predictor], axis=1)
        return -self.xp.logaddexp(self.xp.zeros_like(signed), signed)

    def compute_loss_gradient(
        self, predictor: DeviceArray, y: DeviceArray
    ) -> tuple[DeviceArray, DeviceArray]:
        """Return each row's loss, and its derivatives in the predictors."""
        xp, (non_event, event) = self.xp, self._compute_probability_pair(predictor)
        loss = xp.log1p(xp.exp(-xp.abs(predictor))) + xp.where(predictor > 0, 1 - y, -y) * predictor
        return loss, event * (1 - y) - non_event * y

    def compute_curvature(self, predictor: DeviceArray) -> DeviceArray:
        """Return the diagonal of each row's Hessian."""
        odds = self.xp.exp(-self.xp.abs(predictor))
        return odds / (1 + odds) ** 2

    def multiply_hessian(self, predictor: DeviceArray, step: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
        """See `Family.multiply_hessian`. A curvature factor of zero has no decrease."""
        curvature = self.compute_curvature(predictor)
        return curvature * step, self.xp.where(curvature > 0, self.xp.abs(step), 0.0)

    def exclude_classes(self, predictor: DeviceArray, y: DeviceArray, min_probability: float) -> DeviceArray:
        """Return `predictor` with the unobserved classes below `min_probability` offset to zero."""
        xp, (non_event, event) = self.xp, self._compute_probability_pair(predictor)
        predictor = xp.where((event < min_probability) & (y == 0), predictor - EXCLUSION_OFFSET, predictor)
        return xp.where((non_event < min_probability) & (y == 1), predictor + EXCLUSION_OFFSET, predictor)

    def _compute_probability_pair(self, predictor: DeviceArray) -> list[DeviceArray]:
        odds = self.xp.exp(-self.xp.abs(predictor))
        return [
            self.xp.where(is_larger, 1.0, odds) / (1 + odds) for is_larger in (predictor < 0, predictor > 0)
        ]


@dataclass(frozen=True)
class SoftmaxLoss:
    """Three or more classes. `y` is the class index. The methods are those of `LogitLoss`."""

    xp: Any

    def compute_probabilities(self, predictor: DeviceArray) -> DeviceArray:
        odds = self.xp.exp(predictor - self.xp.max(predictor, axis=1, keepdims=True))
        odds /= self.xp.sum(odds, axis=1, keepdims=True)
        return odds

    def compute_log_probabilities(self, predictor: DeviceArray) -> DeviceArray:
        xp, shifted = self.xp, predictor - self.xp.max(predictor, axis=1, keepdims=True)
        return shifted - xp.log(xp.sum(xp.exp(shifted), axis=1, keepdims=True))

    def compute_loss_gradient(
        self, predictor: DeviceArray, y: DeviceArray
    ) -> tuple[DeviceArray, DeviceArray]:
        xp, is_observed = self.xp, self._find_observed(predictor, y)
        odds = predictor - xp.max(predictor, axis=1, keepdims=True)
        observed = xp.take_along_axis(odds, xp.astype(y, xp.int64), axis=1)
        # Summing the other classes alone keeps the relative precision of a tiny loss and its gradient.
        odds = xp.where(is_observed, 0.0, xp.exp(odds))
        others = xp.sum(odds, axis=1, keepdims=True)
        gradient = xp.where(is_observed, -others, odds)
        gradient /= others + xp.exp(observed)
        return xp.log1p(others + xp.expm1(observed)) - observed, gradient

    def compute_curvature(self, predictor: DeviceArray) -> DeviceArray:
        probabilities = self.compute_probabilities(predictor)
        probabilities *= (1 - probabilities) + _MIN_COMPLEMENT
        return probabilities

    def multiply_hessian(self, predictor: DeviceArray, step: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
        xp, probabilities = self.xp, self.compute_probabilities(predictor)
        decrease = xp.take_along_axis(step, xp.argmax(predictor, axis=1, keepdims=True), axis=1) - step
        decrease -= xp.sum(probabilities * decrease, axis=1, keepdims=True)
        return -probabilities * decrease, xp.where(probabilities > 0, decrease, 0.0)

    def exclude_classes(self, predictor: DeviceArray, y: DeviceArray, min_probability: float) -> DeviceArray:
        is_unlikely = self.compute_probabilities(predictor) < min_probability
        is_excluded = is_unlikely & ~self._find_observed(predictor, y)
        return self.xp.where(is_excluded, predictor - EXCLUSION_OFFSET, predictor)

    def _find_observed(self, predictor: DeviceArray, y: DeviceArray) -> DeviceArray:
        return y == self.xp.arange(predictor.shape[1], dtype=y.dtype, device=y.device)


def get_row_loss(family: Family, xp: Any) -> LogitLoss | SoftmaxLoss:
    """Return the loss of `family` in the namespace `xp`, or raise if the family has no device path."""
    if family == Binomial():
        return LogitLoss(xp)
    if isinstance(family, Multinomial):
        return SoftmaxLoss(xp)
    name = f"link {family.link.name}" if isinstance(family, Binomial) else f"family {family.name}"
    raise InputError(f'The {name} cannot be fitted on a device: set device="cpu".')
