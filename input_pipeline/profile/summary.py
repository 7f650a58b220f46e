"""What a block shows about a column, under every reading that may later be chosen."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from input_pipeline.sketches import Commonest, Distinct, Spread


@dataclass(frozen=True)
class CellExample:
    text: str
    place: Callable[[], str]

    def __str__(self) -> str:
        return f"{self.text[:60]!r} ({self.place()})"


@dataclass(frozen=True)
class ColumnSummary:
    """`numbers` and `dates` hold two readings: point and comma, month first and day first.

    `tallies` counts cells by trait, and `examples` keeps the first cell of some traits:
    `not numeric` and `not datetime` cannot be read; `numeric 0` needs the first reading and
    `numeric 1` the second; `numeric open` reads two ways in a file that shows no convention;
    `numeric against` contradicts its file's convention, and `numeric led` follows it. `unit U`
    is a number with that unit, `currency C` an amount in that currency, `long code` a whole
    number with more digits than a float holds, and `declared K` comes from a type that says
    the kind.
    """

    tallies: Counter[str]
    examples: dict[str, CellExample]
    commonest: Commonest
    distinct: Distinct
    numbers: tuple[Spread, Spread]
    dates: tuple[Spread, Spread]

    @property
    def units(self) -> Counter[str]:
        return self._tallies_of("unit ")

    @property
    def currencies(self) -> Counter[str]:
        return self._tallies_of("currency ")

    @property
    def utc_offsets(self) -> list[float]:
        return sorted(float(offset) for offset in self._tallies_of("offset "))

    def _tallies_of(self, prefix: str) -> Counter[str]:
        tallies = self.tallies.items()
        return Counter({x.removeprefix(prefix): y for x, y in tallies if x.startswith(prefix)})

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.tallies + other.tallies,
            other.examples | self.examples,
            self.commonest + other.commonest,
            self.distinct + other.distinct,
            _added(self.numbers, other.numbers),
            _added(self.dates, other.dates),
        )


def _added(these: tuple[Spread, Spread], those: tuple[Spread, Spread]) -> tuple[Spread, Spread]:
    first = these[0] + those[0]
    return first, first if these[0] is these[1] and those[0] is those[1] else these[1] + those[1]
