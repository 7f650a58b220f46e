"""From the user's tables to a schema, and to training, validation and test rows.

`data.py` runs the stages, and its `Data` is the result:

1. `in_memory.py` readies frames and streams, `held_out.py` keeps the files of the three tables
   apart, and `tables.py` opens them.
2. `settling.py` settles the schema and the target, for the job's framing to make examples by.
   `several.py` and `monotone.py` check what particular flags need of those.
3. `capacity.py` says how many examples fit in memory.

`earlier_model.py` opens the model of `--warm_start_from`, and `warm_start.py` decides what a job
takes from it. `column_choice.py` is the record of `--max_columns`.

A job reads through `upgrade.py`, which knows what to do with the folder of an earlier release.
"""
