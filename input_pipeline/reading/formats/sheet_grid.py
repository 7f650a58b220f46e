"""A workbook's sheet as a grid of Python's values, read by calamine."""

import datetime
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

from input_pipeline.cells.missing import PADDING
from input_pipeline.reading.formats.sheet_markup import Markup, markup_of
from utils import storage
from utils.errors import InputError, listing, suggestion

_SAMPLE_ROWS = 200
Grid = list[list[Any]]


@dataclass(frozen=True)
class Sheet:
    """`rows` start at the cell A1. An empty cell is None, and a formula without a result is 0."""

    rows: Grid = field(default_factory=list)
    markup: Markup = field(default_factory=Markup)


def read_sheet(path: str, wanted: str | None) -> Sheet:
    """The sheet of this name, or else the only visible one that has a table."""
    import python_calamine

    with storage.open_binary(path) as file:
        try:
            book = python_calamine.CalamineWorkbook.from_filelike(file)
            if wanted not in (None, *book.sheet_names):
                advice = suggestion(str(wanted), book.sheet_names)
                raise InputError(f"{path} has no sheet {wanted!r}. {advice}")
            visible = python_calamine.SheetVisibleEnum.Visible
            shown = [each.name for each in book.sheets_metadata if each.visible == visible]
            sheets = {x: book.get_sheet_by_name(x) for x in ([wanted] if wanted else shown)}
            grids = {name: sheet.to_python(skip_empty_area=False) for name, sheet in sheets.items()}
            if (name := _only_table(path, grids)) is None:
                return Sheet()
            markup = markup_of(file, name)
        except (python_calamine.CalamineError, ElementTree.ParseError) as error:
            raise InputError(f"{path} is damaged, cut short or locked: {error}") from error
    markup.merges += sheets[name].merged_cell_ranges or []
    rows = [[_value(cell) for cell in row] for row in grids[name]]
    return Sheet(_with_zeros(rows, markup), markup)


def is_filled(cells: Iterable[Any]) -> bool:
    return any(cell not in ("", None) for cell in cells)


def _only_table(path: str, grids: dict[str, Grid]) -> str | None:
    filled = [name for name, grid in grids.items() if any(map(is_filled, grid))]
    tables = [name for name in filled if _is_table(grids[name])] or filled
    if len(tables) > 1:
        raise InputError(f"{path} has tables in the sheets {listing(tables)}. Pass --sheet.")
    return tables[0] if tables else None


def _is_table(grid: Grid) -> bool:
    return sum(sum(cell != "" for cell in row) > 1 for row in grid[:_SAMPLE_ROWS]) > 1


def _value(cell: Any) -> Any:
    """A workbook holds all numbers as floats, and shows midnight as a date."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    if type(cell) is datetime.date:
        return datetime.datetime.combine(cell, datetime.time())
    return None if isinstance(cell, str) and not cell.strip(PADDING) else cell


def _with_zeros(rows: Grid, markup: Markup) -> Grid:
    """The grid with 0 for each uncalculated formula, which calamine may have left outside it."""
    if not markup.uncalculated:
        return rows
    height = max(len(rows), *(row + 1 for row, _ in markup.uncalculated))
    width = max(len(rows[0]), *(column + 1 for _, column in markup.uncalculated))
    rows += [[] for _ in range(height - len(rows))]
    for cells in rows:
        cells += [None] * (width - len(cells))
    for row, column in markup.uncalculated:
        rows[row][column] = 0
    return rows
