"""Ranking: in what order to show the rows of a query, such as the results of a search.

A row's label is its relevance, from 0 up. The model scores each row by itself, and only the order
of the scores within a query counts.

`head.py` has the task, and `queries.py` its scores. `evaluation.py` reports those, `outputs.py`
names the export's answers, and `report.py` draws them.
"""
