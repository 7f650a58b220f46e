"""`--window`: splitting ordered rows by time, before any statistic is taken of them."""

import shlex
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from input_pipeline.column import Column
from input_pipeline.dataset.dataset import UNLIMITED_ROWS, Capacity, Dataset, Tables
from input_pipeline.dataset.digest import Digest
from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.decoding.row_reader import RowReader, read_split_arrays
from input_pipeline.framings.base import TrainingSource, framing_of
from input_pipeline.framings.series.order import SeriesOrder
from input_pipeline.framings.series.stray_times import refuse_stray_times
from input_pipeline.framings.windows.direction import Direction, direction_of
from input_pipeline.framings.windows.lags import Lags, described
from input_pipeline.framings.windows.positions import full_windows
from input_pipeline.framings.windows.spacing import spacing_notices
from input_pipeline.framings.windows.spec import WindowSpec
from input_pipeline.labels.filter import LabelFilter
from input_pipeline.quantities.parsing import numeric_markers
from input_pipeline.reading.block import Block
from input_pipeline.reading.table import Table
from input_pipeline.rows import TEST, TRAIN, VALIDATION, Rows
from input_pipeline.schema import Schema
from input_pipeline.splits.folds import holdout_start, marks_by_time
from input_pipeline.values import is_known
from utils.arrays import Array, Arrays
from utils.errors import InputError
from utils.log import notice

_SUMMARISED = 10_000
_MOST_TIMES_A_ROW = 0.6  # Two series that run side by side have about 0.5.


@dataclass(frozen=True)
class Cut:
    """Rows before `start` are for training: by their time, or else by their place in the table."""

    start: float
    schema: Schema
    time_column: str | None
    first_rows: dict[tuple[int, int], int]

    def __call__(self, block: Block) -> Array:
        if self.time_column:
            times = BlockReader(block, self.schema).read(self.schema.named(self.time_column))
            return times < self.start
        return self.first_rows[block.number] + np.arange(block.rows) < self.start


def read_windows(source: TrainingSource) -> Dataset:
    """Settle the schema of a job with `--window`, and read its windows.

    A first profile, of all rows, gives only the times' format and the classes. The statistics come
    from a second one, of the rows before the validation stretch.
    """
    options, tables, rules = source.options, source.tables, source.rules
    whole = source.profiled_schema()
    with source.clock.stage("profile"):
        directions = {} if options.time_column else _directions(tables.training, whole, options)
    rising = next((name for name in directions if directions[name] == "rising"), None)
    if not rising and (falling := [name for name in directions if directions[name] == "falling"]):
        notice(f"the column {falling[0]!r} runs newest first, so it is taken as --time_column.")
        source = source.with_options(time_column=falling[0])
        options = source.options
    guiding = [
        x for x in (options.group_column, options.time_column) if x and x != options.key_column
    ]
    if guiding:
        notice(
            f"predict --keep_columns {shlex.join(guiding)} shows what each answer is for. "
            "Or train with a --key_column."
        )
    with source.clock.stage("profile"):
        cut = _cut(source, whole)
    schema, target = source.settle(cut, whole.targets)
    has_past_amounts = options.horizon and schema.targets[0].kind == "numeric"
    window = WindowSpec(
        name="windows",
        size=options.window or 1,
        horizon=options.horizon,
        time_column=options.time_column,
        group_column=options.group_column,
        side_by_side=options.name == "mixer",
        rising_column=next((x.name for x in schema.features("datetime") if x.name == rising), None),
        dropped_amounts=numeric_markers(options.drop_labels) if has_past_amounts else [],
        monotone_columns=[*options.increasing, *options.decreasing],
    )
    with source.clock.stage("read"):
        dataset = Dataset(_with_window(schema, window), target, Capacity(UNLIMITED_ROWS), rules)
        _read(dataset, options, tables, cut, options.horizon)
        summaries = _summaries(
            Lags(framing_of(dataset.schema).visible_schema, window), dataset.training.rows()
        )
        dataset.schema = _with_window(
            dataset.schema, window.model_copy(update={"summaries": summaries})
        )
        dataset.capacity, dataset.by_time = source.capacity(dataset.schema, target), bool(cut)
        if options.searches:  # A network gathers its windows batch by batch.
            dataset.hold_at_most(dataset.capacity.rows)
    return dataset


def _with_window(schema: Schema, window: WindowSpec) -> Schema:
    return schema.with_framing(window).with_aliases()


def _directions(table: Table, schema: Schema, options: Any) -> dict[str, Direction]:
    """Say how each date column runs in the table's own order."""
    if not (columns := schema.features("datetime")):
        return {}
    groups, dates = zip(*table.map(partial(_groups_and_dates, schema, options)), strict=True)
    every_group = np.concatenate(groups) if options.group_column else None
    return {
        column.name: direction_of(cells, every_group)
        for column, cells in zip(columns, np.hstack(dates), strict=True)
    }


def _groups_and_dates(schema: Schema, options: Any, block: Block) -> tuple[Array | None, Array]:
    reader = BlockReader(block, schema)
    dates = np.array([reader.read(column) for column in schema.features("datetime")])
    return read_split_arrays(reader, options).get("groups"), dates


def _cut(source: TrainingSource, schema: Schema) -> Cut | None:
    """None where the user has chosen the validation rows."""
    options, tables, rules = source.options, source.tables, source.rules
    numbers, sizes, found = zip(
        *tables.training.map(partial(_guides, schema, options, source.label_filter)), strict=True
    )
    arrays = {name: np.concatenate([each[name] for each in found]) for name in found[0]}
    if options.time_column:
        refuse_stray_times(tables.training, schema, options.time_column, arrays["times"])
    history = SeriesOrder(sum(sizes), arrays.get("groups"), arrays.get("times"))
    marks = arrays.get("marks", np.full(sum(sizes), TRAIN))
    _check_order(history, marks, arrays.get("times"))
    usable = (marks == TRAIN) & arrays.get("labelled", True)
    _, rows = full_windows(history, options.window or 1, options.horizon, usable)
    given = tables.validation or (marks == VALIDATION).any()
    if len(rows) < (1 if given else 2):
        raise _too_short(tables.training.name, options)
    if given:
        return None
    first_rows = dict(zip(numbers, np.cumsum([0, *sizes]).tolist(), strict=False))
    span = (options.window or 1) + options.horizon
    if rules.comparable:
        rows, span = np.flatnonzero(usable), 0
    start = holdout_start(arrays["times"][rows] if options.time_column else rows, span)
    return Cut(start, schema, options.time_column, first_rows)


def _guides(
    schema: Schema, options: Any, labels: LabelFilter, block: Block
) -> tuple[tuple[int, int], int, Arrays]:
    found = read_split_arrays(reader := BlockReader(block, schema), options)
    if schema.targets:
        is_labelled = [
            is_known(reader.read(column)) & labels.kept(block.columns[column.name])
            for column in schema.targets
        ]
        found["labelled"] = np.any(is_labelled, axis=0)
    return block.number, block.rows, found


def _check_order(history: SeriesOrder, marks: Array, times: Array | None) -> None:
    following = history.ages[1:] > 0
    if (np.diff(marks[history.order])[following] < 0).any():
        raise InputError(
            "with --window, --split_column must say train, then validation, then test in the order "
            "of time. Otherwise training would see later rows. Correct it or leave it out."
        )
    if times is None:
        return
    if times[marks == TRAIN].max(initial=-np.inf) > times[marks != TRAIN].min(initial=np.inf):
        notice("some training rows are later than rows of another split, so scores may flatter.")


def _refuse_mixed_series(schema: Schema, source: str, rows: Rows) -> None:
    """Refuse rows that mostly repeat a time, if a category tells those of each time apart."""
    if rows.times is None or rows.groups is not None:
        return
    distinct, steps = np.unique(rows.times, return_inverse=True)
    if len(distinct) > _MOST_TIMES_A_ROW * len(rows):
        return
    for column in (each for each in schema.features("categorical") if each.role == "feature"):
        names, series = np.unique(
            rows.values.whole().column(schema, column.name), return_inverse=True
        )
        is_key = len(np.unique(series * len(distinct) + steps)) == len(rows)
        if is_key and len(rows) >= len(names) * (schema.framing.span + 1):
            raise InputError(
                f"{source} has a row for each {column.name!r} at each time, so a window would mix "
                f"those series. Pass --group_column {shlex.quote(column.name)}. If the rows are "
                "one series, put them in order and leave --time_column out."
            )


def _tell_spacing(schema: Schema, source: str, rows: Rows) -> None:
    about = {x: own for x in ("groups", "times") if (own := getattr(rows, x)) is not None}
    numbers = rows.values.whole().numbers
    dates = {x.name: numbers[:, schema.place_of(x.name)] for x in schema.features("datetime")}
    for message in spacing_notices(schema, source, about, dates):
        notice(message)


def _too_short(name: str, options: Any) -> InputError:
    rows = (options.window or 1) + options.horizon
    within = " in one group" * bool(options.group_column)
    return InputError(
        f"{name} has too few labelled windows: each needs {rows:,} rows{within}. Lower --window "
        "or --horizon."
    )


def _summaries(lags: Lags, training: Rows) -> list[Column]:
    sample = training.values.take(np.arange(0, len(training), 1 + len(training) // _SUMMARISED))
    first = len(lags.schema.features("numeric", "datetime"))
    return described(sample.whole().numbers[:, first:])


def _read(dataset: Dataset, options: Any, tables: Tables, cut: Cut | None, gap: int) -> None:
    """Each table is a series of its own, and is held in memory once."""
    schema, target, framing = dataset.schema, dataset.target, framing_of(dataset.schema)

    def windows(table: Table, reader: RowReader, digest: Digest) -> tuple[Rows, Array]:
        digest.add(series := Rows.joined(list(reader.blocks(table))))
        if table is tables.training:
            _refuse_mixed_series(schema, table.name, series)
        elif options.time_column and series.times is not None:
            refuse_stray_times(table, schema, options.time_column, series.times)
        _tell_spacing(schema, table.name, series)
        found = framing.labelled_examples(series, table.name)
        if not len(found) or found.times is None:
            raise _too_short(table.name, options)
        return found, found.times

    rows, times = windows(tables.training, RowReader(schema, target, options), dataset.digest)
    if cut:
        rows = replace(rows, marks=marks_by_time(rows, times >= cut.start, gap))
    dataset.add(rows)
    if not (dataset.training.offered and (dataset.validation.offered or tables.validation)):
        raise _too_short(tables.training.name, options)
    dataset.require_one_test(tables)
    test, newest = rows.marked(TEST), times.max()
    for table in filter(None, (tables.validation, tables.test)):
        digest = dataset.test_digest if table is tables.test else dataset.digest
        rows, times = windows(table, RowReader(schema, target, for_scoring=True), digest)
        if options.time_column and times.min() < newest:
            notice(f"{table.name} starts before the earlier rows end, so its score may flatter.")
        newest = max(newest, times.max())
        if table is tables.test:
            test, dataset.test_rows = rows, len(rows)
        else:
            dataset.validation.add(rows)
    dataset.test = [test]
