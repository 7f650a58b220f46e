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
