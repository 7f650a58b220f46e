"""Parsing a *piece* of CSV text, which is a run of whole rows, into a `Block` of text columns.

A file's *conventions* are its decimal mark and its order of day and month. Each column is
dictionary-encoded: `texts` holds its distinct cells, and `codes` each row's index among those.
"""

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
from input_pipeline.reading.csv.header import CsvHeader
from input_pipeline.reading.csv.records import parse_records
from input_pipeline.reading.decoding import count_lines
from input_pipeline.reading.layout.rows import Record, looks_like_data
from utils.errors import InputError


@dataclass(frozen=True)
class CsvParser:
    """Parses the pieces of one file. Its methods take a piece and the number of its first line.

    Arrow parses a regular piece. Python's `csv` takes the others, and finds line numbers.

    Attributes:
        path: The file, for messages.
        header: Its delimiter, its column `names`, and the rows above its data. Those are the row of
            names as it is written (`cells`), the `titles` above that, and the `descriptions` below
            it, such as units.
        decimal: The mark that `--decimal` gave, which overrides the detected one.
        skip_bad_rows: Whether a row of the wrong length is left out, rather than refused.
        keeps_empty_rows: Whether a line of nothing but delimiters is a row.
        has_blank_rows: Whether a blank line is a row. That is so only in a file of one column,
            where an empty row has no delimiter to show it.
    """

    path: str
    header: CsvHeader
    decimal: str | None
    skip_bad_rows: bool
    keeps_empty_rows: bool
    has_blank_rows: bool

    def parse(self, piece: bytes, line: int, conventions: Conventions) -> Block:
        return self.draft(piece, line).block(conventions)

    def parse_range(self, byte_range: ByteRange, conventions: Conventions) -> Block:
        """Read a piece from its range of the file's bytes, and parse it."""
        return self.parse(byte_range.text(), byte_range.line, conventions)

    def draft(self, piece: bytes, line: int) -> Draft:
        """Parse a piece into a `Draft`, which makes the block once the conventions are known.

        Repeats of the header's rows are left out, and so are empty rows unless `keeps_empty_rows`.
        """
        skipped: list[str] = []
        columns = self._parse_with_arrow(piece)
        if columns is None:
            rows = [record.cells for record in self._full_records(piece, line, skipped)]
            by_column = zip(*rows, strict=True) if rows else [()] * len(self.header.names)
            columns = [Cells.of(pa.array(cells, pa.string())) for cells in by_column]
        empty = _rows_equal(columns, [""] * len(columns)) & (not self.keeps_empty_rows)
        kept = ~empty
        for cells in self._header_rows():
            kept &= ~_rows_equal(columns, cells)
        if not kept.all():
            columns = [column.with_codes(column.codes[kept]) for column in columns]
        count = int(kept.sum())
        # Where each line is a row, line numbers follow from row numbers. Only otherwise is the
        # text kept, so that a message can find a row's line later.
        irregular_piece = None if count_lines(piece) == count else piece
        place = partial(self._place, irregular_piece, line)
        self._refuse_reordered_header(columns, place)
        block = Block(
            columns=dict(zip(self.header.names, columns, strict=True)),
            rows=count,
            conventions=Conventions(),
            place=place,
            files=[self.path],
            skipped=skipped,
            empty_rows=int(empty.sum()),
            spans=partial(self._spans, irregular_piece, line, count),
        )
        return Draft(block.columns, partial(self._with_conventions, block))

    def _with_conventions(self, block: Block, detected: Conventions) -> Block:
        return replace(block, conventions=detected.with_decimal(self.decimal))

    def _header_rows(self) -> list[list[str]]:
        """Return the rows above the data, which come again where files were joined end to end."""
        header = self.header
        if len(header.names) == 1 and len(header.names[0]) == 1:
            return []  # A lone column called y may well hold y and n.
        # A first line such as `sep=;` tells Excel the delimiter.
        excel_hint = f"sep={header.delimiter}".split(header.delimiter)
        rows = [header.cells, *header.titles, *header.descriptions, excel_hint]
        return [row for row in map(self._to_width, rows) if any(row)]

    def _to_width(self, cells: list[str]) -> list[str]:
        """Pad or cut a row to the table's width."""
        width = len(self.header.names)
        return (cells + [""] * width)[:width]

    def _refuse_reordered_header(self, columns: list[Cells], place: Callable[[int], str]) -> None:
        """Refuse a row that holds the column names in another order, as joined files may have.

        `place` turns a row's index into its file and line, for the message.
        """
        names = self._to_width(self.header.cells)
        if len(names) == 1 or looks_like_data(names) or not all(names):
            return
        name_set = pa.array(names)
        rows = np.arange(len(columns[0].codes))  # Those with a name in every column so far.
        for cells in columns:
            is_name = pc.is_in(cells.texts, name_set).to_numpy(zero_copy_only=False)
            if not is_name.any():
                return
            rows = rows[is_name[cells.codes[rows]]]
        for row in rows.tolist():
            if sorted(cells.texts[cells.codes[row]].as_py() for cells in columns) == sorted(names):
                raise InputError(
                    f"{place(row)}: the header again, in another order. "
                    "Give the joined files one by one, and each is read under its own header."
                )

    def _parse_with_arrow(self, piece: bytes) -> list[Cells] | None:
        """Return the columns, or None for no rows, uneven rows or spaces before a quoted cell."""
        delimiter, names = self.header.delimiter, self.header.names
        quoted = b'"' in piece
        padded_quote = f'(?:^|[\n{re.escape(delimiter)}]) +"'.encode()
        if quoted and delimiter != " " and b' "' in piece and re.search(padded_quote, piece):
            return None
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

    def _full_records(self, piece: bytes, line: int, skipped: list[str]) -> Iterator[Record]:
        """Yield the records of the table's width.

        One of another width is refused. With `skip_bad_rows`, its file and line are instead
        appended to `skipped`.
        """
        width, header_rows = len(self.header.names), self._header_rows()
        text, delimiter = piece.decode(), self.header.delimiter
        for record in parse_records(text, delimiter, line, keep_blank=self.has_blank_rows):
            if len(record.cells) == width:
                yield record
            elif self.keeps_empty_rows and len(record.cells) > 1 and not any(record.cells):
                yield replace(record, cells=[""] * width)
            elif any(record.cells) and self._to_width(record.cells) not in header_rows:
                place = f"{self.path}, line {record.first_line}"
                if not self.skip_bad_rows:
                    raise self._wrong_length(place, len(record.cells))
                skipped.append(place)

    def _wrong_length(self, place: str, count: int) -> InputError:
        width = len(self.header.names)
        cause = "A missing value still needs its empty cell."
        if count > width:
            cause = f"A {self.header.delimiter!r} inside a value needs quotes."
        if width == 1:
            cause += " If the file has one column, pass a --delimiter that it does not hold."
        cells = "1 cell" if count == 1 else f"{count} cells"
        names = "is 1 column name" if width == 1 else f"are {width} column names"
        return InputError(
            f"{place}: {cells}, but there {names}. "
            f"{cause} To leave such rows out, pass --on_bad_rows skip."
        )

    def _place(self, piece: bytes | None, line: int, row: int) -> str:
        """Name a block's row by its file and line. Without a `piece`, each line is one row."""
        if piece is None:
            return f"{self.path}, line {line + row}"
        record = next(islice(self._kept_records(piece, line), row, None))
        return f"{self.path}, line {record.first_line}"

    def _spans(self, piece: bytes | None, line: int, rows: int) -> np.ndarray:
        """Return each row's first and last line, as `[rows, 2]`.

        Without a `piece`, each line is one row.
        """
        if piece is None:
            return np.repeat(line + np.arange(rows)[:, None], 2, axis=1)
        return np.array([(x.first_line, x.last_line) for x in self._kept_records(piece, line)])

    def _kept_records(self, piece: bytes, line: int) -> Iterator[Record]:
        """Yield the records that `draft` keeps as rows."""
        header_rows = self._header_rows()
        for record in self._full_records(piece, line, []):
            if (self.keeps_empty_rows or any(record.cells)) and record.cells not in header_rows:
                yield record


def _rows_equal(columns: Sequence[Cells], texts: Sequence[str]) -> np.ndarray:
    """Mark the rows whose cells are exactly these texts."""
    equal = np.ones(len(columns[0].codes), bool)
    for cells, text in zip(columns, texts, strict=True):
        equal &= cells.equal(text)
        if not equal.any():
            break
    return equal
