"""`--task_type forecasting`: each example is one step ahead of one series.

A table is read as `records`, which `arranging` puts into a `panel` with a place for every step.
`origins` chooses the `backtests` that train and validate, and `features` describes each of their
steps, starting from the base forecasts of `smoothing` and the known columns' `effects`. `fitting`
does all that for a job, and `forecaster` for a trained model.
"""
