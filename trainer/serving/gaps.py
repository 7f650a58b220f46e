"""Counting a request's gaps for /metrics: missing values, and categories unseen in training.

An instance is the input for one prediction: a single row, or several rows of a time series.
"""

from collections import Counter
from math import isnan

import numpy as np

from input_pipeline.column import Column
from input_pipeline.schema import Schema
from input_pipeline.values import BLANK, Values, category_keys
from trainer.export.export import count_rows
from utils.arrays import Array, Arrays

# Counts by ("missing" or "unseen", a column's name). The number of rows is under the key `ROWS`.
Gaps = Counter[tuple[str, str]]
ROWS = ("rows", "")


class GapCounter:
    """Counts the gaps in requests to a model with this schema."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        # An instance of several rows may end in rows for future steps. This is the index, counted
        # from its end, of the last row before those.
        self._present_row = -1 - schema.framing.steps_ahead
        categorical = schema.features("categorical")
        spellings = {column.name: frozenset(column.spellings) for column in categorical}
        # Each feature, the name of its input, and its stored categories if it is categorical.
        self._columns = [
            (column, str(column.alias), spellings.get(column.name)) for column in schema.features()
        ]
        self._known_keys = {
            column.name: frozenset(category_keys(column, column.spellings).tolist())
            for column in categorical
        }

    def count_inputs(self, inputs: Arrays) -> Gaps:
        """Count the gaps in the present row of each instance.

        `inputs` has an array for each column, of shape `[instances]` or `[instances, rows]`.
        The counting works on lists, which are quicker than arrays for the usual request of one
        instance.
        """
        gaps = Gaps()
        gaps[ROWS] = count_rows(inputs)
        for column, alias, known_spellings in self._columns:
            array = inputs[alias]
            values = (array if array.ndim == 1 else array[:, self._present_row]).tolist()
            missing = sum(map(isnan, values)) if column.kind == "numeric" else values.count("")
            if missing:
                gaps["missing", column.name] = missing
            if known_spellings and not known_spellings.issuperset(values):
                # Another spelling may still mean a known category, or a missing value.
                others = [value for value in values if value not in known_spellings]
                self._count_categories(gaps, column, category_keys(column, others))
        return gaps

    def count_history(self, values: Values) -> Gaps:
        """Count the gaps in all rows of a series' history."""
        gaps = Gaps({ROWS: len(values)})
        for column in self._schema.features("numeric", "datetime"):
            numbers = values.column(self._schema, column.name)
            gaps["missing", column.name] = int(np.isnan(numbers).sum())
        for column in self._schema.features("categorical"):
            if column.name not in self._schema.framing.calendar_columns:
                self._count_categories(gaps, column, values.column(self._schema, column.name))
        return gaps

    def _count_categories(self, gaps: Gaps, column: Column, keys: Array) -> None:
        """Add the blank and the unseen ones among these category keys (hashes) to `gaps`."""
        listed, known = keys.tolist(), self._known_keys[column.name]
        gaps["missing", column.name] += listed.count(int(BLANK))
        gaps["unseen", column.name] += sum(key not in known for key in listed)
