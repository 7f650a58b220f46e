"""From a column's summary to its kind, formats and statistics."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from input_pipeline.cells.missing import GAP_MARKERS
from input_pipeline.cells.numbers import INFINITE, read_numbers
from input_pipeline.cells.units import CLOCK
from input_pipeline.column import LARGEST_VOCABULARY, Column
from input_pipeline.features.text import alphabet_of
from input_pipeline.ops import ARRAYS
from input_pipeline.options import Kind
from input_pipeline.profile.categories import categorical_column
from input_pipeline.profile.clocks import puts_minutes_first
from input_pipeline.profile.gap_words import gap_words
from input_pipeline.profile.summary import ColumnSummary
from input_pipeline.profile.survey import Dressing
from input_pipeline.quantities.ambiguity import FLAGS, SLIPS, is_torn, needs_decimal_flag
from input_pipeline.reading.block import Conventions
from input_pipeline.reading.conventions import MIN_PARSED_SHARE
from input_pipeline.sketches import Spread
from utils.errors import InputError, listing

_FEWEST_IDENTIFIER_ROWS, _FEW_CODES = 20, 10
_EXACTLY_COUNTED = 4000  # Below this, a spread has a point for each distinct value.
_MANY_VALUES = 30  # More than a scale or a set of codes usually has.
_MULTIPLES = ("k", "m", "b", "mm", "mn", "bn", "mio", "mio.", "thousand", "million", "billion")
_IDENTIFIER_NAME = (
    r"(?i:(.*[ _.-])?(id|uuid|guid)|index|idx|row.?n(um|o).*|unnamed: 0)|.*[a-z]I[Dd]"
)


@dataclass
class KindInference:
    """Infers one column's kind, formats and statistics. `notices` collects what to report."""

    name: str
    summary: ColumnSummary
    rows: int
    conventions: Conventions
    delimiter: str
    given_decimal: str | None
    quantiles: int
    dressing: Dressing = field(default_factory=Dressing)  # The summary's cells are without it.
    notices: list[str] = field(default_factory=list)

    @property
    def _filled(self) -> int:
        return self.rows - self.summary.tallies["marked"]

    def is_mostly(self, kind: Kind, share: float = MIN_PARSED_SHARE) -> bool:
        """Whether the filled cells read as `numeric`, or as `datetime`."""
        unread = self.summary.tallies[f"not {kind}"]
        return self._filled - unread >= share * self._filled and self._filled > unread

    def likely_dressing(self, *, is_target: bool) -> Dressing:
        """Return the unit and the words for a gap without which the cells are mostly values.

        A few numbers beside a word are a scale, and stay categories. So does a target with a word
        such as `<5`, since leaving those rows out would bias the model.
        """
        tallies, units = self.summary.tallies, self.summary.units
        has_dates = self._filled - tallies["not datetime"] > 1  # One may be a slip among amounts.
        neither = tallies["not datetime"] - tallies["serial"]
        if has_dates and tallies["serial"] and neither <= (1 - MIN_PARSED_SHARE) * self._filled:
            return Dressing(serials=True)
        unread = min(tallies["not numeric"], tallies["not datetime"])
        if not unread or (unread == self._filled and not units):
            return Dressing()
        is_mostly_words = 2 * (unread - units.total()) > self._filled
        only_plain = is_target or is_mostly_words or self._distinct <= _MANY_VALUES
        words = gap_words(self.summary.commonest, only_plain=only_plain)
        if self._distinct - len(words) <= _FEW_CODES:
            words.clear()
        filled = self._filled - words.total()
        if unit := self._shared_unit(filled):
            minutes_first = unit == CLOCK and puts_minutes_first(self.summary.commonest)
            return Dressing(unit, minutes_first, tuple(sorted(words)))
        if unread - words.total() <= (1 - MIN_PARSED_SHARE) * filled:
            return Dressing(gap_words=tuple(sorted(words)))
        return Dressing()

    def _shared_unit(self, filled: int) -> str | None:
        """The unit of nearly all of so many filled cells, or the unknown zone of their times.

        A few capitals, as in 4G or 2XL, are names. A multiple must be on every number.
        """
        units = self.summary.units
        for unit, count in units.most_common(1):
            is_name = unit.isupper() and self._distinct <= _FEW_CODES
            is_mixed = unit.lower() in _MULTIPLES and (
                self.summary.numbers[0].count or len(units) > 1
            )
            if count >= MIN_PARSED_SHARE * filled and not (is_name or is_mixed):
                return unit
        return None

    def unread_texts(self) -> list[str]:
        """The commonest texts that are neither numbers nor marks of a gap."""
        texts = self.summary.commonest.texts
        unread = np.isnan(read_numbers(ARRAYS, texts, ".")) & ~ARRAYS.matches(texts, GAP_MARKERS)
        return texts.filter(unread & ~ARRAYS.matches(texts, INFINITE)).to_pylist()

    def inferred(self) -> Column:
        kind = self.infer_column_kind()
        if kind != "datetime" and self.summary.tallies["other format"] > self._filled / 2:
            raise InputError(
                f"the column {self.name!r} holds dates such as "
                f"{self.summary.examples['other format']}, which --date_format does not fit. "
                "Correct it, or give the column another kind with --data_type."
            )
        column = self.as_kind(kind)
        reason = self._why_useless(column)
        if reason is None:
            return column
        self.notices = [f"left out the column {self.name!r}: {reason}."]
        return self.ignored(reason)

    def ignored(self, reason: str) -> Column:
        missing = self.summary.tallies["marked"]
        return Column(
            name=self.name, kind="ignored", reason=reason, missing=missing, distinct=self._distinct
        )

    def as_kind(self, kind: Kind) -> Column:
        if kind == "numeric":
            comma = self._reading(kind)
            unit = CLOCK if self.summary.tallies["in seconds"] else self.dressing.unit
            return self._measured(kind, self.summary.numbers[comma], decimal=".,"[comma], unit=unit)
        if kind == "datetime":
            day_first = self._reading(kind)
            dates = self.summary.dates[day_first]
            if self.dressing.serials:
                self.notices.append(
                    f"in the column {self.name!r}, plain numbers are read as a spreadsheet's dates."
                )
            return self._measured(
                kind,
                dates,
                day_first=day_first,
                unit=self.dressing.unit,
                zoned=2 * self.summary.tallies["zoned"] > dates.count,
                utc_offsets=self.summary.utc_offsets,
            )
        if kind == "categorical":
            column, notices = categorical_column(
                self.name, self.summary, self._distinct, mostly_numbers=self.is_mostly("numeric")
            )
            self.notices += notices
            return column
        empty = self.summary.tallies["empty"]
        words = round(self.summary.tallies["words"] / max(1, self.rows - empty), 2)
        return Column(
            name=self.name,
            kind="text",
            missing=empty,
            distinct=self._distinct,
            words=words,
            alphabet=alphabet_of(self.summary.commonest.texts),
        )

    @property
    def _distinct(self) -> int:
        commonest = self.summary.commonest
        estimate = min(self.summary.distinct.count, self.rows)
        return len(commonest.counts) if commonest.complete else estimate

    def infer_column_kind(self) -> Kind:
        """The kind that the cells suggest."""
        tallies = self.summary.tallies
        if self.is_mostly("datetime"):
            return "datetime"
        if tallies["declared categorical"] or tallies["declared text"]:
            return "text" if tallies["declared text"] else "categorical"
        if self.is_mostly("numeric"):
            is_padded = tallies["padded"] > 0.005 * self._filled and self.dressing.unit != CLOCK
            is_code = is_padded or self._has_letter_codes() or self._has_long_codes()
            return "categorical" if is_code else "numeric"
        self._note_mixed_units()
        varied = self._distinct > 30 and self._distinct > min(self._filled / 3, LARGEST_VOCABULARY)
        if varied and tallies["words"] >= 1.8 * self._filled:
            return "text"
        if self.is_mostly("numeric", 0.5) and self._distinct > 30:
            self.notices.append(
                f"the column {self.name!r} is read as categories, since it holds text such as "
                f"{self.summary.examples['not numeric']} among its numbers. To read numbers, "
                "pass --na_values or --data_type."
            )
        return "categorical"

    def _note_mixed_units(self) -> None:
        units, examples = self.summary.units, self.summary.examples
        is_measured = len(units) > 1 and 2 * units.total() > self.summary.tallies["not numeric"]
        if is_measured and self._distinct > _FEW_CODES:
            first, second = (examples[f"unit {unit}"] for unit, _ in units.most_common(2))
            self.notices.append(
                f"the column {self.name!r} is not read as numbers, since its units differ, as in "
                f"{first} and {second}. If they are amounts, write all in one unit."
            )

    def _has_long_codes(self) -> bool:
        """Whether most numbers are too long for a float, and either recur or would be merged."""
        if 2 * self.summary.tallies["long code"] <= self._filled:
            return False
        as_floats = len(self.summary.numbers[0].points)
        would_merge = as_floats < min(MIN_PARSED_SHARE * self._distinct, _EXACTLY_COUNTED)
        return would_merge or 2 * self._distinct <= self._filled

    def _has_letter_codes(self) -> bool:
        """Whether a few whole numbers stand among recurring words, as 0 does among a, b and c."""
        numbers, unread = self.summary.numbers[0], self.summary.tallies["not numeric"]
        if (
            self.dressing.unit
            or not unread
            or not numbers.whole
            or len(numbers.points) > _FEW_CODES
        ):
            return False
        words = self.unread_texts()
        are_letters = all(len(word) <= 2 for word in words) and unread >= 3 * len(words)
        return len(words) >= len(numbers.points) or (are_letters and len(words) > 1)

    def _why_useless(self, column: Column) -> str | None:
        present = self.rows - column.missing - column.invalid
        if not present or not self._filled:
            return "it is empty"
        if column.distinct == 1 and present == self.rows:
            return "it is constant"
        unique = column.distinct > 0.95 * present and present >= _FEWEST_IDENTIFIER_ROWS
        numbered = column.whole and re.fullmatch(_IDENTIFIER_NAME, self.name)
        if unique and (numbered if column.kind == "numeric" else column.kind == "categorical"):
            return "it is an identifier, different in nearly every row"
        return None

    def _measured(self, kind: Kind, spread: Spread, **formats: Any) -> Column:
        tallies, examples = self.summary.tallies, self.summary.examples
        faults = [f"not {kind}"] + ["infinite"] * (kind == "numeric")
        invalid = sum(tallies[fault] for fault in faults)
        if invalid:
            first = next(examples[fault] for fault in faults if tallies[fault])
            self.notices.append(
                f"{invalid:,} cell(s) of the {kind} column {self.name!r} cannot be read and count "
                f"as missing, such as {first}."
            )
        if words := self.dressing.gap_words:
            self.notices.append(f"in the column {self.name!r}, {listing(words)} counts as missing.")
        if self.dressing.minutes_first:
            self.notices.append(
                f"in the column {self.name!r}, times of two fields are minutes and seconds."
            )
        exact = len(set(spread.points)) == len(spread.points) < _EXACTLY_COUNTED
        return Column(
            name=self.name,
            kind=kind,
            missing=self.rows - spread.count - invalid,
            invalid=invalid,
            distinct=len(spread.points) if exact else min(self._distinct, spread.count),
            mean=spread.mean,
            std=spread.std,
            quantiles=spread.quantiles(self.quantiles),
            whole=spread.whole,
            gap_words=list(words),
            minutes_first=self.dressing.minutes_first,
            convention_known=self._shows_convention(kind, spread),
            **formats,
        )

    def _shows_convention(self, kind: Kind, spread: Spread) -> bool:
        """Whether training says how a later cell such as `4.500` or `11.02.2023` is meant."""
        tallies = self.summary.tallies
        if tallies[f"{kind} open"] or tallies[f"{kind} led"] or tallies[f"{kind} 1"]:
            return True
        if kind == "datetime":
            return bool(tallies["datetime 0"])
        return not spread.whole or "," in (self.given_decimal, self.conventions.decimal)

    def _reading(self, kind: Kind) -> bool:
        """False for a decimal point or month first; True for a decimal comma or day first."""
        tallies, examples = self.summary.tallies, self.summary.examples
        numeric = kind == "numeric"
        if numeric and self.given_decimal:
            return self.given_decimal == ","
        shown = [tallies[f"{kind} {reading}"] for reading in (0, 1)]
        torn = tallies[f"{kind} open"] and is_torn(*shown)
        misled = tallies[f"{kind} led"] and tallies[f"{kind} against"] > SLIPS * sum(shown)
        undecided = tallies[f"{kind} open"] and not any(shown)
        doubt = examples.get(f"{kind} open") or examples.get(f"{kind} led")
        if numeric and undecided and doubt:
            undecided = needs_decimal_flag(doubt.text, self.delimiter)
        if torn or misled or undecided:
            raise InputError(
                f"in the column {self.name!r}, {doubt} can be read two ways, and the other cells "
                f"do not settle which. Pass {FLAGS[kind]}. If these are codes, say so with "
                "--data_type."
            )
        if not tallies[f"{kind} open"]:
            if numeric and self.conventions.decimal:
                return self.conventions.decimal == ","
            if not numeric and self.conventions.day_first is not None:
                return self.conventions.day_first
        return shown[1] > shown[0]
