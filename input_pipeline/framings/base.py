"""The interface of a framing, which alone knows how a table's rows become examples.

An example is what a learner takes and gives one answer for. An instance is what an export takes:
the rows from which it makes one example or several. To settle something is to decide it from the
training data, and store it in the schema.

An export is a trained model on disk, and a request is a batch of instances for it. A block is a
run of rows that are read together. The profile is the pass that gathers each column's statistics.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import pyarrow as pa

from input_pipeline.column import Column
from input_pipeline.dataset.dataset import Capacity, Dataset, Tables
from input_pipeline.labels.exposure import Exposure
from input_pipeline.labels.filter import LabelFilter
from input_pipeline.labels.target import Target
from input_pipeline.ops import Ops
from input_pipeline.options import ColumnOptions, ReadOptions
from input_pipeline.reading.block import Block
from input_pipeline.reading.table import Data, Table
from input_pipeline.requests.request import Query, Request
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.splits.plan import SplitRules
from input_pipeline.values import Values
from utils.arrays import Array, Arrays, T
from utils.stopwatch import Stopwatch

Result = TypeVar("Result")


class TrainingSourceOptions(Protocol):
    """The options of `train` that framings read. Their class belongs to a layer above this one.

    That class also derives from `ColumnOptions` and from each framing's options.
    """

    name: str
    horizon: int
    metric: str | None
    quantiles: tuple[float, ...]
    increasing: tuple[str, ...]
    decreasing: tuple[str, ...]
    drop_labels: tuple[str, ...]
    time_limit: float | None

    @property
    def has_target(self) -> bool:
        """Whether the task learns a label."""

    @property
    def searches(self) -> bool:
        """Whether the job tries many models, in place of training one network."""


class TrainingSource(Protocol):
    """What a job hands to its framing: its tables, its options, and the profile of its rows."""

    @property
    def tables(self) -> Tables: ...

    @property
    def options(self) -> TrainingSourceOptions: ...

    @property
    def rules(self) -> SplitRules: ...

    @property
    def clock(self) -> Stopwatch: ...

    @property
    def label_filter(self) -> LabelFilter: ...

    @property
    def earlier_schema(self) -> Schema | None:
        """The schema that the job began with, if this run goes on from an earlier one."""

    @property
    def kept_schema(self) -> Schema | None:
        """Another job's schema, whose kinds and input names `--schema` or a warm start keeps."""

    @property
    def chosen_columns(self) -> list[str] | None:
        """The only columns that the job learns from, once `--max_columns` has chosen them."""

    def with_options(self, **changes: object) -> Self:
        """Return the same source with other values for some options."""

    def profiled_schema(self) -> Schema:
        """Return the schema that all training rows give, without warning the user of anything."""

    def settle(
        self,
        chosen: Callable[[Block], Array] | None = None,
        whole_targets: Sequence[Column] = (),
        *,
        kept_whole: Sequence[str] = (),
        are_counts: bool = False,
    ) -> tuple[Schema, Target]:
        """Settle the schema and the target, and show the user the profile's warnings.

        Args:
            chosen: Marks the rows of a block that the statistics may see. Default: all.
            whole_targets: The targets as all rows show them, which then decide the classes.
            kept_whole: Columns whose categories are stored even if only one row has them.
            are_counts: Whether the job adds up its rows' targets. A constant target is then
                allowed, since it counts the rows.
        """

    def capacity(self, schema: Schema, target: Target) -> Capacity:
        """Return how many examples of this schema the job may hold in memory."""


def column_options(source: TrainingSource) -> ColumnOptions:
    """Return the job's options that give columns their roles."""
    options = source.options
    assert isinstance(options, ColumnOptions)
    return options


@dataclass
class CompletedInstances:
    """A request's instances, once the related rows in them have become derived columns.

    Attributes:
        absent_columns: The related tables' columns that no row had, each as `TABLE.COLUMN`.
        left_out_rows: For each related table, how many rows had no key or no time.
    """

    instances: list[Any]
    absent_columns: list[str] = field(default_factory=list)
    left_out_rows: dict[str, int] = field(default_factory=dict)


class FurtherTable(NamedTuple):
    """A related table that a command was given, with its stored schema and its reading options."""

    name: str
    schema: Schema
    data: Data
    options: ReadOptions


class Framing:
    """Turns the rows of a `schema` into examples: in training, in an export and for requests.

    Attributes:
        schema: The table's schema.
        exposure: Its exposure column, if any, such as the years that a policy was insured. That
            belongs to the label, and is never a feature.
        visible_schema: The table's schema without the exposure.
        example_schema: The columns that learners see of each example.
    """

    example_schema: Schema

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.exposure = Exposure.of(schema)
        visible = [column for column in schema.columns if column.role != "exposure"]
        self.visible_schema = schema.model_copy(update={"columns": visible})

    @staticmethod
    def fit(source: TrainingSource) -> Dataset:
        """Settle a job's schema, and read its training, validation and test examples."""
        raise NotImplementedError

    def labelled_examples(self, rows: Rows, table_name: str) -> Rows:
        """Return the examples to train on or to score, from a table's rows in memory."""
        raise NotImplementedError

    def features(self, ops: Ops[T], rows: Values[T]) -> tuple[Values[T], Values[T]]:
        """Compute the examples of instances whose rows lie end to end. This runs in the export.

        `ops` are the array operations of the back end, such as NumPy or ONNX. Returns what learners
        see of each example, and what the head sees. The head turns a learner's outputs into
        answers, and as a rule sees the example's newest row.
        """
        raise NotImplementedError

    def by_instance(self, ops: Ops[T], answers: dict[str, T]) -> dict[str, T]:
        """Reshape the examples' answers so that each instance has one entry."""
        return answers

    def map_requests(
        self, data: Data, query: Query, function: Callable[[Request], Result]
    ) -> Iterator[Result]:
        """Read a table as requests, and yield the function's result for each, in order.

        Any warnings about the table are shown at the end.
        """
        raise NotImplementedError

    def explained_steps(
        self,
        history: Data,
        future: Data | None,
        options: ReadOptions,
        estimates_of: Callable[[Arrays], Array],
    ) -> Iterator[pa.Table]:
        """Yield the tables of `tabkiln explain`, for a framing whose answers are not for rows.

        They have a row for each series and step ahead. `estimates_of` runs the export on a request.
        """
        raise NotImplementedError

    def complete_table(self, table: Table, options: ReadOptions) -> None:
        """Give a table that is to be scored the spec's `added_columns`."""

    def complete_instances(self, instances: Sequence[Any]) -> CompletedInstances:
        """Give the spec's `added_columns` to the JSON instances of a request to the server."""
        return CompletedInstances(list(instances))

    def further_tables(self, options: ReadOptions) -> list[FurtherTable]:
        """Return the tables that a command's options name beside the main one."""
        return []

    def export_files(self) -> dict[str, str]:
        """Return the texts of any further files for an export's `assets.extra`, by their names."""
        return {}

    def requests_from_rows(
        self, blocks: Sequence[Request], table_name: str, answer_width: int = 1
    ) -> Iterator[Request]:
        """Turn requests with one entry for each of a table's rows into the export's instances.

        `answer_width` is about how many numbers answer one instance. It bounds a request's size.
        """
        return iter(blocks)

    def results(self, request: Request, answers: Arrays) -> Arrays:
        """Arrange the export's answers to a request so that they line up with its `facts`.

        Those are arrays, such as the labels, with an entry for each result.
        """
        return answers

    def sample_instance(self) -> dict[str, Any]:
        """Make up an instance for the server, from each column's typical value."""
        return {column.name: self.schema.typical_input(column) for column in self.schema.inputs}


def framing_class(name: str) -> type[Framing]:
    """Return the class of the framing with this name in the registry."""
    return import_module(f"input_pipeline.framings.{name}.framing").FRAMING


def framing_of(schema: Schema) -> Framing:
    """Return the framing that a schema was settled with."""
    return framing_class(schema.framing.name)(schema)
