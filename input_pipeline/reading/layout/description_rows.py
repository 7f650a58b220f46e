"""Rows below a header that only describe the columns: a survey's questions and ids, or units."""

import re
from collections.abc import Sequence

from input_pipeline.cells.missing import GAP_MARKERS

_FEWEST_BELOW = 5
VALUE = r"[+-]?[.,]?\d[\d.,:/eET +-]*"  # A number or a time.
_UNIT = r"[\[(]?(?:[^\W\d_]|[°%$€£])[^\d]{0,24}[23]?[\])]?"
NO_VALUE = rf"(?i:inf\w*|unknown|refused|pending|tb[ad]|n\.?d\.?|no data)|{GAP_MARKERS}"


def further_headers(rows: Sequence[list[str]]) -> int:
    """How many of the rows below a header are such. In doubt, a row is data."""
    count = next((n + 1 for n, row in enumerate(rows[:2]) if row[0].startswith('{"ImportId"')), 0)
    return count or int(len(rows) > _FEWEST_BELOW and _describes(rows[0], rows[1:]))


def _describes(cells: Sequence[str], below: Sequence[list[str]]) -> bool:
    if not cells[0] and {"Response", "Open-Ended Response"} & set(cells):  # SurveyMonkey's.
        return True
    heads, others = list[str](), list[str]()
    for cell, column in zip(cells, zip(*below, strict=False), strict=False):
        filled = [each for each in column if not re.fullmatch(GAP_MARKERS, each)]
        if cell in filled or re.fullmatch(VALUE, cell):
            return False
        has_values = len(filled) >= _FEWEST_BELOW and all(re.fullmatch(VALUE, x) for x in filled)
        if cell:
            (heads if has_values else others).append(cell)
    if any(re.fullmatch(r".* .*\?", head) for head in heads):
        return True
    units = [head for head in heads if head != "-"]  # A dash stands over a column without a unit.
    are_units = all(re.fullmatch(_UNIT, x) and not re.fullmatch(NO_VALUE, x) for x in units)
    is_clear = len(heads) > 1 or any(unit[0] in "[(°%$€£" for unit in units)
    return bool(units) and are_units and is_clear and all(each[0] in "[(-" for each in others)
