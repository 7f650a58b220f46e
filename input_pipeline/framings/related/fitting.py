"""Preparing a training job that has related tables, from its files to its examples.

The tables are linked (`linking.py`), the columns to derive from them are chosen (`choosing.py`),
and those are added to the main table (`widening.py`), which is then read as plain rows. The *spec*
is the stored description of the tables, their links and their derived columns.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from input_pipeline.dataset.dataset import Capacity, Dataset
from input_pipeline.decoding.row_reader import RowReader
from input_pipeline.framings.base import TrainingSource, column_options
from input_pipeline.framings.related.choosing import ColumnChooser, names_in_flags
from input_pipeline.framings.related.database import Database
from input_pipeline.framings.related.linking import Linker
from input_pipeline.framings.related.options import MAIN_TABLE, RelatedOptions
from input_pipeline.framings.related.selection import rows_for_selection
from input_pipeline.framings.related.spec import RelatedSpec, RelatedTable
from input_pipeline.framings.related.widening import add_derived_columns
from input_pipeline.framings.rows.framing import read_dataset
from input_pipeline.options import ReadOptions
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from utils.log import collected_notices, logging_level, notice

_MOST_SAMPLED_ROWS = 60_000  # Of the main table, for the selection to take its rows from.


def fit_related(source: TrainingSource) -> Dataset:
    """Link a job's related tables, choose the derived columns, and read the examples with them."""
    options, tables = source.options, source.tables
    assert isinstance(options, RelatedOptions) and isinstance(options, ReadOptions)
    time_column = column_options(source).time_column
    main_only = _without_derived_names(source)
    main_schema = main_only.profiled_schema()
    has_one_time = bool(time_column and main_schema.named(time_column).distinct == 1)
    if has_one_time:
        notice(f"all rows have the same {time_column!r}, so they are not validated by time.")
        source = source.with_options(time_column=None)
        main_only = main_only.with_options(time_column=None)
    sample = _selection_sample(main_only)

    with source.clock.stage("related"):
        earlier_tables = _related_tables_of(source.kept_schema)
        linker = Linker(
            options.related, tables.training, main_schema, options, time_column, earlier_tables
        )
        chooser = ColumnChooser(source, linker.spec, linker.rows, options)
        earlier_spec = source.earlier_schema.framing if source.earlier_schema else None
        # A resumed job keeps its columns, since another time limit would choose other ones.
        if isinstance(earlier_spec, RelatedSpec) and earlier_spec.digest == linker.spec.digest:
            spec = earlier_spec
        else:
            spec = chooser.choose(sample)
        database = Database(spec, linker.rows, options)
        for table in (tables.training, tables.validation, tables.test):
            if table:
                add_derived_columns(table, database, is_profiled=table is tables.training)

    kinds = {column.name: column.kind for column in spec.derived_for(MAIN_TABLE)}
    source = source.with_options(data_type=kinds | column_options(source).data_type)
    schema, target = source.settle()
    dataset = read_dataset(source, schema.with_framing(spec), target)
    if source.options.has_target and not dataset.validation.offered:
        # These rows' labels chose the columns, so they would flatter a validation score.
        dataset.never_validating = sample.sources
    return dataset


def _without_derived_names(source: TrainingSource) -> TrainingSource:
    """Return the source without the flags' mentions of derived columns, which do not exist yet."""
    options, columns = source.options, column_options(source)
    assert isinstance(options, RelatedOptions)
    prefixes = tuple(f"{name}: " for name in options.related)
    derived = {name for name in names_in_flags(source) if name.startswith(prefixes)}
    derived -= set(source.tables.training.names)
    return source.with_options(
        data_type={name: kind for name, kind in columns.data_type.items() if name not in derived},
        to_drop=tuple(name for name in columns.to_drop if name not in derived),
        increasing=tuple(name for name in options.increasing if name not in derived),
        decreasing=tuple(name for name in options.decreasing if name not in derived),
    )


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide all notices, and all log messages below errors, inside the `with` statement."""
    with logging_level("ERROR"), collected_notices():
        yield


def _selection_sample(source: TrainingSource) -> Rows:
    """Return a sample of the main table's rows, whose labels may choose the derived columns.

    This reading gives no notices, since the later one with the derived columns repeats them.
    """
    with _quietly():
        schema, target = source.settle()
        dataset = Dataset(schema, target, Capacity(_MOST_SAMPLED_ROWS), source.rules)
        reader = RowReader(schema, target, column_options(source))
        for rows in reader.blocks(source.tables.training):
            dataset.add(rows)
    rows = dataset.training.rows()
    if source.tables.validation or dataset.validation.offered or not source.options.has_target:
        return rows
    return rows_for_selection(rows, source.rules.split_seed)


def _related_tables_of(schema: Schema | None) -> list[RelatedTable]:
    """Return the related tables of another job's schema, if there are any."""
    framing = schema.framing if schema else None
    return framing.tables if isinstance(framing, RelatedSpec) else []
