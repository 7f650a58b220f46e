"""Forecasts from raw history, and the scores of its last steps."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from input_pipeline.forecasts.arranging import add_future, panel_of
from input_pipeline.forecasts.backtests import Backtest, SeasonalNaive
from input_pipeline.forecasts.panel import Panel
from input_pipeline.forecasts.records import Records, read_records
from input_pipeline.options import ReadOptions
from input_pipeline.reading.expected import Expected
from input_pipeline.reading.table import Data, Table
from input_pipeline.segments import members
from models.heads.evaluation import Report
from models.heads.forecasting.evaluation import naive_answers, scored_steps
from trainer.export.export import Export
from trainer.scoring.overlap import TrainingOverlap
from trainer.scoring.references import inputs_of
from trainer.scoring.requests import schema_for, with_front
from trainer.scoring.sample import ScoredSample
from trainer.scoring.segments import MOST_SEGMENTS
from utils.arrays import Array, Arrays
from utils.errors import InputError, listing, suggestion
from utils.log import notice

_CELLS_A_BATCH = 500_000


class NoBacktest(InputError):
    """A history is too short to hold any step back."""


@dataclass(frozen=True)
class Forecaster:
    """Runs a forecasting export on tables, and collects the `notices` of what they hold."""

    export: Export
    options: ReadOptions
    notices: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not self.export.schema.forecasting:
            raise InputError(
                f"{self.export.path} was not trained with --task_type forecasting. Use predict."
            )

    def read(self, data: Data, *, future: bool = False, name: str = "the data frame") -> Records:
        """A history, or the known columns of the `future`. Messages may give it another `name`."""
        schema = schema_for(self.export, self.options)
        table = Table(data, self.options, Expected.by(schema), name)
        records, news = read_records(table, schema, future=future)
        self.notices.extend(news)
        return records

    def forecast(self, history: Records, future: Records | None) -> pa.Table:
        """The steps after each series' last row, series by series."""
        panel = panel_of(history, self.export.schema, ahead=True)
        plan = panel.plan
        if plan.known and not future:
            raise InputError(
                f"the model needs {listing(plan.known)} for the steps ahead. Give their rows as "
                "the future."
            )
        if future and plan.known:
            self.notices.extend(add_future(panel, future))
        self.notices.extend(panel.notices())
        steps = np.tile(np.arange(plan.horizon) + 1, len(panel.names))
        places = (panel.ends - 1).repeat(plan.horizon) + steps
        own = {"step": steps} | self.export.head.prediction_columns(
            self._answers(panel, panel.ends - 1)
        )
        return with_front(panel.guides(places), own)

    def backtest(self, history: Records, horizon: int | None = None) -> Backtest:
        """Each series' last steps, as many as the model gives or fewer."""
        panel = panel_of(history, self.export.schema)
        horizon = horizon or panel.plan.horizon
        origins = (panel.ends - 1 - horizon)[panel.ends - horizon > panel.starts]
        backtest = Backtest.of(SeasonalNaive(panel), origins, panel.ends)
        if not len(backtest.steps):
            raise NoBacktest(
                f"no series in {history.source} has amounts in its last {horizon} step(s) and "
                "history before them. Give the earlier rows too."
            )
        self.notices.extend(panel.notices())
        if short := len(panel.names) - len(origins):
            self.notices.append(f"left out {short:,} series of no more than {horizon} step(s).")
        return backtest

    def answers(self, backtest: Backtest) -> Arrays:
        """For each of its steps, from the rows before its origin."""
        origins, windows = np.unique(backtest.origins, return_inverse=True)
        answers = self._answers(backtest.panel, origins)
        return {name: own[windows, backtest.steps - 1] for name, own in answers.items()}

    def give_notices(self) -> None:
        for message in self.notices:
            notice(message)

    def _answers(self, panel: Panel, origins: Array) -> Arrays:
        most = max(1, _CELLS_A_BATCH // panel.schema.example_rows)
        batches = (panel.windows(origins[x : x + most]) for x in range(0, len(origins), most))
        parts = [self.export.answers(inputs_of(panel.schema, rows)) for rows in batches]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def forecasts(
    export: Export, history: Data, options: ReadOptions, future: Data | None = None
) -> Iterator[pa.Table]:
    forecaster = Forecaster(export, options)
    plan = None if future is None else forecaster.read(future, future=True)
    table = forecaster.forecast(forecaster.read(history), plan)
    forecaster.give_notices()
    yield table


def evaluate(
    export: Export, history: Data, options: ReadOptions, by: str | None, sample: ScoredSample | None
) -> Report:
    """The scores of each series' last steps, forecast from those before."""
    forecaster, target, schema = Forecaster(export, options), export.target, export.schema
    guides = (name for name in (schema.plan.group_column, schema.plan.time_column) if name)
    known = list(dict.fromkeys([*guides, *(column.name for column in schema.features())]))
    if by is not None and by not in known:
        raise InputError(f"--by {by!r} is no column of this forecast's. {suggestion(by, known)}")
    backtest = forecaster.backtest(forecaster.read(history))
    naive = naive_answers(backtest, target.quantiles, target.never_negative)
    both = [
        scored_steps(backtest, target.quantiles, x) for x in (forecaster.answers(backtest), naive)
    ]
    if sample:
        sample.add(both[0])
    forecaster.give_notices()

    def report(rows: Array) -> Report:
        own, other = export.head.evaluation(), export.head.evaluation()
        own.add(both[0].take(rows))
        other.add(both[1].take(rows))
        return own.report() | {"season": schema.plan.seasons[0], "seasonal_naive": other.report()}

    overlap = TrainingOverlap(export)
    overlap.add(backtest.fingerprints)
    whole = report(np.arange(len(backtest.steps))) | overlap.reported()
    if by is None:
        return whole
    names, places = backtest.segments(by, MOST_SEGMENTS)
    return whole | {"by": {names[x]: report(rows) for x, rows in members(places).items()}}
