"""Settling a job's related tables: how each is read, and whether it is joined or aggregated.

A table with one row for each key and no time is *joined*: its values are copied. Of any other,
statistics are taken: it is *aggregated*. An *inherited* table, such as the refunds of orders, is
aggregated past its parent and into the host of that parent. A *host* is the table whose rows get
the columns derived from a related table, and that related table is one of its *guests*. The *spec*
is the stored description of the tables, their links and their derived columns.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from hashlib import sha256

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from input_pipeline.categories.singletons import forget_singletons
from input_pipeline.column import Column
from input_pipeline.fingerprints import cell_keys, combined
from input_pipeline.framings.related.database import range_bytes
from input_pipeline.framings.related.keyed_rows import KeyedRows
from input_pipeline.framings.related.keys import NO_KEY, differ_only_in_zeros
from input_pipeline.framings.related.opening import (
    as_words,
    naming_table,
    open_table,
    reading_options,
    stored_rows,
)
from input_pipeline.framings.related.options import MAIN_TABLE, RelatedInput, parents_first
from input_pipeline.framings.related.reading import TableDecoder, key_of, value_columns
from input_pipeline.framings.related.spec import RelatedSpec, RelatedTable
from input_pipeline.framings.related.times import ZONE_MARGIN
from input_pipeline.options import ColumnOptions, Kind, ReadOptions
from input_pipeline.profile.profiler import Profile, profile
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.table import Table
from input_pipeline.schema import Schema
from utils.arrays import Array
from utils.errors import InputError
from utils.log import logger, notice

# A schema keeps what these reading options say, so they are not stored again.
_IN_THE_SCHEMA = ("column_names", "na_values", "date_format")


def profile_related(
    name: str, given: RelatedInput, job: ReadOptions, kinds: Mapping[str, Kind] | None = None
) -> tuple[Table, Profile]:
    """Open and profile one related table, as `tabkiln profile` does a main one.

    Args:
        name: The table's name.
        given: The user's description of it.
        job: The main table's options, which hold the job's limits.
        kinds: Kinds for those of these columns that it has, unless the user gave others.
    """
    options = reading_options(given.reading, job)
    kinds = kinds or {}
    # A key that is a date needs its format. Any other is only compared, and is left out.
    key = given.key if kinds.get(given.key or "") != "datetime" else None
    roles = ColumnOptions(
        key_column=key, time_column=given.time, data_type=given.data_type, to_drop=given.to_drop
    )
    with naming_table(name):
        expected = replace(
            Expected.from_options(roles),
            required=[column for column in (given.key, given.time) if column],
            union=isinstance(job, ColumnOptions) and job.union_columns,
        )
        table = open_table(name, given, options, expected)
        for word in ("key", "time"):
            if column := getattr(given, word):
                table.require([column], f"for {word}=")
        kinds = {column: kind for column, kind in kinds.items() if column in table.names}
        roles = roles.model_copy(update={"data_type": kinds | given.data_type})
        profiled = profile(table, options, roles)
    notices = [f"in the related table {name!r}, {as_words(text)}" for text in profiled.notices]
    return table, replace(profiled, notices=notices)


class Linker:
    """Profiles and reads a job's related tables, on construction.

    Args:
        related: The tables as the user described them.
        main: The main training table.
        main_schema: Its profile.
        options: The job's reading options.
        time_column: The job's `--time_column`.
        earlier: The related tables of `--schema`, whose columns keep their kinds.

    Attributes:
        spec: The tables and their links, with no derived columns yet.
        rows: Each table's rows, by its name.
    """

    def __init__(
        self,
        related: Mapping[str, RelatedInput],
        main: Table,
        main_schema: Schema,
        options: ReadOptions,
        time_column: str | None,
        earlier: Iterable[RelatedTable] = (),
    ) -> None:
        self._options = options
        self._opened = {MAIN_TABLE: main}
        self._schemas = {MAIN_TABLE: main_schema}
        self._earlier_kinds = {table.name: _kinds_of(table.columns) for table in earlier}
        tables = [self._profiled(name, related[name]) for name in parents_first(related)]
        self.spec = RelatedSpec(
            name="related", main=main_schema, main_time=time_column, tables=tables
        )
        # Of the main table, only the time and the keys that are dates need rules for reading.
        rules = []
        for name in self.spec.linking_columns:
            column = main_schema.named(name)
            needs_rules = column.kind == "datetime" or column.name == time_column
            rules.append(column if needs_rules else unused(column))
        self.spec = self.spec.model_copy(update={"main": main_schema.with_columns(rules)})
        self.rows: dict[str, KeyedRows] = {}
        for table in tables:
            self._check_times(table)
            decoder = TableDecoder(self.spec, table.name, is_profiled=True)
            self.rows[table.name] = stored_rows(decoder, self._opened[table.name], options)
            use = self._use_of(table, is_timeless=related[table.name].timeless)
            self.spec = self.spec.with_table(table, use=use)
            self._require_host_with_time(self.spec.table(table.name))
            logger.info(f"read {self.rows[table.name].count:,} rows of {table.name!r}")
        self.spec = self.spec.model_copy(update={"digest": self._digest()})

    def _profiled(self, name: str, given: RelatedInput) -> RelatedTable:
        """Profile a table whose parent has been profiled already."""
        assert given.key
        parent = given.parent or MAIN_TABLE
        parent_key = given.parent_key or given.key
        with naming_table(name):
            self._opened[parent].require([parent_key], "for key= or parent_key=")
        kinds = dict(self._earlier_kinds.get(name, {}))
        if self._schemas[parent].named(parent_key).kind == "datetime":
            kinds[given.key] = "datetime"
        table, profiled = profile_related(name, given, self._options, kinds)
        for message in profiled.notices:
            notice(message)
        schema = profiled.schema.with_columns(list(map(forget_singletons, profiled.schema.columns)))
        self._opened[name], self._schemas[name] = table, schema
        # `7` and `007` are two keys if both occur in the parent, or in a table without a time.
        sides = [(self._opened[parent], parent_key)]
        if not given.time:
            sides.append((table, given.key))
        samples = (side.first_block().columns[column].texts for side, column in sides)
        return RelatedTable(
            name=name,
            key=given.key,
            parent=parent,
            parent_key=parent_key,
            time=given.time,
            columns=schema,
            reading={
                word: value for word, value in given.reading.items() if word not in _IN_THE_SCHEMA
            },
            zeros_matter=any(map(differ_only_in_zeros, samples)),
        )

    def _check_times(self, table: RelatedTable) -> None:
        """Refuse times that cannot be compared with the main table's, and note uncertain ones."""
        main_time = self.spec.time_rule
        if not (table.time and main_time):
            return
        time = table.columns.named(table.time)
        if not time.distinct:
            raise InputError(
                f"--related {table.name}: the time column {time.name!r} is empty. Check time=."
            )
        if time.kind != main_time.kind:
            holds = {"numeric": "plain numbers", "datetime": "dates"}
            raise InputError(
                f"--related {table.name}: {time.name!r} holds {holds[time.kind]}, but the main "
                f"table's {main_time.name!r} holds {holds[main_time.kind]}, so they cannot be "
                "compared. Write both alike, or say with date_format how numbers are dates."
            )
        if time.zoned != main_time.zoned:
            notice(
                f"only one of {time.name!r} in {table.name!r} and the main table's "
                f"{main_time.name!r} has time zones. So that nothing leaks in any zone, a related "
                f"row counts only {ZONE_MARGIN // 3600} hours after its time."
            )

    def _use_of(self, table: RelatedTable, *, is_timeless: bool) -> str:
        """Return `RelatedTable.use` for a table whose rows have been read."""
        if table.time:
            return "inherited" if self._belongs_to_one_parent_row(table) else "aggregated"
        if _has_one_row_per_key(self.rows[table.name]):
            return "joined"
        dates = [column.name for column in value_columns(table) if column.kind == "datetime"]
        if dates and not is_timeless:
            raise InputError(
                f"--related {table.name} has several rows for a key, and the date column "
                f"{dates[0]!r}, so it could leak the future. Add time={dates[0]} if that is when a "
                "row became known, or timeless=true if all rows are known in advance."
            )
        return "aggregated"

    def _belongs_to_one_parent_row(self, table: RelatedTable) -> bool:
        """Tell whether a table's parent is aggregated, and has one row for each of its keys."""
        if table.parent == MAIN_TABLE or self.spec.table(table.parent).use == "joined":
            return False
        key = key_of(table)
        keys = (rows.select([key]) for rows in self.rows[table.parent])
        return _has_one_row_per_key(KeyedRows(keys, key, range_bytes(self._options)))

    def _require_host_with_time(self, table: RelatedTable) -> None:
        """Refuse a table with a time, if the table that gets its aggregates has none."""
        host = self.spec.host(table)
        if table.time and not self.spec.has_time(host):
            raise InputError(
                f"--related {table.name} has a time, but the rows of {host!r} that it would be "
                f"aggregated for have none to compare it with. Give {host} a time= too."
            )

    def _digest(self) -> str:
        """Hash the links and the rows. A sum of the rows' hashes ignores their order."""
        digest = sha256()
        for table in sorted(self.spec.tables, key=lambda table: table.name):
            total = sum(int(_row_hashes(rows).sum()) for rows in self.rows[table.name]) % 2**64
            link = table.name, table.key, table.parent, table.parent_key, table.time
            digest.update(repr((link, sorted(_kinds_of(table.columns).items()), total)).encode())
        return digest.hexdigest()


def unused(column: Column) -> Column:
    """Return a column of which only the name is stored."""
    return Column(name=column.name, kind="ignored", role="dropped")


def _kinds_of(schema: Schema) -> dict[str, Kind]:
    return {column.name: column.kind for column in schema.features()}


def _has_one_row_per_key(stored: KeyedRows) -> bool:
    """Tell whether no key occurs twice. Rows without a key are passed over."""
    for rows in stored:
        keys = rows[stored.key].filter(pc.not_equal(rows[stored.key], NO_KEY))
        if pc.count_distinct(keys).as_py() < len(keys):
            return False
    return True


def _row_hashes(rows: pa.Table) -> np.ndarray:
    """Return a hash of each row, whatever the order of the columns."""

    def keys_of_cells(name: str) -> Array:
        cells = rows[name].combine_chunks()
        return cell_keys(cells.fill_null("") if cells.type == pa.string() else cells.to_numpy())

    return combined(map(keys_of_cells, sorted(rows.column_names)), len(rows))
