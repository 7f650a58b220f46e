"""Expressions for DuckDB that decode a table's cells into keys, times and values.

Each repeats in SQL a rule of `keys.py`, `times.py` or `reading.py`, and must change with it.
`sql.py` builds the export's query from them.

The *main table* has the rows to predict, and a *related table* is linked by a key to its *parent*,
which is the main table or another related one. A main row may see only earlier related rows. Where
a cell leaves its time open, a related row counts from the latest moment that it could mean, and a
main row from the earliest, so that nothing leaks.
"""

from typing import Any

from input_pipeline.cells.categories import canonical
from input_pipeline.column import Column
from input_pipeline.framings.related import keys
from input_pipeline.framings.related.spec import RelatedSpec, RelatedTable
from input_pipeline.framings.related.times import (
    TO_END_OF_DAY,
    ZONE_MARGIN,
    midnights_are_dates,
)
from input_pipeline.quantities.parsing import numeric_markers
from input_pipeline.schema import Schema

_BEFORE_ALL_TIMES = "'-infinity'::DOUBLE"
_STATED_ZONE = r":\d\d(\.\d+)? ?[A-Za-z+-]"  # In ISO 8601, only a zone follows the time of day.


def quoted(name: str) -> str:
    """Quote the name of a table or a column as an SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def literal(value: str | float) -> str:
    """Write a value as an SQL literal. A NUL character cannot be quoted, so it becomes `chr(0)`."""
    if not isinstance(value, str):
        return repr(value)
    return " || chr(0) || ".join("'" + part.replace("'", "''") + "'" for part in value.split("\0"))


class _TextOps:
    """The one operation of `CellOps` that the rules for categories need, on SQL expressions."""

    def replace(self, text: str, pattern: str, replacement: str) -> str:
        return f"regexp_replace({text}, {literal(pattern)}, {literal(replacement)}, 'g')"


_TEXT_OPS: Any = _TextOps()


def key_sql(spec: RelatedSpec, schema: Schema, name: str, link: RelatedTable) -> str:
    """Write the expression that reads a column as keys, as `keys.read_keys` does.

    `name` is a column of `schema`, on either side of the link between the table `link` and its
    parent.
    """
    if spec.has_date_keys(link):
        return _number_or_seconds(schema.named(name))
    text = _trimmed_text(name, schema)
    key = (
        f"CASE WHEN regexp_full_match({text}, {literal(keys.MISSING_KEY)}) THEN NULL "
        f"WHEN regexp_full_match({text}, {literal(keys.GROUPED_KEY)}) "
        f"THEN replace({text}, ',', '') "
        f"WHEN regexp_full_match({text}, {literal(keys.FLOAT_KEY)}) "
        f"THEN printf('%.0f', {text}::DOUBLE) ELSE {text} END"
    )
    key = _TEXT_OPS.replace(key, *keys.TRAILING_ZEROS)
    return key if link.zeros_matter else _TEXT_OPS.replace(key, *keys.LEADING_ZEROS)


def latest_time_sql(table: RelatedTable, main_time: Column | None) -> str:
    """Write the latest moment that a related row's time could mean, as in `times.latest_times`.

    `main_time` is the main table's time column. Unless both tables have one, all rows are visible.
    """
    if not (table.time and main_time):
        return _BEFORE_ALL_TIMES
    column = table.columns.named(table.time)
    time = _number_or_seconds(column)
    if column.kind != "datetime":
        return time
    is_date = f"{quoted(column.name)}::VARCHAR NOT LIKE '%:%'"
    if midnights_are_dates(column):
        midnights = (f"({time} + {offset}) % 86400 = 0" for offset in [0, *column.utc_offsets])
        is_date = " OR ".join([is_date, *midnights])
    time += f" + CASE WHEN {is_date} THEN {TO_END_OF_DAY!r} ELSE 0 END"
    return f"{time} + {_zone_margin(column, is_zone_expected=main_time.zoned)}"


def _trimmed_text(name: str, schema: Schema) -> str:
    """Write a cell's trimmed text, which is empty if it is a marker of a missing value."""
    text = f"trim({quoted(name)}::VARCHAR)"
    if not schema.na_values:
        return text
    markers = ", ".join(map(literal, schema.na_values))
    return f"CASE WHEN {text} IN ({markers}) THEN '' ELSE {text} END"


def _number_or_seconds(column: Column) -> str:
    """Write a column's numbers, or its dates as seconds since 1970."""
    if column.kind != "datetime":
        return f"TRY_CAST({quoted(column.name)} AS DOUBLE)"
    sql_type = "TIMESTAMPTZ" if column.zoned else "TIMESTAMP"
    return f"epoch(TRY_CAST({quoted(column.name)} AS {sql_type}))"


def earliest_time_sql(column: Column) -> str:
    """Write the earliest moment that a main row's time could mean, as in `times.earliest_times`."""
    if column.kind != "datetime":
        return _number_or_seconds(column)
    return f"{_number_or_seconds(column)} - {_zone_margin(column, is_zone_expected=column.zoned)}"


def _zone_margin(column: Column, *, is_zone_expected: bool) -> str:
    """Write by how many seconds a cell's time may be off, because of its time zone.

    That is 0 unless the cell lacks an expected zone, or states an unexpected one.
    """
    states_zone = f"regexp_matches({quoted(column.name)}::VARCHAR, {literal(_STATED_ZONE)})"
    return f"CASE WHEN {states_zone} = {is_zone_expected} THEN 0 ELSE {ZONE_MARGIN} END"


def value_sql(column: Column, schema: Schema) -> str:
    """Write the expression that decodes a column as `reading.py` does, with NULL if missing.

    A category gets its usual spelling, and a date becomes seconds since 1970.
    """
    if column.kind in ("categorical", "text"):
        text: Any = _trimmed_text(column.name, schema)
        if column.variants:
            cases = (f"WHEN {literal(x)} THEN {literal(y)}" for x, y in column.variants.items())
            text = f"CASE {text} {' '.join(cases)} ELSE {text} END"
        return f"nullif({canonical(_TEXT_OPS, text, column.style)}, '')"
    number = _number_or_seconds(column)
    for gap in ("nan", *column.sentinels, *numeric_markers(schema.na_values)):
        number = f"nullif({number}, '{gap}'::DOUBLE)"
    return number
