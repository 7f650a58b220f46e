"""Finding where the validation rows of windows start, before any statistic is taken of a table.

The holdout is the newest stretch of the training table. One pass over the table, the survey,
collects what the rules of the split need to know.

A window is a run of consecutive rows of one series, which a model takes as one example. A block is
a run of rows that are read together, and its number is a pair of integers that identifies it.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.decoding.row_reader import read_split_arrays
from input_pipeline.framings.base import TrainingSource, column_options
from input_pipeline.framings.series.order import SeriesOrder
from input_pipeline.framings.series.stray_times import refuse_stray_times
from input_pipeline.framings.windows.positions import full_windows
from input_pipeline.framings.windows.spec import WindowSpec
from input_pipeline.labels.filter import LabelFilter
from input_pipeline.options import ColumnOptions
from input_pipeline.reading.block import Block
from input_pipeline.rows import TRAIN, VALIDATION
from input_pipeline.schema import Schema
from input_pipeline.values import is_known
from utils.arrays import Array, Arrays, joined_arrays
from utils.errors import InputError
from utils.log import notice


class Survey(NamedTuple):
    """What orders and splits the training table's rows.

    Attributes:
        facts: Whether each row is `labelled`, and its `groups`, `times` and split `marks` where
            the options name such columns. The marks are `TRAIN`, `VALIDATION` and `TEST`, which are
            rising numbers.
        dates: Each date column by name, if the options name no time column.
        first_rows: The position in the table of each block's first row, by the block's number.
    """

    facts: Arrays
    dates: Arrays
    first_rows: dict[tuple[int, int], int]


def survey_table(source: TrainingSource, schema: Schema) -> Survey:
    """Read the training table once, and keep only what orders and splits its rows."""
    read = partial(_survey_block, schema, column_options(source), source.label_filter)
    with source.clock.stage("profile"):
        numbers, facts, dates = zip(*source.tables.training.map(read), strict=True)
    starts = np.cumsum([0, *(len(block["labelled"]) for block in facts)])[:-1]
    first_rows = dict(zip(numbers, starts.tolist(), strict=True))
    return Survey(joined_arrays(facts), joined_arrays(dates), first_rows)


def _survey_block(
    schema: Schema, options: ColumnOptions, label_filter: LabelFilter, block: Block
) -> tuple[tuple[int, int], Arrays, Arrays]:
    """Return a block's number, and its part of the survey's facts and dates."""
    reader = BlockReader(block, schema)
    facts = read_split_arrays(reader, options)
    facts["labelled"] = np.full(block.rows, not schema.targets)  # A job may need no labels.
    for target in schema.targets:
        is_kept = label_filter.kept(block.columns[target.name])
        facts["labelled"] |= is_known(reader.read(target)) & is_kept
    date_columns = [] if options.time_column else schema.features("datetime")
    return block.number, facts, {column.name: reader.read(column) for column in date_columns}


@dataclass(frozen=True)
class Holdout:
    """The boundary in the training table between the rows that train and those that validate.

    Attributes:
        start: The first time that validates, or without a `time_column` the first position.
        schema: The schema by which the times are read.
        time_column: The column that orders the rows, if any.
        first_rows: The position in the table of each block's first row, by the block's number.
    """

    start: float
    schema: Schema
    time_column: str | None
    first_rows: dict[tuple[int, int], int]

    @classmethod
    def of(
        cls, source: TrainingSource, schema: Schema, spec: WindowSpec, survey: Survey
    ) -> Self | None:
        """Check the rows' order, and find the boundary. None if the user gave validation rows."""
        table, labelled = source.tables.training, survey.facts["labelled"]
        times = survey.facts.get("times")
        if spec.time_column:
            refuse_stray_times(table, schema, spec.time_column, survey.facts["times"])
        series = SeriesOrder(len(labelled), survey.facts.get("groups"), times)
        marks = survey.facts.get("marks", np.full(len(labelled), TRAIN))
        _check_split_order(series, marks, times)
        usable = (marks == TRAIN) & labelled
        _, label_rows = full_windows(series, spec.size, spec.horizon, usable)
        has_validation = source.tables.validation or (marks == VALIDATION).any()
        if len(label_rows) < (1 if has_validation else 2):
            raise too_few_windows(table.name, spec)
        if has_validation:
            return None
        if times is None:
            times = np.arange(len(labelled))
        start = source.rules.holdout_start(times[label_rows], spec.span, times[usable])
        return cls(start, schema, spec.time_column, survey.first_rows)

    def trains(self, block: Block) -> Array:
        """Mark the rows of a block that lie before the boundary."""
        if self.time_column:
            times = BlockReader(block, self.schema).read(self.schema.named(self.time_column))
            return times < self.start
        return self.first_rows[block.number] + np.arange(block.rows) < self.start


def _check_split_order(series: SeriesOrder, marks: Array, times: Array | None) -> None:
    """Refuse a series that does not run from training to validation to test rows.

    Only warn if a training row is later than a held-out row of another series.
    """
    earlier, later = series.neighbours()
    if (marks[later] < marks[earlier]).any():
        raise InputError(
            "with --window, --split_column must say train, then validation, then test in the order "
            "of time. Otherwise training would see later rows. Correct it or leave it out."
        )
    if times is None:
        return
    if times[marks == TRAIN].max(initial=-np.inf) > times[marks != TRAIN].min(initial=np.inf):
        notice("some training rows are later than rows of another split, so scores may flatter.")


def too_few_windows(table_name: str, spec: WindowSpec) -> InputError:
    """Return the error for a table whose series are too short for the window and the horizon."""
    within = " in one group" if spec.group_column else ""
    return InputError(
        f"{table_name} has too few labelled windows: each needs {spec.span:,} rows{within}. Lower "
        "--window or --horizon."
    )
