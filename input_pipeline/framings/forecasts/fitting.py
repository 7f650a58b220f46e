"""`--task_type forecasting`: from a table of series to the examples of their backtests."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from input_pipeline.column import Column
from input_pipeline.dataset.dataset import UNLIMITED_ROWS, Dataset
from input_pipeline.framings.base import TrainingSource
from input_pipeline.framings.forecasts import origins
from input_pipeline.framings.forecasts.arranging import panel_of, places_of
from input_pipeline.framings.forecasts.backtests import Backtest, SeasonalNaive, labelled
from input_pipeline.framings.forecasts.effect_fitting import specs_with_effects
from input_pipeline.framings.forecasts.incomplete import shared_columns
from input_pipeline.framings.forecasts.options import ForecastOptions
from input_pipeline.framings.forecasts.panel import Panel
from input_pipeline.framings.forecasts.records import Records, read_records
from input_pipeline.framings.forecasts.settling import free_columns, seasons_of, settled
from input_pipeline.framings.forecasts.spec import ForecastSpec, spec_of
from input_pipeline.framings.series.clock import Clock, inferred_clock, named_clock
from input_pipeline.labels.target import Target
from input_pipeline.ops import ARRAYS
from input_pipeline.reading.table import Table
from input_pipeline.rows import GAP, SCORE_ONLY, TRAIN, Rows
from input_pipeline.schema import Schema
from input_pipeline.splits.statistics import measured
from utils.arrays import Array
from utils.errors import InputError, listing
from utils.log import logger, notice

_HOUR = 3600
_DATES_AS_NUMBERS = {
    "%Y%m%d": r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])",
    "%Y%m": r"(19|20)\d\d(0[1-9]|1[0-2])",
}
_LEVELS = (0.1, 0.5, 0.9)
_MOST_EXAMPLES, _DESCRIBED, _QUANTILES = 2_000_000, 5000, 65


def read_forecasts(source: TrainingSource) -> Dataset:
    """Settle a forecast's schema, and make the examples of its backtests."""
    options, tables, seed = source.options, source.tables, source.rules.split_seed
    table = tables.training
    if tables.validation:
        raise InputError("backtests validate a forecast. Put the validation rows with the others.")
    table.require(options.known_columns, "for --known_columns")
    schema, target = _settled(source)
    with source.clock.stage("read"):
        records = read_records(table, schema)[0]  # The profile has given the notices.
        panel = _panel(records, schema, options)
        scaled = options.metric not in ("wape", "mae", "rmse")
        cuts = origins.cuts_of(panel)
        # A random few might all be followed by gaps, so this takes as many as any job may.
        _require_examples(
            origins.validating(SeasonalNaive(panel), cuts, _MOST_EXAMPLES, seed), table
        )
        panel = panel.with_spec(settled(panel, cuts))
        earlier_plan, final_plan = specs_with_effects(panel, cuts)
        earlier = panel.schema.with_framing(earlier_plan)
        examples = _described(panel.with_spec(earlier_plan), cuts)
        panel = panel.with_spec(final_plan.model_copy(update={"examples": examples}))
        capacity, naive = source.capacity(panel.schema, target), SeasonalNaive(panel)
        most = min(capacity.rows, _MOST_EXAMPLES)
        learned = origins.training(naive, most * 3 // 4, seed)
        _require_examples(_before(learned, cuts), table)
        held_out = origins.validating(naive, cuts, most // 4, seed)
        _require_examples(held_out, table)
        dataset = Dataset(panel.schema, target, capacity, source.rules)
        dataset.hold_at_most(UNLIMITED_ROWS)  # The examples above are a sample already.
        _add_examples(dataset, learned, held_out, cuts, earlier, scaled=scaled)
        dataset.by_time = True
        dataset.digest.add(Rows(panel.values, panel.series))
        dataset.learned.add(panel.fingerprints(np.flatnonzero(~np.isnan(panel.amounts))))
        if tables.test:
            _read_test(dataset, records, tables.test)
    return dataset


def _add_examples(
    dataset: Dataset,
    learned: Backtest,
    held_out: Backtest,
    cuts: Array,
    earlier: Schema,
    *,
    scaled: bool,
) -> None:
    """Add the examples that train, those that wait for the refit, and those that validate.

    Whatever takes part in validation is framed by the `earlier` schema, whose factors have seen no
    backtest. The refit learns the backtests under the final factors instead. Otherwise it would
    learn a late promotion's lift, which the final factors then apply a second time.
    """

    def examples(backtest: Backtest, schema: Schema, mark: int) -> Rows:
        rows = labelled(backtest, schema, scaled=scaled)
        return replace(rows, marks=np.full(len(rows), mark))

    is_early, final = _is_before(learned, cuts), dataset.schema
    if not spec_of(final).effects:
        marks = np.where(is_early, TRAIN, GAP)
        dataset.training.add(replace(labelled(learned, final, scaled=scaled), marks=marks))
        dataset.validation.add(labelled(held_out, final, scaled=scaled))
        return
    dataset.training.add(examples(_before(learned, cuts), earlier, TRAIN))
    for late in (learned.take(np.flatnonzero(~is_early)), held_out):
        if len(late.steps):
            dataset.training.add(examples(late, final, GAP))
    dataset.validation.add(examples(held_out, earlier, SCORE_ONLY))


def _settled(source: TrainingSource) -> tuple[Schema, Target]:
    """The schema, with a plan that does not know its clock yet."""
    options = source.options
    kinds = {options.group_column: "categorical"} if options.group_column else {}
    schema, target = source.with_options(data_type=options.data_type | kinds).settle(
        kept_whole=list(kinds),
        are_counts=options.duplicates == "sum" or options.fill_gaps == "zero",
    )
    if texts := [column.name for column in schema.features("text")]:
        notice(
            f"a forecast uses no text, so {listing(texts)} is left out. As an object in "
            "--data_type, it is used as a category."
        )
    unused = {"kind": "ignored", "reason": "a forecast uses no text"}
    columns = [x.model_copy(update=unused) if x.name in texts else x for x in schema.columns]
    schema = schema.model_copy(update={"columns": columns})
    plan = ForecastSpec(
        name="forecasts",
        horizon=options.horizon,
        time_column=str(options.time_column),
        group_column=options.group_column,
        known=[
            x.name
            for x in schema.features()
            if x.name in set(options.known_columns) - {options.time_column, options.group_column}
        ],
        fill_gaps=options.fill_gaps,
        duplicates=options.duplicates,
    )
    goals = {"task": "forecasting", "quantiles": options.quantiles or _LEVELS}
    return schema.with_framing(plan).with_aliases(), target.model_copy(update=goals)


def _panel(records: Records, schema: Schema, options: ForecastOptions) -> Panel:
    """The series, with a plan that knows their clock, seasons and static columns."""
    plan = spec_of(schema).model_copy(update={"clock": _clock(records, schema, options)})
    if plan.fill_gaps == "zero":
        shared = shared_columns(records, schema.with_framing(plan))
        plan = plan.model_copy(update={"shared": shared})
    panel = panel_of(records, schema.with_framing(plan))
    for message in panel.notices():
        notice(message)
    static = [column.name for column in free_columns(panel) if panel.is_static(column.name)]
    seasons = seasons_of(panel, origins.cuts_of(panel))
    spelled = ", ".join(map(str, seasons)) if seasons != [1] else "none"
    logger.info(f"{len(panel.names):,} series in steps of {plan.clock}; seasons: {spelled}")
    panel = panel.with_spec(plan.model_copy(update={"static": static, "seasons": seasons}))
    panel.fill_static()
    return panel


def _clock(records: Records, schema: Schema, options: ForecastOptions) -> Clock:
    name = spec_of(schema).time_column
    dated = schema.named(name).kind == "datetime"
    if not (dated or options.frequency):
        _refuse_dates_as_numbers(records, name)
    clock: Clock | None
    if options.frequency:
        clock = named_clock(options.frequency, dated=dated)
    else:
        clock = inferred_clock(records.series()[1], records.times_by(None), dated=dated)
    if not clock:
        raise InputError(
            f"{records.source}: the times in {name!r} have no common step. Give it "
            "with --frequency, and check that --group_column names the series."
        )
    if clock.is_within_days and clock.size > _HOUR:  # Shifts start at 6:00 in summer time too.
        local, utc = (np.mean(x % clock.size == 0) for x in (records.times_by(None), records.times))
        clock = clock.model_copy(update={"wall": bool(local > utc)})
    return clock.aligned(records.times_by(clock))


def _refuse_dates_as_numbers(records: Records, name: str) -> None:
    """Counted as numbers, 20230430 would be followed by 20230431."""
    texts = pa.array(np.unique(records.times)).cast(pa.string())
    for date_format, pattern in _DATES_AS_NUMBERS.items():
        if ARRAYS.matches(texts, pattern).all():
            raise InputError(
                f"{records.source}: the times in {name!r} look like dates, as {texts[0]} does. "
                f"Pass --date_format {date_format}, or --frequency 1 if they are numbers."
            )


def _is_before(backtest: Backtest, cuts: Array) -> Array:
    return backtest.places < cuts[backtest.panel.series[backtest.origins]]


def _before(backtest: Backtest, cuts: Array) -> Backtest:
    return backtest.take(np.flatnonzero(_is_before(backtest, cuts)))


def _require_examples(backtest: Backtest, table: Table) -> None:
    if not len(backtest.steps):
        raise InputError(
            f"{table.name} has too few rows in each series to learn and to backtest. Give more "
            "history, or check --group_column and --frequency."
        )


def _described(panel: Panel, cuts: Array) -> list[Column]:
    """The examples' numbers and label, with the statistics of some that train."""
    sample = origins.training(SeasonalNaive(panel), _DESCRIBED, 0)
    if _is_before(sample, cuts).any():
        sample = _before(sample, cuts)
    rows = labelled(sample, panel.schema, scaled=True)
    numbers = [
        measured(Column(name=f"forecast feature {place}", kind="numeric"), own, _QUANTILES)
        for place, own in enumerate(rows.values.whole().numbers.T)
    ]
    label = Column(name="forecast label", kind="numeric", role="target")
    return [*numbers, measured(label, rows.labels, _QUANTILES)]


def _read_test(dataset: Dataset, history: Records, table: Table) -> None:
    """The test rows go on from the training rows, and their first steps are scored."""
    later, news = read_records(table, dataset.schema)
    for message in news:
        notice(message)
    panel = panel_of(replace(history.followed_by(later), source=table.name), dataset.schema)
    places = np.sort(places_of(panel, later))
    series, firsts = np.unique(panel.series[places], return_index=True)
    starts, earlier = (
        places[firsts][places[firsts] > panel.starts[series]],
        places_of(panel, history),
    )
    last_known = starts - 1
    if panel.spec.fill_gaps == "zero":  # The zeros before a series' first test row are tested too.
        earlier = np.sort(earlier)
        last_known = earlier[np.searchsorted(earlier, starts) - 1]
    backtest = Backtest.of(SeasonalNaive(panel), last_known, panel.ends)
    learned = np.isin(backtest.places, earlier)
    if learned.any() or not len(learned):
        raise InputError(f"the series in {table.name} must go on from where the training rows end.")
    dataset.test = [labelled(backtest, dataset.schema, scaled=True)]
    dataset.test_rows = len(backtest.steps)
    dataset.test_digest.add(Rows(later.values, later.times))
