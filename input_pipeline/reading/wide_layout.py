"""Recognising a table that has a column for each period, such as Jan 2024, Feb 2024 and so on."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from input_pipeline.cells.date_layouts import MONTHS
from input_pipeline.cells.dates import read_dates
from input_pipeline.ops import ARRAYS

_FEWEST_PERIODS = 4  # A row of data that is taken for a header may have a few dates too.
# Names of periods that are no dates. The first line matches months by name (Jan, sales_jan_24), the
# second years and what follows them (1990, 202101, sales_2021_01), and the third counts (Q1, d_1).
_PERIOD = re.compile(
    rf"(?i)(?:.*[ _-])?(?:{'|'.join(MONTHS)})(?:[ _./-]?\d{{2,4}})?"
    r"|(?:\D*[ _])?(?:19|20)\d\d(?:[ _./-]?\d\d){0,2}"
    r"|(?:d|day|w|wk|week|month|q|quarter|period)[ _]?\d+"
)


def period_columns(names: Sequence[str]) -> list[str]:
    """Return the names that are periods of time, if they are many and at least half of all.

    Otherwise the table is taken to have no such layout, and the list is empty.
    """
    times = read_dates(ARRAYS, pa.array(names, pa.string()), day_first=False)
    periods = [
        name
        for name, time in zip(names, times, strict=True)
        if not np.isnan(time) or _PERIOD.fullmatch(name)
    ]
    return periods if len(periods) >= max(_FEWEST_PERIODS, len(names) / 2) else []
