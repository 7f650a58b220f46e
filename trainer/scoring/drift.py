"""How far a table's columns, and the predictions for it, have moved since training."""

from dataclasses import dataclass

import numpy as np

from input_pipeline.drift.distributions import (
    Distribution,
    NumberDistribution,
    Shift,
    distribution_of,
)
from input_pipeline.options import ReadOptions
from input_pipeline.reading.table import Data
from input_pipeline.requests.request import Query, Request
from models.heads.base import Head
from models.heads.evaluation import Report
from trainer.export.export import Export
from trainer.export.summary import PredictionSummary, Quantiles
from utils.arrays import Arrays
from utils.errors import InputError
from utils.log import notice
from utils.metrics import Scored

_RISK = 0.001  # Of any false alarm on a table of independent rows.
_QUANTILES = 101
# Of the model's usual error. A validation row's prediction comes from fewer models than a new
# row's, so the two differ a little even on the same rows.
_TOLERANCE = 0.1

_Counts = tuple[int, Arrays, Arrays]  # A batch's rows, and its columns' and predictions' counts.


@dataclass(frozen=True)
class Drift:
    """`predictions` are by what the head watches. They are empty if nothing is known of them."""

    rows: int
    columns: dict[str, Shift]
    predictions: dict[str, Shift]

    @property
    def prediction(self) -> tuple[str, Shift] | None:
        """The one that moved most."""
        return max(self.predictions.items(), key=lambda pair: pair[1].rank, default=None)

    def report(self) -> Report:
        prediction = dict.fromkeys(("name", "distance", "drifted", "change"))
        if self.prediction:
            name, shift = self.prediction
            prediction = _entry(name, shift)
            if name != "prediction" and shift.change != "none":
                prediction["change"] = f"{name} {shift.change}"
        columns = [_entry(name, shift) for name, shift in self.columns.items()]
        return {
            "rows": self.rows,
            "columns": columns,
            "prediction": prediction | {"name": "prediction"},
        }


def summarise_predictions(head: Head, answers: Arrays, scored: Scored) -> PredictionSummary:
    """What an export keeps of the answers for its validation rows."""
    spreads = {}
    for prefix, own in head.outputs.split_by_prefix(answers).items():
        part = head.by_prefix[prefix]
        tolerance = _TOLERANCE * part.outputs.typical_error(scored.parts.get(prefix[:-1], scored))
        for name, values in part.outputs.drift_signals(own).items():
            quantiles = np.quantile(values, np.linspace(0, 1, _QUANTILES), method="inverted_cdf")
            spreads[prefix + name] = Quantiles(quantiles=quantiles.tolist(), tolerance=tolerance)
    return PredictionSummary(rows=len(scored.labels), spreads=spreads)


def drift(export: Export, data: Data, options: ReadOptions) -> Drift:
    counter = _Counter(export)
    query = Query(options, export.head.outputs.width, with_values=True)
    rows, columns, predictions = 0, Arrays(), Arrays()
    for count, *found in export.framing.map_requests(data, query, counter.count):
        rows += count
        for sums, own in zip((columns, predictions), found, strict=True):
            sums |= {name: sums.get(name, 0) + counts for name, counts in own.items()}
    if not rows:
        raise InputError("there are no rows to look at.")
    if not counter.predictions:
        notice("this export keeps no record of its predictions. One from a new 'train' does.")
    risk = _RISK / (len(columns) + len(predictions))
    return Drift(
        rows,
        {name: counter.columns[name].shift(own, risk) for name, own in columns.items()},
        {name: counter.predictions[name].shift(own, risk) for name, own in predictions.items()},
    )


class _Counter:
    def __init__(self, export: Export) -> None:
        self._export, schema, usual = export, export.schema, export.summary.predictions
        # Groups that were held out whole are new by design. Those of a time series go on.
        time = schema.ordering_columns.time_column or export.summary.time_column
        new = time or (None if schema.framing.example_shape else export.summary.group_column)
        self.columns = {
            each.name: distribution_of(each, schema.rows, moves_on=each.name == new)
            for each in schema.features()
        }
        self.predictions: dict[str, Distribution] = {
            name: NumberDistribution(np.array(own.quantiles), usual.rows, tolerance=own.tolerance)
            for name, own in usual.spreads.items()
        }

    def count(self, request: Request) -> _Counts:
        """Count a request's values, and the export's answers to it, by the stored bins."""
        columns = {name: self.columns[name].counts(x) for name, x in request.values.items()}
        predictions = Arrays()
        if self.predictions and request.instances:
            answers = self._export.answers(request.inputs)
            predictions = self._of_answers(self._export.framing.results(request, answers))
        return len(next(iter(request.values.values()), ())), columns, predictions

    def _of_answers(self, answers: Arrays) -> Arrays:
        head = self._export.head
        return {
            prefix + name: self.predictions[prefix + name].counts(values)
            for prefix, own in head.outputs.split_by_prefix(answers).items()
            for name, values in head.by_prefix[prefix].outputs.drift_signals(own).items()
            if prefix + name in self.predictions
        }


def _entry(name: str, shift: Shift) -> Report:
    drifted = bool(shift.drifted)
    return {
        "name": name,
        "distance": float(shift.distance),
        "drifted": drifted,
        "change": shift.change,
    }
