"""Writing in place.

A recorded write, through whatever view, is one `put` on the tensor that owns the memory. Its other views
notice that the owner has a new node, and rebuild their history from it when next used.
"""

from typing import Any

import numpy as np

from . import kernels
from . import primitives as prim
from .graph import enable_grad, mode
from .recording import quietly
from .tensor import Tensor, raw, wrap

EVERYTHING = (...,)
_assign = quietly(kernels.assign)


def is_recorded(*values: Any) -> bool:
    """Whether an operation on these values would enter the graph."""
    return mode.recording and any(isinstance(value, Tensor) and value._history() for value in values)


def write(
    target: Tensor, value: Any, index: tuple[Any, ...] = EVERYTHING, *, derived: bool = False
) -> Tensor:
    """Do `target[index] = value`, where `value` is a number or a tensor, and return `target`.

    `derived` says that `value` was computed from the whole of `target`, so has its history already.
    """
    if not (is_recorded(target, value) and target.is_floating_point()):
        try:
            _assign(target._array, raw(value), index)
        except ValueError as error:
            raise RuntimeError(f"Cannot write to this tensor: {error}") from None
        target._counter[0] += 1
        return target

    owner = target if target._base is None else target._base[0]
    if owner._node is not None and owner.is_leaf:
        raise RuntimeError(
            "A leaf tensor that requires grad, or a view of one, cannot be changed by an in-place operation: "
            "change it under no_grad(), or change a clone."
        )
    if not target._array.flags.writeable:
        raise RuntimeError("An expanded or read-only tensor cannot be written to: clone() it first.")
    if owner is not target:
        index = _locate(target._array, owner._array, index)
    old = wrap(owner._array) if derived and owner is target and is_recorded(value) else owner
    owner._adopt(prim.put_in_place(old, value, index)._node)
    target._counter[0] += 1
    return target


def _addresses(array: np.ndarray) -> np.ndarray:
    grids: Any = np.indices(array.shape, sparse=True)
    return np.asarray(array.ctypes.data + sum(grid * stride for grid, stride in zip(grids, array.strides)))


def _locate(view: np.ndarray, owner: np.ndarray, index: tuple[Any, ...] = EVERYTHING) -> tuple[Any, ...]:
    """The index into `owner` of `view[index]`, found from where the elements lie in memory."""
    targets = _addresses(view)[index]
    if owner.ndim == 0:
        return (*[None] * targets.ndim, ...) if targets.size else (np.array(False),)
    if owner.flags.c_contiguous:
        positions = (targets - owner.ctypes.data) // owner.itemsize
    else:
        addresses = _addresses(owner).ravel()
        order = addresses.argsort()
        positions = order[addresses.searchsorted(targets, sorter=order)]
    return tuple(part.reshape(np.shape(targets)) for part in np.unravel_index(positions.ravel(), owner.shape))


def rebuild(view: Tensor) -> None:
    """Derive a view's history afresh from the present one of its owner."""
    assert view._base is not None
    owner = view._base[0]
    view._base = (owner, owner._node)
    if np.may_share_memory(view._array, owner._array):  # Setting `.data` can have parted them.
        with enable_grad():
            elements = prim.take(owner, _locate(view._array, owner._array))
            view._adopt(prim.expand(elements, view._array.shape)._node)
