"""Refusing a table that has several rows for one step of a series, with the likely fixes.

A place is a position in the panel, which has one for each step of each series.
"""

import shlex

import numpy as np
import pandas as pd

from input_pipeline.framings.forecasts.panel import Panel
from input_pipeline.framings.forecasts.records import Records
from utils.arrays import Array
from utils.errors import InputError, listing

# A column is not suggested for `--group_column` if it would leave the series fewer rows than this
# on average, as an order's number would.
_FEWEST_ROWS_PER_SERIES = 3
_MOST_FURTHER_COLUMNS = 3  # That a message suggests adding to `--group_column`.


def repeat_error(panel: Panel, records: Records, rows: Array, places: Array) -> InputError:
    """Return the error for the first two rows that share a place.

    `rows` are positions in the `records`, and `places` has the place of each, in rising order.
    """
    spec, repeat = panel.spec, np.flatnonzero(np.diff(places) == 0)[0]
    times = records.times_by(spec.clock)[rows[repeat : repeat + 2]]
    first, second = spec.clock.spelled(times, zoned=panel.zoned)
    series = spec.of_series(panel.names[panel.series[places[repeat]]])
    fault = f"repeats the time {first}{series}"
    fixes = ["Remove one, or train with --duplicates sum or mean."]
    if first != second:
        fault = f"has both {first} and {second}{series} in one step of {spec.clock}"
        fixes.append("--frequency sets the step.")
    elif spec.clock.is_within_days and not panel.zoned:
        fixes.append("If summer time ended then, write the times with their zones.")
    if further := _columns_that_tell_apart(panel, records, rows, places):
        fixes[0] = (
            f"Such rows differ in {listing(further)}. If they are different series, name them with "
            f"--group_column {shlex.join([*spec.group_columns, *further])} in training. If not, "
            "remove one, or train with --duplicates sum or mean."
        )
    elif spec.group_columns:
        fixes.append("If they are of different series, add a column to --group_column.")
    else:
        fixes.append("If there are several series, name them with --group_column.")
    return InputError(f"{records.source} {fault}. {' '.join(fixes)}")


def _columns_that_tell_apart(
    panel: Panel, records: Records, rows: Array, places: Array
) -> list[str]:
    """Return further group columns with which no step would have two rows, or none if none do.

    They are chosen greedily: each leaves the fewest repeats, and of those the fewest series.
    """
    schema, spec = panel.schema, panel.spec
    taken = spec.time_column, *spec.group_columns, *spec.known
    candidates = {
        column.name: records.values.column(schema, column.name)[rows]
        for column in schema.features("categorical", "numeric")
        if column.role == "feature" and column.name not in taken
        if column.kind == "categorical" or column.whole
    }
    series, chosen = panel.series[places], list[str]()
    while len(chosen) < _MOST_FURTHER_COLUMNS:
        choices = []
        for name, cells in candidates.items():
            series_count = _split(series, cells).max() + 1
            if series_count * _FEWEST_ROWS_PER_SERIES <= len(rows):
                repeats = len(rows) - (_split(places, cells).max() + 1)
                choices.append((repeats, series_count, name))
        if not choices:
            break
        repeats, _, name = min(choices)
        chosen.append(name)
        if not repeats:
            return chosen
        cells = candidates.pop(name)
        series, places = _split(series, cells), _split(places, cells)
    return []


def _split(groups: Array, cells: Array) -> Array:
    """Number the distinct pairs of a row's group and its cell, from 0."""
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    return pd.factorize(groups * len(distinct) + codes)[0]
