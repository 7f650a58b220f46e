"""A fingerprint of the rows that a job learns from."""

from collections import defaultdict
from hashlib import sha256
from typing import Any

import numpy as np

from input_pipeline.labels import Target
from input_pipeline.ops import ARRAYS
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema


class Digest:
    """Depends on values and their order, not on file names, dialects or block boundaries."""

    def __init__(self, schema: Schema, target: Target) -> None:
        columns = [(each.name, each.kind, each.role, each.alias) for each in schema.columns]
        self._hashes: dict[str, Any] = defaultdict(sha256)
        self._hashes["schema"].update(repr((columns, target.task, target.classes)).encode())
        for own in target.targets.values():
            self._hashes["schema"].update(repr(own.classes).encode())

    def add(self, rows: Rows) -> None:
        values = rows.values.whole()
        arrays = vars(rows) | {"numbers": values.numbers, "categories": values.categories}
        del arrays["sources"]
        arrays["parts"] = arrays.pop("marks")  # The names set the order of stored digests.
        arrays |= {f"text {i}": ARRAYS.fingerprint(text) for i, text in enumerate(values.texts)}
        for name, array in arrays.items():
            if isinstance(array, np.ndarray):
                self._hashes[name].update(np.ascontiguousarray(array).data)

    def text(self) -> str:
        parts = (self._hashes[name].digest() for name in sorted(self._hashes))
        return sha256(b"".join(parts)).hexdigest()
