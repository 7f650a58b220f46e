"""The requests by which `evaluate`, `compare` and `drift` judge a forecasting model.

Each series' last steps are held back, and forecast from the history before them. That is a
backtest. An *origin* is the position of the last step that a forecast may see, and an *amount* is a
value of the target. With `--origins`, each series is also backtested from earlier origins.

A request is a batch of the exported model's inputs, with one *instance* for each origin. Its
*facts* are arrays with an entry for each held-back step, such as the true amounts, by which the
model's forecasts are scored.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from input_pipeline.framings.forecasts.arranging import panel_of
from input_pipeline.framings.forecasts.backtests import Backtest, SeasonalNaive
from input_pipeline.framings.forecasts.forecaster import Forecaster
from input_pipeline.framings.forecasts.records import Records
from input_pipeline.framings.forecasts.spec import spec_of
from input_pipeline.framings.forecasts.total_backtests import total_facts
from input_pipeline.framings.forecasts.weights import place_weights
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.table import Data, Table
from input_pipeline.requests.json_inputs import inputs_of
from input_pipeline.requests.request import Query, Request
from input_pipeline.requests.segmenting import MOST_SEGMENTS, segment_facts
from input_pipeline.schema import Schema
from utils.arrays import Array, Arrays, take_arrays
from utils.errors import InputError, suggestion
from utils.log import notice

# A series' steps are not independent, so a comparison counts each series as one unit. With fewer
# series than this, it cuts each into a few runs of steps instead.
_FEWEST_SERIES, _RUNS_PER_SERIES = 5, 4


def backtest_requests(schema: Schema, data: Data, query: Query) -> Iterator[Request]:
    """Yield requests for the last steps of each series in a history, and then give notices.

    `query` says what the command needs. With `with_values`, the first request has no inputs, and
    only carries the features' values. With `other_schema`, each request also holds the same steps
    for a second model, and the shorter of the two horizons applies.
    """
    if query.by is not None:
        _require_column(schema, query.by)
    if isinstance(data, pa.RecordBatchReader):  # It can be read only once, and weights take twice.
        data = data.read_all()
    forecaster = Forecaster(schema, query.options)
    history = forecaster.read(data)
    horizon = min(spec_of(x).horizon for x in (schema, query.other_schema) if x)
    backtest = _last_steps(forecaster, history, horizon, query.origins)
    if query.with_values:
        values = {x.name: history.values.column(schema, x.name) for x in schema.features()}
        for name in schema.framing.calendar_columns:  # Only the panel has them filled in.
            values[name] = backtest.panel.column(name)[backtest.panel.recorded]
        yield Request({}, values=values)
    if len(backtest):
        yield from _requests(
            _weighted(backtest, data, history, query),
            data,
            query,
            horizon,
            forecaster.series_per_batch,
        )
    elif query.with_values:
        notice("the series are too short to compare their forecasts too.")
    else:
        raise InputError(
            f"no series in {history.source} has amounts in its last {horizon} step(s) and "
            "history before them. Give the earlier rows too."
        )
    forecaster.give_notices()


def _require_column(schema: Schema, name: str) -> None:
    """Refuse a `--by` column that the model does not read."""
    ordering = schema.ordering_columns.groups_and_time
    names = list(dict.fromkeys([*ordering, *(column.name for column in schema.features())]))
    if name not in names:
        raise InputError(
            f"--by {name!r} is no column of this forecast's. {suggestion(name, names)}"
        )


def _last_steps(forecaster: Forecaster, history: Records, horizon: int, count: int) -> Backtest:
    """Hold back each series' last `count` stretches of `horizon` steps, or as many as it has.

    A stretch needs at least one step of history before it.
    """
    panel = panel_of(history, forecaster.schema)
    # The series lie end to end in the panel, each from its start to just before its end.
    possible = (panel.ends - 1 - panel.starts) // horizon
    counts = possible.clip(max=min(count, int(possible.max())))
    origins = [
        end - 1 - horizon * np.arange(stretches, 0, -1)
        for end, stretches in zip(panel.ends, counts, strict=True)
    ]
    backtest = Backtest.of(SeasonalNaive(panel), np.concatenate(origins))
    if len(backtest):
        forecaster.notices.extend(panel.notices())
        if short := np.count_nonzero(counts == 0):
            forecaster.notices.append(
                f"left out {short:,} series of no more than {horizon} step(s)."
            )
        if fewer := sum(0 < stretches < count for stretches in counts.tolist()):
            forecaster.notices.append(
                f"{fewer:,} series are too short for --origins {count}, and have fewer."
            )
    return backtest


def _weighted(backtest: Backtest, data: Data, history: Records, query: Query) -> Backtest:
    """Give the steps their weights, if the model has a `--weight_column` and the table has it too.

    Steps of weight 0 are left out only later, so that a second model's steps line up with these.
    """
    schema = backtest.panel.schema
    if not schema.with_role("weight"):
        return backtest
    table = Table(data, query.options, Expected.from_schema(schema))
    backtest = replace(backtest, place_weights=place_weights(backtest.panel, table, history))
    if not backtest.weights.any():
        raise InputError(f"every step that {history.source} would test has a weight of 0.")
    return backtest


def _requests(
    backtest: Backtest, data: Data, query: Query, horizon: int, series_per_batch: int
) -> Iterator[Request]:
    """Yield the backtest as requests, each for a batch of origins, with the facts that score it."""
    facts, other = backtest.facts, None
    if query.by is not None:
        facts |= segment_facts(*backtest.segments(query.by, MOST_SEGMENTS))
    if query.other_schema:
        forecaster = Forecaster(query.other_schema, query.options)
        other = _last_steps(forecaster, forecaster.read(data), horizon, query.origins)
        _require_same_steps(backtest, other)
        series = np.unique(backtest.panel.series[backtest.origins], return_inverse=True)[1]
        runs = 1 if series[-1] + 1 >= _FEWEST_SERIES else _RUNS_PER_SERIES
        # Steps that share a unit's number count as one observation in the comparison.
        facts["units"] = series * runs + (backtest.steps - 1) * runs // horizon
    else:
        facts |= backtest.naive_facts
        if backtest.panel.spec.totals:
            facts |= total_facts(backtest)
    counted = np.flatnonzero(backtest.weights > 0)
    batches = np.unique(backtest.origins[counted], return_inverse=True)[1] // series_per_batch
    for steps in np.split(counted, np.flatnonzero(np.diff(batches)) + 1):
        request = _request(backtest, facts, steps)
        # Both models get the first one's facts, and so its MASE scales, so that errors compare.
        yield replace(request, other=_request(other, facts, steps) if other else None)


def _request(backtest: Backtest, facts: Arrays, steps: Array) -> Request:
    """Build the request for the backtest's steps at these positions, with their facts.

    Two facts are added: each step's index among the request's "instances", and its hash in
    "fingerprints", which tells whether the model trained on that step.
    """
    backtest, panel = backtest.take(steps), backtest.panel
    origins, instances = np.unique(backtest.origins, return_inverse=True)
    facts = take_arrays(facts, steps)
    facts |= {"instances": instances, "fingerprints": backtest.fingerprints}
    return Request(inputs_of(panel.schema, panel.instances(origins)), facts)


def _require_same_steps(backtest: Backtest, other: Backtest) -> None:
    """Refuse two models that hold back different steps of one history."""
    same_steps = np.array_equal(other.steps, backtest.steps)
    if not (same_steps and np.array_equal(other.amounts, backtest.amounts)):
        raise InputError(
            "the models read these series differently. Train both with the same --frequency, "
            "--fill_gaps and --duplicates."
        )
