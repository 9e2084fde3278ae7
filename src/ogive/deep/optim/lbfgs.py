"""Limited-memory BFGS, which treats all parameters as one vector."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..core.graph import enable_grad
from ..core.recording import quietly
from ..core.tensor import Tensor, wrap
from .line_search import Trial, search_strong_wolfe
from .optimizer import Optimizer, Options

_MIN_CURVATURE = 1e-10


class _Objective:
    """The closure as a function of the flattened parameters, which counts its evaluations."""

    def __init__(self, closure: Callable[[], Any], parameters: list[Tensor], maximize: bool) -> None:
        self.closure, self.parameters = enable_grad(closure), parameters
        self.sign = -1 if maximize else 1
        self.evaluation_count = 0
        self.output: Any = None

    def get_position(self) -> np.ndarray:
        return np.concatenate([parameter._array.ravel() for parameter in self.parameters])

    def set_position(self, position: np.ndarray) -> None:
        stop = 0
        for parameter in self.parameters:
            start, stop = stop, stop + parameter._array.size
            parameter._array[...] = position[start:stop].reshape(parameter.shape)
            parameter._counter[0] += 1

    def evaluate(self) -> tuple[float, np.ndarray]:
        self.output = self.closure()
        self.evaluation_count += 1
        parts = [np.zeros_like(p._array) if p._grad is None else p._grad._array for p in self.parameters]
        return self.sign * float(self.output), self.sign * np.concatenate([part.ravel() for part in parts])

    def restrict_to_line(self, position: np.ndarray, direction: np.ndarray) -> Callable[[float], Trial]:
        def evaluate_step(step_size: float) -> Trial:
            self.set_position(position + step_size * direction)
            loss, gradient = self.evaluate()
            return Trial(step_size, loss, gradient, float(gradient @ direction))

        return evaluate_step


def _update_history(state: dict[str, Any], gradient: np.ndarray, history_size: int) -> None:
    """Append the last step's curvature pair, unless it would make the Hessian estimate indefinite."""
    if "step_taken" in state:
        step, change = state["step_taken"]._array, gradient - state["previous_gradient"]._array
        if (curvature := float(step @ change)) > _MIN_CURVATURE:
            state["history"] = [*state["history"], (wrap(step), wrap(change), curvature)][-history_size:]
    state["previous_gradient"] = wrap(gradient)


def _apply_inverse_hessian(history: list[Any], vector: np.ndarray) -> np.ndarray:
    """The two-loop recursion, which overwrites `vector`."""
    weights = []
    for step, change, curvature in reversed(history):
        weights.append(float(step._array @ vector) / curvature)
        vector -= weights[-1] * change._array
    if history:
        _, change, curvature = history[-1]
        vector *= curvature / float(change._array @ change._array)
    for step, change, curvature in history:
        vector += (weights.pop() - float(change._array @ vector) / curvature) * step._array
    return vector


class LBFGS(Optimizer):
    """A quasi-Newton method for a deterministic loss. One `step` runs up to `max_iter` iterations."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
        *,
        maximize: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _check(self, group: Options) -> None:
        if self.param_groups:
            raise ValueError("LBFGS takes one parameter group.")
        if not group["lr"] >= 0 or group["history_size"] < 1:
            raise ValueError(f"Invalid lr or history_size: {group['lr']}, {group['history_size']}.")
        if group["line_search_fn"] not in (None, "strong_wolfe"):
            raise ValueError(
                f"line_search_fn must be None or 'strong_wolfe', not {group['line_search_fn']!r}."
            )

    @quietly
    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        """Minimise `closure`, which clears the gradients, calls `backward` and returns the loss.

        Returns the loss before the first iteration.
        """
        (options,) = self.param_groups
        objective = _Objective(closure, options["params"], options["maximize"])
        state = self.state[options["params"][0]]
        if not state:
            state.update(n_iter=0, func_evals=0, history=[])
        loss, gradient = objective.evaluate()
        initial_loss, tolerance = objective.output, options["tolerance_change"]

        for iteration in range(1, options["max_iter"] + 1):
            if np.abs(gradient).max() <= options["tolerance_grad"]:
                break
            _update_history(state, gradient, options["history_size"])
            direction = _apply_inverse_hessian(state["history"], -gradient)
            # Before any curvature is known, a large gradient must not make a large step.
            scale = 1 if state["n_iter"] else min(1, 1 / float(np.abs(gradient).sum()))
            step_size = scale * float(options["lr"])
            state["n_iter"] += 1
            origin = Trial(0, loss, gradient, float(gradient @ direction))
            if origin.slope > -tolerance:
                break

            position, direction_norm = objective.get_position(), float(np.abs(direction).max())
            if options["line_search_fn"]:
                line = objective.restrict_to_line(position, direction)
                budget = options["max_eval"] - objective.evaluation_count
                step_size, loss, gradient, _ = search_strong_wolfe(
                    line, origin, step_size, direction_norm, budget
                )
            objective.set_position(position + step_size * direction)
            state["step_taken"] = wrap(step_size * direction)
            if not options["line_search_fn"] and iteration < options["max_iter"]:
                loss, gradient = objective.evaluate()
            has_stalled = step_size * direction_norm <= tolerance or abs(loss - origin.loss) < tolerance
            if has_stalled or objective.evaluation_count >= options["max_eval"]:
                break
        state["func_evals"] += objective.evaluation_count
        return initial_loss
