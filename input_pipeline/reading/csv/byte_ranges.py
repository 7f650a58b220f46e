"""The blocks of a plain UTF-8 file as ranges of its bytes, so that Dask workers read their own."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from input_pipeline.reading.csv.footer import TextWithoutFooter
from input_pipeline.reading.csv.records import cut_into_pieces
from input_pipeline.reading.decoding import TextStream, compression_of
from input_pipeline.reading.layout.totals import count_suspects
from utils import storage
from utils.errors import InputError

_PEEK_BYTES = 1 << 16  # CRLF line ends within so many bytes spare a pass that would find no ranges.


class FileOutOfReach(InputError):
    """This machine does not see the file that the reading began with, or it has changed since."""


@dataclass(frozen=True)
class StampedFile:
    """A file's path, with the `storage.stamp` that it had when the reading began."""

    path: str
    stamp: object

    def require_unchanged(self) -> None:
        if storage.stamp(self.path) != self.stamp:
            raise self._changed()

    def read(self, start: int, length: int) -> bytes:
        """Return some of its bytes. Any failure is raised as `FileOutOfReach`."""
        with suppress(OSError, InputError):
            self.require_unchanged()
            with storage.open_binary(self.path) as file:
                file.seek(start)
                return file.read(length)
        raise self._changed()

    def _changed(self) -> FileOutOfReach:
        return FileOutOfReach(
            f"{self.path} changed while it was being read. Run again once it is whole, or on "
            "a copy."
        )


@dataclass(frozen=True)
class ByteRange:
    """Bytes of a file that hold whole CSV records. `line` is the number of their first line."""

    file: StampedFile
    start: int
    length: int
    line: int

    def text(self) -> bytes:
        """Read the bytes as a `TextStream` gives them, which adds a line feed at a file's end."""
        content = self.file.read(self.start, self.length)
        return content.replace(b"\r", b"\n").ljust(self.length, b"\n")


def byte_ranges(
    file: StampedFile, delimiter: str, width: int, size: int, skip_lines: int
) -> list[ByteRange]:
    """Divide a CSV file of `width` columns, less its first lines, into ranges of about `size`.

    There are none if the file is out of reach, has a fault, or is not stored as it is parsed, as
    when it is compressed, or notes or totals may have to be cut off.
    """
    streamed_size = 0

    def counted_chunks() -> Iterator[bytes]:
        nonlocal streamed_size
        stream = TextStream(file.path, "utf-8")
        for chunk in TextWithoutFooter(stream, delimiter, width, skip_lines, count_suspects):
            if b'\\"' in chunk or chunk.endswith(b"\\"):
                raise InputError("its quotes may have to be rewritten")
            streamed_size += len(chunk)
            yield chunk

    try:
        if b"\r\n" in file.read(0, _PEEK_BYTES):
            return []
        with storage.open_binary(file.path) as opened:
            if compression_of(opened):
                return []
            stored_size = opened.seek(0, 2)
        pieces = cut_into_pieces(
            counted_chunks(), path=file.path, delimiter=delimiter, size=size, skip_lines=skip_lines
        )
        extents = [(len(piece), line) for piece, line in pieces]
    except (OSError, InputError):
        return []
    ranges = []
    start = streamed_size - sum(length for length, _ in extents)
    for length, line in extents:
        ranges.append(ByteRange(file, start, length, line))
        start += length
    return ranges if streamed_size == stored_size + 1 else []  # The stream adds one line feed.
