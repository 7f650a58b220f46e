"""Training with `--window`: settling the schema, and reading the tables as windows.

A window is an example made of consecutive rows of one series. A profile is a pass over the table
that infers the columns' kinds and statistics, and so *settles* the schema. The holdout is the
latest part of the training table, which validates unless the user gave validation rows. The
schema's `framing` is the `WindowSpec`, which says how rows become examples.
"""

import shlex
from dataclasses import replace

import numpy as np

from input_pipeline.dataset.dataset import UNLIMITED_ROWS, Capacity, Dataset
from input_pipeline.dataset.digest import Digest
from input_pipeline.decoding.row_reader import RowReader
from input_pipeline.framings.base import TrainingSource, column_options, framing_of
from input_pipeline.framings.series.stray_times import refuse_stray_times
from input_pipeline.framings.windows.direction import direction_of
from input_pipeline.framings.windows.holdout import Holdout, survey_table, too_few_windows
from input_pipeline.framings.windows.options import WindowOptions
from input_pipeline.framings.windows.spacing import refuse_mixed_series, spacing_notices
from input_pipeline.framings.windows.spec import WindowSpec
from input_pipeline.quantities.parsing import numeric_markers
from input_pipeline.reading.table import Table
from input_pipeline.rows import TEST, Rows
from input_pipeline.schema import Schema
from input_pipeline.splits.by_time import marks_by_time
from input_pipeline.splits.statistics import described_columns
from utils.arrays import Array
from utils.log import notice

_MOST_DESCRIBED_WINDOWS = 10_000  # The sample that gives the rolling summaries' statistics.


def read_windows(source: TrainingSource) -> Dataset:
    """Settle the schema of a job with `--window`, and read its windows.

    A first profile, of all rows, gives only the times' format and the classes. The statistics come
    from a second one, of the rows before the holdout.
    """
    first_profile = source.profiled_schema()
    survey = survey_table(source, first_profile)
    groups = survey.facts.get("groups")
    directions = {name: direction_of(dates, groups) for name, dates in survey.dates.items()}
    # Without a time column, a date column may show whether the rows run oldest or newest first.
    rising = next((name for name in directions if directions[name] == "rising"), None)
    falling = next((name for name in directions if directions[name] == "falling"), None)
    if falling and not rising:
        notice(f"the column {falling!r} runs newest first, so it is taken as --time_column.")
        source = source.with_options(time_column=falling)
        survey = survey_table(source, first_profile)  # Now every row must have a time.
    _suggest_kept_columns(source)
    spec = _requested_spec(source)
    with source.clock.stage("profile"):
        holdout = Holdout.of(source, first_profile, spec, survey)
    schema, target = source.settle(holdout.trains if holdout else None, first_profile.targets)
    if rising in [column.name for column in schema.features("datetime")]:
        spec = spec.model_copy(update={"rising_column": rising})
    if spec.horizon and schema.targets[0].kind == "numeric":
        dropped = numeric_markers(source.options.drop_labels)
        spec = spec.model_copy(update={"dropped_amounts": dropped})
    with source.clock.stage("read"):
        schema = schema.with_framing(spec).with_aliases()
        dataset = Dataset(schema, target, Capacity(UNLIMITED_ROWS), source.rules)
        _read_tables(dataset, source, spec, holdout)
        dataset.schema = _with_summaries(schema, dataset.training.rows())
        dataset.capacity = source.capacity(dataset.schema, target)
        dataset.by_time = holdout is not None
        if source.options.searches:  # A network gathers its windows batch by batch.
            dataset.hold_at_most(dataset.capacity.rows)
    return dataset


def _suggest_kept_columns(source: TrainingSource) -> None:
    """Tell the user how to get each prediction's series and time beside it."""
    options = column_options(source)
    if names := [name for name in options.groups_and_time if name != options.key_column]:
        notice(
            f"predict --keep_columns {shlex.join(names)} shows what each answer is for. "
            "Or train with a --key_column."
        )


def _requested_spec(source: TrainingSource) -> WindowSpec:
    """Return the settings that follow from the options alone."""
    options, columns = source.options, column_options(source)
    assert isinstance(options, WindowOptions)
    return WindowSpec(
        name="windows",
        size=options.window or 1,
        horizon=options.horizon,
        time_column=columns.time_column,
        group_column=columns.group_column,
        side_by_side=options.name == "mixer",
        monotone_columns=[*options.increasing, *options.decreasing],
    )


def _read_tables(
    dataset: Dataset, source: TrainingSource, spec: WindowSpec, holdout: Holdout | None
) -> None:
    """Add every table's windows to the dataset. No window reaches from one table into another."""
    schema, target, tables = dataset.schema, dataset.target, source.tables

    def read(table: Table, reader: RowReader, digest: Digest) -> tuple[Rows, Array]:
        """Check a table's rows, and return its labelled windows and their labels' times."""
        rows = Rows.joined(list(reader.blocks(table)))
        digest.add(rows)
        if table is tables.training:
            refuse_mixed_series(schema, table.name, rows)
        elif spec.time_column and rows.times is not None:
            refuse_stray_times(table, schema, spec.time_column, rows.times)
        values = rows.values.whole()
        dates = {x.name: values.column(schema, x.name) for x in schema.features("datetime")}
        for message in spacing_notices(schema, table.name, rows.groups, rows.times, dates):
            notice(message)
        windows = framing_of(schema).labelled_examples(rows, table.name)
        if not len(windows) or windows.times is None:
            raise too_few_windows(table.name, spec)
        return windows, windows.times

    reader = RowReader(schema, target, column_options(source))
    windows, times = read(tables.training, reader, dataset.digest)
    if holdout:
        marks = marks_by_time(windows, times >= holdout.start, gap=spec.horizon)
        windows = replace(windows, marks=marks)
    dataset.add(windows)
    if not (dataset.training.offered and (dataset.validation.offered or tables.validation)):
        raise too_few_windows(tables.training.name, spec)
    dataset.require_one_test(tables)
    dataset.test = [windows.marked(TEST)]
    newest_time = times.max()
    for table in filter(None, (tables.validation, tables.test)):
        digest = dataset.test_digest if table is tables.test else dataset.digest
        windows, times = read(table, RowReader(schema, target, for_scoring=True), digest)
        if spec.time_column and times.min() < newest_time:
            notice(f"{table.name} starts before the earlier rows end, so its score may flatter.")
        newest_time = max(newest_time, times.max())
        if table is tables.test:
            dataset.test, dataset.test_rows = [windows], len(windows)
        else:
            dataset.validation.add(windows)


def _with_summaries(schema: Schema, training: Rows) -> Schema:
    """Return the schema with the statistics of the training windows' rolling summaries."""
    stride = 1 + len(training) // _MOST_DESCRIBED_WINDOWS
    sample = training.values.take(np.arange(0, len(training), stride)).whole()
    # The summaries come after all the numbers that the examples' schema lists so far.
    first = len(framing_of(schema).example_schema.features("numeric", "datetime"))
    summaries = described_columns("window summary", sample.numbers[:, first:])
    return schema.with_framing(schema.framing.model_copy(update={"summaries": summaries}))
