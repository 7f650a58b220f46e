"""What training settled about one column: its kind, its role, its format and its statistics."""

import math
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from input_pipeline.cells.categories import Style
from input_pipeline.cells.dates import DAY, USUAL_FIRST_YEAR
from input_pipeline.options import Kind

LARGEST_VOCABULARY = 10_000

# How training's numbers would say 5%: `signed` as 5%, `points` as 5, and `fractions` as 0.05.
Percent = Literal["signed", "points", "fractions"]
Role = Literal["feature", "key", "target", "weight", "exposure", "split", "dropped"]


class Column(BaseModel):
    """Dates are in seconds since 1970. `quantiles` are evenly spaced from least to greatest.

    `vocabulary` holds the commonest spelling of each of the commonest categories. Where
    there are more, `rare` holds the next ones. `alphabet` holds the characters that a text is
    split into, the space first.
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
    # False if nothing in training showed `decimal` or `day_first`, which is then a mere default.
    convention_known: bool = True
    unit: str | None = None  # What may follow a number, or an unknown zone that follows a time.
    currency: str | None = None  # An amount in any other cannot be read.
    percent: Percent | None = None
    minutes_first: bool = False  # 52:31 is minutes and seconds, not hours and minutes.
    first_year: int = USUAL_FIRST_YEAR  # Of the hundred in which two-digit years lie.
    zoned: bool = False  # Most times stated a zone.
    utc_offsets: list[float] = []  # The seconds by which the times' zones were ahead of UTC.
    gap_words: list[str] = []  # Such as `unknown`, in lower case.
    sentinels: list[float] = []  # Such as -9999. They count among the `missing`.
    style: Style = "plain"
    vocabulary: list[str] = []
    counts: list[int] = []
    rare: list[str] | None = None
    rare_counts: list[int] = []
    singletons: int = 0  # Categories of one row, which count as `distinct` but are not stored.
    variants: dict[str, str] = {}  # Other spellings in training, each with its category.
    case_matters: bool = False  # As in an alphabet, where `C` is no spelling of `c`.
    words: float = 0
    alphabet: str | None = None
    # Two encodings that a stored network's weights may depend on. No profile chooses them.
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
        """Round to the first digit of the interquartile range, so as to show no row's cell."""
        lower, upper = np.quantile(self.quantiles or [0.0], [0.25, 0.75])
        if lower == upper:
            return median
        decimals = -math.floor(math.log10(upper - lower))
        return round(median, min(decimals, 0) if self.whole else decimals)
