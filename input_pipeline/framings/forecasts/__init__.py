"""`--task_type forecasting`: each example is one step ahead of one series.

Terms: an amount is a value of the target. An origin is the last step that a forecast may see. An
instance is the `context` steps up to an origin, with the `horizon` steps after it. A known column
is one whose values are known for the steps ahead. A backtest is a forecast from an earlier origin,
whose amounts are known by now.

- Reading: a table is read as `records`. `arranging` puts those into a `panel`, which has a place
  for every step. `incomplete` deals with the rows that a table of events lacks. `clock_choice`
  decides the steps, and `history_checks` refuses a history of longer ones. `series_names` joins
  the group columns, `repeats` refuses two rows for one step, and `public_holidays` adds those.
- Examples: `features` describes each step ahead. It starts from the known columns' `effects`,
  and from the base forecasts of `smoothing` and `levels`, which `blending` combines. All of those
  work on a `history`.
- Training: `fitting` directs it. `settling`, `seasons` and `effect_fitting` fill in the `spec`,
  and `origins` chooses the `backtests` that train and validate. `weights` reads their weights.
- A trained model: `forecaster` forecasts, and `backtest_requests` scores it on a table.
  `extra_openings` forecasts closed times that the future has. `explaining` splits a forecast into
  parts, by `usual_values` and a `decomposition`. `new_series` forecasts series without a history
  from their `peers`. `step_forecasts` lays the results out as tables.
- Totals: `totals` adds forecasts up, and `total_backtests` backtests. `total_bands` calibrates
  their quantiles.
"""
