"""The framing in which an instance is a series' recent history, with its steps ahead.

A *framing* says how a table's rows become the examples that learners see. An *instance* is what an
export takes. Its last rows are the steps ahead, in which only the time and the *known* columns are
filled in: those whose values are known in advance, such as a planned price.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from input_pipeline.dataset.dataset import Dataset
from input_pipeline.framings.base import Framing, Result, TrainingSource
from input_pipeline.framings.forecasts.features import (
    StepFeatures,
    category_columns,
    without_scaling,
)
from input_pipeline.framings.forecasts.spec import spec_of
from input_pipeline.framings.spec import FramingSpec
from input_pipeline.ops import Ops
from input_pipeline.options import ReadOptions
from input_pipeline.quantities.sentinels import with_gaps
from input_pipeline.reading.table import Data
from input_pipeline.requests.request import Query, Request
from input_pipeline.schema import Schema
from input_pipeline.values import Values
from utils.arrays import Array, Arrays, T


class ForecastFraming(Framing):
    """Makes an example of each step ahead of a series, which learners see as a plain row.

    Arranging tables needs pandas and SciPy, which an export's own inputs do not. So the modules
    that do it are imported only when they are used.
    """

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema)
        self._spec = spec_of(schema)
        # `example_schema` describes the plain rows that learners see. `spec.examples` has their
        # numeric columns, which are computed from the series, and then their label.
        columns = [*self._spec.examples, *category_columns(schema)]
        plain_rows = {"columns": columns, "framing": FramingSpec(name="rows")}
        self.example_schema = schema.model_copy(update=plain_rows)

    @staticmethod
    def fit(source: TrainingSource) -> Dataset:
        """Decide a job's schema from its tables, and read them as series to make the examples."""
        from input_pipeline.framings.forecasts.fitting import read_forecasts

        return read_forecasts(source)

    def features(self, ops: Ops[T], rows: Values[T]) -> tuple[Values[T], Values[T]]:
        """Return each step's features twice: first for the learners, and then for the head.

        The head is the part of a model that turns a learner's outputs into predictions. Its
        features have a few more numbers, by which it converts those to the target's scale.
        """
        cleaned = with_gaps(ops, rows, self.schema)  # Sentinels, such as -999, become missing.
        values = StepFeatures(ops, self.schema, cleaned).values()
        return without_scaling(values), values

    def by_instance(self, ops: Ops[T], answers: dict[str, T]) -> dict[str, T]:
        """Give each answer the shape `[series, steps]`, and quantiles a last axis after those."""
        horizon, reshaped = self._spec.horizon, {}
        for name, answer in answers.items():
            further_axes = [-1] if answer.ndim > 1 else []
            shape = [ops.count(answer) // horizon, horizon, *further_axes]
            reshaped[name] = ops.reshape(answer, shape)
        return reshaped

    def map_requests(
        self, data: Data, query: Query, function: Callable[[Request], Result]
    ) -> Iterator[Result]:
        """Read a table as requests, which are batches of instances, and apply `function` to each.

        The instances are backtests: each holds back a series' last steps, to be forecast from the
        history before them. `query` says what else the caller needs, such as the true values.
        """
        from input_pipeline.framings.forecasts.backtest_requests import backtest_requests

        return map(function, backtest_requests(self.schema, data, query))

    def explained_steps(
        self,
        history: Data,
        future: Data | None,
        options: ReadOptions,
        estimates_of: Callable[[Arrays], Array],
    ) -> Iterator[pa.Table]:
        """Split each step's forecast into its level, its season and its known columns' parts."""
        from input_pipeline.framings.forecasts.explaining import StepExplainer
        from input_pipeline.framings.forecasts.forecaster import Forecaster

        explainer = StepExplainer(self.schema, estimates_of)
        forecaster = Forecaster(self.schema, options)
        return forecaster.forecast_tables(history, future, explainer, with_totals=False)

    def results(self, request: Request, answers: Arrays) -> Arrays:
        """Pick the answers for the steps whose true values are known, and add the request's facts.

        The facts are arrays with an entry for each such step: what scoring needs, the position of
        its instance, and its number among the steps ahead, counted from 1.
        """
        picks = request.facts["instances"], request.facts["steps"] - 1
        return request.facts | {name: answer[picks] for name, answer in answers.items()}

    def sample_instance(self) -> dict[str, Any]:
        """Make up a history of one row, and the known columns of the steps after it."""
        spec, clock = self._spec, self._spec.clock
        row = {column.name: column.typical_value for column in self.schema.inputs}
        for name in spec.calendar_columns:  # They follow from the times.
            del row[name]
        for name in spec.group_columns:  # Any name will do if the column has no typical one.
            row[name] = row.get(name) or "new"
        # The history is at the latest time of training. The clock finds the number of that step,
        # and turns it and the following numbers back into times, as a user would write them.
        latest_time = np.array(self.schema.named(spec.time_column).quantiles[-1:])
        step_numbers = clock.ticks(clock.read(latest_time)) + np.arange(spec.horizon + 1)
        now, *ahead = clock.spelled(clock.times(step_numbers)).tolist()
        instance: dict[str, Any] = {"history": [row | {spec.time_column: now}]}
        if spec.planned:  # The known columns that a user must give, which are all but holidays.
            future = {name: row[name] for name in (*spec.group_columns, *spec.planned)}
            instance["future"] = future | {spec.time_column: ahead}
        return instance


FRAMING = ForecastFraming  # `framing_class` looks it up by this name.
