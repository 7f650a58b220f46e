"""How many of a request's values are missing, or of a category that training never saw."""

from collections import Counter
from math import isnan

import numpy as np

from input_pipeline.column import Column
from input_pipeline.schema import Schema
from input_pipeline.values import BLANK, Values, category_keys
from trainer.export.export import count_rows
from utils.arrays import Array, Arrays

Gaps = Counter[tuple[str, str]]  # By kind and column, and the number of rows under `ROWS`.
ROWS = ("rows", "")


class GapCounter:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._present = -1 - schema.framing.steps_ahead  # The newest row that is not ahead.
        categorical = schema.features("categorical")
        spellings = {column.name: frozenset(column.spellings) for column in categorical}
        self._columns = [
            (x, str(x.alias), x.kind == "numeric", spellings.get(x.name)) for x in schema.features()
        ]
        self._keys = {
            x.name: frozenset(category_keys(x, x.spellings).tolist()) for x in categorical
        }

    def of_inputs(self, inputs: Arrays) -> Gaps:
        """Of each example's newest row. Most requests have one, for which lists are quickest."""
        gaps = Gaps()
        gaps[ROWS] = count_rows(inputs)
        for column, alias, numeric, known in self._columns:
            array = inputs[alias]
            values = (array if array.ndim == 1 else array[:, self._present]).tolist()
            if missing := sum(map(isnan, values)) if numeric else values.count(""):
                gaps["missing", column.name] = missing
            if known and not known.issuperset(values):
                others = [value for value in values if value not in known]
                self._count_keys(gaps, column, category_keys(column, others))
        return gaps

    def of_history(self, values: Values) -> Gaps:
        gaps = Gaps({ROWS: len(values)})
        for column in self._schema.features("numeric", "datetime"):
            gaps["missing", column.name] = int(
                np.isnan(values.column(self._schema, column.name)).sum()
            )
        for column in self._schema.features("categorical"):
            self._count_keys(gaps, column, values.column(self._schema, column.name))
        return gaps

    def _count_keys(self, gaps: Gaps, column: Column, keys: Array) -> None:
        """Another spelling may still mean a known category, or none."""
        listed, known = keys.tolist(), self._keys[column.name]
        gaps["missing", column.name] += listed.count(int(BLANK))
        gaps["unseen", column.name] += sum(key not in known for key in listed)
