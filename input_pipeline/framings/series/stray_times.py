"""Finding a time that cannot belong with the others, such as 9999-12-31 or a mistyped year.

Times fall into clusters, which long silences divide. A few times outside the largest cluster are
strays. Many are a real stretch of history, as before a long closure. A gap is the distance between
two consecutive distinct times, and a silence is a long gap. Dates are in seconds since 1970.
"""

from functools import partial

import numpy as np

from input_pipeline.cells.dates import DAY, EARLIEST, END
from input_pipeline.column import Column
from input_pipeline.decoding.new_file_reader import NewFileReader
from input_pipeline.framings.series.order import SeriesOrder
from input_pipeline.reading.block import Block
from input_pipeline.reading.table import Table
from input_pipeline.schema import Schema
from utils.arrays import Array

_ADVICE = "That lies too far from the other times. Correct it, or remove the row."
_YEAR = 365 * DAY
_DECADE = 10 * _YEAR
_LIFETIME = 50 * _YEAR  # So long a silence divides the times, however seldom they come.
_LEAST_DATE_GAPS = 10  # A shorter silence divides dates only if it is so many median gaps long.
_LEAST_NUMBER_GAPS = 50  # A gap between plain numbers must be at least so many median gaps long.
_FEW_TIMES = 5  # A cluster with no more distinct times has few.
_SMALL_SHARE = 0.1  # A cluster with no more than this share of the largest one's times is small.


def refuse_stray_times(
    table: Table, schema: Schema, name: str, times: Array, series: Array | None = None
) -> None:
    """Refuse a table by file, line and column if one of the `times` in its column is a stray.

    The table is read again to find the line. `series` makes the rule stricter: see `stray_time`.
    """
    if (time := stray_time(schema.named(name), times, series)) is not None:
        list(table.map(partial(_refuse_in_block, schema, table.delimiter, name, time)))


def stray_time(column: Column, times: Array, series: Array | None = None) -> float | None:
    """Return one of the `times` that lies far from the others, or None if there is none.

    By default, only a date can be a stray, beyond a decade's silence in the whole table. A caller
    that fills in every period between a series' rows needs a stricter rule, and passes `series`,
    the number of each row's series. A year's silence in the whole table is then enough, or a
    decade's in one series. Times that are plain numbers are then judged too.
    """
    distinct, dated = np.unique(times), column.kind == "datetime"
    # Databases write the years 1 and 9999 for "never".
    extremes = distinct[(distinct < EARLIEST + _YEAR) | (distinct >= END - _YEAR)]
    if dated and len(extremes):
        return float(extremes[0])
    if series is None:
        strays = _stray_clusters(column, distinct, _DECADE) if dated else []
        return strays[0] if strays else None

    strays = _stray_clusters(column, distinct, _YEAR)
    for time in strays:
        # A whole series may lie apart from the rest, since it needs no steps in between.
        its_times = np.unique(times[np.isin(series, series[times == time])])
        if len(its_times) == 1 or not np.isin(its_times, strays).all():
            return time
    if dated and len(distinct) and np.ptp(distinct) > _DECADE:
        # Look for strays within each series that has a decade between two consecutive rows.
        ordered = SeriesOrder(len(times), series, times)
        rows_after_silence = ordered.neighbours()[1][ordered.changes(times) > _DECADE]
        sorted_series = series[ordered.order]
        for suspect in np.unique(series[rows_after_silence]):
            first, last = np.searchsorted(sorted_series, [suspect, suspect + 1])
            its_times = np.unique(times[ordered.order[first:last]])
            if strays := _stray_clusters(column, its_times, _DECADE):
                return strays[0]
    return None


def _refuse_in_block(schema: Schema, delimiter: str, name: str, time: float, block: Block) -> None:
    """Raise an error that names the line, if the block's column holds this time."""
    reader = NewFileReader(block, schema, delimiter)
    reader.refuse(name, reader.read(schema.named(name)) == time, _ADVICE)


def _stray_clusters(column: Column, distinct: Array, silence: float) -> list[float]:
    """Return those of the sorted `distinct` times that lie in a stray cluster.

    `silence` is the least gap in seconds that divides dates into clusters. A cluster other than the
    largest is stray if it has few times and is small beside the largest. For dates over a decade
    from the largest, one of the two is enough.
    """
    gaps = np.diff(distinct)
    if not len(gaps):
        return []
    median_gap = np.quantile(gaps, 0.5, method="lower")
    if column.kind == "datetime":
        divides = gaps > min(_LIFETIME, max(silence, _LEAST_DATE_GAPS * median_gap))
    else:
        divides = gaps > median_gap * max(_LEAST_NUMBER_GAPS, len(distinct))
    clusters = np.split(distinct, np.flatnonzero(divides) + 1)
    training_median = np.median(column.quantiles or distinct)
    main = max(clusters, key=lambda cluster: (len(cluster), -abs(cluster[0] - training_median)))
    strays = []
    for cluster in (x for x in clusters if x is not main):
        is_few, is_small = len(cluster) <= _FEW_TIMES, len(cluster) <= _SMALL_SHARE * len(main)
        distance = max(cluster[0] - main[-1], main[0] - cluster[-1])
        is_distant = column.kind == "datetime" and distance > _DECADE
        if (is_few and is_small) or (is_distant and (is_few or is_small)):
            strays += cluster.tolist()
    return strays
