"""Padding and missing cells."""

import re
from collections.abc import Sequence
from typing import Any

from input_pipeline.ops import Ops

PADDING = " \t\r\n\x1a\u00a0\u202f\u200b\ufeff"

# Missing among numbers, dates and booleans. Among text they are values: NA is also Namibia.
USUAL_MARKERS = (
    r"(?i:|n\.?/?a\.?|<na>|[+-]?nan|nat|null|none|nil|missing|\\n|[-–—]{1,3}|[?.]"
    r"|#(?:n/a|div/0!|value!|ref!|num!|name\?|null!|nv))"
)


def literal(text: str) -> str:
    """A pattern that matches just this text. RE2 refuses some of `re.escape`'s escapes."""
    return re.sub(r"[\\.^$|?*+()\[\]{}]", r"\\\g<0>", text)


def trimmed(ops: Ops, text: Any) -> Any:
    return ops.replace(text, f"^[{PADDING}]+|[{PADDING}]+$", "")


def without_markers(ops: Ops, text: Any, markers: Sequence[str]) -> Any:
    """Trimmed text, with the user's missing markers emptied."""
    if not markers:
        return text
    pattern = "|".join(literal(marker.strip(PADDING)) for marker in markers)
    return ops.text_or(~ops.matches(text, pattern), text, "")
