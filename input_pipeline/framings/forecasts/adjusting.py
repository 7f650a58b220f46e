"""Taking the known columns' effects out of a series' past, and putting them back into its forecast.

A known column is one whose values are given in advance, such as a planned price. Factors say how
those columns multiply the target. An amount is a value of the target, and adjusted amounts are the
target divided by the factors. An instance is one series' `context` past steps and its `horizon`
steps ahead. Tensors are `[steps, series]`, with one series for each instance. `ops` are the tensor
operations of NumPy, TensorFlow or ONNX, so this code also runs inside an exported model.

A monotone column is one of `--increasing` or `--decreasing`. If the target has negative amounts,
such a column has no factors, and adds a shift instead, which is taken out and put back likewise.
"""

from typing import Generic

from input_pipeline.framings.forecasts.effects import Factors, informative_factors
from input_pipeline.framings.forecasts.history import History
from input_pipeline.framings.forecasts.spec import spec_of
from input_pipeline.ops import Ops
from input_pipeline.schema import Schema
from input_pipeline.values import Values
from utils.arrays import T


class AdjustedInstances(Generic[T]):
    """The columns and the adjusted amounts of instances that lie end to end in `rows`.

    Whatever is forecast from the adjusted amounts and then goes through `with_effects` is 0 on a
    closed day, and monotone in the columns of `--increasing` and `--decreasing`.
    """

    def __init__(self, ops: Ops[T], schema: Schema, rows: Values[T]) -> None:
        self._ops, self._schema, self._rows = ops, schema, rows
        self._spec = spec = spec_of(schema)
        self._season = spec.seasons[0]
        factors = Factors(ops, schema, self._column)
        # No feature may depend on a monotone column's values ahead, so the factors of those columns
        # are kept apart from the others, and applied last.
        self._factors = factors.product(x for x in spec.effects if x not in spec.monotone)
        self._monotone_factors = factors.product(x for x in spec.effects if x in spec.monotone)
        self._amounts = self._history(self._column(schema.past_target[0].name))
        past_factors = informative_factors(ops, factors.product()[: spec.context])
        self._adjusted = self._amounts.with_values(self._amounts.values / past_factors)
        self._monotone_shifts = []
        for name in spec.monotone if spec.monotone_by_slope else ():
            shift = self._monotone_shift(name)
            self._adjusted = self._amounts.with_values(
                self._adjusted.values - shift[: spec.context]
            )
            self._monotone_shifts.append(shift[spec.context :])

    @property
    def adjusted_past(self) -> T:
        """The `[context, series]` adjusted amounts. NaN where unknown, and on a closed day."""
        return self._adjusted.values

    def with_effects(self, adjusted: T) -> T:
        """Turn adjusted amounts of the steps ahead, as `[..., horizon, series]`, into amounts."""
        context = self._spec.context
        shifted = sum(self._monotone_shifts, adjusted)
        return shifted * self._factors[context:] * self._monotone_factors[context:]

    def _monotone_shift(self, name: str) -> T:
        """Return what a monotone column adds to the adjusted amount at every step.

        That is the column's distance from its past mean, times the slope of the target against it.
        A slope against the column's direction (1 for increasing, -1 for decreasing) counts as 0.
        """
        ops, cells, direction = self._ops, self._column(name), self._spec.monotone[name]
        history = self._history(cells)
        slope = ops.fill_nan(self._slope(history, self._adjusted.differences(self._season)), 0.0)
        allowed_slope = ops.maximum(slope * direction, 0.0) * direction
        return ops.fill_nan(cells - history.mean(), 0.0) * allowed_slope

    def _slope(self, column: History[T], target_changes: History[T]) -> T:
        """Return the `[1, series]` slope of the target's seasonal differences on a column's.

        It is that of a least-squares line through 0, and NaN if the column's differences are all 0.
        """
        changes = column.differences(self._season).values
        covariance = target_changes.with_values(changes * target_changes.values).mean()
        variance = target_changes.with_values(changes * changes).mean()
        return self._ops.divide_or_nan(covariance, variance)

    def by_instance(self, name: str) -> T:
        """Return a column as `[series, steps]`."""
        cells = self._rows.column(self._schema, name)
        return self._ops.reshape(cells, [-1, self._spec.example_rows])

    def _column(self, name: str) -> T:
        """Return a column as `[steps, series]`."""
        return self._ops.transpose(self.by_instance(name), [1, 0])

    def _history(self, cells: T) -> History[T]:
        """Return a column's `context` past steps."""
        return History(self._ops, cells[: self._spec.context], self._spec.context)
