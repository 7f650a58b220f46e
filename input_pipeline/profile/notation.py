"""Notation that hides a column's numbers or dates: a unit, words for a gap, or serial numbers.

`5 kg`, `7 kg` and `unknown` look like categories at first. `likely_notation` recognises them from
the column's summary, and `Notation.removed_from` turns them into `5`, `7` and an empty cell.
A *gap* is a missing value, and a *filled* cell is one that is not yet known to be a gap.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from input_pipeline.cells import units
from input_pipeline.cells.dates import DAY, SERIAL, read_serials
from input_pipeline.cells.missing import GAP_MARKERS, PLAINLY_UNKNOWN, is_one_of
from input_pipeline.cells.numbers import INFINITE
from input_pipeline.ops import ARRAYS
from input_pipeline.profile.summary import FEW_CODES, MANY_VALUES, ColumnSummary
from input_pipeline.reading.block import Cells
from input_pipeline.reading.conventions import MIN_PARSED_SHARE
from input_pipeline.sketches import Commonest

BOUND = r"[<>≤≥]=? ?-?[\d.,]+"  # Such as a laboratory's <5.
# What may stand for a gap: a bound, or a text without digits that is too short to be prose.
_WORD = rf"\D{{1,40}}|{BOUND}"
_MAX_OTHER_WORDS = 3  # More of them are a vocabulary, and the numbers may be codes in it.
_MULTIPLES = ("k", "m", "b", "mm", "mn", "bn", "mio", "mio.", "thousand", "million", "billion")
# Read as H:MM, a column's two-field times may be this many times as long as its longest H:MM:SS.
_MAX_SHORT_TO_FULL_RATIO = 2


@dataclass(frozen=True)
class Notation:
    """How a column's cells differ from plain numbers or dates. By default they do not.

    Attributes:
        unit: What follows each number, an unknown zone that follows each time, or `units.CLOCK`.
        minutes_first: Whether `52:31` is minutes and seconds.
        gap_words: The words that stand for a missing value, in lower case.
        serials: Whether some of the dates are a spreadsheet's serial numbers.
    """

    unit: str | None = None
    minutes_first: bool = False
    gap_words: Sequence[str] = ()
    serials: bool = False

    def removed_from(self, cells: Cells) -> Cells:
        """Return the cells rewritten as plain numbers, ISO dates and empty texts."""
        texts = cells.texts
        if self.gap_words:
            texts = ARRAYS.text_or(~is_one_of(texts, self.gap_words), texts, "")
        if self.serials and (fits := ARRAYS.matches(texts, SERIAL)).any():
            moments = read_serials(ARRAYS, texts.filter(fits)).astype("datetime64[s]")
            texts = pc.replace_with_mask(texts, fits, pa.array(moments).cast(pa.string()))
        if self.unit and self.unit != units.CLOCK:
            texts = units.without_unit(ARRAYS, texts, self.unit)
        elif self.unit and (fits := ARRAYS.matches(texts, units.CLOCK_TIME)).any():
            seconds = units.read_clock(ARRAYS, texts.filter(fits), minutes_first=self.minutes_first)
            # With six decimals, the point cannot be taken for a thousands separator.
            spelled = np.char.mod("%.6f", seconds)
            texts = pc.replace_with_mask(texts, fits, pa.array(spelled.tolist()))
        return Cells(texts, cells.codes)


def likely_notation(summary: ColumnSummary, *, is_target: bool) -> Notation:
    """Return the notation without which the column's cells are mostly numbers or dates, if any.

    A few distinct numbers beside a word, such as 1, 2, 3 and `more`, are a scale and stay
    categories. So does a target with a word such as `<5`, since leaving those rows out would bias
    the model.
    """
    # `tallies` counts cells by trait. "not numeric" counts the filled ones that are no number.
    tallies, filled = summary.tallies, summary.filled
    has_dates = filled - tallies["not datetime"] > 1  # One may be a slip among amounts.
    not_date_or_serial = tallies["not datetime"] - tallies["serial"]
    if has_dates and tallies["serial"] and not_date_or_serial <= (1 - MIN_PARSED_SHARE) * filled:
        return Notation(serials=True)
    # The cells that cannot be read as numbers or as dates, whichever suits the column better.
    unread = min(tallies["not numeric"], tallies["not datetime"])
    if not unread:
        return Notation()
    with_unit = summary.tallies_of("unit").total()
    if unread == filled and not with_unit:
        return Notation()
    is_mostly_words = 2 * (unread - with_unit) > filled
    only_plain = is_target or is_mostly_words or summary.distinct_count <= MANY_VALUES
    words = _gap_words(summary.commonest, only_plain=only_plain)
    if summary.distinct_count - len(words) <= FEW_CODES:
        words.clear()
    filled -= words.total()
    if unit := _shared_unit(summary, filled):
        minutes_first = unit == units.CLOCK and _puts_minutes_first(summary.commonest.texts)
        return Notation(unit, minutes_first, tuple(sorted(words)))
    if unread - words.total() <= (1 - MIN_PARSED_SHARE) * filled:
        return Notation(gap_words=tuple(sorted(words)))
    return Notation()


def _gap_words(commonest: Commonest, *, only_plain: bool) -> Counter[str]:
    """Count the cells of each recurring word that would be a gap if the column held amounts.

    The words are in lower case. `only_plain` keeps to those that plainly mean "unknown".
    """
    texts = commonest.texts
    is_word = ARRAYS.matches(texts, _WORD) & ~ARRAYS.matches(texts, f"{GAP_MARKERS}|{INFINITE}")
    words, counts = ARRAYS.lower(texts.filter(is_word)), commonest.counts[is_word]
    is_plain = ARRAYS.matches(words, PLAINLY_UNKNOWN)
    plain, others = Counter[str](), Counter[str]()
    for index, word in enumerate(words.tolist()):
        (plain if is_plain[index] else others)[word] += int(counts[index])
    if not only_plain and sum(count > 1 for count in others.values()) <= _MAX_OTHER_WORDS:
        plain += others
    return Counter({word: count for word, count in plain.items() if count > 1})


def _shared_unit(summary: ColumnSummary, filled: int) -> str | None:
    """Return the unit, or the unknown time zone, that nearly all of `filled` cells have.

    Capitals are no unit in a column of few distinct values, since those are names, like 4G or 2XL.
    A multiple, as in 5k, is a unit only if every number has it.
    """
    counts = summary.tallies_of("unit")
    if not counts:
        return None
    ((unit, count),) = counts.most_common(1)
    is_name = unit.isupper() and summary.distinct_count <= FEW_CODES
    bare_numbers = summary.numbers[0].count  # Those without a unit. [0] takes `.` for the decimal.
    is_mixed = unit.lower() in _MULTIPLES and (bare_numbers or len(counts) > 1)
    return unit if count >= MIN_PARSED_SHARE * filled and not (is_name or is_mixed) else None


def _puts_minutes_first(texts: pa.StringArray) -> bool:
    """Tell whether a column's short times, such as `52:31`, are minutes and seconds.

    A stopwatch writes `52:31` beside the full time `1:04:10`. Read as hours and minutes, its short
    times are far longer than its full ones. That can also be so for times of day, so the column
    must look like durations too: a short time is beyond 24:00, or no full one is past the small
    hours of the night.
    """
    times = texts.filter(ARRAYS.matches(texts, units.CLOCK_TIME))
    short = times.filter(ARRAYS.matches(times, units.TWO_FIELDS))
    full = times.filter(ARRAYS.matches(times, units.THREE_FIELDS))
    if not len(short) or not len(full):
        return False
    longest_short, longest_full = (np.abs(units.read_clock(ARRAYS, x)).max() for x in (short, full))
    are_durations = longest_short > DAY or longest_full < units.SMALL_HOURS
    return bool(are_durations and longest_short > _MAX_SHORT_TO_FULL_RATIO * longest_full)
