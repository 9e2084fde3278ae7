"""`Module`: a tree of layers that knows its parameters."""

import dataclasses
import textwrap
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self, dataclass_transform

import numpy as np

from ..core import dtypes
from ..core.graph import Handle, no_grad
from ..core.tensor import Tensor, wrap
from .parameter import Parameter, clear_grads


class IncompatibleKeys(NamedTuple):
    """The keys that `load_state_dict` could not match."""

    missing_keys: list[str]
    unexpected_keys: list[str]


class Module:
    """The base of every layer and model. Parameters and modules set as attributes are registered."""

    training: bool
    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _modules: dict[str, Any]
    _unsaved: set[str]
    _pre_hooks: dict[Any, Callable[..., Any]]
    _hooks: dict[Any, Callable[..., Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        vars(self).update(
            training=True, _parameters={}, _buffers={}, _modules={}, _unsaved=set(), _pre_hooks={}, _hooks={}
        )
        return self

    def __init__(self) -> None:
        """Take no arguments, so that a layer without options refuses any."""

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the output. Call the module itself rather than this method, so that hooks run."""
        raise NotImplementedError(f"{type(self).__name__} has no forward method.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not (self._pre_hooks or self._hooks):
            return self.forward(*args, **kwargs)
        for hook in list(self._pre_hooks.values()):
            if (changed := hook(self, args)) is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        output = self.forward(*args, **kwargs)
        for hook in list(self._hooks.values()):
            if (changed := hook(self, args, output)) is not None:
                output = changed
        return output

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> Handle:
        """Call `hook(module, args)` before each forward; a result replaces the arguments."""
        return Handle(self._pre_hooks, hook)

    def register_forward_hook(self, hook: Callable[..., Any]) -> Handle:
        """Call `hook(module, args, output)` after each forward; a result replaces the output."""
        return Handle(self._hooks, hook)

    # A registered value is an ordinary attribute as well, so reading one costs nothing extra.
    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Parameter):
            self._register(self._parameters, name, value, Parameter)
        elif isinstance(value, Module):
            self._register(self._modules, name, value, Module)
        elif name in self._parameters:
            self._register(self._parameters, name, value, Parameter)
        elif name in self._modules:
            self._register(self._modules, name, value, Module)
        elif name in self._buffers:
            self._register(self._buffers, name, value, Tensor)
        else:
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        for table in (self._parameters, self._buffers, self._modules):
            table.pop(name, None)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def _register(self, table: dict[str, Any], name: str, value: Any, kind: type) -> None:
        if value is not None and not isinstance(value, kind):
            raise TypeError(f"'{name}' must be a {kind.__name__} or None, not {type(value).__name__}.")
        if not name or "." in name or hasattr(Module, name):
            raise KeyError(f"{name!r} cannot be the name of a {kind.__name__.lower()}.")
        if name not in table and name in vars(self):
            delattr(self, name)
        table[name] = vars(self)[name] = value

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter by name."""
        self._register(self._parameters, name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that is not trained, but is saved (if `persistent`) and converted with the module."""
        self._register(self._buffers, name, tensor, Tensor)
        (self._unsaved.discard if persistent else self._unsaved.add)(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child by name."""
        self._register(self._modules, name, module, Module)

    def _walk(self, prefix: str = "") -> Iterator[tuple[str, Module]]:
        """Every module below, once for each path to it."""
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child._walk(_joined(prefix, name))

    def _members(self, table: str, prefix: str, recurse: bool) -> Iterator[tuple[str, Any]]:
        for path, module in self._walk(prefix) if recurse else [(prefix, self)]:
            for name, member in getattr(module, table).items():
                yield _joined(path, name), member

    def named_modules(self, *, prefix: str = "") -> Iterator[tuple[str, Module]]:
        """This module and all below it, with their paths."""
        return _distinct(self._walk(prefix))

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules directly below, with their names."""
        return _distinct(self._members("_modules", "", False))

    def named_parameters(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Parameter]]:
        """Each parameter once, with its path."""
        return _distinct(self._members("_parameters", prefix, recurse))

    def named_buffers(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Tensor]]:
        """Each buffer once, with its path."""
        return _distinct(self._members("_buffers", prefix, recurse))

    def modules(self) -> Iterator[Module]:
        """This module and all below it."""
        return (module for _, module in self.named_modules())

    def children(self) -> Iterator[Module]:
        """The modules directly below."""
        return (module for _, module in self.named_children())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Each parameter once."""
        return (parameter for _, parameter in self.named_parameters("", recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Each buffer once."""
        return (buffer for _, buffer in self.named_buffers("", recurse))

    def apply(self, fn: Callable[[Module], Any]) -> Self:
        """Call `fn` on every module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Put dropout and batch normalisation into their training behaviour, or take them out of it."""
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """`train(False)`."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Thaw or freeze every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear the gradient of every parameter."""
        clear_grads(self.parameters(), set_to_none)

    def to(self, *args: Any, **options: Any) -> Self:
        """Convert the floating-point parameters and buffers in place, as `Tensor.to` would."""
        if not wrap(np.empty(0)).to(*args, **options).is_floating_point():
            raise TypeError("A module can be converted only to a floating-point type.")
        for tensor in (*self.parameters(), *self.buffers()):
            if tensor.is_floating_point():
                tensor.data = tensor.data.to(*args, **options)
                if tensor.grad is not None:
                    tensor.grad = tensor.grad.to(*args, **options)
        return self

    def cpu(self) -> Self:
        """The module, which is always on the CPU."""
        return self

    def double(self) -> Self:
        """Convert to float64."""
        return self.to(dtypes.float64)

    def half(self) -> Self:
        """Convert to float16."""
        return self.to(dtypes.float16)

    def float(self) -> Self:
        """Convert to float32."""
        return self.to(dtypes.float32)

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> OrderedDict[str, Tensor]:
        """The parameters and buffers by path. The tensors share their memory with the module."""
        return OrderedDict(
            (prefix + _joined(path, name), tensor if keep_vars else tensor.detach())
            for path, module in self._walk()
            for name, tensor in (module._parameters | module._buffers).items()
            if tensor is not None and name not in module._unsaved
        )

    def load_state_dict(self, state_dict: Mapping[str, Tensor], strict: bool = True) -> IncompatibleKeys:
        """Copy in the values of a `state_dict`. If they do not fit, nothing is changed."""
        own = self.state_dict()
        keys = IncompatibleKeys(
            [k for k in own if k not in state_dict], [k for k in state_dict if k not in own]
        )
        shared = [(key, own[key], value) for key, value in state_dict.items() if key in own]
        faults = [f"{kind} key(s) {names}" for kind, names in zip(("Missing", "Unexpected"), keys) if names]
        faults = faults if strict else []
        for key, tensor, value in shared:
            if not isinstance(value, Tensor):
                faults.append(f"{key} is a {type(value).__name__}, not a tensor")
            elif value.shape != tensor.shape:
                faults.append(f"size mismatch for {key}: got {list(value.shape)}, need {list(tensor.shape)}")
        if faults:
            raise RuntimeError(f"Cannot load the state_dict into {type(self).__name__}. {'; '.join(faults)}.")
        with no_grad():
            for _, tensor, value in shared:
                tensor.copy_(value)
        return keys

    def extra_repr(self) -> str:
        """The options to show between the brackets when the module is printed."""
        options = vars(self).items()
        plain = (int, float, str, tuple) if type(self).__module__.startswith(__package__) else ()
        return ", ".join(f"{k}={v!r}" for k, v in options if isinstance(v, plain) and k != "training")

    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines() + [f"({name}): {m!r}" for name, m in self._modules.items()]
        if len(lines) < 2 and not self._modules:
            return f"{type(self).__name__}({''.join(lines)})"
        return "\n".join([f"{type(self).__name__}(", textwrap.indent("\n".join(lines), "  "), ")"])


@dataclass_transform(eq_default=False)
def options_as_fields[T](cls: type[T]) -> type[T]:
    """Give a module an `__init__` that takes and keeps the options that its class lists."""
    return dataclasses.dataclass(eq=False, repr=False)(cls)


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _distinct[T](pairs: Iterator[tuple[str, T]]) -> Iterator[tuple[str, T]]:
    seen = {id(None)}
    for name, value in pairs:
        if id(value) not in seen:
            seen.add(id(value))
            yield name, value
