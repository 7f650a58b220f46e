"""Splitting texts into characters in ONNX.

ONNX can neither lower a text's case nor cut it short, so a table and ONNX Runtime's Tokenizer do.
"""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from input_pipeline.cells.tokens import MOST_CHARACTERS, normalised
from input_pipeline.ops import ARRAYS, Ops
from models.backends.onnx.graph import OnnxTensor

_PIECE_LENGTH = 16  # In characters. It bounds the padding that a short text gets.
_END_OF_CASED_LETTERS = 0x1F000  # The table of cases covers the code points below this.


def characters(
    ops: Ops[OnnxTensor], text: OnnxTensor, alphabet: str
) -> tuple[OnnxTensor, OnnxTensor]:
    """Return each character's index in the alphabet, and the number of the text that it is in.

    Both are vectors over all the texts' characters, end to end. Each text gets a space before and
    after it. A character outside the alphabet gets the index 0.

    The texts are raw: they are cut short and lowered here. The tokenizer pads every row to the
    longest, so texts are first cut into short pieces, and only those into characters.
    """
    # The only token of each text is the added space and the characters that are kept.
    start = _tokenize(ops, " " + text, tokenexp=f"(?s)^ .{{0,{MOST_CHARACTERS}}}")
    padded = ops.reshape(start, [-1]) + " "
    pieces = _tokenize(ops, padded, tokenexp=f"(?s).{{1,{_PIECE_LENGTH}}}")
    pieces, row_of_piece = _marked_elements(ops, pieces, pieces != "")
    indices = {character: index for index, character in enumerate(alphabet)}
    indices |= {raw: indices[lower] for raw, lower in _lower_case().items() if lower in indices}
    indices[""] = -1  # The tokenizer's padding.
    ids = _tokenize(ops, pieces, separators=[""]).look_up_texts(indices, default=0)
    ids, piece_of_id = _marked_elements(ops, ids, ids >= 0)
    return ids, ops.take(row_of_piece, piece_of_id)


def _tokenize(ops: Ops[OnnxTensor], texts: OnnxTensor, **rule: Any) -> OnnxTensor:
    """Return `[texts, tokens]` by the Tokenizer's attributes in `rule`, padded with ""."""
    # One more text keeps the result a matrix, even for an empty batch.
    filled = ops.concatenate([texts, np.array([" "], object)], 0)
    return texts.graph.node(
        "com.microsoft:Tokenizer", filled, mark=0, mincharnum=1, pad_value="", rank=2, **rule
    )[:-1]


def _marked_elements(
    ops: Ops[OnnxTensor], matrix: OnnxTensor, marks: OnnxTensor
) -> tuple[OnnxTensor, OnnxTensor]:
    """Return the elements of a matrix at which `marks` is true, and the row of each."""
    indices = ops.flatnonzero(ops.reshape(marks, [-1]))
    width = matrix.graph.node("Shape", matrix, start=1, dtype=np.int64, rank=1)
    return ops.take(ops.reshape(matrix, [-1]), indices), indices // width


@cache
def _lower_case() -> dict[str, str]:
    """Map each letter that has a case to what the file reader's normalisation makes of it."""
    cased = [
        char for char in map(chr, range(_END_OF_CASED_LETTERS)) if char.lower() != char.upper()
    ]
    return dict(zip(cased, normalised(ARRAYS, pa.array(cased)).tolist(), strict=True))
