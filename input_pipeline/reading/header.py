"""Finding a CSV file's delimiter and header among its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile

from input_pipeline.cells.missing import PADDING, USUAL_MARKERS
from input_pipeline.reading.further_headers import further_headers

_DELIMITERS = ";\t|,"  # In a tie the comma loses, since it also stands in numbers and prose.
_SAMPLE_RECORDS = 200

csv.field_size_limit(2**31 - 1)  # Rows have a limit of their own, with a better message.


@dataclass(frozen=True)
class Record:
    cells: list[str]
    first_line: int
    last_line: int


@dataclass(frozen=True)
class Header:
    """`cells` is the header as written. Rows start after `lines` lines.

    `titles` are the records above it, and `further` those below that only describe the columns.
    """

    delimiter: str
    names: list[str]
    cells: list[str]
    lines: int
    titles: list[list[str]] = field(default_factory=list)
    further: list[list[str]] = field(default_factory=list)


def records(
    text: str, delimiter: str, first_line: int = 1, *, blank: bool = False
) -> Iterator[Record]:
    """Every record with its cells trimmed. A `blank` line may count as one empty cell."""
    lines = io.StringIO(text, newline="\n")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    read = 0
    for cells in reader:
        if cells or blank:
            trimmed = [cell.strip(PADDING) for cell in cells or [""]]
            yield Record(trimmed, first_line + read, first_line + reader.line_num - 1)
        read = reader.line_num


def find_header(
    text: str, delimiter: str | None, names: Sequence[str] | None = None
) -> Header | None:
    """None for a file with nothing in it. With `names`, no header is expected."""
    declared = re.match(r'"?sep=(.)"?\n', text)  # Excel's hint.
    skipped = 1 if declared else 0
    text = text[declared.end() :] if declared else text
    delimiter = delimiter or (declared[1] if declared else _likeliest_delimiter(text))
    sample = _sample(text, delimiter, 1 + skipped)
    if not sample:
        return None
    if names:
        # Only a lone cell above the rows of a wider table can be told from a short row.
        titles = list(takewhile(lambda record: len(record.cells) == 1, sample))
        titles = titles if len(names) > 2 and len(titles) < len(sample) else []
        lines = titles[-1].last_line if titles else skipped
        return Header(delimiter, unique_names(names), list(names), lines, [t.cells for t in titles])
    width = _usual_width(sample)
    rows = [record.cells for record in sample]
    index = header_index(rows, width)
    fitted = _fitted(rows[index], rows[index + 1 :], width, quoted=text.startswith('"'))
    last = index + further_headers(rows[index + 1 :])
    around = rows[:index], rows[index + 1 : last + 1]
    return Header(delimiter, unique_names(fitted), rows[index], sample[last].last_line, *around)


def looks_like_data(cells: Sequence[str]) -> bool:
    """Whether a row holds numbers, other than the years or positions that name columns."""
    numbers = [cell for cell in cells if _is_number(cell)]
    if len(numbers) > 1 and numbers == [str(position) for position in range(len(numbers))]:
        return False
    return not all(re.fullmatch(r"(19|20)\d\d", number) for number in numbers)


def unique_names(cells: Sequence[str]) -> list[str]:
    """Blank and repeated names as pandas would call them: `Unnamed: 0`, `a.1`."""
    names: dict[str, None] = {}
    written, copies = set(cells), Counter[str]()
    for index, cell in enumerate(cells):
        name = base = cell or f"Unnamed: {index}"
        while name in names or (name != base and name in written):
            copies[base] += 1
            name = f"{base}.{copies[base]}"
        names[name] = None
    return list(names)


def _sample(text: str, delimiter: str, first_line: int = 1) -> list[Record]:
    filled = (record for record in records(text, delimiter, first_line) if any(record.cells))
    return list(islice(filled, _SAMPLE_RECORDS))


def _usual_width(sample: Sequence[Record]) -> int:
    return Counter(len(record.cells) for record in sample).most_common(1)[0][0]


def _likeliest_delimiter(text: str) -> str:
    """The one that gives the most records an equal number of cells, above one."""
    fits: dict[str, tuple[float, int]] = {}
    for delimiter in filter(text.__contains__, _DELIMITERS + " "):
        # Spaces separate cells only as R writes them, with quoted names.
        if delimiter == " " and (fits or not re.match(r'"[^"]*" "', text)):
            break
        sample = _sample(text, delimiter)
        widths = Counter(len(record.cells) for record in sample)
        width, count = max(widths.items(), key=lambda pair: pair[::-1], default=(1, 0))
        if width > 1:
            fits[delimiter] = (count / len(sample), width)
    return max(fits, key=fits.__getitem__, default=",")


def header_index(rows: Sequence[list[str]], width: int) -> int:
    """The header's place below any titles. A row of data is never chosen over a title."""
    named = next((i for i, row in enumerate(rows) if _is_all_names(row, width)), None)
    if named is not None and _heads_numbers(rows[: named + 1], rows[named + 1 :], width):
        return named
    index = next((index for index in range(len(rows)) if _is_header(rows[index:], width)), 0)
    return index - 1 if index and looks_like_data(rows[index]) else index


def _heads_numbers(above: Sequence[list[str]], below: Sequence[list[str]], width: int) -> bool:
    """Whether a column of numbers starts just here, under titles rather than under data."""

    def filled(rows: Sequence[list[str]], column: int) -> list[str]:
        return [row[column] for row in rows if column < len(row) and not _is_missing(row[column])]

    for column in range(width):
        if not any(map(_is_number, filled(above, column))):
            cells = filled(below, column)
            if cells and all(map(_is_number, cells)):
                return not any(_is_short_of_one(row, width) for row in above)
    return False


def _is_short_of_one(cells: Sequence[str], width: int) -> bool:
    """Whether these could be the names of all columns but an unnamed one."""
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


def _fitted(names: list[str], rows: Sequence[list[str]], width: int, *, quoted: bool) -> list[str]:
    """The header, allowing for a trailing delimiter on one side, and for R's row names."""
    if len(names) > width and not any(names[width:]):
        return names[:width]
    rows = [row for row in rows if row != names]
    if len(names) == width - 1 and all(len(row) == width for row in rows):
        if not any(row[-1] for row in rows):
            return [*names, ""]
        firsts = [row[0] for row in rows]
        if quoted and len(set(firsts)) == len(firsts):
            return ["", *names]
        if width > 2 and firsts == [str(number + 1) for number in range(len(rows))]:
            return ["", *names]
    return names
