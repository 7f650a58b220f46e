"""Classification: predicting which class a row belongs to.

`head.py` has the loss and the link. On held-out rows it fits the `corrections.py` of probabilities
and the `decisions.py` between classes, for which `thresholds.py` tabulates a binary threshold.
`baselines.py` has the trivial classifiers, `outputs.py` the export's outputs, `evaluation.py` the
scores, and `report.py` with `report.html` the report's section.
"""
