"""Sentinels: runs of nines, such as -9999 among temperatures, that stand for a missing number.

A feature's sentinel reaches the model as it was written, whether from a file or a request.
`Sentinels` then makes it NaN and adds an indicator column, so that any learner can tell it from a
blank. In a target, or where an example has several rows, it is simply missing.

`ops` holds the array operations of a back end (NumPy, TensorFlow or ONNX), whose arrays are `T`.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from input_pipeline.column import Column
from input_pipeline.ops import Ops
from input_pipeline.schema import Schema
from input_pipeline.values import Values
from utils.arrays import Array, T

_NINES = re.compile(r"-?99+(\.9+)?")
# Surveys and instruments have further codes next to the nines, such as 998 or -8888.
_NEIGHBOUR = re.compile(r"-?(9+[5-8]|([6-8])\2+)")

# How far beyond the other numbers a sentinel lies, in widths of their range. In the adult data set
# the capital gain of 99999, which is a real cap, lies 1.4 widths out.
_FAR_GAP = 3
_FAR_GAP_BELOW_ZERO = 0.5  # Nobody measures -999 again and again, whereas 999 is a usual cap.
_FAR_GAP_ALONE = 30  # For a positive number that only one row has.
_FAR_GAP_OF_PRICES = 1000  # Prices end in nines on purpose.
# In a long tail a wide gap is natural. So with the largest and the median of the other magnitudes,
# a sentinel also needs nines / largest > (largest / median) ** _TAIL_POWER.
_TAIL_POWER = 1.25
_FEWEST_OTHERS = 5  # Fewer rows do not show a column's range.


def _is_nines(number: float) -> bool:
    return bool(_NINES.fullmatch(f"{number:.15g}"))


def _count_codes(points: Array) -> int:
    """Count the leading points that may be codes: a run of nines, then any of its neighbours."""
    for count, point in enumerate(points):
        if not _is_nines(point) and not (count and _NEIGHBOUR.fullmatch(f"{point:.15g}")):
            return count
    return len(points)


def implausible_nines(points: Array, counts: Array, *, are_prices: bool = False) -> list[float]:
    """Return the runs of nines at either end of a column that lie too far out to be measured.

    `points` are the column's distinct numbers in rising order, and `counts` says how many rows hold
    each. The result includes neighbouring codes, such as 998 beside 999.
    """
    first = _count_codes(points[points < 0])
    last = len(points) - _count_codes(points[points > 0][::-1])
    if last - first < 2 or counts[first:last].sum() < _FEWEST_OTHERS:
        return []
    # From the inside outward, since a plausible 99 is one of the others for the 999 beyond it.
    while first and not _is_too_low(points[first - 1], counts[first - 1], points[first:last]):
        first -= 1
    while last < len(points) and not _is_too_high(
        points[last], counts[last], points[first:last], are_prices=are_prices
    ):
        last += 1
    return [*points[:first].tolist(), *points[last:].tolist()]


def unforeseen_sentinels(numbers: Array, column: Column) -> list[float]:
    """Return the negative runs of nines in a new file that lie far below all training's numbers.

    Positive ones are left alone, since amounts grow.
    """
    known = column.quantiles
    if not known or known[0] == known[-1] or not (is_low := numbers < min(known[0], 0)).any():
        return []
    bounds = np.array([known[0], known[-1]])
    nines = (x for x in np.unique(numbers[is_low]).tolist() if _is_nines(x))
    return [x for x in nines if x not in column.sentinels and _is_too_low(x, 1, bounds)]


def _is_too_low(nines: float, count: float, others: Array) -> bool:
    """Tell whether negative nines in `count` rows are a sentinel below the sorted `others`."""
    gap = (others[0] - nines) / np.ptp(others)
    if count > 1:
        return bool(others[0] >= 0 or gap > _FAR_GAP_BELOW_ZERO)
    return bool(gap > _FAR_GAP)


def _is_too_high(nines: float, count: float, others: Array, *, are_prices: bool) -> bool:
    """Tell whether positive nines in `count` rows are a sentinel above the sorted `others`."""
    gap = (nines - others[-1]) / np.ptp(others)
    if are_prices:
        return bool(gap > _FAR_GAP_OF_PRICES)
    if gap <= (_FAR_GAP if count > 1 else _FAR_GAP_ALONE):
        return False
    sizes = np.abs(others[others != 0])
    return bool(nines / sizes.max() > (sizes.max() / np.median(sizes)) ** _TAIL_POWER)


def keeps_sentinels(column: Column, schema: Schema) -> bool:
    """Tell whether the model sees where this column's sentinels were, or only missing values."""
    return column.role == "feature" and not schema.framing.example_shape


def without_sentinels(ops: Ops[T], numbers: T, columns: Sequence[Column]) -> T:
    """Replace each column's sentinels with NaN. The last axis of `numbers` has the `columns`."""
    for nth in range(max((len(column.sentinels) for column in columns), default=0)):
        by_column = [x.sentinels[nth] if nth < len(x.sentinels) else np.nan for x in columns]
        numbers = ops.where(numbers == np.array(by_column), np.nan, numbers)
    return numbers


def with_gaps(ops: Ops[T], rows: Values[T], schema: Schema) -> Values[T]:
    """Return the values of the schema's features, with NaN in place of their sentinels."""
    columns = schema.features("numeric", "datetime")
    return replace(rows, numbers=without_sentinels(ops, rows.numbers, columns))


class Sentinels:
    """Makes the sentinels of a schema's features missing, and adds an indicator column for each.

    Attributes:
        schema: The schema of the result, with the indicator columns after all others.
    """

    def __init__(self, schema: Schema) -> None:
        self._source = schema
        columns = schema.features("numeric", "datetime")
        pairs = [(place, x) for place, column in enumerate(columns) for x in column.sentinels]
        self._places = [place for place, _ in pairs]
        self._sentinels = np.array([sentinel for _, sentinel in pairs])
        indicators = [_indicator_column(columns[place], sentinel) for place, sentinel in pairs]
        self.schema = schema.with_columns([*schema.columns, *indicators])

    def __call__(self, ops: Ops[T], rows: Values[T]) -> Values[T]:
        is_sentinel = ops.columns(rows.numbers, self._places) == self._sentinels
        indicators = ops.cast(is_sentinel, "float64")
        numbers = with_gaps(ops, rows, self._source).numbers
        return replace(rows, numbers=ops.concatenate([numbers, indicators]))


def _indicator_column(column: Column, sentinel: float) -> Column:
    """Describe a column of 0 and 1, which stays unscaled as the indicator of a blank does."""
    name = f"{column.name} is {sentinel:.15g}"
    return Column(name=name, kind="numeric", distinct=2, std=1, quantiles=[0, 1])
