"""Operations whose forward and backward the user writes."""

import weakref
from typing import Any

import numpy as np

from ..core.graph import Edge, Node, mode, no_grad
from ..core.tensor import Tensor, wrap
from ..core.writes import write
from .engine import as_tensor, listed, modified_in_place


class _Bundle(dict[int, Any]):
    """Several gradients, by position, that cross one edge together."""

    shape = dtype = None

    def __add__(self, other: _Bundle) -> _Bundle:
        return _Bundle(self | other | {i: self[i] + other[i] for i in self.keys() & other.keys()})


def _output_node(joint: Node, position: int, array: np.ndarray) -> Node:
    edge: Edge = (joint, lambda g: _Bundle({position: g}), [], None)
    return Node(joint.label, array.shape, array.dtype, [edge])


class FunctionCtx:
    """What a `Function` carries from its forward to its backward. Any attribute may be set on it."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._to_save: tuple[Tensor | None, ...] = ()
        self._saved: list[Any] = []
        self._constant: set[Tensor] = set()
        self._dirty: set[Tensor] = set()
        self._materialize = True
        self._joint: Any = None

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for the backward, which fails if they have been changed in the meantime."""
        if not all(tensor is None or isinstance(tensor, Tensor) for tensor in tensors):
            raise TypeError("save_for_backward takes tensors only: set anything else as an attribute of ctx.")
        self._to_save = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Declare outputs that have no gradient."""
        self._constant = set(tensors)

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Declare inputs that the forward changed in place, and returns."""
        self._dirty = set(tensors)

    def set_materialize_grads(self, value: bool) -> None:
        """Choose whether an unused output's gradient is passed as zeros (the default) or as None."""
        self._materialize = value

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """The tensors given to `save_for_backward`."""
        return tuple(None if saved is None else self._unpack(*saved) for saved in self._saved)

    def _unpack(self, tensor: Tensor, version: int, history: Node | int | None) -> Tensor:
        joint = self._joint()
        if tensor._version != version:
            raise modified_in_place(joint.name())
        # A saved output is known by its position: holding its node would close a reference cycle.
        node = _output_node(joint, history, tensor._array) if isinstance(history, int) else history
        return wrap(tensor._array, node, tensor._counter)


class Function:
    """Subclass this with static `forward(ctx, ...)` and `backward(ctx, ...)`, and call `apply`.

    A backward that is written in tensor operations can itself be differentiated.
    """

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Compute the outputs. Nothing in here is recorded."""
        raise NotImplementedError("A Function must define forward.")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        """If defined, fills in `ctx` after a `forward` that does not take it."""

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        """Turn a gradient for each output into a gradient, or None, for each input."""
        raise NotImplementedError("A Function must define backward to be differentiated.")

    @classmethod
    def apply(cls, *args: Any) -> Any:
        """Run the forward, and record the backward."""
        sources = [arg._history() if isinstance(arg, Tensor) else None for arg in args]
        ctx = FunctionCtx(tuple(source is not None for source in sources))
        with no_grad():
            if cls.setup_context is Function.setup_context:
                result = cls.forward(ctx, *args)
            else:
                result = cls.forward(*args)
                cls.setup_context(ctx, args, result)
        if not (mode.recording and any(sources)):
            return result

        outputs = list(result) if isinstance(result, tuple) else [result]
        blanks = [
            (out._array.shape, out._array.dtype) if isinstance(out, Tensor) else None for out in outputs
        ]
        # outputs -> joint, which gathers their gradients -> fork, which hands out the inputs' -> inputs
        handouts: list[Edge] = [(node, _Bundle.get, [i], None) for i, node in enumerate(sources) if node]
        fork = Node(cls.__name__, None, None, handouts)
        call: Edge = (fork, _run_backward, [cls, ctx, blanks, sources], [] if ctx._to_save else None)
        joint = Node(cls.__name__, None, None, [call])

        inputs = {id(arg._counter) for arg in args if isinstance(arg, Tensor)}
        positions = {}
        for i, out in enumerate(outputs):
            if not isinstance(out, Tensor):
                continue
            outputs[i] = out.detach()
            if out.is_floating_point() and out not in ctx._constant:
                positions[out] = i
                outputs[i]._node = _output_node(joint, i, out._array)
                if out in ctx._dirty:
                    outputs[i] = write(out, outputs[i], derived=True)
                elif id(out._counter) in inputs:
                    # A write to this alias of an input would bypass the input's history.
                    outputs[i]._array = np.broadcast_to(out._array, out.shape)
        ctx._saved = [
            None
            if tensor is None
            else (tensor.detach(), tensor._version, positions.get(tensor, tensor._node))
            for tensor in ctx._to_save
        ]
        ctx._to_save, ctx._dirty, ctx._joint = (), set(), weakref.ref(joint)
        return tuple(outputs) if isinstance(result, tuple) else outputs[0]


def _run_backward(
    bundle: _Bundle, function: type[Function], ctx: FunctionCtx, blanks: list[Any], sources: list[Node | None]
) -> _Bundle:
    given = [
        as_tensor(bundle[i])
        if i in bundle
        else wrap(np.zeros(*blank))
        if blank and ctx._materialize
        else None
        for i, blank in enumerate(blanks)
    ]
    result = function.backward(ctx, *given)
    grads = (None,) if result is None else listed(result)
    if len(grads) < len(sources) or any(g is not None for g in grads[len(sources) :]):
        raise RuntimeError(f"{function.__name__}.backward gave {len(grads)} gradients, not {len(sources)}.")
    handouts = _Bundle()
    for i, (g, source) in enumerate(zip(grads, sources)):
        if g is None or source is None:
            continue
        aligned = zip(reversed(source.shape), reversed(g.shape))
        if g.ndim < len(source.shape) or any(own not in (1, got) for own, got in aligned):
            raise RuntimeError(
                f"{function.__name__}.backward gave a gradient of shape {list(g.shape)} "
                f"for an input of shape {list(source.shape)}."
            )
        handouts[i] = g if mode.recording else g._array.view()  # As a view, it is never taken for private.
    return handouts
