"""The passes that profiling makes over a table's training rows.

Profiling decides each column's kind and statistics. A pass reads the table block by block, where a
block is a run of rows, and adds up what the blocks show.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from input_pipeline.column import Column
from input_pipeline.decoding.split_column import marks_of
from input_pipeline.labels.filter import LabelFilter
from input_pipeline.options import ColumnOptions, ReadOptions
from input_pipeline.profile.block_survey import summarise_block
from input_pipeline.profile.formats import Measurement, measure, remeasured
from input_pipeline.profile.notation import Notation
from input_pipeline.profile.summary import ColumnSummary
from input_pipeline.reading.block import Block, Cells, Conventions
from input_pipeline.reading.table import Table
from input_pipeline.rows import TRAIN
from input_pipeline.schema import Schema
from utils.errors import InputError

Summaries = dict[str, ColumnSummary]


class TableSummary(NamedTuple):
    """What one pass found out about a table.

    Attributes:
        columns: Each column's summary, by name.
        conventions: The decimal mark and the order of dates, in the first block with training rows.
        notices: Messages about labels in --keep_labels or --drop_labels that no row has.
    """

    columns: Summaries
    conventions: Conventions
    notices: list[str]


@dataclass(frozen=True)
class TableSurvey:
    """Passes over the rows that the split column, `labels` and `chosen` all allow.

    Attributes:
        reading: How the cells are read.
        options: The columns' roles, such as the target and the split column.
        labels: The filter of --keep_labels and --drop_labels. It is false if it keeps every row.
        chosen: A function that marks the rows of a block which may be used.
        fully_counted: The columns whose texts must all be counted, even if they are numbers.
    """

    reading: ReadOptions
    options: ColumnOptions
    labels: LabelFilter
    chosen: Callable[[Block], Any] | None
    fully_counted: Collection[str]

    def summarise(self, table: Table, notations: Mapping[str, Notation]) -> TableSummary:
        """Summarise the columns that `notations` names, or all columns if it is empty.

        A notation is how a column's cells differ from plain numbers or dates, such as by a unit
        after each number. It is removed from the cells before they are summarised.
        """
        totals = Summaries()
        conventions = []
        matched_labels = set[str]()
        has_blocks = False
        for summaries, shown, matched in table.map(partial(self._summarise_block, notations)):
            has_blocks = True
            matched_labels |= matched
            if summaries:
                conventions.append(shown)
            for name, summary in summaries.items():
                totals[name] = totals[name] + summary if name in totals else summary
        notices = self.labels.notices(matched_labels)
        if totals:
            return TableSummary(totals, conventions[0], notices)
        if has_blocks and self.labels:
            raise InputError(" ".join(["--keep_labels and --drop_labels leave no row.", *notices]))
        if self.options.split_column:
            raise InputError(f"no row has 'train' in the column {self.options.split_column!r}.")
        raise InputError(f"{table.name} has a header but no rows.")

    def remeasure(self, table: Table, schema: Schema, stale: list[Column]) -> Schema:
        """Return the schema with new statistics for the `stale` columns.

        In those columns a format, such as percentages, changed the values after their summary.
        """
        blocks = list(table.map(partial(self._measure_block, schema.with_columns(stale))))
        columns = {column.name: column for column in schema.columns}
        for column in stale:
            parts = [block[column.name] for block in blocks]
            columns[column.name] = remeasured(column, parts, schema.rows)
        return schema.with_columns(list(columns.values()))

    def _summarise_block(
        self, notations: Mapping[str, Notation], block: Block
    ) -> tuple[Summaries, Conventions, set[str]]:
        """Return the block's summaries, its conventions, and the filter's labels that it has."""
        matched = self.labels.matched(self._labels_of(block)) if self.labels else set()
        block = self._training_rows(block)
        if not block.rows:
            return {}, block.conventions, matched
        summaries = summarise_block(block, self.reading, self.fully_counted, notations)
        return summaries, block.conventions, matched

    def _measure_block(self, schema: Schema, block: Block) -> dict[str, Measurement]:
        return measure(schema, self._training_rows(block))

    def _training_rows(self, block: Block) -> Block:
        """Return the block with only the rows that profiling may see."""
        masks = [self.chosen(block)] if self.chosen else []
        if self.options.split_column:
            masks.append(marks_of(block.columns[self.options.split_column]) == TRAIN)
        if self.labels:
            masks.append(self.labels.kept(self._labels_of(block)))
        return block.only(np.all(masks, axis=0)) if masks else block

    def _labels_of(self, block: Block) -> Cells:
        return block.columns[str(self.options.target_var)]
