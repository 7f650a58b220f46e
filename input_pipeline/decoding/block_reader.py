"""Applying a schema to blocks of cells, and counting what could not be used."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np
import pyarrow.compute as pc

from input_pipeline.categories.matching import respelled
from input_pipeline.cells.missing import GAP_MARKERS, is_one_of, without_markers
from input_pipeline.cells.numbers import usable
from input_pipeline.cells.zones import states_zone
from input_pipeline.column import Column
from input_pipeline.decoding.file_evidence import FileEvidence
from input_pipeline.labels.target import Target
from input_pipeline.ops import ARRAYS
from input_pipeline.profile.summary import CellExample
from input_pipeline.quantities.parsing import numeric_markers
from input_pipeline.quantities.sentinels import keeps_sentinels, without_sentinels
from input_pipeline.reading.block import Block, Cells
from input_pipeline.reading.pool import Pool, pools
from input_pipeline.reading.typed_cells import TypedCells
from input_pipeline.schema import Schema
from input_pipeline.values import Values, gather_values, grouped_by_rule, read_cells
from utils.arrays import Array
from utils.errors import InputError, listing

_COUNTED = ("feature", "exposure")  # The roles whose unreadable cells are faults.


@dataclass
class Faults:
    """How many cells had each kind of fault in each column, and the first of them.

    The `evidence` is for the faults that only a whole file can show.
    """

    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    examples: dict[tuple[str, str], CellExample] = field(default_factory=dict)
    evidence: FileEvidence = field(default_factory=FileEvidence)

    def __add__(self, other: Self) -> Self:
        examples = other.examples | self.examples
        return type(self)(self.counts + other.counts, examples, self.evidence + other.evidence)

    def include(self, other: Self) -> None:
        """Take in the faults that another model's schema found in the same block."""
        self.counts |= other.counts
        self.examples = other.examples | self.examples
        self.evidence.include(other.evidence)

    def notices(self, *kinds: str) -> list[str]:
        wording = {
            "unlabelled": "left out {count:,} row(s) with no usable {name!r}, such as {first}.",
            "partly labelled": "{count:,} row(s) have no usable {name!r}, such as {first}, and are "
            "left out for that target.",
            "filtered": "left out {count:,} row(s) by --keep_labels or --drop_labels.",
            "unseen": "{count:,} row(s) have a {name!r} that training never saw, such as {first}. "
            "They count as wrong in a score, and are not learned.",
            "no exposure": "{count:,} row(s) have no usable {name!r}, such as {first}. A missing "
            "exposure counts as 1, and a negative one as 0.",
            "respelled": "{count:,} cell(s) of {name!r} differ from a known category only in case, "
            "spacing, Unicode form or zeros, and are read as that category, such as {first}.",
            "no zone": "{count:,} time(s) of {name!r} have no zone, such as {first}, and count as "
            "UTC. Training's had zones, so add them unless that is right.",
            "training's zone": "{count:,} time(s) of {name!r} have no zone, such as {first}, and "
            "are read in the one zone that training's had.",
            "times 100": "in {name!r}, numbers such as {first} are multiplied by 100, since "
            "training's count in percent.",
            "over 100": "in {name!r}, percentages such as {first} are divided by 100, since "
            "training's are fractions.",
            "minutes first": "in {name!r}, times such as {first} are read as minutes and seconds, "
            "since training's are about that long.",
            "sentinel": "{count:,} run(s) of nines in {name!r} lie far below training's numbers "
            "and count as missing, such as {first}.",
            "new negative": "{count:,} row(s) have a {name!r} that training never saw, such as "
            "{first}, and count as negative.",
            "far": "{count:,} amount(s) of {name!r} lie very far from the others, such as {first}, "
            "and may spoil a model or its scores. If that is a slip, correct it.",
            "unreadable": "{count:,} cell(s) of {name!r} cannot be read and count as missing, "
            "such as {first}.",
        }
        return [
            wording[kind].format(count=count, name=name, first=self.examples[kind, name])
            for (kind, name), count in self.counts.items()
            if kind in (kinds or wording)
        ]

    def require_labels(self, source: str, target: Target, *, any_usable: bool) -> None:
        """Refuse a table without a usable label, or one in which every class is new."""
        for (kind, name), example in self.examples.items():
            if kind == "unseen" and not self.counts["seen", name]:
                raise InputError(
                    f"no label in {source} is one that training saw. It has {example}, where "
                    f"training has {listing(target.targets.get(name, target).classes)}. Spell the "
                    "labels alike."
                )
        if not any_usable:
            raise InputError(f"{source} has no row with a label, or none of those has any weight.")


class BlockReader:
    """Reads one block's columns by the schema, under the conventions of the block's own file."""

    def __init__(self, block: Block, schema: Schema) -> None:
        self.block, self.schema = block, schema
        self.faults = Faults()
        self.matches: dict[str, dict[str, str]] = {}  # By column, what `cells` respelled.
        self._distinct: dict[str, Array] = {}
        self._respelled: dict[str, Cells] = {}

    def with_schema(self, schema: Schema) -> "BlockReader":
        """Return a reader of the same kind and block for another schema."""
        return BlockReader(self.block, schema)

    def cells(self, column: Column) -> Cells:
        """The column's cells, with lookalikes of known categories spelled as those categories."""
        name, cells = column.name, self.block.columns[column.name]
        if column.kind != "categorical":
            return cells
        if name not in self._respelled:
            texts, matches = respelled(cells.texts, column, self.schema.na_values)
            self._respelled[name] = Cells(texts, cells.codes) if matches else cells
            if matches:
                self.matches[name] = matches
                changed = pc.not_equal(cells.texts, texts)
                self.count("respelled", name, changed.to_numpy(zero_copy_only=False)[cells.codes])
        return self._respelled[name]

    def values(self) -> Values:
        self.prepare(self.schema.features())
        return gather_values(self.schema, self.block.rows, self.read)

    def read(self, column: Column) -> Array:
        """Each row's value. A sentinel stays as it is where the model tells it from a blank."""
        return self.distinct(column).take(self.block.columns[column.name].codes)

    def distinct(self, column: Column) -> Array:
        """The value of each of the column's distinct texts."""
        if column.name not in self._distinct:
            self.prepare([column])
        return self._distinct[column.name]

    def prepare(self, columns: Sequence[Column]) -> None:
        """Read these columns' distinct texts, all at once where they share a rule."""
        shown = self.block.conventions
        formats = {"decimal": shown.decimal, "day_first": shown.day_first}
        columns = [column for column in columns if column.name not in self._distinct]
        for column in columns:
            cells = self.block.columns[column.name]
            if isinstance(cells, TypedCells) and cells.kind == column.kind:
                markers = numeric_markers(self.schema.na_values) if cells.kind == "numeric" else []
                self._distinct[column.name] = usable(ARRAYS, cells.numbers, markers)
                if column.role in _COUNTED and (infinite := np.isinf(cells.numbers)).any():
                    self.count("unreadable", column.name, infinite[cells.codes])
        for group in grouped_by_rule([x for x in columns if x.name not in self._distinct])[0]:
            rule = group[0].model_copy(update={k: v for k, v in formats.items() if v is not None})
            features = {column.name: column for column in group if column.role in _COUNTED}
            for pool in pools({column.name: self.cells(column) for column in group}):
                values = read_cells(ARRAYS, pool.texts, rule, self.schema)
                self._distinct |= {
                    x: values[y] for x, y in zip(pool.names, pool.parts, strict=True)
                }
                if rule.kind in ("numeric", "datetime"):
                    self._count_unreadable(pool, rule, np.isnan(values), features)
        for column in columns:
            if column.zoned:
                self._handle_unzoned(column, self._unzoned(column))
            if column.sentinels and not keeps_sentinels(column, self.schema):
                numbers = self._distinct[column.name]
                self._distinct[column.name] = without_sentinels(ARRAYS, numbers, [column])

    def weights(self, labelled: Array) -> Array | None:
        """None unless the schema and the block both have a weight column."""
        column = self.schema.with_role("weight")
        if column is None or column.name not in self.block.columns:
            return None
        weights = self.read(column)
        self.refuse(column.name, labelled & ~(weights >= 0), "Give each row a weight of 0 or more.")
        return weights

    def refuse(self, name: str, rows: Array, fix: str) -> None:
        if rows.any():
            row = int(rows.argmax())
            place, cell = self.block.place(row), self._cell(name, row)
            raise InputError(f"{place}: the column {name!r} holds {cell!r}. {fix}")

    def count_absent_exposures(self) -> None:
        if column := self.schema.with_role("exposure"):
            self.count("no exposure", column.name, ~(self.read(column) >= 0))

    def _unzoned(self, column: Column) -> Array:
        """Which of the column's distinct texts are times that state no zone."""
        cells = self.block.columns[column.name]
        is_zoned = cells.is_zoned if isinstance(cells, TypedCells) else states_zone(cells.texts)
        return ~np.isnan(self._distinct[column.name]) & np.logical_not(is_zoned)

    def _handle_unzoned(self, column: Column, unzoned: Array) -> None:
        self.count("no zone", column.name, unzoned[self.block.columns[column.name].codes])

    def _count_unreadable(
        self, pool: Pool[str], rule: Column, unread: Array, features: Mapping[str, Column]
    ) -> None:
        texts = without_markers(ARRAYS, pool.texts, self.schema.na_values)
        unread = ARRAYS.patch(unread, unread, texts, lambda x: ~ARRAYS.matches(x, GAP_MARKERS))
        if unread.any() and numeric_markers(self.schema.na_values):
            unmarked = self.schema.model_copy(update={"na_values": []})
            unread &= np.isnan(read_cells(ARRAYS, texts, rule, unmarked))
        for place in np.flatnonzero(pool.any(unread)):
            if column := features.get(pool.names[place]):
                cells, faulty = pool.cells[place], unread[pool.parts[place]]
                if column.gap_words:
                    faulty = faulty & ~is_one_of(cells.texts, column.gap_words)
                self._note_unreadable(column, faulty)

    def _note_unreadable(self, column: Column, faulty: Array) -> None:
        """`faulty` marks the column's distinct texts that are neither values nor gaps."""
        self.count("unreadable", column.name, faulty[self.block.columns[column.name].codes])

    def count(self, kind: str, name: str, rows: Array) -> None:
        """Note that these rows have this kind of fault in the column `name`."""
        if rows.any():
            self.faults.counts[kind, name] = int(rows.sum())
            self.faults.examples[kind, name] = self.example(name, int(rows.argmax()))

    def example(self, name: str, row: int) -> CellExample:
        """Return a cell of the column `name` with its place, for a message."""
        return CellExample(self._cell(name, row), partial(self.block.place, row))

    def _cell(self, name: str, row: int) -> str:
        cells = self.block.columns[name]
        return cells.at(cells.codes[[row]].astype(np.intp))[0].as_py()
