"""The blocks of a plain UTF-8 file as places in it, so that each worker can read its own."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from input_pipeline.reading.csv.footer import Body
from input_pipeline.reading.csv.records import cut_into_pieces
from input_pipeline.reading.decoding import TextStream, compression_of
from input_pipeline.reading.layout.totals import suspected_totals
from utils import storage
from utils.errors import InputError


class FileOutOfReach(InputError):
    """This machine does not see the file that the caller began with."""


@dataclass(frozen=True)
class StampedFile:
    """A file as the caller saw it."""

    path: str
    stamp: object

    def require_unchanged(self) -> None:
        if storage.stamp(self.path) != self.stamp:
            raise self._changed()

    def read(self, start: int, length: int) -> bytes:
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
    """Whole records, the first of them on this `line`."""

    file: StampedFile
    start: int
    length: int
    line: int

    def text(self) -> bytes:
        """As a `TextStream` gives it, which ends with a line feed of its own."""
        content = self.file.read(self.start, self.length)
        return content.replace(b"\r", b"\n").ljust(self.length, b"\n")


def byte_ranges(
    file: StampedFile, delimiter: str, width: int, size: int, skip_lines: int
) -> list[ByteRange]:
    """The ranges of a CSV file's blocks.

    Empty if the file is out of reach, has a fault, or is not stored as it is parsed, as when
    notes or totals may have to be cut off.
    """
    streamed = 0

    def counted() -> Iterator[bytes]:
        nonlocal streamed
        stream = TextStream(file.path, "utf-8")
        for chunk in Body(stream, delimiter, width, skip_lines, suspected_totals):
            streamed += len(chunk)
            yield chunk

    def checked(chunk: bytes) -> bytes:
        if b'\\"' in chunk or chunk.endswith(b"\\"):
            raise FileOutOfReach("its quotes may have to be rewritten")
        return chunk

    try:
        if b"\r\n" in file.read(0, 1 << 16):
            return []
        with storage.open_binary(file.path) as opened:
            if compression_of(opened):
                return []
            stored = opened.seek(0, 2)
        cut = cut_into_pieces(
            map(checked, counted()),
            path=file.path,
            delimiter=delimiter,
            size=size,
            skip_lines=skip_lines,
        )
        found = [(len(piece), line) for piece, line in cut]
    except (OSError, InputError):
        return []
    ranges, start = [], streamed - sum(length for length, _ in found)
    for length, line in found:
        ranges.append(ByteRange(file, start, length, line))
        start += length
    return ranges if streamed == stored + 1 else []
