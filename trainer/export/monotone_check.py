"""Checking that an export is monotone in the columns of `--increasing` and `--decreasing`."""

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
from trainer.export.export import count_rows
from utils.arrays import Array, Arrays, take_arrays

_POINTS_INSIDE = 33  # How many quantiles of the training values a sweep visits.
_DISTANCES_BEYOND = np.array([0.1, 1, 10, 1e3, 1e9])  # From the training range, in its widths.
_ROWS_IN_ALL = 48  # Shared among the constrained columns, which bounds the check's time.
_MIN_ROWS_PER_COLUMN = 4
_INSTANCES_WITH_STEPS = 3
# The wrong-way move that is tolerated, as a share of the estimates' scale or range, since outputs
# are summed in float32.
_ROUNDING = 1e-5


class MonotoneCheck:
    """Sweeps each constrained column from far below its training range to far above it.

    The other columns keep their values in a few rows of a `request` to the `json` signature. Where
    an instance is a history with steps ahead, the column is swept at those steps alone.
    """

    def __init__(self, schema: Schema, head: Head, target: Target, request: Arrays) -> None:
        self._schema, self._outputs, self._directions = schema, head.outputs, target.directions
        count = max(_MIN_ROWS_PER_COLUMN, _ROWS_IN_ALL // max(1, len(self._directions)))
        if schema.framing.steps_ahead:  # Each instance is many rows, and has many estimates.
            count = _INSTANCES_WITH_STEPS
        # From the end, where the rows of empty and of unseen cells are.
        self._request = take_arrays(request, slice(-count, None))

    def require_monotone(self, estimates_of: Callable[[Arrays], Array], form: str) -> None:
        """Raise if the estimates, which are amounts or probabilities, ever move the wrong way.

        `estimates_of` runs the export on a request. `form` is what the error calls that export:
        "SavedModel" or "ONNX file".
        """
        rows = count_rows(self._request)
        for name, direction in self._directions.items():
            column = self._schema.named(name)
            points = _sweep_points(column, self._schema)
            request = take_arrays(self._request, np.arange(rows).repeat(len(points)))
            if steps := self._schema.framing.steps_ahead:
                request[str(column.alias)][:, -steps:] = np.tile(points, rows)[:, None]
            else:
                request[str(column.alias)] = np.tile(points, rows)
            estimates = estimates_of(request).reshape(rows, len(points), -1)
            # Every step ahead counts, but of two classes only the last, which is the positive one.
            rising = direction * estimates[..., -max(1, steps) :]
            falls = np.maximum.accumulate(rising, axis=1) - rising
            allowed = _ROUNDING * max(self._outputs.scale, np.ptp(rising))
            if not falls.max() <= allowed:  # NaN fails too.
                flag, moves = ("increasing", "fall") if direction > 0 else ("decreasing", "rise")
                raise RuntimeError(
                    f"The {form} breaks --{flag} {name!r}: its {self._outputs.estimates_name} "
                    f"{moves} by {falls.max():g} as that grows to "
                    f"{points[falls.max(axis=(0, 2)).argmax()]}, so it is not exported."
                )


def _sweep_points(column: Column, schema: Schema) -> Array:
    """Return rising inputs for a numeric or date column, none of which counts as missing."""
    inside = np.quantile(column.quantiles or [0.0], np.linspace(0, 1, _POINTS_INSIDE))
    beyond = _DISTANCES_BEYOND * (inside[-1] - inside[0] or 1)
    points = np.r_[inside[0] - beyond, inside, inside[-1] + beyond]
    if column.kind == "datetime":
        return iso_dates(np.unique(points.clip(EARLIEST, END - 1)), "s").astype(object)
    points = usable(ARRAYS, points, numeric_markers(schema.na_values))
    return np.unique(points[~np.isnan(points)])
