"""Choosing a workbook's sheet, and reading its cells into a grid of Python values with calamine."""

import datetime
from collections.abc import Iterable
from typing import Any
from xml.etree import ElementTree

from input_pipeline.cells.missing import PADDING
from input_pipeline.reading.formats.sheet_markup import Markup, is_ods, read_markup
from input_pipeline.reading.layout.rows import SAMPLE_ROWS
from utils import storage
from utils.errors import InputError, listing, suggestion

Grid = list[list[Any]]  # Rows of equal length, starting at the cell A1.

_EXACT_INTEGERS = 2**53  # A float holds every whole number below this.


def read_sheet(path: str, wanted: str | None) -> tuple[Grid, Markup]:
    """Read the sheet of this name, or else the only visible one that has a table.

    In the grid an empty cell is None, and a formula without a result is 0. The `Markup` has the
    sheet's number formats, merged ranges and formulas without a result.
    """
    import python_calamine

    with storage.open_binary(path) as file:
        try:
            book = python_calamine.CalamineWorkbook.from_filelike(file)
            if wanted not in (None, *book.sheet_names):
                advice = suggestion(str(wanted), book.sheet_names)
                raise InputError(f"{path} has no sheet {wanted!r}. {advice}")
            visible = python_calamine.SheetVisibleEnum.Visible
            shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
            gives_merges = not is_ods(file)  # Those of an .ods file come with its markup.
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=gives_merges)
                for name in ([wanted] if wanted else shown)
            }
            grids = {name: sheet.to_python(skip_empty_area=False) for name, sheet in sheets.items()}
            name = _choose_sheet(path, grids)
            if name is None:
                return [], Markup()
            markup = read_markup(file, name)
        except (python_calamine.CalamineError, ElementTree.ParseError) as error:
            raise InputError(f"{path} is damaged, cut short or locked: {error}") from error
    markup.merges += sheets[name].merged_cell_ranges or []
    grid = [[_value(cell) for cell in row] for row in grids[name]]
    if markup.uncalculated:
        _fill_uncalculated(grid, markup)
    return grid, markup


def is_filled(cells: Iterable[Any]) -> bool:
    """Tell whether any of the cells holds something."""
    return any(cell not in ("", None) for cell in cells)


def _choose_sheet(path: str, grids: dict[str, Grid]) -> str | None:
    """Return the name of the one sheet with a table, or if none has one, with any content.

    Several such sheets are refused. The result is None if all sheets are empty.
    """
    filled = [name for name, grid in grids.items() if any(map(is_filled, grid))]
    tables = [name for name in filled if _is_table(grids[name])] or filled
    if len(tables) > 1:
        raise InputError(f"{path} has tables in the sheets {listing(tables)}. Pass --sheet.")
    return tables[0] if tables else None


def _is_table(grid: Grid) -> bool:
    """Tell whether at least two of a sheet's first rows fill at least two cells."""
    return sum(sum(cell != "" for cell in row) > 1 for row in grid[:SAMPLE_ROWS]) > 1


def _value(cell: Any) -> Any:
    """Normalize a cell, since calamine gives all numbers as floats, and midnight as a date."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < _EXACT_INTEGERS:
        return int(cell)
    if type(cell) is datetime.date:
        return datetime.datetime.combine(cell, datetime.time())
    return None if isinstance(cell, str) and not cell.strip(PADDING) else cell


def _fill_uncalculated(grid: Grid, markup: Markup) -> None:
    """Put 0 for each uncalculated formula, growing the grid where calamine left one outside it."""
    height = max(len(grid), *(row + 1 for row, _ in markup.uncalculated))
    width = max(len(grid[0]), *(column + 1 for _, column in markup.uncalculated))
    grid += [[] for _ in range(height - len(grid))]
    for cells in grid:
        cells += [None] * (width - len(cells))
    for row, column in markup.uncalculated:
        grid[row][column] = 0
