"""Modules that hold other modules, or parameters."""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any, Self

from ..core.tensor import Tensor
from .module import Module
from .parameter import Parameter

__all__ = ["ModuleDict", "ModuleList", "ParameterList", "Sequential"]


class _List(Module):
    """A module whose members can be reached by position."""

    def __init__(self, modules: Iterable[Any] | None = None) -> None:
        self.extend(modules or ())

    def _table(self) -> dict[str, Any]:
        return self._modules

    def _put(self, name: str, member: Any) -> None:
        self.add_module(name, member)

    def _slice(self, items: list[tuple[str, Any]]) -> Self:
        return type(self)(member for _, member in items)

    def _renumber(self, members: list[Any]) -> Self:
        for name in list(self._table()):
            delattr(self, name)
        return self.extend(members)

    def __len__(self) -> int:
        return len(self._table())

    def __iter__(self) -> Iterator[Any]:
        return iter(self._table().values())

    def __getitem__(self, index: int | slice) -> Any:
        items = list(self._table().items())
        return self._slice(items[index]) if isinstance(index, slice) else items[index][1]

    def __setitem__(self, index: int, member: Any) -> None:
        self._put(list(self._table())[index], member)

    def __delitem__(self, index: int | slice) -> None:
        members = list(self)
        del members[index]
        self._renumber(members)

    def append(self, module: Any) -> Self:
        """Add a member at the end."""
        self._put(str(len(self)), module)
        return self

    def extend(self, modules: Iterable[Any]) -> Self:
        """Add members at the end."""
        for module in list(modules):
            self.append(module)
        return self

    __iadd__ = extend

    def insert(self, index: int, module: Any) -> Self:
        """Add a member before `index`."""
        members = list(self)
        members.insert(index, module)
        return self._renumber(members)


class ModuleList(_List):
    """A list of modules, which are registered."""


class ParameterList(_List):
    """A list of parameters, which are registered."""

    def _table(self) -> dict[str, Any]:
        return self._parameters

    def _put(self, name: str, member: Tensor) -> None:
        self.register_parameter(name, member if isinstance(member, Parameter) else Parameter(member))


class Sequential(_List):
    """Modules that are applied one after another, given as arguments or as one dict of names."""

    def __init__(self, *args: Any) -> None:
        named = len(args) == 1 and isinstance(args[0], Mapping)
        for name, module in args[0].items() if named else enumerate(args):
            self.add_module(str(name), module)

    def _slice(self, items: list[tuple[str, Any]]) -> Self:
        return type(self)(dict(items))

    def forward(self, input: Any) -> Any:
        for module in self._modules.values():
            input = module(input)
        return input


class ModuleDict(Module, MutableMapping[str, Module]):
    """A dict of modules, which are registered."""

    __eq__, __hash__ = object.__eq__, object.__hash__  # A module is itself, whatever it holds.

    def __init__(self, modules: Any = None) -> None:
        self.update(modules or {})

    def __getitem__(self, key: str) -> Module:
        return self._modules[key]

    def __setitem__(self, key: str, module: Module) -> None:
        if hasattr(ModuleDict, key):
            raise KeyError(f"{key!r} cannot be the name of a module.")
        self.add_module(key, module)

    def __delitem__(self, key: str) -> None:
        delattr(self, key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __len__(self) -> int:
        return len(self._modules)
