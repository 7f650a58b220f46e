"""Reading the table in one sheet of a workbook.

Rows and columns are counted from 0 here, and from 1 in messages. `_grid[row][column]` is a cell's
value, and `_markup` has the sheet's number formats, merged ranges and formulas without a stored
result. `filled` lists the rows that hold anything. `expected.every_row` is true where each row
needs a prediction, so that none may be left out as a total.
"""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa

from input_pipeline.options import ReadOptions
from input_pipeline.reading.block import Cells
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.formats.base import Columns, TypedSource
from input_pipeline.reading.formats.python_values import columns_of_values, with_clear_point
from input_pipeline.reading.formats.serial_dates import with_serials_read
from input_pipeline.reading.formats.sheet_grid import is_filled, read_sheet
from input_pipeline.reading.formats.sheet_markup import cell_name
from input_pipeline.reading.layout.header_rows import find_header_rows
from input_pipeline.reading.layout.notes import count_notes
from input_pipeline.reading.layout.rows import SAMPLE_ROWS, Record
from input_pipeline.reading.layout.totals import Totals, find_totals
from input_pipeline.reading.names import folded, unique_names
from utils.errors import InputError

# A formula over a part of one column, as in SUM(B2:B40), or over a column of an Excel table,
# as in SUBTOTAL(109,[Sales]). The optional number is SUBTOTAL's code for its function.
_COLUMN_TOTAL = (
    r"(?i)=?(?:SUM|AVERAGE|SUBTOTAL)\((?:\d+, ?)?(?:(\$?[A-Z]+)\$?\d+:\1\$?\d+|\w*\[[^\]]+\])\)"
)


class Workbook(TypedSource):
    """One sheet's table, held in memory. Pass `names` for a sheet that has no header.

    Titles above the table, totals and notes below it, and empty columns are left out.
    """

    def __init__(
        self,
        path: str,
        options: ReadOptions,
        expected: Expected,
        names: Sequence[str] | None = None,
    ) -> None:
        super().__init__(path, options, expected)
        # Totals are cut off here and not by the base class, since a cell such as "Total" would
        # spoil its column's type. An empty `Totals` tells the base class not to look for any.
        self._totals = Totals()
        self._notices: list[str] = []
        self._grid, self._markup = read_sheet(path, options.sheet)
        by_column = zip(*self._grid, strict=True)
        self._used_columns = [column for column, cells in enumerate(by_column) if is_filled(cells)]
        width = len(self._used_columns)
        filled = self._filled_rows_above_notes()
        if names and filled and len(names) != width:
            raise InputError(f"{path} has {width} column(s), but --column_names has {len(names)}.")
        start = filled[0] if filled else 0
        if filled and (options.header_lines or not names):
            written, start = self._find_header(filled)
            names = names or self._drop_columns_of_titles(written, start)
        self._find_columns(names or [], nested=False)
        self._data_rows = self._find_data_rows([row for row in filled if row >= start], start)
        self._refuse_uncalculated()
        self._fill_merges_down(start)
        self._columns: Columns = []
        for name, column in zip(self.names, self._used_columns, strict=False):
            self._columns += columns_of_values(name, self._shown_values(name, column))
        del self._grid, self._markup

    def notices(self) -> Iterator[str]:
        return iter(self._notices)

    def _batches(self, batch_rows: int) -> Iterator[Columns]:
        for start in range(0, len(self._data_rows), batch_rows):
            yield [(name, values[start : start + batch_rows]) for name, values in self._columns]

    def _row_numbers(self, start: int, count: int) -> list[int]:
        return [row + 1 for row in self._data_rows[start : start + count]]

    def _texts(self, row: int) -> list[str]:
        """Return a row's cells in the used columns, as text."""
        return [_text(self._grid[row][column]) for column in self._used_columns]

    def _filled_rows_above_notes(self) -> list[int]:
        """Return the rows that hold anything, less any notes below the table.

        Where every row needs a prediction, a label such as `Source:` is not enough to make a note
        of a row that has all the table's cells (`only_if_clear`).
        """
        filled = [row for row, cells in enumerate(self._grid) if is_filled(cells)]
        width = len(self._used_columns)
        if width < 2:
            return filled
        end = filled[-1] + 1
        last_rows = [self._texts(row) for row in range(max(0, end - SAMPLE_ROWS), end)]
        if notes := count_notes(last_rows, width, only_if_clear=self._expected.every_row):
            self._notices.append(f"{self.name}: left out the notes after row {end - notes}.")
        return [row for row in filled if row < end - notes]

    def _find_header(self, filled: list[int]) -> tuple[list[str], int]:
        """Return the column names among the `filled` rows, and the row at which the data starts.

        The header may take several rows. Rows below it that only describe the columns, as a row of
        units does, are skipped too. `header.descriptions` is their number.
        """
        lines = self._options.header_lines  # The range that `--header_rows` names, counted from 1.
        sample = [row for row in filled if not lines or row + 1 >= lines.start][:SAMPLE_ROWS]
        records = [self._record(row) for row in sample]
        header = find_header_rows(records, len(self._used_columns), self._expected, lines)
        if header is None:
            raise InputError(
                f"{self.name} has nothing in row {self._options.header_rows}. Check --header_rows."
            )
        if lines:
            return header.names, lines[-1]
        start = sample[header.last + header.descriptions] + 1
        if header.last or header.descriptions:
            first, last = sample[header.first] + 1, sample[header.last] + 1
            rows = f"row {first}" if first == last else f"rows {first} to {last}"
            self._notices.append(
                f"{self.name}: took {rows} as the header, and those after row {start} as data."
            )
        return header.names, start

    def _record(self, row: int) -> Record:
        """Return a row as the search for the header takes it.

        If cells of the row are merged sideways, the record has a second list of texts, in which
        each merged value is repeated across its columns.
        """
        cells = list(self._grid[row])
        merged = None
        for (top, left), (_, right) in self._markup.merges:
            if top == row and left < min(right, len(cells)) and cells[left] is not None:
                cells[left : right + 1] = [cells[left]] * (right + 1 - left)
                merged = cells
        merged_texts = merged and [_text(merged[column]) for column in self._used_columns]
        return Record(self._texts(row), first_line=row + 1, last_line=row + 1, merged=merged_texts)

    def _drop_columns_of_titles(self, names: list[str], start: int) -> list[str]:
        """Stop using the columns that only a title fills, and return the others' unique names."""
        body = self._grid[start:]
        columns = zip(self._used_columns, names, unique_names(names), strict=True)
        kept = {
            column: unique
            for column, name, unique in columns
            if name or is_filled(cells[column] for cells in body)
        }
        self._used_columns = list(kept)
        return list(kept.values())

    def _find_data_rows(self, filled: list[int], start: int) -> list[int]:
        """Return the `filled` rows less any totals.

        Where every row needs an answer, return all rows from `start` to the last filled one.
        """
        if not filled:
            return []
        if self._expected.every_row:
            return list(range(start, filled[-1] + 1))
        if count := self._count_total_formulas(filled):
            self._notices.append(f"{self.name}: left out the totals after row {filled[-count]}.")
            return filled[:-count]

        def read_above(count: int) -> Iterator[list[Cells]]:
            """Yield the columns of the table without its last `count` rows, as one batch."""
            if rows := [self._texts(row) for row in filled[:-count]]:
                yield [Cells.of(pa.array(cells)) for cells in zip(*rows, strict=True)]

        last_rows = [self._texts(row) for row in filled[-SAMPLE_ROWS:]]
        totals = find_totals(self.name, last_rows, read_above)
        self._notices += totals.notices
        return filled[: len(filled) - totals.rows]

    def _count_total_formulas(self, rows: list[int]) -> int:
        """Return how many of the last rows have uncalculated formulas that sum up their columns.

        The result is 0 if an earlier row has such a formula too, or if half of the rows or more
        have one. The formulas are then taken for data, not for totals.
        """
        formulas = self._markup.uncalculated.items()
        totals = {row for (row, _), formula in formulas if re.fullmatch(_COLUMN_TOTAL, formula)}
        count = next((count for count, row in enumerate(reversed(rows)) if row not in totals), 0)
        return count if count == len(totals.intersection(rows)) < len(rows) / 2 else 0

    def _refuse_uncalculated(self) -> None:
        """Refuse formulas without results in the needed columns. Make the others missing."""
        needed = self._expected.needed(self.names)
        names = dict(zip(self._used_columns, self.names, strict=False))
        totals = self._count_total_formulas(self._data_rows)
        rows = set(self._data_rows[: len(self._data_rows) - totals])
        for row, column in sorted(self._markup.uncalculated):
            if row in rows and names[column] in needed:
                raise InputError(
                    f"{self.name}, cell {cell_name((row, column))}: the formula in the column "
                    f"{names[column]!r} was never calculated, so the file does not hold its value. "
                    "Open the workbook in a spreadsheet program, recalculate it, and save it."
                )
            self._grid[row][column] = None

    def _fill_merges_down(self, start: int) -> None:
        """From the row `start` on, copy the value of each merged range into all of its rows."""
        grid = self._grid
        for (top, left), (bottom, _) in self._markup.merges:
            if start <= top < len(grid) and left < len(grid[top]):
                for row in range(top + 1, min(bottom + 1, len(grid))):
                    grid[row][left] = grid[top][left]

    def _shown_values(self, name: str, column: int) -> Sequence[Any]:
        """Return a column's values as the sheet shows them, in the format of most of them.

        That gives texts such as `5%` for the cells in `markup.percents`, and `007` for those that
        `markup.digits` pads to a width. In a column of dates, a plain number counts the days since
        the workbook's `epoch`, and becomes a time.
        """
        grid, markup = self._grid, self._markup
        values = [grid[row][column] for row in self._data_rows]
        if markup.percents or markup.digits:
            numbers = [(row, column) for row in self._data_rows if _is_number(grid[row][column])]
            if len(markup.percents.intersection(numbers)) > len(numbers) / 2:
                mark = self._options.decimal or "."
                return [_percentage(x, mark) if _is_number(x) else x for x in values]
            widths = [markup.digits[place] for place in numbers if place in markup.digits]
            width = min(widths, default=0)
            if len(widths) > len(numbers) / 2 and _has_leading_zeros(values, width):
                return [f"{x:0{width}}" if type(x) is int else x for x in values]
        are_dates = folded(name) in map(folded, self._expected.dates)
        converted = with_serials_read(values, markup.epoch, are_dates=are_dates)
        if converted != values:
            self._notices.append(f"{self.name}: read the plain numbers in {name!r} as times.")
        return converted


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell).strip()


def _is_number(cell: Any) -> bool:
    return type(cell) in (int, float)


def _has_leading_zeros(values: Sequence[Any], width: int) -> bool:
    """Tell whether padding the whole numbers to this width changes any of them."""
    return any(type(value) is int and len(str(value)) < width for value in values)


def _percentage(fraction: float, mark: str) -> str:
    """Write 0.05 as `5%`, with all its digits and this decimal mark.

    `1.125%` is written as `1.1250%`, so that its mark cannot be read as a thousands separator.
    """
    text = with_clear_point(f"{Decimal(repr(fraction)).scaleb(2):f}")
    return f"{text.replace('.', mark)}%"
