"""Applying a schema to blocks of cells, and counting what could not be used."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from input_pipeline.cells.missing import GAP_MARKERS, without_markers
from input_pipeline.cells.numbers import usable
from input_pipeline.cells.zones import states_zone
from input_pipeline.label_filter import LabelFilter
from input_pipeline.labels import MISSING, UNSEEN, Target
from input_pipeline.ops import ARRAYS
from input_pipeline.outliers import is_far
from input_pipeline.profile.summary import Example
from input_pipeline.reading.block import Block, Cells
from input_pipeline.reading.pool import Pool, pools
from input_pipeline.reading.typed_cells import TypedCells
from input_pipeline.schema import Column, Schema
from input_pipeline.values import (
    Values,
    by_rule,
    category_keys,
    gather_values,
    numeric_markers,
    read_cells,
)
from utils.arrays import Array
from utils.errors import InputError, listing
from utils.metrics import DOMAINS

_COUNTED = ("feature", "exposure")  # The roles whose unreadable cells are faults.
_FAR_LABEL = 1000


@dataclass
class Faults:
    """How many cells had each kind of fault in each column, and the first of them."""

    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    examples: dict[tuple[str, str], Example] = field(default_factory=dict)

    def __add__(self, other: Self) -> Self:
        return type(self)(self.counts + other.counts, other.examples | self.examples)

    def notices(self, *kinds: str) -> list[str]:
        wording = {
            "unlabelled": "left out {count:,} row(s) with no usable {name!r}, such as {first}.",
            "partly labelled": "{count:,} row(s) have no usable {name!r}, such as {first}, and are "
            "left out for that target.",
            "filtered": "left out {count:,} row(s) by --keep_labels or --drop_labels.",
            "unseen": "left out {count:,} row(s) whose {name!r} training never saw, "
            "such as {first}.",
            "no exposure": "{count:,} row(s) have no usable {name!r}, such as {first}. A missing "
            "exposure counts as 1, and a negative one as 0.",
            "no zone": "{count:,} time(s) of {name!r} have no zone, such as {first}, and count as "
            "UTC. Training's had zones, so add them unless that is right.",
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

    def nothing_labelled(self, source: str, target: Target) -> InputError:
        for (kind, _), example in self.examples.items():
            if kind == "unseen":
                return InputError(
                    f"no label in {source} is one that training saw. It has {example}, where "
                    f"training has {listing(target.classes)}. Spell the labels alike."
                )
        return InputError(f"{source} has no row with a label, or none of those has any weight.")


class BlockReader:
    """Reads one block's columns by the schema, under the conventions of the block's own file."""

    def __init__(self, block: Block, schema: Schema) -> None:
        self.block, self.schema = block, schema
        self.faults = Faults()
        self._distinct: dict[str, Array] = {}

    def values(self) -> Values:
        self.prepare(self.schema.features())
        return gather_values(self.schema, self.block.rows, self.read)

    def read(self, column: Column) -> Array:
        """Each row's value."""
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
        for column in (x for x in columns if x.name not in self._distinct):
            cells = self.block.columns[column.name]
            if column.zoned:
                self._count_unzoned(column.name, cells)
            if isinstance(cells, TypedCells) and cells.kind == column.kind:
                markers = numeric_markers(self.schema.na_values) if cells.kind == "numeric" else []
                self._distinct[column.name] = usable(ARRAYS, cells.numbers, markers)
                if column.role in _COUNTED and (infinite := np.isinf(cells.numbers)).any():
                    self._count("unreadable", column.name, infinite[cells.codes])
        for group in by_rule([x for x in columns if x.name not in self._distinct])[0]:
            rule = group[0].model_copy(update={k: v for k, v in formats.items() if v is not None})
            features = {column.name for column in group if column.role in _COUNTED}
            for pool in pools({column.name: self.block.columns[column.name] for column in group}):
                values = read_cells(ARRAYS, pool.texts, rule, self.schema)
                self._distinct |= {
                    x: values[y] for x, y in zip(pool.names, pool.parts, strict=True)
                }
                if rule.kind in ("numeric", "datetime"):
                    self._count_unreadable(pool, rule, np.isnan(values), features)

    def labels(self, target: Target) -> tuple[Array, Array]:
        """Each row's label, and whether it has one. Several targets get a column each."""
        if not self.schema.targets:
            return np.zeros(self.block.rows), np.ones(self.block.rows, bool)
        if not target.targets:
            return self._labels(self.schema.targets[0], target)
        every = (self._labels(self.schema.named(x), own) for x, own in target.targets.items())
        labels = np.stack([np.where(known, own, np.nan) for own, known in every], axis=1)
        return labels, ~np.isnan(labels).all(axis=1)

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
            self._count("no exposure", column.name, ~(self.read(column) >= 0))

    def _labels(self, column: Column, target: Target) -> tuple[Array, Array]:
        cells = self.block.columns[column.name]
        wanted = LabelFilter(target.keep_labels, target.drop_labels).kept(cells)
        self._count("filtered", column.name, ~wanted)
        labels = self.read(column)
        blank = "partly labelled" if self.schema.targets[1:] else "unlabelled"
        if column.kind == "numeric":
            self._count(blank, column.name, wanted & np.isnan(labels))
            labelled = wanted & ~np.isnan(labels)
            self._check_amounts(column.name, target.objective, labels, labelled)
            self._count("far", column.name, labelled & is_far(column, labels, _FAR_LABEL))
            return np.where(wanted, labels, np.nan), labelled
        ids = target.class_ids(column, labels)
        self._count(blank, column.name, wanted & (ids == MISSING))
        if target.merged and column.distinct <= len(column.vocabulary):
            is_new = ~np.isin(labels, category_keys(column, column.spellings))
            self._count("new negative", column.name, wanted & is_new)
        self._count("unseen", column.name, wanted & (ids == UNSEEN))
        return np.where(wanted, ids, MISSING), wanted & (ids >= 0)

    def _check_amounts(self, name: str, objective: str, labels: Array, labelled: Array) -> None:
        if domain := DOMAINS.get(f"{objective}_deviance"):
            fix = f"--objective {objective} needs a target that is {domain[1]}."
            self.refuse(
                name, labelled & ~domain[0](labels), f"{fix} Correct it, or choose another."
            )
        if column := self.schema.with_role("exposure"):
            own = self.read(column)
            at_risk = (own > 0) | ((own == 0) & (labels == 0))
            self.refuse(column.name, labelled & ~at_risk, "Give the row an exposure above 0.")

    def _count_unzoned(self, name: str, cells: Cells) -> None:
        if isinstance(cells, TypedCells):
            unzoned = ~np.isnan(cells.numbers) & (not cells.is_zoned)
        else:
            unzoned = ~states_zone(cells.texts) & ARRAYS.matches(cells.texts, r".*\d.*")
        self._count("no zone", name, unzoned[cells.codes])

    def _count_unreadable(
        self, pool: Pool[str], rule: Column, unread: Array, names: set[str]
    ) -> None:
        texts = without_markers(ARRAYS, pool.texts, self.schema.na_values)
        unread = ARRAYS.patch(unread, unread, texts, lambda x: ~ARRAYS.matches(x, GAP_MARKERS))
        if unread.any() and numeric_markers(self.schema.na_values):
            unmarked = self.schema.model_copy(update={"na_values": []})
            unread &= np.isnan(read_cells(ARRAYS, texts, rule, unmarked))
        for column in np.flatnonzero(pool.any(unread)):
            if (name := pool.names[column]) in names:
                self._count(
                    "unreadable", name, unread[pool.parts[column]][pool.cells[column].codes]
                )

    def _count(self, kind: str, name: str, rows: Array) -> None:
        if rows.any():
            row = int(rows.argmax())
            self.faults.counts[kind, name] = int(rows.sum())
            self.faults.examples[kind, name] = Example(
                self._cell(name, row), partial(self.block.place, row)
            )

    def _cell(self, name: str, row: int) -> str:
        cells = self.block.columns[name]
        return cells.at(cells.codes[[row]].astype(np.intp))[0].as_py()
