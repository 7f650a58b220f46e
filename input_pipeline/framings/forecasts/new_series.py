"""Forecasting the series that only `--future` has and that training never saw, such as a new store.

Such a series has no history, so it borrows those of its *peers*: the series that are most like it.
Each peer is forecast under the new series' plan, which is its values for the steps ahead in the
columns that are known in advance, such as a price. The new series gets the mean of those forecasts.
Its quantiles reflect both each peer's own uncertainty and how far the peers differ.

A panel lays series end to end in arrays, and a place is a position in those. A tick is the clock's
number for a step, and an origin is the last step that a forecast may see. A static column never
changes within a series. `answers` are a model's columns, such as `prediction` and `quantile_0.9`.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri, stdtrit

from input_pipeline.framings.forecasts.arranging import panel_of, series_of
from input_pipeline.framings.forecasts.panel import Panel
from input_pipeline.framings.forecasts.peers import MOST_PEERS, PeerFinder, Peers
from input_pipeline.framings.forecasts.records import Records
from input_pipeline.framings.forecasts.series_names import series_keys
from input_pipeline.framings.forecasts.spec import trained_series
from input_pipeline.framings.forecasts.step_forecasts import (
    Predict,
    StepForecasts,
    quantile_levels,
)
from input_pipeline.requests.json_inputs import inputs_of
from input_pipeline.values import is_known
from utils.arrays import Array, Arrays, joined_arrays, take_arrays
from utils.errors import listing

_WIDENED_LEVEL = 0.9  # The level at which `_widening` compares Student's t with the normal.


def new_series_in(future: Records, history: Panel) -> tuple[Panel | None, list[str]]:
    """Return the future's new series as a panel, or None if it has none, and notices for the user.

    The panel has their rows within the horizon after the history's newest step. The notices also
    name the series that are in the future but get no forecast.
    """
    spec, notices = history.spec, []
    rows = np.flatnonzero(series_of(history, future) < 0)
    if not len(rows):
        return None, []
    future = future.take(rows)
    names, series = future.series()
    is_trained = np.isin(series_keys(names.tolist()), series_keys(trained_series(history.schema)))
    times = future.times_by(spec.clock)
    steps = spec.clock.ticks(times) - history.last_ticks.max()
    is_closed = spec.clock.is_closed(times)
    is_ahead = (steps >= 1) & (steps <= spec.horizon) & ~is_closed
    is_new = ~is_trained & np.isin(np.arange(len(names)), series[is_ahead])
    reasons = {
        "that training saw, since their history was not given": is_trained,
        f"with no row in the {spec.horizon} step(s) after the history": ~is_trained & ~is_new,
    }
    for reason, is_left_out in reasons.items():
        if is_left_out.any():
            notices.append(
                f"{future.source}: left out {is_left_out.sum():,} series {reason}, such as "
                f"{spec.series_title(names[is_left_out][0])}."
            )
    if not is_new.any():
        return None, notices
    new_rows = future.take(np.flatnonzero(is_new[series] & is_ahead))
    panel = panel_of(new_rows, history.schema, ahead=True)
    notices.append(
        f"{future.source} has {len(panel.names):,} new series without a history, such as "
        f"{spec.series_title(panel.names[0])}. Each is forecast from the series most like it."
    )
    if blank := [name for name in spec.static if not is_known(panel.column(name)).any()]:
        notices[-1] += f" Their {listing(blank)} would tell which those are."
    if skipped := np.sum(is_new[series] & is_closed):
        notices[-1] += f" Their {skipped:,} row(s) at usually closed times get no forecast."
    return panel, notices


class NewSeriesForecaster:
    """Forecasts the `new` series from the `history`. Both have places for their steps ahead."""

    def __init__(self, new: Panel, history: Panel, predict: Predict) -> None:
        self._new, self._history, self._predict = new, history, predict
        spec, origin = history.spec, history.last_ticks.max()
        # Every peer is forecast from the history's newest step, even if its own rows end earlier.
        # A series that ends over a horizon earlier has no place for that step, and is no peer.
        lags = origin - history.last_ticks
        self._origins = history.ends - 1 + lags
        self._finder = PeerFinder(history, np.flatnonzero(lags <= spec.horizon))
        self._ticks = origin + 1 + np.arange(spec.horizon)
        # `_places` and `_is_wanted` are `[new series, horizon]`. A step is wanted from its series'
        # first row on. If the model needs a plan, the step must also have a row of its own.
        self._places = (new.starts - new.first_ticks)[:, None] + self._ticks
        self._is_wanted = self._places >= new.starts[:, None]
        self._places[~self._is_wanted] = -1
        if spec.planned:
            self._is_wanted &= new.recorded[self._places]

    def batches(self, most_instances: int) -> Iterator[StepForecasts]:
        """Yield the forecasts, asking the model for about `most_instances` peers at most."""
        size, count = max(1, most_instances // MOST_PEERS), len(self._new.names)
        for start in range(0, count, size):
            yield self._forecast(np.arange(start, min(start + size, count)))

    def _forecast(self, series: Array) -> StepForecasts:
        """Forecast the wanted steps of these series of the new panel."""
        new, horizon = self._new, self._new.spec.horizon
        statics = {name: new.column(name)[new.ends - 1] for name in new.spec.static}
        peers = [self._finder.of(take_arrays(statics, index)) for index in series]
        counts = [len(x.series) for x in peers]
        answers = self._under_plans(
            np.concatenate([x.series for x in peers]), series.repeat(counts)
        )
        answers = {name: cells.reshape(-1, horizon) for name, cells in answers.items()}
        by_series = zip(
            peers, np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1]), strict=True
        )
        pooled = joined_arrays([_pooled(x, take_arrays(answers, rows)) for x, rows in by_series])
        positions, steps = np.nonzero(self._is_wanted[series])
        times = new.times(self._places[series[positions], steps])
        answers = take_arrays(pooled, positions * horizon + steps)
        return StepForecasts(new, series[positions], steps + 1, times, answers)

    def _under_plans(self, peers: Array, series: Array) -> Arrays:
        """Forecast each of the `peers` under the plan of the new series at its index in `series`.

        The result has a row for each peer and step ahead.
        """
        new, schema, spec = self._new, self._new.schema, self._new.spec
        rows = self._history.instances(self._origins[peers])
        ahead = np.arange(len(rows)).reshape(len(peers), -1)[:, spec.context :]
        times = spec.clock.times(self._ticks[None], new.offsets[series, None])
        rows.column(schema, spec.time_column)[ahead] = times
        is_wanted = self._is_wanted[series]
        for name in spec.known:
            planned = new.column(name)[self._places[series]]
            rows.column(schema, name)[ahead[is_wanted]] = planned[is_wanted]
        return self._predict(inputs_of(schema, rows))


def _pooled(peers: Peers, answers: Arrays) -> Arrays:
    """Turn the `[peers, steps]` columns of one new series' peers into its own.

    Each peer is first scaled to the size that is expected of the new series. The prediction is the
    closest peers' mean. A quantile is the median of their predictions plus a distance, which joins
    two others as the deviations of independent errors do, by the root of their summed squares.
    `between` is how far that quantile of all peers' predictions lies from their median. `within` is
    how far a closest peer's own quantile lies from its prediction, on average.
    """
    answers = {name: cells * peers.factors[:, None] for name, cells in answers.items()}
    pooled = {name: cells[peers.is_closest].mean(axis=0) for name, cells in answers.items()}
    for name, level in quantile_levels(answers).items():
        means = answers["prediction"]
        centres = np.median(means[peers.is_closest], axis=0)
        between = np.quantile(means, level, axis=0, method="weibull") - np.median(means, axis=0)
        between *= _widening(len(means))
        within = pooled[name] - pooled["prediction"]
        signed_squares = between * np.abs(between) + within * np.abs(within)
        pooled[name] = centres + np.sign(signed_squares) * np.sqrt(np.abs(signed_squares))
    if all((cells >= 0).all() for cells in answers.values()):
        return {name: cells.clip(0) for name, cells in pooled.items()}
    return pooled


def _widening(count: int) -> float:
    """Return the factor that widens the spread of `count` peers into that of a further series.

    It is that of a prediction interval by Student's t, and nears 1 as the peers become many.
    """
    if count == 1:
        return 1
    student = stdtrit(count - 1, _WIDENED_LEVEL) / ndtri(_WIDENED_LEVEL)
    return student * np.sqrt((count + 1) / (count - 1))
