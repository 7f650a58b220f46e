"""Padding and missing cells."""

import re
from collections.abc import Sequence

from input_pipeline.ops import CellOps
from utils.arrays import T

PADDING = " \t\r\n\x1a\u00a0\u202f\u200b\ufeff"

# Missing among numbers, dates and booleans. Among text they are values: NA is also Namibia.
USUAL_MARKERS = (
    r"(?i:|n\.?/?a\.?|<na>|[+-]?nan|nat|null|none|nil|missing|\\n|[-–—]{1,3}|[?.]"
    r"|#(?:n/a|div/0!|value!|ref!|num!|name\?|null!|nv))"
)
# Statistical offices mark gaps with these too. They only count in a profile, since a stored model
# may know one as a category.
GAP_MARKERS = rf"{USUAL_MARKERS}|\.\.\.?|…|:(?: [a-z]{{1,3}})?"


def literal(text: str) -> str:
    """A pattern that matches just this text. RE2 refuses some of `re.escape`'s escapes."""
    return re.sub(r"[\\.^$|?*+()\[\]{}]", r"\\\g<0>", text)


def trimmed(ops: CellOps[T], text: T) -> T:
    return ops.replace(text, f"^[{PADDING}]+|[{PADDING}]+$", "")


def without_markers(ops: CellOps[T], text: T, markers: Sequence[str]) -> T:
    """Trimmed text, with the user's missing markers emptied."""
    if not markers:
        return text
    return ops.text_or(~ops.matches(text, marker_pattern(markers)), text, "")


def marker_pattern(markers: Sequence[str]) -> str:
    return "|".join(literal(marker.strip(PADDING)) for marker in markers)
