"""Reading a file that training did not see, whose cells may be written in other ways.

A *block* is a run of consecutive rows, and each `Column` of the schema stores the rules by which
training read it. `NewFileReader` adapts those rules to each block where its cells clearly differ
from training's: in the decimal mark, the order of day and month, the scale of percentages and
durations, sentinels (numbers such as -9999 that mean missing), and time zones. What it had to guess
or could not read goes into `faults.evidence`, and the caller ends each pass with
`faults.evidence.refuse_faulty_files()`.

A *reading* is one of two ways to parse a cell, such as month first or day first, and is named by a
boolean. Masks here have an entry for each of a column's distinct texts, not for each row, and so do
the parsed values in `self._distinct[name]`. `_codes` gives the index of each row's text.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from input_pipeline.cells import date_layouts, numbers, units
from input_pipeline.cells.dates import DAY
from input_pipeline.cells.missing import PLAINLY_UNKNOWN
from input_pipeline.column import Column
from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.decoding.cell_example import CellExample
from input_pipeline.decoding.file_evidence import FileColumn, Guess, Unreadable
from input_pipeline.ops import ARRAYS
from input_pipeline.quantities import scales
from input_pipeline.quantities.ambiguity import FLAGS, is_torn, needs_decimal_flag
from input_pipeline.quantities.sentinels import unforeseen_sentinels
from input_pipeline.reading.block import Block
from input_pipeline.reading.conventions import date_readings, decimal_readings
from input_pipeline.reading.typed_cells import TypedCells
from input_pipeline.schema import Schema
from input_pipeline.values import iso_dates
from utils.arrays import Array

_PLAIN_SPELLINGS = {"numeric": "1234 or 1.2340", "datetime": "2021-06-25"}
_DIGITS_KEPT = 10  # After a multiplication, so that 0.57 becomes 57 and not 56.99999999999999.


class NewFileReader(BlockReader):
    """A `BlockReader` for files to predict or to score. `delimiter` is that of their table."""

    def __init__(self, block: Block, schema: Schema, delimiter: str = ",") -> None:
        super().__init__(block, schema)
        self.delimiter = delimiter
        row_ranges = pairwise([0, *block.file_starts, block.rows])
        self._files = list(zip(block.files, row_ranges, strict=True))
        for file, (start, end) in self._files:
            self.faults.evidence.rows[file] += end - start

    def with_schema(self, schema: Schema) -> BlockReader:
        return NewFileReader(self.block, schema, self.delimiter)

    def prepare(self, columns: Sequence[Column]) -> None:
        """Read and cache these columns, by the stored rules as far as those fit this file."""
        columns = self._unread(columns)
        numeric = [column for column in columns if column.kind == "numeric"]
        dates = [column for column in columns if column.kind == "datetime"]
        adapted = {column.name: column for column in columns}
        if self.block.conventions.decimal is None:
            # Only a point or a comma between digits can be read in two ways.
            for column in self._containing(numeric, r"\d[.,]\d"):
                adapted[column.name] = self._with_decimal_mark(column)
        is_order_given = date_layouts.puts_day_first(self.schema.date_format) is not None
        if self.block.conventions.day_first is None and not is_order_given:
            # These dates start with two short fields, as 01/02/2021 does.
            for column in self._containing(dates, r"^\d\d?[-/.]\d\d?[-/.]\d"):
                adapted[column.name] = self._with_date_order(column)
        super().prepare([adapted[column.name] for column in columns])
        with_percent_signs = {column.name for column in self._containing(numeric, "%")}
        for column in numeric:
            self._blank_new_sentinels(column)
            if column.unit == units.CLOCK:
                self._rescale_durations(column)
            elif column.percent == "signed":  # Training's cells had percent signs.
                self._rescale_plain_numbers(column)
            elif column.name in with_percent_signs:
                self._rescale_percentages(column)

    def _containing(self, columns: Sequence[Column], pattern: str) -> list[Column]:
        """Return the columns in which some text contains the pattern.

        Typed cells, which a source such as Parquet holds as numbers or times, have no texts.
        """
        written = [x for x in columns if not isinstance(self.block.columns[x.name], TypedCells)]
        if not written:
            return []
        texts = [self.block.columns[column.name].texts for column in written]
        hits = pc.match_substring_regex(pa.concat_arrays(texts), pattern)
        owners = np.repeat(np.arange(len(texts)), [len(part) for part in texts])
        return [written[place] for place in np.unique(owners[hits.to_numpy(zero_copy_only=False)])]

    def _with_decimal_mark(self, column: Column) -> Column:
        """Return the column with the decimal mark that its cells show, or else with training's."""
        texts = self.block.columns[column.name].texts
        if column.unit and column.unit != units.CLOCK:
            texts = units.without_unit(ARRAYS, texts, column.unit)
        point, comma = decimal_readings(texts)
        two_ways = ARRAYS.matches(texts, numbers.TWO_WAYS)  # Such as 1.234 or 1,234.
        # Training's decimal point says nothing of the commas in a file with another delimiter.
        has_commas = ARRAYS.matches(texts.filter(two_ways), ".*,.*").any()
        if has_commas and column.decimal == "." and self.delimiter != self.schema.delimiter:
            column = column.model_copy(update={"convention_known": False})
        if not column.convention_known:
            cells = texts.filter(two_ways).to_pylist()
            if not _points_mark_thousands(cells, column):
                # Only the cells that the file's delimiter does not settle stay ambiguous.
                two_ways[two_ways.copy()] = [needs_decimal_flag(x, self.delimiter) for x in cells]
        has_comma = self._choose_reading(column, column.decimal == ",", point, comma, two_ways)
        return column.model_copy(update={"decimal": "," if has_comma else "."})

    def _with_date_order(self, column: Column) -> Column:
        """Return the column with the date order that its cells show, or else with training's."""
        texts = self.block.columns[column.name].texts
        by_month, by_day = date_readings(texts)
        if date_format := self.schema.date_format:
            is_given = date_layouts.fits_format(texts, date_format)
            by_month, by_day = (np.where(is_given, np.nan, x) for x in (by_month, by_day))
        readable = ~np.isnan(by_month), ~np.isnan(by_day)
        two_ways = abs(by_month - by_day) > 0
        day_first = self._choose_reading(column, column.day_first, *readable, two_ways)
        return column.model_copy(update={"day_first": day_first})

    def _choose_reading(
        self, column: Column, stored: bool, first: Array, second: Array, two_ways: Array
    ) -> bool:
        """Tell whether the second of two readings applies, and record the evidence.

        `first` and `second` mark the texts that each reading can parse, and `two_ways` those on
        which the readings differ. If the texts settle nothing, the result is a guess: `stored`,
        which is true if training used the second reading.
        """
        counts = self.block.columns[column.name].counts()
        only_first, only_second = counts[first & ~second].sum(), counts[second & ~first].sum()
        if (only_first or only_second) and not is_torn(only_first, only_second):
            reading = bool(only_second > only_first)
            self.faults.evidence.shown.add(self._evidence_key(column, reading))
            return reading
        fix = f"Write it like {_PLAIN_SPELLINGS[column.kind]}, or pass {FLAGS[column.kind]}."
        self._note_guess(column, two_ways, fix, stored, training_showed=column.convention_known)
        return stored

    def _rescale_plain_numbers(self, column: Column) -> None:
        """Multiply numbers such as 0.55 by 100 if they stand for what training wrote as `55%`."""
        values, signed = self._distinct[column.name], self._matching(column, numbers.PERCENTAGE)
        plain = ~signed & ~np.isnan(values) & (values != 0) & ~np.isin(values, column.sentinels)
        verdict = scales.are_fractions_of(
            values[plain], column.quantiles, beside_signs=bool(signed.any())
        )
        if verdict.applies:
            self._multiply(column, plain, 100, "times 100")
        if not verdict.is_clear:
            fix = "Training had percentages, so write it with a percent sign."
            self._note_guess(column, plain, fix, verdict.applies, training_showed=False)
        elif plain.any():
            self.faults.evidence.shown.add(self._evidence_key(column, verdict.applies))

    def _rescale_percentages(self, column: Column) -> None:
        """Read cells such as `5%` as 0.05 or as 5, whichever fits training's plain numbers."""
        values = self._distinct[column.name]
        signed = self._matching(column, numbers.PERCENTAGE) & ~np.isnan(values)
        is_divided = column.percent == "fractions"  # Then parsing has already divided them by 100.
        points = values[signed] * 100 if is_divided else values[signed]
        if scales.signs_mean_fractions(points, column.quantiles, column.percent):
            self._multiply(column, signed, 1 if is_divided else 0.01, "over 100")
        elif is_divided:
            self._multiply(column, signed, 100, None)

    def _rescale_durations(self, column: Column) -> None:
        """Rescale a column of times in which `52:31` was not hours and minutes after all.

        Two fields are parsed as hours and minutes, in training and here. This file's are divided by
        60 if they only then fit training's range. If training's were the misread ones, this file's
        times of three fields are multiplied by 60 to match them.
        """
        if column.minutes_first:
            return
        values, longest = self._distinct[column.name], max(column.quantiles, default=0)
        short = self._matching(column, units.TWO_FIELDS) & ~np.isnan(values)
        full = self._matching(column, units.THREE_FIELDS) & ~np.isnan(values)
        is_duration = longest < units.SMALL_HOURS or np.any(values[short] > DAY)
        if is_duration and scales.only_fit_with(values[short], column.quantiles, 1 / 60):
            self._multiply(column, short, 1 / 60, "minutes first")
        if longest > DAY and scales.only_fit_with(values[full], column.quantiles, 60):
            # Training's 52:31 was minutes and seconds, and 1:02:10 must lie just above it.
            self._multiply(column, full, 60, None)

    def _blank_new_sentinels(self, column: Column) -> None:
        """Make numbers such as -9999 missing if they lie far below all of training's."""
        values = self._distinct[column.name]
        if sentinels := unforeseen_sentinels(values, column):
            is_sentinel = np.isin(values, sentinels)
            self._distinct[column.name] = np.where(is_sentinel, np.nan, values)
            self._count_texts("sentinel", column, is_sentinel)

    def _handle_unzoned(self, column: Column, unzoned: Array) -> None:
        """Put times in training's zone if the file has lost all its zones, as a workbook does.

        `unzoned` marks the times that state no zone. If training had several zones, any time but
        midnight is refused. Times that are not shifted stay in UTC.
        """
        times = self._distinct[column.name]
        has_zones = np.any(~np.isnan(times) & ~unzoned)
        # A model of a series' future steps reads zones by its own rules.
        has_clock = self.schema.framing.steps_ahead
        if has_zones or not any(column.utc_offsets) or has_clock:
            super()._handle_unzoned(column, unzoned)
        elif len(column.utc_offsets) == 1:
            self._distinct[column.name] = times - column.utc_offsets[0]
            self._count_texts("training's zone", column, unzoned)
        else:
            fix = "Training's times had several offsets from UTC. Add Z or an offset."
            self.refuse(column.name, (times % DAY > 0)[self._codes(column)], fix)
            super()._handle_unzoned(column, unzoned)

    def _note_unreadable(self, column: Column, faulty: Array) -> None:
        """Count the rows whose texts are `faulty`, and also tally them by file in the evidence.

        In that tally, an infinity or a word that plainly means unknown counts as a blank cell.
        """
        super()._note_unreadable(column, faulty)
        cells, evidence = self.block.columns[column.name], self.faults.evidence
        is_gap = ARRAYS.matches(cells.texts, f"{PLAINLY_UNKNOWN}|{numbers.INFINITE}")
        blank = (is_gap | (np.isnan(self._distinct[column.name]) & ~faulty))[cells.codes]
        unreadable = (faulty & ~is_gap)[cells.codes]
        has_unit = bool(column.unit or column.currency)
        in_other_unit = unreadable & has_unit & self._matching(column, r".*\d.*")[cells.codes]
        usual_share = column.invalid / max(1, self.schema.rows - column.missing)
        for file, (start, end) in self._files:
            key = FileColumn(file, column.name)
            evidence.blank_cells[key] += int(blank[start:end].sum())
            if count := int(unreadable[start:end].sum()):
                row = start + int(unreadable[start:end].argmax())
                cell = CellExample.of(self.block, column.name, row)
                evidence.unreadable[key] = Unreadable(cell, _advice(column), usual_share)
                evidence.unreadable_cells[key] += count
                evidence.other_unit_cells[key] += int(in_other_unit[start:end].sum())

    def _matching(self, column: Column, pattern: str) -> Array:
        """Tell which of the column's texts match the pattern. Typed cells never do."""
        cells = self.block.columns[column.name]
        if isinstance(cells, TypedCells):
            return np.zeros(len(cells), bool)
        return ARRAYS.matches(cells.texts, pattern)

    def _multiply(self, column: Column, texts: Array, factor: float, fault: str | None) -> None:
        """Scale the values of the marked distinct texts. `fault` names the notice, if any."""
        values = self._distinct[column.name]
        if factor != 1:
            scaled = np.round(values * factor, _DIGITS_KEPT)
            self._distinct[column.name] = np.where(texts, scaled, values)
        if fault:
            self._count_texts(fault, column, texts)

    def _evidence_key(self, column: Column, reading: bool) -> tuple[FileColumn, bool]:
        return FileColumn(self.block.files[0], column.name), reading

    def _note_guess(
        self, column: Column, texts: Array, fix: str, reading: bool, *, training_showed: bool
    ) -> None:
        """Record that the marked texts got a `reading` which this block did not prove.

        `fix` is the advice to give if the file is refused for the guess, and `training_showed` says
        whether training's cells support the guess.
        """
        rows = texts[self._codes(column)]
        if rows.any():
            cell = CellExample.of(self.block, column.name, int(rows.argmax()))
            key = self._evidence_key(column, reading)
            self.faults.evidence.guesses[key] = Guess(cell, fix, training_showed)


def _points_mark_thousands(cells: Sequence[str], column: Column) -> bool:
    """Tell whether cells such as `4.500` fit training's whole numbers only when read as 4500."""
    with_point = pa.array([cell for cell in cells if "." in cell], pa.string())
    decimals = numbers.read_numbers(ARRAYS, with_point, ".")
    return bool(column.whole and scales.only_fit_with(decimals, column.quantiles, 1000))


def _advice(column: Column) -> str:
    """Return advice on how training's cells were written, for an error about unreadable ones."""
    if column.kind == "datetime":
        typical = iso_dates([np.median(column.quantiles or [0])], "s")[0]
        return f"Write dates such as {typical[:10]}, or pass --date_format."
    if column.unit == units.CLOCK:
        return "Write times such as 14:30:00."
    if unit := column.unit or column.currency:
        return f"Training's numbers were in {unit}, so convert these."
    return "Write plain numbers, as training had."
