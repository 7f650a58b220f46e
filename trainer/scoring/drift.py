"""How far a table's columns, and the predictions for it, have moved since training.

Both are counted in the bins of the distributions that the export has stored. Predictions are
watched through *signals*: a few numbers for each row, such as each class's probability.

An export is a trained model on disk, and its *answers* are its numeric outputs. Its *head* is the
task, which says what the signals are. With several targets, the names of each one's answers start
with a *prefix*: the target's name and a slash. A single target's prefix is empty.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from input_pipeline.drift.distributions import (
    CategoryDistribution,
    Distribution,
    NumberDistribution,
    Shift,
    distribution_of,
)
from input_pipeline.drift.novelties import find_novelties
from input_pipeline.framings.base import FurtherTable
from input_pipeline.options import ReadOptions, names_in
from input_pipeline.reading.table import Data
from input_pipeline.requests.reader import RequestReader
from input_pipeline.requests.request import Query, Request
from models.heads.base import Head
from models.heads.evaluation import Report
from trainer.export.export import Export
from trainer.export.summary import PredictionSummary, Quantiles
from trainer.loading.in_memory import rereadable
from utils.arrays import Array, Arrays
from utils.errors import InputError
from utils.log import notice
from utils.metrics import Scored

_FALSE_ALARM_RISK = 0.001  # Of any false alarm on a table of independent rows.
_STORED_QUANTILES = 101  # Every percentile from 0 to 100.
# Predictions count as equal within this share of the model's typical error. A validation row is
# predicted only by the models that did not train on it, and a new row by all of them. So even the
# same row gets slightly different predictions.
_TOLERANCE = 0.1


@dataclass(frozen=True)
class Drift:
    """How a table differs from a model's training data.

    Attributes:
        rows: The table's number of rows.
        columns: The shift of each column that the model uses.
        predictions: The shift of each signal. Empty if the export stored none.
        new_columns: The table's columns that training did not have.
        new_values: By column, the commonest categories that the model does not know, each with its
            number of rows. A column without any has no entry.
    """

    rows: int
    columns: dict[str, Shift]
    predictions: dict[str, Shift]
    new_columns: list[str]
    new_values: dict[str, dict[str, int]]

    @property
    def prediction(self) -> tuple[str, Shift] | None:
        """The name and the shift of the signal that moved most."""
        return max(self.predictions.items(), key=lambda pair: pair[1].rank, default=None)

    def report(self) -> Report:
        """Return what `drift --json` prints."""
        prediction: Report = {
            "name": "prediction",
            "distance": None,
            "drifted": None,
            "change": None,
            "new_values": [],
            "new_value_counts": [],
        }
        if self.prediction:
            signal, shift = self.prediction
            prediction = _report_entry("prediction", shift, {})
            if signal != "prediction" and shift.change != "none":
                prediction["change"] = f"{signal} {shift.change}"
        columns = [
            _report_entry(name, shift, self.new_values.get(name, {}))
            for name, shift in self.columns.items()
        ]
        return {
            "rows": self.rows,
            "columns": columns,
            "prediction": prediction,
            "new_columns": self.new_columns,
        }


def summarise_predictions(head: Head, answers: Arrays, scored: Scored) -> PredictionSummary:
    """Summarise the answers for the validation rows, for an export to store and compare with."""
    levels, spreads = np.linspace(0, 1, _STORED_QUANTILES), {}
    for prefix, target_answers in head.outputs.split_by_prefix(answers).items():
        outputs = head.by_prefix[prefix].outputs
        tolerance = _TOLERANCE * outputs.typical_error(scored.parts.get(prefix[:-1], scored))
        for name, values in outputs.drift_signals(target_answers).items():
            quantiles = np.quantile(values, levels, method="inverted_cdf")
            spreads[prefix + name] = Quantiles(quantiles=quantiles.tolist(), tolerance=tolerance)
    return PredictionSummary(rows=len(scored.labels), spreads=spreads)


def drift(export: Export, data: Data, options: ReadOptions) -> Drift:
    """Measure how far a table, which needs no labels, has moved from the export's training data."""
    data, _ = rereadable(data, None)  # Naming the new values takes a second pass.
    counter = _BinCounter(export)
    query = Query(options, export.head.outputs.width, with_values=True)
    rows, columns, signals = 0, Arrays(), Arrays()
    batches = export.framing.map_requests(data, query, counter.count)
    for batch_rows, column_counts, signal_counts in batches:
        rows += batch_rows
        columns |= {name: columns.get(name, 0) + counts for name, counts in column_counts.items()}
        signals |= {name: signals.get(name, 0) + counts for name, counts in signal_counts.items()}
    if not rows:
        raise InputError("there are no rows to look at.")
    if not counter.signals:
        notice("this export keeps no record of its predictions. One from a new 'train' does.")
    distributions = dict(counter.columns)
    # Each table, by the prefix of its columns' names.
    tables = {"": FurtherTable("", export.schema, data, options)}
    for table in export.framing.further_tables(options):
        tables[f"{table.name}."] = table
        for name, distribution, counts in _counted_columns(table):
            distributions[name], columns[name] = distribution, counts
    with_new_values = {
        name
        for name, distribution in distributions.items()
        if isinstance(distribution, CategoryDistribution)
        and distribution.may_have_new(columns[name])
    }
    new_columns: list[str] = []
    new_values: dict[str, dict[str, int]] = {}
    for prefix, table in tables.items():
        searched = [name for name in table.schema.names if prefix + name in with_new_values]
        novelties = find_novelties(table.schema, table.data, table.options, searched)
        new_columns += [prefix + name for name in novelties.columns]
        new_values |= {prefix + name: values for name, values in novelties.values.items()}
    risk = _FALSE_ALARM_RISK / (len(columns) + len(signals))  # Bonferroni's correction.
    return Drift(
        rows,
        {name: distributions[name].shift(counts, risk) for name, counts in columns.items()},
        {name: counter.signals[name].shift(counts, risk) for name, counts in signals.items()},
        new_columns,
        new_values,
    )


def _counted_columns(table: FurtherTable) -> Iterator[tuple[str, Distribution, Array]]:
    """Yield each column of a related table as `TABLE.COLUMN`, with its distribution and counts."""
    schema = table.schema
    # A related table's dates go on, and so are new by design.
    distributions = {
        column.name: distribution_of(column, schema.rows, moves_on=column.kind == "datetime")
        for column in schema.features()
    }

    def count(request: Request) -> list[Arrays]:
        return [{name: distributions[name].counts(x) for name, x in request.values.items()}]

    if distributions:
        batches = list(
            RequestReader(schema, table.data, Query(table.options, with_values=True)).map(count)
        )
        for name, distribution in distributions.items() if batches else ():
            yield f"{table.name}.{name}", distribution, np.sum([x[name] for x in batches], axis=0)


class _BinCounter:
    """Counts batches in the bins of an export's training distributions.

    Attributes:
        columns: The distribution of each column that the model uses.
        signals: The distribution of each signal on the validation rows.
    """

    def __init__(self, export: Export) -> None:
        self._export = export
        schema, summary = export.schema, export.summary
        # Some columns have new values by design: the time, or else groups that were held out
        # whole. The groups of a time series go on.
        always_new = names_in(schema.ordering_columns.time_column or summary.time_column)
        if not always_new and not schema.framing.example_shape:
            always_new = names_in(summary.group_column)
        self.columns = {
            column.name: distribution_of(column, schema.rows, moves_on=column.name in always_new)
            for column in schema.features()
        }
        rows = summary.predictions.rows
        self.signals: dict[str, Distribution] = {
            name: NumberDistribution(np.array(spread.quantiles), rows, tolerance=spread.tolerance)
            for name, spread in summary.predictions.spreads.items()
        }

    def count(self, request: Request) -> tuple[int, Arrays, Arrays]:
        """Return a batch's number of rows, and the counts by bin of its columns and its signals."""
        columns = {name: self.columns[name].counts(x) for name, x in request.values.items()}
        signals, export = Arrays(), self._export
        if self.signals and request.instances:
            answers = export.framing.results(request, export.answers(request.inputs))
            for prefix, target_answers in export.head.outputs.split_by_prefix(answers).items():
                outputs = export.head.by_prefix[prefix].outputs
                for name, values in outputs.drift_signals(target_answers).items():
                    if prefix + name in self.signals:
                        signals[prefix + name] = self.signals[prefix + name].counts(values)
        return len(next(iter(request.values.values()), ())), columns, signals


def _report_entry(name: str, shift: Shift, new_values: dict[str, int]) -> Report:
    """Return one column's or signal's entry in the report, in types that JSON can hold."""
    return {
        "name": name,
        "distance": float(shift.distance),
        "drifted": bool(shift.drifted),
        "change": shift.change,
        "new_values": list(new_values),
        "new_value_counts": list(new_values.values()),
    }
