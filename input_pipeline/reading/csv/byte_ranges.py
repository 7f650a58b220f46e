"""Dividing a plain UTF-8 CSV file into ranges of bytes, so that each Dask worker reads its own."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from input_pipeline.reading.csv.footer import TextWithoutFooter
from input_pipeline.reading.csv.records import cut_into_pieces
from input_pipeline.reading.decoding import TextStream, compression_of
from input_pipeline.reading.layout.totals import count_suspects
from utils import storage
from utils.errors import InputError

# A file with CRLF line ends gets no ranges. Finding one in so many first bytes spares a whole pass.
_PEEK_BYTES = 1 << 16


class FileOutOfReach(InputError):
    """This machine does not see the file that the reading began with, or it has changed since."""


@dataclass(frozen=True)
class StampedFile:
    """A file's path, with its stamp (size, time of change and so on) when the reading began."""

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
        """Read the bytes as a `TextStream` gives them.

        Carriage returns become line feeds, and a line feed is added at the file's end.
        """
        content = self.file.read(self.start, self.length)
        return content.replace(b"\r", b"\n").ljust(self.length, b"\n")


def byte_ranges(
    file: StampedFile, delimiter: str, width: int, size: int, skip_lines: int
) -> list[ByteRange]:
    """Divide a CSV file of `width` columns into ranges of about `size` bytes, after `skip_lines`.

    The list is empty if the file cannot be read, or if its bytes are not those that the parser
    should get: it is compressed, has CRLF line ends, may escape quotes with a backslash, or ends
    in rows that may be notes or totals.
    """
    streamed_size = 0

    def counted_chunks() -> Iterator[bytes]:
        """Yield the file's text without any footer, and add up its length in `streamed_size`."""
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
