"""How far a table's columns, and the predictions for it, have moved since training."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from input_pipeline.block_reader import BlockReader
from input_pipeline.distributions import Distribution, Numbers, Shift, distribution_of
from input_pipeline.ops import ARRAYS
from input_pipeline.options import ReadOptions
from input_pipeline.reading.table import Data
from input_pipeline.schema import Column
from models.heads.base import Head
from models.heads.evaluation import Report
from trainer.export.export import Export, count_rows
from trainer.export.summary import Predictions, Quantiles
from trainer.scoring.requests import Extra, Request, over_requests
from utils.arrays import Array, Arrays
from utils.errors import InputError
from utils.log import notice
from utils.metrics import Scored

_RISK = 0.001  # Of any false alarm on a table of independent rows.
_QUANTILES = 101
# Of the model's usual error. A validation row's prediction comes from fewer models than a new
# row's, so the two differ a little even on the same rows.
_TOLERANCE = 0.1
_COLUMN = "column "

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


def usual_predictions(head: Head, answers: Arrays, scored: Scored) -> Predictions:
    """What an export keeps of the answers for its validation rows."""
    spreads = {}
    for prefix, own in head.answers_by_prefix(answers).items():
        part = head.by_prefix[prefix]
        tolerance = _TOLERANCE * part.usual_error(scored.parts.get(prefix[:-1], scored))
        for name, values in part.watched(own).items():
            quantiles = np.quantile(values, np.linspace(0, 1, _QUANTILES), method="inverted_cdf")
            spreads[prefix + name] = Quantiles(quantiles=quantiles.tolist(), tolerance=tolerance)
    return Predictions(rows=len(scored.labels), spreads=spreads)


def drift(export: Export, data: Data, options: ReadOptions) -> Drift:
    counter = _Counter(export)
    batches = (counter.of_history if export.schema.forecasting else counter.of_rows)(data, options)
    rows, columns, predictions = 0, Arrays(), Arrays()
    for count, *found in batches:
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
        time = schema.guide_columns.time_column or export.summary.time_column
        new = time or (None if schema.example_shape else export.summary.group_column)
        self.columns = {
            each.name: distribution_of(each, schema.rows, moves_on=each.name == new)
            for each in schema.features()
        }
        self.predictions: dict[str, Distribution] = {
            name: Numbers(np.array(own.quantiles), usual.rows, tolerance=own.tolerance)
            for name, own in usual.spreads.items()
        }

    def of_rows(self, data: Data, options: ReadOptions) -> Iterator[_Counts]:
        extra = Extra((), "", _with_values)
        return over_requests(self._export, data, options, self._of_request, extra=extra)

    def of_history(self, data: Data, options: ReadOptions) -> Iterator[_Counts]:
        """The predictions are those for each series' last steps."""
        from trainer.scoring.forecasts import Forecaster, NoBacktest  # It needs pandas.

        forecaster, schema = Forecaster(self._export, options), self._export.schema
        history, predictions = forecaster.read(data), Arrays()
        try:
            predictions = self._of_answers(forecaster.answers(forecaster.backtest(history)))
        except NoBacktest:
            notice("the series are too short to compare their forecasts too.")
        forecaster.give_notices()
        values = partial(history.values.column, schema)
        columns = {name: own.counts(values(name)) for name, own in self.columns.items()}
        yield len(history.times), columns, predictions

    def _of_request(self, request: Request) -> _Counts:
        columns = {x: own.counts(request.about[_COLUMN + x]) for x, own in self.columns.items()}
        answers = self.predictions and self._of_answers(self._export.answers(request.inputs))
        return count_rows(request.inputs), columns, answers or {}

    def _of_answers(self, answers: Arrays) -> Arrays:
        head = self._export.head
        return {
            prefix + name: self.predictions[prefix + name].counts(values)
            for prefix, own in head.answers_by_prefix(answers).items()
            for name, values in head.by_prefix[prefix].watched(own).items()
            if prefix + name in self.predictions
        }


def _with_values(reader: BlockReader, request: Request) -> Request:
    def values(column: Column) -> Array:
        if column.kind != "text":
            return reader.read(column)
        return np.where(ARRAYS.length(reader.read(column)), 0, np.nan)

    found = {_COLUMN + each.name: values(each) for each in reader.schema.features()}
    return replace(request, about=request.about | found)


def _entry(name: str, shift: Shift) -> Report:
    drifted = bool(shift.drifted)
    return {
        "name": name,
        "distance": float(shift.distance),
        "drifted": drifted,
        "change": shift.change,
    }
