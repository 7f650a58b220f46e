"""Quotes that Spark and MySQL escape with a backslash, rewritten as CSV's doubled quotes.

A record is rewritten only if it is no proper CSV as it stands, and is proper with such escapes.
"""

import re
from functools import cache

from input_pipeline.cells.missing import literal


def record_patterns(delimiter: str) -> tuple[str, str]:
    """Those of a record without stray quotes: as CSV has it, and with escapes."""
    mark = literal(delimiter)
    cells = (f' *"{inside}*" *|[^"{mark}\n]*' for inside in ('(?:[^"]|"")', r'(?:[^"\\]|\\(?s:.))'))
    plain, escaped = (f"(?:{cell})(?:{mark}(?:{cell}))*" for cell in cells)
    return plain, escaped


def with_doubled_quotes(text: bytes, delimiter: str) -> bytes:
    """`text` starts with a record. Its last may be incomplete."""
    if b'\\"' not in text or delimiter == " ":
        return text
    return _scanner(delimiter).sub(_doubled, text)


@cache
def _scanner(delimiter: str) -> re.Pattern[bytes]:
    plain, escaped = record_patterns(delimiter)
    return re.compile(f"(?:{plain}\n)++|(?P<escaped>{escaped}\n)|[^\n]*\n|[^\n]+".encode())


def _doubled(found: re.Match[bytes]) -> bytes:
    if b'\\"' not in (found["escaped"] or b""):
        return found[0]
    return re.sub(rb'\\(["\\\n])', lambda pair: b'""' if pair[1] == b'"' else pair[1], found[0])


def padding_before_quote(delimiter: str) -> str:
    """A pattern for what may stand between a delimiter and an opening quote."""
    return "" if delimiter == " " else " *"


def whole_records_pattern(delimiter: str) -> re.Pattern[bytes]:
    """Text may follow a closing quote, as in `"Big" deal`, unless the quotes span lines.

    That rule tells a line break in a cell from two stray quotes that would swallow rows.
    """
    opening, end = padding_before_quote(delimiter) + '"', re.escape(delimiter)
    one_line = rf'{opening}(?:[^"\n]++|"")*+"[^{end}\n]*+'
    many_lines = rf'{opening}(?:[^"]++|"")*+" *?(?=[{end}\n])'
    cell = rf"(?>(?!{opening})[^{end}\n]*+|{one_line}|{many_lines})"
    return re.compile(rf"(?:{cell}(?:{end}{cell})*+\n)*+".encode())


def has_closed_quotes(text: str, delimiter: str) -> bool:
    """Whether every quote that opens a cell is closed."""
    if '"' not in text:
        return True
    lines = text.rstrip("\r\n").encode(errors="replace") + b"\n"
    return bool(whole_records_pattern(delimiter).fullmatch(lines))
