"""Fingerprints of the rows that a job learns from, by which it tells its data from other data."""

from collections import defaultdict
from hashlib import sha256
from typing import Any

import numpy as np

from input_pipeline.labels.target import Target
from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema


class Digest:
    """Hashes rows' values in their order, whatever the files' names, dialects or blocks.

    `text` covers the values. `layout` covers what two sets of equal values may still differ in:
    where one table ends and the next begins, where rows without a label stood, the columns' units,
    and the `reading_rules`: the settings under which equal tables give other examples.
    """

    def __init__(self, schema: Schema, target: Target) -> None:
        columns = [(x.name, x.kind, x.role, x.alias) for x in schema.columns]
        self._hashes: dict[str, Any] = defaultdict(sha256)
        self._hashes["schema"].update(repr((columns, target.task, target.classes)).encode())
        for part in target.targets.values():
            self._hashes["schema"].update(repr(part.classes).encode())
        units = [column.unit for column in schema.columns]
        self._layout = sha256(repr((units, schema.framing.reading_rules)).encode())

    def add(self, rows: Rows) -> None:
        """Hash the next rows. Each array has its own hash, so the batches' sizes do not matter."""
        values = rows.values.whole()
        arrays = {  # Stored digests depend on these names, which set the order of the hashes.
            "labels": rows.labels,
            "weights": rows.weights,
            "groups": rows.groups,
            "times": rows.times,
            "parts": rows.marks,
            "numbers": values.numbers,
            "categories": values.categories,
        }
        arrays |= {f"text {i}": ARRAYS.fingerprint(text) for i, text in enumerate(values.texts)}
        for name, array in arrays.items():
            if array is not None:
                self._hashes[name].update(np.ascontiguousarray(array).data)
        if rows.sources is not None:  # Each table numbers its rows from 0.
            self._layout.update(np.ascontiguousarray(rows.sources, np.int64).data)

    def text(self) -> str:
        """Return the hash of the columns and their values, in hexadecimal."""
        parts = (self._hashes[name].digest() for name in sorted(self._hashes))
        return sha256(b"".join(parts)).hexdigest()

    def layout(self) -> str:
        """Return the hash of the rows' positions, the units and the rules, in hexadecimal."""
        return self._layout.hexdigest()
