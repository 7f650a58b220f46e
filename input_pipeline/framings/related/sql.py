"""`features.sql`: a query for DuckDB that computes a model's derived columns in a warehouse.

It takes the same steps as `database.py`, each as a common table expression. tabkiln itself never
runs it. Every name and value of the user's is quoted, and none goes into a comment.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from input_pipeline.cells.categories import canonical
from input_pipeline.column import Column
from input_pipeline.framings.related import keys
from input_pipeline.framings.related.aggregates import (
    SIGNIFICANT_DIGITS,
    SPANS_OF_TIME,
    TIME_DECIMALS,
)
from input_pipeline.framings.related.options import MAIN_TABLE
from input_pipeline.framings.related.reading import KEY, POSITION, TIME, key_of, value_columns
from input_pipeline.framings.related.spec import DerivedColumn, RelatedSpec, RelatedTable
from input_pipeline.framings.related.times import (
    DATE_DELAY,
    TO_END_OF_DAY,
    ZONE_MARGIN,
    midnights_are_dates,
    time_unit,
)
from input_pipeline.quantities.parsing import numeric_markers
from input_pipeline.schema import Schema

_HEADING = """\
-- For DuckDB. It gives each row of the table "main", with the columns that the model derives from
-- its related tables. Those must have the names and the columns that they had in training, with
-- numbers as numbers, and dates as dates or in ISO 8601. A row sees only the related rows that lie
-- strictly before its own time, and a related row with only a date counts as that day's end.
"""
_IS_RELATED = " is related"  # Marks the related rows, among which the host's rows are sorted.
_BEFORE_ALL_TIMES = "'-infinity'::DOUBLE"
_STATED_ZONE = r":\d\d(\.\d+)? ?[A-Za-z+-]"  # In ISO 8601, only a zone follows the time of day.
_FUNCTIONS = {"sum": "fsum", "mean": "favg", "share": "favg", "std": "stddev_pop"}


def features_sql(spec: RelatedSpec) -> str:
    """Return the query, whose result has the main table's columns and then the derived ones."""
    return _Query(spec).text()


def _name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _literal(value: str | float) -> str:
    if not isinstance(value, str):
        return repr(value)
    return " || chr(0) || ".join("'" + part.replace("'", "''") + "'" for part in value.split("\0"))


def _select(columns: Iterable[str], rest: str) -> str:
    return "SELECT\n    " + ",\n    ".join(columns) + f"\n  {rest}"


class _TextOps:
    """The one operation of `CellOps` that the rules for categories need, on SQL expressions."""

    def replace(self, text: str, pattern: str, replacement: str) -> str:
        return f"regexp_replace({text}, {_literal(pattern)}, {_literal(replacement)}, 'g')"


_TEXTS: Any = _TextOps()


class _Query:
    """Collects the steps of the query. A method that adds one returns its name."""

    def __init__(self, spec: RelatedSpec) -> None:
        self._spec, self._unit = spec, time_unit(spec.time_rule)
        self._steps: list[str] = []
        self._placed: dict[str, str] = {}  # By a table's name, the result of `_placed_rows`.

    def text(self) -> str:
        spec = self._spec
        numbered = self._add(
            f"SELECT *, row_number() OVER () AS {_name(POSITION)} FROM {_name(MAIN_TABLE)}",
            is_stored=True,
        )
        links = [_name(POSITION), *self._keys_to_children(MAIN_TABLE)]
        if spec.time_rule:
            links.append(f"{_earliest_time(spec.time_rule)} AS {_name(TIME)}")
        widened = self._widened(MAIN_TABLE, self._add(_select(links, f"FROM {numbered}")))
        columns = [f"main.* EXCLUDE ({_name(POSITION)})"]
        for column in spec.derived_for(MAIN_TABLE):
            value = f"derived.{_name(column.name)}"
            if column.kind == "datetime":
                value = f"make_timestamp(round(1e6 * {value})::BIGINT)"
            columns.append(f"{value} AS {_name(column.name)}")
        joined = f"FROM {numbered} AS main JOIN {widened} AS derived USING ({_name(POSITION)})"
        result = _select(columns, f"{joined}\n  ORDER BY {_name(POSITION)}")
        return f"{_HEADING}WITH " + ",\n".join(self._steps) + f"\n{result};\n"

    def _add(self, query: str, *, is_stored: bool = False) -> str:
        """Add a step. One that `is_stored` is computed once, however often it is read."""
        name = _name(f" step {len(self._steps) + 1}")
        self._steps.append(f"{name} AS {'MATERIALIZED ' if is_stored else ''}(\n  {query}\n)")
        return name

    def _keys_to_children(self, name: str) -> list[str]:
        schema = self._spec.schema_of(name)
        return [
            f"{self._key(schema, child.parent_key, child)} AS {_name(key_of(child))}"
            for child in self._spec.children(name)
        ]

    def _key(self, schema: Schema, name: str, link: RelatedTable) -> str:
        """Spell the rules of `keys.read_keys`."""
        if self._spec.has_date_keys(link):
            return _seconds(schema.named(name))
        text = _text(name, schema)
        key = (
            f"CASE WHEN regexp_full_match({text}, {_literal(keys.MISSING_KEY)}) THEN NULL "
            f"WHEN regexp_full_match({text}, {_literal(keys.GROUPED_KEY)}) "
            f"THEN replace({text}, ',', '') "
            f"WHEN regexp_full_match({text}, {_literal(keys.FLOAT_KEY)}) "
            f"THEN printf('%.0f', {text}::DOUBLE) ELSE {text} END"
        )
        key = _TEXTS.replace(key, *keys.TRAILING_ZEROS)
        return key if link.zeros_matter else _TEXTS.replace(key, *keys.LEADING_ZEROS)

    def _placed_rows(self, table: RelatedTable) -> str:
        """Add the steps that decode a table's rows, with their keys to its host."""
        if table.name in self._placed:
            return self._placed[table.name]
        key, time = _name(KEY), _name(TIME)
        columns = [f"{self._key(table.columns, table.key, table)} AS {key}"]
        columns += [f"{self._latest_time(table)} AS {time}", *self._keys_to_children(table.name)]
        columns += [f"{_value(x, table.columns)} AS {_name(x.name)}" for x in value_columns(table)]
        decoded = self._add(_select(columns, f"FROM {_name(table.name)}"))
        rows = self._add(f"SELECT * FROM {decoded} WHERE {key} IS NOT NULL AND {time} IS NOT NULL")
        if table.use == "inherited":
            parents, link = self._placed_rows(self._spec.table(table.parent)), _name(key_of(table))
            rows = self._add(
                f"SELECT child.* REPLACE (parent.{key} AS {key}, "
                f"greatest(child.{time}, parent.{time}) AS {time})\n  FROM {rows} AS child "
                f"JOIN (SELECT DISTINCT {key}, {time}, {link} FROM {parents}) AS parent "
                f"ON child.{key} = parent.{link}"
            )
        self._placed[table.name] = rows
        return rows

    def _latest_time(self, table: RelatedTable) -> str:
        """Spell the rules of `times.latest_times`."""
        main_time = self._spec.time_rule
        if not (table.time and main_time):
            return _BEFORE_ALL_TIMES
        column = table.columns.named(table.time)
        time = _seconds(column)
        if column.kind != "datetime":
            return time
        is_date = f"{_name(column.name)}::VARCHAR NOT LIKE '%:%'"
        if midnights_are_dates(column):
            midnights = (f"({time} + {offset}) % 86400 = 0" for offset in [0, *column.utc_offsets])
            is_date = " OR ".join([is_date, *midnights])
        time += f" + CASE WHEN {is_date} THEN {TO_END_OF_DAY!r} ELSE 0 END"
        return f"{time} + {_zone_margin(column, is_zone_expected=main_time.zoned)}"

    def _widened(self, host: str, rows: str) -> str:
        """Add the steps that give a host's rows the derived columns of all its guests."""
        for table in self._spec.guests(host):
            related = self._widened(table.name, self._placed_rows(table))
            if table.use == "joined":
                rows = self._joined(table, rows, related)
            else:
                rows = self._aggregated(table, rows, related, self._spec.has_time(host))
        return rows

    def _joined(self, table: RelatedTable, hosts: str, related: str) -> str:
        columns = [
            "host.*",
            *(f"related.{_name(key_of(x))}" for x in self._spec.children(table.name)),
        ]
        for column in self._spec.derived_from(table):
            value = f"related.{_name(column.column or '')}"
            if column.statistic == "age":
                value = self._span(f"host.{_name(TIME)} - {value}")
            columns.append(f"{value} AS {_name(column.name)}")
        source = (
            f"FROM {hosts} AS host LEFT JOIN (SELECT DISTINCT * FROM {related}) AS related "
            f"ON host.{_name(key_of(table))} = related.{_name(KEY)}"
        )
        return self._add(_select(columns, source))

    def _aggregated(self, table: RelatedTable, hosts: str, related: str, has_time: bool) -> str:
        """Add a step for the aggregates of each date that rows must wait for, or of none."""
        by_date: dict[str | None, list[DerivedColumn]] = {}
        for column in self._spec.derived_from(table):
            is_of_date = column.statistic in SPANS_OF_TIME and table.time
            by_date.setdefault(column.column if is_of_date else None, []).append(column)
        host_key = f"host.{_name(key_of(self._spec.anchor(table)))}"
        host_time = f"host.{_name(TIME)}" if has_time else "0"
        for date, derived in by_date.items():
            results = self._aggregates(derived, date, related, hosts, host_key, host_time)
            columns = ["host.*", *(f"results.{_name(column.name)}" for column in derived)]
            source = (
                f"FROM {hosts} AS host LEFT JOIN {results} AS results "
                f"ON {host_key} IS NOT DISTINCT FROM results.{_name(KEY)} "
                f"AND {host_time} = results.{_name(' moment')}"
            )
            hosts = self._add(_select(columns, source))
        return hosts

    def _aggregates(
        self,
        derived: Sequence[DerivedColumn],
        date: str | None,
        related: str,
        hosts: str,
        host_key: str,
        host_time: str,
    ) -> str:
        """Add the aggregates for each distinct key and time of the host's rows.

        Those are sorted in among the related rows, and each aggregate is a window function over the
        rows before them. A join on the times would be quadratic for a key of many rows.
        """
        key, time, moment = _name(KEY), _name(TIME), _name(" moment")
        known_from, condition = time, "true"
        if date:
            known_from, condition = (
                f"greatest({time}, {_name(date)} + {DATE_DELAY})",
                f"{_name(date)} IS NOT NULL",
            )
        columns = ["*", f"{known_from} AS {moment}", f"true AS {_name(_IS_RELATED)}"]
        for column in derived:
            if column.latest:
                at_one_time = self._aggregate(column, f"OVER (PARTITION BY {key}, {time})")
                columns.append(f"{at_one_time} AS {_name(' ' + column.name)}")
        probes = (
            f"SELECT DISTINCT {host_key} AS {key}, {host_time}::DOUBLE AS {moment} "
            f"FROM {hosts} AS host"
        )
        both = self._add(
            _select(columns, f"FROM {related} WHERE {condition}\n  UNION ALL BY NAME {probes}")
        )
        results = [key, moment]
        for column in derived:
            start = repr(column.lookback) if column.lookback else "UNBOUNDED"
            earlier = f"RANGE BETWEEN {start} PRECEDING AND CURRENT ROW EXCLUDE GROUP"
            over = f"OVER (PARTITION BY {key} ORDER BY {moment} {earlier})"
            if column.latest:
                value = f"arg_max_null({_name(' ' + column.name)}, {time}) {over}"
            else:
                value = self._aggregate(column, over)
            results.append(f"{value} AS {_name(column.name)}")
        return self._add(_select(results, f"FROM {both}\n  QUALIFY {_name(_IS_RELATED)} IS NULL"))

    def _aggregate(self, column: DerivedColumn, over: str) -> str:
        """Spell one aggregate as a window function, with this `OVER` clause."""
        value, time, counts = _name(column.column or TIME), _name(TIME), _name(_IS_RELATED)
        if category := column.category:
            has = f"coalesce({_name(category.column)} = {_literal(category.value)}, false)"
            if column.statistic == "share":
                value = f"{has}::DOUBLE"
            else:
                counts += f" AND {has}"
        over = f"FILTER ({counts}) {over}"
        match column.statistic:
            case "count":
                return f"count(*) {over}"
            case "distinct":
                return f"count(DISTINCT {value}) {over}"
            case "min" | "max":
                return f"{column.statistic}({value}) {over}"
            case "since_first" | "since_last":
                function = "min" if column.statistic == "since_first" else "max"
                return self._span(f"{_name(' moment')} - {function}({value}) {over}")
            case "delay":
                return self._span(f"favg({value} - {time}) {over}")
            case "trend":
                number = f"nullif({self._unit} * regr_slope({value}, {time}) {over}, 'nan'::DOUBLE)"
            case _:
                number = f"{_FUNCTIONS[column.statistic]}({value}) {over}"
        return f"printf('%.{SIGNIFICANT_DIGITS}g', {number})::DOUBLE"

    def _span(self, seconds: str) -> str:
        return f"round(({seconds}) / {self._unit}, {TIME_DECIMALS})"


def _text(name: str, schema: Schema) -> str:
    """Spell a cell's trimmed text, which is empty if it is a marker of a missing value."""
    text = f"trim({_name(name)}::VARCHAR)"
    if not schema.na_values:
        return text
    markers = ", ".join(map(_literal, schema.na_values))
    return f"CASE WHEN {text} IN ({markers}) THEN '' ELSE {text} END"


def _seconds(column: Column) -> str:
    """Spell a column's numbers, or its dates as seconds since 1970."""
    if column.kind != "datetime":
        return f"TRY_CAST({_name(column.name)} AS DOUBLE)"
    sql_type = "TIMESTAMPTZ" if column.zoned else "TIMESTAMP"
    return f"epoch(TRY_CAST({_name(column.name)} AS {sql_type}))"


def _earliest_time(column: Column) -> str:
    """Spell the rules of `times.earliest_times`."""
    if column.kind != "datetime":
        return _seconds(column)
    return f"{_seconds(column)} - {_zone_margin(column, is_zone_expected=column.zoned)}"


def _zone_margin(column: Column, *, is_zone_expected: bool) -> str:
    """Spell the margin for a cell that lacks an expected zone, or states an unexpected one."""
    states_zone = f"regexp_matches({_name(column.name)}::VARCHAR, {_literal(_STATED_ZONE)})"
    return f"CASE WHEN {states_zone} = {is_zone_expected} THEN 0 ELSE {ZONE_MARGIN} END"


def _value(column: Column, schema: Schema) -> str:
    """Spell the rules by which `reading.py` decodes a value."""
    if column.kind in ("categorical", "text"):
        text: Any = _text(column.name, schema)
        if column.variants:
            cases = (f"WHEN {_literal(x)} THEN {_literal(y)}" for x, y in column.variants.items())
            text = f"CASE {text} {' '.join(cases)} ELSE {text} END"
        return f"nullif({canonical(_TEXTS, text, column.style)}, '')"
    number = _seconds(column)
    for gap in ("nan", *column.sentinels, *numeric_markers(schema.na_values)):
        number = f"nullif({number}, '{gap}'::DOUBLE)"
    return number
