"""Anomaly detection: which rows are unlike those of training. No label is learned.

The detectors are in `models/learners/detectors/`. Here, `head.py` turns their score into a flag,
`evaluation.py` scores it against any known anomalies, `outputs.py` names the export's answers, and
`report.py` shows the strangest rows.
"""
