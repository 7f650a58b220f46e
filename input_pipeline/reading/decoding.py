"""A file's bytes as a stream of UTF-8 with `\\n` line ends, whatever it was saved as."""

import bz2
import codecs
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, Any

import numpy as np
import pyarrow as pa

from utils import storage
from utils.errors import InputError

_CHUNK = 1 << 18  # The bytes that are read at a time.
# The first bytes of each kind of compressed file.
_MAGIC = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh\d1AY&SY",
    "xz": rb"\xfd7zXZ",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "zip": rb"PK\x03\x04",
}
_OPENERS: dict[str, Any] = {
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "xz": lzma.open,
    "zstd": lambda file: pa.CompressedInputStream(file, "zstd"),
}
_DAMAGED = (EOFError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error, OSError)


def count_lines(text: bytes) -> int:
    """Count the line feeds, several times faster than `bytes.count` does."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


class TextStream:
    """Iterates over a file's text in chunks of UTF-8, and adds a line feed at its end.

    Without an `encoding` it detects one. After a pass, that attribute is what the file turned out
    to be in.
    """

    def __init__(self, path: str, encoding: str | None) -> None:
        self.path = path
        self.encoding = encoding
        # Encodings to try if this one fails, which is only safe while all text so far is ASCII.
        self._fallbacks: list[str] = []

    def __iter__(self) -> Iterator[bytes]:
        held = b""  # A chunk's last CR, since the next chunk may start with its LF.
        for chunk in self._decoded():
            chunk = held + chunk
            held = b"\r" if chunk.endswith(b"\r") else b""
            if b"\r" in chunk:
                chunk = chunk.removesuffix(held).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            yield chunk
        yield b"\n"

    def _decoded(self) -> Iterator[bytes]:
        """Yield the chunks as UTF-8, with their line ends as they are. Refuse a binary file."""
        decoder, line = None, 1
        for chunk in _decompressed(self.path):
            if decoder is None:
                if self.encoding is None:
                    self.encoding, *self._fallbacks = storage.likely_encodings(chunk)
                decoder = codecs.getincrementaldecoder(self.encoding)()
            pending_bytes, _ = decoder.getstate()
            if self.encoding != "utf-8" or pending_bytes or not chunk.isascii():
                chunk, decoder = self._recoded(chunk, decoder, line)
            if b"\0" in chunk:
                line += chunk[: chunk.index(b"\0")].count(b"\n")
                raise InputError(
                    f"{self.path}, line {line}: a NUL byte, so this is not text. Give a CSV, "
                    "Parquet or Feather file, or name its --encoding."
                )
            line += count_lines(chunk)
            yield chunk

    def _recoded(
        self, chunk: bytes, decoder: codecs.IncrementalDecoder, line: int
    ) -> tuple[bytes, codecs.IncrementalDecoder]:
        """Return a chunk as UTF-8, and the decoder to go on with, which may be a fallback's.

        `line` is the number of the chunk's first line, for the error message.
        """
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeError as error:
            content, start = getattr(error, "object", chunk), getattr(error, "start", 0)
            if self._fallbacks and content[:start].isascii():
                self.encoding = self._fallbacks.pop(0)
                return self._recoded(content, codecs.getincrementaldecoder(self.encoding)(), line)
            line += content[:start].count(b"\n")
            raise InputError(
                f"{self.path}, line {line}: not {self.encoding} text. Name the file's "
                "--encoding, or save it as UTF-8."
            ) from None
        if not text.isascii():
            self._fallbacks = []
        return text.replace("\ufeff", "").encode(), decoder


def _decompressed(path: str) -> Iterator[bytes]:
    """Yield a file's decompressed bytes in chunks, the last of which is empty."""
    with ExitStack() as stack:
        file = stack.enter_context(storage.open_binary(path))
        if not file.seekable():
            raise InputError(f"{path} is a pipe, but it is read twice. Save it to a file first.")
        try:
            plain = stack.enter_context(decompressing(file, path))
            while chunk := plain.read(_CHUNK):
                yield chunk
        except _DAMAGED as error:
            if getattr(error, "errno", None):  # The disk or the network failed, not the file.
                raise
            raise InputError(f"{path} is damaged or cut short: {error}") from error
    yield b""


def compression_of(file: IO[bytes]) -> str | None:
    """Name a file's compression by its first bytes, and rewind it. A plain file has None."""
    magic = file.read(10)
    file.seek(0)
    return next((name for name, start in _MAGIC.items() if re.match(start, magic)), None)


def decompressing(file: IO[bytes], path: str) -> IO[bytes]:
    """Return a stream of the file's decompressed bytes.

    A zip must hold exactly one file, not counting files and folders whose names start with `.` or
    `_`, such as `__MACOSX`.
    """
    compression = compression_of(file)
    if compression != "zip":
        return _OPENERS[compression](file) if compression else file
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not re.search(r"(^|/)[._]|/$", name)]
    if len(names) != 1:
        raise InputError(f"{path} is an archive of {len(names)} files. Unpack it.")
    return archive.open(names[0])
