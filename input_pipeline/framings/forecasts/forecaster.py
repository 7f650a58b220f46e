"""Reading histories for a trained model, and forecasting the steps after them.

A history is a table of the series' past rows. The future is a table of the columns whose values are
known for the steps ahead.

An instance is what the export needs to forecast one series: its latest rows, and a row for each
step ahead. A panel holds all series end to end, and a place is a position in it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from input_pipeline.framings.forecasts.arranging import add_future, panel_of
from input_pipeline.framings.forecasts.extra_openings import ExtraOpenings
from input_pipeline.framings.forecasts.history_checks import refuse_longer_step
from input_pipeline.framings.forecasts.new_series import NewSeriesForecaster, new_series_in
from input_pipeline.framings.forecasts.panel import Panel
from input_pipeline.framings.forecasts.records import Records, read_records
from input_pipeline.framings.forecasts.spec import ForecastSpec, spec_of
from input_pipeline.framings.forecasts.step_forecasts import ForecastLayout, Predict, StepForecasts
from input_pipeline.framings.forecasts.totals import RunningTotals, without_ended
from input_pipeline.options import ReadOptions
from input_pipeline.reading import workers
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.table import Data, Table
from input_pipeline.requests.json_inputs import inputs_of
from input_pipeline.schema import Schema
from utils.arrays import Array, Arrays
from utils.errors import InputError, listing
from utils.log import notice
from utils.resources import bytes_for_data, release_memory

_MOST_ROWS_PER_BATCH = 200_000  # Of all instances in one request. More would be no quicker.
_BYTES_PER_CELL = 150  # What one cell of an instance takes, in all its forms on the way to a model.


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
        """How many series one request to the export may hold, within the memory limit."""
        cells = bytes_for_data(self.options.memory_limit) // _BYTES_PER_CELL
        rows = min(_MOST_ROWS_PER_BATCH, cells // len(self.schema.inputs))
        return max(1, rows // self.schema.framing.example_rows)

    def read(self, data: Data, *, future: bool = False, name: str = "the data frame") -> Records:
        """Read a history, or the known columns of the `future`. Messages call a frame `name`."""
        schema = self.schema.with_read_options(self.options)
        expected = Expected.from_schema(schema)
        if future:  # A plan's known columns cannot be left blank.
            expected = replace(expected, required=expected.names)
        table = Table(data, self.options, expected, name)
        records, notices = read_records(table, schema, future=future)
        if not future:
            refuse_longer_step(records, spec_of(schema))
        self.notices.extend(notices)
        if self.options.memory_limit:  # The blocks' memory would count against it from here on.
            pa.default_memory_pool().release_unused()
            release_memory()
        return records

    def forecast(
        self,
        history: Records,
        future: Records | None,
        predict: Predict,
        *,
        with_totals: bool = True,
    ) -> Iterator[pa.Table]:
        """Check the two tables, and return the forecasts as tables that are made one at a time.

        They have a row for each series and step: the series' name if the model has groups, the
        time, the `step` from 1, and the columns that `predict` gives. The history's series come
        first, then the future's new ones, and last any totals if they are wanted.
        """
        panel, spec = panel_of(history, self.schema, ahead=True), spec_of(self.schema)
        if spec.planned and not future:
            raise InputError(
                f"the model needs {listing(spec.planned)} for the steps ahead. Give their rows as "
                "the future."
            )
        new, of_absent = new_series_in(future, panel) if future else (None, [])
        panel, of_ended = without_ended(panel) if spec.totals else (panel, [])
        extra = ExtraOpenings.of(panel, future) if future else None
        if future and spec.planned:
            self.notices.extend(add_future(panel, future, extra.open_steps if extra else None))
        self.notices.extend([*panel.notices(), *of_ended, *of_absent])
        batches, times = self._batches(panel, extra, predict), [panel.times(panel.places_ahead)]
        if future and extra:
            self.notices.append(extra.notice(future.source))
            times.append(extra.times)
        if new:
            of_new = NewSeriesForecaster(new, panel, predict).batches(self.series_per_batch)
            batches = chain(batches, of_new)
            times.append(new.times(new.starts))
        totals = RunningTotals(panel) if with_totals and spec.totals else None
        layout = ForecastLayout(panel, np.concatenate(times), with_totals=bool(totals))
        return _tables(batches, layout, totals)

    def _batches(
        self, panel: Panel, extra: ExtraOpenings | None, predict: Predict
    ) -> Iterator[StepForecasts]:
        """Forecast the panel's series a batch at a time, on Dask's workers if there are any."""
        count, size, horizon = len(panel.names), self.series_per_batch, panel.spec.horizon
        batches = np.split(np.arange(count), range(size, count, size))

        def task_of(series: Array) -> partial[tuple[Array, Arrays]]:
            part = panel.take(series)
            return partial(_forecast_panel, predict, part, extra and extra.within(part, series))

        tasks = map(task_of, batches)
        if self.options.dask_scheduler:
            results = workers.run_in_order(tasks, self.options)
        else:  # The model's own threads keep this machine's cores busy.
            results = (task() for task in tasks)
        for series, (times, answers) in zip(batches, results, strict=True):
            steps = np.tile(np.arange(horizon) + 1, len(series))
            yield StepForecasts(panel, series.repeat(horizon), steps, times, answers)

    def forecast_tables(
        self, history: Data, future: Data | None, predict: Predict, *, with_totals: bool = True
    ) -> Iterator[pa.Table]:
        """Read the two tables, yield the tables of `forecast`, and show the user the notices."""
        known = None if future is None else self.read(future, future=True)
        tables = self.forecast(self.read(history), known, predict, with_totals=with_totals)
        del known  # The panel has all that is needed of both tables' rows.
        yield from tables
        self.give_notices()

    def give_notices(self) -> None:
        """Show the user the notices that have been collected."""
        for message in self.notices:
            notice(message)


def _forecast_panel(
    predict: Predict, panel: Panel, extra: ExtraOpenings | None
) -> tuple[Array, Arrays]:
    """Return the times and the forecasts of all a panel's series. It may run on a Dask worker."""

    def forecast_series(source: Panel, series: Array) -> Arrays:
        return predict(inputs_of(source.schema, source.instances(source.ends[series] - 1)))

    if extra:
        return extra.forecast(forecast_series)
    return panel.times(panel.places_ahead), forecast_series(panel, np.arange(len(panel.names)))


def _tables(
    batches: Iterator[StepForecasts], layout: ForecastLayout, totals: RunningTotals | None
) -> Iterator[pa.Table]:
    """Yield each batch's table, and then those of the totals of them all."""
    for batch in batches:
        if totals:
            totals.add(batch)
        yield layout.of_series(batch)
    if totals:
        yield from totals.tables(layout)
