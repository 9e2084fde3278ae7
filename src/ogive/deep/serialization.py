"""Saving tensors, alone or in dicts, lists and tuples, without pickle.

A file is a NumPy `.npz` archive: an array for each tensor, and the structure around them as JSON.
"""

import json
import os
import zipfile
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from ..files import replace_atomically
from .core.dtypes import check_device
from .core.tensor import Tensor
from .ops.creation import from_numpy

_VERSION = 1
File = str | os.PathLike[str] | IO[bytes]


def _encoded(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, Tensor):
        name = str(len(arrays))
        arrays[name] = value._array
        return {"tensor": [name, value.requires_grad]}
    if isinstance(value, Mapping):
        return {"dict": [_encoded(list(item), arrays) for item in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": _encoded(list(value), arrays)}
    if isinstance(value, list):
        return [_encoded(item, arrays) for item in value]
    if isinstance(value, np.number | np.bool_):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(
        f"Cannot save a {type(value).__name__}: a file holds only tensors, numbers, strings, and dicts, "
        "lists and tuples of them. For a model or an optimiser, save its state_dict()."
    )


def _decoded(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    match value:
        case {"tensor": [name, requires_grad]}:
            return from_numpy(arrays[name]).requires_grad_(requires_grad)
        case {"dict": items}:
            return dict(_decoded(items, arrays))
        case {"tuple": items}:
            return tuple(_decoded(items, arrays))
        case list():
            return [_decoded(item, arrays) for item in value]
    return value


def save(obj: Any, f: File) -> None:
    """Write `obj`, usually a `state_dict()`, to a binary file or, atomically, to a path."""
    if isinstance(f, str | os.PathLike):
        with replace_atomically(f) as temporary_path, open(temporary_path, "wb") as file:
            return save(obj, file)
    arrays: dict[str, Any] = {}
    structure = json.dumps({"version": _VERSION, "content": _encoded(obj, arrays)})
    np.savez(f, structure=np.frombuffer(structure.encode(), np.uint8), **arrays)


def load(f: File, map_location: Any = None, *, weights_only: bool | None = None) -> Any:
    """Read what `save` wrote. No code is ever run, so `weights_only` holds whatever its value."""
    check_device(map_location)
    try:
        with np.lib.npyio.NpzFile(f, allow_pickle=False) as archive:  # type: ignore[arg-type]
            # `save` never compresses, and a compressed member could unpack to any size.
            if archive.zip is None or any(member.compress_type for member in archive.zip.infolist()):
                raise ValueError("compressed")
            structure = json.loads(archive["structure"].tobytes())
            if (version := structure["version"]) == _VERSION:
                return _decoded(structure["content"], archive)
    except (
        zipfile.BadZipFile,
        EOFError,
        KeyError,
        MemoryError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise RuntimeError(
            "The file is damaged or was not written by ogive.deep.save (PyTorch's files are pickles, "
            "which are not read)."
        ) from error
    raise RuntimeError(f"The file has format version {version}, which needs a newer Ogive.")
