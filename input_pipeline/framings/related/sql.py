"""`features.sql`: a query for DuckDB that computes a model's derived columns in a warehouse.

It takes the same steps as `database.py`, each as a common table expression. tabkiln itself never
runs it. Every name and value of the user's is quoted, and none goes into a comment.

`sql_cells.py` writes the expressions that decode single cells.

A *host* is the table whose rows get the columns derived from a related table, and that related
table is one of its *guests*. The *spec* is the stored description of the tables, their links and
their derived columns. A table's *parent* is the table that its key links it to, and is usually its
host. It is a *child* of that parent. A *joined* table has one row for each key, whose values are
copied to the host. Any other has several, which are aggregated.

`spec.time_rule` is the main table's time column, if it has one. So that nothing leaks from the
future, a main row counts from the earliest moment that its time could mean, and a related row from
the latest. Times are in seconds, unless the time column holds plain numbers.

The query's working columns and steps have names that start with a space. The user's column names
are trimmed, so the two cannot clash.
"""

from collections.abc import Iterable, Sequence

from input_pipeline.framings.related.aggregates import (
    SIGNIFICANT_DIGITS,
    SPANS_OF_TIME,
    TIME_DECIMALS,
)
from input_pipeline.framings.related.options import MAIN_TABLE
from input_pipeline.framings.related.reading import KEY, POSITION, TIME, key_of, value_columns
from input_pipeline.framings.related.spec import DerivedColumn, RelatedSpec, RelatedTable
from input_pipeline.framings.related.sql_cells import (
    earliest_time_sql,
    key_sql,
    latest_time_sql,
    literal,
    quoted,
    value_sql,
)
from input_pipeline.framings.related.times import (
    DATE_DELAY,
    time_unit,
)

_HEADING = """\
-- For DuckDB. It gives each row of the table "main", with the columns that the model derives from
-- its related tables. Those must have the names and the columns that they had in training, with
-- numbers as numbers, and dates as dates or in ISO 8601. A row sees only the related rows that lie
-- strictly before its own time, and a related row with only a date counts as that day's end.
"""
_IS_RELATED = " is related"  # Marks the related rows, among which the host's rows are sorted.
_MOMENT = " moment"  # A host row's time, or the time from which a related row counts.
# DuckDB's function for each statistic. `fsum` and `favg` use Kahan summation.
_FUNCTIONS = {"sum": "fsum", "mean": "favg", "share": "favg", "std": "stddev_pop"}


def features_sql(spec: RelatedSpec) -> str:
    """Return the query, whose result has the main table's columns and then the derived ones."""
    return _Query(spec).text()


def _select(columns: Iterable[str], rest: str) -> str:
    """Write a `SELECT` with one column on each line, followed by the clauses in `rest`."""
    return "SELECT\n    " + ",\n    ".join(columns) + f"\n  {rest}"


class _Query:
    """Builds the query as a list of steps, each of which is a common table expression.

    A method that adds steps returns the quoted name of its last one. Arguments called `rows`,
    `hosts` and `related` are such names.
    """

    def __init__(self, spec: RelatedSpec) -> None:
        self._spec = spec
        self._unit = time_unit(spec.time_rule)
        self._steps: list[str] = []
        self._placed_steps: dict[str, str] = {}  # By a table's name, the result of `_placed_rows`.

    def text(self) -> str:
        """Add all the steps, and return the whole query."""
        spec = self._spec
        numbered = self._add_step(
            f"SELECT *, row_number() OVER () AS {quoted(POSITION)} FROM {quoted(MAIN_TABLE)}",
            is_materialized=True,
        )
        links = [quoted(POSITION), *self._keys_to_children(MAIN_TABLE)]
        if spec.time_rule:
            links.append(f"{earliest_time_sql(spec.time_rule)} AS {quoted(TIME)}")
        widened = self._widened(MAIN_TABLE, self._add_step(_select(links, f"FROM {numbered}")))
        columns = [f"main.* EXCLUDE ({quoted(POSITION)})"]
        for column in spec.derived_for(MAIN_TABLE):
            value = f"derived.{quoted(column.name)}"
            if column.kind == "datetime":
                value = f"make_timestamp(round(1e6 * {value})::BIGINT)"
            columns.append(f"{value} AS {quoted(column.name)}")
        joined = f"FROM {numbered} AS main JOIN {widened} AS derived USING ({quoted(POSITION)})"
        result = _select(columns, f"{joined}\n  ORDER BY {quoted(POSITION)}")
        return f"{_HEADING}WITH " + ",\n".join(self._steps) + f"\n{result};\n"

    def _add_step(self, query: str, *, is_materialized: bool = False) -> str:
        """Add a step. One that `is_materialized` is computed once, however often it is read."""
        name = quoted(f" step {len(self._steps) + 1}")
        self._steps.append(f"{name} AS {'MATERIALIZED ' if is_materialized else ''}(\n  {query}\n)")
        return name

    def _keys_to_children(self, name: str) -> list[str]:
        """Write an expression for the key from the named table to each of its children."""
        schema = self._spec.schema_of(name)
        return [
            f"{key_sql(self._spec, schema, child.parent_key, child)} AS {quoted(key_of(child))}"
            for child in self._spec.children(name)
        ]

    def _placed_rows(self, table: RelatedTable) -> str:
        """Add the steps that decode a table's rows, with their keys to its host.

        An *inherited* table, such as the refunds of orders, is aggregated past its parent and into
        the host of that parent. Its rows take their parent row's key, and its time if that is
        later.
        """
        if table.name in self._placed_steps:
            return self._placed_steps[table.name]
        key, time = quoted(KEY), quoted(TIME)
        columns = [f"{key_sql(self._spec, table.columns, table.key, table)} AS {key}"]
        columns.append(f"{latest_time_sql(table, self._spec.time_rule)} AS {time}")
        columns += self._keys_to_children(table.name)
        for column in value_columns(table):
            columns.append(f"{value_sql(column, table.columns)} AS {quoted(column.name)}")
        decoded = self._add_step(_select(columns, f"FROM {quoted(table.name)}"))
        rows = self._add_step(
            f"SELECT * FROM {decoded} WHERE {key} IS NOT NULL AND {time} IS NOT NULL"
        )
        if table.use == "inherited":
            parents = self._placed_rows(self._spec.table(table.parent))
            link = quoted(key_of(table))
            rows = self._add_step(
                f"SELECT child.* REPLACE (parent.{key} AS {key}, "
                f"greatest(child.{time}, parent.{time}) AS {time})\n  FROM {rows} AS child "
                f"JOIN (SELECT DISTINCT {key}, {time}, {link} FROM {parents}) AS parent "
                f"ON child.{key} = parent.{link}"
            )
        self._placed_steps[table.name] = rows
        return rows

    def _widened(self, host: str, rows: str) -> str:
        """Add the steps that give a host's rows the derived columns of all its guests."""
        for table in self._spec.guests(host):
            related = self._widened(table.name, self._placed_rows(table))
            if table.use == "joined":
                rows = self._add_join(table, rows, related)
            else:
                rows = self._add_aggregation(table, rows, related, self._spec.has_time(host))
        return rows

    def _add_join(self, table: RelatedTable, hosts: str, related: str) -> str:
        """Add the step that copies a joined table's values, and its keys to its children."""
        columns = ["host.*"]
        for child in self._spec.children(table.name):
            columns.append(f"related.{quoted(key_of(child))}")
        for column in self._spec.derived_from(table):
            value = f"related.{quoted(column.column or '')}"
            if column.statistic == "age":
                value = self._span_sql(f"host.{quoted(TIME)} - {value}")
            columns.append(f"{value} AS {quoted(column.name)}")
        source = (
            f"FROM {hosts} AS host LEFT JOIN (SELECT DISTINCT * FROM {related}) AS related "
            f"ON host.{quoted(key_of(table))} = related.{quoted(KEY)}"
        )
        return self._add_step(_select(columns, source))

    def _add_aggregation(
        self, table: RelatedTable, hosts: str, related: str, has_time: bool
    ) -> str:
        """Add the steps that give the host's rows the aggregates of one related table.

        An aggregate of a second date, such as `returned_at`, sees a row only once that date has
        passed. So each such date needs its own order of the rows, and its own steps.
        """
        by_date: dict[str | None, list[DerivedColumn]] = {}
        for column in self._spec.derived_from(table):
            is_of_date = column.statistic in SPANS_OF_TIME and table.time
            by_date.setdefault(column.column if is_of_date else None, []).append(column)
        # The anchor is the table itself, or for an inherited one, the ancestor with the host's key.
        host_key = f"host.{quoted(key_of(self._spec.anchor(table)))}"
        host_time = f"host.{quoted(TIME)}" if has_time else "0"
        for date, derived in by_date.items():
            results = self._add_aggregate_steps(derived, date, related, hosts, host_key, host_time)
            columns = ["host.*", *(f"results.{quoted(column.name)}" for column in derived)]
            source = (
                f"FROM {hosts} AS host LEFT JOIN {results} AS results "
                f"ON {host_key} IS NOT DISTINCT FROM results.{quoted(KEY)} "
                f"AND {host_time} = results.{quoted(_MOMENT)}"
            )
            hosts = self._add_step(_select(columns, source))
        return hosts

    def _add_aggregate_steps(
        self,
        derived: Sequence[DerivedColumn],
        date: str | None,
        related: str,
        hosts: str,
        host_key: str,
        host_time: str,
    ) -> str:
        """Add the aggregates for each distinct key and time of the host's rows.

        Those pairs are sorted in among the related rows, and each aggregate is a window function
        over the rows before them. A join on the times would be quadratic for a key of many rows.

        A derived column with a `lookback` sees only that span of time before the host's row. One
        that is `latest` sees only those of the earlier rows that have the latest time.

        `date` names a second date column that must have passed before a row counts, if there is
        one. `host_key` and `host_time` are expressions on the step `hosts`.
        """
        key, time, moment = quoted(KEY), quoted(TIME), quoted(_MOMENT)
        known_from = time
        condition = "true"
        if date:
            # The date counts as passed only after `DATE_DELAY`, whatever its zone and time of day.
            known_from = f"greatest({time}, {quoted(date)} + {DATE_DELAY})"
            condition = f"{quoted(date)} IS NOT NULL"
        columns = ["*", f"{known_from} AS {moment}", f"true AS {quoted(_IS_RELATED)}"]
        for column in derived:
            if column.latest:
                # Aggregate the rows of each time here. `arg_max_null` below picks the latest time.
                at_one_time = self._aggregate_sql(column, f"OVER (PARTITION BY {key}, {time})")
                columns.append(f"{at_one_time} AS {quoted(' ' + column.name)}")
        host_moments = (
            f"SELECT DISTINCT {host_key} AS {key}, {host_time}::DOUBLE AS {moment} "
            f"FROM {hosts} AS host"
        )
        all_rows = self._add_step(
            _select(
                columns, f"FROM {related} WHERE {condition}\n  UNION ALL BY NAME {host_moments}"
            )
        )
        results = [key, moment]
        for column in derived:
            start = repr(column.lookback) if column.lookback else "UNBOUNDED"
            earlier = f"RANGE BETWEEN {start} PRECEDING AND CURRENT ROW EXCLUDE GROUP"
            over = f"OVER (PARTITION BY {key} ORDER BY {moment} {earlier})"
            if column.latest:
                value = f"arg_max_null({quoted(' ' + column.name)}, {time}) {over}"
            else:
                value = self._aggregate_sql(column, over)
            results.append(f"{value} AS {quoted(column.name)}")
        # Only the host's pairs are kept, which are the rows without the mark of a related row.
        return self._add_step(
            _select(results, f"FROM {all_rows}\n  QUALIFY {quoted(_IS_RELATED)} IS NULL")
        )

    def _aggregate_sql(self, column: DerivedColumn, over: str) -> str:
        """Write one aggregate as a window function, with this `OVER` clause.

        Sums, means and the like are rounded, since their last bits depend on the order of the rows.
        """
        value = quoted(column.column or TIME)
        time = quoted(TIME)
        row_filter = quoted(_IS_RELATED)
        if category := column.category:
            has_category = f"coalesce({quoted(category.column)} = {literal(category.value)}, false)"
            if column.statistic == "share":
                value = f"{has_category}::DOUBLE"
            else:
                row_filter += f" AND {has_category}"
        over = f"FILTER ({row_filter}) {over}"
        match column.statistic:
            case "count":
                return f"count(*) {over}"
            case "distinct":
                return f"count(DISTINCT {value}) {over}"
            case "min" | "max":
                return f"{column.statistic}({value}) {over}"
            case "since_first" | "since_last":
                function = "min" if column.statistic == "since_first" else "max"
                return self._span_sql(f"{quoted(_MOMENT)} - {function}({value}) {over}")
            case "delay":
                return self._span_sql(f"favg({value} - {time}) {over}")
            case "trend":
                number = f"nullif({self._unit} * regr_slope({value}, {time}) {over}, 'nan'::DOUBLE)"
            case _:
                number = f"{_FUNCTIONS[column.statistic]}({value}) {over}"
        return f"printf('%.{SIGNIFICANT_DIGITS}g', {number})::DOUBLE"

    def _span_sql(self, seconds: str) -> str:
        """Convert an expression in seconds to rounded days. Plain numbers keep their unit."""
        return f"round(({seconds}) / {self._unit}, {TIME_DECIMALS})"
