"""Examples that learners see in another form than the head does.

Learners fit the models. The head is the task, which turns a model's outputs into predictions. It
needs each row as it was read, with any exposure: a column that the label is proportional to, such
as a time at risk. Learners get the row changed: without the exposure, or with indicator columns for
numbers such as -9999 that stand for a missing value.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

from input_pipeline.values import Examples, Values
from utils.arrays import Array

Change = Callable[[Values], Values]


@dataclass(frozen=True)
class ChangedRows(Examples):
    """An implementation of `Examples` that applies `changes` to the `rows` for learners only."""

    rows: Values
    changes: tuple[Change, ...]

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Array) -> Self:
        return replace(self, rows=self.rows.take(rows))

    def batches(self, rows: int) -> Iterator[Values]:
        return (replace(self, rows=batch).whole() for batch in self.rows.batches(rows))

    def whole(self) -> Values:
        """Return all the rows as learners see them, with the changes applied in order."""
        return reduce(lambda values, change: change(values), self.changes, self.rows)

    def newest(self) -> Values:
        """Return the rows as the head sees them, unchanged."""
        return self.rows

    @staticmethod
    def joined(parts: Sequence["ChangedRows"]) -> "ChangedRows":
        return replace(parts[0], rows=Values.joined([part.rows for part in parts]))


def changed(examples: Examples, change: Change) -> Examples:
    """Return the examples with one more change for learners. `ChangedRows` keep their originals."""
    if isinstance(examples, ChangedRows):
        return replace(examples, changes=(*examples.changes, change))
    return change(examples.whole())
