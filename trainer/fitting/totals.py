"""A job's `--totals`: calibrating their bands on the validation's backtests, and scoring them.

A total is the sum of several series' forecasts, and its *band* is the calibration of its quantiles.
A backtest is a forecast of steps that are known by now. `by_level` holds the scores of the series,
of the totals of each column of `--totals`, and of the grand total.
"""

from dataclasses import replace

from input_pipeline.framings.forecasts.spec import spec_of
from input_pipeline.framings.forecasts.total_backtests import TotalBacktests, total_facts
from input_pipeline.framings.forecasts.total_bands import fitted_band
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.evaluation import Report
from models.heads.forecasting.evaluation import backtest_of
from models.heads.forecasting.level_scores import LevelScores
from trainer.fitting.outcome import Outcome
from utils.metrics import Scored


def with_totals(outcome: Outcome) -> Outcome:
    """Store the totals' bands in the model's schema, and add `by_level` to its validation."""
    rows, spec = outcome.held_out, spec_of(outcome.model.schema)
    backtests = TotalBacktests(spec)
    backtests.add(outcome.scored, total_facts(backtest_of(rows)))
    bands = {level: fitted_band(sums) for level, sums in backtests.sums().items()}
    schema = outcome.model.schema.with_framing(spec.model_copy(update={"total_bands": bands}))
    validation = with_levels(outcome.validation, schema, [(rows, outcome.scored)])
    return replace(outcome, model=replace(outcome.model, schema=schema), validation=validation)


def with_levels(report: Report, schema: Schema, batches: list[tuple[Rows, Scored]]) -> Report:
    """Add `by_level` to a report of scores. `batches` has its rows, each with their forecasts."""
    levels = LevelScores(schema)
    for rows, scored in batches:
        levels.add(scored, total_facts(backtest_of(rows)))
    return report | {"by_level": levels.report(report)}
