"""Category cells as their fingerprints, without FarmHash or a replacement by pattern.

A table holds the fingerprints of the categories that the schema spells. Any other is unseen.
"""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from input_pipeline.cells.categories import FALSE, TRUE, canonical
from input_pipeline.cells.missing import USUAL_MARKERS
from input_pipeline.ops import ARRAYS
from input_pipeline.schema import Column
from input_pipeline.values import UNSEEN_CATEGORY
from models.backends.onnx.graph import OnnxTensor
from models.backends.onnx.ops import OnnxOps


def fingerprints(ops: OnnxOps, cells: OnnxTensor, columns: Sequence[Column]) -> OnnxTensor:
    """Of a vector of cells from columns of one style."""
    style, spellings = columns[0].style, [text for each in columns for text in each.spellings]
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
        cells = _plain_numbers(ops, cells, forms)
    return cells.mapped(np.array([*table], object), np.array([*table.values()]), UNSEEN_CATEGORY)


def replaced(ops: OnnxOps, cells: OnnxTensor, pattern: str, text: str) -> OnnxTensor:
    """The cells, with this text in place of those that match whole."""
    return ops.where(_matches(cells, pattern), text, cells)


def _matches(cells: OnnxTensor, pattern: str) -> OnnxTensor:
    return cells.graph.node("RegexFullMatch", cells, pattern=pattern, dtype=bool)


def _plain_numbers(ops: OnnxOps, cells: OnnxTensor, forms: list[str]) -> OnnxTensor:
    """Numbers with a point and no trailing zeros: each fraction is read, and looked up again."""

    def halves(texts: OnnxTensor, mark: str) -> tuple[OnnxTensor, OnnxTensor]:
        both = ops.concatenate([texts, np.array([f"0{mark}0"], object)], 0)
        pieces = ops.graph.node("StringSplit", both, delimiter=mark, outputs=2, rank=2)
        return pieces[:-1, 0], pieces[:-1, 1]

    decimal = _matches(cells, r"[+-]?\d+(?:\.\d{0,99}|,\d{1,99})")
    before, after = halves(ops.where(decimal, cells, "0"), ",")
    whole, fraction = halves(before + "." + after, ".")
    endings = (
        found[1] for form in forms if (found := re.fullmatch(r"[+-]?[0-9]+(\.[0-9]+)", form))
    )
    table = {0.0: ""} | {float(ending): ending for ending in endings}
    ending = ops.cast("0." + fraction, "float64").mapped(
        np.array([*table]), np.array([*table.values()], object), ".?"
    )
    return ops.where(decimal, whole + ending, cells)
