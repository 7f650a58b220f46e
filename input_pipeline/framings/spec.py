"""What a schema stores of its framing, and the facts about examples that follow from that.

A framing is a way to make a model's examples from a table's rows: each row may be an example, or
several consecutive rows may make one. An instance is one item of a request to the exported model.
It holds the rows from which the export makes one example, or one for each future step.
"""

import math
from typing import ClassVar

from pydantic import BaseModel, ConfigDict

from input_pipeline.options import ColumnOptions, OneOrSeveral, names_in


class FramingSpec(BaseModel):
    """The stored settings of a framing. This base describes examples that are single rows.

    Attributes:
        name: The framing's key in `registry.py`, which is also the name of its folder.
        time_column: The column that orders the rows, where an example has several.
        group_column: The column that names each row's series, where an example has several rows.
            Several columns may name it together.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    name: str
    time_column: str | None = None
    group_column: OneOrSeveral = None

    # What the report calls the examples.
    example_noun: ClassVar[str] = "rows"
    # The `tabkiln` command that runs such a model, which is also the verb in the server's URL.
    command: ClassVar[str] = "predict"
    # How much longer an export takes for the framing's part of the graph.
    export_seconds: ClassVar[float] = 0

    @staticmethod
    def check_options(options: ColumnOptions) -> None:
        """Raise a `ValueError` for values of `train`'s options that this framing cannot take."""

    @property
    def group_columns(self) -> tuple[str, ...]:
        return names_in(self.group_column)

    @property
    def answers_rows(self) -> bool:
        """Whether each row of a table gets one answer, which can then be explained."""
        return self.command == "predict"

    @property
    def example_shape(self) -> tuple[int, ...]:
        """The axes of each of an export's inputs, after the batch axis."""
        return ()

    @property
    def example_rows(self) -> int:
        """How many of a table's rows make one instance of a request."""
        return math.prod(self.example_shape)

    @property
    def steps_ahead(self) -> int:
        """How many of an instance's last rows lie in the future. Each is an example."""
        return 0

    @property
    def examples_per_instance(self) -> int:
        """How many examples the model scores to answer one instance."""
        return max(1, self.steps_ahead)

    @property
    def label_lead(self) -> int:
        """How many rows after an instance's last row its label lies."""
        return 0

    @property
    def span(self) -> int:
        """How many rows an example covers with its label. Closer examples overlap."""
        return 1

    @property
    def sees_past_labels(self) -> bool:
        """Whether the label lies ahead, so that the target's own past is an input."""
        return bool(self.label_lead or self.steps_ahead)

    @property
    def added_columns(self) -> list[str]:
        """The export's inputs that a user's table lacks, since they come from related tables."""
        return []

    @property
    def calendar_columns(self) -> list[str]:
        """The export's inputs that a user's table lacks, since they follow from its times."""
        return []

    @property
    def linking_columns(self) -> list[str]:
        """The table's columns that those are computed by, whether they are inputs or not."""
        return []

    @property
    def related_names(self) -> list[str]:
        """The names of the related tables that the model needs."""
        return []

    @property
    def description(self) -> str:
        """A sentence for the report on how the examples are made, if they are not plain rows."""
        return ""

    @property
    def reading_rules(self) -> tuple[object, ...]:
        """The settings that change which examples a given table yields.

        They go into the hash by which a job tells its own data from other data.
        """
        return ()

    def agrees_with(self, other: "FramingSpec") -> bool:
        """Tell whether the `added_columns` of two models mean the same where their names do."""
        return True

    def is_choosable(self, column_name: str) -> bool:
        """Tell whether a user could choose this column's value, as with a future price.

        Only then may the report show the column's effect.
        """
        return True
