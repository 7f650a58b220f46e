"""Rows below a header that only describe the columns: a survey's questions and ids, or units."""

import re
from collections.abc import Sequence

from input_pipeline.cells.missing import GAP_MARKERS
from input_pipeline.reading.layout.rows import NUMBER_OR_TIME, PLACEHOLDER, Row

_MIN_VALUES = 5  # With fewer values below it, a word in a column of numbers does not stand out.
_UNIT = r"[\[(]?(?:[^\W\d_]|[°%$€£])[^\d]{0,24}[23]?[\])]?"  # Such as kg, (%) or [m/s2].


def count_description_rows(rows: Sequence[Row]) -> int:
    """Return how many of the rows below a header are descriptions. In doubt, a row is data."""
    for count, row in enumerate(rows[:2], 1):
        if row[0].startswith('{"ImportId"'):  # Qualtrics' ids, which may follow its questions.
            return count
    return int(len(rows) > _MIN_VALUES and _is_description(rows[0], rows[1:]))


def _is_description(cells: Row, below: Sequence[Row]) -> bool:
    """Tell whether a row has questions or units over the columns of numbers or times `below`.

    A lone unit counts only if it starts with a bracket or a symbol. Beside units, a filled cell
    over a column of words must start with a bracket or a dash.
    """
    if not cells[0] and {"Response", "Open-Ended Response"} & set(cells):  # SurveyMonkey's.
        return True
    over_numbers, over_words = list[str](), list[str]()
    for cell, column in zip(cells, zip(*below, strict=False), strict=False):
        values = [value for value in column if not re.fullmatch(GAP_MARKERS, value)]
        if cell in values or re.fullmatch(NUMBER_OR_TIME, cell):
            return False
        if not cell:
            continue
        if len(values) >= _MIN_VALUES and all(re.fullmatch(NUMBER_OR_TIME, x) for x in values):
            over_numbers.append(cell)
        else:
            over_words.append(cell)
    if any(re.fullmatch(r".* .*\?", cell) for cell in over_numbers):  # A question.
        return True
    units = [cell for cell in over_numbers if cell != "-"]  # A dash means that there is no unit.
    if not units or not all(map(_is_unit, units)):
        return False
    is_clear = len(over_numbers) > 1 or units[0][0] in "[(°%$€£"
    return is_clear and all(cell[0] in "[(-" for cell in over_words)


def _is_unit(cell: str) -> bool:
    return bool(re.fullmatch(_UNIT, cell)) and not re.fullmatch(PLACEHOLDER, cell)
