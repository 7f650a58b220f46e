"""A task's part of the HTML reports: its charts, its tables, and how it cuts rows into segments."""

from typing import NamedTuple, Protocol

from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.segments import Segments
from models.heads.evaluation import Report
from utils.arrays import Array, Arrays
from utils.charts import Chart
from utils.metrics import Scored


class Reason(NamedTuple):
    """One of a row's cells, as text, and its contribution to the row's prediction."""

    column: str
    value: str
    contribution: float


class RunningModel(Protocol):
    """The exported model of a `schema`, for a report that runs it.

    `effort` is the share of the usual work that the report may spend on that. It is 0 for a very
    slow model.
    """

    schema: Schema
    effort: float

    def answers(self, inputs: Arrays) -> Arrays:
        """Run the export on the inputs of its `json` signature."""

    def reasons(self, rows: Rows, count: int) -> list[list[Reason]]:
        """Return up to `count` cells of each row, those with the largest contributions first."""


class ReportSection:
    """What the reports show of one target.

    Attributes:
        segment_metric: The score by which segments of different sizes are compared. A segment is
            the rows that share a column's value, or a range of its values.
    """

    segment_metric: str

    def segments(self, rows: Rows, schema: Schema, name: str, most: int) -> tuple[list[str], Array]:
        """Return the titles of the column `name`'s segments, and each example's index among them.

        `most` bounds the number of categories that get a segment.
        """
        values = rows.values.newest().column(schema, name)
        segments = Segments.of_values(schema.named(name), values, most)
        return segments.names, segments(values)

    def charts(self, scored: Scored) -> list[Chart]:
        """Draw the charts that need only predictions and labels, for `evaluate` and `compare`."""
        raise NotImplementedError

    def opening(self, scored: Scored, rows: Rows, model: RunningModel) -> object:
        """Return what the task's `report.html` template gets as `opening`, by running the model.

        `rows` are the validation rows, and `scored` pairs their labels with the predictions.
        """
        return None

    def results(self, scored: Scored, rows: Rows, schema: Schema, names: list[str]) -> Report:
        """Return the data that the task's `report.html` template gets as `results`.

        `rows` are the validation rows, and `scored` pairs their labels with the predictions.
        `names` has those of the columns, the most important first.
        """
        raise NotImplementedError
