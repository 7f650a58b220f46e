"""Rows grouped by a column: numbers by quantile, dates by period, and anything else by value."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from input_pipeline.column import Column
from input_pipeline.labels.target import numbers_first
from input_pipeline.sketches import Spread
from input_pipeline.values import category_keys
from utils.arrays import Array

_RANGES, _MOST_SINGLE_NUMBERS, _MOST_PERIODS = 5, 12, 36
_PERIODS = ("h", "D", "M", "Y")


@dataclass(frozen=True)
class Segments:
    """Each segment has a name, and one of the `marks`: its least number, or its category's key.

    Two more `names` follow, for other categories and for missing values.
    """

    names: list[str]
    marks: Array

    @classmethod
    def of_spread(cls, column: Column, spread: Spread) -> Self:
        if not spread.count:
            return cls._named([], np.zeros(0))
        points = spread.points
        if column.kind == "datetime":
            return cls._periods(np.floor(points[[0, -1]]).astype("datetime64[s]"))
        if len(points) <= _MOST_SINGLE_NUMBERS:
            return cls._named(_spelled(points), points)
        *edges, end = spread.quantiles(_RANGES + 1)
        # A value that fills a whole range, as 0 may, gets a segment of its own.
        common = [low for low, high in pairwise(edges) if low == high < end]
        starts = sorted({*edges, *points[np.searchsorted(points, common, "right")]})
        *lows, high = _spelled([*starts, end])
        names = [*(f"[{x}, {y})" for x, y in pairwise(lows)), f"[{lows[-1]}, {high}]"]
        return cls._named(names, np.array(lows, np.float64))

    @classmethod
    def of_categories(cls, column: Column, spellings: Sequence[str], most: int) -> Self:
        """Of the first `most` categories among these spellings, each under its first one."""
        *keys, blank = category_keys(column, [*spellings, ""]).tolist()
        named: dict[int, str] = {}
        for key, spelling in zip(keys, spellings, strict=True):
            if key != blank and len(named) < most:
                named.setdefault(key, spelling)
        order = sorted(named, key=lambda key: numbers_first(named[key]))
        return cls._named([named[key] for key in order], np.array([*order, blank]))

    @classmethod
    def of_values(cls, column: Column, values: Array, most: int) -> Self:
        """Of a model's own column, whose values are in memory."""
        if column.kind == "categorical":
            return cls.of_categories(column, column.spellings, most)
        return cls.of_spread(column, Spread.of(values, np.ones(len(values), np.int64)))

    def __call__(self, values: Array) -> Array:
        """Each value's place among the `names`."""
        other, missing = len(self.names) - 2, len(self.names) - 1
        if values.dtype.kind == "f":
            places = np.searchsorted(self.marks, values, "right") - 1
            return np.where(np.isnan(values), missing, places.clip(0))
        order = np.argsort(self.marks)
        places = order[np.searchsorted(self.marks[order], values).clip(0, len(order) - 1)]
        return np.where(self.marks[places] == values, places + (places == other), other)

    @classmethod
    def _periods(cls, ends: Array) -> Self:
        """The shortest of which few cover the range."""
        for unit in _PERIODS:
            first, last = ends.astype(f"datetime64[{unit}]")
            if (last - first).astype(int) < _MOST_PERIODS:
                break
        starts = np.arange(first, last + 1)
        seconds = starts.astype("datetime64[s]").astype(np.float64)
        return cls._named(np.datetime_as_string(starts).tolist(), seconds)

    @classmethod
    def _named(cls, names: list[str], marks: Array) -> Self:
        for rest in ("(other)", "(missing)"):
            while rest in names:
                rest = f"({rest})"
            names = [*names, rest]
        return cls(names, marks)


def members(places: Array) -> dict[int, Array]:
    """The positions of each segment's rows, for the segments that have any."""
    order = np.argsort(places, kind="stable")
    present, starts = np.unique(places[order], return_index=True)
    return dict(zip(present.tolist(), np.split(order, starts[1:]), strict=False))


def _spelled(numbers: Sequence[float] | Array) -> list[str]:
    """Long fractions are cut to as few digits as keep the numbers apart."""
    exact = [repr(float(number)).removesuffix(".0") for number in numbers]
    for digits in range(4, 17):
        short = [
            text if len(text) < 9 or "." not in text else _spelled_to(float(text), digits)
            for text in exact
        ]
        if len(set(short)) == len(set(exact)) and short == sorted(short, key=float):
            return short
    return exact


def _spelled_to(number: float, digits: int) -> str:
    return repr(float(f"{number:.{digits}g}")).removesuffix(".0")
