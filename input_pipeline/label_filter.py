"""`--keep_labels` and `--drop_labels`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from input_pipeline.cells.categories import plain_numbers
from input_pipeline.cells.missing import PADDING
from input_pipeline.ops import ARRAYS
from input_pipeline.reading.block import Cells
from utils.arrays import Array


@dataclass(frozen=True)
class LabelFilter:
    """Labels match as text, except that `1` is also `1.0`."""

    keep: Sequence[str] = ()
    drop: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.keep or self.drop)

    def kept(self, cells: Cells) -> Array:
        if not self:
            return np.ones(len(cells.codes), bool)
        forms = plain_numbers(ARRAYS, cells.texts)
        keep, drop = (_among(forms, _forms(labels)) for labels in (self.keep, self.drop))
        return ((keep | (not self.keep)) & ~drop)[cells.codes]

    def matched(self, cells: Cells) -> set[str]:
        """The given labels that some row has."""
        given = [*self.keep, *self.drop]
        present = plain_numbers(ARRAYS, cells.texts.filter(cells.counts() > 0))
        found = _among(_forms(given), present)
        return {label for label, there in zip(given, found, strict=True) if there}

    def notices(self, matched: Collection[str]) -> list[str]:
        return [
            f"--{flag}_labels {label!r} matches no row."
            + " Put spaces between labels, not commas." * ("," in label)
            for flag, labels in (("keep", self.keep), ("drop", self.drop))
            for label in labels
            if label not in matched
        ]


def _forms(labels: Sequence[str]) -> pa.Array:
    return plain_numbers(ARRAYS, pa.array([label.strip(PADDING) for label in labels], pa.string()))


def _among(texts: pa.Array, others: pa.Array) -> Array:
    return pc.is_in(texts, others).to_numpy(zero_copy_only=False)
