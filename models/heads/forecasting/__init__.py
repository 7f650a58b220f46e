"""Forecasting: predicting every step ahead of a series, with quantiles.

`head.py` learns a mean and a median, and `bands.py` calibrates the quantiles around the median.
`outputs.py` has the export's outputs, `evaluation.py` the scores, and `level_scores.py` those of
totals. `report.py` with `report.html` is the report's section, which `outlook.py` opens. The
examples come from `input_pipeline/framings/forecasts/`.
"""
