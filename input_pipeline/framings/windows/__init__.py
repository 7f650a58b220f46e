"""`--window`: each example is the last few rows of a series, and its label may lie ahead of them.

`fitting.py` splits the rows by time and reads them. `gathered.py` holds windows in memory without
copying their rows, and `lags.py` turns a window into the columns that learners see. `direction.py`
and `spacing.py` check that the rows are in order and evenly spaced.
"""
