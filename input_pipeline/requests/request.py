"""What a command asks of a table, and the requests to an export that it gets back.

An *instance* is what an export takes: one row, or the several rows that make an example. The
model's *framing* decides which. An instance gives one *result*, or one for each step ahead.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from input_pipeline.labels.target import Target
from input_pipeline.options import ReadOptions
from input_pipeline.schema import Schema
from utils.arrays import Array, Arrays, joined_arrays, take_arrays


@dataclass(frozen=True)
class Query:
    """What a command needs of a table, beside the model's inputs.

    Attributes:
        options: How to read the table.
        answer_width: About how many numbers answer one instance, which bounds a request's size.
        target: If given, the labels are read by it, and only what has a label is requested.
        kept_columns: Columns whose cells go in front of the answers.
        by: The column of `evaluate --by`, whose values make segments.
        with_values: Whether the features' values are wanted too, as `drift` counts them.
        other_schema: The schema of a second model that answers the same rows.
        group_columns: Rows that agree in these columns are not independent of each other.
        origins: From how many points of each series' history its steps ahead are requested.
    """

    options: ReadOptions
    answer_width: int = 1
    target: Target | None = None
    kept_columns: Sequence[str] = ()
    by: str | None = None
    with_values: bool = False
    other_schema: Schema | None = None
    group_columns: tuple[str, ...] = ()
    origins: int = 1


@dataclass(frozen=True)
class Request:
    """A batch of instances for an export, with whatever else the `Query` asked for.

    Attributes:
        inputs: The inputs of the export's `json` signature: an array for each input column.
        facts: Arrays with an entry for each result. With a target, they are `labels`, any
            `weights`, `usable` (it has a label, and a weight above 0) and `fingerprints` (hashes
            that show which rows training saw). Results that are not independent share a number in
            `units`. `segments` and `segment_names` are for `Query.by`. Rows that are ranked
            against each other share a number in `queries`. A framing may add others.
        cells: The key's cells and the kept columns', by name.
        values: Each feature's values by name, for `Query.with_values`.
        other: The same request for the model of `Query.other_schema`.
    """

    inputs: Arrays
    facts: Arrays = field(default_factory=dict)
    cells: dict[str, pa.Array] = field(default_factory=dict)
    values: Arrays = field(default_factory=dict)
    other: "Request | None" = None

    @property
    def instances(self) -> int:
        """How many instances the inputs hold."""
        return len(next(iter(self.inputs.values()), ()))

    def take(self, rows: Array) -> "Request":
        """Select by position, from a request that has one result for each instance."""
        inputs, facts = take_arrays(self.inputs, rows), take_arrays(self.facts, rows)
        cells = {name: column.take(rows) for name, column in self.cells.items()}
        other = self.other.take(rows) if self.other else None
        return Request(inputs, facts, cells, take_arrays(self.values, rows), other)

    @staticmethod
    def joined(parts: Sequence["Request"]) -> "Request":
        """Join requests end to end. A fact survives only if every part has it."""
        if len(parts) == 1:
            return parts[0]
        inputs = joined_arrays([part.inputs for part in parts])
        facts = joined_arrays([part.facts for part in parts])
        values = joined_arrays([part.values for part in parts])
        cells = {x: pa.concat_arrays([part.cells[x] for part in parts]) for x in parts[0].cells}
        others = [part.other for part in parts if part.other]
        return Request(inputs, facts, cells, values, Request.joined(others) if others else None)


def front_columns(schema: Schema, kept: Sequence[str]) -> list[str]:
    """Return the input columns that stand in front of the answers: the kept ones, and the key."""
    return list(dict.fromkeys([*kept, *(x.name for x in schema.columns if x.role == "key")]))


def with_front(cells: Mapping[str, Any], answers: Arrays) -> pa.Table:
    """Join input cells and answers. An input column that is named as an answer gets `_key`."""
    front = {f"{name}_key" if name in answers else name: column for name, column in cells.items()}
    return pa.table(front | answers)
