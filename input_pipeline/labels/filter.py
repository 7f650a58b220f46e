"""`--keep_labels` and `--drop_labels`."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from input_pipeline.categories.letter_case import case_matters
from input_pipeline.categories.matching import folded
from input_pipeline.cells.categories import plain_numbers
from input_pipeline.cells.missing import PADDING
from input_pipeline.labels.target import Target
from input_pipeline.ops import ARRAYS
from input_pipeline.reading.block import Block, Cells
from input_pipeline.reading.table import Table
from utils.arrays import Array


@dataclass(frozen=True)
class LabelFilter:
    """Labels match as text, except that `1` is also `1.0`. Spacing and Unicode form never count."""

    keep: Sequence[str] = ()
    drop: Sequence[str] = ()
    ignores_case: bool = False

    @classmethod
    def of(cls, target: Target) -> Self:
        """The filter that a job settled."""
        return cls(target.keep_labels, target.drop_labels, target.filter_ignores_case)

    @classmethod
    def for_table(
        cls, table: Table, column: str | None, keep: Sequence[str], drop: Sequence[str]
    ) -> Self:
        """The filter that ignores case unless the column shows that it matters.

        Finding that out takes a pass over the table, if any of the labels has a letter.
        """
        given = [*keep, *drop]
        if column not in table.names or all(label.lower() == label.upper() for label in given):
            return cls(keep, drop)
        counts = Counter[str]()
        for block_counts in table.map(partial(_label_counts, column)):
            counts.update(block_counts)
        # Whoever keeps `Polish` and drops `polish` means two labels.
        are_opposed = not {*map(folded, keep)}.isdisjoint(map(folded, drop))
        return cls(keep, drop, not (are_opposed or case_matters(counts)))

    def __bool__(self) -> bool:
        return bool(self.keep or self.drop)

    def kept(self, cells: Cells) -> Array:
        if not self:
            return np.ones(len(cells.codes), bool)
        forms = self._forms(cells.texts.to_pylist())
        keep, drop = (_among(forms, self._forms(labels)) for labels in (self.keep, self.drop))
        return ((keep | (not self.keep)) & ~drop)[cells.codes]

    def matched(self, cells: Cells) -> set[str]:
        """The given labels that some row has."""
        given = [*self.keep, *self.drop]
        present = self._forms(cells.texts.filter(cells.counts() > 0).to_pylist())
        found = _among(self._forms(given), present)
        return {label for label, there in zip(given, found, strict=True) if there}

    def notices(self, matched: Collection[str]) -> list[str]:
        return [
            f"--{flag}_labels {label!r} matches no row."
            + " Put spaces between labels, not commas." * ("," in label)
            for flag, labels in (("keep", self.keep), ("drop", self.drop))
            for label in labels
            if label not in matched
        ]

    def _forms(self, labels: Sequence[str]) -> pa.Array:
        forms = [folded(label.strip(PADDING), keep_case=not self.ignores_case) for label in labels]
        return plain_numbers(ARRAYS, pa.array(forms, pa.string()))


def _label_counts(column: str, block: Block) -> dict[str, int]:
    cells, counts = block.columns[column], Counter[str]()
    for text, count in zip(cells.texts.to_pylist(), cells.counts().tolist(), strict=True):
        counts[text] += count
    return {text: count for text, count in counts.items() if text and count}


def _among(texts: pa.Array, others: pa.Array) -> Array:
    return pc.is_in(texts, others).to_numpy(zero_copy_only=False)
