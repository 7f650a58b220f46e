"""What training decided about one column: its kind, its role, its format and its statistics."""

import math
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from input_pipeline.cells.categories import Style
from input_pipeline.cells.dates import DAY, USUAL_FIRST_YEAR
from input_pipeline.options import Kind, Role

LARGEST_VOCABULARY = 10_000  # The most categories in a `vocabulary`, and so the most classes.

# How training's numbers would say 5%: `signed` as 5%, `points` as 5, and `fractions` as 0.05.
Percent = Literal["signed", "points", "fractions"]


class Column(BaseModel):
    """One column of the training table. Dates and times are in seconds since 1970.

    Attributes:
        kind: How its cells are read: as numbers, categories, dates or text, or not at all.
        alias: The name of its input in the exported model's signatures.
        reason: Why its kind is `ignored`.
        missing: Its missing cells in training, `sentinels` included.
        invalid: Its cells that could not be read.
        distinct: Its distinct values. Beyond a few thousand, this may be an estimate.

    Attributes of numbers and dates:
        quantiles: Evenly spaced ones, from the least value to the greatest.
        whole: Whether all the values are whole numbers.
        decimal: The decimal mark of a cell that reads two ways, such as `1.234`.
        day_first: Whether `01/02/2021` is in February.
        convention_known: False if `decimal` or `day_first` is a default that no cell confirmed.
        unit: A unit such as `kg` that may follow a number, or an unknown zone's name that follows a
            time. It is `units.CLOCK` for times such as 14:30, which are read as seconds.
        currency: The amounts' currency. An amount in any other cannot be read.
        percent: How the column writes percentages.
        minutes_first: Whether `52:31` is minutes and seconds, not hours and minutes.
        first_year: The first of the hundred years in which two-digit years lie.
        zoned: Whether most times stated a zone.
        utc_offsets: The seconds by which the times' zones were ahead of UTC.
        gap_words: Words such as `unknown` that stand for a missing value, in lower case.
        sentinels: Numbers such as -9999 that stand for a missing value.

    Attributes of categories:
        style: Which spellings are equal, as `cells.categories.canonical` defines.
        vocabulary: The commonest categories, each in its commonest spelling.
        counts: How many rows have each category of the vocabulary.
        rare: The next categories, where there are more than the vocabulary holds.
        rare_counts: How many rows have each of the `rare` categories.
        singletons: How many categories only one row has. They count in `distinct` but are not
            stored.
        variants: Other spellings that recurred in training, each with its category.
        case_matters: Whether `C` is another category than `c`, as in an alphabet.

    Attributes of text:
        words: The mean number of words in a filled cell.
        alphabet: The characters that a text is split into, the space first.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    name: str
    kind: Kind
    role: Role = "feature"
    alias: str | None = None
    reason: str | None = None
    missing: int = 0
    invalid: int = 0
    distinct: int = 0
    mean: float = 0
    std: float = 0
    quantiles: list[float] = []
    whole: bool = False
    decimal: str = "."
    day_first: bool = False
    convention_known: bool = True
    unit: str | None = None
    currency: str | None = None
    percent: Percent | None = None
    minutes_first: bool = False
    first_year: int = USUAL_FIRST_YEAR
    zoned: bool = False
    utc_offsets: list[float] = []
    gap_words: list[str] = []
    sentinels: list[float] = []
    style: Style = "plain"
    vocabulary: list[str] = []
    counts: list[int] = []
    rare: list[str] | None = None
    rare_counts: list[int] = []
    singletons: int = 0
    variants: dict[str, str] = {}
    case_matters: bool = False
    words: float = 0
    alphabet: str | None = None
    # Two encodings that a stored network's weights may depend on. A new job never chooses them.
    hashes_unlisted: bool = False  # Categories outside the vocabulary are hashed, not unknown.
    fingerprints_tokens: bool = False  # Text is split by a regular expression, not an `alphabet`.

    @property
    def spellings(self) -> list[str]:
        """Every category that a model can tell from an unseen one, the missing one included."""
        return [*self.vocabulary, *(self.rare or []), ""]

    @property
    def is_capped(self) -> bool:
        """Whether training had more categories than the vocabulary had room for."""
        return self.distinct > len(self.vocabulary) + self.singletons

    @property
    def typical_value(self) -> float | str:
        """A value that many rows have or come close to, for a made-up request."""
        median = self.quantiles[len(self.quantiles) // 2] if self.quantiles else 0.0
        if self.kind == "numeric":
            return self._rounded(median)
        if self.kind == "datetime":
            return str(np.datetime64(int(median - median % DAY), "s"))
        return self.vocabulary[0] if self.vocabulary else ""

    def _rounded(self, median: float) -> float:
        """Round to the first digit of the interquartile range, so as to reveal no row's cell."""
        lower, upper = np.quantile(self.quantiles or [0.0], [0.25, 0.75])
        if lower == upper:
            return median
        decimals = -math.floor(math.log10(upper - lower))
        return round(median, min(decimals, 0) if self.whole else decimals)
