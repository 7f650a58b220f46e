"""Deriving the columns of a server's instances, each of which carries its own related rows.

An instance is a JSON object such as `{"customer_id": 7, "date": "...", "orders": [{...}]}`. All the
instances of a request become one main table and one of each related table, in which every key is
mixed with its instance's number. So no instance sees the rows of another.

The *spec* is the stored description of the tables, their links and their derived columns.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from input_pipeline.decoding.misnamed import fitting_column
from input_pipeline.decoding.new_file_reader import NewFileReader
from input_pipeline.decoding.unreadable import refuse_unreadable
from input_pipeline.fingerprints import cell_keys, combined
from input_pipeline.framings.base import CompletedInstances
from input_pipeline.framings.related.database import Database, range_bytes
from input_pipeline.framings.related.keyed_rows import KeyedRows
from input_pipeline.framings.related.keys import NO_KEY
from input_pipeline.framings.related.options import MAIN_TABLE
from input_pipeline.framings.related.reading import (
    KEY,
    TableDecoder,
    key_of,
    numbers_in,
    usable_rows,
)
from input_pipeline.framings.related.spec import RelatedSpec, RelatedTable
from input_pipeline.options import ReadOptions
from input_pipeline.reading.block import Block, Conventions
from input_pipeline.reading.formats.python_values import columns_of_records
from input_pipeline.reading.names import respellings
from input_pipeline.reading.typed_cells import cells_of
from input_pipeline.values import iso_dates
from utils.arrays import Array
from utils.errors import InputError

Record = dict[Any, Any]
# Stands in for a key that an instance and its rows leave out, since they belong together anyway.
_IMPLIED_KEY = 0


def completed(spec: RelatedSpec, instances: Sequence[Any]) -> CompletedInstances:
    """Replace the related rows of each instance that has any by the columns derived from them."""
    result = CompletedInstances(list(instances))
    numbers = [
        number
        for number, instance in enumerate(instances)
        if isinstance(instance, dict) and not instance.keys().isdisjoint(spec.related_names)
    ]
    if not numbers:
        return result
    request = _RequestTables(spec, {number: instances[number] for number in numbers}, result)
    options = ReadOptions()
    rows = {}
    for table in spec.tables:
        rows[table.name] = KeyedRows([request.related_rows(table)], KEY, range_bytes(options))
    derived = pa.concat_tables(Database(spec, rows, options).derived_columns([request.main_rows]))
    columns = derived.to_pydict()
    for column in spec.derived_for(MAIN_TABLE):
        if column.kind == "datetime":
            columns[column.name] = iso_dates(numbers_in(derived, column.name), "us").tolist()
    table_names = {*spec.related_names, *spec.unused_tables}
    for row, number in enumerate(numbers):
        instance = {
            name: value for name, value in instances[number].items() if name not in table_names
        }
        for name, values in columns.items():
            instance[name] = values[row]
        result.instances[number] = instance
    return result


def sample_tables(spec: RelatedSpec) -> Record:
    """Make up an instance's time, and one row of each related table, whose keys all match."""
    sample: Record = {spec.time_rule.name: spec.time_rule.typical_value} if spec.time_rule else {}
    for table in spec.tables:
        row = {column.name: column.typical_value for column in table.columns.features()}
        if table.parent != MAIN_TABLE:
            row[table.key] = sample[table.parent][0].setdefault(table.parent_key, 1)
        sample[table.name] = [row]
    return sample


class _RequestTables:
    """Decodes the tables in a request's `instances`, which are given by their numbers.

    What the rows lack is recorded in the `report`.
    """

    def __init__(
        self, spec: RelatedSpec, instances: dict[int, Record], report: CompletedInstances
    ) -> None:
        self._spec = spec
        self._instances = instances
        self._report = report
        self._instance_numbers = np.array(list(instances))
        records = [
            _linking_values(instance, spec.linking_columns) for instance in instances.values()
        ]
        rows = self._decoded(
            MAIN_TABLE, records, lambda row: f"instance {self._instance_numbers[row]}"
        )
        self._main_keys: dict[str, Array] = {}  # By the name of the table that they link to.
        implied = {}
        for table in spec.children(MAIN_TABLE):
            keys = numbers_in(rows, key_of(table))
            self._main_keys[table.name] = keys
            implied[key_of(table)] = np.where(keys == NO_KEY, _IMPLIED_KEY, keys)
        self.main_rows = _with_keys_by_instance(rows, implied, self._instance_numbers)

    def related_rows(self, table: RelatedTable) -> pa.Table:
        """Return one related table's usable rows, from all instances."""
        by_instance = [self._records(number, table.name) for number in self._instances]
        records = [record for records in by_instance for record in records]
        if not records:
            return TableDecoder(self._spec, table.name).no_rows()
        places = np.repeat(np.arange(len(by_instance)), list(map(len, by_instance)))
        instance_numbers = self._instance_numbers[places]

        def place(row: int) -> str:
            number = row - np.searchsorted(instance_numbers, instance_numbers[row])
            return f"instance {instance_numbers[row]}, row {number} of {table.name!r}"

        rows = self._decoded(table.name, records, place)
        keys = {KEY: numbers_in(rows, KEY)}
        for child in self._spec.children(table.name):
            keys[key_of(child)] = numbers_in(rows, key_of(child))
        if table.parent == MAIN_TABLE:
            main_keys = self._main_keys[table.name][places]
            keys[KEY] = np.where(keys[KEY] == NO_KEY, main_keys, keys[KEY])
            keys[KEY][main_keys == NO_KEY] = _IMPLIED_KEY
        usable = usable_rows(_with_keys_by_instance(rows, keys, instance_numbers))
        if len(usable) < len(rows):
            self._report.left_out_rows[table.name] = len(rows) - len(usable)
        return usable

    def _records(self, number: int, name: str) -> list[Record]:
        """Return an instance's rows of one table. An object is one row, and null is none."""
        instance = self._instances[number]
        if name not in instance:
            raise InputError(
                f"instance {number} lacks the related table {name!r}. Send its rows under that "
                "name, or [] if it has none."
            )
        records = [] if instance[name] is None else instance[name]
        records = [records] if isinstance(records, dict) else records
        if not (isinstance(records, list) and all(isinstance(x, dict) for x in records)):
            raise InputError(
                f"instance {number}: {name!r} must be a list with an object for each row."
            )
        return records

    def _decoded(self, name: str, records: list[Record], place: Callable[[int], str]) -> pa.Table:
        """Decode records as the file reader would, and refuse a value that cannot be read.

        `name` is the table's name. `place` describes a row's place in the request, for messages.
        """
        decoder = TableDecoder(self._spec, name)
        columns = {str(key): column for key, column in columns_of_records(records)}
        renames = respellings(columns, decoder.needed_columns)
        columns = {renames.get(key, key): column for key, column in columns.items()}
        if name != MAIN_TABLE:
            self._check_columns(self._spec.table(name), decoder.needed_columns, columns, place(0))
        blank = pa.nulls(len(records), pa.string())
        cells = {x: cells_of(columns.get(x, blank), None) for x in decoder.needed_columns}
        reader = NewFileReader(Block(cells, len(records), Conventions(), place), decoder.schema)
        rows = decoder.decode(reader)
        refuse_unreadable(reader)
        return rows

    def _check_columns(
        self, table: RelatedTable, needed: list[str], columns: dict[str, pa.Array], place: str
    ) -> None:
        """Record the columns that no row has. Refuse an absent link, and a misnamed column."""
        implied = [table.key] if table.parent == MAIN_TABLE else []
        absent = [name for name in needed if name not in (*columns, *implied)]
        for name in absent:
            if name in (table.key, table.time):
                raise InputError(f"{place} has no {name!r}, without which the row cannot be used.")
        self._report.absent_columns += [f"{table.name}.{name}" for name in absent]
        absent_columns = [table.columns.named(name) for name in absent]
        if not absent:
            return
        for key in columns.keys() - table.columns.names:
            if fit := fitting_column(key, columns[key].to_pylist(), absent_columns, table.columns):
                raise InputError(
                    f"{place}: the model has no column {key!r}, but its values fit {fit.name!r}, "
                    f"which is absent. Rename it, or send {fit.name!r} too, as null if need be."
                )


def _linking_values(instance: Record, linking_columns: list[str]) -> Record:
    """Return an instance's keys and its time, under the names that they had in training."""
    renames = respellings([str(key) for key in instance], linking_columns)
    values = {}
    for key, value in instance.items():
        name = renames.get(key, key)
        if name in linking_columns:
            values[name] = value
    return values


def _with_keys_by_instance(
    rows: pa.Table, keys: dict[str, Array], instance_numbers: Array
) -> pa.Table:
    """Replace key columns by these `keys`, mixed with the number of each row's instance."""
    for name, column in keys.items():
        # The shift clears the sign bit, so that no key can become the negative `NO_KEY`.
        mixed = combined([cell_keys(column), cell_keys(instance_numbers)], len(rows)) >> np.uint64(
            1
        )
        mixed = np.where(column == NO_KEY, NO_KEY, mixed.astype(np.int64))
        rows = rows.set_column(rows.column_names.index(name), name, pa.array(mixed))
    return rows
