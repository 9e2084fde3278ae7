"""The base class and the array types that the structs of version 2 are built from."""

from typing import Any, Literal

import msgspec

type Vector = list[float | Literal["inf", "-inf"] | None]
"""A one-dimensional array. JSON has no non-finite numbers, so NaN is null and an infinity is a string."""
type Matrix = list[Vector]


class Record(msgspec.Struct, forbid_unknown_fields=True):
    """A JSON object. A member of a union also declares a `tag`, which is stored under `type`."""


class PackedMatrix(Record):
    """A matrix too large to parse as decimals: its little-endian values in row-major order, in Base64."""

    rows: int
    float64: bytes


def migrate_record[T: Record](
    source: msgspec.Struct, target_class: type[T], renames: dict[str, str | None] | None = None, **values: Any
) -> T:
    """Copy the fields of `source` by name into a `target_class`, overriding them with `values`.

    `renames` maps an old field name to its new name, or to None if the field no longer exists.
    """
    new_names = {name: name for name in source.__struct_fields__} | (renames or {})
    fields = {new: getattr(source, old) for old, new in new_names.items() if new is not None}
    return target_class(**fields | values)
