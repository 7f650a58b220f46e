"""Notes below a table, such as its source and the day on which it was made."""

import re
from collections.abc import Sequence

_LABEL = (
    r"(?i)(?:sources?|notes?|last updated?|data from \w+|quelle|stand) ?:"
    r"|©|# |data extracted on |\(\d+ rows"
)
# What may open notes below a blank row: a heading, a footnote's mark, or several words.
_OPENING = r"(?i).*:$|special value|[*†_]|\(?\d\d?\) |\D\S* \S+ \S"
MOST_NOTES = 40  # In lines.


def count_notes(rows: Sequence[Sequence[str]], width: int, *, wary: bool = False) -> int:
    """How many of a table's last rows are notes, or blank between it and them.

    Notes start below a blank row, or with a label such as `Source:`. To a `wary` reader, a label
    alone does not outweigh a row of the table's `width`.
    """
    start = len(rows)
    while start > max(1, len(rows) - MOST_NOTES) and _may_be_note(rows[start - 1], width):
        start -= 1
    for place in range(start, len(rows)):
        (first, *rest), is_apart = rows[place] or [""], not any(rows[place - 1])
        is_row = len(rest) + 1 == width
        if re.match(_LABEL, first):
            opens = is_apart or not (is_row and wary)
        else:
            is_prose = re.match(_OPENING, first) or (not is_row and re.match(r"\D\S* \S", first))
            opens = is_apart and bool(is_prose) and not (is_row and any(rest))
        if opens:
            while place > start and not any(rows[place - 1]):
                place -= 1
            return len(rows) - place
    return 0


def _may_be_note(cells: Sequence[str], width: int) -> bool:
    """Whether a row fills no more than its first cell, and perhaps one more with words."""
    rest = [cell for cell in cells[1:] if cell]
    are_words = all(re.search(r"[^\W\d]{2}", cell) for cell in rest)
    return not rest or (are_words and (len(cells) != width or len(rest) == 1 < width - 1))
