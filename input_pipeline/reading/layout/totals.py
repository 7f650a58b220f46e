"""Rows at the end of a table that hold its column sums or means rather than data.

Adding up a table takes a pass over it. So `count_suspects` first looks at the last few rows only,
which clears nearly every table, and `find_totals` adds up the columns of the rest.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from input_pipeline.cells.numbers import read_numbers, usable
from input_pipeline.ops import ARRAYS
from input_pipeline.reading.block import Cells
from input_pipeline.reading.layout.rows import Row
from input_pipeline.reading.pool import pools
from utils.arrays import Array
from utils.errors import InputError

_SUM = (
    r"(?:grand |sub)?total[se]?(?: .{1,30})?|totaal|sum[sa]?|summe|somme|(?:ins)?gesamt\w*|overall"
)
_MEAN = r"mean|average|avg|mittelwert|durchschnitt|moyenne"
_OTHER_STATISTIC = r"min(?:imum)?|max(?:imum)?|median|count|std|st\.? ?dev"
_SUM_LABEL = re.compile(rf"(?i)\W*(?:{_SUM})\W*")
_MEAN_LABEL = re.compile(rf"(?i)\W*(?:{_MEAN})\W*")
_ANY_LABEL = re.compile(rf"(?i)\W*(?:{_SUM}|{_MEAN}|{_OTHER_STATISTIC})\W*")
_SUBTOTAL_LABEL = r"(?is).*(?:total|summe)\b.*"

_MAX_ROWS = 6  # Total, mean, minimum, maximum, median and count.
_MIN_SUMS = 2  # One column's last number may be its sum by chance.
_MIN_ADDENDS = 3  # Among small whole numbers, 1 + 1 = 2 is often chance too.
_MIN_SHARE = 0.25  # The share of a row's numbers that must be sums. Others may be means or ratios.
# In a table of fewer rows, a last row is often the sum of some columns by chance.
_MANY_ROWS, _MIN_SHARE_WITH_FEW_ROWS = 10, 0.75
# How far a total may be from the sum of the rounded cells above it, as a share of that sum.
_TOLERANCE, _TOLERANCE_WITH_LABEL = 0.005, 0.05
# The square of a sum of n numbers of both signs is about n times that of one of them. So a last
# row may hold such sums if its squares average more than this many times those of the rows above.
_LARGE_SQUARE = 6


@dataclass(frozen=True)
class Totals:
    """How many of a table's last `rows` to leave out, and the `notices` that tell the user."""

    rows: int = 0
    notices: Sequence[str] = ()


def find_totals(
    name: str, last_rows: Sequence[Row], read_above: Callable[[int], Iterable[Sequence[Cells]]]
) -> Totals:
    """Decide which of a table's last rows are totals, by comparing them with the columns' sums.

    A grand total below subtotals is refused, since those would be learned.

    Args:
        name: What messages call the table.
        last_rows: Its last few dozen rows.
        read_above: Given a count, reads the table without that many last rows, and gives the
            columns of each batch of rows. It is only called if some rows are suspect.
    """
    if not (count := count_suspects(last_rows)):
        return Totals()
    suspects = last_rows[-count:]
    # The decimal mark is not settled yet, so a match under either counts.
    readings = [_ColumnSums(len(suspects[0]), mark) for mark in ".,"]
    labels = {
        position: cell
        for row in suspects
        for position, cell in enumerate(row)
        if _SUM_LABEL.fullmatch(cell)
    }
    has_subtotals = False
    for columns in read_above(count):
        for sums in readings:
            sums.add(columns)
        for cells in (columns[position] for position in labels):
            is_subtotal = ARRAYS.matches(cells.texts, _SUBTOTAL_LABEL)
            has_subtotals |= bool(cells.counts()[is_subtotal].any())
    for row in suspects:
        if any(sums.match(row) for sums in readings):
            rows = "row, which holds" if count == 1 else f"{count} rows, which hold"
            return Totals(count, [f"{name}: left out the last {rows} the columns' totals."])
        count -= 1  # That row is data, so it counts towards the sums for the next one.
        for sums in readings:
            sums.add([Cells.of(pa.array([cell])) for cell in row])
    if has_subtotals and any(sums.are_thrice(suspects[-1]) for sums in readings):
        raise InputError(
            f"{name} ends in a grand total, and has rows of subtotals among its data. Remove "
            "those rows, or they would be learned as examples."
        )
    if not labels:
        return Totals()
    label = next(iter(labels.values()))
    return Totals(0, [f"{name}: the row {label!r} does not hold the sums, so it is read as data."])


def count_suspects(last_rows: Sequence[Row]) -> int:
    """Return how many of a table's last rows may be totals, judging by its last few dozen."""
    count, limit = 0, min(_MAX_ROWS, len(last_rows) - 1)
    while count < limit and _has_label(last_rows[-count - 1], last_rows[: -count - 1]):
        count += 1
    if count or not last_rows:
        return count
    # Only these columns can end in a sum. Reading the others would slow a folder of small files.
    positions = [index for index, cell in enumerate(last_rows[-1]) if re.search("[1-9]", cell)]
    if len(positions) < _MIN_SUMS:
        return 0
    texts = pa.array([row[index] for row in last_rows for index in positions], pa.string())
    for mark in _possible_decimal_marks(texts):
        numbers = _numbers(texts, mark).reshape(len(last_rows), -1)
        if _could_be_sums(numbers[-1], numbers[:-1]):
            return 1
    return 0


def _has_label(row: Row, above: Sequence[Row]) -> bool:
    """Tell whether a row has a cell such as `Total` that its column does not have `above`."""
    return any(
        _ANY_LABEL.fullmatch(cell) and all(other[position] != cell for other in above)
        for position, cell in enumerate(row)
    )


def _could_be_sums(last: Array, above: Array) -> bool:
    """Tell whether the last row's numbers could be sums over rows that end with those `above`.

    `last` is `[columns]` and `above` is `[rows, columns]`, with NaN where a cell is no number.
    """
    filled = np.nan_to_num(last) != 0
    if filled.sum() < _MIN_SUMS:
        return False
    if len(above) < _MIN_ADDENDS:
        return True  # Too few rows are in sight to tell.
    last, above = last[filled], np.nan_to_num(above[:, filled])
    sums = above.sum(axis=0)
    needed = max(_MIN_SUMS, _MIN_SHARE * len(last))
    if np.isclose(last, sums, rtol=_TOLERANCE_WITH_LABEL).sum() >= needed:
        return True
    # Without changes of sign, the sum of all rows is at least that of the last few.
    is_signed = (above > 0).any(axis=0) & (above < 0).any(axis=0)
    is_large = ~is_signed & (np.abs(last) >= np.abs(sums) * (1 - _TOLERANCE_WITH_LABEL))
    is_dense = np.count_nonzero(above, axis=0) >= _MIN_ADDENDS
    if (is_large & is_dense).any():
        return bool((is_large | is_signed).sum() >= needed)
    squares = last[is_signed] ** 2 / (above[:, is_signed] ** 2).mean(axis=0)
    return bool(len(squares) >= needed and squares.mean() > _LARGE_SQUARE)


def _possible_decimal_marks(texts: pa.StringArray) -> str:
    """Return the decimal marks to try, as the characters of a string.

    The comma is tried too if some text reads two ways, as 1.234 does, and none has a clear decimal
    point, as 0.125 and 1.5 do.
    """
    if ARRAYS.matches(texts, r"-?(?:0\.\d+|\d+\.\d\d?)").any():
        return "."
    return ".," if ARRAYS.matches(texts, r"\D*[1-9]\d{0,2}[.,]\d{3}\D*").any() else "."


def _numbers(texts: pa.StringArray, mark: str) -> Array:
    """Read texts as numbers with this decimal mark. Other texts become NaN."""
    return usable(ARRAYS, read_numbers(ARRAYS, texts, mark), [])


class _ColumnSums:
    """What the numbers of each column add up to, when they are read with one decimal mark."""

    def __init__(self, width: int, mark: str) -> None:
        self._mark = mark
        self._sums, self._largest, self._counts, self._non_zeros = np.zeros((4, width))

    def add(self, columns: Sequence[Cells]) -> None:
        """Add a batch of rows. Each distinct text is read once, and weighted by its count."""
        for pool in pools(dict(enumerate(columns))):
            pooled = _numbers(pool.texts, self._mark)
            for position, part in zip(pool.names, pool.parts, strict=True):
                present = ~np.isnan(pooled[part]) & (pool.counts[part] > 0)
                numbers, counts = pooled[part][present], pool.counts[part][present]
                self._sums[position] += numbers @ counts
                self._largest[position] = np.abs(numbers).max(initial=self._largest[position])
                self._counts[position] += counts.sum()
                self._non_zeros[position] += counts[numbers != 0].sum()

    def match(self, row: Row) -> bool:
        """Tell whether the row holds the sums, or is labelled as the means and holds those."""
        numbers = self._read(row)
        filled = (numbers != 0) & (self._counts > 0)
        if any(map(_MEAN_LABEL.fullmatch, row)):
            is_mean = self._is_near(row, self._sums / np.maximum(self._counts, 1), _TOLERANCE)
            return bool(filled.any() and is_mean[filled].all())
        if any(map(_SUM_LABEL.fullmatch, row)):
            is_sum = self._is_near(row, self._sums, _TOLERANCE_WITH_LABEL)
            needed = max(1, _MIN_SHARE * filled.sum())
        else:
            is_sum = self._is_near(row, self._sums, _TOLERANCE) & (self._non_zeros >= _MIN_ADDENDS)
            share = _MIN_SHARE if self._counts.max() >= _MANY_ROWS else _MIN_SHARE_WITH_FEW_ROWS
            needed = max(_MIN_SUMS, share * filled.sum())
        is_beyond_data = (is_sum & (np.abs(numbers) > self._largest)).any()
        return bool(is_beyond_data and is_sum.sum() >= needed)

    def are_thrice(self, row: Row) -> bool:
        """Tell whether some column's sum is three times the row's cell.

        That marks a grand total, once the sum covers the data, the subtotals and the row itself.
        """
        return bool(self._is_near(row, self._sums / 3, _TOLERANCE).any())

    def _read(self, row: Row) -> Array:
        """Return the row's numbers, with 0 for the other cells."""
        return np.nan_to_num(_numbers(pa.array(row, pa.string()), self._mark))

    def _is_near(self, row: Row, wanted: Array, tolerance: float) -> Array:
        """Mark the cells that are not zero, and are the `wanted` numbers but for rounding."""
        # The digits after a cell's last point or comma show how finely it was rounded.
        fractions = (re.search(r"(?<=[.,])\d+(?=\D*$)", cell) for cell in row)
        decimals = np.array([len(digits[0]) if digits else 0 for digits in fractions])
        allowed = np.maximum(0.5 * 10.0**-decimals, tolerance * np.abs(wanted))
        numbers = self._read(row)
        return (numbers != 0) & (np.abs(numbers - wanted) <= allowed)
