"""Conversion between a model's dataclasses and the structs of version 2, by class name and field name.

A dataclass may define `check_loaded()` to raise ValueError if its fields are inconsistent.
"""

import dataclasses
from functools import cache, partial
from typing import Any, Literal, TypeAliasType, get_args, get_origin, get_type_hints

import msgspec
import numpy as np

from ogive.model.storage import schema_v2
from ogive.model.storage.records import PackedMatrix

get_field_types = cache(get_type_hints)


@cache
def flatten_annotation(annotation: Any) -> frozenset[Any]:
    """Return every type in an annotation: `list[A] | None` gives `list`, `A` and `NoneType`, among others."""
    if isinstance(annotation, TypeAliasType):
        return flatten_annotation(annotation.__value__)
    nested = map(flatten_annotation, get_args(annotation))
    return frozenset([get_origin(annotation) or annotation]).union(*nested)


def _is_record_class(candidate: Any) -> bool:
    return isinstance(candidate, type) and (
        dataclasses.is_dataclass(candidate) or issubclass(candidate, msgspec.Struct)
    )


@cache
def _classify_fields(record_class: type) -> dict[str, Literal["packed", "array", "records", "plain"]]:
    """Return what each field of a dataclass or struct can hold, which decides how it is converted."""
    kinds: dict[str, Any] = {}
    for name, annotation in get_field_types(record_class).items():
        types = flatten_annotation(annotation)
        kinds[name] = "records" if any(map(_is_record_class, types)) else "plain"
        if PackedMatrix in types or np.ndarray in types:
            kinds[name] = "packed" if PackedMatrix in types else "array"
    return kinds


@cache
def find_record_classes(root: type) -> dict[str, type]:
    """Return, by name, `root` and each dataclass or struct that its fields can hold at any depth."""
    classes = {root.__name__: root}
    for annotation in get_field_types(root).values():
        for member in filter(_is_record_class, flatten_annotation(annotation)):
            classes |= find_record_classes(member)
    return classes


def convert_to_schema(instance: Any, **overrides: Any) -> Any:
    """Return the struct that stores a dataclass instance, with `overrides` as the values of some fields."""
    struct_class = find_record_classes(schema_v2.Model)[type(instance).__name__]
    kinds = _classify_fields(struct_class)
    names = [name for name in instance.__dataclass_fields__ if name not in overrides]
    return struct_class(**{n: _store_value(getattr(instance, n), kinds[n]) for n in names}, **overrides)


def _store_value(value: Any, kind: str) -> Any:
    if isinstance(value, np.ndarray):
        if kind == "packed":
            return PackedMatrix(len(value), value.astype("<f8").tobytes())
        if np.isinf(value).any():
            return np.where(np.isinf(value), value.astype(str), value.astype(object)).tolist()
        return value.tolist()
    return _map_records(convert_to_schema, value) if kind == "records" else value


def convert_from_schema(struct: Any, root: type) -> Any:
    """Return the instance of `root`, or of a dataclass within it, that `struct` stores.

    Raises ValueError if its fields are inconsistent.
    """
    runtime_class = find_record_classes(root)[type(struct).__name__]
    kinds, fields = _classify_fields(runtime_class), msgspec.structs.asdict(struct)
    for name, value in fields.items():
        if kinds[name] == "records":
            fields[name] = _map_records(partial(convert_from_schema, root=root), value)
        elif kinds[name] == "array" and value is not None:
            fields[name] = _load_array(value)
    instance = runtime_class(**fields)
    if hasattr(instance, "check_loaded"):
        instance.check_loaded()
    return instance


def _load_array(value: Any) -> np.ndarray:
    if not isinstance(value, PackedMatrix):
        return np.asarray(value, dtype=float)
    if value.rows < 1 or len(value.float64) % (8 * value.rows):
        raise ValueError(f"a matrix of {len(value.float64)} bytes cannot have {value.rows} rows")
    return np.frombuffer(value.float64, "<f8").reshape(value.rows, -1)


def _map_records(convert: Any, value: Any) -> Any:
    """Apply `convert` to each record in nested lists, tuples and dicts."""
    if isinstance(value, (list, tuple)):
        return type(value)(_map_records(convert, item) for item in value)
    if isinstance(value, dict):
        return {key: _map_records(convert, item) for key, item in value.items()}
    is_record = isinstance(value, msgspec.Struct) or hasattr(value, "__dataclass_fields__")
    return convert(value) if is_record else value
