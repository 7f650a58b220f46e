"""The rules for quotes in CSV text, as regular expressions.

A *record* is one row's text, which spans several lines if a quoted cell holds a line break.

CSV doubles a quote inside a quoted cell, but Spark and MySQL escape it with a backslash. A record
is rewritten from their form only if it is no proper CSV as it stands, and is proper with escapes.
"""

import re
from functools import cache

from input_pipeline.cells.missing import literal


def padding_before_quote(delimiter: str) -> str:
    """Return the pattern for what may stand between a delimiter and an opening quote."""
    return "" if delimiter == " " else " *"


def whole_records_pattern(delimiter: str) -> re.Pattern[bytes]:
    """Return a pattern that matches records for as long as their quotes are closed.

    Text may follow a closing quote, as in `"Big" deal`, unless the quotes span lines. That rule
    tells a line break in a cell from two stray quotes that would swallow rows.
    """
    # A cell is unquoted, or quoted on `one_line`, or quoted over `many_lines`. The possessive
    # quantifiers (`++`, `*+`) and the atomic group (`(?>`) keep the match from backtracking.
    opening, end = padding_before_quote(delimiter) + '"', re.escape(delimiter)
    one_line = rf'{opening}(?:[^"\n]++|"")*+"[^{end}\n]*+'
    many_lines = rf'{opening}(?:[^"]++|"")*+" *?(?=[{end}\n])'
    cell = rf"(?>(?!{opening})[^{end}\n]*+|{one_line}|{many_lines})"
    return re.compile(rf"(?:{cell}(?:{end}{cell})*+\n)*+".encode())


def has_closed_quotes(text: str, delimiter: str) -> bool:
    """Tell whether every quote that opens a cell is closed."""
    if '"' not in text:
        return True
    lines = text.rstrip("\r\n").encode(errors="replace") + b"\n"
    return bool(whole_records_pattern(delimiter).fullmatch(lines))


def record_patterns(delimiter: str) -> tuple[str, str]:
    """Return the patterns of a record without stray quotes: in plain CSV, and with escapes."""
    mark = literal(delimiter)

    def record(quoted_character: str) -> str:
        """Return a record's pattern, given that of one character inside quotes."""
        cell = f' *"{quoted_character}*" *|[^"{mark}\n]*'
        return f"(?:{cell})(?:{mark}(?:{cell}))*"

    return record('(?:[^"]|"")'), record(r'(?:[^"\\]|\\(?s:.))')


def with_doubled_quotes(text: bytes, delimiter: str) -> bytes:
    """Rewrite the records that use backslash escapes as plain CSV.

    `text` must start at the start of a record. Its last record may be incomplete.
    """
    if b'\\"' not in text or delimiter == " ":
        return text
    return _record_scanner(delimiter).sub(_unescaped, text)


@cache
def _record_scanner(delimiter: str) -> re.Pattern[bytes]:
    """Return a pattern for a run of plain records, or one record with escapes, or else a line."""
    plain, escaped = record_patterns(delimiter)
    return re.compile(f"(?:{plain}\n)++|(?P<escaped>{escaped}\n)|[^\n]*\n|[^\n]+".encode())


def _unescaped(match: re.Match[bytes]) -> bytes:
    """Return the text that `_record_scanner` matched, with any escapes rewritten."""
    if b'\\"' not in (match["escaped"] or b""):
        return match[0]
    # An escaped quote becomes two quotes. An escaped backslash or line break loses its backslash.
    return re.sub(rb'\\(["\\\n])', lambda pair: b'""' if pair[1] == b'"' else pair[1], match[0])
