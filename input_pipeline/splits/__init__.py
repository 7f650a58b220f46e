"""Which rows train and which validate.

`plan.py` owns that decision. It divides rows by chance or by group with `folds.py`, or by time
with `by_time.py`, and keeps together the rows that `copies.py` finds to be copies. `statistics.py`
takes the validation rows out of a schema's statistics, and `cross_fitting.py` divides the
validation rows themselves, for corrections that are fitted on them.
"""
