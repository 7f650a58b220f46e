"""Texts as characters. ONNX can neither lower a text nor cut it, so a table and patterns do."""

from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from input_pipeline.cells.tokens import MOST_CHARACTERS, normalised
from input_pipeline.ops import ARRAYS
from models.backends.onnx.graph import OnnxTensor

if TYPE_CHECKING:
    from models.backends.onnx.ops import OnnxOps

_PIECE = 16
_END_OF_CASED = 0x1F000


def characters(ops: "OnnxOps", text: OnnxTensor, alphabet: str) -> tuple[OnnxTensor, OnnxTensor]:
    """As `Ops.characters`, but of raw texts.

    The tokenizer pads every row to the longest, so texts are first cut into short pieces.
    """
    start = _tokens(ops, " " + text, tokenexp=f"(?s)^ .{{0,{MOST_CHARACTERS}}}")
    pieces = _tokens(ops, ops.reshape(start, [-1]) + " ", tokenexp=f"(?s).{{1,{_PIECE}}}")
    pieces, rows = _kept(ops, pieces, pieces != "")
    places = {character: place for place, character in enumerate(alphabet)}
    table = (
        places
        | {raw: places[low] for raw, low in _lower_case().items() if low in places}
        | {"": -1}
    )
    ids = _tokens(ops, pieces, separators=[""]).mapped(
        np.array([*table], object), np.array([*table.values()]), 0
    )
    ids, of_piece = _kept(ops, ids, ids >= 0)
    return ids, ops.take(rows, of_piece)


def _tokens(ops: "OnnxOps", texts: OnnxTensor, **rule: Any) -> OnnxTensor:
    """`[texts, tokens]`, padded with empty ones. One more text keeps that rank for no texts."""
    filled = ops.concatenate([texts, np.array([" "], object)], 0)
    return ops.graph.node(
        "com.microsoft:Tokenizer", filled, mark=0, mincharnum=1, pad_value="", rank=2, **rule
    )[:-1]


def _kept(ops: "OnnxOps", table: OnnxTensor, marks: OnnxTensor) -> tuple[OnnxTensor, OnnxTensor]:
    """A matrix's marked elements, and the row of each."""
    places = ops.flatnonzero(ops.reshape(marks, [-1]))
    width = ops.graph.node("Shape", table, start=1, dtype=np.int64, rank=1)
    return ops.take(ops.reshape(table, [-1]), places), places // width


@cache
def _lower_case() -> dict[str, str]:
    cased = [each for each in map(chr, range(_END_OF_CASED)) if each.lower() != each.upper()]
    return dict(zip(cased, normalised(ARRAYS, pa.array(cased)).tolist(), strict=True))
