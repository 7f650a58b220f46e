"""Fitting an anomaly model, whose nodes are in `models/nodes/anomalies.py`.

There are no labels to select by, so the model is always the mean of three detectors that differ.
`points.py` puts a table's columns on one scale, `detectors.py` fits each detector to those points,
and `ensemble.py` puts their scores on one scale by cross-validation.
"""
