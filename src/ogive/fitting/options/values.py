"""Converts an option's value to its declared type, and checks its range."""

import math
import numbers
import typing
from collections.abc import Callable, Mapping
from dataclasses import Field
from typing import Any, Literal, NamedTuple

from ogive.errors import InputError


class Range(NamedTuple):
    """The valid values of a numeric option."""

    description: str
    contains: Callable[[Any], bool]


def _make_integer_range(description: str, minimum: int, maximum: float = math.inf) -> Range:
    return Range(
        description, lambda value: minimum <= value <= maximum and isinstance(value, numbers.Integral)
    )


_POSITIVE = Range("a finite number above 0", lambda value: 0 < value < math.inf)
_UNIT_INTERVAL = Range("a number from 0 to 1", lambda value: 0 <= value <= 1)
_COUNT = _make_integer_range("an integer above 0", 1)
_FOLD_COUNT = _make_integer_range("an integer from 2 to 1000", 2, 1000)
RANGES = {
    "class_weight": _POSITIVE,
    "C": _POSITIVE,
    "l1_ratio": _UNIT_INTERVAL,
    "penalty_factors": Range("a finite number of 0 or more", lambda value: 0 <= value < math.inf),
    "lower": Range("a number", lambda value: value < math.inf),
    "upper": Range("a number", lambda value: value > -math.inf),
    "cv": _FOLD_COUNT,
    "level": Range("a number above 0 and below 1", lambda value: 0 < value < 1),
    "learning_rate": _POSITIVE,
    "epochs": _COUNT,
    "batch_size": _COUNT,
    "momentum": Range("a number of 0 or more and below 1", lambda value: 0 <= value < 1),
    "threshold": _UNIT_INTERVAL,
    "seed": _make_integer_range("an integer of 0 or more", 0),
    "validate": _FOLD_COUNT,
    "resamples": _make_integer_range("an integer from 1 to 100000", 1, 100_000),
    "costs": _POSITIVE,
    "precision": _UNIT_INTERVAL,
    "recall": _UNIT_INTERVAL,
    "threads": _COUNT,
    "quadrature_points": _make_integer_range("an integer from 1 to 150", 1, 150),
    "min_level_count": _COUNT,
}
"""For each option that takes numbers, alone or in a pair or a mapping."""

_PYTHON_OBJECTS: dict[str, Callable[[Any], bool]] = {
    "test": lambda value: True,
    "cv": lambda value: hasattr(value, "get_n_splits"),
    "scoring": callable,
}
"""Values that no flag can express, which are accepted as they are."""

_TYPE_DESCRIPTIONS = {
    dict: "a mapping from names to values",
    tuple: "a pair",
    int: "a number",
    str: "one name",
    bool: "True or False",
}


def convert_option(field: Field, value: Any) -> Any:
    """`value` as the type of `field`. Python callers may pass a name for a list, or NumPy scalars."""
    name = field.name
    if (value is None and field.default is None) or (
        name in _PYTHON_OBJECTS and _PYTHON_OBJECTS[name](value)
    ):
        return value
    is_union = typing.get_origin(field.type) is typing.Union
    types = typing.get_args(field.type) if is_union else (field.type,)
    origins = {typing.get_origin(type_) or type_ for type_ in types}
    choices = [
        item for type_ in types if typing.get_origin(type_) is Literal for item in typing.get_args(type_)
    ]
    if isinstance(value, str) and value in choices:
        return str(value)
    if list in origins and not (dict in origins and isinstance(value, Mapping)):
        return [str(item) for item in value] if _is_collection(value) else [str(value)]
    if tuple in origins and _is_collection(value):
        return tuple(_convert_number(name, item) for item in value)
    if dict in origins and isinstance(value, Mapping):
        return {
            str(key): _convert_number(name, item) if name in RANGES else str(item)
            for key, item in value.items()
        }
    if origins & {int, float} and not (choices and isinstance(value, str)):
        return _convert_number(name, value)
    if str in origins and not _is_collection(value):
        return str(value)
    if bool in origins and value in (True, False):
        return bool(value)
    expected = [*choices, *(text for origin, text in _TYPE_DESCRIPTIONS.items() if origin in origins)]
    raise InputError(f"The option {name} must be {' or '.join(expected)}, not {_describe_value(value)}.")


def _convert_number(name: str, value: Any) -> float:
    description, contains = RANGES[name]
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not contains(value):
        raise InputError(f"The option {name} takes {description}, not {_describe_value(value)}.")
    return int(value) if isinstance(value, numbers.Integral) else float(value)


def _describe_value(value: Any) -> str:
    return f"a value of type {type(value).__name__}" if _is_collection(value) else repr(value)


def _is_collection(value: Any) -> bool:
    return hasattr(value, "__iter__") and not isinstance(value, str)
