"""What the caller already knows of a table, which decides what the table itself leaves open."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

from input_pipeline.options import ColumnOptions, names_in
from input_pipeline.reading.names import folded
from input_pipeline.schema import Schema


@dataclass(frozen=True)
class Expected:
    """The columns that a caller wants of a table, and what it knows of them.

    Attributes:
        names: The wanted columns. One may be found in a data frame's index, or in the `key=value`
            folder names of a partitioned table.
        headerless: Whether the names are those of a training file without a header. Then a file
            whose first row holds none of them has no header either.
        targets: The label columns, which a file without a header may lack.
        every_row: Whether each row needs a prediction. Then a row of totals is kept as data, and so
            is an empty row above a filled one.
        features: The inputs of the model, once training has chosen them. If nested values or JSON
            lines never have one of them, it counts as missing in every row, and is no error.
        dates: The columns that hold dates.
        used: The only columns whose cells are looked at besides the targets, or None for all.
        dropped: The arguments of `--to_drop`, whose cells are never looked at.
        required: The columns for which blank cells cannot stand in, such as the target or the time.
        union: Whether a column that a file lacks is blank in its rows, as `--union_columns` asks.
            It is None where a command has no such flag.
    """

    names: Sequence[str] = ()
    headerless: bool = False
    targets: Sequence[str] = ()
    every_row: bool = False
    features: Sequence[str] = ()
    dates: Sequence[str] = ()
    used: Sequence[str] | None = None
    dropped: Sequence[str] = ()
    required: Sequence[str] = ()
    union: bool | None = None

    @classmethod
    def from_schema(cls, schema: Schema) -> Self:
        """Return what a table must have to be read by a stored schema."""
        time_and_group = schema.ordering_columns.groups_and_time
        with_roles = (x for x in schema.columns if x.role in ("key", "weight", "exposure"))
        used = [column.name for column in (*schema.features(), *with_roles)]
        added = {*schema.framing.added_columns, *schema.framing.calendar_columns}
        features = [column.name for column in schema.features() if column.role == "feature"]
        of_labels = (x.name for x in schema.columns if x.role in ("target", "label", "exposure"))
        return cls(
            [name for name in schema.names if name not in added],
            schema.headerless,
            targets=[column.name for column in schema.label_columns],
            features=[name for name in features if name not in added],
            dates=[column.name for column in schema.columns if column.kind == "datetime"],
            used=[*used, *time_and_group, *schema.framing.linking_columns],
            required=[*of_labels, *time_and_group, *schema.framing.linking_columns],
        )

    @classmethod
    def from_options(cls, options: ColumnOptions) -> Self:
        """Return what a training table must have: the columns that the options name."""
        role_flags = (flag for flag in ColumnOptions.model_fields if flag.endswith("_column"))
        roles = [name for flag in role_flags for name in names_in(getattr(options, flag))]
        names = [*options.target_names, *roles, *options.data_type]
        # An argument of `--to_drop` is ignored here if another option names one of its columns.
        dropped = [x for x in options.to_drop if set(names).isdisjoint([x, *x.split()])]
        # Training does not use the key, and a row may lack some of several targets.
        required = [name for name in roles if name != options.key_column]
        if len(options.target_names) == 1:
            required += options.target_names
        return cls(names, dropped=dropped, required=required, union=options.union_columns)

    def needed(self, columns: Collection[str]) -> set[str]:
        """Return those of a table's columns whose cells, or nested values, are looked at."""
        if self.used is None:
            return set(columns) - self.dropped_among(columns)
        used = set(map(folded, self.used))
        if not self.every_row:
            used.update(map(folded, self.targets))
        used |= {name.partition(".")[0] for name in used}  # `a.b` is nested in the column `a`.
        return {name for name in columns if folded(name) in used}

    def dropped_among(self, columns: Collection[str]) -> set[str]:
        """Return the dropped columns. An argument that is no column's name holds several names."""
        return {name for x in self.dropped for name in ([x] if x in columns else x.split())}
