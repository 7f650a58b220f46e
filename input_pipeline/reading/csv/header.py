"""Finding a CSV file's delimiter and column names among its first lines."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, takewhile

from input_pipeline.options import ReadOptions
from input_pipeline.reading.csv.records import parse_records
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.layout.header_rows import find_header_rows
from input_pipeline.reading.layout.rows import SAMPLE_ROWS, Record
from input_pipeline.reading.names import unique_names
from utils.errors import InputError

_DELIMITERS = ";\t|,"  # In a tie the comma loses, since it also stands in numbers and prose.


@dataclass(frozen=True)
class CsvHeader:
    """Everything in a CSV file above its first row of data.

    Attributes:
        delimiter: What separates the cells.
        names: The columns' unique names. A file with nothing in it has none.
        cells: The last row of names, as it is written.
        lines: How many lines stand above the data.
        titles: The rows above `cells`.
        descriptions: The rows below `cells` that only describe the columns, such as their units.
        name_lines: The numbers of the lines that hold the names.
    """

    delimiter: str
    names: list[str]
    cells: list[str]
    lines: int
    titles: Sequence[list[str]] = ()
    descriptions: Sequence[list[str]] = ()
    name_lines: range = range(0)


def find_header(
    path: str, text: str, options: ReadOptions, names: Sequence[str] | None, expected: Expected
) -> CsvHeader:
    """Find the header in `text`, which is the start of the file at `path`.

    With `names`, the file has no header, or has one on `--header_rows` that they replace.
    `expected` holds the columns that the caller wants, whose names help to find the header.
    """
    hint = re.match(r'"?sep=(.)"?\n', text)  # Excel's first line, which names the delimiter.
    flagged_lines = options.header_lines
    skipped = flagged_lines.start - 1 if flagged_lines else int(bool(hint))
    *skipped_lines, rest = text.split("\n", skipped)
    delimiter = options.delimiter or (hint[1] if hint else _likeliest_delimiter(rest))
    sample = _first_filled_records(rest, delimiter, 1 + skipped)
    if not sample and not (flagged_lines and text.strip()):
        return CsvHeader(",", [], [], 0)
    if names and flagged_lines:
        return CsvHeader(delimiter, unique_names(names), list(names), flagged_lines[-1])
    if names:
        # Without a header, only leading rows of one cell count as titles, and only above a table of
        # three or more columns. Any other title cannot be told from a short row of data.
        lone = list(takewhile(lambda record: len(record.cells) == 1, sample))
        if len(names) <= 2 or len(lone) == len(sample):
            lone = []
        lines = lone[-1].last_line if lone else skipped
        titles = [record.cells for record in lone]
        return CsvHeader(delimiter, unique_names(names), list(names), lines, titles)
    rows = [record.cells for record in sample]
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
    header = find_header_rows(sample, width, expected, flagged_lines)
    if header is None:
        raise InputError(f"{path} has nothing on line {options.header_rows}. Check --header_rows.")
    titles, below = rows[: header.last], rows[header.last + 1 :]
    if flagged_lines:
        above = (_first_filled_records(line, delimiter) for line in skipped_lines)
        titles = [record.cells for records in above for record in records] + titles
    return CsvHeader(
        delimiter,
        unique_names(_fitted_to_rows(header.names, below, width, quoted=rest.startswith('"'))),
        cells=rows[header.last],
        lines=sample[header.last + header.descriptions].last_line,
        titles=titles,
        descriptions=below[: header.descriptions],
        name_lines=range(sample[header.first].first_line, sample[header.last].last_line + 1),
    )


def _first_filled_records(text: str, delimiter: str, first_line: int = 1) -> list[Record]:
    """Parse the first rows that are not blank. The text's lines count from `first_line`."""
    filled = (record for record in parse_records(text, delimiter, first_line) if any(record.cells))
    return list(islice(filled, SAMPLE_ROWS))


def _likeliest_delimiter(text: str) -> str:
    """Return the delimiter that gives the most records an equal number of cells, above one."""
    # For each delimiter, the share of the records that have its commonest width, and that width.
    scores: dict[str, tuple[float, int]] = {}
    for delimiter in (mark for mark in _DELIMITERS + " " if mark in text):
        # Spaces separate cells only as R writes them, with quoted names.
        if delimiter == " " and (scores or not re.match(r'"[^"]*" "', text)):
            break
        sample = _first_filled_records(text, delimiter)
        widths = Counter(len(record.cells) for record in sample)
        count, width = max(((count, width) for width, count in widths.items()), default=(0, 1))
        if width > 1:
            scores[delimiter] = (count / len(sample), width)
    return max(scores, key=scores.__getitem__, default=",")


def _fitted_to_rows(
    names: list[str], rows: Sequence[list[str]], width: int, *, quoted: bool
) -> list[str]:
    """Return the names, with blank ones added or removed to fit rows of `width` cells.

    They may differ because only the header, or only the rows, end in a delimiter. Also, R writes a
    first column of row names that has no name itself. That column is recognised by unique texts
    under a `quoted` header, or else by the numbers 1, 2, 3...
    """
    if len(names) > width and not any(names[width:]):
        return names[:width]
    rows = [row for row in rows if row != names]
    if len(names) == width - 1 and all(len(row) == width for row in rows):
        if not any(row[-1] for row in rows):
            return [*names, ""]
        first_cells = [row[0] for row in rows]
        if quoted and len(set(first_cells)) == len(first_cells):
            return ["", *names]
        if width > 2 and first_cells == [str(number + 1) for number in range(len(rows))]:
            return ["", *names]
    return names
