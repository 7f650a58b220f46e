"""Decoding the blocks of a main or related table into Arrow tables of keys, times and values.

Numbers and dates become float64, with NaN where missing. Categories and texts become strings, with
null where missing. The names of the columns that this module adds, such as `KEY`, start with a
space, as no user's column does.

A *block* is a run of rows that is read from a file at once. A table's *parent* is the table that
its key links it to, and it is that table's *child*. The *spec* is the stored description of the
tables, their links and their derived columns.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from input_pipeline.cells.categories import canonical
from input_pipeline.cells.missing import without_markers
from input_pipeline.column import Column
from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.decoding.faults import Faults
from input_pipeline.decoding.new_file_reader import NewFileReader
from input_pipeline.drift import cell_rates
from input_pipeline.framings.related.keys import NO_KEY, read_keys
from input_pipeline.framings.related.options import MAIN_TABLE
from input_pipeline.framings.related.spec import RelatedSpec, RelatedTable
from input_pipeline.framings.related.times import earliest_times, latest_times
from input_pipeline.ops import ARRAYS
from input_pipeline.options import Kind
from input_pipeline.quantities.sentinels import without_sentinels
from input_pipeline.reading.block import Block
from input_pipeline.reading.table import Table
from input_pipeline.schema import Schema
from utils.arrays import Array
from utils.log import notice

KEY = " key"  # A related row's key to its parent.
TIME = " time"  # The time by which rows may see each other, if the table has one.
POSITION = " position"  # A main row's place in its table, from 0.

# Counts by a kind and a column's name: the gaps of `cell_rates`, and rows that are `_LEFT_OUT`.
_Counts = Counter[tuple[str, str]]
_LEFT_OUT = "left out"


def key_of(child: RelatedTable) -> str:
    """Return the name of the column in which a parent holds its keys to this child."""
    return f" key of {child.name}"


def value_columns(table: RelatedTable) -> list[Column]:
    """Return the columns of a related table that columns may be derived from."""
    return [
        column for column in table.columns.features() if column.name not in (table.key, table.time)
    ]


def arrow_type(kind: Kind) -> pa.DataType:
    """Return the Arrow type in which a column of this kind is held."""
    return pa.string() if kind in ("categorical", "text") else pa.float64()


def numbers_in(rows: pa.Table, name: str) -> Array:
    """Return a column of numbers, times or keys as a NumPy array."""
    return rows[name].to_numpy()


@dataclass(frozen=True)
class TableDecoder:
    """Decodes the main table, or one related table, of a `spec`.

    Attributes:
        name: The table's name.
        is_profiled: Whether these are the very rows that its schema was settled from. Other rows
            are checked for cells that are written in new ways.
    """

    spec: RelatedSpec
    name: str
    is_profiled: bool = False

    @property
    def schema(self) -> Schema:
        return self.spec.schema_of(self.name)

    @property
    def needed_columns(self) -> list[str]:
        """The names of all the table's columns that are read."""
        if self.name == MAIN_TABLE:
            return self.spec.linking_columns
        table = self.spec.table(self.name)
        names = [table.key, *(child.parent_key for child in self.spec.children(self.name))]
        names += [column.name for column in value_columns(table)]
        if table.time:
            names.append(table.time)
        return list(dict.fromkeys(names))

    def main_rows(self, table: Table) -> Iterator[pa.Table]:
        """Yield the keys and the time of every row of a main table, a block at a time."""
        table.require(self.needed_columns, "that links it to the related tables", for_model=True)
        yield self.no_rows()  # Even an empty table then has a piece that shows its columns.
        faults = Faults()
        for rows, block_faults in table.map(partial(self._decode_block, table.delimiter)):
            faults += block_faults
            yield rows
        faults.evidence.refuse_faulty_files()

    def related_rows(self, table: Table) -> Iterator[pa.Table]:
        """Yield a related table's rows, a block at a time, each sorted by its keys.

        Rows without a key or without a time are left out, with a notice.
        """
        table.require(
            self.needed_columns, f"that the related table {self.name!r} needs", for_model=True
        )
        yield self.no_rows()  # Even an empty table then has a piece that shows its columns.
        faults, counts = Faults(), _Counts()
        decode_block = partial(self._usable_rows, table.delimiter)
        for rows, block_faults, block_counts in table.map(decode_block):
            faults += block_faults
            counts += block_counts
            yield rows
        faults.evidence.refuse_faulty_files()
        table.require_unchanged()
        messages = []
        if not self.is_profiled:
            messages = table.notices() + faults.notices() + cell_rates.notices(self.schema, counts)
        for (kind, column), count in counts.items():
            if kind == _LEFT_OUT:
                messages.append(f"left out {count:,} row(s) that have no usable {column!r}.")
        for message in messages:
            notice(f"in the related table {self.name!r}, {message}")

    def decode(self, reader: BlockReader) -> pa.Table:
        """Return all the rows of a block."""
        spec = self.spec
        columns = {}
        for child in spec.children(self.name):
            columns[key_of(child)] = self._keys(reader, child.parent_key, child)
        if self.name == MAIN_TABLE:
            if spec.time_rule:
                columns[TIME] = self._main_times(reader, spec.time_rule)
            return pa.table(columns)
        table = spec.table(self.name)
        reader.prepare(
            [column for column in value_columns(table) if column.kind in ("numeric", "datetime")]
        )
        columns[KEY] = self._keys(reader, table.key, table)
        if table.time and spec.time_rule:
            columns[TIME] = latest_times(reader, table.columns.named(table.time), spec.time_rule)
        for column in value_columns(table):
            columns[column.name] = _values(reader, column)
        return pa.table(columns)

    def no_rows(self) -> pa.Table:
        """Return a table with the columns of `decode`, and no rows."""
        types = {key_of(child): pa.int64() for child in self.spec.children(self.name)}
        if self.name != MAIN_TABLE:
            types[KEY] = pa.int64()
        if self.spec.has_time(self.name):
            types[TIME] = pa.float64()
        if self.name != MAIN_TABLE:
            types |= {
                column.name: arrow_type(column.kind)
                for column in value_columns(self.spec.table(self.name))
            }
        return pa.schema(types).empty_table()

    def _reader(self, delimiter: str, block: Block) -> BlockReader:
        """Return a block's reader, which also checks the cells unless these rows were profiled."""
        if self.is_profiled:
            return BlockReader(block, self.schema)
        return NewFileReader(block, self.schema, delimiter)

    def _decode_block(self, delimiter: str, block: Block) -> tuple[pa.Table, Faults]:
        reader = self._reader(delimiter, block)
        return self.decode(reader), reader.faults

    def _usable_rows(self, delimiter: str, block: Block) -> tuple[pa.Table, Faults, _Counts]:
        """Return a block's usable rows sorted by their keys, its faults, and its counts."""
        reader = self._reader(delimiter, block)
        table = self.spec.table(self.name)
        rows = self.decode(reader)
        usable = usable_rows(rows)
        without_key = int(np.sum(numbers_in(rows, KEY) == NO_KEY))
        counts = _Counts() if self.is_profiled else cell_rates.count_gaps(reader)
        counts[_LEFT_OUT, table.key] += without_key
        if table.time:
            counts[_LEFT_OUT, table.time] += len(rows) - len(usable) - without_key
        return usable.take(np.argsort(numbers_in(usable, KEY))), reader.faults, counts

    def _keys(self, reader: BlockReader, name: str, link: RelatedTable) -> Array:
        """Read the named column as keys, by the rules of the link from `link` to its parent."""
        are_dates = self.spec.has_date_keys(link)
        return read_keys(reader, name, are_dates=are_dates, zeros_matter=link.zeros_matter)

    def _main_times(self, reader: BlockReader, column: Column) -> Array:
        """Return the main rows' times. One may be missing only in training, as a label may."""
        times = earliest_times(reader, column)
        if not self.is_profiled:
            fix = "Each row needs a time, which decides the related rows that it sees."
            reader.refuse(column.name, np.isnan(times), fix)
        return np.where(np.isnan(times), -np.inf, times)


def usable_rows(rows: pa.Table) -> pa.Table:
    """Return those of a related table's rows that have a key, and a time if the table has times."""
    is_usable = numbers_in(rows, KEY) != NO_KEY
    if TIME in rows.column_names:
        is_usable &= ~np.isnan(numbers_in(rows, TIME))
    return rows if is_usable.all() else rows.filter(is_usable)


def _values(reader: BlockReader, column: Column) -> Array | pa.Array:
    """Return each row's value. Spellings of one category become one text."""
    if column.kind in ("numeric", "datetime"):
        return without_sentinels(ARRAYS, reader.read(column), [column])
    cells = reader.cells(column)
    texts = without_markers(ARRAYS, cells.texts, reader.schema.na_values)
    texts = canonical(ARRAYS, texts, column.style)
    return pc.if_else(pc.equal(texts, ""), None, texts).take(cells.codes)
