"""Summarising a block's columns, under every reading that may later be chosen."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from input_pipeline.cells import date_layouts, numbers, units
from input_pipeline.cells.currencies import CURRENCY, spellings_of
from input_pipeline.cells.dates import END_SERIAL, FIRST_SERIAL, SERIAL, read_dates, read_serials
from input_pipeline.cells.missing import GAP_MARKERS, is_one_of, without_markers
from input_pipeline.cells.zones import stated_zones
from input_pipeline.ops import ARRAYS
from input_pipeline.options import ReadOptions
from input_pipeline.profile.summary import CellExample, ColumnSummary
from input_pipeline.profile.typed_summary import typed_summary
from input_pipeline.quantities.parsing import numeric_markers
from input_pipeline.reading.block import Block, Cells
from input_pipeline.reading.conventions import MIN_PARSED_SHARE, date_readings
from input_pipeline.reading.pool import Pool, pools
from input_pipeline.reading.typed_cells import TypedCells
from input_pipeline.sketches import COUNTED_TEXTS, Commonest, Distinct, Spread

Mask = NDArray[np.bool_]  # One for each distinct text of a pool's columns.
Values = NDArray[np.float64]  # Likewise, with NaN for a text that cannot be read.

_COUNTED_NUMBERS = 1000  # Plain numbers need a vocabulary only when they are few.
_LONGEST_MARKER = 16  # In bytes, of a missing or infinite value.
_LONGEST_DATE, _LONGEST_AMOUNT = 80, 40
_EXACT_DIGITS = 15  # Of a float64.
_UNITS = 3  # So many of a column's commonest are counted.
_WITH_ZONE = r"[\d/.-]{8,10}[ T]\d\d?:[\d:.]+ (?:[AP]M )?(?P<unit>[A-Z]{3,5}|\w+/\w+)"
_WITH_FULL_YEAR = r"(?:[^:]*|.* )\d{4}.*"  # Four digits within a time are no year.
_MONTH_AND_DAY = r"[A-Za-z]{3}-(?:[0-2]\d|3[01])"
_WITH_CURRENCY = rf".*?(?P<currency>{CURRENCY}).*"
_UNSPACED_SCRIPT = r"(?s).*[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}].*"


@dataclass(frozen=True)
class Dressing:
    """What stands between a column's cells and plain numbers or dates. See `Column`."""

    unit: str | None = None
    minutes_first: bool = False
    gap_words: Sequence[str] = ()
    serials: bool = False  # Whether some of its dates are a spreadsheet's serial numbers.


@dataclass(frozen=True)
class Rules:
    """`counted` columns need full vocabularies. `dressings` limit a survey to their columns."""

    options: ReadOptions
    counted: Collection[str]
    dressings: Mapping[str, Dressing]


def summarise(block: Block, rules: Rules) -> list[Any]:
    """The rows, the conventions and each column's summary."""
    summaries, written = {}, {}
    for name in rules.dressings or block.columns:
        cells = block.columns[name]
        # These two options say what some spellings mean.
        if isinstance(cells, TypedCells) and not (
            rules.options.na_values or rules.options.date_format
        ):
            few = cells.kind == "numeric" and name not in rules.counted
            summaries[name] = typed_summary(
                block, cells, _COUNTED_NUMBERS if few else COUNTED_TEXTS
            )
        else:
            written[name] = _bare(cells, rules.dressings[name]) if rules.dressings else cells
    for pool in pools(written):
        summaries |= _Survey(block, pool, rules).summaries(rules.counted)
    for name, cells in written.items():
        if cells.kind in ("categorical", "text"):
            summaries[name].tallies[f"declared {cells.kind}"] = block.rows
    return [block.rows, block.conventions, summaries]


def _bare(cells: Cells, dressing: Dressing) -> Cells:
    """The cells as plain values. Seconds get so many decimals that they read only one way."""
    texts = cells.texts
    if dressing.gap_words:
        texts = ARRAYS.text_or(~is_one_of(texts, dressing.gap_words), texts, "")
    if dressing.serials and (fits := ARRAYS.matches(texts, SERIAL)).any():
        moments = read_serials(ARRAYS, texts.filter(fits)).astype("datetime64[s]")
        texts = pc.replace_with_mask(texts, fits, pa.array(moments).cast(pa.string()))
    if dressing.unit and dressing.unit != units.CLOCK:
        texts = units.without_unit(ARRAYS, texts, dressing.unit)
    elif dressing.unit and (fits := ARRAYS.matches(texts, units.CLOCK_TIME)).any():
        seconds = units.read_clock(ARRAYS, texts.filter(fits), minutes_first=dressing.minutes_first)
        texts = pc.replace_with_mask(texts, fits, pa.array(np.char.mod("%.6f", seconds).tolist()))
    return Cells(texts, cells.codes)


def _flags(booleans: pa.BooleanArray) -> Mask:
    return booleans.to_numpy(zero_copy_only=False)


class _Survey:
    def __init__(self, block: Block, pool: Pool[str], rules: Rules) -> None:
        self._block, self._pool, self._options = block, pool, rules.options
        self._texts = without_markers(ARRAYS, pool.texts, rules.options.na_values)
        self._lengths = ARRAYS.length(self._texts)
        self._brief = self._lengths <= _LONGEST_MARKER
        self._tallies = [Counter[str]() for _ in pool.names]
        self._examples = [dict[str, CellExample]() for _ in pool.names]

    def summaries(self, counted: Collection[str]) -> dict[str, ColumnSummary]:
        """Each rule runs only on the texts that it could apply to, which is what makes it fast."""
        empty = self._lengths == 0
        self._tally("empty", empty)
        digits = _flags(pc.ascii_is_decimal(self._texts))
        read, number_spreads = self._numbers(digits, ~digits & ~empty)
        words = np.isnan(read)
        marked = empty | self._matching(words & ~empty & self._brief, GAP_MARKERS)
        self._tally("marked", marked)
        self._tally("not numeric", words & ~marked, example=True)
        seconds, date_spreads = self._dates(words & ~marked)
        self._tally("not datetime", np.isnan(seconds) & ~marked, example=True)
        self._tally("serial", np.isnan(seconds) & (read >= FIRST_SERIAL) & (read < END_SERIAL))
        noughts = digits & _flags(pc.starts_with(self._texts, "0"))
        self._tally("padded", noughts & (self._lengths > 1))
        self._count_words(empty)
        self._count_units(words & ~marked & np.isnan(seconds))
        self._count_times(seconds)

        long_codes = self._matching(digits & (self._lengths > _EXACT_DIGITS), numbers.LONG_CODE)
        self._tally("long code", long_codes, example=True)

        keys = ARRAYS.patch(
            read.view(np.int64), words | long_codes, self._texts, ARRAYS.fingerprint
        )
        found, filled = {}, self._pool.counts * ~empty
        for column, (name, own) in enumerate(zip(self._pool.names, self._pool.parts, strict=True)):
            tallies = self._tallies[column]
            plain_numbers = tallies["not numeric"] <= (1 - MIN_PARSED_SHARE) * self._block.rows
            needs_texts = tallies["padded"] or tallies["long code"] or tallies["percentage"]
            few = plain_numbers and name not in counted and not needs_texts
            found[name] = ColumnSummary(
                tallies,
                self._examples[column],
                Commonest.of(
                    self._texts[own], filled[own], _COUNTED_NUMBERS if few else COUNTED_TEXTS
                ),
                Distinct.of(keys[own][(filled[own] > 0) & ~marked[own]]),
                number_spreads[column],
                date_spreads[column],
            )
        return found

    def _matching(self, among: Mask, pattern: str) -> Mask:
        none = np.zeros(len(among), bool)
        return ARRAYS.patch(none, among, self._texts, partial(ARRAYS.matches, pattern=pattern))

    def _read(self, among: Mask, reader: Callable[[pa.StringArray], Values]) -> Values:
        return ARRAYS.patch(np.full(len(among), np.nan), among, self._texts, reader)

    def _count_words(self, empty: Mask) -> None:
        words = pc.count_substring(self._texts, " ").to_numpy() + 1
        unspaced = self._matching(~_flags(pc.string_is_ascii(self._texts)), _UNSPACED_SCRIPT)
        if unspaced.any():
            words = np.maximum(words, pc.utf8_length(self._texts).to_numpy() * unspaced // 2)
        self._tally("words", words * ~empty)

    def _count_units(self, words: Mask) -> None:
        digit_first = self._matching(
            words & (self._lengths <= _LONGEST_AMOUNT), r"[+\-−]?[.,]?\d.*"
        )
        some, every = self._pool.totals(digit_first), self._pool.totals(words)
        digit_first = digit_first & self._pool.spread(2 * some > every)
        if not digit_first.any():
            return
        clocks = self._matching(digit_first, units.CLOCK_TIME)
        self._tally(f"unit {units.CLOCK}", clocks, example=True)
        self._tally_parts("unit", digit_first, units.WITH_UNIT, units.singular)
        self._tally_parts("unit", digit_first, _WITH_ZONE, str)

    def _tally_parts(
        self, trait: str, among: Mask, pattern: str, name: Callable[[str], str]
    ) -> None:
        """Count the commonest texts of the pattern's one named group, each by its `name`."""
        places = np.flatnonzero(self._matching(among, pattern))
        if not len(places):
            return
        parts = pc.extract_regex(self._texts.take(places), f"^{pattern}$").flatten()[0]
        parts = parts.dictionary_encode()
        codes = np.full(len(among), -1)
        codes[places] = parts.indices.to_numpy()
        for column in np.flatnonzero(self._pool.any(places)):
            span, marks = self._pool.parts[column], np.zeros(len(among), bool)
            totals = np.bincount(codes[span] + 1, self._pool.counts[span])[1:]
            for code in np.argsort(-totals, kind="stable")[: min(_UNITS, np.count_nonzero(totals))]:
                marks[span] = codes[span] == code
                self._tally(f"{trait} {name(parts.dictionary[code].as_py())}", marks, example=True)

    def _count_times(self, seconds: Values) -> None:
        if not (dated := ~np.isnan(seconds)).any():
            return
        zones = self._read(dated, stated_zones)
        self._tally("zoned", ~np.isnan(zones))
        for offset in np.unique(zones[~np.isnan(zones)]):
            self._tally(f"offset {offset:.0f}", zones == offset)
        self._tally("short year", dated & ~self._matching(dated, _WITH_FULL_YEAR), example=True)
        if not self._options.date_format:
            may_be_day = self._matching(dated & (self._lengths == 6), _MONTH_AND_DAY)
            self._tally("month and day", may_be_day, example=True)

    def _numbers(self, digits: Mask, others: Mask) -> tuple[Values, list[tuple[Spread, Spread]]]:
        hint = self._block.conventions.decimal

        short = digits & (self._lengths < 20)
        simple = short | self._matching(others, r"-?\d{1,19}")
        whole = self._read(simple, ARRAYS.to_number)
        rest = self._matching((digits | others) & ~simple, numbers.POSSIBLE)

        def reading(decimal: str) -> Values:
            reader = partial(numbers.read_numbers, ARRAYS, decimal=decimal)
            return ARRAYS.patch(whole, rest, self._texts, reader)

        readings, doubtful = [reading(hint or ".")], np.zeros(len(digits), bool)
        is_number = rest & ~np.isnan(readings[0])
        dressed = self._matching(is_number, r".*[^\d.,+-].*")
        self._tally("percentage", self._matching(dressed, numbers.PERCENTAGE), example=True)
        self._tally_parts("currency", dressed, _WITH_CURRENCY, lambda x: spellings_of(x)[0])
        marks = self._matching(is_number, ".*[.,].*")
        if marks.any():
            point, comma = (self._matching(marks, numbers.WRITTEN_WITH[mark]) for mark in ".,")
            two_ways = self._matching(point & comma, numbers.TWO_WAYS)
            self._weigh("numeric", point, comma, two_ways, None if hint is None else hint == ",")
            if hint is None and two_ways.any():
                readings, doubtful = [*readings, reading(",")], two_ways
        infinite = self._matching(others & self._brief & np.isnan(readings[0]), numbers.INFINITE)
        read = np.where(infinite, np.inf, readings[0])
        self._tally("infinite", np.abs(read) >= numbers.LARGEST, example=True)
        markers = numeric_markers(self._options.na_values) if self._options.na_values else []
        return read, self._spreads(
            [numbers.usable(ARRAYS, each, markers) for each in readings], doubtful
        )

    def _dates(self, words: Mask) -> tuple[Values, list[tuple[Spread, Spread]]]:
        hint, date_format = self._block.conventions.day_first, self._options.date_format
        if date_format:
            candidates = self._matching(np.ones_like(words), r".{0,24}\d\d.{0,40}")
        else:
            candidates = self._matching(
                words & (self._lengths <= _LONGEST_DATE), date_layouts.POSSIBLE
            )
            candidates = self._matching(candidates, r".*\d\d.*")

        def reading(day_first: bool) -> Values:
            reader = partial(read_dates, ARRAYS, day_first=day_first, date_format=date_format)
            return self._read(candidates, reader)

        readings = [reading(bool(hint))]
        in_doubt = self._matching(candidates, f"(?i){date_layouts.NUMERIC}")
        if date_format:
            self._tally("other format", in_doubt & np.isnan(readings[0]), example=True)
        elif in_doubt.any():
            among = self._pool.spread(self._pool.any(in_doubt))
            by_month, by_day = (np.where(among, x, np.nan) for x in date_readings(self._texts))
            two_ways = np.abs(by_month - by_day) > 0
            self._weigh("datetime", ~np.isnan(by_month), ~np.isnan(by_day), two_ways, hint)
            if hint is None:
                readings.append(reading(True))
        return readings[0], self._spreads(readings, in_doubt)

    def _weigh(
        self, kind: str, first: Mask, second: Mask, two_ways: Mask, hint: bool | None
    ) -> None:
        only = (first & ~second, second & ~first)
        for reading in (0, 1):
            self._tally(f"{kind} {reading}", only[reading], example=True)
        self._tally(f"{kind} {'open' if hint is None else 'led'}", two_ways, example=True)
        if hint is not None:
            self._tally(f"{kind} against", only[not hint], example=True)

    def _spreads(self, readings: list[Values], doubtful: Mask) -> list[tuple[Spread, Spread]]:
        """Each column's. Only one with a `doubtful` text has a second reading of its own."""
        pool, found = self._pool, []
        for own, in_doubt in zip(pool.parts, pool.any(doubtful), strict=True):
            spreads = [Spread.of(x[own], pool.counts[own]) for x in readings[: 1 + in_doubt]]
            found.append((spreads[0], spreads[-1]))
        return found

    def _tally(self, trait: str, texts: NDArray[Any], *, example: bool = False) -> None:
        pool = self._pool
        for column in np.flatnonzero(totals := pool.totals(texts)):
            self._tallies[column][trait] += int(totals[column])
            if example:
                own, codes = pool.parts[column], pool.cells[column].codes
                near = texts[own][codes[:256]]  # A common trait needs no search of every row.
                row = int(np.argmax(near if near.any() else texts[own][codes]))
                text = self._texts[int(own.start + codes[row])].as_py()
                self._examples[column][trait] = CellExample(text, partial(self._block.place, row))
