"""The backward pass: the chain rule, from the newest node to the oldest."""

from collections.abc import Iterable, Iterator, Sequence
from heapq import heapify, heappop, heappush
from typing import Any

import numpy as np

from ...parallel import raise_mmap_threshold
from ..core import kernels
from ..core import primitives as prim
from ..core.graph import ITSELF, Guard, Node, mode
from ..core.recording import quietly
from ..core.tensor import Tensor, raw, wrap

Tensors = Tensor | Iterable[Tensor]


@quietly
def _propagate(
    grads: dict[Node, Any], targets: set[Node] | None, retain_graph: bool | None, create_graph: bool
) -> list[tuple[Node, Any, bool]]:
    """Carry `grads` back to `targets`, or to every node that keeps a gradient.

    Gradients are bare arrays, or tensors if `create_graph`. Each comes back with whether it is private,
    that is, an array that nothing else refers to.
    """
    keep_graph = create_graph if retain_graph is None else retain_graph
    needed = None if targets is None else _leading_to(targets, grads)
    # A node is newer than its inputs, so by its turn every use of it has added to its gradient.
    queue = [(node.order, node) for node in grads]
    heapify(queue)
    private: set[Node] = set()
    found = []
    earlier, mode.recording = mode.recording, create_graph
    try:
        while queue:
            node = heappop(queue)[1]
            g = grads.pop(node)
            if node.hooks:
                g = _hooked(g, node)
                private.discard(node)
            if node.keeper if targets is None else node in targets:
                found.append((node, g, node in private and not node.edges))

            for source, rule, saved, guards in node.edges:
                if needed is not None and source not in needed:
                    continue
                if guards is None:
                    part = rule(g, *saved)
                else:
                    part = rule(g, *_unpack(saved, guards, node, create_graph))
                    if not keep_graph:
                        saved.clear()
                if part is None:
                    continue
                so_far: Any = grads.get(source)
                if so_far is None:
                    heappush(queue, (source.order, source))

                if type(part) is prim.Patch:
                    if source not in private:
                        so_far = np.zeros(source.shape, source.dtype) if so_far is None else np.array(so_far)
                    part = kernels.add_at(so_far, *part)
                else:
                    array = part._array if create_graph and isinstance(part, Tensor) else part
                    if array.shape != source.shape or array.dtype != source.dtype:
                        part = _conform(part, source)
                    if so_far is not None:
                        part = so_far + part
                grads[source] = part
                # A rule returns g, a view of something, or an array that it has just made.
                if type(part) is np.ndarray and part.base is None and part is not g:
                    private.add(source)
                elif so_far is not None:
                    private.discard(source)
    finally:
        mode.recording = earlier
    return found


def _unpack(saved: list[Any], guards: list[Guard], node: Node, as_tensors: bool) -> list[Any]:
    """The values saved for a rule, provided that they are still what they were."""
    if not saved:
        raise RuntimeError(
            "Trying to backward through the graph a second time, but its saved values have been freed: "
            "pass retain_graph=True the first time."
        )
    values = saved.copy() if as_tensors else saved
    for at, counter, count, history in guards:
        if counter[0] != count:
            raise modified_in_place(node.name())
        if as_tensors:
            values[at] = wrap(values[at], node if history is ITSELF else history, counter)
    return values


def modified_in_place(user: str) -> RuntimeError:
    """The error for a saved value that has since been written to."""
    return RuntimeError(
        f"A tensor that {user} needs for gradient computation has been modified by an inplace operation."
    )


def _conform(part: Any, source: Node) -> Any:
    """Undo broadcasting and casting: a value that was used many times gets the sum of their gradients."""
    shape = source.shape
    if part.shape != shape:
        padded = (1,) * (part.ndim - len(shape)) + shape
        axes = tuple([axis for axis, length in enumerate(part.shape) if length != padded[axis]])
        part = prim.total(part, axes, False)
        if part.shape != shape:
            part = part.reshape(shape)
    return part if raw(part).dtype == source.dtype else prim.cast(part, source.dtype)


def _hooked(g: Any, node: Node) -> Any:
    tensor = as_tensor(g)
    for hook in list((node.hooks or {}).values()):
        if (replacement := hook(tensor)) is not None:
            if (replacement.shape, replacement.dtype) != (tensor.shape, tensor.dtype):
                raise RuntimeError("A hook must keep the shape and dtype of the gradient.")
            tensor = replacement
    return tensor if isinstance(g, Tensor) else tensor._array


def _leading_to(targets: set[Node], roots: Iterable[Node]) -> set[Node]:
    """The nodes between `roots` and `targets`. The rest of the graph is neither evaluated nor freed."""
    oldest = max(node.order for node in targets)
    stack = list(roots)
    reached = set(stack)
    while stack:
        for source, *_ in stack.pop().edges:
            if source not in reached and source.order <= oldest:
                reached.add(source)
                stack.append(source)
    needed = set(targets)
    for node in sorted(reached, key=lambda node: -node.order):
        if any(edge[0] in needed for edge in node.edges):
            needed.add(node)
    return needed


def as_tensor(g: Any) -> Tensor:
    """A gradient as a tensor of its own, which user code may write to."""
    return g if isinstance(g, Tensor) else wrap(np.array(g, order="C"))


def listed(tensors: Any) -> Sequence[Any]:
    """One tensor, or any number, as a sequence."""
    return (tensors,) if isinstance(tensors, Tensor) else tuple(tensors)


def _seeds(outputs: Tensors, gradients: Any, create_graph: bool) -> dict[Node, Any]:
    outputs = listed(outputs)
    gradients = [None] * len(outputs) if gradients is None else listed(gradients)
    if len(gradients) != len(outputs):
        raise RuntimeError(f"Got {len(outputs)} outputs but {len(gradients)} gradients.")
    seeds: dict[Node, Any] = {}
    for output, given in zip(outputs, gradients):
        node = output._required_node()
        if given is None:
            if output._array.size != 1:
                raise RuntimeError("A gradient can be implicitly created only for scalar outputs.")
            g: Any = np.array(1, node.dtype, ndmin=len(node.shape))
            g = wrap(g) if create_graph else g
        elif given.shape != node.shape:
            raise RuntimeError(f"A gradient of shape {given.shape} does not fit an output of {output.shape}.")
        else:
            g = _conform(given if create_graph else given._array, node)
        seeds[node] = seeds[node] + g if node in seeds else g
    return seeds


def _nodes(inputs: Sequence[Tensor]) -> list[Node]:
    if not inputs:
        raise RuntimeError("inputs must hold at least one tensor.")
    return [tensor._required_node() for tensor in inputs]


def backward(
    tensors: Tensors,
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensors | None = None,
) -> None:
    """Add the gradient of `tensors` to the `.grad` of every leaf behind them, or of `inputs` only."""
    raise_mmap_threshold()
    targets = None
    if inputs is not None:
        inputs = listed(inputs)
        targets = set(_nodes(inputs))
        for source in inputs:
            source.retain_grad()
    seeds = _seeds(tensors, grad_tensors, create_graph)
    for node, g, private in _propagate(seeds, targets, retain_graph, create_graph):
        tensor = node.keeper() if node.keeper else None
        if tensor is None or tensor._node is None:
            continue
        if create_graph:
            tensor._grad = prim.contiguous(g) if tensor._grad is None else tensor._grad + g
        elif tensor._grad is None:
            tensor._grad = wrap(g) if private and g.flags.c_contiguous else as_tensor(g)
        else:
            _add_to(tensor._grad, g)


@quietly
def _add_to(tensor: Tensor, g: Any) -> None:
    tensor._array += g
    tensor._counter[0] += 1


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    *,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradient of `outputs` for each of `inputs`; no `.grad` is touched.

    With `create_graph` the results can be differentiated in their turn.
    """
    if not only_inputs:
        raise NotImplementedError("only_inputs=False is not supported: call backward().")
    nodes = _nodes(listed(inputs))
    seeds = _seeds(outputs, grad_outputs, create_graph)
    found = {node: g for node, g, _ in _propagate(seeds, set(nodes), retain_graph, create_graph)}

    def results() -> Iterator[Tensor | None]:
        for node in nodes:
            if node in found:
                yield as_tensor(found[node])
            elif materialize_grads:
                yield wrap(np.zeros(node.shape, node.dtype)).requires_grad_(create_graph)
            elif allow_unused:
                yield None
            else:
                raise RuntimeError(
                    "One of the inputs appears to not have been used in the graph: pass allow_unused=True."
                )

    return tuple(results())


def _tensor_backward(
    self: Tensor,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensors | None = None,
) -> None:
    """Add this tensor's gradient to the `.grad` of every leaf behind it, or of `inputs` only."""
    backward(self, gradient, retain_graph, create_graph, inputs)


Tensor.backward = _tensor_backward  # type: ignore[attr-defined]
