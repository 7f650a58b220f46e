"""Joining and aggregating related tables into their hosts, up to the main table.

Each step cuts a host and a related table at the same keys, and works on one range of keys at a
time. So memory holds only a few ranges, and the ranges go to threads or to Dask workers.

A *host* is the table whose rows get the columns derived from a related table, and that related
table is one of its *guests*. An *inherited* table, such as the refunds of orders, is aggregated
past its parent and into the host of that parent. The *spec* is the stored description of the
tables, their links and their derived columns.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from input_pipeline.framings.related.aggregates import aggregates, in_units
from input_pipeline.framings.related.keyed_rows import KeyedRows, key_ranges
from input_pipeline.framings.related.keys import NO_KEY
from input_pipeline.framings.related.options import MAIN_TABLE
from input_pipeline.framings.related.reading import KEY, POSITION, TIME, key_of, numbers_in
from input_pipeline.framings.related.spec import DerivedColumn, RelatedSpec, RelatedTable
from input_pipeline.framings.related.times import time_unit
from input_pipeline.options import ReadOptions
from input_pipeline.reading import workers
from utils.arrays import Array
from utils.errors import InputError

# It gets the rows of two tables in one range of keys, and returns rows.
_Step = Callable[[pa.Table, pa.Table], pa.Table]

_BLOCKS_PER_RANGE = 2  # A range of keys has the bytes of so many blocks of text.
_BYTES_PER_NUMBER = 8


@dataclass(frozen=True)
class KeyCounts:
    """How many distinct keys a parent has, how many its child has, and how many they share."""

    parent: int = 0
    child: int = 0
    shared: int = 0

    @classmethod
    def of(cls, parent_keys: Array, child_keys: Array) -> "KeyCounts":
        """Count the distinct keys in two arrays, apart from missing ones."""
        parent, child = np.unique(parent_keys[parent_keys != NO_KEY]), np.unique(child_keys)
        return cls(len(parent), len(child), len(np.intersect1d(parent, child, assume_unique=True)))

    def __add__(self, other: "KeyCounts") -> "KeyCounts":
        return KeyCounts(
            self.parent + other.parent, self.child + other.child, self.shared + other.shared
        )


def range_bytes(options: ReadOptions) -> int:
    """Return how many bytes of rows one range of keys should hold, given the memory limit."""
    return _BLOCKS_PER_RANGE * workers.with_capped_block_size(options).block_size


class Database:
    """The decoded rows of a spec's related tables, from which it computes the derived columns.

    Args:
        spec: The tables' links, and the columns to derive.
        rows: Each related table's rows, by its name.
        options: They hold the memory limit and any Dask cluster.

    Attributes:
        key_counts: How well each related table's keys matched, when it was last used.
    """

    def __init__(
        self, spec: RelatedSpec, rows: Mapping[str, KeyedRows], options: ReadOptions
    ) -> None:
        self.spec = spec
        self._rows = rows
        self._options = options
        self._range_bytes = range_bytes(options)
        self.key_counts: dict[str, KeyCounts] = {}

    def derived_columns(self, main_rows: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """Yield the main table's derived columns, in the order of its rows."""
        widened = self._widened(MAIN_TABLE, _with_positions(main_rows))
        for rows in self._keyed(widened, POSITION):
            yield rows.sort_by(POSITION).select(self.spec.added_columns)

    def count_keys(self, main_rows: Iterable[pa.Table]) -> dict[str, KeyCounts]:
        """Return how well each related table's keys match its parent's."""
        for _ in self._widened(MAIN_TABLE, main_rows):
            pass
        return self.key_counts

    def rows_for_host(self, table: RelatedTable) -> KeyedRows:
        """Return a related table's rows with its derived columns, by their keys to its host."""
        rows = self._keyed_to_host(table)
        if self.spec.guests(table.name):
            return self._keyed(self._widened(table.name, rows), KEY)
        return rows

    def _keyed_to_host(self, table: RelatedTable) -> KeyedRows:
        """Return a table's rows by their keys to its host, which an inherited one must look up."""
        rows = self._rows[table.name]
        if table.use != "inherited":
            return rows
        parent = self.spec.table(table.parent)
        needed = [KEY, key_of(table), TIME] if parent.time else [KEY, key_of(table)]
        parents = self._keyed(
            (part.select(needed) for part in self._keyed_to_host(parent)), key_of(table)
        )
        return self._keyed(self._by_range(partial(_inherit, table), table, parents, rows), KEY)

    def _widened(self, host: str, rows: Iterable[pa.Table]) -> Iterable[pa.Table]:
        """Add the derived columns of all its guests to a host's rows, whose order is lost."""
        spec = self.spec
        for table in spec.guests(host):
            derived = spec.derived_from(table)
            unit = time_unit(spec.time_rule)
            hosts = self._keyed(rows, key_of(spec.anchor(table)))
            if table.use == "joined":
                child_keys = [key_of(child) for child in spec.children(table.name)]
                step = partial(_join, table, derived, child_keys, unit)
            else:
                step = partial(_aggregate, hosts.key, derived, unit)
            rows = self._by_range(step, table, hosts, self.rows_for_host(table))
        return rows

    def _keyed(self, rows: Iterable[pa.Table], key: str) -> KeyedRows:
        """Store rows so that they can be read by ranges of the column `key`."""
        return KeyedRows(rows, key, self._range_bytes)

    def _by_range(
        self, step: _Step, table: RelatedTable, parents: KeyedRows, children: KeyedRows
    ) -> Iterator[pa.Table]:
        """Yield the step's result for each range of keys, and count how the `table` matches."""
        added_bytes = _BYTES_PER_NUMBER * len(self.spec.derived_from(table))
        ranges = key_ranges(parents.cuts(added_bytes), children.cuts())
        tasks = (
            partial(_run_step, step, parents.key, parents.between(keys), children.between(keys))
            for keys in ranges
        )
        if len(ranges) > 1:
            results = workers.run_in_order(tasks, self._options)
        else:  # Starting a thread would take as long as a small request does.
            results = (task() for task in tasks)
        total = KeyCounts()
        for rows, counts in results:
            total += counts
            yield rows
        # An inherited table takes two steps, and only the one to its parent is by its own key.
        if parents.key == key_of(table):
            self.key_counts[table.name] = total


def _with_positions(main_rows: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Add a column that numbers the main rows, by which their order is restored later."""
    count = 0
    for rows in main_rows:
        yield rows.append_column(POSITION, pa.array(np.arange(count, count + len(rows))))
        count += len(rows)


def _run_step(
    step: _Step, parent_key: str, parents: pa.Table, children: pa.Table
) -> tuple[pa.Table, KeyCounts]:
    """Run a step on one range of keys, and count how the keys in that range match."""
    counts = KeyCounts.of(numbers_in(parents, parent_key), numbers_in(children, KEY))
    return step(parents, children), counts


def _aggregate(
    key: str, derived: Sequence[DerivedColumn], unit: float, hosts: pa.Table, rows: pa.Table
) -> pa.Table:
    """Return the `hosts` with the aggregates of the related `rows`, which match their `key`."""
    times = numbers_in(hosts, TIME) if TIME in hosts.column_names else np.zeros(len(hosts))
    return _with_columns(hosts, aggregates(derived, numbers_in(hosts, key), times, rows, unit))


def _join(
    table: RelatedTable,
    derived: Sequence[DerivedColumn],
    child_keys: Sequence[str],
    unit: float,
    hosts: pa.Table,
    rows: pa.Table,
) -> pa.Table:
    """Return the `hosts` with the values of the one related row that each is linked to.

    The columns `child_keys` are copied too. They link the joined table to its own children, which
    are then joined or aggregated straight into the hosts.
    """
    matches = _looked_up(hosts[key_of(table)], rows, KEY, table.name, table.key)
    columns = {key: matches[key].fill_null(NO_KEY) for key in child_keys}
    for column in derived:
        assert column.column
        if column.statistic == "age":
            ages = numbers_in(hosts, TIME) - numbers_in(matches, column.column)
            columns[column.name] = pa.array(in_units(ages, unit))
        else:
            columns[column.name] = matches[column.column]
    return _with_columns(hosts, columns)


def _inherit(table: RelatedTable, parents: pa.Table, rows: pa.Table) -> pa.Table:
    """Give rows their parent's key in place of their own, and its time if that is later."""
    parents = parents.filter(pc.not_equal(parents[key_of(table)], NO_KEY))
    matches = _looked_up(rows[KEY], parents, key_of(table), table.parent, table.parent_key)
    columns = {KEY: matches[KEY]}
    if TIME in parents.column_names:
        columns[TIME] = pc.max_element_wise(rows[TIME], matches[TIME])
    return _with_columns(rows, columns).filter(pc.is_valid(matches[KEY]))


def _looked_up(
    wanted: pa.ChunkedArray, rows: pa.Table, key: str, table_name: str, key_name: str
) -> pa.Table:
    """Return the row with each wanted key, or nulls. Refuse rows that differ under one key."""
    if pc.count_distinct(rows[key]).as_py() < len(rows):
        rows = rows.group_by(rows.column_names, use_threads=False).aggregate([])
        if pc.count_distinct(rows[key]).as_py() < len(rows):
            raise InputError(
                f"the related table {table_name!r} has different rows with the same {key_name!r}, "
                "but in training it had one row for each. Keep one row for each."
            )
    return rows.take(pc.index_in(wanted, rows[key].combine_chunks()))


def _with_columns(rows: pa.Table, columns: Mapping[str, pa.Array]) -> pa.Table:
    """Return the rows with these columns added, or in place of those with the same names."""
    return pa.table(dict(zip(rows.column_names, rows.columns, strict=True)) | dict(columns))
