"""A table's rows as they were written, each with its series and its time."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa

from input_pipeline.categories.matching import folded
from input_pipeline.cells.categories import canonical
from input_pipeline.cells.zones import stated_zones
from input_pipeline.column import Column
from input_pipeline.decoding.block_reader import BlockReader, Faults
from input_pipeline.decoding.misnamed import refuse_misnamed_keys
from input_pipeline.decoding.new_file_reader import NewFileReader
from input_pipeline.framings.forecasts.spec import spec_of
from input_pipeline.framings.series.clock import Clock
from input_pipeline.framings.series.stray_times import refuse_stray_times
from input_pipeline.labels.target import numbers_first
from input_pipeline.ops import ARRAYS
from input_pipeline.reading.block import Block, Cells
from input_pipeline.reading.table import Table
from input_pipeline.schema import Schema
from input_pipeline.values import Values, gather_values
from utils.arrays import Array
from utils.errors import InputError


@dataclass(frozen=True)
class Records:
    """`groups` name each row's series. `zones` are its seconds ahead of UTC, NaN if unstated."""

    source: str
    values: Values
    groups: Cells
    times: Array
    zones: Array

    @property
    def zoned(self) -> bool:
        return bool(np.isfinite(self.zones).any())

    def times_by(self, clock: Clock | None) -> Array:
        """Hours count in UTC, where summer time changes nothing. Days count by the wall clock."""
        return (
            self.times if clock and clock.counts_in_utc else self.times + np.nan_to_num(self.zones)
        )

    def series(self) -> tuple[Array, Array]:
        """The series' names in their natural order, and each row's place among those."""
        spellings: dict[int, str] = {}
        keys = series_keys(self.groups.texts).tolist()
        for key, text, used in zip(
            keys, self.groups.texts.to_pylist(), self.groups.counts(), strict=True
        ):
            if used:
                spellings[key] = min(spellings.get(key, text), text)
        ordered = sorted(spellings, key=lambda key: numbers_first(spellings[key]))
        places = {key: place for place, key in enumerate(ordered)}
        names = np.array([spellings[key] for key in ordered], object)
        return names, np.array([places.get(key, 0) for key in keys])[self.groups.codes]

    def followed_by(self, *others: Self) -> Self:
        every = self, *others
        return replace(
            self,
            values=Values.joined([each.values for each in every]),
            groups=self.groups.followed_by([each.groups for each in others]),
            times=np.concatenate([each.times for each in every]),
            zones=np.concatenate([each.zones for each in every]),
        )


def series_keys(names: pa.Array) -> Array:
    """Equal for 7 and 7.0, and for names that differ only in spacing or Unicode form."""
    names = pa.array([folded(name, keep_case=True) for name in names.to_pylist()], pa.string())
    return ARRAYS.fingerprint(canonical(ARRAYS, names, "code"))


def read_records(
    table: Table, schema: Schema, *, future: bool = False
) -> tuple[Records, list[str]]:
    """Read a history, or the known columns of the `future`. Returns notices of faulty cells too."""
    guides = schema.ordering_columns
    names = spec_of(schema).known if future else [column.name for column in schema.features()]
    table.require(
        [x for x in (guides.group_column, guides.time_column) if x], "that orders the rows"
    )
    table.require(names, "that the model needs")
    if not future:
        refuse_misnamed_keys(table, schema)
    parts = list(table.map(partial(_read, table.name, table.delimiter, schema, {*names})))
    if not parts:
        raise InputError(f"{table.name} has a header but no rows.")
    (first, *others), faults = zip(*parts, strict=True)
    total = sum(faults, Faults())
    total.evidence.refuse_faulty_files()
    records = first.followed_by(*others)
    series = None if future else records.groups.codes
    refuse_stray_times(table, schema, spec_of(schema).time_column, records.times, series)
    return records, table.notices() + total.notices()


def _read(
    source: str, delimiter: str, schema: Schema, wanted: set[str], block: Block
) -> tuple[Records, Faults]:
    reader, guides = NewFileReader(block, schema, delimiter), schema.ordering_columns
    blank = Cells(pa.array([""]), np.zeros(block.rows, np.int32))
    others = BlockReader(replace(block, columns=dict.fromkeys(schema.names, blank)), schema)
    time = schema.named(str(guides.time_column))
    times, advice = reader.read(time), "Each row needs a time."
    if time.kind == "datetime":
        advice += " Write dates such as 2025-06-30, or pass --date_format."
    reader.refuse(time.name, np.isnan(times), advice)
    if name := guides.group_column:
        reader.refuse(name, block.columns[name].equal(""), "Each row needs its series' name.")

    def read(column: Column) -> Array:
        if column.name not in wanted:
            return others.read(column)
        return reader.read(column.model_copy(update={"role": "feature"}))  # Its faults count.

    values, cells = gather_values(schema, block.rows, read), block.columns[time.name]
    names = reader.cells(schema.named(name)) if name else blank
    groups = Cells(names.texts, names.codes)
    return Records(
        source, values, groups, times, stated_zones(cells.texts)[cells.codes]
    ), reader.faults
