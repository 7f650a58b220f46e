"""`--window`: each example is the last few rows of a series, and its label may lie ahead of them.

`framing.py` implements the interface, and `spec.py` has the stored settings. For training,
`fitting.py` reads the tables, once `holdout.py` has found where validation starts.

`positions.py` finds each window's rows, `gathered.py` holds windows in memory without copying
those, and `lags.py` turns a window into the columns that learners see. `direction.py` and
`spacing.py` check that the rows are in order and evenly spaced.
"""
