"""Statistics of many ranges of rows, by a segment tree.

For n rows and q ranges it takes n + q log n steps, however much the ranges overlap. Differences
of running sums would be as quick, but one huge value would spoil every sum after it.

A *state* sums up some values in a few numbers, so that two states can be merged into one. An array
of states has the shape `[numbers, rows, columns]`. Missing values are NaN, and are passed over.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from utils.arrays import Array

# The places of the numbers in a state. The states of `SUM` and `MOMENTS` both start with the count.
COUNT = 0
TOTAL = 1  # In a state of `SUM`.
EXTREME = 0  # The only number in a state of `MIN` or `MAX`.
# The rest are in a state of `MOMENTS`.
VALUE_MEAN = 1
TIME_MEAN = 2
VALUE_SQUARES = 3  # The sum of the values' squared deviations from their mean.
TIME_SQUARES = 4  # The sum of the times' squared deviations from their mean.
CROSS_PRODUCTS = 5  # The sum of the products of those two deviations.


@dataclass(frozen=True)
class Reducer:
    """A way to sum up values.

    Attributes:
        states: Makes the state of each single value, from the values as `[rows, columns]` and their
            times as `[rows, 1]`.
        merge: Merges two arrays of states, pair by pair.
    """

    states: Callable[[Array, Array], Array]
    merge: Callable[[Array, Array], Array]

    def of_ranges(self, values: Array, times: Array, starts: Array, ends: Array) -> Array:
        """Return each column's state in each range of rows, from its start up to before its end.

        Each round merges neighbours, and so halves the array. A range first takes in any state at
        its edges whose neighbour lies outside it.
        """
        level = self.states(values, times[:, None])
        empty_state = self.states(np.full((1, values.shape[1]), np.nan), np.zeros((1, 1)))
        results = np.repeat(empty_state, len(starts), axis=1)
        unfinished = np.flatnonzero(starts < ends)
        starts, ends = starts[unfinished], ends[unfinished]
        while len(unfinished):
            for is_odd, edges in ((starts % 2 == 1, starts), (ends % 2 == 1, ends - 1)):
                ranges = unfinished[is_odd]
                results[:, ranges] = self.merge(results[:, ranges], level[:, edges[is_odd]])
            level = self.merge(level[:, :-1:2], level[:, 1::2])
            starts, ends = (starts + 1) // 2, ends // 2
            has_rows_left = starts < ends
            unfinished, starts, ends = (
                unfinished[has_rows_left],
                starts[has_rows_left],
                ends[has_rows_left],
            )
        return results


def _count_and_sum(values: Array, times: Array) -> Array:
    """Return the state of `SUM` for each single value."""
    is_known = ~np.isnan(values)
    return np.stack([is_known, np.where(is_known, values, 0)])


def _value(values: Array, times: Array) -> Array:
    """Return the state of `MIN` or `MAX` for each single value, which is the value itself."""
    return values[None]


def _moments(values: Array, times: Array) -> Array:
    """Return the state of `MOMENTS` for each single value, which has no deviations yet."""
    is_known = ~np.isnan(values)
    is_timed = is_known & np.isfinite(times)
    zeros = np.zeros(values.shape)
    means = np.where(is_known, values, 0), np.where(is_timed, times, 0)
    return np.stack([is_known, *means, zeros, zeros, zeros])


def _merge_moments(first: Array, second: Array) -> Array:
    """Merge by the pairwise formula of Chan, Golub and LeVeque, which loses no precision."""
    merged = first + second
    share_of_second = second[COUNT] / np.maximum(merged[COUNT], 1)
    value_step = second[VALUE_MEAN] - first[VALUE_MEAN]
    time_step = second[TIME_MEAN] - first[TIME_MEAN]
    merged[VALUE_MEAN] = first[VALUE_MEAN] + share_of_second * value_step
    merged[TIME_MEAN] = first[TIME_MEAN] + share_of_second * time_step
    weight = first[COUNT] * share_of_second
    merged[VALUE_SQUARES] += weight * value_step * value_step
    merged[TIME_SQUARES] += weight * time_step * time_step
    merged[CROSS_PRODUCTS] += weight * value_step * time_step
    return merged


SUM = Reducer(_count_and_sum, np.add)  # Its state is the count and the sum.
MIN = Reducer(_value, np.fmin)
MAX = Reducer(_value, np.fmax)
MOMENTS = Reducer(_moments, _merge_moments)
