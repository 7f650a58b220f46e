"""Segments: groups of rows that are scored apart, by the value of one column.

Numbers are grouped by quantile, dates by period, and anything else by value.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from input_pipeline.column import Column
from input_pipeline.labels.target import numbers_first
from input_pipeline.sketches import Spread
from input_pipeline.values import BLANK, category_keys, positions_among
from utils.arrays import Array

_RANGES = 5  # Numbers are cut into quintiles.
_MOST_SINGLE_NUMBERS = 12  # Up to so many distinct numbers get a segment each.
_PERIODS = ("h", "D", "M", "Y")  # NumPy's names for hours, days, months and years.
_MOST_PERIODS = 36  # With more segments than this, the next longer period is used.
_LONG_NUMBER = 9  # From so many characters on, a fraction is rounded for its segment's name.


@dataclass(frozen=True)
class Segments:
    """A division of a column's values into named segments. Call it to assign values to them.

    Attributes:
        names: The segments' names. The last two are for other categories and for missing values.
        markers: For numbers and dates, each segment's least value. For categories, each one's key,
            which is an integer hash of its spelling, and then `BLANK`, the missing value's key.
    """

    names: list[str]
    markers: Array

    @classmethod
    def of_spread(cls, column: Column, spread: Spread) -> Self:
        """Divide a column of numbers or dates, given a sketch of its values' quantiles."""
        if not spread.count:
            return cls._named([], np.zeros(0))
        points = spread.points
        if column.kind == "datetime":
            return cls._of_periods(np.floor(points[[0, -1]]).astype("datetime64[s]"))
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
        """Give a segment to each of the first `most` categories, named by its first spelling."""
        keys = category_keys(column, spellings).tolist()
        named: dict[int, str] = {}
        for key, spelling in zip(keys, spellings, strict=True):
            if key != BLANK and len(named) < most:
                named.setdefault(key, spelling)
        order = sorted(named, key=lambda key: numbers_first(named[key]))
        return cls._named([named[key] for key in order], np.array([*order, BLANK]))

    @classmethod
    def of_values(cls, column: Column, values: Array, most: int) -> Self:
        """Divide a column, given its values in memory. `most` bounds the categories' segments."""
        if column.kind == "categorical":
            return cls.of_categories(column, column.spellings, most)
        return cls.of_spread(column, Spread.of(values, np.ones(len(values), np.int64)))

    def __call__(self, values: Array) -> Array:
        """Return the index in `names` of each value's segment.

        The values are floats for numbers and dates, and integer keys for categories.
        """
        other, missing = len(self.names) - 2, len(self.names) - 1
        if values.dtype.kind == "f":
            places = np.searchsorted(self.markers, values, "right") - 1
            return np.where(np.isnan(values), missing, places.clip(0))
        return np.where(values == BLANK, missing, positions_among(self.markers, values, other))

    @classmethod
    def _of_periods(cls, ends: Array) -> Self:
        """Divide the time between two `ends` into hours, days, months or years.

        It takes the shortest of those that gives at most `_MOST_PERIODS` segments, or else years.
        """
        for unit in _PERIODS:
            first, last = ends.astype(f"datetime64[{unit}]")
            if (last - first).astype(int) < _MOST_PERIODS:
                break
        starts = np.arange(first, last + 1)
        seconds = starts.astype("datetime64[s]").astype(np.float64)
        return cls._named(np.datetime_as_string(starts).tolist(), seconds)

    @classmethod
    def _named(cls, names: list[str], markers: Array) -> Self:
        """Build segments, adding names for other and for missing values that clash with none."""
        for rest in ("(other)", "(missing)"):
            while rest in names:
                rest = f"({rest})"
            names = [*names, rest]
        return cls(names, markers)


def members(places: Array) -> dict[int, Array]:
    """Return the positions of each segment's rows, given each row's segment."""
    order = np.argsort(places, kind="stable")
    present, starts = np.unique(places[order], return_index=True)
    return dict(zip(present.tolist(), np.split(order, starts[1:]), strict=False))


def _spelled(numbers: Sequence[float] | Array) -> list[str]:
    """Spell numbers, cutting long fractions to as few digits as keep them apart and in order."""
    exact = [repr(float(number)).removesuffix(".0") for number in numbers]
    for digits in range(4, 17):  # Significant digits. With 17, a float64 is exact.
        short = [
            text if len(text) < _LONG_NUMBER or "." not in text else _rounded(float(text), digits)
            for text in exact
        ]
        if len(set(short)) == len(set(exact)) and short == sorted(short, key=float):
            return short
    return exact


def _rounded(number: float, digits: int) -> str:
    """Spell a number with so many significant digits."""
    return repr(float(f"{number:.{digits}g}")).removesuffix(".0")
