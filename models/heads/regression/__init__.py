"""Regression: predicting an amount, with an interval and any quantiles.

`head.py` chooses between the head of `squared_error.py` and those of `objectives.py`. `medians.py`
adds a median for quantiles to lie around. `intervals.py` computes the interval from what
`conformal.py` fits, with the model of `residual_sizes.py`. `outputs.py` has the export's outputs,
`evaluation.py` the scores, and `report.py` with `report.html` the report's section.
"""
