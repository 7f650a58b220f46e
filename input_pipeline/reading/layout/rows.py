"""Rows of text cells, and tests of whether their cells look like column names or like data."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from input_pipeline.cells.missing import GAP_MARKERS, USUAL_MARKERS

Row = Sequence[str]

SAMPLE_ROWS = 200  # How many rows at one end of a table are examined for its layout.
MAX_TITLES = 30  # How many rows may stand above the header.

NUMBER_OR_TIME = r"[+-]?[.,]?\d[\d.,:/eET +-]*"
# A number or a time, which may have a currency, a percent sign or an accountant's brackets.
AMOUNT = rf"[$€£¥(]?{NUMBER_OR_TIME}[$€£%)]?"
# Words that stand in for a value, and so are neither a column's name nor its unit.
PLACEHOLDER = rf"(?i:inf\w*|unknown|refused|pending|tb[ad]|n\.?d\.?|no data)|{GAP_MARKERS}"
_YEAR = r"(19|20)\d\d"
_PERIOD = rf"{_YEAR}|\d+[-/]\d[\d/: -]*"  # A year or a date, such as 2024 or 2024-03.


@dataclass(frozen=True)
class Record:
    """One row of a CSV file or a sheet, with its position.

    Attributes:
        cells: The trimmed cells.
        first_line: The line on which the row starts, counted from 1.
        last_line: The line on which it ends. That is a later one if a cell holds a line break.
        merged: For a sheet's row with cells merged sideways, the cells with the merged text
            repeated in each column that it spans.
    """

    cells: list[str]
    first_line: int
    last_line: int
    merged: list[str] | None = None


def looks_like_data(cells: Row) -> bool:
    """Tell whether a row holds numbers, other than the years or 0, 1, 2... that name columns."""
    numbers = [cell for cell in cells if is_number(cell)]
    if len(numbers) > 1 and numbers == [str(position) for position in range(len(numbers))]:
        return False
    return not all(re.fullmatch(_YEAR, number) for number in numbers)


def could_be_names(cells: Row, below: Sequence[Row]) -> bool:
    """Tell whether none of a row's filled cells resembles the cells of its column below.

    A year or a date can be a name, as in a table with one column for each month.
    """
    for column, cell in enumerate(cells):
        if not cell:
            continue
        values = filled_cells(below, column)
        if cell in values and not re.fullmatch(_YEAR, cell):
            return False
        if re.fullmatch(_PERIOD, cell):
            if _count_matches(_PERIOD, values) >= len(values) / 2:
                return False
        elif re.fullmatch(AMOUNT, cell) or re.fullmatch(PLACEHOLDER, cell):
            return False
    return True


def amount_columns(rows: Sequence[Row]) -> list[int]:
    """Return the positions of the columns that mostly hold numbers or times."""
    columns = (filled_cells(rows, column) for column in range(len(rows[0]) if rows else 0))
    return [
        position
        for position, cells in enumerate(columns)
        if _count_matches(AMOUNT, cells) > len(cells) / 2
    ]


def filled_cells(rows: Sequence[Row], column: int) -> list[str]:
    """Return a column's cells, less the missing ones. Some rows may be too short to have one."""
    return [row[column] for row in rows if column < len(row) and not is_missing(row[column])]


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[+-]?[.,]?\d[\d.,]*", cell))


def is_missing(cell: str) -> bool:
    return bool(re.fullmatch(USUAL_MARKERS, cell))


def _count_matches(pattern: str, cells: Sequence[str]) -> int:
    return sum(bool(re.fullmatch(pattern, cell)) for cell in cells)
