"""Rows at the end of a table that hold its column sums or means rather than data.

Adding up a file takes a pass over it. So `suspected_totals` first looks at the last few rows only,
which clears nearly every file, and `judge_totals` adds up the columns of the rest.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from input_pipeline.cells.numbers import read_numbers, usable
from input_pipeline.ops import ARRAYS
from input_pipeline.reading.block import Cells
from input_pipeline.reading.pool import pools
from utils.arrays import Array
from utils.errors import InputError

Row = Sequence[str]

_SUM = r"(?:grand |sub)?total[se]?|totaal|sum[sa]?|summe|somme|(?:ins)?gesamt\w*|overall"
_MEAN = r"mean|average|avg|mittelwert|durchschnitt|moyenne"
_OTHER_STATISTIC = r"min(?:imum)?|max(?:imum)?|median|count|std|st\.? ?dev"
_SUM_LABEL, _MEAN_LABEL, _LABEL = (
    re.compile(rf"(?i)\W*(?:{words})\W*")
    for words in (_SUM, _MEAN, f"{_SUM}|{_MEAN}|{_OTHER_STATISTIC}")
)
_SUBTOTAL_LABEL = r"(?is).*(?:total|summe)\b.*"

_MOST_ROWS = 6  # Total, mean, minimum, maximum, median and count.
_FEWEST_SUMS = 2  # One column's last number may be its sum by chance.
_FEWEST_ADDENDS = 3  # Among small whole numbers, 1 + 1 = 2 is often chance too.
_LEAST_SHARE = 0.25  # Of a row's numbers, that must be sums. The others may be means or ratios.
# In a table of fewer rows, a last row is often the sum of some columns by chance.
_MANY_ROWS, _LEAST_SHARE_OF_FEW_ROWS = 10, 0.75
# How far a total may be from the sum of the rounded cells above it, as a share of that sum.
_TOLERANCE, _TOLERANCE_WITH_LABEL = 0.005, 0.05
# The square of a sum of n numbers of both signs is about n times that of one of them.
_LARGE_SQUARE = 6


@dataclass(frozen=True)
class Totals:
    """How many of a table's last `rows` to leave out, and what to tell the user."""

    rows: int = 0
    notices: Sequence[str] = ()


def suspected_totals(rows: Sequence[Row]) -> int:
    """How many of a table's last rows may be totals. `rows` are its last few dozen."""
    labelled = 0
    while labelled < min(_MOST_ROWS, len(rows) - 1) and _has_label(rows, len(rows) - 1 - labelled):
        labelled += 1
    if labelled or not rows:
        return labelled
    if sum(bool(re.search("[1-9]", cell)) for cell in rows[-1]) < _FEWEST_SUMS:
        return 0
    texts = pa.array([cell for row in rows for cell in row], pa.string())
    readings = (_numbers(texts, mark).reshape(len(rows), -1) for mark in _decimal_marks(texts))
    return int(any(_stands_out(numbers[-1], numbers[:-1]) for numbers in readings))


def judge_totals(path: str, suspects: Sequence[Row], blocks: Iterable[Sequence[Cells]]) -> Totals:
    """Compare the suspected rows with the sums of the `blocks`, the columns of all rows above.

    A grand total below subtotals is refused, since those would be learned.
    """
    # The decimal mark is not settled yet, so a match under either counts.
    readings = [_Statistics(len(suspects[0]), mark) for mark in ".,"]
    labels = {
        position: cell
        for row in suspects
        for position, cell in enumerate(row)
        if _SUM_LABEL.fullmatch(cell)
    }
    has_subtotals = False
    for columns in blocks:
        for statistics in readings:
            statistics.add(columns)
        for cells in (columns[position] for position in labels):
            is_subtotal = ARRAYS.matches(cells.texts, _SUBTOTAL_LABEL)
            has_subtotals |= bool(cells.counts()[is_subtotal].any())
    for number, row in enumerate(suspects):
        if any(statistics.are_in(row) for statistics in readings):
            count = len(suspects) - number
            rows = "row, which holds" if count == 1 else f"{count} rows, which hold"
            return Totals(count, [f"{path}: left out the last {rows} the columns' totals."])
        for statistics in readings:
            statistics.add([Cells.of(pa.array([cell])) for cell in row])
    if has_subtotals and any(statistics.count_all_thrice(suspects[-1]) for statistics in readings):
        raise InputError(
            f"{path} ends in a grand total, and has rows of subtotals among its data. Remove "
            "those rows, or they would be learned as examples."
        )
    if not labels:
        return Totals()
    label = next(iter(labels.values()))
    return Totals(0, [f"{path}: the row {label!r} does not hold the sums, so it is read as data."])


def _has_label(rows: Sequence[Row], number: int) -> bool:
    """Whether a row has a cell such as `Total` that is in none of the rows above it."""
    return any(
        _LABEL.fullmatch(cell) and all(row[position] != cell for row in rows[:number])
        for position, cell in enumerate(rows[number])
    )


def _stands_out(last: Array, above: Array) -> bool:
    """Whether the numbers of the last row could be sums over rows that end with those `above`."""
    filled = np.nan_to_num(last) != 0
    if filled.sum() < _FEWEST_SUMS:
        return False
    if len(above) < _FEWEST_ADDENDS:
        return True  # Too few rows are in sight to tell.
    last, above = last[filled], np.nan_to_num(above[:, filled])
    sums, needed = above.sum(axis=0), max(_FEWEST_SUMS, _LEAST_SHARE * len(last))
    if np.isclose(last, sums, rtol=_TOLERANCE_WITH_LABEL).sum() >= needed:
        return True
    # Without changes of sign, the sum of all rows is at least that of the last few.
    is_signed = (above > 0).any(axis=0) & (above < 0).any(axis=0)
    is_large = ~is_signed & (np.abs(last) >= np.abs(sums) * (1 - _TOLERANCE_WITH_LABEL))
    is_dense = np.count_nonzero(above, axis=0) >= _FEWEST_ADDENDS
    if (is_large & is_dense).any():
        return bool((is_large | is_signed).sum() >= needed)
    squares = last[is_signed] ** 2 / (above[:, is_signed] ** 2).mean(axis=0)
    return bool(len(squares) >= needed and squares.mean() > _LARGE_SQUARE)


def _decimal_marks(texts: pa.StringArray) -> str:
    """Both marks if some text reads two ways, as 1.234 does, and none shows a decimal point."""
    if ARRAYS.matches(texts, r"-?(?:0\.\d+|\d+\.\d\d?)").any():
        return "."
    return ".," if ARRAYS.matches(texts, r"\D*[1-9]\d{0,2}[.,]\d{3}\D*").any() else "."


def _numbers(texts: pa.StringArray, mark: str) -> Array:
    return usable(ARRAYS, read_numbers(ARRAYS, texts, mark), [])


class _Statistics:
    """What the numbers of each column add up to, when they are read with one decimal mark."""

    def __init__(self, width: int, mark: str) -> None:
        self._mark = mark
        self._sums, self._largest, self._counts, self._non_zeros = np.zeros((4, width))

    def add(self, columns: Sequence[Cells]) -> None:
        for pool in pools(dict(enumerate(columns))):
            pooled = _numbers(pool.texts, self._mark)
            for position, part in zip(pool.names, pool.parts, strict=True):
                present = ~np.isnan(pooled[part]) & (pool.counts[part] > 0)
                numbers, counts = pooled[part][present], pool.counts[part][present]
                self._sums[position] += numbers @ counts
                self._largest[position] = np.abs(numbers).max(initial=self._largest[position])
                self._counts[position] += counts.sum()
                self._non_zeros[position] += counts[numbers != 0].sum()

    def are_in(self, row: Row) -> bool:
        """Whether the row holds the sums, or is labelled as the means and holds those."""
        numbers = self._read(row)
        filled = (numbers != 0) & (self._counts > 0)
        if any(map(_MEAN_LABEL.fullmatch, row)):
            is_mean = self._is_near(row, self._sums / np.maximum(self._counts, 1), _TOLERANCE)
            return bool(filled.any() and is_mean[filled].all())
        if any(map(_SUM_LABEL.fullmatch, row)):
            is_sum = self._is_near(row, self._sums, _TOLERANCE_WITH_LABEL)
            fewest = max(1, _LEAST_SHARE * filled.sum())
        else:
            is_sum = self._is_near(row, self._sums, _TOLERANCE)
            is_sum &= self._non_zeros >= _FEWEST_ADDENDS
            share = _LEAST_SHARE if self._counts.max() >= _MANY_ROWS else _LEAST_SHARE_OF_FEW_ROWS
            fewest = max(_FEWEST_SUMS, share * filled.sum())
        is_beyond_data = (is_sum & (np.abs(numbers) > self._largest)).any()
        return bool(is_beyond_data and is_sum.sum() >= fewest)

    def count_all_thrice(self, row: Row) -> bool:
        """Whether the sums are three times the row: the data, its subtotals, and the row itself."""
        return bool(self._is_near(row, self._sums / 3, _TOLERANCE).any())

    def _read(self, row: Row) -> Array:
        return np.nan_to_num(_numbers(pa.array(row, pa.string()), self._mark))

    def _is_near(self, row: Row, wanted: Array, tolerance: float) -> Array:
        """Which cells are not zero, and are the `wanted` numbers but for rounding."""
        decimals = [re.search(r"(?<=[.,])\d+(?=\D*$)|$", cell) for cell in row]
        half_unit = 0.5 * 10.0 ** -np.array([len(each[0]) if each else 0 for each in decimals])
        numbers, allowed = self._read(row), np.maximum(half_unit, tolerance * np.abs(wanted))
        return (numbers != 0) & (np.abs(numbers - wanted) <= allowed)
