"""Finding a CSV file's delimiter and header among its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice, takewhile

from input_pipeline.options import ReadOptions
from input_pipeline.reading.csv.records import parse_records
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.layout.header_rows import Record, find_heading
from utils.errors import InputError

_DELIMITERS = ";\t|,"  # In a tie the comma loses, since it also stands in numbers and prose.
_SAMPLE_RECORDS = 200

csv.field_size_limit(2**31 - 1)  # Rows have a limit of their own, with a better message.


@dataclass(frozen=True)
class Header:
    """`cells` is the header's last record as written. Rows start after `lines` lines.

    The names are on the `name_lines`. `titles` are the records above `cells`, and `further` those
    below that only describe the columns.
    """

    delimiter: str
    names: list[str]
    cells: list[str]
    lines: int
    titles: list[list[str]] = field(default_factory=list)
    further: list[list[str]] = field(default_factory=list)
    name_lines: range = range(0)


def find_header(
    path: str, text: str, options: ReadOptions, names: Sequence[str] | None, expected: Expected
) -> Header | None:
    """The header in the start of a file's text. None for a file with nothing in it.

    With `names`, the file has no header, or has one on `--header_rows` that they replace.
    """
    declared, given = re.match(r'"?sep=(.)"?\n', text), options.header_lines  # Excel's hint.
    skipped = given.start - 1 if given else int(bool(declared))
    *above, rest = text.split("\n", skipped)
    delimiter = options.delimiter or (declared[1] if declared else _likeliest_delimiter(rest))
    sample = _sample(rest, delimiter, 1 + skipped)
    if not sample and not (given and text.strip()):
        return None
    if names and given:
        return Header(delimiter, unique_names(names), list(names), given[-1])
    if names:
        # Only a lone cell above the rows of a wider table can be told from a short row.
        titles = list(takewhile(lambda record: len(record.cells) == 1, sample))
        titles = titles if len(names) > 2 and len(titles) < len(sample) else []
        lines = titles[-1].last_line if titles else skipped
        return Header(delimiter, unique_names(names), list(names), lines, [t.cells for t in titles])
    width = _usual_width(sample) if sample else 0
    if (heading := find_heading(sample, width, expected, given)) is None:
        raise InputError(f"{path} has nothing on line {options.header_rows}. Check --header_rows.")
    rows, last = [record.cells for record in sample], heading.last
    fitted = _fitted(heading.names, rows[last + 1 :], width, quoted=rest.startswith('"'))
    skipped_titles = [record.cells for line in above for record in _sample(line, delimiter)]
    return Header(
        delimiter,
        unique_names(fitted),
        cells=rows[last],
        lines=sample[last + heading.further].last_line,
        titles=(skipped_titles if given else []) + rows[:last],
        further=rows[last + 1 : last + 1 + heading.further],
        name_lines=range(sample[heading.first].first_line, sample[last].last_line + 1),
    )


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
    filled = (record for record in parse_records(text, delimiter, first_line) if any(record.cells))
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
