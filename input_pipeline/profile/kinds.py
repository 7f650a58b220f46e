"""From a column's summary to its kind and statistics, or to the reason for leaving it out.

The kinds are numeric, datetime, categorical and text. A summary's `tallies` count the cells with
each trait that `summary.py` lists. A gap is a cell that is empty or a marker such as `NA`, and all
other cells are filled. `numbers` and `dates` each hold two readings of the cells: first with a
decimal point or the month first, and second with a decimal comma or the day first.
"""

import re
from dataclasses import dataclass, field

from input_pipeline.cells.units import CLOCK
from input_pipeline.column import LARGEST_VOCABULARY, Column
from input_pipeline.features.text import alphabet_of
from input_pipeline.options import Kind
from input_pipeline.profile.categories import categorical_column
from input_pipeline.profile.notation import Notation
from input_pipeline.profile.summary import FEW_CODES, MANY_VALUES, ColumnSummary
from input_pipeline.profile.two_readings import ReadingHints
from input_pipeline.reading.conventions import MIN_PARSED_SHARE
from utils.errors import InputError, listing

_EXACTLY_COUNTED = 4000  # Below this, a reading's `points` are exactly its distinct values.
_MAX_PADDED_SHARE = 0.005  # With more cells such as 01234, numbers are codes.
_MIN_WORDS_PER_TEXT = 1.8  # On average. Shorter cells are categories.
# Phrases are text if so many of them, and this share of all cells, occur only once. A few may be
# typing errors among categories.
_MIN_SINGLETONS, _MIN_SINGLETON_SHARE = 50, 0.01
# An identifier has at least so many values, of which more than this share are distinct.
_MIN_IDENTIFIER_ROWS, _MIN_IDENTIFIER_SHARE = 20, 0.95
# Matches names such as id, user_id, userId, index, row_number and pandas' "Unnamed: 0".
IDENTIFIER_NAME = r"(?i:(.*[ _.-])?(id|uuid|guid)|index|idx|row.?n(um|o).*|unnamed: 0)|.*[a-z]I[Dd]"


@dataclass
class KindInference:
    """Makes a `Column` from a summary, of the kind that its cells suggest or of a given one.

    Attributes:
        hints: What helps to choose the decimal mark and the order of dates.
        quantiles: How many quantiles to store.
        notation: What was removed from the cells before they were summarised, such as a unit. Its
            unit is `CLOCK` for times such as 14:30, which are read as seconds.
        notices: What the methods have found to tell the user.
    """

    name: str
    summary: ColumnSummary
    hints: ReadingHints
    quantiles: int
    notation: Notation = field(default_factory=Notation)
    notices: list[str] = field(default_factory=list)

    def inferred(self) -> Column:
        """Return the column in the kind that its cells suggest, or ignored if it is useless."""
        summary, kind = self.summary, self.infer_column_kind()
        if kind != "datetime" and summary.tallies["other format"] > summary.filled / 2:
            raise InputError(
                f"the column {self.name!r} holds dates such as {summary.examples['other format']}, "
                "which --date_format does not fit. Correct it, or give the column another kind "
                "with --data_type."
            )
        column = self.as_kind(kind)
        if reason := self._why_useless(column):
            self.notices = [f"left out the column {self.name!r}: {reason}."]
            return self.ignored(reason)
        return column

    def infer_column_kind(self) -> Kind:
        """Return the kind that the cells suggest."""
        summary, tallies = self.summary, self.summary.tallies
        if summary.is_mostly("datetime"):
            return "datetime"
        if tallies["declared categorical"] or tallies["declared text"]:
            return "text" if tallies["declared text"] else "categorical"
        if summary.is_mostly("numeric"):
            are_codes = self._has_padding() or self._has_letter_codes() or self._has_long_codes()
            return "categorical" if are_codes else "numeric"
        self._note_mixed_units()
        if summary.distinct_count <= MANY_VALUES:
            return "categorical"
        if (
            tallies["words"] >= _MIN_WORDS_PER_TEXT * summary.filled
            and self._has_many_rare_values()
        ):
            return "text"
        if summary.is_mostly("numeric", 0.5):
            self.notices.append(
                f"the column {self.name!r} is read as categories, since it holds text such as "
                f"{summary.examples['not numeric']} among its numbers. To read numbers, "
                "pass --na_values or --data_type."
            )
        return "categorical"

    def _has_many_rare_values(self) -> bool:
        """Tell whether new rows will often have a value that training never saw.

        As categories, such values say nothing. As text their words still do, like `Director` in a
        job title. The share of rows whose value occurs once estimates how often it happens (Good
        and Turing).
        """
        summary = self.summary
        if summary.distinct_count > min(summary.filled / 3, LARGEST_VOCABULARY):
            return True
        singletons = int((summary.commonest.counts == 1).sum())
        return singletons >= max(_MIN_SINGLETONS, _MIN_SINGLETON_SHARE * summary.filled)

    def as_kind(self, kind: Kind) -> Column:
        """Return the column as this kind, with its statistics."""
        if kind in ("numeric", "datetime"):
            return self._as_quantities(kind)
        if kind == "categorical":
            return categorical_column(self.name, self.summary, self.notices)
        summary, empty = self.summary, self.summary.tallies["empty"]
        return Column(
            name=self.name,
            kind="text",
            missing=empty,
            distinct=summary.distinct_count,
            words=round(summary.tallies["words"] / max(1, summary.rows - empty), 2),
            alphabet=alphabet_of(summary.commonest.texts),
        )

    def ignored(self, reason: str) -> Column:
        """Return the column as one that the model does not use."""
        missing, distinct = self.summary.tallies["gap"], self.summary.distinct_count
        return Column(
            name=self.name, kind="ignored", reason=reason, missing=missing, distinct=distinct
        )

    def _as_quantities(self, kind: Kind) -> Column:
        """Return the column as `numeric` or `datetime`."""
        summary, tallies, is_date = self.summary, self.summary.tallies, kind == "datetime"
        is_second = self.hints.chooses_second(self.name, summary, kind)
        values = (summary.dates if is_date else summary.numbers)[is_second]
        faults = ["not datetime"] if is_date else ["not numeric", "infinite"]
        invalid = sum(tallies[fault] for fault in faults)
        if self.notation.serials and is_date:
            self._note("plain numbers are read as a spreadsheet's dates.")
        if invalid:
            first = next(summary.examples[fault] for fault in faults if tallies[fault])
            self.notices.append(
                f"{invalid:,} cell(s) of the {kind} column {self.name!r} cannot be read and count "
                f"as missing, such as {first}."
            )
        if self.notation.gap_words:
            self._note(f"{listing(self.notation.gap_words)} counts as missing.")
        if self.notation.minutes_first:
            self._note("times of two fields are minutes and seconds.")
        is_exact = len(set(values.points)) == len(values.points) < _EXACTLY_COUNTED
        return Column(
            name=self.name,
            kind=kind,
            missing=summary.rows - values.count - invalid,
            invalid=invalid,
            distinct=len(values.points) if is_exact else min(summary.distinct_count, values.count),
            **values.statistics(self.quantiles),
            decimal="," if is_second and not is_date else ".",
            day_first=is_second and is_date,
            convention_known=self.hints.shows_convention(summary, kind, values),
            unit=CLOCK if tallies["in seconds"] and not is_date else self.notation.unit,
            minutes_first=self.notation.minutes_first,
            gap_words=list(self.notation.gap_words),
            zoned=is_date and 2 * tallies["zoned"] > values.count,
            utc_offsets=sorted(map(float, summary.tallies_of("offset"))) if is_date else [],
        )

    def _note(self, message: str) -> None:
        self.notices.append(f"in the column {self.name!r}, {message}")

    def _note_mixed_units(self) -> None:
        """Add a notice if most cells are amounts in several units, such as MB and GB."""
        summary, units = self.summary, self.summary.tallies_of("unit")
        has_units = len(units) > 1 and 2 * units.total() > summary.tallies["not numeric"]
        if has_units and summary.distinct_count > FEW_CODES:
            first, second = (summary.examples[f"unit {unit}"] for unit, _ in units.most_common(2))
            self.notices.append(
                f"the column {self.name!r} is not read as numbers, since its units differ, as in "
                f"{first} and {second}. If they are amounts, write all in one unit."
            )

    def _has_padding(self) -> bool:
        """Tell whether the numbers have leading zeros too often to be amounts."""
        is_padded = self.summary.tallies["padded"] > _MAX_PADDED_SHARE * self.summary.filled
        return is_padded and self.notation.unit != CLOCK

    def _has_letter_codes(self) -> bool:
        """Tell whether a few whole numbers stand among recurring words, as 0 among a, b and c."""
        numbers, unread = self.summary.numbers[0], self.summary.tallies["not numeric"]
        if self.notation.unit or not unread or not numbers.whole or len(numbers.points) > FEW_CODES:
            return False
        words = self.summary.non_numbers()
        are_recurring_letters = all(len(word) <= 2 for word in words) and unread >= 3 * len(words)
        return len(words) >= len(numbers.points) or (are_recurring_letters and len(words) > 1)

    def _has_long_codes(self) -> bool:
        """Tell whether the numbers are codes with more digits than a float holds.

        Most must be that long, and either they recur, or distinct ones would become equal floats.
        """
        summary = self.summary
        if 2 * summary.tallies["long code"] <= summary.filled:
            return False
        as_floats = len(summary.numbers[0].points)
        would_merge = as_floats < min(MIN_PARSED_SHARE * summary.distinct_count, _EXACTLY_COUNTED)
        return would_merge or 2 * summary.distinct_count <= summary.filled

    def _why_useless(self, column: Column) -> str | None:
        """Return the reason why a model can learn nothing from the column, if there is one."""
        present = self.summary.rows - column.missing - column.invalid
        if not present or not self.summary.filled:
            return "it is empty"
        if column.distinct == 1 and present == self.summary.rows:
            return "it is constant"
        is_unique = column.distinct > _MIN_IDENTIFIER_SHARE * present
        is_named_id = column.whole and re.fullmatch(IDENTIFIER_NAME, self.name)
        may_identify = column.kind == "categorical" or (column.kind == "numeric" and is_named_id)
        if may_identify and is_unique and present >= _MIN_IDENTIFIER_ROWS:
            return "it is an identifier, different in nearly every row"
        return None
