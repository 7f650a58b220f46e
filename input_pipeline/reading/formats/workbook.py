"""The table in one sheet of a workbook."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa

from input_pipeline.options import ReadOptions
from input_pipeline.reading.block import Cells
from input_pipeline.reading.csv.header import unique_names
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.formats import serial_dates as serials
from input_pipeline.reading.formats.base import Columns, TypedSource, columns_of_values
from input_pipeline.reading.formats.sheet_grid import is_filled, read_sheet
from input_pipeline.reading.formats.sheet_markup import cell_name
from input_pipeline.reading.layout.header_rows import Record, find_heading
from input_pipeline.reading.layout.notes import count_notes
from input_pipeline.reading.layout.totals import Totals, judge_totals, suspected_totals
from input_pipeline.reading.names import folded
from utils.errors import InputError

_SAMPLE_ROWS = 200
# A formula over a part of one column, as in SUM(B2:B40), or over a column of an Excel table.
_COLUMN_TOTAL = (
    r"(?i)=?(?:SUM|AVERAGE|SUBTOTAL)\((?:\d+, ?)?(?:(\$?[A-Z]+)\$?\d+:\1\$?\d+|\w*\[[^\]]+\])\)"
)


class Workbook(TypedSource):
    """Titles above the table, totals and notes below it, and empty columns are left out.

    Rows and columns are counted from 0 here, and from 1 in messages.
    """

    def __init__(
        self,
        path: str,
        options: ReadOptions,
        expected: Expected,
        names: Sequence[str] | None = None,
    ) -> None:
        """With `names`, it has no header."""
        super().__init__(path, options, expected)
        self._totals = Totals()  # Theirs are cut first, since a label would spoil a column's type.
        self._sheet, self._notices = read_sheet(path, options.sheet), list[str]()
        by_column = zip(*self._sheet.rows, strict=True)
        self._used = [column for column, cells in enumerate(by_column) if is_filled(cells)]
        filled = self._filled_rows_above_notes()
        if names and filled and len(names) != len(self._used):
            raise InputError(
                f"{path} has {len(self._used)} column(s), but --column_names has {len(names)}."
            )
        start = filled[0] if filled else 0
        if filled and (options.header_lines or not names):
            written, start = self._header(filled)
            names = names or self._without_columns_of_titles(written, start)
        self._settle(names or [], nested=False)
        self._data_rows = self._rows_of_data([row for row in filled if row >= start], start)
        self._refuse_uncalculated()
        self._fill_merges_down(start)
        self._columns = [
            pair
            for name, column in zip(self.names, self._used, strict=False)
            for pair in columns_of_values(name, self._values(name, column))
        ]
        del self._sheet

    def notices(self) -> list[str]:
        return self._notices

    def _batches(self, count: int) -> Iterator[Columns]:
        for start in range(0, len(self._data_rows), count):
            yield [(name, values[start : start + count]) for name, values in self._columns]

    def _row_numbers(self, first: int, count: int) -> list[int]:
        return [row + 1 for row in self._data_rows[first : first + count]]

    def _texts(self, row: int) -> list[str]:
        return [_text(self._sheet.rows[row][column]) for column in self._used]

    def _filled_rows_above_notes(self) -> list[int]:
        filled = [row for row, cells in enumerate(self._sheet.rows) if is_filled(cells)]
        if len(self._used) < 2:
            return filled
        end = filled[-1] + 1
        last = [self._texts(row) for row in range(max(0, end - _SAMPLE_ROWS), end)]
        if notes := count_notes(last, len(self._used), wary=self._expected.every_row):
            self._notices.append(f"{self.name}: left out the notes after row {end - notes}.")
        return [row for row in filled if row < end - notes]

    def _header(self, filled: list[int]) -> tuple[list[str], int]:
        """The names of the columns, and the row after them."""
        lines = self._options.header_lines
        sample = [row for row in filled if not lines or row + 1 >= lines.start][:_SAMPLE_ROWS]
        records = [Record(self._texts(x), x + 1, x + 1, self._merged_sideways(x)) for x in sample]
        heading = find_heading(records, len(self._used), self._expected, lines)
        if heading is None:
            raise InputError(
                f"{self.name} has nothing in row {self._options.header_rows}. Check --header_rows."
            )
        first, last = sample[heading.first] + 1, sample[heading.last] + 1
        if lines:
            return heading.names, lines[-1]
        start = sample[heading.last + heading.further] + 1
        if heading.last or heading.further:
            rows = f"row {first}" if first == last else f"rows {first} to {last}"
            self._notices.append(
                f"{self.name}: took {rows} as the header, and those after row {start} as data."
            )
        return heading.names, start

    def _without_columns_of_titles(self, names: list[str], start: int) -> list[str]:
        """The names, less those of columns that only a title fills. These are no longer used."""
        body = self._sheet.rows[start:]
        kept = {
            column: unique
            for column, name, unique in zip(self._used, names, unique_names(names), strict=True)
            if name or is_filled(cells[column] for cells in body)
        }
        self._used = list(kept)
        return list(kept.values())

    def _merged_sideways(self, row: int) -> list[str] | None:
        cells, is_merged = list(self._sheet.rows[row]), False
        for (top, left), (_, right) in self._sheet.markup.merges:
            if top == row and left < min(right, len(cells)) and cells[left] is not None:
                cells[left : right + 1], is_merged = [cells[left]] * (right + 1 - left), True
        return [_text(cells[column]) for column in self._used] if is_merged else None

    def _rows_of_data(self, filled: list[int], start: int) -> list[int]:
        """Where every row needs an answer, that includes the totals and the empty rows between."""
        if not filled:
            return []
        if self._expected.every_row:
            return list(range(start, filled[-1] + 1))
        count = self._count_total_formulas(filled)
        if count:
            self._notices.append(f"{self.name}: left out the totals after row {filled[-count]}.")
        elif suspects := suspected_totals([self._texts(row) for row in filled[-_SAMPLE_ROWS:]]):
            rows = [self._texts(row) for row in filled]
            above = [Cells.of(pa.array(cells)) for cells in zip(*rows[:-suspects], strict=True)]
            totals = judge_totals(self.name, rows[-suspects:], [above] if above else [])
            self._notices += totals.notices
            count = totals.rows
        return filled[: len(filled) - count]

    def _count_total_formulas(self, rows: list[int]) -> int:
        """How many of the last rows have uncalculated formulas that sum up their columns."""
        formulas = self._sheet.markup.uncalculated.items()
        totals = {row for (row, _), formula in formulas if re.fullmatch(_COLUMN_TOTAL, formula)}
        count = next((count for count, row in enumerate(reversed(rows)) if row not in totals), 0)
        return count if count == len(totals.intersection(rows)) < len(rows) / 2 else 0

    def _refuse_uncalculated(self) -> None:
        """Refuse formulas without results in the columns that are needed. Others are missing."""
        needed = self._expected.needed(self.names)
        names = dict(zip(self._used, self.names, strict=False))
        totals = self._count_total_formulas(self._data_rows)
        rows = set(self._data_rows[: len(self._data_rows) - totals])
        for row, column in sorted(self._sheet.markup.uncalculated):
            if row in rows and names[column] in needed:
                raise InputError(
                    f"{self.name}, cell {cell_name((row, column))}: the formula in the column "
                    f"{names[column]!r} was never calculated, so the file does not hold its value. "
                    "Open the workbook in a spreadsheet program, recalculate it, and save it."
                )
            self._sheet.rows[row][column] = None

    def _fill_merges_down(self, start: int) -> None:
        """Give each row of a merged range the value that the file holds in its first cell only."""
        rows, markup = self._sheet.rows, self._sheet.markup
        for (top, left), (bottom, _) in markup.merges:
            if start <= top < len(rows) and left < len(rows[top]):
                for row in range(top + 1, min(bottom + 1, len(rows))):
                    rows[row][left] = rows[top][left]

    def _values(self, name: str, column: int) -> Sequence[Any]:
        """A column's values, as the sheet shows them. Its commonest format decides for all."""
        markup, rows = self._sheet.markup, self._sheet.rows
        values = [rows[row][column] for row in self._data_rows]
        if markup.percents or markup.digits:
            places = [(row, column) for row in self._data_rows if _is_number(rows[row][column])]
            if 2 * len(markup.percents.intersection(places)) > len(places):
                mark = self._options.decimal or "."
                return [_percentage(x, mark) if _is_number(x) else x for x in values]
            digits = [markup.digits[place] for place in places if place in markup.digits]
            if 2 * len(digits) > len(places) and _are_codes(values, width := min(digits)):
                return [f"{x:0{width}}" if type(x) is int else x for x in values]
        epoch = serials.EPOCH_OF_1904 if markup.counts_from_1904 else serials.EPOCH
        are_dates = folded(name) in map(folded, self._expected.dates)
        read = serials.with_serials_read(values, epoch, are_dates=are_dates)
        if read != values:
            self._notices.append(f"{self.name}: read the plain numbers in {name!r} as times.")
        return read


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell).strip()


def _is_number(cell: Any) -> bool:
    return type(cell) in (int, float)


def _are_codes(values: Sequence[Any], width: int) -> bool:
    """Whether some whole number is shown with leading zeros."""
    return any(type(value) is int and len(str(value)) < width for value in values)


def _percentage(fraction: float, mark: str) -> str:
    """0.05 as `5%`, with all its digits. 1.125 gets one more, so that it cannot be read as 1125."""
    text = f"{Decimal(repr(fraction)).scaleb(2):f}"
    if re.fullmatch(r"-?\d{1,3}\.\d{3}", text):
        text += "0"
    return f"{text.replace('.', mark)}%"
