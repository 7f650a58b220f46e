"""Applying a schema to a block of cells, and counting the cells that could not be used.

A block is a run of a table's rows. It stores each column as its distinct texts, and for each row a
*code*, which is the index of its text. So every parsing rule runs on the distinct texts, and the
codes then spread the results to the rows.

A *marker* is a text that means missing, such as `NA`, and a *sentinel* is a number that does, such
as -9999. An *exposure* is the amount, such as the time at risk, to which a label is proportional.
"""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from input_pipeline.categories.matching import respelled
from input_pipeline.cells.missing import GAP_MARKERS, is_one_of, without_markers
from input_pipeline.cells.numbers import usable
from input_pipeline.cells.zones import states_zone
from input_pipeline.column import Column
from input_pipeline.decoding.cell_example import CellExample
from input_pipeline.decoding.faults import Faults
from input_pipeline.ops import ARRAYS
from input_pipeline.quantities.parsing import numeric_markers
from input_pipeline.quantities.sentinels import keeps_sentinels, without_sentinels
from input_pipeline.reading.block import Block, Cells
from input_pipeline.reading.pool import pools
from input_pipeline.reading.typed_cells import TypedCells
from input_pipeline.schema import Schema
from input_pipeline.values import Values, gather_values, grouped_by_rule, read_cells
from utils.arrays import Array
from utils.errors import InputError

_ROLES_WITH_FAULTS = ("feature", "exposure")  # The roles whose unreadable cells are faults.


class BlockReader:
    """Reads one block's columns by the schema, under the conventions of the block's own file.

    The conventions are the decimal mark, and the order of day and month.

    Attributes:
        faults: The odd cells in the columns that have been read so far.
        matches: For each column name, the known category that each respelled text became.
    """

    def __init__(self, block: Block, schema: Schema) -> None:
        self.block = block
        self.schema = schema
        self.faults = Faults()
        self.matches: dict[str, dict[str, str]] = {}
        self._distinct: dict[str, Array] = {}  # By column, the value of each distinct text.
        self._respelled: dict[str, Cells] = {}

    def with_schema(self, schema: Schema) -> "BlockReader":
        """Return a reader of the same kind and block for another schema."""
        return BlockReader(self.block, schema)

    def cells(self, column: Column) -> Cells:
        """Return the column's cells, with other spellings of known categories corrected."""
        name = column.name
        cells = self.block.columns[name]
        if column.kind != "categorical":
            return cells
        if name not in self._respelled:
            texts, matches = respelled(cells.texts, column, self.schema.na_values)
            self._respelled[name] = Cells(texts, cells.codes) if matches else cells
            if matches:
                self.matches[name] = matches
                changed = pc.not_equal(cells.texts, texts).to_numpy(zero_copy_only=False)
                self._count_texts("respelled", column, changed)
        return self._respelled[name]

    def values(self) -> Values:
        """Return every row's values of the schema's features."""
        self.prepare(self.schema.features())
        return gather_values(self.schema, self.block.rows, self.read)

    def read(self, column: Column) -> Array:
        """Return each row's value. A sentinel such as -9999 stays if the model gets to see it."""
        return self.distinct(column).take(self._codes(column))

    def distinct(self, column: Column) -> Array:
        """Return the value of each of the column's distinct texts."""
        if column.name not in self._distinct:
            self.prepare([column])
        return self._distinct[column.name]

    def prepare(self, columns: Sequence[Column]) -> None:
        """Read and cache these columns. That is quicker than reading them one at a time."""
        columns = self._unread(columns)
        for column in columns:
            cells = self.block.columns[column.name]
            if isinstance(cells, TypedCells) and cells.kind == column.kind:
                self._read_typed(column, cells)
        for group in grouped_by_rule(self._unread(columns))[0]:
            self._read_texts(group)
        for column in columns:
            if column.zoned:
                self._handle_unzoned(column, self._unzoned(column))
            if column.sentinels and not keeps_sentinels(column, self.schema):
                numbers = self._distinct[column.name]
                self._distinct[column.name] = without_sentinels(ARRAYS, numbers, [column])

    def weights(self, labelled: Array) -> Array | None:
        """Return each row's weight, or None unless the schema and the block both have weights.

        A missing or negative weight is refused in the rows of the mask `labelled`.
        """
        column = self.schema.with_role("weight")
        if column is None or column.name not in self.block.columns:
            return None
        weights = self.read(column)
        self.refuse(column.name, labelled & ~(weights >= 0), "Give each row a weight of 0 or more.")
        return weights

    def refuse(self, name: str, rows: Array, fix: str) -> None:
        """Raise an error if the mask `rows` has any row.

        The message quotes the first such cell of the column `name`, and ends with the advice `fix`.
        """
        if rows.any():
            cell = CellExample.of(self.block, name, int(rows.argmax()))
            raise InputError(f"{cell.place()}: the column {name!r} holds {cell.text!r}. {fix}")

    def count(self, kind: str, name: str, rows: Array) -> None:
        """Note that the rows of a mask have this kind of fault in the column `name`."""
        if rows.any():
            self.faults.counts[kind, name] = int(rows.sum())
            self.faults.examples[kind, name] = CellExample.of(self.block, name, int(rows.argmax()))

    def count_absent_exposures(self) -> None:
        """Note the rows whose exposure is missing or negative."""
        if column := self.schema.with_role("exposure"):
            self.count("no exposure", column.name, ~(self.read(column) >= 0))

    def _count_texts(self, kind: str, column: Column, texts: Array) -> None:
        """Note a fault in every row that holds one of the distinct texts of a mask."""
        self.count(kind, column.name, texts[self._codes(column)])

    def _codes(self, column: Column) -> Array:
        return self.block.columns[column.name].codes

    def _unread(self, columns: Sequence[Column]) -> list[Column]:
        return [column for column in columns if column.name not in self._distinct]

    def _read_typed(self, column: Column, cells: TypedCells) -> None:
        """Take the numbers or times that a typed source, such as Parquet, already holds."""
        markers = numeric_markers(self.schema.na_values) if cells.kind == "numeric" else []
        self._distinct[column.name] = usable(ARRAYS, cells.numbers, markers)
        if column.role in _ROLES_WITH_FAULTS and (infinite := np.isinf(cells.numbers)).any():
            self._count_texts("unreadable", column, infinite)

    def _read_texts(self, group: list[Column]) -> None:
        """Parse columns that share their formats. The file's conventions override the schema's.

        A pool holds the distinct texts of many columns end to end, so that one call parses them.
        """
        conventions = asdict(self.block.conventions).items()
        shown = {name: value for name, value in conventions if value is not None}
        rule = group[0].model_copy(update=shown)
        by_name = {column.name: column for column in group}
        for pool in pools({column.name: self.cells(column) for column in group}):
            values = read_cells(ARRAYS, pool.texts, rule, self.schema)
            for name, part in zip(pool.names, pool.parts, strict=True):
                self._distinct[name] = values[part]
            if rule.kind in ("numeric", "datetime"):
                unreadable = self._unreadable(pool.texts, rule, np.isnan(values))
                for index in np.flatnonzero(pool.any(unreadable)):
                    column, faulty = by_name[pool.names[index]], unreadable[pool.parts[index]]
                    if column.gap_words:
                        faulty = faulty & ~is_one_of(pool.cells[index].texts, column.gap_words)
                    if column.role in _ROLES_WITH_FAULTS:
                        self._note_unreadable(column, faulty)

    def _unreadable(self, texts: pa.StringArray, rule: Column, is_nan: Array) -> Array:
        """Tell which texts gave NaN although they do not mark a missing value."""
        texts = without_markers(ARRAYS, texts, self.schema.na_values)
        # Only the texts that gave NaN are matched against the usual markers.
        unreadable = ARRAYS.patch(is_nan, is_nan, texts, lambda x: ~ARRAYS.matches(x, GAP_MARKERS))
        if unreadable.any() and numeric_markers(self.schema.na_values):
            # -999.0 is missing too where the marker is -999.
            no_markers = self.schema.model_copy(update={"na_values": []})
            unreadable &= np.isnan(read_cells(ARRAYS, texts, rule, no_markers))
        return unreadable

    def _note_unreadable(self, column: Column, faulty: Array) -> None:
        """Count the rows whose text is `faulty`: neither a value nor a missing one."""
        self._count_texts("unreadable", column, faulty)

    def _unzoned(self, column: Column) -> Array:
        """Tell which of the column's distinct texts are times that state no zone."""
        cells = self.block.columns[column.name]
        is_zoned = cells.is_zoned if isinstance(cells, TypedCells) else states_zone(cells.texts)
        return ~np.isnan(self._distinct[column.name]) & np.logical_not(is_zoned)

    def _handle_unzoned(self, column: Column, unzoned: Array) -> None:
        """Leave times without a zone in UTC, and count them, since training's had zones."""
        self._count_texts("no zone", column, unzoned)
