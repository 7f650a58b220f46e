"""Summarising a block's columns, under every reading that may later be chosen.

A *block* is a batch of a table's rows. The two *readings* of a number are with a decimal point and
with a decimal comma, and those of a date are with the month first and with the day first. A *gap*
is a missing value, and a *spread* holds the statistics of a column's values under one reading.

The distinct texts of many columns are laid end to end in a *pool*, so that each pattern runs once
for all of them. It runs only on the texts that it could apply to, which is what makes this fast.
A summary counts the cells that have each *trait*, such as `empty`. `summary.py` lists the traits.
"""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from input_pipeline.cells import date_layouts, numbers, units
from input_pipeline.cells.currencies import CURRENCY, spellings_of
from input_pipeline.cells.dates import END_SERIAL, FIRST_SERIAL, read_dates
from input_pipeline.cells.missing import GAP_MARKERS, without_markers
from input_pipeline.cells.zones import stated_zones
from input_pipeline.decoding.cell_example import CellExample
from input_pipeline.ops import ARRAYS
from input_pipeline.options import ReadOptions
from input_pipeline.profile.notation import Notation
from input_pipeline.profile.summary import ColumnSummary, SpreadPair
from input_pipeline.profile.typed_summary import typed_summary
from input_pipeline.quantities.parsing import numeric_markers
from input_pipeline.reading.block import Block
from input_pipeline.reading.conventions import MIN_PARSED_SHARE, date_readings
from input_pipeline.reading.pool import Pool, pools
from input_pipeline.reading.typed_cells import TypedCells
from input_pipeline.sketches import COUNTED_TEXTS, Commonest, Distinct, Spread

Mask = NDArray[np.bool_]  # One for each distinct text of a pool's columns.
Floats = NDArray[np.float64]  # Likewise, with NaN for a text that cannot be read.

_COUNTED_NUMBERS = 1000  # Plain numbers need a vocabulary only when they are few.
_LONGEST_MARKER = 16  # In bytes, of a missing or infinite value.
_LONGEST_DATE, _LONGEST_AMOUNT = 80, 40  # In bytes. Longer texts are spared those patterns.
_FIRST_ROWS = 256  # Searched first for an example, so that a common trait needs no full search.
_EXACT_DIGITS = 15  # Of a float64.
_COUNTED_UNITS = 3  # So many of a column's commonest units, or currencies, are counted.
# A date and a time, followed by the name of a zone, such as `CEST` or `Europe/Paris`.
_WITH_ZONE = r"[\d/.-]{8,10}[ T]\d\d?:[\d:.]+ (?:[AP]M )?(?P<unit>[A-Z]{3,5}|\w+/\w+)"
_WITH_FULL_YEAR = r"(?:[^:]*|.* )\d{4}.*"  # Four digits within a time are no year.
_MONTH_AND_DAY = r"[A-Za-z]{3}-(?:[0-2]\d|3[01])"  # Such as `Mar-15`, whose 15 may be a year too.
_WITH_CURRENCY = rf".*?(?P<currency>{CURRENCY}).*"
_UNSPACED_SCRIPT = r"(?s).*[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}].*"


def summarise_block(
    block: Block,
    options: ReadOptions,
    fully_counted: Collection[str],
    notations: Mapping[str, Notation],
) -> dict[str, ColumnSummary]:
    """Summarise all columns, or if there are `notations`, only the columns that have one.

    A notation, such as a unit after each number, is removed from its column's cells first.

    Only the commonest of a column's plain numbers are listed, unless it is `fully_counted`.
    """
    needs_texts = options.na_values or options.date_format  # They say what some spellings mean.
    summaries, written = {}, {}
    for name in notations or block.columns:
        cells = block.columns[name]
        if isinstance(cells, TypedCells) and not needs_texts:
            lists_few = cells.kind == "numeric" and name not in fully_counted
            max_texts = _COUNTED_NUMBERS if lists_few else COUNTED_TEXTS
            summaries[name] = typed_summary(block, name, cells, max_texts)
        else:
            written[name] = notations[name].removed_from(cells) if notations else cells
    for pool in pools(written):
        summaries |= _PoolSurvey(block, pool, options).summaries(fully_counted)
    for name, cells in written.items():
        if cells.kind in ("categorical", "text"):
            summaries[name].tallies[f"declared {cells.kind}"] = block.rows
    return summaries


def _as_mask(booleans: pa.BooleanArray) -> Mask:
    return booleans.to_numpy(zero_copy_only=False)


class _PoolSurvey:
    """Summarises the columns of one pool."""

    def __init__(self, block: Block, pool: Pool[str], options: ReadOptions) -> None:
        self._block = block
        self._pool = pool
        self._options = options
        self._texts = without_markers(ARRAYS, pool.texts, options.na_values)
        self._lengths = ARRAYS.length(self._texts)
        self._brief = self._lengths <= _LONGEST_MARKER
        self._tallies = [Counter[str]() for _ in pool.names]
        self._examples = [dict[str, CellExample]() for _ in pool.names]

    def summaries(self, fully_counted: Collection[str]) -> dict[str, ColumnSummary]:
        """Tally every trait, and return each column's summary."""
        empty = self._lengths == 0
        self._tally("empty", empty)
        digits = _as_mask(pc.ascii_is_decimal(self._texts))
        amounts, number_spreads = self._read_numbers(digits, ~digits & ~empty)
        no_number = np.isnan(amounts)
        gaps = empty | self._matching(no_number & ~empty & self._brief, GAP_MARKERS)
        words = no_number & ~gaps
        self._tally("gap", gaps)
        self._tally("not numeric", words, example=True)
        seconds, date_spreads = self._read_dates(words)
        no_date = np.isnan(seconds)
        self._tally("not datetime", no_date & ~gaps, example=True)
        self._tally("serial", no_date & (amounts >= FIRST_SERIAL) & (amounts < END_SERIAL))
        starts_with_zero = digits & _as_mask(pc.starts_with(self._texts, "0"))
        self._tally("padded", starts_with_zero & (self._lengths > 1))
        self._tally_words(empty)
        self._tally_units(words & no_date)
        self._tally_times(~no_date)
        long_codes = self._matching(digits & (self._lengths > _EXACT_DIGITS), numbers.LONG_CODE)
        self._tally("long code", long_codes, example=True)

        # Numbers are distinct by their value, and other texts by their fingerprint.
        keys = amounts.view(np.int64)
        keys = ARRAYS.patch(keys, no_number | long_codes, self._texts, ARRAYS.fingerprint)
        counts = self._pool.counts * ~empty
        summaries = {}
        for index, (name, part) in enumerate(zip(self._pool.names, self._pool.parts, strict=True)):
            tallies = self._tallies[index]
            has_words = tallies["not numeric"] > (1 - MIN_PARSED_SHARE) * self._block.rows
            needs_texts = tallies["padded"] or tallies["long code"] or tallies["percentage"]
            lists_all = has_words or needs_texts or name in fully_counted
            max_texts = COUNTED_TEXTS if lists_all else _COUNTED_NUMBERS
            summaries[name] = ColumnSummary(
                self._block.rows,
                tallies,
                self._examples[index],
                Commonest.of(self._texts[part], counts[part], max_texts),
                Distinct.of(keys[part][(counts[part] > 0) & ~gaps[part]]),
                number_spreads[index],
                date_spreads[index],
            )
        return summaries

    def _matching(self, among: Mask, pattern: str) -> Mask:
        """Tell which texts `among` the marked ones match the pattern. The others are not tried."""
        none = np.zeros(len(among), bool)
        return ARRAYS.patch(none, among, self._texts, partial(ARRAYS.matches, pattern=pattern))

    def _read(self, among: Mask, reader: Callable[[pa.StringArray], Floats]) -> Floats:
        """Apply the reader to the texts `among` the marked ones. The others give NaN."""
        return ARRAYS.patch(np.full(len(among), np.nan), among, self._texts, reader)

    def _tally_words(self, empty: Mask) -> None:
        """Count words. In a script without spaces, two characters count as one."""
        words = pc.count_substring(self._texts, " ").to_numpy() + 1
        unspaced = self._matching(~_as_mask(pc.string_is_ascii(self._texts)), _UNSPACED_SCRIPT)
        if unspaced.any():
            words = np.maximum(words, pc.utf8_length(self._texts).to_numpy() * unspaced // 2)
        self._tally("words", words * ~empty)

    def _tally_units(self, words: Mask) -> None:
        """Tally clock times, units and unknown zones, in columns whose words start with digits."""
        short_words = words & (self._lengths <= _LONGEST_AMOUNT)
        digit_first = self._matching(short_words, r"[+\-−]?[.,]?\d.*")
        is_majority = 2 * self._pool.totals(digit_first) > self._pool.totals(words)
        digit_first = digit_first & self._pool.spread(is_majority)
        if not digit_first.any():
            return
        clocks = self._matching(digit_first, units.CLOCK_TIME)
        self._tally(f"unit {units.CLOCK}", clocks, example=True)
        self._tally_names("unit", digit_first, units.WITH_UNIT, units.singular)
        self._tally_names("unit", digit_first, _WITH_ZONE, str)

    def _tally_names(
        self, family: str, among: Mask, pattern: str, normalise: Callable[[str], str]
    ) -> None:
        """Tally each column's commonest units or currencies, as traits such as `unit kg`.

        The pattern's one named group captures the name, and `normalise` gives its usual spelling.
        """
        places = np.flatnonzero(self._matching(among, pattern))
        if not len(places):
            return
        names = pc.extract_regex(self._texts.take(places), f"^{pattern}$").flatten()[0]
        names = names.dictionary_encode()
        codes = np.full(len(among), -1)
        codes[places] = names.indices.to_numpy()
        for index in np.flatnonzero(self._pool.any(places)):
            part, has_name = self._pool.parts[index], np.zeros(len(among), bool)
            totals = np.bincount(codes[part] + 1, self._pool.counts[part])[1:]
            ranked = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
            for code in ranked[:_COUNTED_UNITS]:
                has_name[part] = codes[part] == code
                name = normalise(names.dictionary[code].as_py())
                self._tally(f"{family} {name}", has_name, example=True)

    def _tally_times(self, dated: Mask) -> None:
        """Tally the zones and the two-digit years of the texts that are dates."""
        if not dated.any():
            return
        zones = self._read(dated, stated_zones)
        self._tally("zoned", ~np.isnan(zones))
        for offset in np.unique(zones[~np.isnan(zones)]):
            self._tally(f"offset {offset:.0f}", zones == offset)
        self._tally("short year", dated & ~self._matching(dated, _WITH_FULL_YEAR), example=True)
        if not self._options.date_format:
            may_be_day = self._matching(dated & (self._lengths == len("Mar-15")), _MONTH_AND_DAY)
            self._tally("month and day", may_be_day, example=True)

    def _read_numbers(self, digits: Mask, others: Mask) -> tuple[Floats, list[SpreadPair]]:
        """Return each text's number and each column's spreads, and tally the numbers' traits.

        `digits` marks the texts of digits alone, and `others` all other filled ones.
        """
        hint = self._block.conventions.decimal
        # Plain integers of up to 19 digits are converted directly, without the full parser.
        is_integer = (digits & (self._lengths < 20)) | self._matching(others, r"-?\d{1,19}")
        integers = self._read(is_integer, ARRAYS.to_number)
        rest = self._matching((digits | others) & ~is_integer, numbers.POSSIBLE)

        def reading(decimal: str) -> Floats:
            reader = partial(numbers.read_numbers, ARRAYS, decimal=decimal)
            return ARRAYS.patch(integers, rest, self._texts, reader)

        readings = [reading(hint or ".")]
        is_number = rest & ~np.isnan(readings[0])
        has_symbol = self._matching(is_number, r".*[^\d.,+-].*")
        self._tally("percentage", self._matching(has_symbol, numbers.PERCENTAGE), example=True)
        self._tally_names("currency", has_symbol, _WITH_CURRENCY, lambda x: spellings_of(x)[0])
        ambiguous = np.zeros(len(digits), bool)
        has_mark = self._matching(is_number, ".*[.,].*")
        if has_mark.any():
            point, comma = (self._matching(has_mark, numbers.WRITTEN_WITH[mark]) for mark in ".,")
            two_ways = self._matching(point & comma, numbers.TWO_WAYS)
            convention = None if hint is None else hint == ","
            self._tally_readings("numeric", point, comma, two_ways, convention)
            if hint is None and two_ways.any():
                readings.append(reading(","))
                ambiguous = two_ways
        infinite = self._matching(others & self._brief & np.isnan(readings[0]), numbers.INFINITE)
        amounts = np.where(infinite, np.inf, readings[0])
        self._tally("infinite", np.abs(amounts) >= numbers.LARGEST, example=True)
        markers = numeric_markers(self._options.na_values) if self._options.na_values else []
        readings = [numbers.usable(ARRAYS, values, markers) for values in readings]
        return amounts, self._spreads(readings, ambiguous)

    def _read_dates(self, words: Mask) -> tuple[Floats, list[SpreadPair]]:
        """Return each text's time and each column's spreads, and tally the dates' traits.

        Only the `words`, which are no numbers, can be dates, unless `--date_format` is given.
        """
        hint, date_format = self._block.conventions.day_first, self._options.date_format
        if date_format:  # Any short text with two digits in a row may fit the format.
            candidates = self._matching(np.ones_like(words), r".{0,24}\d\d.{0,40}")
        else:
            short_words = words & (self._lengths <= _LONGEST_DATE)
            candidates = self._matching(short_words, date_layouts.POSSIBLE)
            candidates = self._matching(candidates, r".*\d\d.*")

        def reading(day_first: bool) -> Floats:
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
            self._tally_readings("datetime", ~np.isnan(by_month), ~np.isnan(by_day), two_ways, hint)
            if hint is None:
                readings.append(reading(True))
        return readings[0], self._spreads(readings, in_doubt)

    def _tally_readings(
        self, kind: str, first: Mask, second: Mask, two_ways: Mask, convention: bool | None
    ) -> None:
        """Tally the evidence for each of two readings, given the texts that each can parse.

        `two_ways` marks the texts that both parse, to different values. `convention` is whether
        the block's file uses the second reading, or None if the file does not show that.
        """
        first_only, second_only = first & ~second, second & ~first
        self._tally(f"{kind} first only", first_only)
        self._tally(f"{kind} second only", second_only)
        if convention is None:
            self._tally(f"{kind} ambiguous", two_ways, example=True)
        else:
            self._tally(f"{kind} by convention", two_ways, example=True)
            self._tally(f"{kind} against convention", first_only if convention else second_only)

    def _spreads(self, readings: list[Floats], ambiguous: Mask) -> list[SpreadPair]:
        """Return each column's pair of spreads, under the first and the last of the `readings`.

        The two differ only in a column with an `ambiguous` text.
        """
        pool, pairs = self._pool, []
        for part, is_ambiguous in zip(pool.parts, pool.any(ambiguous), strict=True):
            needed = readings if is_ambiguous else readings[:1]
            spreads = [Spread.of(values[part], pool.counts[part]) for values in needed]
            pairs.append((spreads[0], spreads[-1]))
        return pairs

    def _tally(self, trait: str, texts: NDArray[Any], *, example: bool = False) -> None:
        """Count under `trait` each column's rows that hold one of the texts that `texts` marks.

        With `example`, the first such cell is kept for messages. In place of a mask, `texts` may
        hold a count for each text, such as that of its words.
        """
        totals = self._pool.totals(texts)
        for index in np.flatnonzero(totals):
            self._tallies[index][trait] += int(totals[index])
            if example:
                part, codes = self._pool.parts[index], self._pool.cells[index].codes
                first_rows = texts[part][codes[:_FIRST_ROWS]]
                row = int(np.argmax(first_rows if first_rows.any() else texts[part][codes]))
                text = self._texts[int(part.start + codes[row])].as_py()
                self._examples[index][trait] = CellExample(text, partial(self._block.place, row))
