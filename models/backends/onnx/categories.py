"""Category cells as their fingerprints, without FarmHash or a replacement by pattern.

A table holds the fingerprints of the categories that the schema spells, and of their usual
lookalikes. Any other cell is unseen.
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
    """The fingerprints of a vector of cells from columns of one style."""
    style = columns[0].style
    spellings = [text for each in columns for text in (*each.spellings, *listed_lookalikes(each))]
    forms: list[str] = canonical(ARRAYS, pa.array(spellings), style).tolist()
    table = dict(zip(forms, ARRAYS.fingerprint(pa.array(forms)).tolist(), strict=True))
    if style == "plain":
        table |= {text: table[form] for text, form in zip(spellings, forms, strict=True)}
        table |= {
            x.replace("\n", end): table[x] for x in forms if "\n" in x for end in ("\r\n", "\r")
        }
    else:
        cells = replaced(ops, cells, USUAL_MARKERS, "")
    if style == "boolean":
        cells = replaced(ops, replaced(ops, cells, TRUE, "true"), FALSE, "false")
    if style == "code":
        cells = _plain_numbers(ops, cells)
    return cells.mapped(np.array([*table], object), np.array([*table.values()]), UNSEEN_CATEGORY)


def replaced(ops: OnnxOps, cells: OnnxTensor, pattern: str, text: str) -> OnnxTensor:
    """The cells, with this text in place of those that match whole."""
    return ops.where(_matches(cells, pattern), text, cells)


def _matches(cells: OnnxTensor, pattern: str) -> OnnxTensor:
    return cells.graph.node("RegexFullMatch", cells, pattern=pattern, dtype=bool)


def _plain_numbers(ops: OnnxOps, cells: OnnxTensor) -> OnnxTensor:
    """Numbers with a point and no trailing zeros.

    It only splits and joins strings, since a `Cast` from a string follows the process's locale.
    """

    def halves(texts: OnnxTensor, delimiter: str) -> tuple[OnnxTensor, OnnxTensor]:
        # One more text makes sure of two pieces, even in an empty batch.
        padded = ops.concatenate([texts, np.array([f"1{delimiter}1"], object)], 0)
        pieces = ops.graph.node("StringSplit", padded, delimiter=delimiter, outputs=2, rank=2)
        return pieces[:-1, 0], pieces[:-1, 1]

    is_decimal = _matches(cells, r"[+-]?\d+(?:\.\d{0,99}|,\d{1,99})")
    before, after = halves(ops.where(is_decimal, cells, "0"), ",")
    whole, fraction = halves(before + "." + after, ".")
    # With _ZEROS added, their first occurrence begins at the fraction's own trailing zeros.
    ending, _ = halves("." + fraction + _ZEROS, _ZEROS)
    return ops.where(is_decimal, whole + replaced(ops, ending, r"\.", ""), cells)
