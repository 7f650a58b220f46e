"""Reading category cells in ONNX, which has no hash and no replacement by pattern.

A model knows a category by its *fingerprint*, the FarmHash of its canonical spelling. Here a table
holds the fingerprints of the categories that the schema lists, and of their usual *lookalikes*,
which are variants such as another case. Any other cell is unseen.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from input_pipeline.categories.graph_matching import listed_lookalikes
from input_pipeline.cells.categories import FALSE, TRUE, canonical
from input_pipeline.cells.missing import USUAL_MARKERS
from input_pipeline.column import Column
from input_pipeline.ops import ARRAYS
from input_pipeline.values import UNSEEN_CATEGORY
from models.backends.onnx.graph import OnnxTensor
from models.backends.onnx.ops import OnnxOps

_ZEROS = "0" * 100  # Longer than any fraction that is read as a number.


def fingerprints(ops: OnnxOps, cells: OnnxTensor, columns: Sequence[Column]) -> OnnxTensor:
    """Return the fingerprints of a vector of cells, from columns that share a `style`.

    The style says how spellings are made canonical: as "plain" text, "boolean" or a numeric "code".
    A cell of no listed category gets `UNSEEN_CATEGORY`.
    """
    style = columns[0].style
    spellings: list[str] = []
    for column in columns:
        spellings += [*column.spellings, *listed_lookalikes(column)]
    forms: list[str] = canonical(ARRAYS, pa.array(spellings), style).tolist()
    table = dict(zip(forms, ARRAYS.fingerprint(pa.array(forms)).tolist(), strict=True))
    if style == "plain":
        table |= {text: table[form] for text, form in zip(spellings, forms, strict=True)}
        for form in (form for form in forms if "\n" in form):
            table |= {form.replace("\n", line_end): table[form] for line_end in ("\r\n", "\r")}
    else:
        cells = replace_matches(ops, cells, USUAL_MARKERS, "")
    if style == "boolean":
        cells = replace_matches(ops, replace_matches(ops, cells, TRUE, "true"), FALSE, "false")
    if style == "code":
        cells = _canonical_numbers(ops, cells)
    return cells.look_up_texts(table, UNSEEN_CATEGORY)


def replace_matches(ops: OnnxOps, cells: OnnxTensor, pattern: str, text: str) -> OnnxTensor:
    """Put a text in place of each cell that matches the pattern as a whole."""
    return ops.where(_matches(cells, pattern), text, cells)


def _matches(cells: OnnxTensor, pattern: str) -> OnnxTensor:
    return cells.graph.node("RegexFullMatch", cells, pattern=pattern, dtype=bool)


def _canonical_numbers(ops: OnnxOps, cells: OnnxTensor) -> OnnxTensor:
    """Respell decimal numbers with a point and no trailing zeros: "1,50" as "1.5", "2.0" as "2".

    It only splits and joins strings, since a `Cast` from a string follows the process's locale.
    """

    def halves(texts: OnnxTensor, delimiter: str) -> tuple[OnnxTensor, OnnxTensor]:
        """Return what stands before and after the first delimiter of each text."""
        # An extra text with the delimiter gives the result two columns, even in an empty batch.
        padded = ops.concatenate([texts, np.array([f"1{delimiter}1"], object)], 0)
        pieces = ops.graph.node("StringSplit", padded, delimiter=delimiter, outputs=2, rank=2)
        return pieces[:-1, 0], pieces[:-1, 1]

    # An optional sign, digits, and a point or a comma with a fraction shorter than `_ZEROS`.
    is_decimal = _matches(cells, r"[+-]?\d+(?:\.\d{0,99}|,\d{1,99})")
    before, after = halves(ops.where(is_decimal, cells, "0"), ",")
    whole, fraction = halves(before + "." + after, ".")
    # With _ZEROS appended, their first occurrence begins at the fraction's own trailing zeros. So
    # `ending` is the point and the fraction without those zeros. A lone point is then dropped.
    ending, _ = halves("." + fraction + _ZEROS, _ZEROS)
    return ops.where(is_decimal, whole + replace_matches(ops, ending, r"\.", ""), cells)
