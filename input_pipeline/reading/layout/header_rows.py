"""Finding the rows that hold the column names, in a CSV file or a sheet.

The shape of the rows decides first: the header starts below any titles, and may be stacked over
several rows. Where that does not give the names that the caller needs, and other rows do, those
rows are the header.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from input_pipeline.reading.expected import Expected
from input_pipeline.reading.layout.description_rows import count_description_rows
from input_pipeline.reading.layout.rows import MAX_TITLES, Record, looks_like_data
from input_pipeline.reading.layout.stacked_names import is_row_of_labels, joined_names
from input_pipeline.reading.layout.titles import count_titles
from input_pipeline.reading.names import folded

_MAX_LEVELS = 3  # How many rows a header's names may be stacked over.


@dataclass(frozen=True)
class HeaderRows:
    """Where the header lies among a table's first records.

    Attributes:
        first: The position of its first record.
        last: The position of its last record.
        names: The column names, which may be blank or repeated.
        descriptions: How many records below it only describe the columns, as a row of units does.
    """

    first: int
    last: int
    names: list[str]
    descriptions: int = 0


def find_header_rows(
    records: Sequence[Record], width: int, expected: Expected, lines: range | None
) -> HeaderRows | None:
    """Find the header among the first filled records of a table with `width` columns.

    A record is a row with its line numbers. `expected` has the column names that the caller needs.
    `lines` are the line numbers of `--header_rows`, if it was given. The header is then the records
    that start on those lines, and the result is None if there are none.
    """
    known = {folded(name) for name in expected.names}
    if lines:
        chosen = [position for position, row in enumerate(records) if row.first_line in lines]
        if not chosen:
            return None
        first, last = chosen[0], chosen[-1]
        return HeaderRows(first, last, joined_names(records[first : last + 1], known))
    first, last = _find_by_shape(records, width)
    if expected.names and not expected.headerless:
        needed = {folded(name) for name in expected.features or expected.names}
        first, last = _find_by_names(records, (first, last), needed, known)
    descriptions = count_description_rows([record.cells for record in records[last + 1 :]])
    return HeaderRows(first, last, joined_names(records[first : last + 1], known), descriptions)


def _find_by_shape(records: Sequence[Record], width: int) -> tuple[int, int]:
    """Return the positions of the header's first and last record, judging by the rows alone."""
    rows = [record.cells for record in records]
    steps = [below.first_line - above.last_line for above, below in pairwise(records)]
    usual_step = min(steps, default=1)  # In some files every other line is blank.
    blank_below = [step > usual_step for step in steps]

    def holds_labels(upper: int, bottom: int) -> bool:
        """Tell whether the record `upper` labels the names in those below it, down to `bottom`."""
        if upper < 0 or bottom >= len(records) or blank_below[upper]:
            return False
        if bottom == upper + 1:
            names = records[bottom].merged or rows[bottom]
        else:
            names = joined_names(records[upper + 1 : bottom + 1])
        return is_row_of_labels(records[upper], names, rows[bottom + 1 :])

    first = last = count_titles(records, blank_below, width)
    while last - first + 1 < _MAX_LEVELS and holds_labels(last, last + 1):
        last += 1
    while last - first + 1 < _MAX_LEVELS and holds_labels(first - 1, last):
        first -= 1
    if first < last < len(records) - 1:
        # Below a header of several rows, pandas gives the names of its index a row of their own.
        names = joined_names(records[first : last + 1])
        if not any(name and cell for name, cell in zip(names, rows[last + 1], strict=False)):
            last += 1
    return first, last


def _find_by_names(
    records: Sequence[Record], by_shape: tuple[int, int], needed: set[str], known: set[str]
) -> tuple[int, int]:
    """Return the first and last record of the header that gives most of the `needed` names.

    That is the header found `by_shape`, unless another gives more, and over half of them. `known`
    holds all the names that the caller expects. The names in both sets are `folded`, which removes
    differences of case and spacing.
    """

    def count_needed(span: tuple[int, int]) -> int:
        names = joined_names(records[span[0] : span[1] + 1], known)
        spelled = (name or f"Unnamed: {position}" for position, name in enumerate(names))
        return len(needed.intersection(map(folded, spelled)))

    if count_needed(by_shape) == len(needed):
        return by_shape
    is_words = [not looks_like_data(record.cells) for record in records[:MAX_TITLES]]
    spans = [
        (top, top + levels - 1)
        for levels in range(1, _MAX_LEVELS + 1)
        for top in range(len(is_words) - levels + 1)
        if all(is_words[top : top + levels])
    ]
    best = max([by_shape, *spans], key=count_needed)
    if best == by_shape or count_needed(best) <= len(needed) / 2:
        return by_shape
    # If all the names also occur further down, they are values that are spelled like the names.
    below = {folded(cell) for record in records[best[1] + 1 :] for cell in record.cells}
    return by_shape if needed <= below else best
