"""What the caller already knows of a table, which decides what the table itself leaves open."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from input_pipeline.options import ColumnOptions
from input_pipeline.schema import Schema


@dataclass(frozen=True)
class Expected:
    """`names` are columns that are wanted. They may be a frame's index, or a folder's key.

    If they are a `headerless` training file's, a CSV file whose first row holds none of them has no
    header either, with or without the `targets`' cells.
    Where `every_row` needs an answer, a blank line of a lone column is a row. The `features` are
    missing in every row of nested values or JSON lines that happen to have none.
    """

    names: Sequence[str] = ()
    headerless: bool = False
    targets: Sequence[str] = ()
    every_row: bool = False
    features: Sequence[str] = ()

    @classmethod
    def by(cls, schema: Schema) -> Self:
        features = [column.name for column in schema.features() if column.role == "feature"]
        targets = [column.name for column in schema.targets]
        return cls(schema.names, schema.headerless, targets, features=features)

    @classmethod
    def named_in(cls, options: ColumnOptions) -> Self:
        """What a training table must have: the columns that the options name."""
        roles = (getattr(options, x) for x in ColumnOptions.model_fields if x.endswith("_column"))
        names = [*options.target_names, *filter(None, roles), *options.data_type]
        return cls(names)
