"""`--keep_labels` and `--drop_labels`: choosing rows by the text of their target's cell."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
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
    """Chooses rows by their label. It is false if it has no labels, and then keeps every row.

    Labels match as text, except that `1` is also `1.0`. Spacing and Unicode form never count.

    Attributes:
        keep: If there are any, only rows with one of these labels stay.
        drop: Rows with one of these labels go.
        ignores_case: Whether labels also match in another letter case.
    """

    keep: Sequence[str] = ()
    drop: Sequence[str] = ()
    ignores_case: bool = False

    @classmethod
    def of(cls, target: Target) -> Self:
        """Return the filter that a job stored with its target."""
        return cls(target.keep_labels, target.drop_labels, target.filter_ignores_case)

    @classmethod
    def for_table(
        cls, table: Table, column: str | None, keep: Sequence[str], drop: Sequence[str]
    ) -> Self:
        """Return a filter that ignores case, unless the table's `column` shows that case matters.

        Finding that out takes a pass over the table, if any of the labels has a letter.
        """
        listed = [*keep, *drop]
        if column not in table.names or all(label.lower() == label.upper() for label in listed):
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
        """Return a boolean mask of the rows that pass, given the target column's cells."""
        if not self:
            return np.ones(len(cells.codes), bool)
        forms = self._forms(cells.texts.to_pylist())
        passes = ~_among(forms, self._forms(self.drop))
        if self.keep:
            passes &= _among(forms, self._forms(self.keep))
        return passes[cells.codes]

    def matched(self, cells: Cells) -> set[str]:
        """Return those of the filter's labels that some row has."""
        listed = [*self.keep, *self.drop]
        present = self._forms(cells.texts.filter(cells.counts() > 0).to_pylist())
        return set(compress(listed, _among(self._forms(listed), present)))

    def notices(self, matched: Collection[str]) -> list[str]:
        """Return a notice for each of the filter's labels that is not among the `matched` ones."""
        notices = []
        for flag, labels in (("keep", self.keep), ("drop", self.drop)):
            for label in labels:
                if label not in matched:
                    hint = " Put spaces between labels, not commas." if "," in label else ""
                    notices.append(f"--{flag}_labels {label!r} matches no row.{hint}")
        return notices

    def _forms(self, labels: Sequence[str]) -> pa.Array:
        """Return the labels in the form in which they are compared."""
        forms = [folded(label.strip(PADDING), keep_case=not self.ignores_case) for label in labels]
        return plain_numbers(ARRAYS, pa.array(forms, pa.string()))


def _label_counts(column: str, block: Block) -> dict[str, int]:
    """Count the rows that hold each of a column's texts, leaving out empty cells."""
    cells, counts = block.columns[column], Counter[str]()
    for text, count in zip(cells.texts.to_pylist(), cells.counts().tolist(), strict=True):
        counts[text] += count
    return {text: count for text, count in counts.items() if text and count}


def _among(texts: pa.Array, others: pa.Array) -> Array:
    return pc.is_in(texts, others).to_numpy(zero_copy_only=False)
