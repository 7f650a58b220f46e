"""The padding around a cell's text, and the texts that mark a missing value.

The markers are regular expressions for a whole cell. A *gap* is a missing value.
"""

import re
from collections.abc import Sequence

import pyarrow as pa

from input_pipeline.ops import ARRAYS, CellOps
from utils.arrays import Array, T

# White space, the end-of-file mark of DOS, no-break and zero-width spaces, and the byte order mark.
PADDING = " \t\r\n\x1a\u00a0\u202f\u200b\ufeff"

# Missing among numbers, dates and booleans. Among text they are values: NA is also Namibia.
# They are a blank, N/A, null and the like, \N, dashes, ? and ., and spreadsheets' errors.
USUAL_MARKERS = (
    r"(?i:|n\.?/?a\.?|<na>|[+-]?nan|nat|null|none|nil|missing|\\n|[-–—]{1,3}|[?.]"
    r"|#(?:n/a|div/0!|value!|ref!|num!|name\?|null!|nv))"
)
# Statistical offices also mark gaps with dots, or with a colon and perhaps a flag, as in ": c".
# These are gaps only among numbers and dates, since a model may know one as a category.
GAP_MARKERS = rf"{USUAL_MARKERS}|\.\.\.?|…|:(?: [a-z]{{1,3}})?"
# These are gaps in a column of amounts or dates, however many cells hold them.
PLAINLY_UNKNOWN = (
    r"(?i:unk(?:nown|\.)?|not[ _](?:known|available|applicable|recorded|reported|provided|given"
    r"|stated|specified|disclosed|measured)|no[ _](?:data|answer|value)|don['’]?t know|tb[acd]"
    r"|un(?:available|specified|disclosed|defined)|pending|refused|unbekannt|k\. ?a\.|inconnu"
    r"|desconocido)"
)


def literal(text: str) -> str:
    """Return a pattern that matches just this text. RE2 refuses some of `re.escape`'s escapes."""
    return re.sub(r"[\\.^$|?*+()\[\]{}]", r"\\\g<0>", text)


def trimmed(ops: CellOps[T], text: T) -> T:
    """Remove the `PADDING` from both ends of each text."""
    return ops.replace(text, f"^[{PADDING}]+|[{PADDING}]+$", "")


def without_markers(ops: CellOps[T], text: T, markers: Sequence[str]) -> T:
    """Empty the trimmed texts that are among the user's markers of a missing value."""
    if not markers:
        return text
    return ops.text_or(~ops.matches(text, marker_pattern(markers)), text, "")


def is_one_of(texts: pa.StringArray, words: Sequence[str]) -> Array:
    """Tell which texts are one of these words, in any case."""
    return ARRAYS.matches(texts, f"(?i:{marker_pattern(words)})")


def marker_pattern(markers: Sequence[str]) -> str:
    """Return a pattern that matches any of these markers, without their padding."""
    return "|".join(literal(marker.strip(PADDING)) for marker in markers)
