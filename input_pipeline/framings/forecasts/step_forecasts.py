"""Forecasts of some series' steps ahead, and the table in which users get them.

A forecast with totals has *levels*: the series themselves, each column of `--totals`, and the grand
total. A quantile's level is another thing: its probability, such as 0.9. `answers` are the columns
that a model gives, such as `prediction` and `quantile_0.9`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from input_pipeline.cells.dates import DAY
from input_pipeline.framings.forecasts.panel import Panel
from input_pipeline.framings.forecasts.series_names import name_parts
from input_pipeline.framings.forecasts.spec import SERIES_LEVEL, ForecastSpec
from input_pipeline.requests.request import with_front
from utils.arrays import Array, Arrays, take_arrays

# Runs an export on the inputs of its `json` signature, and returns the columns to write.
Predict = Callable[[Arrays], Arrays]

QUANTILE_PREFIX = "quantile_"


@dataclass(frozen=True)
class StepForecasts:
    """Forecasts with an entry for each series and step.

    Attributes:
        panel: Holds the series' names, and their values in the columns of `--totals`.
        series: Each entry's series in the panel.
        steps: How far ahead it lies, from 1.
        times: Its time, in seconds since 1970 unless the table's times are plain numbers.
        answers: The model's columns, each with a value for every entry.
    """

    panel: Panel
    series: Array
    steps: Array
    times: Array
    answers: Arrays


def quantile_levels(columns: Iterable[str]) -> dict[str, float]:
    """Return the level of each of these columns that holds a quantile, such as 0.9."""
    names = (name for name in columns if name.startswith(QUANTILE_PREFIX))
    return {name: float(name.removeprefix(QUANTILE_PREFIX)) for name in names}


def naming_columns(spec: ForecastSpec, *, with_totals: bool) -> list[str]:
    """Return the columns in front of a table's time, which say whose forecast each row is."""
    return list(dict.fromkeys([*spec.group_columns, *(spec.totals if with_totals else ())]))


class ForecastLayout:
    """Makes the tables of one forecast, which all have the same columns and types.

    `times` are those of all the tables. If one needs a time of day, or a fraction of a second, then
    every table writes its times with that.
    """

    def __init__(self, panel: Panel, times: Array, *, with_totals: bool) -> None:
        self._spec, self._zoned, self._with_totals = panel.spec, panel.zoned, with_totals
        # Spelling these two along with each table's times gives all tables the same precision.
        self._finest_times = times[[np.argmax(times % 1), np.argmax(times % DAY)]]

    def of_series(self, forecasts: StepForecasts) -> pa.Table:
        """Return the table of some series' forecasts."""
        panel, series = forecasts.panel, forecasts.series
        cells = take_arrays(panel.attributes, series) | name_parts(self._spec, panel.names[series])
        columns = {"step": forecasts.steps} | forecasts.answers
        return self.table(SERIES_LEVEL, cells, forecasts.times, columns)

    def table(self, level: str, cells: Arrays, times: Array, columns: Arrays) -> pa.Table:
        """Return a table of one level: the `naming_columns`, the `times`, and then the `columns`.

        `cells` has the texts of the naming columns, by name. One that it lacks is left blank.
        """
        front, blank = {}, np.full(len(times), "", object)
        for name in naming_columns(self._spec, with_totals=self._with_totals):
            texts = cells.get(name, blank)
            front[name] = pa.array(texts, pa.string(), mask=texts == "")
        spelled = self._spec.clock.spelled(np.r_[times, self._finest_times], zoned=self._zoned)
        front[self._spec.time_column] = spelled[: len(times)]
        if self._with_totals:
            columns = {"level": np.full(len(times), level, object)} | columns
        return with_front(front, columns)
