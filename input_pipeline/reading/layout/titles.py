"""Counting the titles of a table: the rows above its header, such as a report's name and date.

Throughout, `width` is the number of cells that most of the table's rows have.
"""

import re
from collections.abc import Sequence

from input_pipeline.reading.layout.rows import (
    AMOUNT,
    MAX_TITLES,
    Record,
    Row,
    amount_columns,
    could_be_names,
    filled_cells,
    is_missing,
    is_number,
    looks_like_data,
)
from input_pipeline.reading.layout.stacked_names import is_row_of_labels, joined_names

_MIN_ROWS_PER_CATEGORY = 3  # On average, for a column of words to count as one that repeats.


def count_titles(records: Sequence[Record], blank_below: Sequence[bool], width: int) -> int:
    """Return how many of a table's first filled records are titles.

    `blank_below` tells for each record whether a blank row follows it, which is the clearest end
    of the titles. Without one, the rows' cells decide. A row of data is never taken for the header
    in place of a title.
    """
    for position, is_below_blank in enumerate(blank_below[:MAX_TITLES], 1):
        if is_below_blank and _starts_header(records, position, width):
            return position
    rows = [record.cells for record in records]
    named = next((position for position, row in enumerate(rows) if _is_all_names(row, width)), None)
    if named is not None and _numbers_start_below(rows[: named + 1], rows[named + 1 :], width):
        return named
    # Otherwise the first full row is the header, or the row above it if the full one is data.
    first = next((row for row in range(len(rows)) if _is_too_full_for_title(rows[row:], width)), 0)
    return first - 1 if first and looks_like_data(rows[first]) else first


def _starts_header(records: Sequence[Record], position: int, width: int) -> bool:
    """Tell whether a header of one or two rows starts at `position`, with only titles above it."""
    rows = [record.cells for record in records]
    above, names, below = rows[:position], rows[position], rows[position + 1 :]
    if len(below) > 1 and is_row_of_labels(records[position], below[0], below[1:]):
        names, below = joined_names(records[position : position + 2]), below[1:]
    if len(names) != width or names in above or not below:
        return False
    used = [column for column in range(width) if names[column] or filled_cells(below, column)]
    if not all(names[column] for column in used[1:]) or not could_be_names(names, below):
        return False
    full_rows = [row for row in above if len(row) == width and all(row[column] for column in used)]
    if amounts := amount_columns(below):  # A row above with amounts in the same columns is data.
        return not any(
            all(re.fullmatch(AMOUNT, row[column]) for column in amounts) for row in full_rows
        )
    # Among words alone, a name shows only by never coming again where the values do.
    columns = (filled_cells(below, column) for column in used)
    repeats = (0 < len(set(cells)) <= len(cells) / _MIN_ROWS_PER_CATEGORY for cells in columns)
    return not full_rows and all(row[0] for row in above) and any(repeats)


def _numbers_start_below(above: Sequence[Row], below: Sequence[Row], width: int) -> bool:
    """Tell whether some column has only numbers in the rows `below`, and none in those `above`.

    The answer is no if one of the rows above could be a header with one column unnamed.
    """
    for column in range(width):
        if not any(map(is_number, filled_cells(above, column))):
            cells = filled_cells(below, column)
            if cells and all(map(is_number, cells)):
                return not any(_names_all_but_one(row, width) for row in above)
    return False


def _is_too_full_for_title(rows: Sequence[Row], width: int) -> bool:
    """Tell whether the first row is too full for a title. A title has few cells, or most empty."""
    cells = rows[0]
    if len(cells) < width and len(rows) > 1 and _is_all_names(rows[1], width):
        # The next row is the header, unless the table is all words and this lacks only one name.
        has_numbers = any(is_number(cell) for row in rows[2:] for cell in row)
        return not has_numbers and 1 < len(cells) == width - 1
    if len(cells) < max(width - 1, min(width, 2)):
        return False
    return sum(map(bool, cells)) > width / 2 or (len(cells) >= width and bool(cells[-1]))


def _names_all_but_one(cells: Row, width: int) -> bool:
    """Tell whether a row could name all columns but an unnamed first or last one."""
    if len(cells) == width and cells[0] and cells[-1]:
        return False
    return sum(map(bool, cells)) == width - 1 > 2 and not any(map(is_number, cells))


def _is_all_names(cells: Row, width: int) -> bool:
    """Tell whether a row is no comment, and has a word for each column but perhaps the first."""
    if len(cells) != width or cells[0].startswith("# "):
        return False
    return not any(map(is_missing, cells[1:])) and not any(map(is_number, cells))
