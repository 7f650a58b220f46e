"""Reading histories for a trained model, and forecasting the steps after them.

A history is a table of the series' past rows. The future is a table of the columns whose values are
known for the steps ahead.

An instance is what the export needs to forecast one series: its latest rows, and a row for each
step ahead. A panel holds all series end to end, and a place is a position in it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa

from input_pipeline.framings.forecasts.arranging import add_future, panel_of
from input_pipeline.framings.forecasts.extra_openings import ExtraOpenings
from input_pipeline.framings.forecasts.history_checks import refuse_longer_step
from input_pipeline.framings.forecasts.panel import Panel
from input_pipeline.framings.forecasts.records import Records, read_records
from input_pipeline.framings.forecasts.spec import ForecastSpec, spec_of
from input_pipeline.options import ReadOptions
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.table import Data, Table
from input_pipeline.requests.json_inputs import inputs_of
from input_pipeline.requests.request import with_front
from input_pipeline.schema import Schema
from utils.arrays import Array, Arrays, joined_arrays
from utils.errors import InputError, listing
from utils.log import notice

_ROWS_PER_BATCH = 500_000  # Bounds the rows of all instances in one request.

# Runs an export on the inputs of its `json` signature, and returns the columns to write.
Predict = Callable[[Arrays], Arrays]


@dataclass(frozen=True)
class Forecaster:
    """Reads tables by a forecasting model's `schema`, and collects the `notices` about them."""

    schema: Schema
    options: ReadOptions
    notices: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not isinstance(self.schema.framing, ForecastSpec):
            raise InputError(
                "this model was not trained with --task_type forecasting. Use predict."
            )

    @property
    def series_per_batch(self) -> int:
        """How many series one request to the export may hold."""
        return max(1, _ROWS_PER_BATCH // self.schema.framing.example_rows)

    def read(self, data: Data, *, future: bool = False, name: str = "the data frame") -> Records:
        """Read a history, or the known columns of the `future`. Messages call a frame `name`."""
        schema = self.schema.with_read_options(self.options)
        table = Table(data, self.options, Expected.from_schema(schema), name)
        records, notices = read_records(table, schema, future=future)
        if not future:
            refuse_longer_step(records, spec_of(schema))
        self.notices.extend(notices)
        return records

    def forecast(self, history: Records, future: Records | None, predict: Predict) -> pa.Table:
        """Forecast the steps after each series' last row, series by series.

        The result has a row for each series and step: the series' name if the model has groups, the
        time, the `step` from 1, and the columns that `predict` gives.
        """
        panel, spec = panel_of(history, self.schema, ahead=True), spec_of(self.schema)
        if spec.known and not future:
            raise InputError(
                f"the model needs {listing(spec.known)} for the steps ahead. Give their rows as "
                "the future."
            )
        extra = ExtraOpenings.of(panel, future) if future else None
        if future and spec.known:
            self.notices.extend(add_future(panel, future, extra.open_steps if extra else None))
        self.notices.extend(panel.notices())
        forecast_series = partial(self._forecast_series, predict)
        if future and extra:
            self.notices.append(extra.notice(future.source))
            times, answers = extra.forecast(forecast_series)
        else:
            times, answers = None, forecast_series(panel, np.arange(len(panel.names)))
        steps = np.tile(np.arange(spec.horizon) + 1, len(panel.names))
        front = panel.series_and_times(panel.places_ahead, times)
        return with_front(front, {"step": steps} | answers)

    def _forecast_series(self, predict: Predict, panel: Panel, series: Array) -> Arrays:
        """Forecast these series of a panel in batches, with a row for each series and step."""
        origins, size = panel.ends[series] - 1, self.series_per_batch
        batches = [
            predict(inputs_of(self.schema, panel.instances(origins[start : start + size])))
            for start in range(0, len(origins), size)
        ]
        return joined_arrays(batches)

    def forecast_tables(self, history: Data, future: Data | None, predict: Predict) -> pa.Table:
        """Read the two tables, forecast, and show the user the notices."""
        known = None if future is None else self.read(future, future=True)
        table = self.forecast(self.read(history), known, predict)
        self.give_notices()
        return table

    def give_notices(self) -> None:
        """Show the user the notices that have been collected."""
        for message in self.notices:
            notice(message)
