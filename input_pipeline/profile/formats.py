"""The formats of a numeric or datetime column that only its cells together can show.

No single cell tells whether `0.55` is 55%, `1/13/40` is in 1940, or -9999 is a temperature. These
formats change values after the survey has measured them, so the column is then measured again.
"""

import re
from collections.abc import Sequence

import numpy as np

from input_pipeline.cells.dates import USUAL_FIRST_YEAR, years_of
from input_pipeline.cells.numbers import PERCENTAGE, read_numbers
from input_pipeline.cells.units import CLOCK
from input_pipeline.column import Column
from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.ops import ARRAYS
from input_pipeline.profile.centuries import first_year
from input_pipeline.profile.kinds import KindInference
from input_pipeline.quantities import scales
from input_pipeline.quantities.sentinels import implausible_nines
from input_pipeline.reading.block import Block
from input_pipeline.reading.conventions import MIN_PARSED_SHARE
from input_pipeline.schema import Schema
from input_pipeline.sketches import Spread
from utils.errors import InputError, listing

_PRICE = r"(?i)price|cost|fee(?!t|d)|fare|salary|amount|revenue|preis|prix|precio"
# `Mar-15` is a day, not a year, if such numbers run from near 1 to near 31.
_EARLY_DAY, _LATE_DAY = 10, 30


class FormatInference:
    """Settles the formats of the `column` that `inference` made, and adds to its notices.

    `is_stale` says that the column's statistics no longer fit its formats.
    """

    def __init__(self, column: Column, inference: KindInference, *, is_declared: bool) -> None:
        self.column, self.is_stale = column, False
        self._summary, self._notices = inference.summary, inference.notices
        if column.kind == "datetime":
            self._settle_century()
        elif column.kind == "numeric" and column.unit != CLOCK:
            self._settle_currency(is_declared=is_declared)
            self._settle_percent()
            self._settle_sentinels()

    def _set(self, **formats: object) -> None:
        self.column = self.column.model_copy(update=formats)

    def _reread(self, notice: str) -> None:
        self.is_stale = True
        self._notices.append(f"in the column {self.column.name!r}, {notice}")

    def _settle_century(self) -> None:
        tallies, examples = self._summary.tallies, self._summary.examples
        dates, short_years = self._summary.dates[self.column.day_first], []
        if tallies["short year"]:
            short_years = np.unique(years_of(dates.points) % 100).tolist()
        may_be_days = short_years and tallies["month and day"] == dates.count
        if may_be_days and short_years[0] <= _EARLY_DAY and short_years[-1] >= _LATE_DAY:
            raise InputError(
                f"in the column {self.column.name!r}, {examples['month and day']} may be a month "
                "and a day, or a month and a year. Write the year in full, pass --date_format "
                "'%b-%y' for years, or make the column categories with --data_type."
            )
        self._set(first_year=first_year(self.column.name, short_years, self.column.quantiles))
        first = self.column.first_year
        if short_years and first != USUAL_FIRST_YEAR:
            self._reread(
                f"two-digit years, as in {examples['short year']}, lie in {first} to {first + 99}."
            )

    def _settle_currency(self, *, is_declared: bool) -> None:
        """A column that the user declared to be numbers may mix currencies."""
        currencies = self._summary.currencies
        if not currencies or (is_declared and len(currencies) > 1):
            return
        ranked = [currency for currency, _ in currencies.most_common()]
        self._set(currency=ranked[0])
        if len(ranked) == 1:
            return
        usual, other = (self._summary.examples[f"currency {x}"] for x in ranked[:2])
        others = currencies.total() - currencies[ranked[0]]
        if others > (1 - MIN_PARSED_SHARE) * self._numbers.count:
            raise InputError(
                f"the column {self.column.name!r} mixes currencies, as in {usual} and {other}. "
                "Convert the amounts to one currency, or leave the column out with --to_drop. To "
                "read the numbers as they are, declare it 'float' with --data_type."
            )
        self._reread(
            f"{others:,} amount(s) are not in {ranked[0]} and count as missing, such as {other}."
        )

    def _settle_percent(self) -> None:
        if not self._summary.tallies["percentage"]:
            self._set(percent=scales.percent_of_plain(self.column.quantiles))
            return
        self._set(percent="signed")
        texts = self._summary.commonest.texts
        numbers = read_numbers(ARRAYS, texts, self.column.decimal)
        signed = ARRAYS.matches(texts, PERCENTAGE)
        if scales.are_fractions_of(numbers[~signed], numbers[signed], beside_signs=True).applies:
            self._set(percent="fractions")
            self._reread(
                f"percentages such as {self._summary.examples['percentage']} are divided by 100, "
                "since its plain numbers are fractions."
            )

    def _settle_sentinels(self) -> None:
        column, numbers = self.column, self._numbers
        if column.role not in ("feature", "target"):
            return
        points, places = np.unique(numbers.points, return_inverse=True)
        are_prices = bool(column.currency or re.search(_PRICE, column.name))
        counts = np.bincount(places, numbers.weights)
        if sentinels := implausible_nines(points, counts, are_prices=are_prices):
            self._set(sentinels=sentinels)
            self._reread(
                f"{listing([f'{x:.15g}' for x in sentinels])} lies far from the other values and "
                "counts as missing."
            )

    @property
    def _numbers(self) -> Spread:
        return self._summary.numbers[self.column.decimal == ","]


def spreads_of(schema: Schema, block: Block) -> dict[str, tuple[Spread, int]]:
    """Return each column's values in the block, and how many of its cells are sentinels."""
    reader, spreads = BlockReader(block, schema), {}
    for column in schema.columns:
        counts = block.columns[column.name].counts()
        values = reader.distinct(column.model_copy(update={"sentinels": []}))
        is_sentinel = np.isin(values, column.sentinels)
        spread = Spread.of(np.where(is_sentinel, np.nan, values), counts)
        spreads[column.name] = spread, int(counts[is_sentinel].sum())
    return spreads


def remeasured(column: Column, parts: Sequence[tuple[Spread, int]], rows: int) -> Column:
    """Return the column with the statistics of what `spreads_of` found in each block."""
    spread = sum((spread for spread, _ in parts[1:]), parts[0][0])
    missing = column.missing + sum(sentinels for _, sentinels in parts)
    statistics = {
        "missing": missing,
        "invalid": rows - missing - spread.count,
        "distinct": column.distinct - len(column.sentinels),
        "mean": spread.mean,
        "std": spread.std,
        "quantiles": spread.quantiles(len(column.quantiles)),
        "whole": spread.whole,
    }
    if column.percent in ("points", "fractions") and column.sentinels:
        statistics["percent"] = scales.percent_of_plain(spread.quantiles(len(column.quantiles)))
    return column.model_copy(update=statistics)
