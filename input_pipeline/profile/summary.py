"""What some rows show about a column, under every reading that may later be chosen.

Numbers have two *readings*: the first with a decimal point, and the second with a decimal comma.
So do dates: with the month first, and with the day first. A file's *convention* is the reading that
its cells show it to use.

A summary counts cells by *trait*. Where KIND is `numeric` or `datetime`, the traits are:

| Trait | The cell |
|---|---|
| `empty`, `gap` | Is empty. Is empty, or a marker such as `NA` |
| `not KIND`, `infinite` | Is no gap, but cannot be read as that kind. Is too large a number |
| `KIND first only`, `KIND second only` | Needs the first, or the second, of the two readings |
| `KIND ambiguous` | Reads both ways, in a file that shows no convention |
| `KIND by convention` | Reads both ways, and was read by its file's convention |
| `KIND against convention` | Needs the reading that its file does not use |
| `padded`, `long code` | Has a leading zero. Has more digits than a float holds |
| `percentage`, `currency C`, `unit U` | Is a number with that sign or unit |
| `in seconds` | Is a duration or a time of day in a typed source |
| `serial` | Is a number that a spreadsheet may have saved for a date |
| `zoned`, `offset S` | Is a time that states its zone. That zone is S seconds ahead of UTC |
| `short year`, `month and day` | Is a date with a two-digit year. Is one such as `Mar-15` |
| `other format` | Looks like a date that `--date_format` does not fit |
| `declared categorical`, `declared text` | Comes from a source whose type says so |

The trait `words` counts the cells' words instead.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from input_pipeline.cells.missing import GAP_MARKERS
from input_pipeline.cells.numbers import INFINITE, read_numbers
from input_pipeline.decoding.cell_example import CellExample
from input_pipeline.ops import ARRAYS
from input_pipeline.options import Kind
from input_pipeline.reading.conventions import MIN_PARSED_SHARE
from input_pipeline.sketches import Commonest, Distinct, Spread

FEW_CODES = 10  # Up to this many distinct values may be a set of codes.
MANY_VALUES = 30  # More than a scale or a set of codes usually has.

# The moments and quantiles of a column's values, under the first and the second reading. Both are
# one object if the readings agree.
SpreadPair = tuple[Spread, Spread]


@dataclass(frozen=True)
class ColumnSummary:
    """A summary of one column's cells. `+` joins those of consecutive blocks of rows.

    Attributes:
        tallies: The number of cells with each trait.
        examples: The first cell with a trait, for the traits that messages quote.
        commonest: The commonest texts.
        distinct: A sketch of the number of distinct values.
        numbers: The values read with a decimal point, and with a decimal comma.
        dates: The times read with the month first, and with the day first.
    """

    rows: int
    tallies: Counter[str]
    examples: dict[str, CellExample]
    commonest: Commonest
    distinct: Distinct
    numbers: SpreadPair
    dates: SpreadPair

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.rows + other.rows,
            self.tallies + other.tallies,
            other.examples | self.examples,
            self.commonest + other.commonest,
            self.distinct + other.distinct,
            _added(self.numbers, other.numbers),
            _added(self.dates, other.dates),
        )

    @property
    def filled(self) -> int:
        """The number of cells that are no gap."""
        return self.rows - self.tallies["gap"]

    @property
    def distinct_count(self) -> int:
        """The number of distinct texts, or an estimate if there were too many to count."""
        if self.commonest.complete:
            return len(self.commonest.counts)
        return min(self.distinct.count, self.rows)

    def is_mostly(self, kind: Kind, share: float = MIN_PARSED_SHARE) -> bool:
        """Tell whether this share of the filled cells reads as `numeric`, or as `datetime`."""
        readable = self.filled - self.tallies[f"not {kind}"]
        return readable >= share * self.filled and readable > 0

    def non_numbers(self) -> list[str]:
        """Return the commonest texts that are neither numbers nor gaps."""
        texts = self.commonest.texts
        unread = np.isnan(read_numbers(ARRAYS, texts, ".")) & ~ARRAYS.matches(texts, GAP_MARKERS)
        return texts.filter(unread & ~ARRAYS.matches(texts, INFINITE)).to_pylist()

    def tallies_of(self, family: str) -> Counter[str]:
        """Return the number of cells with each `unit`, each `currency` or each `offset`."""
        prefix, tallies = f"{family} ", self.tallies.items()
        return Counter({x.removeprefix(prefix): n for x, n in tallies if x.startswith(prefix)})


def _added(left: SpreadPair, right: SpreadPair) -> SpreadPair:
    """Merge two pairs of spreads. Where both readings agree, one merge serves for both."""
    first = left[0] + right[0]
    readings_agree = left[0] is left[1] and right[0] is right[1]
    return first, first if readings_agree else left[1] + right[1]
