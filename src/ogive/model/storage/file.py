"""Reading and writing the model file: versioned JSON, validated against its schema."""

import codecs
import hashlib
import os
import re
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ogive.errors import ModelFileError
from ogive.files import replace_atomically
from ogive.model.storage import coefficients, schema_v2
from ogive.model.storage.conversion import convert_from_schema, convert_to_schema

FORMAT = "ogive-model"
VERSION = 2
_MSGPACK_FIXMAP = 0x80  # The header of a map, whose low four bits hold its size.

# An escaped backslash, a surrogate pair, or (in the group) a lone surrogate.
_ESCAPE_PATTERN = re.compile(rb"\\(?:\\|ud[89ab]..\\ud[c-f]|(ud[89a-f]))")


def write_model(model: Any, path: str | os.PathLike[str]) -> None:
    """Write `model` atomically, with one top-level entry on each line."""
    fields = msgspec.structs.asdict(convert_to_schema(model, coef=[]))
    encoded = {key: msgspec.json.encode(value, enc_hook=np.generic.item) for key, value in fields.items()}
    # The checksum covers the values as a reader will decode them.
    entries = {key: msgspec.json.decode(content) for key, content in encoded.items()}
    try:
        msgspec.convert(entries, schema_v2.Model)
    except msgspec.ValidationError as error:
        raise ModelFileError(f"The model cannot be saved, as it would not load: {error}.") from None
    checksum = compute_checksum(entries | {"coef": model.coef})
    with replace_atomically(path) as temporary_path, open(temporary_path, "wb") as file:
        file.write(f'{{\n"format": "{FORMAT}",\n"version": {VERSION},\n"checksum": "{checksum}"'.encode())
        for key, content in encoded.items():
            file.write(b',\n"%s": ' % key.encode())
            file.writelines(coefficients.encode_json(model.coef) if key == "coef" else [content])
        file.write(b"\n}\n")


def read_model[T](model_class: type[T], path: str | os.PathLike[str]) -> T:
    """Read a model file of any version. Raises ModelFileError if it is invalid."""
    entries = _read_entries(path)
    if entries.pop("format", None) != FORMAT:
        raise ModelFileError(f"{path} is not an Ogive model file.")
    version = entries.pop("version", None)
    if type(version) is not int or version < 1:
        raise ModelFileError(f"The model file {path} is damaged: it has no valid version.")
    if version > VERSION:
        raise ModelFileError(
            f"The model file {path} has format version {version}, from a newer Ogive than this one, "
            f"which reads versions up to {VERSION}: upgrade Ogive."
        )
    try:
        return convert_from_schema(_parse_entries(entries, version), model_class)
    except (ValueError, OverflowError, RecursionError) as error:
        cause = str(error).rstrip(".")
        raise ModelFileError(f"The model file {path} is damaged: {cause[:1].lower()}{cause[1:]}.") from None


def compute_checksum(entries: dict[str, Any]) -> str:
    """Return the SHA-256 of the entries as one MessagePack map, so that whitespace does not matter."""
    digest = hashlib.sha256(bytes([_MSGPACK_FIXMAP | len(entries) & 0xF]))
    for key, value in entries.items():
        digest.update(msgspec.msgpack.encode(key))
        for part in coefficients.encode_msgpack(value) if key == "coef" else [msgspec.msgpack.encode(value)]:
            digest.update(part)
    return digest.hexdigest()


def _read_entries(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the top-level entries, with `coef` not yet decoded. JSON that is not an object has none."""
    content = _escape_lone_surrogates(Path(path).read_bytes().removeprefix(codecs.BOM_UTF8))
    try:
        if not re.match(rb"\s*\{", content):
            msgspec.json.decode(content)
            return {}
        entries = msgspec.json.decode(content, type=dict[str, msgspec.Raw])
        return {key: raw if key == "coef" else msgspec.json.decode(raw) for key, raw in entries.items()}
    except ValueError, RecursionError:
        raise ModelFileError(f"{path} is damaged or is not a model file: it is not valid JSON.") from None


def _parse_entries(entries: dict[str, Any], version: int) -> schema_v2.Model:
    entries["coef"] = coefficients.decode_json(entries.get("coef", b"null"))
    if version == 1:
        from ogive.model.storage import migration, schema_v1

        struct = migration.migrate_model(msgspec.convert(entries | {"coef": []}, schema_v1.Model))
    elif entries.pop("checksum", None) == compute_checksum(entries):
        struct = msgspec.convert(entries | {"coef": []}, schema_v2.Model)
    else:
        raise ValueError("its checksum does not match its content")
    return msgspec.structs.replace(struct, coef=entries["coef"])


def _escape_lone_surrogates(content: bytes) -> bytes:
    """Turn lone surrogates, which version 1 wrote for file names that are not Unicode, into literal text."""
    if b"\\ud" not in content:
        return content
    return _ESCAPE_PATTERN.sub(lambda match: b"\\" + match[0] if match[1] else match[0], content)
