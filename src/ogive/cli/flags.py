"""Command-line flags generated from the dataclasses that define the library's options."""

import ast
import csv
import dataclasses
import functools
import inspect
import itertools
import re
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from cyclopts import Group, Parameter, Token

_LIST_ORIGINS = (list, Sequence)
_MAPPING_ORIGINS = (dict, Mapping)


def expand_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give `command` one flag for each field of each of its parameters that is typed as a dataclass.

    Cyclopts can flatten a dataclass by itself, but it parses `a,b` as a list or `a=1,b=2` as a mapping only
    if the dataclass is annotated for it, and the library's options should not depend on Cyclopts.
    """
    signature = inspect.signature(command)
    options_classes: dict[str, Any] = {
        n: p.annotation for n, p in signature.parameters.items() if dataclasses.is_dataclass(p.annotation)
    }
    parameters = [
        parameter for name, parameter in signature.parameters.items() if name not in options_classes
    ]
    parameters += itertools.chain.from_iterable(map(_generate_parameters, options_classes.values()))

    def wrapper(*args: Any, **kwargs: Any) -> None:
        for name, options_class in options_classes.items():
            field_names = kwargs.keys() & {field.name for field in dataclasses.fields(options_class)}
            kwargs[name] = options_class(**{field: kwargs.pop(field) for field in field_names})
        command(*args, **kwargs)

    wrapper.__name__, wrapper.__doc__ = command.__name__, command.__doc__
    wrapper.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def _generate_parameters(options_class: type) -> Iterator[inspect.Parameter]:
    """Yield each field as a keyword parameter, in a help panel named for the base class that declares it."""
    hints = get_type_hints(options_class)
    for base in reversed(options_class.__mro__[:-1]):
        title = re.sub(r"(?<=.)(?=[A-Z])", " ", base.__name__.removesuffix("Options")).capitalize()
        group = Group.create_ordered(title)
        docstrings = _read_field_docstrings(inspect.getmodule(base))[base.__name__]
        for field in dataclasses.fields(options_class):
            if (name := field.name) in inspect.get_annotations(base):
                annotation = annotate_flag(name, hints[name], help=docstrings.get(name), group=group)
                yield inspect.Parameter(
                    name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=annotation
                )


@functools.cache
def _read_field_docstrings(module: types.ModuleType) -> dict[str, dict[str, str]]:
    """Return the docstring of each field of each class in `module`. They exist only in the source."""
    return {
        node.name: {
            ast.unparse(field.target): " ".join(str(following.value.value).split())
            for field, following in itertools.pairwise(node.body)
            if isinstance(field, ast.AnnAssign)
            and isinstance(following, ast.Expr)
            and isinstance(following.value, ast.Constant)
        }
        for node in ast.parse(inspect.getsource(module)).body
        if isinstance(node, ast.ClassDef)
    }


def annotate_flag(name: str, hint: Any, **settings: Any) -> Any:
    """Return the annotation with which Cyclopts parses the option `name`, whose type is `hint`."""
    members = get_args(hint) if isinstance(hint, types.UnionType) else [hint]
    value_types = [member for member in members if member is not types.NoneType]
    flag = f"--{name.replace('_', '-')}"
    if value_types == [bool]:
        return Annotated[hint, Parameter(name=flag, negative_bool="no-", **settings)]
    mapping_types = [member for member in value_types if get_origin(member) in _MAPPING_ORIGINS]
    is_repeatable = any(get_origin(member) in _LIST_ORIGINS + _MAPPING_ORIGINS for member in value_types)

    def convert_tokens(_: type, tokens: Sequence[Token]) -> Any:
        text = ",".join(token.value for token in tokens)
        if re.match("--[A-Za-z]", text):
            raise ValueError(f"it needs one before {text}.")
        # A list would accept NAME=VALUE as one item, so such text must parse as a mapping if there is one.
        for value_type in mapping_types if mapping_types and re.search("[^,]=", text) else value_types:
            try:
                return _parse_value(value_type, text)
            except ValueError:
                continue
        raise ValueError(f"it takes {' or '.join(map(_format_metavar, value_types))}, not {text!r}.")

    is_choice = len(value_types) == 1 and get_origin(value_types[0]) is Literal
    return Annotated[
        list[str] if is_repeatable else str,
        Parameter(
            name=flag,
            converter=convert_tokens,
            metavar="" if is_choice else "|".join(map(_format_metavar, value_types)),
            choices=get_args(value_types[0]) if is_choice else None,
            json_list=False,
            allow_leading_hyphen=True,
            show_default=False if is_repeatable else None,
            **settings,
        ),
    ]


def _parse_value(value_type: Any, text: str) -> Any:
    """Parse `text` as a `value_type`, or raise ValueError."""
    origin, arguments = get_origin(value_type), get_args(value_type)
    if origin is None:
        return value_type(text)
    if origin is Literal:
        return arguments[arguments.index(text)]
    items = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True))
    if not items:
        raise ValueError("an empty list is probably an unset shell variable")
    if origin in _LIST_ORIGINS:
        return [_parse_value(arguments[0], item) for item in items]
    if origin is tuple:
        return tuple(_parse_value(argument, item) for argument, item in zip(arguments, items, strict=True))
    # A class such as ">=50" may be a key, and a level such as "<=50K" a value; a number never contains "=".
    pairs = [item.rsplit("=", 1) if arguments[1] is float else item.split("=", 1) for item in items]
    if get_origin(arguments[1]) in _LIST_ORIGINS:
        return {key: [value for other_key, value in pairs if other_key == key] for key, _ in pairs}
    return {key: _parse_value(arguments[1], value) for key, value in pairs}


def _format_metavar(value_type: Any) -> str:
    """Return the syntax of a `value_type`, for help and error messages."""
    origin, arguments = get_origin(value_type), get_args(value_type)
    if origin is None:
        return {int: "INTEGER", float: "NUMBER", str: "TEXT"}.get(value_type, "FILE")
    if origin is Literal:
        return " or ".join(arguments)
    if origin is tuple:
        return ",".join(map(_format_metavar, arguments))
    if origin in _MAPPING_ORIGINS:
        item_type = get_args(arguments[1])[0] if get_origin(arguments[1]) in _LIST_ORIGINS else arguments[1]
        return f"NAME={_format_metavar(item_type)}"
    return ",".join(get_args(arguments[0])) or "A,B"
