"""Matching lookalikes, which are other spellings of known categories, inside an exported graph.

`matching.py` has the full rule, which needs Unicode normalisation. No graph has that operation, and
ONNX cannot change case or replace by pattern either, so graphs look spellings up in tables. A *key*
is the integer fingerprint (hash) of a text. `ops` holds the array operations of a back end, such as
TensorFlow or ONNX.

A column's `vocabulary` has its commonest categories, and its `spellings` all that the model knows.
Its `variants` are the other spellings that recurred in training. To *fold* a text is to remove the
differences that do not count, such as case and spacing.
"""

import unicodedata
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np
import pyarrow as pa

from input_pipeline.categories.matching import INVISIBLE, bare_number, matcher_of
from input_pipeline.cells.missing import trimmed
from input_pipeline.column import Column
from input_pipeline.features.categorical import KnownCategories, Lookup
from input_pipeline.ops import ARRAYS, CellOps, Ops
from input_pipeline.values import category_keys
from utils.arrays import Array, T

# Only so many of a column's commonest categories get their lookalikes listed. Each has several, so
# listing those of all would slow the loading of the ONNX file.
_LISTED_CATEGORIES = 1000


class Respelling:
    """For each categorical column, a table from lookalikes' keys to their categories' keys.

    Both arguments have an array of keys for each column, and their entries pair up by position.
    """

    def __init__(self, lookalikes: Sequence[Array], categories: Sequence[Array]) -> None:
        self._categories = np.concatenate([[0], *categories]).astype(np.int64)
        bounds = np.cumsum([1, *map(len, categories)])  # Place 0 stands for no match.
        places = [np.arange(start, end) for start, end in pairwise(bounds)]
        self._lookup = Lookup.of(lookalikes, places)

    @classmethod
    def of_listed(cls, columns: Sequence[Column]) -> Self:
        """Build the table for ONNX, which holds the exact spellings of `listed_lookalikes`."""
        lookalikes, categories = [], []
        for column in columns:
            listed = listed_lookalikes(column)
            lookalikes.append(category_keys(column, list(listed)))
            categories.append(category_keys(column, list(listed.values())))
        return cls(lookalikes, categories)

    @classmethod
    def of_folded(cls, columns: Sequence[Column]) -> Self:
        """Build the table for TensorFlow, which holds the `_folded_keys` of each Unicode form."""
        lookalikes, categories = [], []
        for column in columns:
            matcher = matcher_of(column)
            forms = sorted({form for text in column.spellings for form in _unicode_forms(text)})
            matches = {form: match for form in forms if (match := matcher.sole_lookalike(form))}
            cells = pa.array(list(matches), pa.string())
            lookalikes.append(_folded_keys(ARRAYS, cells, keep_case=column.case_matters))
            categories.append(category_keys(column, list(matches.values())))
        return cls(lookalikes, categories)

    def __call__(self, ops: Ops[T], keys: T, default: T) -> T:
        """Return the category key for each of the `[rows, columns]` keys, or else the `default`."""
        places = self._lookup(ops, keys)
        return ops.where(places > 0, ops.take(self._categories, places), default)


def matched_by_folding(ops: CellOps[T], columns: Sequence[Column], cells: T, keys: T) -> T:
    """Return the `keys` of `[rows, columns]` cells, giving each lookalike its category's key."""
    unknown = KnownCategories.of(columns).lookup(ops, keys) < 1  # It gives 1 for a known key.
    case_matters = np.array([column.case_matters for column in columns])
    folded = keys
    for keep_case in sorted(set(case_matters.tolist())):
        read = partial(_folded_keys, ops, keep_case=keep_case)
        # Replace the keys of the marked cells by their folded keys. Only those cells are folded.
        folded = ops.patch(folded, unknown & (case_matters == keep_case), cells, read)
    return ops.where(unknown, Respelling.of_folded(columns)(ops, folded, keys), keys)


def listed_lookalikes(column: Column) -> dict[str, str]:
    """Map the usual other spellings of the commonest categories to those categories."""
    common, spellings = column.vocabulary[:_LISTED_CATEGORIES], set(column.variants)
    widest_code = max((len(text) for text in common if text.isdecimal()), default=0)
    for text in common:
        # A spreadsheet may strip a number's zeros, and a code may be padded with them.
        spellings.update([bare_number(text), text.removesuffix(".")])
        if text.isdecimal():
            spellings.add(text.zfill(widest_code))
        for form in _unicode_forms(text):
            for cased in (form, form.lower(), form.upper(), form.title(), form.capitalize()):
                spaced = " ".join(cased.split())
                spellings.update(spaced.replace(" ", space) for space in (" ", "  ", "\u00a0"))
    return matcher_of(column).matches(sorted(spellings))


def _unicode_forms(text: str) -> set[str]:
    """Return the text and the other sequences of code points in which it may arrive."""
    if text.isascii():
        return {text}
    forms = {unicodedata.normalize(form, text) for form in ("NFC", "NFD", "NFKC")}
    return {text, text.casefold(), *forms}  # Case folding spells ß as ss.


def _folded_keys(ops: CellOps[T], text: T, *, keep_case: bool) -> T:
    """Return fingerprints that ignore spacing, case, a final stop and needless zeros."""
    text = ops.replace(text, f"[{INVISIBLE}]", "")
    text = trimmed(ops, ops.replace(text, r"[\s\pZ]+", " "))
    text = ops.replace(text, r"(.[\pL\pN])\.$", r"\1")  # "Inc." becomes "Inc".
    # A number loses its leading and trailing zeros and gets a point: "007" and "7,0" become "7.".
    text = ops.replace(text, r"^([+-]?)0*(\d+)(?:[.,](\d*?)0*)?$", r"\1\2.\3")
    return ops.fingerprint(text if keep_case else ops.lower(text))
