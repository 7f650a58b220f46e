"""A piece of CSV text as a block."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from input_pipeline.reading.block import Block, Cells, Conventions
from input_pipeline.reading.bundles import Draft
from input_pipeline.reading.csv.byte_ranges import ByteRange
from input_pipeline.reading.csv.header import Header
from input_pipeline.reading.csv.records import parse_records
from input_pipeline.reading.decoding import count_lines
from input_pipeline.reading.layout.header_rows import Record, looks_like_data
from utils.errors import InputError


@dataclass(frozen=True)
class CsvParser:
    """Arrow parses a regular block. Python's `csv` takes the others, and finds line numbers.

    If it `keeps_empty_rows`, a line of nothing but delimiters is a row. A blank line is one only in
    a file that `has_blank_rows`, since only a lone column has no delimiter to write.
    """

    path: str
    header: Header
    decimal: str | None
    skip_bad_rows: bool
    keeps_empty_rows: bool
    has_blank_rows: bool

    def parse(self, piece: bytes, line: int, shown: Conventions) -> Block:
        return self.draft(piece, line).block(shown)

    def parse_range(self, place: ByteRange, shown: Conventions) -> Block:
        return self.parse(place.text(), place.line, shown)

    def draft(self, piece: bytes, line: int) -> Draft:
        skipped: list[str] = []
        columns = self._by_arrow(piece)
        if columns is None:
            rows = [record.cells for record in self._rows(piece, line, skipped)]
            by_column = zip(*rows, strict=True) if rows else [()] * len(self.header.names)
            columns = [Cells.of(pa.array(cells, pa.string())) for cells in by_column]
        empty = _rows_equal(columns, [""] * len(columns)) & (not self.keeps_empty_rows)
        kept = ~empty
        for cells in self._repeats():
            kept &= ~_rows_equal(columns, cells)
        if not kept.all():
            columns = [column.with_codes(column.codes[kept]) for column in columns]
        count = int(kept.sum())
        irregular = None if count_lines(piece) == count else piece
        place = partial(self._place, irregular, line)
        self._refuse_reordered_header(columns, place)
        block = Block(
            columns=dict(zip(self.header.names, columns, strict=True)),
            rows=count,
            conventions=Conventions(),
            place=place,
            files=[self.path],
            skipped=skipped,
            empty_rows=int(empty.sum()),
            spans=partial(self._spans, irregular, line, count),
        )
        return Draft(block.columns, partial(self._settled, block))

    def _settled(self, block: Block, shown: Conventions) -> Block:
        return replace(block, conventions=replace(shown, decimal=self.decimal or shown.decimal))

    def _repeats(self) -> list[list[str]]:
        """The rows that come again where files were joined end to end."""
        header = self.header
        hint = f"sep={header.delimiter}".split(header.delimiter)
        tops = [header.cells, *header.titles, *header.further, hint]
        if len(header.names) == 1 and len(header.names[0]) == 1:
            return []  # A lone column called y may well hold y and n.
        return [row for row in map(self._widened, tops) if any(row)]

    def _widened(self, cells: list[str]) -> list[str]:
        width = len(self.header.names)
        return (cells + [""] * width)[:width]

    def _refuse_reordered_header(self, columns: list[Cells], place: Callable[[int], str]) -> None:
        names = self._widened(self.header.cells)
        if len(names) == 1 or looks_like_data(names) or not all(names):
            return
        rows, known = np.arange(len(columns[0].codes)), pa.array(names)
        for cells in columns:
            is_name = pc.is_in(cells.texts, known).to_numpy(zero_copy_only=False)
            if not is_name.any():
                return
            rows = rows[is_name[cells.codes[rows]]]
        for row in rows.tolist():
            if sorted(cells.texts[cells.codes[row]].as_py() for cells in columns) == sorted(names):
                raise InputError(
                    f"{place(row)}: the header again, in another order. "
                    "Give the joined files one by one, and each is read under its own header."
                )

    def _by_arrow(self, piece: bytes) -> list[Cells] | None:
        delimiter, quoted = self.header.delimiter, b'"' in piece
        padded_quote = f'(?:^|[\n{re.escape(delimiter)}]) +"'.encode()
        if quoted and delimiter != " " and b' "' in piece and re.search(padded_quote, piece):
            return None
        names = self.header.names
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(piece),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(piece) + 1
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter,
                    newlines_in_values=quoted,
                    ignore_empty_lines=not self.has_blank_rows,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.dictionary(pa.int32(), pa.string())),
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        return [Cells.of(column) for column in table.columns] if len(table) else None

    def _rows(self, piece: bytes, line: int, skipped: list[str]) -> Iterator[Record]:
        width, repeats = len(self.header.names), self._repeats()
        for record in parse_records(
            piece.decode(), self.header.delimiter, line, blank=self.has_blank_rows
        ):
            if len(record.cells) == width:
                yield record
            elif self.keeps_empty_rows and len(record.cells) > 1 and not any(record.cells):
                yield replace(record, cells=[""] * width)
            elif any(record.cells) and self._widened(record.cells) not in repeats:
                place = f"{self.path}, line {record.first_line}"
                if not self.skip_bad_rows:
                    raise self._wrong_length(place, len(record.cells))
                skipped.append(place)

    def _wrong_length(self, place: str, count: int) -> InputError:
        width = len(self.header.names)
        cause = (
            f"A {self.header.delimiter!r} inside a value needs quotes."
            if count > width
            else "A missing value still needs its empty cell."
        )
        if width == 1:
            cause += " If the file has one column, pass a --delimiter that it does not hold."
        names = "is 1 column name" if width == 1 else f"are {width} column names"
        return InputError(
            f"{place}: {count} cell{'s' * (count != 1)}, but there {names}. "
            f"{cause} To leave such rows out, pass --on_bad_rows skip."
        )

    def _place(self, piece: bytes | None, line: int, row: int) -> str:
        if piece is None:
            return f"{self.path}, line {line + row}"
        return f"{self.path}, line {next(islice(self._kept(piece, line), row, None)).first_line}"

    def _spans(self, piece: bytes | None, line: int, rows: int) -> np.ndarray:
        if piece is None:
            return np.repeat(line + np.arange(rows)[:, None], 2, axis=1)
        return np.array([(each.first_line, each.last_line) for each in self._kept(piece, line)])

    def _kept(self, piece: bytes, line: int) -> Iterator[Record]:
        repeats, rows = self._repeats(), self._rows(piece, line, [])
        filled = (record for record in rows if self.keeps_empty_rows or any(record.cells))
        return (record for record in filled if record.cells not in repeats)


def _rows_equal(columns: Sequence[Cells], texts: Sequence[str]) -> np.ndarray:
    equal = np.ones(len(columns[0].codes), bool)
    for cells, text in zip(columns, texts, strict=True):
        equal &= cells.equal(text)
        if not equal.any():
            break
    return equal
