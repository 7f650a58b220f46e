"""Giving a job's tables their derived columns, and reading the examples that result."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from input_pipeline.dataset.dataset import Capacity, Dataset
from input_pipeline.decoding.row_reader import RowReader
from input_pipeline.framings.base import TrainingSource, column_options
from input_pipeline.framings.related.candidates import is_always_kept, with_candidates
from input_pipeline.framings.related.database import Database
from input_pipeline.framings.related.keyed_rows import KeyedRows
from input_pipeline.framings.related.linking import Linker, unused
from input_pipeline.framings.related.matching import matched_share, require_match_in_training
from input_pipeline.framings.related.options import MAIN_TABLE, RelatedOptions
from input_pipeline.framings.related.reading import TIME, TableDecoder, numbers_in
from input_pipeline.framings.related.selection import rows_for_selection, useful_columns
from input_pipeline.framings.related.spec import RelatedSpec, RelatedTable
from input_pipeline.framings.related.widening import add_derived_columns
from input_pipeline.framings.rows.framing import read_dataset
from input_pipeline.options import ReadOptions
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from utils.arrays import Array
from utils.log import collected_notices, logger, logging_level, notice
from utils.resources import bytes_for_data

_MOST_SAMPLED_ROWS = 60_000  # Of the main table, for the selection to take its rows from.
_FEWEST_SELECTION_ROWS = 2000  # Taken whatever the limits, if there are so many.
# The selection's rows times its candidates are bounded by the time and the memory of the job.
_MOST_CELLS, _CELLS_PER_SECOND, _BYTES_PER_CELL = 20_000_000, 150_000, 60


def fit_related(source: TrainingSource) -> Dataset:
    """Link a job's related tables, choose the derived columns, and read the widened examples."""
    options, tables = source.options, source.tables
    assert isinstance(options, RelatedOptions) and isinstance(options, ReadOptions)
    time_column = column_options(source).time_column
    main_only = _without_derived_names(source)
    main_schema = main_only.profiled_schema()
    has_one_time = bool(time_column and main_schema.named(time_column).distinct == 1)
    if has_one_time:
        notice(f"all rows have the same {time_column!r}, so they are not validated by time.")
        source, main_only = (x.with_options(time_column=None) for x in (source, main_only))
    sample = _rows_that_choose(main_only)

    with source.clock.stage("related"):
        earlier_tables = _tables_of_schema_flag(column_options(source).schema_path)
        linker = Linker(
            options.related, tables.training, main_schema, options, time_column, earlier_tables
        )
        chooser = _Chooser(source, linker.spec, linker.rows, options)
        earlier = source.earlier_schema.framing if source.earlier_schema else None
        # A job that goes on keeps its columns. Another time limit would choose other ones.
        if isinstance(earlier, RelatedSpec) and earlier.digest == linker.spec.digest:
            spec = earlier
        else:
            spec = chooser.chosen(sample)
        database = Database(spec, linker.rows, options)
        for table in filter(None, (tables.training, tables.validation, tables.test)):
            add_derived_columns(table, database, is_profiled=table is tables.training)

    kinds = {column.name: column.kind for column in spec.derived_for(MAIN_TABLE)}
    source = source.with_options(data_type=kinds | column_options(source).data_type)
    schema, target = source.settle()
    dataset = read_dataset(source, schema.with_framing(spec), target)
    if source.options.has_target and not dataset.validation.offered:
        dataset.never_validating = sample.sources
    return dataset


def _names_in_flags(source: TrainingSource) -> set[str]:
    """Return the columns that flags name, among which may be derived ones."""
    options, columns = source.options, column_options(source)
    return {*options.increasing, *options.decreasing, *columns.data_type, *columns.to_drop}


def _without_derived_names(source: TrainingSource) -> TrainingSource:
    """Return the source without the flags' mentions of derived columns, which do not exist yet."""
    options, columns = source.options, column_options(source)
    assert isinstance(options, RelatedOptions)
    prefixes = tuple(f"{name}: " for name in options.related)
    derived = {name for name in _names_in_flags(source) if name.startswith(prefixes)}
    derived -= set(source.tables.training.names)
    return source.with_options(
        data_type={name: kind for name, kind in columns.data_type.items() if name not in derived},
        to_drop=tuple(name for name in columns.to_drop if name not in derived),
        increasing=tuple(name for name in options.increasing if name not in derived),
        decreasing=tuple(name for name in options.decreasing if name not in derived),
    )


@contextmanager
def _quietly() -> Iterator[None]:
    with logging_level("ERROR"), collected_notices():
        yield


def _rows_that_choose(source: TrainingSource) -> Rows:
    """Read the main table's own columns, and return the rows whose labels may choose others.

    This reading gives no notices, since the one with the derived columns repeats it.
    """
    with _quietly():
        schema, target = source.settle()
        dataset = Dataset(schema, target, Capacity(_MOST_SAMPLED_ROWS), source.rules)
        for rows in RowReader(schema, target, column_options(source)).blocks(
            source.tables.training
        ):
            dataset.add(rows)
    rows = dataset.training.rows()
    if source.tables.validation or dataset.validation.offered or not source.options.has_target:
        return rows
    return rows_for_selection(rows, source.rules.split_seed)


def _tables_of_schema_flag(path: str | None) -> list[RelatedTable]:
    framing = Schema.read(path).framing if path else None
    return framing.tables if isinstance(framing, RelatedSpec) else []


class _Chooser:
    """Chooses the derived columns of a `spec` whose tables are linked, and have these `rows`."""

    def __init__(
        self,
        source: TrainingSource,
        spec: RelatedSpec,
        rows: Mapping[str, KeyedRows],
        options: ReadOptions,
    ) -> None:
        self._source, self._spec, self._rows, self._options = source, spec, rows, options

    def chosen(self, sample: Rows) -> RelatedSpec:
        """Return the spec with the columns that help to predict the sample's labels."""
        source, has_labels = self._source, self._source.options.has_target
        assert sample.sources is not None
        spec, main_rows = self._checked_links(sample.sources)
        cutoff = numbers_in(main_rows, TIME).max(initial=-np.inf) if spec.main_time else np.inf
        names = source.tables.training.names
        spec = with_candidates(
            spec, self._rows, self._options, names, cutoff, only_basic=not has_labels
        )
        candidates = spec.derived_for(MAIN_TABLE)
        if not (has_labels and candidates and len(sample)):
            return spec
        order = np.random.default_rng(source.rules.split_seed).permutation(len(sample))
        affordable = np.sort(order[: self._affordable_rows(len(candidates))])
        database = Database(spec, self._rows, self._options)
        table = pa.concat_tables(database.derived_columns([main_rows.take(affordable)]))
        dropped = [name for name in column_options(source).to_drop if name in spec.added_columns]
        texts = [column.name for column in candidates if column.kind == "text"]
        table = table.drop_columns(list({*dropped, *texts}))
        kept = {column.name for column in candidates if is_always_kept(column)}
        kept |= _names_in_flags(source)
        if table.num_columns:
            kept.update(useful_columns(table, sample.take(affordable), source.rules.split_seed))
        spec = _keeping(spec, kept)
        logger.info(f"kept {len(spec.added_columns):,} of {len(candidates):,} derived columns")
        return spec

    def _checked_links(self, positions: Array) -> tuple[RelatedSpec, pa.Table]:
        """Refuse keys that do not match, in one pass over all the tables.

        Returns:
            The spec with how well each table's keys match.
            The keys and times of the main rows at these positions, which must rise.
        """
        spec, wanted = self._spec, []

        def main_rows() -> Iterator[pa.Table]:
            start, decoder = 0, TableDecoder(spec, MAIN_TABLE, is_profiled=True)
            for rows in decoder.main_rows(self._source.tables.training):
                first, last = np.searchsorted(positions, [start, start + len(rows)])
                wanted.append(rows.take(positions[first:last] - start))
                start += len(rows)
                yield rows

        for name, counts in (
            Database(spec, self._rows, self._options).count_keys(main_rows()).items()
        ):
            require_match_in_training(spec.table(name), counts)
            spec = spec.with_table(spec.table(name), matched_share=round(matched_share(counts), 3))
        return spec, pa.concat_tables(wanted)

    def _affordable_rows(self, candidates: int) -> int:
        time_limit = self._source.options.time_limit or np.inf
        by_memory = bytes_for_data(self._options.memory_limit) / _BYTES_PER_CELL
        cells = min(_MOST_CELLS, _CELLS_PER_SECOND * time_limit, by_memory)
        return max(_FEWEST_SELECTION_ROWS, int(cells / candidates))


def _keeping(spec: RelatedSpec, names: set[str]) -> RelatedSpec:
    """Return the spec with only these of the main table's derived columns, and all that they need.

    A table or a column from which nothing is derived is then not asked for when scoring.
    """
    needed = {(MAIN_TABLE, name) for name in names}  # Each is a table's name and its column's.
    derived = []
    for table in spec.tables:  # A host comes before its guests.
        for column in spec.derived_from(table):
            if (spec.host(table), column.name) in needed:
                derived.append(column)
                needed.update((table.name, name) for name in column.source_columns)
    used = {column.table for column in derived}
    tables = []
    for table in reversed(spec.tables):  # A child comes before its parent.
        if table.name in used:
            used.add(table.parent)
            links = [table.time, table.key]
            if spec.has_date_keys(table):
                needed.add((table.parent, table.parent_key))
            columns = [
                column
                if column.name in links or (table.name, column.name) in needed
                else unused(column)
                for column in table.columns.columns
            ]
            tables.append(table.model_copy(update={"columns": table.columns.with_columns(columns)}))
    unused_tables = [name for name in spec.related_names if name not in used]
    changes = {"tables": tables[::-1], "unused_tables": unused_tables, "derived": derived}
    return spec.model_copy(update=changes)
