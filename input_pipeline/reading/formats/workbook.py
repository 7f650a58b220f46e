"""One sheet of a workbook, read by calamine."""

import datetime
from collections.abc import Iterator, Sequence
from typing import Any

from input_pipeline.options import ReadOptions
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.further_headers import further_headers
from input_pipeline.reading.header import header_index
from input_pipeline.reading.notes import count_notes
from input_pipeline.reading.typed import Columns, TypedSource, columns_of_values
from utils import storage
from utils.errors import InputError, listing, require_extra, suggestion

_SAMPLE_ROWS = 200
Sheet = list[list[Any]]


class Workbook(TypedSource):
    """Titles above the table, notes below it, and empty rows and columns are left out."""

    def __init__(
        self,
        path: str,
        options: ReadOptions,
        expected: Expected,
        names: Sequence[str] | None = None,
    ) -> None:
        """With `names`, it has no header."""
        super().__init__(path, options, expected)
        sheet, self._notices = _sheet(path, options.sheet), []
        used = [at for at, cells in enumerate(zip(*sheet, strict=True)) if _is_filled(cells)]
        rows = [[_value(row[at]) for at in used] for row in sheet]
        last = [_texts(row) for row in rows[-_SAMPLE_ROWS:]]
        if notes := len(used) > 1 and count_notes(last, len(used), wary=expected.every_row):
            self._notices.append(f"{path}: left out the notes after row {len(rows) - notes}.")
        numbers = [n for n, row in enumerate(rows[: len(rows) - notes], 1) if _is_filled(row)]
        sample, start = [_texts(rows[n - 1]) for n in numbers[:_SAMPLE_ROWS]], 0
        if names and sample and len(names) != len(used):
            raise InputError(
                f"{path} has {len(used)} column(s), but --column_names has {len(names)}."
            )
        if sample and not names:
            index = header_index(sample, len(used))
            names, start = sample[index], index + 1 + further_headers(sample[index + 1 :])
        if start > 1:
            self._notices.append(
                f"{path}: took row {numbers[index]} as the header, and those after row "
                f"{numbers[start - 1]} as data."
            )
        self._numbers, names = numbers[start:], names or []
        if expected.every_row and len(used) == 1 and self._numbers:
            self._numbers = [
                *range(numbers[start - 1] + 1 if start else numbers[0], numbers[-1] + 1)
            ]
        by_column = zip(*(rows[number - 1] for number in self._numbers), strict=True)
        pairs = zip(names, by_column, strict=False)
        self._columns = [x for name, cells in pairs for x in columns_of_values(name, cells)]
        self._settle(names, nested=False)

    def notices(self) -> list[str]:
        return self._notices

    def _batches(self, count: int) -> Iterator[Columns]:
        for start in range(0, len(self._numbers), count):
            yield [(name, own[start : start + count]) for name, own in self._columns]

    def _row_numbers(self, first: int, count: int) -> list[int]:
        return self._numbers[first : first + count]


def _sheet(path: str, wanted: str | None) -> Sheet:
    require_extra(f"{path} is a workbook", "python_calamine", "excel")
    import python_calamine

    with storage.open_binary(path) as file:
        try:
            book = python_calamine.CalamineWorkbook.from_filelike(file)
            names = book.sheet_names
            if wanted not in (None, *names):
                raise InputError(
                    f"{path} has no sheet {wanted!r}. {suggestion(str(wanted), names)}"
                )
            visible = python_calamine.SheetVisibleEnum.Visible
            shown = [each.name for each in book.sheets_metadata if each.visible == visible]
            sheets = {
                name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
                for name in ([wanted] if wanted else shown)
            }
        except python_calamine.CalamineError as error:
            raise InputError(f"{path} is damaged, cut short or locked: {error}") from error
    filled = [name for name in sheets if any(map(_is_filled, sheets[name]))]
    tables = [name for name in filled if _is_table(sheets[name])] or filled
    if len(tables) > 1:
        raise InputError(f"{path} has tables in the sheets {listing(tables)}. Pass --sheet.")
    return sheets[tables[0]] if tables else []


def _is_table(sheet: Sheet) -> bool:
    return sum(sum(cell != "" for cell in row) > 1 for row in sheet[:_SAMPLE_ROWS]) > 1


def _is_filled(cells: Any) -> bool:
    return any(cell not in ("", None) for cell in cells)


def _value(cell: Any) -> Any:
    """A workbook holds all numbers as floats, and shows midnight as a date."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    if type(cell) is datetime.date:
        return datetime.datetime.combine(cell, datetime.time())
    return None if cell == "" else cell


def _texts(row: list[Any]) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in row]
