"""Checks that a table's rows suit windows: one row a step, evenly spaced, and oldest first.

A window is a run of consecutive rows of one series, which a model takes as one example. A notice is
a warning for the user. `groups` has each row's series and `times` its time. Either is None if the
job names no such column.
"""

import shlex

import numpy as np

from input_pipeline.framings.series.clock import Clock, inferred_clock
from input_pipeline.framings.series.order import SeriesOrder
from input_pipeline.framings.windows.direction import direction_of, times_in_order
from input_pipeline.framings.windows.spec import WindowSpec
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from utils.arrays import Array, Arrays
from utils.errors import InputError

# A table with more distinct times per row than this is taken for one series. Two series that
# share their times have about 0.5.
_MOST_TIMES_PER_ROW = 0.6


def refuse_mixed_series(schema: Schema, table_name: str, rows: Rows) -> None:
    """Refuse a table that holds several series side by side, but has no `--group_column`.

    Its rows mostly repeat a time, and some category tells the rows of each time apart.
    """
    if rows.times is None or rows.groups is not None:
        return
    distinct, steps = np.unique(rows.times, return_inverse=True)
    if len(distinct) > _MOST_TIMES_PER_ROW * len(rows):
        return
    for column in (x for x in schema.features("categorical") if x.role == "feature"):
        categories = rows.values.whole().column(schema, column.name)
        names, series = np.unique(categories, return_inverse=True)
        is_key = len(np.unique(series * len(distinct) + steps)) == len(rows)
        # Each category must have, on average, the rows for two windows with their labels.
        if is_key and len(rows) >= len(names) * (schema.framing.span + 1):
            raise InputError(
                f"{table_name} has a row for each {column.name!r} at each time, so a window would "
                f"mix those series. Pass --group_column {shlex.quote(column.name)}. If the rows "
                "are one series, put them in order and leave --time_column out."
            )


def spacing_notices(
    schema: Schema, table_name: str, groups: Array | None, times: Array | None, dates: Arrays
) -> list[str]:
    """Return notices of rows that are unevenly spaced or out of order.

    Rows without `times` are judged by `dates`, which has each date column by name.
    """
    if times is not None:
        return _uneven_time_notices(schema, table_name, groups, times)
    # The `rising_column` is a date by which the training rows were in order. `times_in_order`
    # returns None unless these rows get sorted by it.
    if isinstance(schema.framing, WindowSpec) and (name := schema.framing.rising_column):
        if times_in_order(dates[name], groups) is None:
            return []
        return [
            f"{table_name}: the rows are taken in the order of {name!r}, as they were in training."
        ]
    return [
        f"{table_name}: the column {name!r} runs newest first, so windows look backwards in time. "
        f"Train with --time_column {name!r}, or sort the rows oldest first."
        for name in dates
        if direction_of(dates[name], groups) == "falling"
    ]


def _uneven_time_notices(
    schema: Schema, table_name: str, groups: Array | None, times: Array
) -> list[str]:
    """Return notices of times that repeat within a series, skip steps, or have no common step."""
    dated = schema.named(str(schema.framing.time_column)).kind == "datetime"
    clock = inferred_clock(groups, times, dated=dated)  # The times' common step, or None.
    series = SeriesOrder(len(times), groups, times)

    def first_time(pairs: Array) -> str:
        """Spell the earlier time of the first pair of adjacent rows that this mask marks."""
        speller = clock or Clock(unit="second" if dated else "number", size=1)
        return speller.spelled(times[series.neighbours()[0][pairs][:1]])[0]

    notices = []
    repeats = series.changes(times) == 0
    if repeats.any():
        notices.append(
            f"{table_name}: {repeats.sum():,} row(s) repeat a time, such as "
            f"{first_time(repeats)}, and count as further steps."
        )
        if schema.framing.group_column:
            notices[-1] += " If they are of different series, add a column to --group_column."
        else:
            notices[-1] += " If they are of different series, pass --group_column."
    if clock and (gaps := series.changes(clock.aligned(times).ticks(times)) > 1).any():
        notices.append(
            f"{table_name}: the steps of {clock} have {gaps.sum():,} gap(s), such as after "
            f"{first_time(gaps)}. --window counts rows, not time."
        )
    elif not clock and not repeats.all():
        notices.append(f"{table_name}: the gaps between the times vary, and --window counts rows.")
    return notices
