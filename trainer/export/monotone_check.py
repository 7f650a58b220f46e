"""The check that an export is monotone in the columns of `--increasing` and `--decreasing`."""

from collections.abc import Callable

import numpy as np

from input_pipeline.cells.dates import EARLIEST, END
from input_pipeline.cells.numbers import usable
from input_pipeline.column import Column
from input_pipeline.labels.target import Target
from input_pipeline.ops import ARRAYS
from input_pipeline.quantities.parsing import numeric_markers
from input_pipeline.schema import Schema
from input_pipeline.values import iso_dates
from models.heads.base import Head
from trainer.export.export import count_rows, rows_of
from utils.arrays import Array, Arrays

_QUANTILES = 33
_BEYOND = np.array([0.1, 1, 10, 1e3, 1e9])  # Distances from the training range, in its widths.
_ROWS, _FEWEST_ROWS = 48, 4  # For all columns together, and for each.
_ROUNDING = 1e-5  # Of the estimates' scale or range, since outputs are summed in float32.


class MonotoneCheck:
    """Rows of a `json` request, with each constrained column moved from far below its training
    range to far above it.
    """

    def __init__(self, schema: Schema, head: Head, target: Target, request: Arrays) -> None:
        self._schema, self._head, self._directions = schema, head, target.directions
        count = max(_FEWEST_ROWS, _ROWS // max(1, len(self._directions)))
        # From the end, where the rows of empty and of unseen cells are.
        self._request = rows_of(request, slice(-count, None))

    def require_monotone(self, estimates_of: Callable[[Arrays], Array], form: str) -> None:
        """Raise if the estimates that this `form` of the export gives ever move the wrong way."""
        rows = count_rows(self._request)
        for name, direction in self._directions.items():
            column = self._schema.named(name)
            points = _points(column, self._schema)
            request = rows_of(self._request, np.arange(rows).repeat(len(points)))
            request[str(column.alias)] = np.tile(points, rows)
            # The last of two classes is the positive one.
            rising = direction * estimates_of(request).reshape(rows, len(points), -1)[..., -1]
            falls = np.maximum.accumulate(rising, axis=1) - rising
            if not falls.max() <= _ROUNDING * max(self._head.outputs.scale, np.ptp(rising)):
                flag, moves = ("increasing", "fall") if direction > 0 else ("decreasing", "rise")
                raise RuntimeError(
                    f"The {form} breaks --{flag} {name!r}: "
                    f"its {self._head.outputs.estimates_name} {moves} by "
                    f"{falls.max():g} as that grows to {points[falls.max(axis=0).argmax()]}, so "
                    "it is not exported."
                )


def _points(column: Column, schema: Schema) -> Array:
    """Rising inputs for the column, none of which counts as missing."""
    inside = np.quantile(column.quantiles or [0.0], np.linspace(0, 1, _QUANTILES))
    beyond = _BEYOND * (inside[-1] - inside[0] or 1)
    points = np.r_[inside[0] - beyond, inside, inside[-1] + beyond]
    if column.kind == "datetime":
        return iso_dates(np.unique(points.clip(EARLIEST, END - 1)), "s").astype(object)
    points = usable(ARRAYS, points, numeric_markers(schema.na_values))
    return np.unique(points[~np.isnan(points)])
