"""A tensor: an array, the node that records its history, and a version counter shared with its aliases.

The operations in `ops` add themselves to the class as methods.
"""

# Evaluated late, `int` and `bool` in an annotation would mean the methods of those names.
from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from . import dtypes, kernels
from .graph import Handle, Node, mode
from .printing import describe


class Size(tuple[int, ...]):
    """A tensor's shape."""

    __slots__ = ()

    def numel(self) -> int:
        """The number of elements in a tensor of this shape."""
        return math.prod(self)

    def __getitem__(self, index: Any) -> Any:
        found = tuple.__getitem__(self, index)
        return Size(found) if type(index) is slice else found

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"


class Tensor:
    """An array that can remember how it was computed. `Tensor(data)` holds the default float type."""

    __slots__ = ("__dict__", "__weakref__", "_array", "_base", "_counter", "_deferred", "_grad", "_node")
    __array_priority__ = 1000  # `array * tensor` is the tensor's to compute.

    _array: np.ndarray
    _node: Node | None  # None unless a gradient is required.
    _counter: list[int]  # Counts the writes to this memory.
    _base: tuple[Tensor, Node | None] | None  # For a view: the tensor viewed, and its node at the time.
    _grad: Tensor | None
    _deferred: bool  # See `_materialize`.

    device = dtypes.device()
    is_cuda = False

    def __init__(self, *data: Any) -> None:
        if len(data) == 1 and isinstance(data[0], Tensor):  # Another name for it, with its history.
            view = data[0].view_as(data[0])
            self._hold(view._array, view._counter)
            self._node, self._base = view._node, view._base
            return
        default = dtypes.numpy_dtype(None)
        self._hold(np.array(data[0], default) if is_data(data) else np.zeros(sizes(data) or 0, default))

    def _hold(self, array: np.ndarray, counter: list[int] | None = None) -> None:
        self._array, self._counter = array, counter or [0]
        self._node = self._base = self._grad = None
        self._deferred = False

    def _materialize(self) -> np.ndarray:
        """The array, in the memory order that users see. Every alias of a tensor must be made from this.

        Convolution and pooling leave a row-major result stored in an order that is faster for the next
        layer. The copy to row-major order is deferred until the first alias, which most results never get.
        """
        if self._deferred:
            rows = self._array.reshape(len(self._array), -1)
            self._array, self._deferred = kernels.copy_in_tiles(rows).reshape(self._array.shape), False
        return self._array

    def _history(self) -> Node | None:
        """The node, rebuilt first if this is a view whose base has since been written to."""
        if self._base is not None:
            base, seen = self._base
            if base._node is not seen and base._node is not None and base._node.edges:
                self._rebuild()
        return self._node

    def _adopt(self, node: Node | None) -> None:
        """Take on a new history. `retain_grad` follows the tensor; hooks stay with the old value."""
        if node is not None and self._node is not None:
            node.keeper, self._node.keeper = self._node.keeper, None
        self._node = node

    @property
    def requires_grad(self) -> bool:
        """Whether gradients are computed for this tensor."""
        return self._history() is not None

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        if not self.is_leaf:
            if not value:
                raise RuntimeError("requires_grad can be turned off only on a leaf: use detach().")
        elif not value:
            self._node = None
        elif self._array.dtype.kind != "f":
            raise RuntimeError(f"Only floating-point tensors can require gradients, not {self.dtype}.")
        else:
            # One node for life, so that freezing and thawing a leaf keeps its hooks and its graphs.
            node = self._node = self.__dict__.setdefault("_leaf", Node("Leaf", None, None))
            node.shape, node.dtype, node.keeper = self._array.shape, self._array.dtype, weakref.ref(self)
            self._base = None

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Set `requires_grad` and return the tensor."""
        self.requires_grad = requires_grad
        return self

    @property
    def grad_fn(self) -> Node | None:
        """The node of the operation that made this tensor; None for a leaf."""
        node = self._history()
        return node if node is not None and node.edges else None

    @property
    def is_leaf(self) -> bool:
        """Whether this tensor has no recorded history."""
        return self.grad_fn is None

    @property
    def grad(self) -> Any:
        """The sum of the gradients that `backward` has computed, or None."""
        return self._grad

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        if value is not None and not isinstance(value, Tensor):
            raise TypeError(f"A gradient must be a tensor or None, not {type(value).__name__}.")
        if value is not None and (value.shape, value.dtype) != (self.shape, self.dtype):
            raise RuntimeError("A gradient must have the shape and dtype of its tensor.")
        self._grad = value

    def _required_node(self) -> Node:
        node = self._history()
        if node is None:
            raise RuntimeError("The tensor does not require grad and does not have a grad_fn.")
        return node

    def retain_grad(self) -> None:
        """Have `backward` fill in `.grad`, although this is not a leaf."""
        self._required_node().keeper = weakref.ref(self)

    def register_hook(self, hook: Callable[[Tensor], Any]) -> Handle:
        """Call `hook(gradient)` in each backward pass; a result other than None replaces the gradient."""
        node = self._required_node()
        if node.hooks is None:
            node.hooks = {}
        return Handle(node.hooks, hook)

    def detach(self) -> Tensor:
        """The same memory without the history."""
        return wrap(self._materialize(), None, self._counter)

    def detach_(self) -> Self:
        """Forget the history."""
        self._node = self._base = None
        return self

    @property
    def data(self) -> Tensor:
        """The same memory without the history; writes to it go unnoticed."""
        return wrap(self._materialize())

    @data.setter
    def data(self, value: Tensor) -> None:
        if not isinstance(value, Tensor):
            raise TypeError(f"data must be a tensor, not {type(value).__name__}.")
        if value._materialize() is not self._array:
            self._array, self._base, self._deferred = value._array, None, False
            if self._node is not None and self.is_leaf:
                self.requires_grad = True  # Brings the node's shape and dtype up to date.

    @property
    def shape(self) -> Size:
        """The length of each dimension."""
        return Size(self._array.shape)

    @property
    def dtype(self) -> dtypes.dtype:
        """The type of the elements."""
        return dtypes.dtype_of(self._array.dtype)

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return self._array.ndim

    @property
    def _version(self) -> int:
        return self._counter[0]

    def size(self, dim: int | None = None) -> Any:
        """The shape, or the length of one dimension."""
        return self.shape if dim is None else self._array.shape[dim]

    def stride(self, dim: int | None = None) -> Any:
        """How many elements apart in memory the neighbours along each dimension lie."""
        strides = tuple(stride // self._array.itemsize for stride in self._materialize().strides)
        return strides if dim is None else strides[dim]

    def dim(self) -> int:
        """The number of dimensions."""
        return self._array.ndim

    def numel(self) -> int:
        """The number of elements."""
        return self._array.size

    ndimension, nelement = dim, numel

    def element_size(self) -> int:
        """The bytes taken by one element."""
        return self._array.itemsize

    def data_ptr(self) -> int:
        """The address of the first element."""
        return self._materialize().ctypes.data

    def is_floating_point(self) -> bool:
        """Whether the elements are floats."""
        return self._array.dtype.kind == "f"

    def is_contiguous(self) -> bool:
        """Whether the elements lie in memory in row-major order, without gaps."""
        return self._deferred or self._array.flags.c_contiguous

    def item(self) -> Any:
        """The only element, as a Python number."""
        if self._array.size != 1:
            raise RuntimeError(f"A tensor with {self._array.size} elements is not a single value.")
        return self._array.item()

    def tolist(self) -> Any:
        """The elements as nested lists."""
        return self._array.tolist()

    def numpy(self, *, force: bool = False) -> np.ndarray:
        """The same memory as a NumPy array."""
        if self.requires_grad and mode.recording and not force:
            raise RuntimeError("Can't call numpy() on a tensor that requires grad: use detach().numpy().")
        return self._materialize().view()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.numpy(), dtype, copy=copy)

    def __array_wrap__(self, array: np.ndarray, *context: Any) -> Tensor:
        return wrap(np.asarray(array))

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self._array == raw(value)).any())

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self._array.size != 1 or self.is_floating_point():
            raise TypeError("Only an integer tensor with one element can be used as an index.")
        return int(self.item())

    def __format__(self, specification: str) -> str:
        return format(self.item() if self.ndim == 0 else repr(self), specification)

    def __repr__(self) -> str:
        return describe(self._array, self._history())

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.is_leaf:
            raise RuntimeError("Only a leaf tensor can be copied with its graph: use detach() or clone().")
        return _restore, (type(self), self._materialize(), self.requires_grad, self._grad)

    if TYPE_CHECKING:  # Added by `ops` and `autograd`.
        Operator = Callable[..., "Tensor"]
        __add__: ClassVar[Operator]
        __radd__: ClassVar[Operator]
        __sub__: ClassVar[Operator]
        __rsub__: ClassVar[Operator]
        __mul__: ClassVar[Operator]
        __rmul__: ClassVar[Operator]
        __truediv__: ClassVar[Operator]
        __rtruediv__: ClassVar[Operator]
        __pow__: ClassVar[Operator]
        __matmul__: ClassVar[Operator]
        __neg__: ClassVar[Operator]
        __invert__: ClassVar[Operator]
        __and__: ClassVar[Operator]
        __eq__: ClassVar[Callable[..., Any]]
        __ne__: ClassVar[Callable[..., Any]]
        __lt__: ClassVar[Operator]
        __le__: ClassVar[Operator]
        __gt__: ClassVar[Operator]
        __ge__: ClassVar[Operator]
        __getitem__: ClassVar[Operator]
        __setitem__: ClassVar[Callable[..., None]]

        def __getattr__(self, name: str) -> Any: ...


def wrap(array: np.ndarray, node: Node | None = None, counter: list[int] | None = None) -> Tensor:
    """A tensor around `array`, with no copy and no checks."""
    tensor = object.__new__(Tensor)
    tensor._array, tensor._node, tensor._counter = array, node, counter or [0]
    tensor._base = tensor._grad = None
    tensor._deferred = False
    return tensor


def raw(value: Any) -> Any:
    """A tensor's array; anything else as it is."""
    return value._array if isinstance(value, Tensor) else value


def sizes(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """The sizes in a call that may be written `f(2, 3)` or `f((2, 3))`."""
    if len(arguments) == 1 and isinstance(arguments[0], tuple | list):
        return tuple(arguments[0])
    return arguments


def is_data(arguments: tuple[Any, ...]) -> bool:
    """Whether a constructor was given elements, as in `Tensor([2, 3])`, or sizes, as in `Tensor(2, 3)`."""
    return len(arguments) == 1 and not isinstance(arguments[0], int | np.integer | Size)


def _restore(kind: type[Tensor], array: np.ndarray, requires_grad: bool, grad: Tensor | None) -> Tensor:
    tensor = object.__new__(kind)
    tensor._hold(array)
    tensor._grad = grad if kind is Tensor else None  # A copied model starts without gradients.
    return tensor.requires_grad_(requires_grad)
