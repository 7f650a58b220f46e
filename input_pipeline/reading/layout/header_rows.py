"""Which of a table's first rows hold the names of its columns, in a CSV file or a sheet.

The rows' own shape decides first: titles stand above the header, and a label such as `Sales` may
stand over several columns. Where that does not give the names that the caller needs, and other rows
do, those rows are the header.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise, zip_longest

from input_pipeline.cells.missing import USUAL_MARKERS
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.layout.description_rows import NO_VALUE, VALUE, further_headers
from input_pipeline.reading.names import folded

_MOST_TITLES = 30  # Rows above the header.
_MOST_LEVELS = 3  # Rows of the header itself.
_YEAR = r"(19|20)\d\d"
_PERIOD = rf"{_YEAR}|\d+[-/]\d[\d/: -]*"
_AMOUNT = rf"[$€£¥(]?{VALUE}[$€£%)]?"


@dataclass(frozen=True)
class Record:
    """A row's trimmed cells.

    In a sheet's row with cells that are merged sideways, `merged` repeats their text in each place.
    """

    cells: list[str]
    first_line: int
    last_line: int
    merged: list[str] | None = None


@dataclass(frozen=True)
class Heading:
    """The records from `first` to `last` hold the `names`, which may be blank or repeated.

    So many `further` records below them only describe the columns.
    """

    first: int
    last: int
    names: list[str]
    further: int = 0


def find_heading(
    records: Sequence[Record], width: int, expected: Expected, lines: range | None = None
) -> Heading | None:
    """The header among a table's first filled records.

    If its `lines` are given, it is the records on those, or None if there are none.
    """
    known = {folded(name) for name in expected.names}
    if lines:
        chosen = [number for number, record in enumerate(records) if record.first_line in lines]
        if not chosen:
            return None
        first, last = chosen[0], chosen[-1]
        return Heading(first, last, _names(records[first : last + 1], known))
    first, last = _by_shape(records, width)
    if expected.names and not expected.headerless:
        first, last = _by_names(records, first, last, expected, known)
    further = further_headers([record.cells for record in records[last + 1 :]])
    return Heading(first, last, _names(records[first : last + 1], known), further)


def looks_like_data(cells: Sequence[str]) -> bool:
    """Whether a row holds numbers, other than the years or positions that name columns."""
    numbers = [cell for cell in cells if _is_number(cell)]
    if len(numbers) > 1 and numbers == [str(position) for position in range(len(numbers))]:
        return False
    return not all(re.fullmatch(_YEAR, number) for number in numbers)


def _by_shape(records: Sequence[Record], width: int) -> tuple[int, int]:
    """The first and the last record of the header."""
    rows = [record.cells for record in records]
    steps = [below.first_line - above.last_line for above, below in pairwise(records)]
    spacing = min(steps, default=1)  # In some files every other line is blank.
    gaps = [number for number, step in enumerate(steps[:_MOST_TITLES], 1) if step > spacing]
    after_titles = (number for number in gaps if _starts_header(records, number, width))
    first = last = next(after_titles, None) or _header_index(rows, width)

    def is_stacked(upper: int) -> bool:
        if not 0 <= upper < len(steps) or steps[upper] > spacing:
            return False
        bottom = max(last, upper + 1)
        lower = _names(records[upper + 1 : bottom + 1], set())
        if bottom == upper + 1:
            lower = records[bottom].merged or lower
        return _labels_groups(records[upper], lower, rows[bottom + 1 :])

    while last - first + 1 < _MOST_LEVELS and is_stacked(last):
        last += 1
    while last - first + 1 < _MOST_LEVELS and is_stacked(first - 1):
        first -= 1
    if first < last < len(steps):
        # Below a header of several rows, pandas gives the names of its index a row of their own.
        names, below = _names(records[first : last + 1], set()), rows[last + 1]
        if not any(name and cell for name, cell in zip(names, below, strict=False)):
            last += 1
    return first, last


def _by_names(
    records: Sequence[Record], first: int, last: int, expected: Expected, known: set[str]
) -> tuple[int, int]:
    """The records that give more of the needed names than those from `first` to `last`, if any."""
    needed = {folded(name) for name in expected.features or expected.names}

    def fit(rows: tuple[int, int]) -> int:
        names = _names(records[rows[0] : rows[1] + 1], known)
        spelled = (name or f"Unnamed: {position}" for position, name in enumerate(names))
        return len(needed.intersection(map(folded, spelled)))

    if fit((first, last)) == len(needed):
        return first, last
    wordy = [not looks_like_data(record.cells) for record in records[:_MOST_TITLES]]
    choices = [
        (top, top + levels - 1)
        for levels in range(1, _MOST_LEVELS + 1)
        for top in range(len(wordy) - levels + 1)
        if all(wordy[top : top + levels])
    ]
    best = max([(first, last), *choices], key=fit)
    if best == (first, last) or 2 * fit(best) <= len(needed):
        return first, last
    # A value that happens to be spelled as a name comes again in its column.
    below = {folded(cell) for record in records[best[1] + 1 :] for cell in record.cells}
    return (first, last) if needed <= below else best


def _names(records: Sequence[Record], known: set[str]) -> list[str]:
    """The names that the rows of a header make together, such as `Sales units`.

    A column keeps the name of its last row alone where the caller knows it by that name.
    """
    *uppers, bottom = records
    if not uppers:
        return bottom.cells
    joined = bottom.merged or bottom.cells
    for upper in reversed(uppers):
        pairs = zip_longest(_spread(upper, joined), joined, fillvalue="")
        joined = [name if label == name else f"{label} {name}".strip() for label, name in pairs]
    counts = Counter(bottom.cells)
    # Without merges nothing shows where a last label ends, so only repeated names then get one.
    is_open_ended = not uppers[-1].merged and not counts[""] and len(counts) < len(bottom.cells)

    def chosen(whole: str, short: str) -> str:
        if not short or counts[short] > 1 or folded(whole) in known:
            return whole
        return short if is_open_ended or folded(short) in known else whole

    return [chosen(*pair) for pair in zip_longest(joined, bottom.cells, fillvalue="")]


def _spread(upper: Record, lower: Sequence[str]) -> list[str]:
    """The label over each name. A CSV file has a merged label in its first column only."""
    if upper.merged:
        return upper.merged
    labels = upper.cells + [""] * (len(lower) - len(upper.cells))
    for column in range(1, len(lower)):
        if not labels[column] and lower[column] and lower[column - 1]:
            labels[column] = labels[column - 1]
    return labels


def _labels_groups(upper: Record, lower: Sequence[str], below: Sequence[list[str]]) -> bool:
    """Whether the upper row labels groups of the names in the lower one, and neither is data."""
    pairs = zip_longest(_spread(upper, lower), lower, fillvalue="")
    runs = [(label, [name for _, name in run]) for label, run in groupby(pairs, lambda x: x[0])]
    groups = [names for label, names in runs if label and len(set(names) - {""}) > 1]
    if not groups or looks_like_data(upper.cells) or not _could_be_names(lower, below):
        return False
    singles = [names[0] for label, names in runs if label and len(set(names)) == 1]
    if singles and not any(singles):
        return True  # The other columns have their names in the upper row alone.
    named = [name for names in groups for name in names]
    if len(groups) > 1 and len(set(named)) < len(named):
        return True  # Only the labels tell the names apart.
    is_title = len(groups) == 1 and groups[0] is runs[0][1]
    return bool(upper.merged) and not is_title and bool(_columns_of_values(below))


def _starts_header(records: Sequence[Record], number: int, width: int) -> bool:
    """Whether the record below a blank row starts a header, of one row or two, under titles."""
    rows, end = [record.cells for record in records], number + 2
    if end < len(rows) and _labels_groups(records[number], rows[number + 1], rows[end:]):
        rows[number:end] = [_names(records[number:end], set())]
    return _follows_titles(rows, number, width)


def _follows_titles(rows: Sequence[list[str]], number: int, width: int) -> bool:
    """Whether the row below a blank one is the header, and all above it are titles."""
    above, names, below = rows[:number], rows[number], rows[number + 1 :]
    if len(names) != width or names in above or not below:
        return False
    used = [column for column in range(width) if names[column] or _filled(below, column)]
    if not all(names[column] for column in used[1:]) or not _could_be_names(names, below):
        return False
    full = [row for row in above if len(row) == width and all(row[column] for column in used)]
    if columns := _columns_of_values(below):
        return not any(all(re.fullmatch(_AMOUNT, row[x]) for x in columns) for row in full)
    # Among words alone, a name shows only by never coming again where the values do.
    values = (_filled(below, column) for column in used)
    have_repeats = (0 < len(set(cells)) <= len(cells) / 3 for cells in values)
    return not full and all(row[0] for row in above) and any(have_repeats)


def _could_be_names(cells: Sequence[str], below: Sequence[list[str]]) -> bool:
    """Whether none of a row's filled cells is like the cells of its column below."""
    for column, cell in enumerate(cells):
        if not cell:
            continue
        values = _filled(below, column)
        if cell in values and not re.fullmatch(_YEAR, cell):
            return False
        if re.fullmatch(_PERIOD, cell):
            if 2 * sum(bool(re.fullmatch(_PERIOD, value)) for value in values) >= len(values):
                return False
        elif re.fullmatch(_AMOUNT, cell) or re.fullmatch(NO_VALUE, cell):
            return False
    return True


def _columns_of_values(rows: Sequence[list[str]]) -> list[int]:
    """The columns that mostly hold numbers or times."""
    columns = (_filled(rows, column) for column in range(len(rows[0]) if rows else 0))
    return [
        position
        for position, cells in enumerate(columns)
        if 2 * sum(bool(re.fullmatch(_AMOUNT, cell)) for cell in cells) > len(cells)
    ]


def _filled(rows: Sequence[list[str]], column: int) -> list[str]:
    return [row[column] for row in rows if column < len(row) and not _is_missing(row[column])]


def _header_index(rows: Sequence[list[str]], width: int) -> int:
    """The header's place below any titles. A row of data is never chosen over a title."""
    named = next((i for i, row in enumerate(rows) if _is_all_names(row, width)), None)
    if named is not None and _heads_numbers(rows[: named + 1], rows[named + 1 :], width):
        return named
    index = next((index for index in range(len(rows)) if _is_header(rows[index:], width)), 0)
    return index - 1 if index and looks_like_data(rows[index]) else index


def _heads_numbers(above: Sequence[list[str]], below: Sequence[list[str]], width: int) -> bool:
    """Whether a column of numbers starts just here, under titles rather than under data."""
    for column in range(width):
        if not any(map(_is_number, _filled(above, column))):
            cells = _filled(below, column)
            if cells and all(map(_is_number, cells)):
                return not any(_is_short_of_one(row, width) for row in above)
    return False


def _is_short_of_one(cells: Sequence[str], width: int) -> bool:
    """Whether these could be the names of all columns but an unnamed first or last one."""
    if len(cells) == width and cells[0] and cells[-1]:
        return False
    return sum(map(bool, cells)) == width - 1 > 2 and not any(map(_is_number, cells))


def _is_header(rest: Sequence[list[str]], width: int) -> bool:
    """Whether the first row is a header. A title has few cells, or leaves most empty."""
    cells = rest[0]
    if len(cells) < width and len(rest) > 1 and _is_all_names(rest[1], width):
        return not any(_is_number(cell) for row in rest[2:] for cell in row) and (
            len(cells) > 1 and len(cells) == width - 1
        )
    if len(cells) < max(width - 1, min(width, 2)):
        return False
    return sum(map(bool, cells)) > width / 2 or (len(cells) >= width and bool(cells[-1]))


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[+-]?[.,]?\d[\d.,]*", cell))


def _is_missing(cell: str) -> bool:
    return bool(re.fullmatch(USUAL_MARKERS, cell))


def _is_all_names(cells: Sequence[str], width: int) -> bool:
    if len(cells) != width or cells[0].startswith("# "):
        return False
    return not any(map(_is_missing, cells[1:])) and not any(map(_is_number, cells))
