"""The formats of a numeric or datetime column that only its cells together can show.

No single cell tells whether `0.55` is 55%, `1/13/40` is in 1940, or -9999 is a temperature. Such a
format changes values that were already summarised, so `measure` and `remeasured` then renew the
column's statistics. A *sentinel* is a number such as -9999 that stands for a missing value.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from input_pipeline.cells.dates import USUAL_FIRST_YEAR, years_of
from input_pipeline.cells.numbers import PERCENTAGE, read_numbers
from input_pipeline.cells.units import CLOCK
from input_pipeline.column import Column
from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.ops import ARRAYS
from input_pipeline.profile.centuries import first_year
from input_pipeline.profile.summary import ColumnSummary
from input_pipeline.quantities import scales
from input_pipeline.quantities.sentinels import implausible_nines
from input_pipeline.reading.block import Block
from input_pipeline.reading.conventions import MIN_PARSED_SHARE
from input_pipeline.schema import Schema
from input_pipeline.sketches import Spread
from utils.errors import InputError, listing

# Finds a column's name that suggests prices. `fee` does not count in `feet` or `feed`.
_PRICE_NAME = r"(?i)price|cost|fee(?!t|d)|fare|salary|amount|revenue|preis|prix|precio"
# `Mar-15` is a day, not a year, if such numbers run from near 1 to near 31.
_EARLY_DAY, _LATE_DAY = 10, 30


class FormatInference:
    """Decides a column's century, currency, percentages and sentinels, on construction.

    Args:
        column: The column, with its kind already decided.
        summary: What its cells showed. Its `tallies` count the cells with each trait, such as
            `percentage`, and its `examples` quote one of them.
        is_declared: Whether `--data_type` gave the column its kind.

    Attributes:
        column: The column with those formats.
        notices: One for each format that changes values. If there are any, the column's
            statistics are out of date.
    """

    def __init__(self, column: Column, summary: ColumnSummary, *, is_declared: bool) -> None:
        self.column = column
        self.notices: list[str] = []
        self._summary = summary
        # The summary has the values as read with a decimal point, and then with a decimal comma.
        self._numbers = summary.numbers[column.decimal == ","]
        if column.kind == "datetime":
            self._settle_century()
        elif column.kind == "numeric" and column.unit != CLOCK:
            self._settle_currency(is_declared=is_declared)
            self._settle_percent()
            self._settle_sentinels()

    def _set(self, **formats: object) -> None:
        self.column = self.column.model_copy(update=formats)

    def _note_change(self, notice: str) -> None:
        """Tell the user of a format that changes the column's values."""
        self.notices.append(f"in the column {self.column.name!r}, {notice}")

    def _settle_century(self) -> None:
        """Choose the century of two-digit years. Refuse `Mar-01` to `Mar-31`, which may be days."""
        tallies, examples = self._summary.tallies, self._summary.examples
        dates = self._summary.dates[self.column.day_first]
        short_years = []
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
            self._note_change(
                f"two-digit years, as in {examples['short year']}, lie in {first} to {first + 99}."
            )

    def _settle_currency(self, *, is_declared: bool) -> None:
        """Choose the commonest currency, and refuse a column that has many amounts in others.

        If it `is_declared` to be numbers by `--data_type`, any mix is read as it stands.
        """
        currencies = self._summary.tallies_of("currency")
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
        self._note_change(
            f"{others:,} amount(s) are not in {ranked[0]} and count as missing, such as {other}."
        )

    def _settle_percent(self) -> None:
        """Record how the column writes percentages, so that later files can be scaled to it.

        It writes 5% as `5%` if it is `signed`, as 5 in `points`, and as 0.05 in `fractions`.
        """
        if not self._summary.tallies["percentage"]:
            self._set(percent=scales.percent_of_plain(self.column.quantiles))
            return
        self._set(percent="signed")
        texts = self._summary.commonest.texts
        numbers = read_numbers(ARRAYS, texts, self.column.decimal)
        signed = ARRAYS.matches(texts, PERCENTAGE)
        if scales.are_fractions_of(numbers[~signed], numbers[signed], beside_signs=True).applies:
            self._set(percent="fractions")
            self._note_change(
                f"percentages such as {self._summary.examples['percentage']} are divided by 100, "
                "since its plain numbers are fractions."
            )

    def _settle_sentinels(self) -> None:
        """Find the numbers such as -9999 that stand for a missing value."""
        column, numbers = self.column, self._numbers
        if column.role not in ("feature", "target"):
            return
        points, places = np.unique(numbers.points, return_inverse=True)
        are_prices = bool(column.currency or re.search(_PRICE_NAME, column.name))
        counts = np.bincount(places, numbers.weights)
        if sentinels := implausible_nines(points, counts, are_prices=are_prices):
            self._set(sentinels=sentinels)
            self._note_change(
                f"{listing([f'{x:.15g}' for x in sentinels])} lies far from the other values and "
                "counts as missing."
            )


class Measurement(NamedTuple):
    """A summary of a column's values in one block of rows, and a count of its omitted sentinels."""

    values: Spread
    sentinel_cells: int


def measure(schema: Schema, block: Block) -> dict[str, Measurement]:
    """Read each of the schema's columns in the block by its formats, and measure it."""
    reader = BlockReader(block, schema)
    measurements = {}
    for column in schema.columns:
        counts = block.columns[column.name].counts()
        values = reader.distinct(column.model_copy(update={"sentinels": []}))
        is_sentinel = np.isin(values, column.sentinels)
        spread = Spread.of(np.where(is_sentinel, np.nan, values), counts)
        measurements[column.name] = Measurement(spread, int(counts[is_sentinel].sum()))
    return measurements


def remeasured(column: Column, parts: Sequence[Measurement], rows: int) -> Column:
    """Return the column with the statistics of its measurements, which cover so many rows."""
    values = sum((part.values for part in parts[1:]), parts[0].values)
    missing = column.missing + sum(part.sentinel_cells for part in parts)
    statistics: dict[str, Any] = values.statistics(len(column.quantiles)) | {
        "missing": missing,
        "invalid": rows - missing - values.count,
        "distinct": column.distinct - len(column.sentinels),
    }
    if column.percent in ("points", "fractions") and column.sentinels:
        statistics["percent"] = scales.percent_of_plain(statistics["quantiles"])
    return column.model_copy(update=statistics)
