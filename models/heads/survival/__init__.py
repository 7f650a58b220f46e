"""Survival: how long it takes until an event, when many rows have not had theirs yet.

A row's label is a duration and whether the event happened at its end. If it did not, the row is
*censored*: all that is known is that it lasted at least so long.

`head.py` learns a hazard for each interval of `life_table.py`. `metrics.py` has the scores,
`evaluation.py` reports them, `outputs.py` names the export's answers, and `report.py` draws them.
"""
