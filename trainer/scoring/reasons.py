"""Reasons: the few cells of each row that moved its prediction most, with their contributions."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from input_pipeline.column import Column
from input_pipeline.schema import Schema
from trainer.scoring.shapley import Explanations
from utils.arrays import Array, Arrays


@dataclass(frozen=True)
class Reasons:
    """Each row's reasons, the largest contribution in size first. All arrays are `[rows, count]`.

    Where fewer columns contribute, the names and the values are empty, and the contributions NaN.

    Attributes:
        names: The columns' names.
        values: The rows' cells in those columns, as the model read them. A missing one is empty.
        contributions: Their Shapley values, which are positive where a cell raised the prediction.
    """

    names: Array
    values: Array
    contributions: Array

    def columns(self, prefix: str) -> Arrays:
        """Return the columns of `predict --reasons`, whose names begin with a target's prefix."""
        columns = Arrays()
        for rank in range(self.names.shape[1]):
            name = f"{prefix}reason_{rank + 1}"
            columns[name] = self.names[:, rank]
            columns[f"{name}_value"] = self.values[:, rank]
            columns[f"{name}_contribution"] = pa.array(
                self.contributions[:, rank], from_pandas=True
            )
        return columns


def reasons_of(schema: Schema, inputs: Arrays, explained: Explanations, count: int) -> Reasons:
    """Pick `count` reasons for each row from its explanation. `inputs` are what the export took."""
    chosen = explained.largest(count)  # The index -1 stands for no reason.
    names = np.array([*(column.name for column in schema.inputs), ""], object)[chosen]
    values = np.full(chosen.shape, "", object)
    for index in np.unique(chosen[chosen >= 0]):
        column, (rows, ranks) = schema.inputs[index], np.nonzero(chosen == index)
        # Where an example has several rows, its newest one is shown.
        cells = inputs[str(column.alias)].reshape(len(chosen), -1)[rows, -1]
        values[rows, ranks] = _as_texts(column, cells)
    contributions = np.take_along_axis(explained.contributions, chosen, axis=1)
    return Reasons(names, values, np.where(chosen >= 0, contributions, np.nan))


def _as_texts(column: Column, cells: Array) -> Array:
    """Spell a column's inputs briefly: 3 and not 3.0, and a date without a time of midnight."""
    if column.kind == "numeric":
        return np.array(["" if np.isnan(x) else f"{x:.15g}" for x in cells.tolist()], object)
    if column.kind == "datetime":
        brief = pc.replace_substring_regex(pa.array(cells, pa.string()), r"(T00:00:00)?\.0+$", "")
        return brief.to_numpy(zero_copy_only=False)
    return cells
