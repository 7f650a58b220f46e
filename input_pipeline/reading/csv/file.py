"""One CSV file as a series of tasks that each parse a block."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from input_pipeline.options import ReadOptions
from input_pipeline.reading import conventions
from input_pipeline.reading.block import Conventions
from input_pipeline.reading.bundles import SmallFile, Task
from input_pipeline.reading.csv.byte_ranges import ByteRange, StampedFile, byte_ranges
from input_pipeline.reading.csv.footer import Body, Rows
from input_pipeline.reading.csv.header import Header, find_header
from input_pipeline.reading.csv.parser import CsvParser
from input_pipeline.reading.csv.quotes import with_doubled_quotes
from input_pipeline.reading.csv.records import LONGEST_RECORD, cut_into_pieces, too_long
from input_pipeline.reading.decoding import TextStream
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.layout.header_rows import looks_like_data
from input_pipeline.reading.layout.totals import Totals, judge_totals, suspected_totals
from utils.errors import InputError

_SAMPLE_BYTES, _SAMPLE_LINES = 1 << 18, 20  # The least that is looked at to find the header.
_OBJECT = r'\{\s*"[^"\n]*"\s*:'
_OTHER_FORMATS = {
    "JSON": rf"\[?\s*{_OBJECT}",
    "HTML or XML": r"(?i)<(!doctype|html|\?xml)\b",
    "a Git LFS pointer": r"version https://git-lfs",
}


class NotCsv(InputError):
    is_json_lines = False


class CsvFile:
    """`names` is empty for a file with nothing in it. `ranges` are its blocks', by their size."""

    def __init__(
        self, path: str, options: ReadOptions, names: Sequence[str] | None, expected: Expected
    ) -> None:
        self.name = path
        self._stream = TextStream(path, options.encoding)
        self._options, self._named = options, bool(names)
        sample = self._start()
        start, self._least_size = sample[: sample.rfind(b"\n") + 1].decode(), len(sample)
        if not names:
            self._refuse_other_formats(start)
        self._header = find_header(path, start, options, names, expected)
        if self._header and '\\"' in start:
            start = with_doubled_quotes(start.encode(), self._header.delimiter).decode()
            self._header = find_header(path, start, options, names, expected)
        if self._header and not names:
            self._check_header(self._header, start)
        self.names = self._header.names if self._header else []
        self.delimiter = self._header.delimiter if self._header else ","
        self.header_lines = self._header.lines if self._header else 0
        self._shown: Conventions | None = None
        self._totals: Totals | None = None
        self._chunks: Iterable[bytes] = self._stream
        if len(self.names) > 1:
            self._chunks = self._body(None if expected.every_row else self._count_totals)
        # A file whose every other line is blank only has odd line ends.
        is_lone = expected.every_row and len(self.names) == 1
        self._has_blank_rows = is_lone and not re.fullmatch(r"(?:[^\n]+\n\n){3,}\n*", start)
        self._keeps_empty_rows = self._has_blank_rows if is_lone else expected.every_row
        self.ranges: dict[int, list[ByteRange]] = {}

    @property
    def encoding(self) -> str:
        return self._stream.encoding or "utf-8"

    @property
    def empty_last_rows(self) -> int:
        """The rows of empty cells below the table, which no block counts."""
        return self._chunks.empty_rows if isinstance(self._chunks, Body) else 0

    def notices(self) -> list[str]:
        notices = []
        if self._header and not self._options.header_rows:
            notices += [f"{self.name}: {text}" for text in self._header_notices(self._header)]
        if self._totals:
            notices += self._totals.notices
        if notes := getattr(self._chunks, "notes", ""):
            notices.append(
                f"{self.name}: left out the notes below the table, from {notes[:60]!r} on."
            )
        if self._stream.encoding == "cp1252" and not self._options.encoding:
            notices.append(f"{self.name}: read as Windows-1252. If it is not, pass --encoding.")
        return notices

    def _header_notices(self, header: Header) -> Iterator[str]:
        if header.titles and self._named:
            yield f"left out the title that ends on line {header.lines}."
        elif header.titles:
            first, last = header.name_lines[0], header.name_lines[-1]
            lines = f"line {first}" if first == last else f"lines {first} to {last}"
            yield f"took {lines} as the header. If that is wrong, pass --header_rows."
        if header.further:
            yield (
                f"left out {len(header.further)} row(s) below the header, up to line "
                f"{header.lines}, which describe the columns."
            )
        if not self._named and looks_like_data(header.cells):
            yield "its header looks like data. If it has none, pass --column_names."

    def cutter(self, file: StampedFile, size: int) -> Callable[[], list[ByteRange]] | None:
        """The task that finds its `ranges`, unless they are known, or not worth it."""
        if size in self.ranges or self.encoding != "utf-8" or self._least_size < _SAMPLE_BYTES:
            return None
        if self._has_blank_rows:
            return None
        return partial(byte_ranges, file, self.delimiter, len(self.names), size, self.header_lines)

    def tasks(self, size: int) -> Iterator[Task]:
        if (header := self._header) is None:
            return
        parser = self._parser(header, skip_bad_rows=self._options.on_bad_rows == "skip")
        if ranges := self.ranges.get(size):
            self._shown = self._shown or self._detected(parser)
            yield from (partial(parser.parse_range, each, self._shown) for each in ranges)
            return
        is_small = self._least_size < min(size, _SAMPLE_BYTES)
        for piece, line in self._pieces(self._chunks, size):
            if is_small:
                yield SmallFile(len(piece), len(self.names), partial(parser.draft, piece, line))
            else:
                self._shown = self._shown or self._detected(parser)
                yield partial(parser.parse, piece, line, self._shown)

    def _detected(self, parser: CsvParser) -> Conventions:
        """The sample has one size, so that --block_size cannot change how a file is read."""
        piece, line = next(self._pieces(self._chunks, _SAMPLE_BYTES))
        return conventions.detect(replace(parser, skip_bad_rows=True).draft(piece, line).sample)

    def _parser(self, header: Header, *, skip_bad_rows: bool) -> CsvParser:
        return CsvParser(
            self.name,
            header,
            self._options.decimal,
            skip_bad_rows,
            self._keeps_empty_rows,
            self._has_blank_rows,
        )

    def _body(self, count_totals: Callable[[Rows], int] | None) -> Body:
        return Body(self._stream, self.delimiter, len(self.names), self.header_lines, count_totals)

    def _count_totals(self, last_rows: Rows) -> int:
        """How many of the file's last rows are totals. In doubt, this takes one more pass."""
        if self._totals is None and (suspects := suspected_totals(last_rows)):
            assert self._header
            parser = self._parser(self._header, skip_bad_rows=True)
            above = self._pieces(self._body(lambda _: suspects), self._options.block_size)
            blocks = (list(parser.draft(piece, line).sample.values()) for piece, line in above)
            self._totals = judge_totals(self.name, last_rows[-suspects:], blocks)
        self._totals = self._totals or Totals()
        return self._totals.rows

    def _pieces(self, chunks: Iterable[bytes], size: int) -> Iterator[tuple[bytes, int]]:
        return cut_into_pieces(
            _without_last_blanks(chunks) if self._has_blank_rows else chunks,
            path=self.name,
            delimiter=self.delimiter,
            size=size,
            skip_lines=self.header_lines,
            escapes=True,
        )

    def _start(self) -> bytearray:
        start, lines = bytearray(), _SAMPLE_LINES + max(self._options.header_lines or [0])
        for chunk in self._stream:
            start += chunk
            if len(start) > LONGEST_RECORD and b"\n" not in start:
                raise too_long(self.name, 1)
            enough = len(start) >= _SAMPLE_BYTES and start.count(b"\n") > lines
            if enough or len(start) > LONGEST_RECORD:
                break
        return start

    def _refuse_other_formats(self, start: str) -> None:
        for name, pattern in _OTHER_FORMATS.items():
            if re.match(pattern, start.lstrip()):
                error = NotCsv(
                    f"{self.name} is {name}, not a table. Give CSV, Parquet or JSON lines."
                )
                error.is_json_lines = bool(re.match(rf"\s*{_OBJECT}.*\}}\s*\n", start))
                raise error

    def _check_header(self, header: Header, start: str) -> None:
        """Refuse an unclosed quote above the rows. Those are checked as they are cut."""
        top = "\n".join(start.split("\n", header.lines)[: header.lines]) + "\n"
        list(
            cut_into_pieces(
                [top.encode()],
                path=self.name,
                delimiter=header.delimiter,
                size=LONGEST_RECORD,
                skip_lines=min(self._options.header_lines or [1]) - 1,
            )
        )


def _without_last_blanks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    blanks = b""
    for chunk in chunks:
        text = (whole := blanks + chunk).rstrip(b"\n")
        blanks = whole[len(text) :]
        yield text
    yield b"\n"
