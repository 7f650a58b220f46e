"""Refusing a history whose rows are not of the model's step, as weekly sums for a daily model.

A history is a table of the series' past rows. A clock cuts time into steps of some length, such as
days, and a tick is its number for a step. A gap is the time from one row of a series to the next.
"""

import numpy as np

from input_pipeline.framings.forecasts.records import Records
from input_pipeline.framings.forecasts.spec import ForecastSpec
from input_pipeline.framings.series.clock import Clock, inferred_clock
from input_pipeline.framings.series.order import SeriesOrder
from utils.errors import InputError

_MOST_JUDGED_ROWS = 300_000  # Of a larger table, only every n-th series is judged.
_FEWEST_GAPS = 3  # Fewer equal gaps may be missing rows.
# If a greater share of the gaps are one step or less, the table has the model's step.
_MOST_SHORT_GAPS = 0.05
_LEAST_REGULAR_GAPS = 0.75  # The share of gaps that must be exactly the longer step.


def longer_step(records: Records, clock: Clock) -> Clock | None:
    """Return the clock that a whole table keeps if its step is longer than `clock`'s, or else None.

    All series are judged together, so a sparse series among others does not count.
    """
    if (stride := 1 + len(records.times) // _MOST_JUDGED_ROWS) > 1:
        records = records.take(
            np.flatnonzero(records.groups.codes % stride == records.groups.codes[0] % stride)
        )
    series, times = records.groups.codes, records.times_by(clock)
    ordered = SeriesOrder(len(times), series, times)
    steps = ordered.changes(clock.ticks(times))[ordered.changes(times) > 0]
    if len(steps) < _FEWEST_GAPS or np.mean(steps <= 1) > _MOST_SHORT_GAPS:
        return None
    longer = inferred_clock(series, times, dated=clock.unit != "number")
    if longer is None:
        return None
    steps = ordered.changes(longer.aligned(times).ticks(times))
    return longer if np.mean(steps[steps > 0] == 1) >= _LEAST_REGULAR_GAPS else None


def refuse_longer_step(history: Records, spec: ForecastSpec) -> None:
    """Refuse a history of longer steps, whose targets the model would take for one step's."""
    if spec.clock.accepts_longer_steps:
        return
    # Where a step without a row is 0, a lone series may be a customer who orders every Monday.
    if spec.fill_gaps == "zero" and np.count_nonzero(history.groups.counts()) == 1:
        return
    if longer := longer_step(history, spec.clock):
        raise InputError(
            f"{history.source}: the times in {spec.time_column!r} are {longer} apart, but the "
            f"model's step is {spec.clock}. Give a row for each step, or train a model on rows "
            "like these."
        )
