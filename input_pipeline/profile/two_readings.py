"""Choosing how a training column's cells such as `1.234` or `01/02/2021` are read.

The first reading is a decimal point, or the month first. The second is a decimal comma, or the day
first. A file's *convention* is the reading that its first rows show, if they show one.

A column's summary counts its cells by *trait*. Those that are "first only" or "second only" can be
read in just that way. Those that read both ways are "by convention" if their file has one, and else
"ambiguous". One that is "against convention" needs the reading that its file does not use.
"""

from dataclasses import dataclass

from input_pipeline.options import Kind
from input_pipeline.profile.summary import ColumnSummary
from input_pipeline.quantities.ambiguity import FLAGS, SLIPS, is_torn, needs_decimal_flag
from input_pipeline.reading.block import Conventions
from input_pipeline.sketches import Spread
from utils.errors import InputError


@dataclass(frozen=True)
class ReadingHints:
    """What speaks for one reading or the other, beyond a column's own cells.

    Attributes:
        conventions: What the first rows of the table's first file showed.
        delimiter: The table's delimiter.
        decimal_flag: The value of `--decimal`.
    """

    conventions: Conventions
    delimiter: str
    decimal_flag: str | None

    def chooses_second(self, name: str, summary: ColumnSummary, kind: Kind) -> bool:
        """Tell whether a column has a decimal comma, or the day first. Refuse it if in doubt."""
        tallies, examples = summary.tallies, summary.examples
        if kind == "numeric" and self.decimal_flag:
            return self.decimal_flag == ","
        first, second = tallies[f"{kind} first only"], tallies[f"{kind} second only"]
        is_ambiguous = bool(tallies[f"{kind} ambiguous"])
        cell = examples.get(f"{kind} ambiguous") or examples.get(f"{kind} by convention")
        is_undecided = is_ambiguous and not (first or second)
        if kind == "numeric" and is_undecided and cell:
            is_undecided = needs_decimal_flag(cell.text, self.delimiter)
        defies_convention = tallies[f"{kind} against convention"] > SLIPS * (first + second)
        was_misread = tallies[f"{kind} by convention"] and defies_convention
        if is_undecided or was_misread or (is_ambiguous and is_torn(first, second)):
            raise InputError(
                f"in the column {name!r}, {cell} can be read two ways, and the other cells do not "
                f"settle which. Pass {FLAGS[kind]}. If these are codes, say so with --data_type."
            )
        if not is_ambiguous and kind == "numeric" and self.conventions.decimal:
            return self.conventions.decimal == ","
        if not is_ambiguous and kind == "datetime" and self.conventions.day_first is not None:
            return self.conventions.day_first
        return second > first

    def shows_convention(self, summary: ColumnSummary, kind: Kind, values: Spread) -> bool:
        """Tell whether training says how a later cell such as `4.500` or `11.02.2023` is meant.

        `values` describes the column's training values under the chosen reading. Whole numbers
        alone show no decimal mark.
        """
        telling_traits = ("ambiguous", "by convention", "second only")
        if any(summary.tallies[f"{kind} {trait}"] for trait in telling_traits):
            return True
        if kind == "datetime":
            return bool(summary.tallies["datetime first only"])
        return not values.whole or "," in (self.decimal_flag, self.conventions.decimal)
