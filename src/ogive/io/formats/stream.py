"""Decompression and decoding of a file to blocks of UTF-8 with LF line endings."""

import bz2
import codecs
import gzip
import lzma
import os
import re
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from ogive.errors import InputError
from ogive.io.formats.reader import translate_errors
from ogive.io.limits import MAX_ROW_BYTES

# Further single-byte encodings cannot be told from cp1252 reliably.
_ENCODINGS = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be cp1252 gb18030 big5 cp932 cp949".split()  # noqa: SIM905
_SAMPLE_BYTES = 1 << 17


def _decompress(file: IO[bytes]) -> Any:
    """Wrap `file` in the decompressor for its signature. A zip of several files is not unpacked."""
    signature = file.read(8)
    file.seek(0)
    if signature.startswith(b"\x28\xb5\x2f\xfd"):
        from compression import zstd  # Python can be built without it.

        return zstd.open(file)
    if signature.startswith(b"PK\x03\x04") and zipfile.is_zipfile(file):
        archive = zipfile.ZipFile(file)
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(names) == 1:
            return archive.open(names[0])
    file.seek(0)
    modules = {b"\x1f\x8b": gzip, rb"BZh\d1AY": bz2, b"\xfd7zXZ": lzma}
    return next((module.open(file) for magic, module in modules.items() if re.match(magic, signature)), file)


class Stream:
    """The contents of one file, which can be read repeatedly. `name` identifies it in messages."""

    def __init__(self, path: Path, name: str, encoding: str | None = None) -> None:
        # A file name need not be valid Unicode, but the notes that quote it are saved as UTF-8.
        self.path, self.name = path, name.encode(errors="backslashreplace").decode()
        self.encoding = encoding
        self.detected_encoding: str | None = None

    @classmethod
    def from_pipe(cls, file: Any, name: str, encoding: str | None) -> Stream:
        """Copy a file object to a temporary file, which is deleted with the stream."""
        is_text = isinstance(file.read(0), str)
        if is_text and encoding:
            raise InputError("The option encoding does not apply to a file that is open in text mode.")
        # Windows cannot reopen a temporary file until it is closed.
        with tempfile.NamedTemporaryFile(prefix="ogive-", delete=False) as copy:
            stream = cls(Path(copy.name), name, "utf-8" if is_text else encoding)
            weakref.finalize(stream, stream.path.unlink, missing_ok=True)
            shutil.copyfileobj(file, codecs.getwriter("utf-8")(copy) if is_text else copy)
        return stream

    @cached_property
    def size(self) -> int:
        """The decompressed size in bytes, extrapolated from the compression ratio at the start."""
        with translate_errors(self.name, "a table"), open(self.path, "rb") as file:
            file_size, source = os.fstat(file.fileno()).st_size, _decompress(file)
            if source is file:
                return file_size
            consumed = produced = 0
            while block := source.read(1 << 14):
                # The ratio is exact only when the decompressor has used up its input buffer.
                if file.tell() > consumed >= _SAMPLE_BYTES:
                    return file_size * produced // consumed
                consumed, produced = file.tell(), produced + len(block)
            return produced

    def iter_bytes(self, size: int) -> Iterator[bytes]:
        """Yield the decompressed bytes, `size` at a time."""
        with (
            translate_errors(self.name, "a table"),
            open(self.path, "rb") as file,
            _decompress(file) as source,
        ):
            while block := source.read(size):
                yield block

    def _iter_utf8(self, size: int) -> Iterator[bytes]:
        decoder, encoding = None, self.encoding or self.detected_encoding
        blocks = self.iter_bytes(size)
        try:
            for block in blocks:
                # ASCII is no evidence, so the sample for detection starts near the first other byte.
                if encoding is None and (not block.isascii() or b"\0" in block[:2]):
                    import chardet

                    start = max(0, re.match(rb"[\0-\x7f]*(?=[\x80-\xff])|", block).end() - 1000) & ~1  # type: ignore[union-attr]
                    while len(block) < start + _SAMPLE_BYTES and (following := next(blocks, None)):
                        block += following
                    result = chardet.detect(block[start:], include_encodings=_ENCODINGS)
                    encoding = self.detected_encoding = result["encoding"] or "utf-8"
                if encoding:
                    decoder = decoder or codecs.getincrementaldecoder(encoding)()
                    block = decoder.decode(block).encode()
                yield block
            if decoder:
                decoder.decode(b"", final=True)
        except UnicodeError as error:
            raise InputError(
                f"{self.name} is not valid {encoding}; set its encoding with --encoding."
            ) from error

    def iter_blocks(self, size: int, find_end: Callable[[bytes], int] | None = None) -> Iterator[bytes]:
        """Yield blocks of whole lines. `find_end(text)` can move each boundary to the end of a record."""
        pending: list[bytes] = []
        # The lookahead identifies the last block, which is not cut.
        blocks = self._iter_utf8(size)
        following = next(blocks, None)
        following = following and following.removeprefix(codecs.BOM_UTF8)
        while following is not None:
            pending.append(following)
            following = next(blocks, None)
            if following is not None and b"\n" not in pending[-1] and b"\r" not in pending[-1]:
                if len(pending) * size > MAX_ROW_BYTES + size:
                    raise InputError(
                        f"{self.name} has a row longer than the limit of {MAX_ROW_BYTES >> 20} MB."
                    )
                continue
            text = b"".join(pending)
            if b"\r" in text:
                split_cr = b"\r" if following is not None and text.endswith(b"\r") else b""
                text = text.removesuffix(split_cr).replace(b"\r\n", b"\n").replace(b"\r", b"\n") + split_cr
            if following is None:
                yield text.removesuffix(b"\x1a").removesuffix(b"\n") + b"\n"
                return
            end = find_end(text) if find_end else text.rfind(b"\n") + 1
            pending = [text[end:]]
            if end:
                yield text[:end]
