"""Simple forecasts from a series' past, and their blend. Tensors are `[steps, series]`."""

from dataclasses import dataclass
from typing import Generic

import numpy as np

from input_pipeline.ops import Ops
from utils.arrays import Array, Operand, T

_LEAST_ERROR = 0.1  # In scales. Two short backtests cannot prove a smaller one.
_NEWEST = 1e-3  # A decay that takes the newest value that is known.


def cycles_of(season: int) -> int:
    """How many of a season's cycles are looked back on."""
    return 8 if season <= 200 else 3


def known_or(ops: Ops[T], values: T, other: Operand) -> T:
    return ops.where(ops.is_nan(values), other, values)


class Past(Generic[T]):
    """`length` steps up to an origin, NaN where unknown. The newest has the age 1."""

    def __init__(self, ops: Ops[T], values: T, length: int) -> None:
        self.ops, self.values, self.length = ops, values, length
        absent = ops.is_nan(values)
        self._sums = ops.where(absent, 0.0, values), ops.cast(~absent, "float64")

    def at(self, ages: Array, decay: float = 1) -> T:
        """The mean of the known values along the first axis of `[terms, steps]` ages.

        Each term counts `decay` times as much as the one before.
        """
        ops, inside = self.ops, (ages >= 1) & (ages <= self.length)
        places = self.length - np.clip(ages, 1, self.length)
        weights = (decay ** np.arange(len(ages))[:, None] * inside)[..., None]
        return self._ratio(*(ops.sum(ops.take(x, places) * weights, 0) for x in self._sums))

    def recent(self, count: int | None = None, decay: float = 1, skip: int = 0) -> T:
        """`[1, series]`: the same over `count` neighbours, after the `skip` newest."""
        ages = np.arange(self.length)[None, ::-1] - skip
        weights = decay ** np.maximum(ages, 0.0) * (ages >= 0) * (ages < (count or self.length))
        weights[weights < 1e-100] = 0
        return self._ratio(*(self.ops.matmul(weights, each) for each in self._sums))

    def count(self) -> T:
        return self.ops.sum(self._sums[1], 0)[None]

    def like(self, values: T, shorter: int = 0) -> "Past[T]":
        return Past(self.ops, values, self.length - shorter)

    def changes(self, lag: int) -> "Past[T]":
        return self.like(self.values[lag:] - self.values[: self.length - lag], lag)

    def sizes(self) -> "Past[T]":
        return self.like(self.ops.abs(self.values))

    def _ratio(self, total: T, weight: T) -> T:
        return total / self.ops.where(weight > 0, weight, np.nan)


def seasonal_ages(steps: Array, season: int, cycles: int) -> Array:
    """`[cycles, steps]`: the newest ages in the phase of each step. The first ahead is step 0."""
    return season * (1 + np.arange(cycles))[:, None] - steps % season


@dataclass(frozen=True)
class Smoothing:
    """A blend of simple forecasts, each weighed by how it did in the same series' recent past.

    `level` stands in where a series has no known value. `intermittent_above` is as in the plan.
    """

    horizon: int
    seasons: list[int]
    level: float
    intermittent_above: float | None = None

    @property
    def backtests(self) -> tuple[int, int]:
        """How many steps before the origin each starts."""
        return self.horizon, self.horizon + max(2, self.horizon // 2)

    @property
    def least_context(self) -> int:
        return max(self.backtests) + 2 * self.seasons[0] + 2

    def blend(self, past: Past[T], scale: T) -> tuple[T, T, list[T], list[T]]:
        """The forecast and its mean error in scales; then the same of each of its parts."""
        ops, parts = past.ops, self.parts(past)
        starts = [past.length - back for back in self.backtests]
        actual = ops.concatenate([past.values[x : x + self.horizon] for x in starts], 0)
        earlier = (self.parts(Past(ops, past.values[:x], x)) for x in starts)
        errors = []
        for tried in zip(*earlier, strict=True):
            misses = Past(ops, ops.abs(ops.concatenate(tried, 0) - actual), 2 * self.horizon)
            errors.append(known_or(ops, misses.recent() / scale, 1.0) + _LEAST_ERROR)

        def mean(terms: list[T], doubts: list[T]) -> T:
            weights = [ops.exp(ops.log(doubt) * -4.0) for doubt in doubts]
            first, *rest = (x * y for x, y in zip(terms, weights, strict=True))
            return sum(rest, first) / sum(weights[1:], weights[0])

        # A part may have been lucky in the backtests, so it also loses by straying from the others.
        doubts = errors
        for _ in range(2):
            blend = mean(parts, doubts)
            strays = (ops.sum(ops.abs(x - blend), 0)[None] / scale / self.horizon for x in parts)
            doubts = [error + stray for error, stray in zip(errors, strays, strict=True)]
        return mean(parts, doubts), mean(doubts, doubts), parts, errors

    def parts(self, past: Past[T]) -> list[T]:
        """`[horizon, series]` forecasts, the seasonal naive one first."""
        ops, season, steps = past.ops, self.seasons[0], np.arange(self.horizon)
        ages = seasonal_ages(steps, season, cycles_of(season))
        flat, cycles_ahead = np.zeros((self.horizon, 1)), (steps // season + 1.0)[:, None]
        overall = known_or(ops, past.recent(), self.level)
        level = known_or(ops, past.recent(decay=0.5 ** (1 / max(season, 4))), overall)
        naive, quick, slow = (known_or(ops, past.at(ages, x), level) for x in (_NEWEST, 0.5, 0.85))
        changes = past.changes(season)
        drifts = [
            changes.at(ages, 0.7),
            changes.recent(decay=0.6 ** (1 / season)),
            changes.recent(max(1, season // 8)),
        ]
        parts = [naive, quick, slow, level + flat]
        parts += [naive + known_or(ops, drift, 0.0) * cycles_ahead for drift in drifts]

        # A line through the past, a profile around it, and what these two leave.
        before, ahead = np.arange(-past.length, 0.0)[:, None], steps[:, None] * 1.0
        slope = known_or(ops, changes.recent(), 0.0) / season
        straight = past.like(past.values - slope * before)
        phases = seasonal_ages(np.arange(season), season, past.length // season + 1)
        profile = known_or(ops, straight.at(phases), known_or(ops, straight.recent(), overall))
        rest = past.like(straight.values - ops.take(profile, np.arange(-past.length, 0) % season))
        expected = ops.take(profile, steps % season)
        parts += [expected + slope * ahead, expected + known_or(ops, rest.recent(1), 0.0)]
        parts.append(expected + known_or(ops, rest.recent(decay=0.5 ** (1 / season)), 0.0))
        for longer in self.seasons[1:]:
            echo = known_or(ops, rest.at(seasonal_ages(steps, longer, 4), 0.7), 0.0)
            shift = rest.recent(2 * season) - rest.recent(2 * season, skip=longer)
            parts += [expected + slope * ahead + echo + x for x in (0, known_or(ops, shift, 0.0))]
        if self.intermittent_above is None:
            return parts

        # The last amount of an intermittent series says little, so all parts are its long mean.
        half_life = past.length / season / 2  # In cycles.
        means = known_or(ops, past.at(phases, 0.5 ** (1 / half_life)), overall)
        means = ops.take(means, steps % season)
        is_intermittent = _intermittency(past, season) > self.intermittent_above
        return [ops.where(is_intermittent, means, part) for part in parts]


def _intermittency(past: Past[T], season: int) -> T:
    """Return `[1, series]`: the share of amounts other than 0 that had a 0 one season before.

    Zeros that follow the season, such as those of nights and Sundays, do not count.
    """
    ops = past.ops
    is_active = past.like(ops.cast(ops.abs(past.values) > 0, "float64") + past.values * 0)
    active_share = is_active.recent()
    # Each run of activity makes two changes: its start and its end.
    starts = is_active.changes(season).sizes().recent() / 2
    return starts / ops.where(active_share > 0, active_share, np.nan)
