"""What a schema stores of its related tables: their links, and the columns derived from them.

These are data, not code: computing the derived columns never runs a text that an export holds.

Such a description is called a *spec*. A table's *parent* is the table that its key links it to. A
*host* is the table whose rows get the columns derived from a related table, and that related table
is one of its *guests*. The host is usually the parent. `RelatedSpec.host` has the exceptions.
"""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from input_pipeline.column import Column
from input_pipeline.framings.related.options import MAIN_TABLE, RelatedOptions, check_links
from input_pipeline.framings.spec import FramingSpec
from input_pipeline.options import ColumnOptions, Kind
from input_pipeline.schema import Schema
from utils.errors import listing

# Of a joined table:
#   value: A column's value.
#   age: The days from a date column to the host row's time.
# Of an aggregated table's rows:
#   count: Their number.
#   sum, mean, min, max, std: Those of a column. `std` divides by the number of values.
#   trend: The slope of a column's least-squares line against time, per day.
#   share: The share of them that have one category.
#   distinct: The number of a column's different values.
#   since_first, since_last: The days from their earliest or latest time, or date in a column, to
#       the host row's time.
#   delay: The mean of the days from their time to their date in a column.
Statistic = Literal[
    "value", "age", "count", "sum", "mean", "min", "max", "std", "trend", "share", "distinct",
    "since_first", "since_last", "delay",
]  # fmt: skip


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class RelatedTable(_Stored):
    """A related table, its link to its parent, and the rules for reading it.

    Attributes:
        key: Its column that links it to its parent.
        parent_key: The parent's column with the same keys.
        time: Its column that says when each row became known, if it has one.
        use: How its rows reach its host.
            `joined`: It has one row for each key, whose values are copied.
            `aggregated`: It has several, of which statistics are taken.
            `inherited`: It is aggregated, but past its parent and into the parent's host. That is
            for rows such as refunds, which each belong to one order and come after it.
        columns: The kinds and formats of its columns.
        reading: The reading options that training was given for it.
        zeros_matter: Whether `007` and `7` are different keys.
        matched_share: The share of its parent's keys that it had too, in training.
    """

    name: str
    key: str
    parent: str
    parent_key: str
    time: str | None = None
    use: Literal["joined", "aggregated", "inherited"] = "aggregated"
    columns: Schema
    reading: dict[str, Any] = {}
    zeros_matter: bool = False
    matched_share: float = 0


class Category(_Stored):
    """One `value` of a `column`: a text, or a number that is a code."""

    column: str
    value: str | float


class DerivedColumn(_Stored):
    """A column that a related `table` gives to its host.

    Attributes:
        column: The table's column that the statistic is of. It may itself be derived.
        category: For a `share`, the category. Otherwise only the rows that have it count.
        lookback: Only the rows of so many seconds before the host row's time count. Where times
            are plain numbers, it is in their unit. Default: all earlier rows.
        latest: Only those of the earlier rows that have the latest time count.
        kind: The kind of the result.
    """

    name: str = ""
    table: str
    statistic: Statistic
    column: str | None = None
    category: Category | None = None
    lookback: float | None = None
    latest: bool = False
    kind: Kind = "numeric"

    @property
    def source_columns(self) -> list[str]:
        """The table's columns that this one is computed from."""
        names = [self.column, self.category.column if self.category else None]
        return [name for name in names if name]


class RelatedSpec(FramingSpec):
    """The related tables of a model, and the columns that it derives from them.

    Attributes:
        main: The rules for reading the main table's keys and its time.
        main_time: The main table's column that says when each row is predicted.
        tables: The related tables, each after its parent.
        unused_tables: The names of training's other tables, from which no column was kept.
        derived: The derived columns of all hosts.
        digest: A hash of the related rows that training read, in whatever order.
    """

    main: Schema
    main_time: str | None = None
    tables: list[RelatedTable]
    unused_tables: list[str] = []
    derived: list[DerivedColumn] = []
    digest: str = ""

    @staticmethod
    def check_options(options: ColumnOptions) -> None:
        """Raise a `ValueError` for links in `--related` that cannot work."""
        assert isinstance(options, RelatedOptions)
        check_links(options.related, options)

    @property
    def added_columns(self) -> list[str]:
        """The names of the derived columns that the main table gets."""
        return [column.name for column in self.derived_for(MAIN_TABLE)]

    @property
    def linking_columns(self) -> list[str]:
        """The names of the main table's keys and of its time column."""
        keys = [table.parent_key for table in self.children(MAIN_TABLE)]
        if self.main_time:
            keys.append(self.main_time)
        return list(dict.fromkeys(keys))

    @property
    def related_names(self) -> list[str]:
        return [table.name for table in self.tables]

    @property
    def reading_rules(self) -> tuple[object, ...]:
        return (self.digest,)

    @property
    def description(self) -> str:
        return (
            f"{len(self.added_columns):,} of the columns are derived from the related tables "
            f"{listing(self.related_names)}."
        )

    def agrees_with(self, other: FramingSpec) -> bool:
        """Tell whether two models link the tables that they share by the same keys and times."""
        if not isinstance(other, RelatedSpec):
            return True
        shared_names = set(self.related_names) & set(other.related_names)
        if not shared_names:
            return True
        if self.main_time != other.main_time:
            return False
        link_fields = {"key", "parent", "parent_key", "time"}
        for name in shared_names:
            link = self.table(name).model_dump(include=link_fields)
            if link != other.table(name).model_dump(include=link_fields):
                return False
        return True

    @property
    def time_rule(self) -> Column | None:
        """The main table's time column, which says whether times are dates and have zones."""
        return self.main.named(self.main_time) if self.main_time else None

    def table(self, name: str) -> RelatedTable:
        """Return the related table with this name."""
        return next(table for table in self.tables if table.name == name)

    def with_table(self, table: RelatedTable, **changes: object) -> Self:
        """Return the spec with other values for some of one table's fields."""
        tables = [x.model_copy(update=changes) if x.name == table.name else x for x in self.tables]
        return self.model_copy(update={"tables": tables})

    def schema_of(self, name: str) -> Schema:
        """Return the columns of a related table, or of the main one."""
        return self.main if name == MAIN_TABLE else self.table(name).columns

    def has_time(self, name: str) -> bool:
        """Tell whether a related table, or the main one, has a time column."""
        return bool(self.main_time if name == MAIN_TABLE else self.table(name).time)

    def has_date_keys(self, table: RelatedTable) -> bool:
        """Tell whether a table is linked by a date, which each side may write in its own way."""
        key = table.columns.named(table.key)
        parent_key = self.schema_of(table.parent).named(table.parent_key)
        return key.kind == parent_key.kind == "datetime"

    def children(self, name: str) -> list[RelatedTable]:
        """Return the tables whose parent has this name."""
        return [table for table in self.tables if table.parent == name]

    def anchor(self, table: RelatedTable) -> RelatedTable:
        """Return the table whose key links this one's rows to its host.

        That is the table itself, unless it is inherited. Refunds that are aggregated past their
        orders reach a customer by the orders' key, so their anchor is the orders.
        """
        return self.anchor(self.table(table.parent)) if table.use == "inherited" else table

    def host(self, table: RelatedTable) -> str:
        """Return the name of the table that gets this one's derived columns.

        A joined table is never a host. It passes its children's keys on to its own host.
        """
        parent = self.anchor(table).parent
        if parent != MAIN_TABLE and self.table(parent).use == "joined":
            return self.host(self.table(parent))
        return parent

    def guests(self, host: str) -> list[RelatedTable]:
        """Return the tables that have this host, each after its parent."""
        return [table for table in self.tables if self.host(table) == host]

    def derived_from(self, table: RelatedTable) -> list[DerivedColumn]:
        """Return the columns that a table gives to its host."""
        return [column for column in self.derived if column.table == table.name]

    def derived_for(self, host: str) -> list[DerivedColumn]:
        """Return the columns that a host gets from all its guests."""
        return [column for table in self.guests(host) for column in self.derived_from(table)]


SPEC = RelatedSpec
