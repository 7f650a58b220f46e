"""`--holidays`: two known columns that follow from each step's date and its series' country.

A known column is one whose values are known for the steps ahead. A step's *timing* is `on` if it
holds a public holiday, `before` if the next step does, `after` if the previous one does, and else
`none`. The first column is the timing. All holidays share it, so it also serves for one that
training never saw. The second column adds the holiday's name, since Christmas is unlike other days
off. A panel holds all series, its clock cuts time into steps, and a tick is the number of a step.
"""

from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa

from input_pipeline.cells.dates import DAY
from input_pipeline.column import Column
from input_pipeline.framings.forecasts.panel import Panel
from input_pipeline.framings.forecasts.spec import HolidayColumns
from input_pipeline.framings.series.clock import dates_of
from input_pipeline.ops import ARRAYS
from input_pipeline.values import Values
from utils.arrays import Array, Arrays
from utils.errors import InputError

NO_HOLIDAY = "none"
_LANGUAGE = "en_US"  # The names are categories, so they must not follow the machine's language.
_ADVICE = "Give an ISO 3166 code, such as DE or US-CA"


def holiday_columns(flag: str, table_names: list[str]) -> HolidayColumns:
    """Read the value of `--holidays`, and give its columns names that the table does not have."""
    timing = "public_holiday"
    while {timing, f"{timing}_name"} & set(table_names):
        timing += "_"
    if flag in table_names:
        return HolidayColumns(code_column=flag, timing=timing, name=f"{timing}_name")
    if _holidays_of(flag, range(0)) is None:
        raise InputError(
            f"--holidays {flag!r} is no known country or subdivision, and no column. {_ADVICE}, "
            "or a column of such codes."
        )
    return HolidayColumns(code=flag, timing=timing, name=f"{timing}_name")


def fill_holidays(panel: Panel, values: Values, rows: Array, series: Array, ticks: Array) -> None:
    """Write the holiday columns into some `rows` of `values`, given each row's series and tick."""
    texts, positions = holiday_texts(panel, series, ticks)
    for name, distinct in texts.items():
        keys = ARRAYS.fingerprint(pa.array(distinct, pa.string()))
        values.column(panel.schema, name)[rows] = keys[positions]


def holiday_texts(panel: Panel, series: Array, ticks: Array) -> tuple[Arrays, Array]:
    """Look up the holidays of some steps, each of which is given by its series and its tick.

    Returns:
        For each of the two columns, by name, a text for every country at every distinct tick.
        Each step's position among those texts.
    """
    spec, holidays = panel.spec, panel.spec.holidays
    assert holidays
    if not spec.clock.seconds:
        raise InputError(
            f"--holidays needs dates, but {spec.time_column!r} holds plain numbers. Give dates, "
            "pass --date_format if the numbers stand for some, or leave --holidays out."
        )
    of_series = np.full(len(panel.names), holidays.code, object)
    if holidays.code_column:
        of_series = panel.attributes[holidays.code_column]
    countries, codes = pd.factorize(of_series)
    steps, distinct_ticks = pd.factorize(ticks)
    spans = _spans(panel, distinct_ticks)
    first, last = pd.DatetimeIndex([spans["after"][0].min(), spans["before"][1].max()]).year
    described = []
    for country, code in enumerate(codes):
        names = _holidays_of(code, range(first, last + 1))
        if names is None:
            whose = spec.of_series(panel.names[np.argmax(countries == country)])
            raise InputError(
                f"the column {holidays.code_column!r}{whose} holds {code!r}, which is no known "
                f"country or subdivision for --holidays. {_ADVICE}."
            )
        described.append(_described(names, spans))
    timings, full_names = np.concatenate(described, axis=1)
    texts = {holidays.timing: timings, holidays.name: full_names}
    return texts, countries[series] * len(distinct_ticks) + steps


def described_column(name: str, cells: Array) -> Column:
    """Return a holiday column with the statistics of these cells."""
    vocabulary, counts = zip(*Counter(cells.tolist()).most_common(), strict=True)
    categories = {"vocabulary": list(vocabulary), "counts": list(counts), "distinct": len(counts)}
    return Column(name=name, kind="categorical").model_copy(update=categories)


def _holidays_of(code: str, years: range) -> pd.Series | None:
    """Return the names of these years' holidays by rising date, or None for an unknown code."""
    import holidays  # It is slow to import, and most models do without it.

    country, _, subdivision = code.upper().replace("_", "-").partition("-")
    try:
        calendar = holidays.country_holidays(
            country, subdiv=subdivision or None, years=years, language=_LANGUAGE
        )
    # A `TypeError` comes from a code such as MAY, which names a constant of that package.
    except (NotImplementedError, TypeError):
        return None
    return pd.Series(list(calendar.values()), pd.DatetimeIndex(list(calendar)), object).sort_index()


def _spans(panel: Panel, ticks: Array) -> dict[str, tuple[Array, Array]]:
    """For each timing, return the span of dates in which a holiday gives each tick that timing.

    A span is a first date, and the date after its last. The timings are in rising order of
    precedence. For steps shorter than a day, `before` and `after` go by whole days.
    """
    clock = panel.spec.clock
    is_daily = clock.size <= {"second": DAY, "business day": 1}.get(clock.unit, 0)
    # Steps that count in UTC are dated by the table's least offset from UTC, its standard time.
    zones = panel.schema.named(panel.spec.time_column).utc_offsets
    standard_offset = min(zones, default=0) if clock.counts_in_utc and panel.zoned else 0
    spans = {}
    for timing, shift in (("after", -1), ("before", 1), ("on", 0)):
        if clock.is_within_days:
            starts = dates_of(clock.times(ticks) + standard_offset) + shift
        else:
            starts = dates_of(clock.times(ticks + shift))
        # A daily step does not take in the closed days after it, such as a weekend.
        spans[timing] = starts, starts + 1 if is_daily else dates_of(clock.times(ticks + shift + 1))
    return spans


def _described(names: pd.Series, spans: dict[str, tuple[Array, Array]]) -> Array:
    """Return `[2, steps]` texts: each step's timing, and that with its first holiday's name.

    `names` is a result of `_holidays_of`, and `spans` one of `_spans`.
    """
    dates = names.index.to_numpy().astype("datetime64[D]")
    texts = np.full((2, len(spans["on"][0])), NO_HOLIDAY, object)
    for timing, (starts, ends) in spans.items():
        firsts = np.searchsorted(dates, starts)
        has_holiday = firsts < np.searchsorted(dates, ends)
        texts[0, has_holiday] = timing
        texts[1, has_holiday] = f"{timing} " + names.to_numpy()[firsts[has_holiday]]
    return texts
