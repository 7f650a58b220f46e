"""Reading a table for a forecast: its rows as they were written, each with a series and a time."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa

from input_pipeline.cells.zones import stated_zones
from input_pipeline.column import Column
from input_pipeline.decoding.block_reader import BlockReader
from input_pipeline.decoding.faults import Faults
from input_pipeline.decoding.misnamed import refuse_misnamed_keys
from input_pipeline.decoding.new_file_reader import NewFileReader
from input_pipeline.framings.forecasts.series_names import joined_names, natural_order, series_keys
from input_pipeline.framings.forecasts.spec import spec_of
from input_pipeline.framings.series.clock import Clock
from input_pipeline.framings.series.stray_times import refuse_stray_times
from input_pipeline.framings.series.summer_time import to_utc
from input_pipeline.framings.series.time_labels import read_numbered, year_label_of
from input_pipeline.reading.block import Block, Cells
from input_pipeline.reading.table import Table
from input_pipeline.schema import Schema
from input_pipeline.values import Values, gather_values
from utils.arrays import Array
from utils.errors import InputError

# With a greater share of its rows at closed times, a table has other opening hours than the model.
_MOST_CLOSED_SHARE = 0.2


@dataclass(frozen=True)
class Records:
    """A table's rows, in the table's order.

    Attributes:
        source: What messages call the table.
        values: The features' values, the target's among them.
        groups: The name of each row's series.
        times: Each row's time. A date is in seconds since 1970, in UTC if it states a zone.
        zones: How many seconds each row's zone is ahead of UTC, or NaN if it states none.
        year_label: The template that all times follow, if they name years as 1990/91 does.
        spellings: For each of the spec's `attribute_columns`, the text of each category's key.
    """

    source: str
    values: Values
    groups: Cells
    times: Array
    zones: Array
    year_label: str | None = None
    spellings: dict[str, dict[int, str]] = field(default_factory=dict)

    @property
    def zoned(self) -> bool:
        """Whether any time states its zone."""
        return bool(np.isfinite(self.zones).any())

    @property
    def local_times(self) -> Array:
        """The times as the local wall clock showed them."""
        return self.times + np.nan_to_num(self.zones)

    def times_by(self, clock: Clock) -> Array:
        """Return the times by which a `Clock` numbers a series' steps.

        As a rule, those are UTC for steps such as hours, and local times for days.
        """
        return clock.read(self.times if clock.counts_in_utc or clock.zone else self.local_times)

    def without_closed(self, clock: Clock) -> tuple[Self, list[str]]:
        """Leave out the rows at times that the clock has closed, and return a notice of any.

        Refuses the table if they are many, or all that a series has.
        """
        if not clock.open_slots:
            return self, []
        times = self.times_by(clock)
        is_closed = clock.is_closed(times)
        if not is_closed.any():
            return self, []
        example = clock.spelled(times[is_closed][:1], zoned=self.zoned)[0]
        fault = f"{is_closed.sum():,} row(s) at times that are usually closed, such as {example}"
        rows, codes = np.flatnonzero(~is_closed), self.groups.codes
        loses_series = not np.isin(codes[is_closed], codes[rows]).all()
        if loses_series or is_closed.mean() > _MOST_CLOSED_SHARE:
            raise InputError(
                f"{self.source} has {fault}. Remove them, or train on more rows of those times."
            )
        return self.take(rows), [f"{self.source}: left out {fault}."]

    def take(self, rows: Array) -> Self:
        """Return the rows at these positions."""
        return replace(
            self,
            values=self.values.take(rows),
            groups=self.groups.with_codes(self.groups.codes[rows]),
            times=self.times[rows],
            zones=self.zones[rows],
        )

    def series(self) -> tuple[Array, Array]:
        """Return the series' names in natural order, and each row's index among those.

        Spellings with the same `series_keys` are one series, named by the one that sorts first.
        """
        texts = self.groups.texts.to_pylist()
        keys = series_keys(texts).tolist()
        spellings: dict[int, str] = {}
        for key, text, count in zip(keys, texts, self.groups.counts(), strict=True):
            if count:
                spellings[key] = min(spellings.get(key, text), text)
        ordered = sorted(spellings, key=lambda key: natural_order(spellings[key]))
        places = {key: place for place, key in enumerate(ordered)}
        names = np.array([spellings[key] for key in ordered], object)
        return names, np.array([places.get(key, 0) for key in keys])[self.groups.codes]

    def followed_by(self, *others: Self) -> Self:
        """Return these rows and then the others', under this source's name."""
        parts = self, *others
        has_one_label = all(part.year_label == self.year_label for part in others)
        return replace(
            self,
            values=Values.joined([part.values for part in parts]),
            groups=self.groups.followed_by([part.groups for part in others]),
            times=np.concatenate([part.times for part in parts]),
            zones=np.concatenate([part.zones for part in parts]),
            year_label=self.year_label if has_one_label else None,
            spellings={
                name: {key: text for part in parts for key, text in part.spellings[name].items()}
                for name in self.spellings
            },
        )


def read_records(
    table: Table, schema: Schema, *, future: bool = False
) -> tuple[Records, list[str]]:
    """Read a table of past rows, and return them with messages for the user about faulty cells.

    A table of the `future` gives only the known columns: those whose values are known in advance,
    such as a planned price. It may have static columns too, for its new series. Its other features
    are missing in every row. So are the holidays in any table, until a panel fills them in.
    """
    spec = spec_of(schema)
    written = schema.with_columns(
        [x for x in schema.columns if x.name not in spec.calendar_columns]
    )
    names = spec.planned if future else [column.name for column in written.features()]
    table.require(schema.ordering_columns.groups_and_time, "that orders the rows", for_model=True)
    table.require(names, "that the model needs", for_model=True)
    if not future:
        refuse_misnamed_keys(table, written)
    wanted = {*names, *spec.static}
    parts = list(table.map(partial(_read_block, table.name, table.delimiter, schema, wanted)))
    if not parts:
        raise InputError(f"{table.name} has a header but no rows.")
    (first, *others), faults = zip(*parts, strict=True)
    total = sum(faults, Faults())
    total.evidence.refuse_faulty_files()
    records = first.followed_by(*others)
    del parts, first, others  # They take as much memory as the joined rows do.
    series = None if future else records.groups.codes
    refuse_stray_times(table, schema, spec.time_column, records.times, series)
    notices = table.notices() + total.notices()
    if not future:  # A panel will leave out the rows at closed times.
        notices += records.without_closed(spec.clock)[1]
    return records, notices


def _read_block(
    source: str, delimiter: str, schema: Schema, wanted: set[str], block: Block
) -> tuple[Records, Faults]:
    """Read one block of a table's rows, and return it with the faults that its cells had.

    Features that are not `wanted`, or that the block lacks, are missing in every row.
    """
    reader, spec = NewFileReader(block, schema, delimiter), spec_of(schema)
    blank = Cells(pa.array([""]), np.zeros(block.rows, np.int32))
    blank_reader = BlockReader(replace(block, columns=dict.fromkeys(schema.names, blank)), schema)
    time = schema.named(spec.time_column)
    times = reader.read(time)
    advice = "Each row needs a time."
    if time.kind == "datetime":
        advice += " Write dates such as 2025-06-30, or pass --date_format."
    reader.refuse(time.name, np.isnan(times), advice)
    if numbering := spec.clock.numbering:
        is_invalid = np.isnan(read_numbered(times, numbering))
        reader.refuse(time.name, is_invalid, f"That is none of the calendar's {numbering}.")
    for name in spec.group_columns:
        reader.refuse(name, block.columns[name].equal(""), "Each row needs its series' name.")

    def read(column: Column) -> Array:
        if column.name not in wanted or column.name not in block.columns:
            return blank_reader.read(column)
        # Read as a feature, the target has its faulty cells counted too.
        return reader.read(column.model_copy(update={"role": "feature"}))

    values = gather_values(schema, block.rows, read)
    groups = joined_names([reader.cells(schema.named(x)) for x in spec.group_columns] or [blank])
    time_cells = block.columns[time.name]
    zones = stated_zones(time_cells.texts)[time_cells.codes]
    if spec.clock.zone and time.zoned:  # Training stated zones, so a time without one is local.
        times = np.where(np.isnan(zones), to_utc(times, spec.clock.zone), times)
        zones = np.nan_to_num(zones)
    year_label = year_label_of(time_cells.texts)
    spellings: dict[str, dict[int, str]] = {name: {} for name in spec.attribute_columns}
    for column in (schema.named(name) for name in spellings if name in block.columns):
        keys, texts = reader.distinct(column).tolist(), reader.cells(column).texts.to_pylist()
        spellings[column.name] = dict(zip(keys, texts, strict=True))
    return Records(source, values, groups, times, zones, year_label, spellings), reader.faults
