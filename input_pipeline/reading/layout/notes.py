"""Notes below a table, such as its source and the day on which it was made."""

import re
from collections.abc import Sequence

from input_pipeline.reading.layout.rows import Row

MAX_NOTES = 40  # How many of a table's last lines may be notes.
# What marks a note wherever it stands.
_NOTE_LABEL = (
    r"(?i)(?:sources?|notes?|last updated?|data from \w+|quelle|stand) ?:"
    r"|©|# |data extracted on |\(\d+ rows"
)
# What may open notes below a blank row: a heading, a footnote's mark, or several words.
_OPENING = r"(?i).*:$|special value|[*†_]|\(?\d\d?\) |\D\S* \S+ \S"
_TWO_WORDS = r"\D\S* \S"  # Enough to open notes in a row that does not have the table's width.


def count_notes(rows: Sequence[Row], width: int, *, only_if_clear: bool) -> int:
    """Return how many of a table's last rows are notes, or blank rows between it and them.

    Notes start below a blank row, or with a label such as `Source:`. With `only_if_clear`, a label
    alone does not make a note of a row that has all the table's `width` cells.
    """
    start = len(rows)
    while start > max(1, len(rows) - MAX_NOTES) and _may_be_note(rows[start - 1], width):
        start -= 1
    for position in range(start, len(rows)):
        first, *rest = rows[position] or [""]
        is_below_blank = not any(rows[position - 1])
        fits_table = len(rest) + 1 == width
        if re.match(_NOTE_LABEL, first):
            opens_notes = is_below_blank or not (fits_table and only_if_clear)
        else:
            is_prose = re.match(_OPENING, first) or (not fits_table and re.match(_TWO_WORDS, first))
            opens_notes = is_below_blank and bool(is_prose) and not (fits_table and any(rest))
        if opens_notes:
            while position > start and not any(rows[position - 1]):
                position -= 1
            return len(rows) - position
    return 0


def _may_be_note(cells: Row, width: int) -> bool:
    """Tell whether a row fills only its first cell, or has words and not the shape of data.

    In the second case, each later filled cell has two letters in a row. The row also has another
    length than `width`, or fills only one later cell of a table with three columns or more.
    """
    rest = [cell for cell in cells[1:] if cell]
    are_words = all(re.search(r"[^\W\d]{2}", cell) for cell in rest)
    return not rest or (are_words and (len(cells) != width or len(rest) == 1 < width - 1))
