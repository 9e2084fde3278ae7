"""Turning a NumPy function and its derivative rules into a differentiable operation."""

import inspect
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from .graph import ITSELF, Edge, Guard, Node, mode
from .tensor import Tensor, wrap

Function = Callable[..., Any]
Layout = Literal["new", "same", "view", "deferred"]

# Infinity and NaN are ordinary values here, as they are in PyTorch.
quietly = np.errstate(all="ignore")


def primitive(label: str, forward: Function, *rules: Function | None, layout: Layout = "new") -> Function:
    """An operation from its NumPy `forward` and one rule for each of the leading arguments.

    A rule turns `g`, the gradient of the result, into that of its argument; None marks an argument that
    has none. A rule asks by name for what else it needs: arguments of `forward` (a ufunc's are `a` and
    `b`), the result `out`, or its own argument's `shape`. Only what a needed rule names is saved.

    Given tensors, the operation returns a tensor and records itself. Given only arrays, it is just
    `forward`. So one rule serves twice: on bare arrays for a fast gradient, and on tensors, where it is
    itself recorded, for a derivative of any order.

    `layout` says whether the result is a `new` row-major array, a new one in the `same` memory order as
    its operands, where possible a `view` of the first, or a new one whose copy to row-major order is
    `deferred` (see `Tensor._materialize`).
    """
    names = ["a", "b"][: forward.nin] if isinstance(forward, np.ufunc) else _parameters(forward)
    out_slot = len(names)
    names += ["out", "shape"]
    needs = [[names.index(name) for name in _parameters(rule)[1:]] if rule else [] for rule in rules]
    # The positions among a rule's saved values of those that may be tensors.
    held = [[(at, i) for at, i in enumerate(slots) if i < len(rules) or i == out_slot] for slots in needs]
    operands = range(len(rules))
    is_view, is_new = layout == "view", layout == "new"
    compute = forward if is_view else quietly(forward)

    def apply(*args: Any) -> Any:
        values = None
        live = []
        for i in operands:
            arg = args[i]
            if type(arg) is not np.ndarray and isinstance(arg, Tensor):
                values = values or [*args]
                values[i] = arg._materialize() if is_view else arg._array
                node = arg._node if arg._base is None else arg._history()
                if node is not None and (rule := rules[i]):
                    live.append((i, node, rule))
        if values is None:
            return forward(*args)

        try:
            array = compute(*values)
        except ValueError as error:
            if isinstance(error, IndexError):
                raise
            raise RuntimeError(f"{label}: {error}") from None
        if type(array) is not np.ndarray or (is_new and not array.flags.c_contiguous):
            array = np.asarray(array, order="C")
        out = wrap(array)
        if is_view:
            if np.may_share_memory(array, values[0]):
                viewed = args[0]
                out._counter, out._base = viewed._counter, viewed._base or (viewed, viewed._node)
        elif not array.flags.c_contiguous:
            out._deferred = layout == "deferred" or any(getattr(arg, "_deferred", False) for arg in args)

        if live and mode.recording:
            values += (array, None)
            edges: list[Edge] = []
            for i, node, rule in live:
                values[-1] = node.shape
                guards: list[Guard] | None = None
                if held[i]:
                    guards = []
                    for at, slot in held[i]:
                        if slot == out_slot:
                            guards.append((at, out._counter, 0, ITSELF))
                        elif isinstance(arg := args[slot], Tensor):
                            guards.append((at, arg._counter, arg._counter[0], arg._node))
                edges.append((node, rule, [*map(values.__getitem__, needs[i])], guards))
            out._node = Node(label, array.shape, array.dtype, edges)
        return out

    apply.__name__ = label.lower()
    return apply


def _parameters(function: Function) -> list[str]:
    return list(inspect.signature(function).parameters)
