"""Weighted word and character n-grams of free text."""

from typing import Any

import numpy as np
import scipy.sparse

from input_pipeline.cells.tokens import tokens
from input_pipeline.ops import ARRAYS, Ops

_BUCKETS = 524_287
_LONGEST = 5
_MOST_BYTES_FOR_CHARACTERS = 8_000_000
_MOST_KEPT = 100_000
_ROWS_A_PART = 2000


def text_shape(ops: Ops, text: Any) -> Any:
    """Float64 `[rows, 4]`: the bytes in all, and those of digits, spaces and symbols."""
    whole = ops.length(text)
    kinds = ("[0-9]+", " ", r"[^\pL\pN ]+")
    counts = [whole, *(whole - ops.length(ops.replace(text, kind, "")) for kind in kinds)]
    return ops.cast(ops.join([count[:, None] for count in counts]), "float64")


class Ngrams:
    """Words, word pairs, and runs of 2 to 5 bytes in which all digits are alike.

    Each n-gram of a text counts once, by its inverse document frequency, and the row has length 1.
    Those in fewer than two training texts are left out, as id 0 with weight 0.
    """

    def __init__(self, text: Any) -> None:
        self._characters = ARRAYS.length(text).sum() <= _MOST_BYTES_FOR_CHARACTERS
        counts = np.zeros(_BUCKETS, np.int64)
        for part in _parts(text):
            counts += np.bincount(self._buckets(ARRAYS, part)[0], minlength=_BUCKETS)
        counts[0] = 0
        kept = np.argsort(-counts, kind="stable")[: min(_MOST_KEPT, np.sum(counts > 1))]
        self._ids = np.zeros(_BUCKETS, np.int32)
        self._ids[kept] = np.arange(len(kept)) + 1
        self._weights = np.r_[0, 1 + np.log(len(text) / counts[kept])].astype(np.float32)[:, None]
        self.size = len(self._weights)

    def __call__(self, ops: Ops, text: Any) -> tuple[Any, Any, Any]:
        """The id, the row and the `[n, 1]` weight of every n-gram."""
        buckets, rows = self._buckets(ops, text)
        ids = ops.take(self._ids, buckets)
        weights = ops.take(self._weights, ids)
        lengths = ops.sqrt(ops.maximum(ops.sum_by_row(weights * weights, rows, text), 1.0))
        return ids, rows, weights / ops.take(lengths, rows)

    def matrix(self, text: Any) -> Any:
        blocks = []
        for part in _parts(text):
            ids, rows, weights = self(ARRAYS, part)
            entries = weights[ids > 0, 0], (rows[ids > 0].astype(np.int32), ids[ids > 0])
            blocks.append(scipy.sparse.csr_array(entries, (len(part), self.size)))
        return scipy.sparse.vstack(blocks, "csr")

    def _buckets(self, ops: Ops, text: Any) -> tuple[Any, Any]:
        keys, rows = tokens(ops, text)
        keys = keys % 2**40
        found = [(keys, rows), _longer(ops, keys * 65_599, keys, rows, 2)]
        if self._characters:
            octets, rows = ops.octets(ops.replace(ops.replace(text, "[0-9]", "0"), "^|$", " "))
            runs = octets
            for length in range(2, _LONGEST + 1):
                runs, own_rows = _longer(ops, runs * 257, octets, rows, length)
                found.append((runs, own_rows))
        pairs = ops.distinct(ops.join([own * _BUCKETS + key % _BUCKETS for key, own in found], 0))
        return pairs % _BUCKETS, pairs // _BUCKETS


def _longer(ops: Ops, shifted: Any, items: Any, rows: Any, length: int) -> tuple[Any, Any]:
    """Adds the next item to each run. One that would cross into another row gets the key 0."""
    own = rows[: 1 - length]
    return ops.where(own == rows[length - 1 :], shifted[:-1] + items[length - 1 :], 0), own


def _parts(text: Any) -> list[Any]:
    return [text[start : start + _ROWS_A_PART] for start in range(0, len(text), _ROWS_A_PART)]
