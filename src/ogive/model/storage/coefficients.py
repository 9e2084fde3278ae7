"""Encoding of the `coef` entry a block of rows at a time, since Python floats take four times the memory.

A text model with many classes has millions of coefficients. All are finite.
"""

import itertools
import re
from collections.abc import Buffer, Iterator

import msgspec
import numpy as np

_BLOCK_CELL_COUNT = 1 << 14
_BLOCK_BYTES = 1 << 18
_ROW_SEPARATOR = re.compile(rb"\]\s*,")
_MSGPACK_FLOAT64 = 0xCB


def encode_json(matrix: np.ndarray) -> Iterator[bytes]:
    """Yield the parts of the JSON array of the rows of `matrix`."""
    for index, block in enumerate(_split_rows(matrix)):
        yield b"," if index else b"["
        yield msgspec.json.encode(block.tolist())[1:-1]
    yield b"]"


def decode_json(content: Buffer) -> np.ndarray:
    """Return the matrix in valid JSON `content`. Raises ValueError unless it is rows of equal length."""
    view, blocks, start = memoryview(content), [], 0
    try:
        while start < len(view):
            separator = _ROW_SEPARATOR.search(view, start + _BLOCK_BYTES)
            stop = separator.end() - 1 if separator else len(view)
            text = b"".join([b"[" if start else b"", view[start:stop], b"]" if separator else b""])
            rows, start = msgspec.json.decode(text, type=list[list[float]]), stop + 1
            (width,) = set(map(len, rows))
            blocks.append(np.fromiter(itertools.chain.from_iterable(rows), float).reshape(len(rows), width))
        return np.concatenate(blocks)
    except ValueError:
        raise ValueError("the coefficients are not a matrix of finite numbers") from None


def encode_msgpack(matrix: np.ndarray) -> Iterator[bytes]:
    """Yield the parts of the MessagePack array of the rows of `matrix`."""
    row_count, width = matrix.shape
    row_header = _encode_array_header(width)
    cell = [("tag", "u1"), ("value", ">f8")]
    yield _encode_array_header(row_count)
    for block in _split_rows(matrix):
        rows = np.empty(len(block), [("header", f"S{len(row_header)}"), ("cells", cell, (width,))])
        rows["header"], rows["cells"]["tag"], rows["cells"]["value"] = row_header, _MSGPACK_FLOAT64, block
        yield rows.tobytes()


def _encode_array_header(length: int) -> bytes:
    return msgspec.msgpack.encode([None] * length)[: -length or None]  # Each nil is one byte.


def _split_rows(matrix: np.ndarray) -> list[np.ndarray]:
    return np.array_split(
        matrix.astype(float, copy=False), min(len(matrix), matrix.size // _BLOCK_CELL_COUNT + 1)
    )
