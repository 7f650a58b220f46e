"""One CSV file as a series of tasks, each of which parses a piece of its text into a block.

A *task* is a function without arguments, which any worker can run. A *piece* is the text of some
whole rows, and a *block* holds those rows as columns.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

from input_pipeline.options import ReadOptions
from input_pipeline.reading.block import Cells, Conventions
from input_pipeline.reading.bundles import SmallFile, Task
from input_pipeline.reading.conventions import detect_conventions
from input_pipeline.reading.csv.byte_ranges import ByteRange, StampedFile, byte_ranges
from input_pipeline.reading.csv.footer import TextWithoutFooter
from input_pipeline.reading.csv.header import find_header
from input_pipeline.reading.csv.parser import CsvParser
from input_pipeline.reading.csv.quotes import with_doubled_quotes
from input_pipeline.reading.csv.records import MAX_RECORD_BYTES, cut_into_pieces, row_too_long
from input_pipeline.reading.decoding import TextStream
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.layout.rows import Row, looks_like_data
from input_pipeline.reading.layout.totals import Totals, find_totals
from utils.errors import InputError

_SAMPLE_BYTES, _SAMPLE_LINES = 1 << 18, 20  # The least that is looked at to find the header.
_JSON_OBJECT = r'\{\s*"[^"\n]*"\s*:'
_OTHER_FORMATS = {
    "JSON": rf"\[?\s*{_JSON_OBJECT}",
    "HTML or XML": r"(?i)<(!doctype|html|\?xml)\b",
    "a Git LFS pointer": r"version https://git-lfs",
}
# A file whose every other line is blank only has odd line ends.
_DOUBLE_SPACED = r"(?:[^\n]+\n\n){3,}\n*"


class NotCsv(InputError):
    """The file is text in another format. If it `is_json_lines`, another reader can take it."""

    is_json_lines = False


class CsvFile:
    """A CSV file whose header has been found. Pass `names` for a file that has none.

    `expected` has the column names that the caller needs. If its `every_row` is set, as for
    predictions, totals and empty rows inside the table count as rows.

    Attributes:
        name: The path.
        names: The column names. A file with nothing in it has none.
        delimiter: What separates the cells.
        header_lines: How many lines stand above the data.
        ranges: For each block size, the byte ranges of the blocks, where `range_finder` gave some.
    """

    def __init__(
        self, path: str, options: ReadOptions, names: Sequence[str] | None, expected: Expected
    ) -> None:
        self.name = path
        self._options = options
        self._is_headerless = bool(names)
        self._stream = TextStream(path, options.encoding)
        sample = self._read_sample()
        self._sample_size = len(sample)  # That of the whole file, if it is below _SAMPLE_BYTES.
        start = sample[: sample.rfind(b"\n") + 1].decode()
        if not names:
            self._refuse_other_formats(start)
        header = find_header(path, start, options, names, expected)
        if header.names and '\\"' in start:  # Quotes may be escaped with a backslash.
            start = with_doubled_quotes(start.encode(), header.delimiter).decode()
            header = find_header(path, start, options, names, expected)
        self.names, self.delimiter, self.header_lines = header.names, header.delimiter, header.lines
        if header.names and not names:
            self._refuse_open_quote_in_header(start)
        self.ranges: dict[int, list[ByteRange]] = {}
        self._totals: Totals | None = None  # None until a pass has reached the end.
        self._text: Iterable[bytes] = self._stream
        keeps_empty_rows, has_blank_rows = expected.every_row, False
        if len(self.names) > 1:
            self._text = self._without_footer(None if expected.every_row else self._count_totals)
        elif expected.every_row:
            keeps_empty_rows = has_blank_rows = not re.fullmatch(_DOUBLE_SPACED, start)
        skip_bad_rows = options.on_bad_rows == "skip"
        self._parser = CsvParser(
            path, header, options.decimal, skip_bad_rows, keeps_empty_rows, has_blank_rows
        )

    @property
    def encoding(self) -> str:
        return self._stream.encoding or "utf-8"

    @property
    def empty_last_rows(self) -> int:
        """The number of rows of empty cells below the table, which no block counts."""
        return self._text.empty_rows if isinstance(self._text, TextWithoutFooter) else 0

    def notices(self) -> Iterator[str]:
        """Yield what was guessed about the file or left out of it, for the user."""
        if not self._options.header_rows:
            yield from (f"{self.name}: {text}" for text in self._header_notices())
        if self._totals:
            yield from self._totals.notices
        if isinstance(self._text, TextWithoutFooter) and (note := self._text.first_note):
            yield f"{self.name}: left out the notes below the table, from {note[:60]!r} on."
        if self._stream.encoding == "cp1252" and not self._options.encoding:
            yield f"{self.name}: read as Windows-1252. If it is not, pass --encoding."

    def _header_notices(self) -> Iterator[str]:
        header = self._parser.header
        if header.titles and self._is_headerless:
            yield f"left out the title that ends on line {header.lines}."
        elif header.titles:
            first, last = header.name_lines[0], header.name_lines[-1]
            lines = f"line {first}" if first == last else f"lines {first} to {last}"
            yield f"took {lines} as the header. If that is wrong, pass --header_rows."
        if header.descriptions:
            yield (
                f"left out {len(header.descriptions)} row(s) below the header, up to line "
                f"{header.lines}, which describe the columns."
            )
        if not self._is_headerless and looks_like_data(header.cells):
            yield "its header looks like data. If it has none, pass --column_names."

    def range_finder(self, file: StampedFile, size: int) -> Callable[[], list[ByteRange]] | None:
        """Return a task that finds `ranges[size]`, unless they are known, or not worth having."""
        is_plain = self.encoding == "utf-8" and not self._parser.has_blank_rows
        if size in self.ranges or not is_plain or self._sample_size < _SAMPLE_BYTES:
            return None
        return partial(byte_ranges, file, self.delimiter, len(self.names), size, self.header_lines)

    def tasks(self, size: int) -> Iterator[Task]:
        """Yield, in order, a task for each block of about `size` bytes of text."""
        if not self.names:
            return
        if ranges := self.ranges.get(size):
            for byte_range in ranges:
                yield partial(self._parser.parse_range, byte_range, self._conventions)
            return
        is_small = self._sample_size < min(size, _SAMPLE_BYTES)
        for piece, line in self._pieces(self._text, size):
            if is_small:
                draft = partial(self._parser.draft, piece, line)
                yield SmallFile(len(piece), len(self.names), draft)
            else:
                yield partial(self._parser.parse, piece, line, self._conventions)

    @cached_property
    def _conventions(self) -> Conventions:
        """The decimal mark and the order of day and month, as the file's first rows show them.

        That sample has a fixed size, so that --block_size does not change the result.
        """
        piece, line = next(self._pieces(self._text, _SAMPLE_BYTES))
        return detect_conventions([self._lenient_columns(piece, line)])[0]

    def _lenient_columns(self, piece: bytes, line: int) -> dict[str, Cells]:
        """Parse a piece, and pass over bad rows. The piece's own task reports those."""
        return replace(self._parser, skip_bad_rows=True).draft(piece, line).sample

    def _without_footer(
        self, count_totals: Callable[[Sequence[Row]], int] | None
    ) -> TextWithoutFooter:
        width = len(self.names)
        return TextWithoutFooter(
            self._stream, self.delimiter, width, self.header_lines, count_totals
        )

    def _count_totals(self, last_rows: Sequence[Row]) -> int:
        """Return how many of the file's last rows are totals.

        If some look like totals, the file is read again to compare them with the columns' sums.
        """

        def read_above(count: int) -> Iterator[list[Cells]]:
            """Yield the columns of each block of the table without its last `count` rows."""
            text = self._without_footer(lambda _: count)
            for piece, line in self._pieces(text, self._options.block_size):
                yield list(self._lenient_columns(piece, line).values())

        self._totals = self._totals or find_totals(self.name, last_rows, read_above)
        return self._totals.rows

    def _pieces(self, chunks: Iterable[bytes], size: int) -> Iterator[tuple[bytes, int]]:
        """Yield the text below the header as runs of whole rows, with their first line numbers."""
        return cut_into_pieces(
            _without_last_blank_lines(chunks) if self._parser.has_blank_rows else chunks,
            path=self.name,
            delimiter=self.delimiter,
            size=size,
            skip_lines=self.header_lines,
            escapes=True,
        )

    def _read_sample(self) -> bytearray:
        """Read enough of the file's start to find the header."""
        lines = _SAMPLE_LINES + max(self._options.header_lines or [0])
        sample = bytearray()
        for chunk in self._stream:
            sample += chunk
            if len(sample) > MAX_RECORD_BYTES and b"\n" not in sample:
                raise row_too_long(self.name, 1)
            is_enough = len(sample) >= _SAMPLE_BYTES and sample.count(b"\n") > lines
            if is_enough or len(sample) > MAX_RECORD_BYTES:
                break
        return sample

    def _refuse_other_formats(self, start: str) -> None:
        """Raise `NotCsv` if the file's first text, `start`, shows one of `_OTHER_FORMATS`."""
        for name, pattern in _OTHER_FORMATS.items():
            if re.match(pattern, start.lstrip()):
                error = NotCsv(
                    f"{self.name} is {name}, not a table. Give CSV, Parquet or JSON lines."
                )
                error.is_json_lines = bool(re.match(rf"\s*{_JSON_OBJECT}.*\}}\s*\n", start))
                raise error

    def _refuse_open_quote_in_header(self, start: str) -> None:
        """Cut the lines above the data into pieces, which refuses a quote that is never closed."""
        lines = start.split("\n", self.header_lines)[: self.header_lines]
        pieces = cut_into_pieces(
            ["\n".join(lines).encode() + b"\n"],
            path=self.name,
            delimiter=self.delimiter,
            size=MAX_RECORD_BYTES,
            skip_lines=min(self._options.header_lines or [1]) - 1,
        )
        list(pieces)


def _without_last_blank_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    line_ends = b""  # Held back until more text follows them.
    for chunk in chunks:
        chunk = line_ends + chunk
        text = chunk.rstrip(b"\n")
        line_ends = chunk[len(text) :]
        yield text
    yield b"\n"
