"""Clustering: grouping rows without a target, by k-means.

`head.py` turns distances into clusters. `count.py` chooses their number on the points of
`sample.py`, with the test of `gaps.py`. `outputs.py` has the export's outputs, `evaluation.py` the
scores, and `report.py` with `report.html` the report's section, worded by `distinctions.py`.
"""
