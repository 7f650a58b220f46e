"""Sentinels: runs of nines, such as -9999 among temperatures, that stand for a missing number.

A feature's sentinel reaches the model as it was written, by every way in. `Sentinels` then makes
it a gap and adds a column that says where it was, so that any learner can tell it from a blank.
In a target, or where an example has several rows, it is only a gap.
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
# A gap beyond the other numbers, in widths of their range. adult's capital gain of 99999 has 1.4.
_FAR_GAP = 3
_FAR_GAP_BELOW_ZERO = 0.5  # Nobody measures -999 again and again, whereas 999 is a usual cap.
_FAR_GAP_ALONE = 30  # For a positive number that only one row has.
_FAR_GAP_OF_PRICES = 1000  # Prices end in nines on purpose.
# In a long tail a wide gap is natural. So the nines must also exceed the largest other number by a
# greater factor than that exceeds the middle one, raised to this power.
_TAIL_POWER = 1.25
_FEWEST_OTHERS = 5


def is_nines(number: float) -> bool:
    return bool(_NINES.fullmatch(f"{number:.15g}"))


def implausible_nines(points: Array, counts: Array, *, are_prices: bool = False) -> list[float]:
    """The runs of nines at either end of a column that lie too far out to be measurements.

    `points` are the column's distinct numbers in rising order, and `counts` their rows.
    """
    first, last = 0, len(points)
    while first < last and points[first] < 0 and is_nines(points[first]):
        first += 1
    while first < last and points[last - 1] > 0 and is_nines(points[last - 1]):
        last -= 1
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
    """The negative runs of nines among a new file's numbers that lie far below all of training's.

    Positive ones are left alone, since amounts grow.
    """
    known = column.quantiles
    if not known or known[0] == known[-1] or not (is_low := numbers < min(known[0], 0)).any():
        return []
    bounds = np.array([known[0], known[-1]])
    nines = (x for x in np.unique(numbers[is_low]).tolist() if is_nines(x))
    return [x for x in nines if x not in column.sentinels and _is_too_low(x, 1, bounds)]


def _is_too_low(nines: float, count: float, others: Array) -> bool:
    gap = (others[0] - nines) / np.ptp(others)
    if count > 1:
        return bool(others[0] >= 0 or gap > _FAR_GAP_BELOW_ZERO)
    return bool(gap > _FAR_GAP)


def _is_too_high(nines: float, count: float, others: Array, *, are_prices: bool) -> bool:
    gap = (nines - others[-1]) / np.ptp(others)
    if are_prices:
        return bool(gap > _FAR_GAP_OF_PRICES)
    if gap <= (_FAR_GAP if count > 1 else _FAR_GAP_ALONE):
        return False
    sizes = np.abs(others[others != 0])
    return bool(nines / sizes.max() > (sizes.max() / np.median(sizes)) ** _TAIL_POWER)


def keeps_sentinels(column: Column, schema: Schema) -> bool:
    """Whether the model sees where this column's sentinels were. Elsewhere they are mere gaps."""
    return column.role == "feature" and not schema.framing.example_shape


def without_sentinels(ops: Ops[T], numbers: T, columns: Sequence[Column]) -> T:
    """The numbers, whose last axis has these columns, with NaN in place of each one's sentinels."""
    for nth in range(max((len(column.sentinels) for column in columns), default=0)):
        by_column = [x.sentinels[nth] if nth < len(x.sentinels) else np.nan for x in columns]
        numbers = ops.where(numbers == np.array(by_column), np.nan, numbers)
    return numbers


def with_gaps(ops: Ops[T], rows: Values[T], schema: Schema) -> Values[T]:
    """Return the values of the schema's features, with gaps in place of their sentinels."""
    columns = schema.features("numeric", "datetime")
    return replace(rows, numbers=without_sentinels(ops, rows.numbers, columns))


class Sentinels:
    """Turns the sentinels of a schema's features into gaps, and marks each in a column of its own.

    `schema` has those further columns, after all others.
    """

    def __init__(self, schema: Schema) -> None:
        self._source, columns = schema, schema.features("numeric", "datetime")
        pairs = [(place, x) for place, column in enumerate(columns) for x in column.sentinels]
        self._places = [place for place, _ in pairs]
        self._sentinels = np.array([sentinel for _, sentinel in pairs])
        marks = [_mark(columns[place], sentinel) for place, sentinel in pairs]
        self.schema = schema.model_copy(update={"columns": [*schema.columns, *marks]})

    def __call__(self, ops: Ops[T], rows: Values[T]) -> Values[T]:
        marks = ops.cast(ops.columns(rows.numbers, self._places) == self._sentinels, "float64")
        numbers = with_gaps(ops, rows, self._source).numbers
        return replace(rows, numbers=ops.concatenate([numbers, marks]))


def _mark(column: Column, sentinel: float) -> Column:
    """A column of 0 and 1, which stays unscaled as the indicator of a blank does."""
    name = f"{column.name} is {sentinel:.15g}"
    return Column(name=name, kind="numeric", distinct=2, std=1, quantiles=[0, 1])
