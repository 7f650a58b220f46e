"""Finding a time that cannot belong with the others, such as 9999-12-31 or a mistyped year.

Times fall into clusters, which long silences divide. A few times outside the largest cluster are
strays. Many are a real stretch of history, as before a long closure.
"""

from functools import partial

import numpy as np

from input_pipeline.cells.dates import DAY, EARLIEST, END
from input_pipeline.column import Column
from input_pipeline.decoding.new_file_reader import NewFileReader
from input_pipeline.reading.block import Block
from input_pipeline.reading.table import Table
from input_pipeline.schema import Schema
from utils.arrays import Array

_ADVICE = "That lies too far from the other times. Correct it, or remove the row."
_YEAR = 365 * DAY
_DECADE = 10 * _YEAR
_LIFETIME = 50 * _YEAR  # So long a silence divides the times, however seldom they come.
_USUAL_GAPS = 10  # A shorter silence divides them only if it is so many median gaps long.
_FEWEST_STEPS = 50  # The least silence among times that are plain numbers, in median gaps.
_FEW_TIMES, _SMALL_SHARE = 5, 0.1  # Of the distinct times in the largest cluster.


def refuse_stray_times(
    table: Table, schema: Schema, name: str, times: Array, series: Array | None = None
) -> None:
    """Refuse a table by file, line and column if one of the `times` in its column is a stray.

    The table is read again to find the line. `series` are as for `stray_time`.
    """
    if (time := stray_time(schema.named(name), times, series)) is not None:
        list(table.map(partial(_refuse_in_block, schema, table.delimiter, name, time)))


def stray_time(column: Column, times: Array, series: Array | None = None) -> float | None:
    """Return one of the `times` that lies far from the others, or None if there is none.

    Given each row's `series`, the rule is that of a forecast, which makes a step of every time
    between a series' rows. A year's silence in the whole table is then enough, or a decade's in
    one series. Otherwise it takes a decade's silence in the whole table.
    """
    distinct, dated = np.unique(times), column.kind == "datetime"
    if dated and len(ends := distinct[(distinct < EARLIEST + _YEAR) | (distinct >= END - _YEAR)]):
        return float(ends[0])  # Databases write the years 1 and 9999 for "never".
    if series is None:
        strays = _strays(column, distinct, _DECADE) if dated else distinct[:0]
        return float(strays[0]) if len(strays) else None

    strays = _strays(column, distinct, _YEAR)
    for time in strays:
        # A whole series may lie apart from the rest, since it needs no steps in between.
        its_times = np.unique(times[np.isin(series, series[times == time])])
        if len(its_times) == 1 or not np.isin(its_times, strays).all():
            return float(time)
    if dated and len(distinct) and np.ptp(distinct) > _DECADE:
        order = np.lexsort([times, series])
        series, times = series[order], times[order]
        for suspect in np.unique(series[1:][(np.diff(series) == 0) & (np.diff(times) > _DECADE)]):
            first, last = np.searchsorted(series, [suspect, suspect + 1])
            if len(strays := _strays(column, np.unique(times[first:last]), _DECADE)):
                return float(strays[0])
    return None


def _refuse_in_block(schema: Schema, delimiter: str, name: str, time: float, block: Block) -> None:
    reader = NewFileReader(block, schema, delimiter)
    reader.refuse(name, reader.read(schema.named(name)) == time, _ADVICE)


def _strays(column: Column, distinct: Array, silence: float) -> Array:
    """Return those of the rising times that lie beyond a `silence`, in a small cluster."""
    gaps = np.diff(distinct)
    if not len(gaps):
        return gaps
    usual_gap = np.quantile(gaps, 0.5, method="lower")
    if column.kind == "datetime":
        divides = gaps > min(_LIFETIME, max(silence, _USUAL_GAPS * usual_gap))
    else:
        divides = gaps > usual_gap * max(_FEWEST_STEPS, len(distinct))
    clusters = np.split(distinct, np.flatnonzero(divides) + 1)
    trained_on = np.median(column.quantiles or distinct)
    main = max(clusters, key=lambda each: (len(each), -abs(each[0] - trained_on)))
    strays = [distinct[:0]]
    for cluster in (each for each in clusters if each is not main):
        is_few, is_small = len(cluster) <= _FEW_TIMES, len(cluster) <= _SMALL_SHARE * len(main)
        distance = max(cluster[0] - main[-1], main[0] - cluster[-1])
        is_distant = column.kind == "datetime" and distance > _DECADE
        if (is_few and is_small) or (is_distant and (is_few or is_small)):
            strays.append(cluster)
    return np.concatenate(strays)
