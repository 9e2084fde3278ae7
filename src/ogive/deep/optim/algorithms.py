"""The update rules. They work on bare arrays, in place, and keep their state under PyTorch's names."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..core.tensor import wrap
from .optimizer import Optimizer, Options


def _slot(state: dict[str, Any], name: str, like: np.ndarray, start: float = 0) -> np.ndarray:
    """An array of state for one parameter, made at its first use."""
    if name not in state:
        state[name] = wrap(np.full_like(like, start))
    return state[name]._array


def _next_step(state: dict[str, Any]) -> float:
    if "step" not in state:
        state["step"] = wrap(np.zeros(()))
    count = state["step"]._array
    count[()] = step = count.item() + 1
    return step


def _blend(
    average: np.ndarray, value: np.ndarray, memory: float, scratch: np.ndarray | None = None
) -> np.ndarray:
    """Move a running average in place towards `value`: memory * average + (1 - memory) * value."""
    average *= memory
    average += np.multiply(value, 1 - memory, scratch)
    return average


class _Algorithm(Optimizer):
    def __init__(self, params: Iterable[Any], **defaults: Any) -> None:
        super().__init__(params, defaults)

    def _check(self, group: Options) -> None:
        for name in self.defaults:
            if name == "betas":
                valid = len(group[name]) == 2 and all(0 <= beta < 1 for beta in group[name])
            else:
                valid = group[name] >= 0
            if not valid:
                raise ValueError(f"Invalid {name}: {group[name]}.")
        if group.get("nesterov") and (not group["momentum"] or group["dampening"]):
            raise ValueError("Nesterov momentum needs a momentum, and no dampening.")


def _decayed(g: np.ndarray, x: np.ndarray, options: Options) -> np.ndarray:
    """The gradient with that of the ridge penalty added."""
    return g + options["weight_decay"] * x if options["weight_decay"] else g


class SGD(_Algorithm):
    """Gradient descent, with optional momentum."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        options = {"momentum": momentum, "dampening": dampening, "nesterov": nesterov}
        super().__init__(params, lr=lr, **options, weight_decay=weight_decay, maximize=maximize)

    def _update(self, x: np.ndarray, g: np.ndarray, state: dict[str, Any], options: Options) -> None:
        g = _decayed(g, x, options)
        if momentum := options["momentum"]:
            damped = options["dampening"] and "momentum_buffer" in state
            velocity = _slot(state, "momentum_buffer", x)
            velocity *= momentum
            velocity += (1 - options["dampening"]) * g if damped else g
            g = g + momentum * velocity if options["nesterov"] else velocity
        x -= float(options["lr"]) * g


class Adagrad(_Algorithm):
    """Steps that are divided by the root of the sum of all squared gradients so far."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
    ) -> None:
        options = {"lr_decay": lr_decay, "initial_accumulator_value": initial_accumulator_value, "eps": eps}
        super().__init__(params, lr=lr, **options, weight_decay=weight_decay, maximize=maximize)

    def _update(self, x: np.ndarray, g: np.ndarray, state: dict[str, Any], options: Options) -> None:
        g = _decayed(g, x, options)
        rate = float(options["lr"]) / (1 + (_next_step(state) - 1) * options["lr_decay"])
        squares = _slot(state, "sum", x, options["initial_accumulator_value"])
        squares += g * g
        x -= g / (np.sqrt(squares) + options["eps"]) * rate


class RMSprop(_Algorithm):
    """Steps that are divided by the root of a running mean of squared gradients."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        options = {"alpha": alpha, "eps": eps, "momentum": momentum, "centered": centered}
        super().__init__(params, lr=lr, **options, weight_decay=weight_decay, maximize=maximize)

    def _update(self, x: np.ndarray, g: np.ndarray, state: dict[str, Any], options: Options) -> None:
        g = _decayed(g, x, options)
        _next_step(state)
        spread = _blend(_slot(state, "square_avg", x), g * g, options["alpha"])
        if options["centered"]:
            spread = spread - _blend(_slot(state, "grad_avg", x), g, options["alpha"]) ** 2
        direction = g / (np.sqrt(spread) + options["eps"])
        if options["momentum"]:
            velocity = _slot(state, "momentum_buffer", x)
            velocity *= options["momentum"]
            velocity += direction
            direction = velocity
        x -= float(options["lr"]) * direction


class Adam(_Algorithm):
    """A running mean of gradients, over the root of a running mean of their squares."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
    ) -> None:
        options = {
            "betas": betas,
            "eps": eps,
            "amsgrad": amsgrad,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, lr=lr, **options, weight_decay=weight_decay, maximize=maximize)

    def _update(self, x: np.ndarray, g: np.ndarray, state: dict[str, Any], options: Options) -> None:
        rate, (beta1, beta2), step = float(options["lr"]), options["betas"], _next_step(state)
        if options["decoupled_weight_decay"]:
            x *= 1 - rate * options["weight_decay"]
        else:
            g = _decayed(g, x, options)
        scratch = np.empty_like(x)  # One array for every intermediate result stays in the cache.
        mean = _blend(_slot(state, "exp_avg", x), g, beta1, scratch)
        squares = _blend(_slot(state, "exp_avg_sq", x), np.square(g, scratch), beta2, scratch)
        if options["amsgrad"]:
            peak = _slot(state, "max_exp_avg_sq", x)
            squares = np.maximum(peak, squares, out=peak)
        # Both averages start from zero; the corrections for that are folded into the two constants.
        correction = math.sqrt(1 - beta2**step)
        denominator = np.add(np.sqrt(squares, scratch), options["eps"] * correction, scratch)
        direction = np.divide(mean, denominator, scratch)
        x -= np.multiply(direction, rate * correction / (1 - beta1**step), scratch)


class AdamW(Adam):
    """`Adam` whose weight decay shrinks the parameters directly, and does not pass through the averages."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize, decoupled_weight_decay=True
        )
