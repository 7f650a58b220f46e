"""Running an export on tables. Nothing here needs TensorFlow, unless the export does.

loaded.py: The Python interface to all of this, with frames.py for its tables.
batch.py, writers.py: `predict` and `explain`, and the files that they write.
shapley.py, importance.py: Each column's part in one answer, and in all. references.py makes up
    the rows that they compare with.
evaluation.py: `evaluate`. sample.py keeps rows for its charts, and overlap.py tells whether the
    model was trained on them.
comparison.py: `compare`. pairing.py scores two exports on the same rows, by the one target of
    common_target.py.
drift.py: `drift`.

A model of several targets begins the names of each target's outputs with a *prefix*, "TARGET/".
The prefix of a lone target is empty.
"""
