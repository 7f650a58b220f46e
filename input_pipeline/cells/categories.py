"""Categories. Spellings that mean the same thing share one canonical form."""

from typing import Literal

from input_pipeline.cells.missing import USUAL_MARKERS
from input_pipeline.ops import CellOps
from utils.arrays import T

# `plain` categories are compared as written, `boolean` ones by their truth, and numeric `code`s by
# their value.
Style = Literal["plain", "boolean", "code"]


TRUE = r"(?i:true|t|yes|y|wahr|vrai|1(?:[.,]0+)?)"
FALSE = r"(?i:false|f|no|n|falsch|faux|0(?:[.,]0+)?)"


def canonical(ops: CellOps[T], text: T, style: Style) -> T:
    """Rewrite categories so that spellings which are equal in this style become one text.

    Booleans become `true` or `false`, and a numeric code loses the `.0` that a float gave it. In
    both styles, a marker such as `NA` becomes empty. Plain text only has its line ends made `LF`.
    `text` is an array of strings, of the back end that `ops` computes with.
    """
    if style == "plain":
        return ops.replace(text, r"\r\n?", "\n")
    text = ops.replace(text, f"^{USUAL_MARKERS}$", "")
    if style == "boolean":
        return ops.replace(ops.replace(text, f"^{TRUE}$", "true"), f"^{FALSE}$", "false")
    return plain_numbers(ops, text)


def plain_numbers(ops: CellOps[T], text: T) -> T:
    """Turn a decimal comma into a point, and drop the zeros that end a fraction.

    So `1,50` becomes `1.5`, and `2.0` becomes `2`. Texts that are no numbers stay as they are.
    """
    text = ops.replace(text, r"^([+-]?\d+),(\d+)$", r"\1.\2")
    return ops.replace(text, r"^([+-]?\d+)(?:\.0*|(\.\d*[1-9])0*)$", r"\1\2")
