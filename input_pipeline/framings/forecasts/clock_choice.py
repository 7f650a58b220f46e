"""Deciding a forecast's clock, which says how long a step is and which time follows which."""

import numpy as np
import pyarrow as pa

from input_pipeline.framings.forecasts.records import Records
from input_pipeline.framings.forecasts.spec import spec_of
from input_pipeline.framings.series.clock import HOUR, Clock, inferred_clock, named_clock
from input_pipeline.ops import ARRAYS
from input_pipeline.schema import Schema
from utils.errors import InputError

# For each date format, the pattern of the numbers that spell a date from 1900 to 2099 in it.
_DATES_AS_NUMBERS = {
    "%Y%m%d": r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])",
    "%Y%m": r"(19|20)\d\d(0[1-9]|1[0-2])",
}


def settled_clock(records: Records, schema: Schema, frequency: str | None) -> Clock:
    """Return the clock that `--frequency` names or the times show, aligned with those times."""
    name = spec_of(schema).time_column
    dated = schema.named(name).kind == "datetime"
    clock: Clock | None
    if frequency:
        clock = named_clock(frequency, dated=dated)
    else:
        if not dated:
            _refuse_dates_as_numbers(records, name)
        clock = inferred_clock(records.series()[1], records.local_times, dated=dated)
    if not clock:
        raise InputError(
            f"{records.source}: the times in {name!r} have no common step. Give it "
            "with --frequency, and check that --group_column names the series."
        )
    # Steps of several hours may follow the local wall clock, as work shifts start at 6:00 in summer
    # time too. Take local time or UTC, whichever puts more rows at the start of a step.
    if clock.is_within_days and clock.size > HOUR:
        local_fit = np.mean(records.local_times % clock.size == 0)
        utc_fit = np.mean(records.times % clock.size == 0)
        clock = clock.model_copy(update={"wall": bool(local_fit > utc_fit)})
    return clock.aligned(records.times_by(clock))


def _refuse_dates_as_numbers(records: Records, name: str) -> None:
    """Refuse numeric times that are really dates, since 20230430 would be followed by 20230431."""
    texts = pa.array(np.unique(records.times)).cast(pa.string())
    for date_format, pattern in _DATES_AS_NUMBERS.items():
        if ARRAYS.matches(texts, pattern).all():
            raise InputError(
                f"{records.source}: the times in {name!r} look like dates, as {texts[0]} does. "
                f"Pass --date_format {date_format}, or --frequency 1 if they are numbers."
            )
