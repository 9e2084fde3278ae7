"""Schedules for the learning rate. Call `step` after each epoch.

A schedule changes the rate that it finds, so several can act on one optimiser.
"""

import math
from collections.abc import Iterable
from typing import Any

from .optimizer import Optimizer


class LRScheduler:
    """The base of schedules. A subclass sets its options, calls this `__init__`, and defines `get_lr`."""

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        if last_epoch != -1 and not all("initial_lr" in group for group in optimizer.param_groups):
            raise KeyError("To resume from last_epoch, every parameter group needs its 'initial_lr'.")
        self.optimizer, self.last_epoch = optimizer, last_epoch
        self.base_lrs: list[Any] = [
            group.setdefault("initial_lr", group["lr"]) for group in optimizer.param_groups
        ]
        self._step_count = 0
        self.step()

    def get_lr(self) -> list[float]:
        """The rate of each parameter group for the epoch `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} has no get_lr method.")

    def _scaled(self, factor: float) -> list[float]:
        return [group["lr"] * factor for group in self.optimizer.param_groups]

    def _set(self, rates: list[float]) -> None:
        self._last_lr: list[float] = rates
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            group["lr"] = rate

    def step(self) -> None:
        """Move on to the next epoch's rates."""
        self._step_count += 1
        self.last_epoch += 1
        self._set(self.get_lr())

    def get_last_lr(self) -> list[float]:
        """The rates that were last set."""
        return list(self._last_lr)

    def state_dict(self) -> dict[str, Any]:
        """Everything but the optimiser and any functions."""
        return {name: value for name, value in vars(self).items() if name not in ("optimizer", "lr_lambdas")}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take up a `state_dict`."""
        vars(self).update(state_dict)


def _for_each_group(value: Any, optimizer: Optimizer) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple) else [value] * len(optimizer.param_groups)
    if len(values) != len(optimizer.param_groups):
        raise ValueError(f"Expected {len(optimizer.param_groups)} values, one for each parameter group.")
    return values


class StepLR(LRScheduler):
    """Multiply the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma if self.last_epoch and self.last_epoch % self.step_size == 0 else 1)


class MultiStepLR(LRScheduler):
    """Multiply the rate by `gamma` at each of the `milestones`."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones, self.gamma = list(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma ** self.milestones.count(self.last_epoch))


class ExponentialLR(LRScheduler):
    """Multiply the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._scaled(self.gamma if self._step_count > 1 else 1)


class LinearLR(LRScheduler):
    """Scale the rate by a factor that goes from `start_factor` to `end_factor` in `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            raise ValueError("start_factor must be in (0, 1], and end_factor in [0, 1].")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self.last_epoch == 0:
            return self._scaled(self.start_factor)
        if self._step_count == 1 or self.last_epoch > self.total_iters:
            return self._scaled(1)
        increment = (self.end_factor - self.start_factor) / self.total_iters
        return self._scaled(1 + increment / (self.start_factor + (self.last_epoch - 1) * increment))


class LambdaLR(LRScheduler):
    """Set the rate to its first value times `lr_lambda(epoch)`."""

    def __init__(self, optimizer: Optimizer, lr_lambda: Any, last_epoch: int = -1) -> None:
        self.lr_lambdas = _for_each_group(lr_lambda, optimizer)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [base * factor(self.last_epoch) for base, factor in zip(self.base_lrs, self.lr_lambdas)]


class CosineAnnealingLR(LRScheduler):
    """Lower the rate to `eta_min` along half a cosine wave, over `T_max` epochs."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        epoch, floor, rates = self.last_epoch, self.eta_min, self._scaled(1)
        before, now = ((1 + math.cos(math.pi * t / self.T_max)) / 2 for t in (epoch - 1, epoch))
        if self._step_count == 1:
            return rates
        if (epoch - 1 - self.T_max) % (2 * self.T_max) == 0:  # At the bottom, there is nothing left to scale.
            return [rate + (base - floor) * now for rate, base in zip(rates, self.base_lrs)]
        return [floor + (rate - floor) * now / before for rate in rates]


class OneCycleLR(LRScheduler):
    """Raise the rate to `max_lr`, then anneal it; momentum does the opposite. Step after each batch."""

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: Any,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: Any = 0.85,
        max_momentum: Any = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self.total_steps = (epochs or 0) * (steps_per_epoch or 0) if total_steps is None else total_steps
        if self.total_steps < 1:
            raise ValueError("Give a positive total_steps, or both epochs and steps_per_epoch.")
        if not 0 <= pct_start <= 1 or anneal_strategy not in ("cos", "linear"):
            raise ValueError("pct_start must be in [0, 1], and anneal_strategy 'cos' or 'linear'.")
        if cycle_momentum and not {"momentum", "betas"} & optimizer.defaults.keys():
            raise ValueError("cycle_momentum needs an optimiser with momentum or betas.")
        self.anneal_strategy, self.cycle_momentum = anneal_strategy, cycle_momentum
        # Each knot is a step index, with the group's keys for the rate and the momentum there.
        rise = pct_start * self.total_steps - 1
        self.knots = [
            (0, "initial_lr", "max_momentum"),
            (rise, "max_lr", "base_momentum"),
            *([(2 * rise, "initial_lr", "max_momentum")] if three_phase else []),
            (self.total_steps - 1, "min_lr", "max_momentum"),
        ]
        if last_epoch == -1:
            options = (_for_each_group(value, optimizer) for value in (max_lr, base_momentum, max_momentum))
            for group, peak, low, high in zip(optimizer.param_groups, *options):
                initial = peak / div_factor
                group.update(initial_lr=initial, max_lr=peak, min_lr=initial / final_div_factor)
                group.update(base_momentum=low, max_momentum=high)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self.last_epoch > self.total_steps:
            raise ValueError(f"Step {self.last_epoch} is past total_steps, {self.total_steps}.")
        phase = sum(self.last_epoch > knot[0] for knot in self.knots[1:-1])
        (start, *first_keys), (stop, *last_keys) = self.knots[phase : phase + 2]
        fraction = (self.last_epoch - start) / (stop - start) if stop != start else 1
        if self.anneal_strategy == "cos":
            fraction = (1 - math.cos(math.pi * fraction)) / 2
        rates = []
        for group in self.optimizer.param_groups:
            rate, momentum = (
                group[a] + (group[b] - group[a]) * fraction for a, b in zip(first_keys, last_keys)
            )
            rates.append(rate)
            if self.cycle_momentum:
                group |= (
                    {"betas": (momentum, group["betas"][1])} if "betas" in group else {"momentum": momentum}
                )
        return rates


class ReduceLROnPlateau(LRScheduler):
    """Multiply the rate by `factor` once a metric has not improved for more than `patience` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: Any = 0,
        eps: float = 1e-8,
    ) -> None:
        if factor >= 1 or mode not in ("min", "max") or threshold_mode not in ("rel", "abs"):
            raise ValueError(
                "factor must be below 1, mode 'min' or 'max', and threshold_mode 'rel' or 'abs'."
            )
        self.optimizer, self.mode, self.factor, self.patience = optimizer, mode, factor, patience
        self.threshold, self.threshold_mode, self.cooldown, self.eps = (
            threshold,
            threshold_mode,
            cooldown,
            eps,
        )
        self.min_lrs = _for_each_group(min_lr, optimizer)
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._last_lr = self._scaled(1)

    def step(self, metrics: Any) -> None:  # type: ignore[override]
        """Take note of this epoch's metric."""
        value, sign = float(metrics), 1 if self.mode == "max" else -1
        margin = sign * self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        self.last_epoch += 1
        self.num_bad_epochs += 1
        if sign * value > sign * bar:
            self.best, self.num_bad_epochs = value, 0
        if self.cooldown_counter:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        rates = self._scaled(1)
        if self.num_bad_epochs > self.patience:
            lowered = map(max, self._scaled(self.factor), self.min_lrs)
            rates = [new if old - new > self.eps else old for old, new in zip(rates, lowered)]
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._set(rates)
