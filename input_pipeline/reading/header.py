"""Finding a CSV file's delimiter and header among its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from input_pipeline.cells.missing import PADDING
from input_pipeline.reading.records import LONGEST_RECORD

_DELIMITERS = ";\t|,"  # In a tie the comma loses, since it also stands in numbers and prose.
_SAMPLE_RECORDS = 200

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_RECORD))


@dataclass(frozen=True)
class Record:
    cells: list[str]
    first_line: int
    last_line: int


@dataclass(frozen=True)
class Header:
    """`cells` is the header as written. Rows start after `lines` lines."""

    delimiter: str
    names: list[str]
    cells: list[str]
    lines: int
    titles: int = 0


def records(text: str, delimiter: str, first_line: int = 1) -> Iterator[Record]:
    """Every record with its cells trimmed, blank lines aside."""
    lines = io.StringIO(text, newline="\n")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    read = 0
    for cells in reader:
        if cells:
            trimmed = [cell.strip(PADDING) for cell in cells]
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
        return Header(delimiter, unique_names(names), list(names), skipped)
    width = _usual_width(sample)
    index = next((index for index in range(len(sample)) if _is_header(sample[index:], width)), 0)
    header = sample[index]
    fitted = _fitted(header.cells, [row.cells for row in sample[index + 1 :]], width)
    return Header(delimiter, unique_names(fitted), header.cells, header.last_line, index)


def unique_names(cells: Sequence[str]) -> list[str]:
    """Blank and repeated names as pandas would call them: `Unnamed: 0`, `a.1`."""
    names: dict[str, None] = {}
    written = set(cells)
    for index, cell in enumerate(cells):
        name = base = cell or f"Unnamed: {index}"
        copy = 0
        while name in names or (copy and name in written):
            copy += 1
            name = f"{base}.{copy}"
        names[name] = None
    return list(names)


def _sample(text: str, delimiter: str, first_line: int = 1) -> list[Record]:
    filled = (record for record in records(text, delimiter, first_line) if any(record.cells))
    return list(islice(filled, _SAMPLE_RECORDS))


def _usual_width(sample: Sequence[Record]) -> int:
    return Counter(len(record.cells) for record in sample).most_common(1)[0][0]


def _likeliest_delimiter(text: str) -> str:
    """The one that gives the most records an equal number of cells, above one."""
    fits = {}
    for delimiter in _DELIMITERS + " ":
        sample = _sample(text, delimiter)
        widths = Counter(len(record.cells) for record in sample)
        width, count = max(widths.items(), key=lambda pair: pair[::-1], default=(1, 0))
        # Spaces separate cells only as R writes them, with quoted names.
        if width > 1 and (delimiter != " " or (not fits and re.match(r'"[^"]*" "', text))):
            fits[delimiter] = (count / len(sample), width)
    return max(fits, key=fits.__getitem__, default=",")


def _is_header(rest: Sequence[Record], width: int) -> bool:
    """Whether the first record is a header. A title has few cells, or leaves most empty."""
    cells = rest[0].cells
    if len(cells) < width and len(rest) > 1 and _is_all_names(rest[1].cells, width):
        return not any(_is_number(cell) for record in rest[2:] for cell in record.cells) and (
            len(cells) > 1 and len(cells) == width - 1
        )
    if len(cells) < max(width - 1, min(width, 2)):
        return False
    return sum(map(bool, cells)) > width / 2 or (len(cells) >= width and bool(cells[-1]))


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[+-]?[\d.,]+", cell))


def _is_all_names(cells: Sequence[str], width: int) -> bool:
    return len(cells) == width and all(cells[1:]) and not any(map(_is_number, cells))


def _fitted(names: list[str], rows: Sequence[list[str]], width: int) -> list[str]:
    """The header, allowing for a trailing delimiter on one side, and for R's row names."""
    if len(names) > width and not any(names[width:]):
        return names[:width]
    if len(names) == width - 1 and all(len(row) == width for row in rows):
        if not any(row[-1] for row in rows):
            return [*names, ""]
        if len({row[0] for row in rows}) == len(rows) and all(row[0].isdigit() for row in rows):
            return ["", *names]
    return names
