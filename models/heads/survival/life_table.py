"""Kaplan-Meier curves, and the intervals into which a survival model cuts time.

`labels` are `[rows, 2]`: each row's duration, and 1 if its event happened then or 0 if the row was
censored.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from input_pipeline.labels.target import LifeTable
from utils.arrays import Array

# The intervals hold equally many events. More of them would follow the curve more closely, but
# every learner's time grows with their number.
_MOST_INTERVALS, _LEAST_EVENTS_PER_INTERVAL = 16, 10
_QUARTILES = (0.25, 0.5, 0.75)


@dataclass(frozen=True)
class StepCurve:
    """A curve that starts at 1, and steps down to the next of its `shares` at each of `times`."""

    times: Array
    shares: Array

    def at(self, times: Array) -> Array:
        """Return the curve's values at these times, after any step that it takes there."""
        return np.r_[1, self.shares][np.searchsorted(self.times, times, "right")]

    def just_before(self, times: Array) -> Array:
        return np.r_[1, self.shares][np.searchsorted(self.times, times, "left")]


def kaplan_meier(labels: Array, weights: Array | None) -> StepCurve:
    """Estimate the share of rows whose event comes later than each time."""
    times, at_risk, events, _ = _counts_by_time(labels, weights)
    return StepCurve(times, np.cumprod(1 - events / at_risk))


def censoring_curve(labels: Array, weights: Array | None) -> StepCurve:
    """Estimate the share of rows that would still be observed after each time.

    Where an event and a censoring have the same time, the event counts as the earlier.
    """
    times, at_risk, events, censored = _counts_by_time(labels, weights)
    hazards = np.divide(censored, at_risk - events, out=np.zeros(len(times)), where=censored > 0)
    return StepCurve(times, np.cumprod(np.maximum(0, 1 - hazards)))


def default_times(labels: Array) -> tuple[float, ...]:
    """Return the quartiles of the events' durations, each cut down to two significant digits."""
    quartiles = np.quantile(labels[labels[:, 1] == 1, 0], _QUARTILES, method="inverted_cdf")
    units = 10 ** (np.floor(np.log10(np.where(quartiles > 0, quartiles, 1))) - 1)
    rounded = (float(f"{x:.2g}") for x in np.floor(quartiles / units + 1e-9) * units)
    return tuple(sorted(set(rounded)))


def life_table_of(
    labels: Array, weights: Array | None, times: Sequence[float], longest: float
) -> LifeTable:
    """Cut the time up to the `longest` duration into intervals, of which one ends at each time."""
    has_event = labels[:, 1] == 1
    durations = labels[has_event, 0]
    count = int(np.clip(len(durations) // _LEAST_EVENTS_PER_INTERVAL, 1, _MOST_INTERVALS))
    quantiles = np.quantile(durations, np.arange(1, count) / count, method="inverted_cdf")
    ends = np.unique(np.r_[quantiles, times, longest])
    intervals = np.searchsorted(ends[:-1], durations)
    counts = np.bincount(intervals, minlength=len(ends))
    means = np.bincount(intervals, durations, len(ends)) / np.maximum(counts, 1)
    middles = (np.r_[0, ends[:-1]] + ends) / 2
    return LifeTable(
        ends=ends.tolist(),
        survival=kaplan_meier(labels, weights).at(ends).tolist(),
        event_times=np.where(counts > 0, means, middles).tolist(),
    )


def _counts_by_time(labels: Array, weights: Array | None) -> tuple[Array, Array, Array, Array]:
    """Return the distinct durations, and the weight at risk, of events and censored at each."""
    weights = np.ones(len(labels)) if weights is None else weights
    times, ids = np.unique(labels[:, 0], return_inverse=True)
    events = np.bincount(ids, weights * labels[:, 1])
    censored = np.bincount(ids, weights * (1 - labels[:, 1]))
    return times, np.cumsum((events + censored)[::-1])[::-1], events, censored
