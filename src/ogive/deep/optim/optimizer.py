"""What all optimisers share: groups of parameters with their options, and state that can be saved."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..core.graph import enable_grad
from ..core.recording import quietly
from ..core.tensor import Tensor
from ..nn.parameter import clear_grads

Options = dict[str, Any]


class Optimizer:
    """The base of optimisers. `params` holds tensors, or dicts of "params" with options of their own."""

    def __init__(self, params: Iterable[Any], defaults: Options) -> None:
        if isinstance(params, Tensor):
            raise TypeError("An optimiser takes an iterable of tensors or dicts, not one tensor.")
        groups = list(params)
        if not groups:
            raise ValueError("The optimiser got an empty parameter list.")
        self.defaults = defaults
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[Options] = []
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Options) -> None:
        """Start optimising more parameters, perhaps with other options."""
        given = param_group["params"]
        params = [given] if isinstance(given, Tensor) else list(given)
        if not all(isinstance(parameter, Tensor) for parameter in params):
            raise TypeError("An optimiser can optimise only tensors.")
        if not all(parameter.is_leaf for parameter in params):
            raise ValueError("An optimiser can't optimize a non-leaf tensor.")
        if any(not set(params).isdisjoint(group["params"]) for group in self.param_groups):
            raise ValueError("Some parameters appear in more than one group.")
        group = self.defaults | param_group | {"params": params}
        self._check(group)
        self.param_groups.append(group)

    def _check(self, group: Options) -> None:
        """Refuse options that make no sense."""

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear the gradient of every parameter."""
        for group in self.param_groups:
            clear_grads(group["params"], set_to_none)

    @quietly
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Move each parameter that has a gradient. A `closure` computes the loss and gradients first."""
        loss = None if closure is None else enable_grad(closure)()
        for group in self.param_groups:
            for parameter in group["params"]:
                if (grad := parameter._grad) is not None:
                    g = -grad._array if group["maximize"] else grad._array
                    self._update(parameter._array, g, self.state[parameter], group)
                    parameter._counter[0] += 1
        return loss

    def _update(self, x: np.ndarray, g: np.ndarray, state: dict[str, Any], options: Options) -> None:
        """Move the values `x` of one parameter in place, and leave its gradient `g` as it is."""
        raise NotImplementedError(f"{type(self).__name__} has no step method.")

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def state_dict(self) -> dict[str, Any]:
        """The state and options, with each parameter replaced by its number."""
        numbers = {parameter: i for i, parameter in enumerate(self._parameters())}
        return {
            "state": {numbers[parameter]: state for parameter, state in self.state.items() if state},
            "param_groups": [g | {"params": [numbers[p] for p in g["params"]]} for g in self.param_groups],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take up a copy of a `state_dict`."""
        saved = copy.deepcopy(state_dict)
        groups = saved["param_groups"]
        if [len(group["params"]) for group in groups] != [
            len(group["params"]) for group in self.param_groups
        ]:
            raise ValueError("The state_dict's parameter groups do not match the optimiser's.")
        parameters = dict(zip((number for group in groups for number in group["params"]), self._parameters()))
        self.param_groups = [
            own | new | {"params": own["params"]} for own, new in zip(self.param_groups, groups)
        ]
        self.state = defaultdict(dict)
        for number, state in saved["state"].items():
            parameter = parameters[number]
            self.state[parameter] = {
                name: value.to(parameter) if isinstance(value, Tensor) and name != "step" else value
                for name, value in state.items()
            }

    def __repr__(self) -> str:
        groups = [{name: value for name, value in g.items() if name != "params"} for g in self.param_groups]
        return f"{type(self).__name__}({', '.join(map(str, groups))})"
