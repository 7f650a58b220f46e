"""Training a forecast: from a table of series to the examples of their backtests.

A backtest is a forecast of steps whose amounts, the target's values, are known. Each such step is
one example, and its origin is the last step that its forecast may see. A panel holds all series end
to end, and a place is a position in it. Each series has a cut, which is a place: steps before it
train, and steps from it on validate. The final refit learns both.

Known columns are those whose values are known for the steps ahead. Their effects are the factors by
which they multiply the target. The spec holds a forecast's settings, those effects included. To
settle a schema is to decide its columns' kinds and statistics from the training rows.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa

from input_pipeline.column import Column
from input_pipeline.dataset.dataset import UNLIMITED_ROWS, Dataset
from input_pipeline.framings.base import TrainingSource, column_options
from input_pipeline.framings.forecasts.arranging import panel_of, places_of, series_of
from input_pipeline.framings.forecasts.backtests import Backtest, SeasonalNaive, backtest_rows
from input_pipeline.framings.forecasts.effect_fitting import specs_with_effects
from input_pipeline.framings.forecasts.options import ForecastOptions
from input_pipeline.framings.forecasts.origins import (
    cuts_of,
    require_testable,
    training_backtest,
    validation_backtest,
)
from input_pipeline.framings.forecasts.panel import Panel
from input_pipeline.framings.forecasts.public_holidays import (
    described_column,
    holiday_columns,
    holiday_texts,
)
from input_pipeline.framings.forecasts.records import Records, read_records
from input_pipeline.framings.forecasts.settling import training_panel, with_feature_settings
from input_pipeline.framings.forecasts.spec import ForecastSpec, spec_of, trained_series
from input_pipeline.framings.forecasts.weights import place_weights
from input_pipeline.labels.target import Target
from input_pipeline.reading.table import Table
from input_pipeline.rows import GAP, SCORE_ONLY, TRAIN, Rows
from input_pipeline.schema import Schema
from input_pipeline.splits.statistics import described_columns, with_statistics
from utils.arrays import Array
from utils.errors import InputError, listing
from utils.log import notice

_DEFAULT_QUANTILES = (0.1, 0.5, 0.9)
_UNSCALED_METRICS = ("wape", "mae", "rmse")  # In these, a larger series counts for more.
_MOST_EXAMPLES = 2_000_000  # Up to a quarter of them validate.
_DESCRIBED_EXAMPLES = 5000  # The sample that gives the features' statistics.


def read_forecasts(source: TrainingSource) -> Dataset:
    """Settle a forecast's schema, and make the examples of its backtests."""
    options, tables, seed = source.options, source.tables, source.rules.split_seed
    assert isinstance(options, ForecastOptions)
    table = tables.training
    if tables.validation:
        raise InputError("backtests validate a forecast. Put the validation rows with the others.")
    table.require(options.known_columns, "for --known_columns")
    table.require(options.totals, "for --totals")
    schema, target = _settle_columns(source, options)
    with source.clock.stage("read"):
        records, _ = read_records(table, schema)  # The profile has given the notices.
        panel = _with_series_names(training_panel(records, schema, options.frequency))
        _require_static(panel)
        cuts = cuts_of(panel)
        # A few random origins might all be followed by unknown amounts, so this check draws as
        # many as any job may.
        _require_steps(validation_backtest(SeasonalNaive(panel), cuts, _MOST_EXAMPLES, seed), table)
        require_testable(panel, cuts, table.name)
        weights = place_weights(panel, table, records)
        if panel.spec.holidays:
            panel = _with_holiday_statistics(panel, records, table)
        panel = with_feature_settings(panel, cuts, source.earlier_schema)
        validation_spec, final_spec = specs_with_effects(panel, cuts)
        example_columns = _example_columns(panel.with_spec(validation_spec), cuts)
        panel = panel.with_spec(final_spec.model_copy(update={"examples": example_columns}))

        capacity = source.capacity(panel.schema, target)
        naive, most_steps = SeasonalNaive(panel), min(capacity.rows, _MOST_EXAMPLES)
        learned = training_backtest(naive, most_steps * 3 // 4, seed)
        _require_steps(learned.take(learned.is_before(cuts)), table)
        held_out = validation_backtest(naive, cuts, most_steps // 4, seed)
        _require_steps(held_out, table)

        learned, held_out = learned.weighted(weights), held_out.weighted(weights)
        if not (learned.is_before(cuts).any() and len(held_out)):
            raise InputError(
                f"{table.name} needs weights above 0 both in the series' earlier steps, which "
                "train, and in their last ones, which validate. Check --weight_column."
            )

        dataset = Dataset(panel.schema, target, capacity, source.rules)
        dataset.hold_at_most(UNLIMITED_ROWS)  # The backtests are a sample already.
        scaled = options.metric not in _UNSCALED_METRICS
        _add_examples(dataset, learned, held_out, cuts, validation_spec, scaled=scaled)
        dataset.by_time = True
        dataset.digest.add(Rows(panel.values, panel.series, weights))
        dataset.learned.add(panel.fingerprints(panel.known_places(panel.ends)))
        if tables.test:
            _read_test(dataset, records, tables.test)
    return dataset


def _settle_columns(source: TrainingSource, options: ForecastOptions) -> tuple[Schema, Target]:
    """Settle the columns and the target. The schema's spec has only what the options say."""
    columns, table_names = column_options(source), source.tables.training.names
    holidays = holiday_columns(options.holidays, table_names) if options.holidays else None
    spec = ForecastSpec(
        name="forecasts",
        horizon=source.options.horizon,
        time_column=str(columns.time_column),
        group_column=columns.group_column,
        holidays=holidays,
        totals=list(dict.fromkeys(options.totals)),
        fill_gaps=options.fill_gaps,
        duplicates=options.duplicates,
        backtests=options.backtests,
    )
    other_roles = {*columns.target_names, columns.time_column, columns.weight_column}
    for name in spec.attribute_columns:
        if name in other_roles or name in options.known_columns:
            raise _not_static_error(spec, name, "is named by another flag")
    categories = dict.fromkeys([*spec.group_columns, *spec.attribute_columns], "categorical")
    schema, target = source.with_options(data_type=columns.data_type | categories).settle(
        kept_whole=list(categories),
        are_counts=options.duplicates == "sum" or options.fill_gaps == "zero",
    )
    _require_monotone_known(schema, target, columns.time_column, options.known_columns)
    added = [Column(name=name, kind="categorical") for name in spec.calendar_columns]
    schema = _without_texts(schema.with_columns([*schema.columns, *added]))
    known = {*options.known_columns, *spec.calendar_columns} - set(columns.groups_and_time)
    settings = {
        "known": [column.name for column in schema.features() if column.name in known],
        "monotone": target.directions,
        "monotone_by_slope": bool(target.directions) and not target.never_negative,
    }
    spec = spec.model_copy(update=settings)
    task = {"task": "forecasting", "quantiles": source.options.quantiles or _DEFAULT_QUANTILES}
    return schema.with_framing(spec).with_aliases(), target.model_copy(update=task)


def _require_monotone_known(
    schema: Schema, target: Target, time_column: str | None, known: Collection[str]
) -> None:
    """Refuse `--increasing` or `--decreasing` for any column but an amount that is known ahead."""
    for name, direction in target.directions.items():
        flag = "--increasing" if direction > 0 else "--decreasing"
        if schema.named(name).kind != "numeric" or name == time_column:
            raise InputError(
                f"{flag} names {name!r}, which holds times. A forecast can only be monotone in an "
                "amount, such as a price."
            )
        if name not in known:
            raise InputError(
                f"{flag} names {name!r}, which has no values for the steps ahead. Name it in "
                "--known_columns too."
            )


def _without_texts(schema: Schema) -> Schema:
    """Return the schema with its text columns ignored, and tell the user of any."""
    if texts := [column.name for column in schema.features("text")]:
        notice(
            f"a forecast uses no text, so {listing(texts)} is left out. As an object in "
            "--data_type, it is used as a category."
        )
    ignored = {"kind": "ignored", "reason": "a forecast uses no text"}
    columns = [x.model_copy(update=ignored) if x.name in texts else x for x in schema.columns]
    return schema.model_copy(update={"columns": columns})


def _require_static(panel: Panel) -> None:
    """Refuse a column of `--totals` or `--holidays` that is not static."""
    for name in panel.spec.attribute_columns:
        if name not in panel.spec.static:
            raise _not_static_error(panel.spec, name, "changes within a series")


def _not_static_error(spec: ForecastSpec, name: str, fault: str) -> InputError:
    flag = "--totals" if name in spec.totals else "--holidays"
    return InputError(
        f"{flag} needs a static column, with one value for each series, but {name!r} {fault}. "
        "Name another, or add it to --group_column if it tells series apart."
    )


def _with_holiday_statistics(panel: Panel, records: Records, table: Table) -> Panel:
    """Give the holiday columns their categories, as the table's rows have them.

    The table gains those columns too, since the export is checked on some of its rows.
    """
    clock = panel.spec.clock
    series = series_of(panel, records)
    texts, positions = holiday_texts(panel, series, clock.ticks(records.times_by(clock)))
    table.add_columns(pa.table({name: pa.array(x).take(positions) for name, x in texts.items()}))
    columns = [column for column in panel.schema.columns if column.name not in texts]
    columns += [described_column(name, distinct[positions]) for name, distinct in texts.items()]
    return replace(panel, schema=panel.schema.with_columns(columns).with_aliases())


def _with_series_names(panel: Panel) -> Panel:
    """Store the series' names in the spec, unless the group column's categories list them all."""
    if not panel.spec.group_columns or len(trained_series(panel.schema)) >= len(panel.names):
        return panel
    return panel.with_spec(panel.spec.model_copy(update={"series": panel.names.tolist()}))


def _require_steps(backtest: Backtest, table: Table) -> None:
    """Refuse the table if a backtest drawn from it is empty."""
    if not len(backtest):
        raise InputError(
            f"{table.name} has too few rows in each series to learn and to backtest. Give more "
            "history, or check --group_column and --frequency."
        )


def _example_columns(panel: Panel, cuts: Array) -> list[Column]:
    """Return a column with statistics for each of the examples' numbers, and last for their label.

    The statistics come from a sample of the examples before the cuts.
    """
    sample = training_backtest(SeasonalNaive(panel), _DESCRIBED_EXAMPLES, seed=0)
    if sample.is_before(cuts).any():
        sample = sample.take(sample.is_before(cuts))
    rows = backtest_rows(sample, panel.schema)
    features = described_columns("forecast feature", rows.values.whole().numbers)
    label = Column(name="forecast label", kind="numeric", role="target")
    return [*features, with_statistics(label, rows.labels)]


def _add_examples(
    dataset: Dataset,
    learned: Backtest,
    held_out: Backtest,
    cuts: Array,
    validation_spec: ForecastSpec,
    *,
    scaled: bool,
) -> None:
    """Add the examples that train, those that wait for the refit, and those that validate.

    `learned` has steps from both sides of the cuts, and `held_out` has the steps that validate.
    Examples that are marked `GAP` are learned only by the refit, and those marked `SCORE_ONLY`
    never. If `scaled`, errors are weighted relative to the scale of their series.

    Whatever takes part in validation is computed by the `validation_spec`, whose effects have seen
    nothing after the cuts. The refit learns the later steps under the final effects instead.
    Otherwise it would learn a late promotion's lift, which the final effects then apply again.
    """

    def examples(backtest: Backtest, schema: Schema, marks: Array | int) -> Rows:
        rows = backtest_rows(backtest, schema, scaled=scaled)
        rows = replace(rows, marks=np.full(len(rows), marks))
        if backtest is held_out:  # Validation weighs steps as the scores do.
            return rows
        return replace(rows, weights=backtest.recency * rows.weights)

    is_early, final_schema = learned.is_before(cuts), dataset.schema
    if not spec_of(final_schema).effects:
        dataset.training.add(examples(learned, final_schema, np.where(is_early, TRAIN, GAP)))
        dataset.validation.add(backtest_rows(held_out, final_schema, scaled=scaled))
        return
    validation_schema = final_schema.with_framing(validation_spec)
    dataset.training.add(examples(learned.take(is_early), validation_schema, TRAIN))
    for late in (learned.take(~is_early), held_out):
        if len(late):
            dataset.training.add(examples(late, final_schema, GAP))
    dataset.validation.add(examples(held_out, validation_schema, SCORE_ONLY))


def _read_test(dataset: Dataset, history: Records, table: Table) -> None:
    """Add the test examples: each series' first steps in the table, which continues the history."""
    test, notices = read_records(table, dataset.schema)
    for message in notices:
        notice(message)
    panel = panel_of(replace(history.followed_by(test), source=table.name), dataset.schema)
    test_places = np.sort(places_of(panel, test))
    history_places = np.sort(places_of(panel, history))
    series, firsts = np.unique(panel.series[test_places], return_index=True)
    test_starts = test_places[firsts]
    test_starts = test_starts[test_starts > panel.starts[series]]  # New series have no history.
    if panel.spec.fill_gaps == "zero":  # The zeros before a series' first test row are tested too.
        origins = history_places[np.searchsorted(history_places, test_starts) - 1]
    else:
        origins = test_starts - 1
    backtest = Backtest.of(SeasonalNaive(panel), origins)
    if not len(backtest) or np.isin(backtest.places, history_places).any():
        raise InputError(f"the series in {table.name} must go on from where the training rows end.")
    backtest = backtest.weighted(place_weights(panel, table, test))
    if not len(backtest):
        raise InputError(f"every step that {table.name} would test has a weight of 0.")
    dataset.test = [backtest_rows(backtest, dataset.schema)]
    dataset.test_rows = len(backtest)
    dataset.test_digest.add(Rows(test.values, test.times))
