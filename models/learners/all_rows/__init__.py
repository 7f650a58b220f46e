"""Learning from a table that does not fit in memory. Validation uses a holdout of its sample.

The *stream* (`stream.py`) is all its rows, on disk in shuffled chunks. `training_rows.py` reads it
without the validation rows, and `features.py` makes their features. `realmlp.py` feeds those to the
usual RealMLP. `boosting.py` boosts on one *partition* of the rows at a time: `partition_plan.py`
sizes them, and `partitions.py` or `cluster_partition.py` holds one, here or on a Dask cluster.
"""
