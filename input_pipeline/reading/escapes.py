"""Quotes that Spark and MySQL escape with a backslash, rewritten as CSV's doubled quotes.

A record is rewritten only if it is no proper CSV as it stands, and is proper with such escapes.
"""

import re
from functools import cache

from input_pipeline.cells.missing import literal


def record_patterns(delimiter: str) -> tuple[str, str]:
    """Those of a record without stray quotes: as CSV has it, and as one line with escapes."""
    mark = literal(delimiter)
    cells = (f' *"{inside}*" *|[^"{mark}\n]*' for inside in ('(?:[^"]|"")', r'(?:[^"\\\n]|\\.)'))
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
    if not found["escaped"]:
        return found[0]
    return re.sub(rb'\\(["\\])', lambda pair: b'""' if pair[1] == b'"' else b"\\", found[0])
