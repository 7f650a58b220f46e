"""Signs that a window's rows are not evenly spaced, or not in the order of time."""

import numpy as np

from input_pipeline.framings.series.clock import Clock, inferred_clock
from input_pipeline.framings.series.order import SeriesOrder
from input_pipeline.framings.windows.direction import direction_of, times_in_order
from input_pipeline.framings.windows.spec import WindowSpec
from input_pipeline.schema import Schema
from utils.arrays import Array, Arrays


def spacing_notices(schema: Schema, source: str, about: Arrays, dates: Arrays) -> list[str]:
    """`about` may have the rows' `groups` and `times`. `dates` are all date columns, by name."""
    if (times := about.get("times")) is not None:
        groups = about.get("groups", np.zeros(len(times), np.int64))
        return _of_times(schema, source, groups, times)
    if isinstance(schema.framing, WindowSpec) and (name := schema.framing.rising_column):
        if times_in_order(dates[name], about.get("groups")) is None:
            return []
        return [f"{source}: the rows are taken in the order of {name!r}, as they were in training."]
    return [
        f"{source}: the column {name!r} runs newest first, so windows look backwards in time. "
        f"Train with --time_column {name!r}, or sort the rows oldest first."
        for name, own in dates.items()
        if direction_of(own, about.get("groups")) == "falling"
    ]


def _of_times(schema: Schema, source: str, groups: Array, times: Array) -> list[str]:
    history, guides = SeriesOrder(len(times), groups, times), schema.ordering_columns
    dated, found = schema.named(str(guides.time_column)).kind == "datetime", []
    clock, following = inferred_clock(groups, times, dated=dated), history.ages[1:] > 0
    times = times[history.order]

    def spelled(marks: Array) -> str:
        own = clock or Clock(unit="second" if dated else "number", size=1)
        return own.spelled(times[:-1][marks][:1])[0]

    if (repeats := following & (np.diff(times) == 0)).any():
        found.append(
            f"{source}: {repeats.sum():,} row(s) repeat a time, such as {spelled(repeats)}, and "
            "count as further steps."
            + " If they are of different series, pass --group_column."
            * (not guides.group_column)
        )
    if clock and (gaps := following & (np.diff(clock.aligned(times).ticks(times)) > 1)).any():
        found.append(
            f"{source}: the steps of {clock} have {gaps.sum():,} gap(s), such as after "
            f"{spelled(gaps)}. --window counts rows, and --task_type forecasting counts time."
        )
    elif not clock and (following & ~repeats).any():
        found.append(f"{source}: the gaps between the times vary, and --window counts rows.")
    return found
