"""Running an export on tables. Nothing here needs TensorFlow, unless the export does.

loaded.py: The Python interface to all of this, with frames.py for its tables.
batch.py, writers.py: `predict` and `explain`, and the files that they write.
shapley.py, importance.py: Each column's part in one answer, and in all. references.py makes up
    the rows that they compare with, and reasons.py picks the largest parts of an answer.
lost_accuracy.py: Each column's part in the score, where there are labels.
evaluation.py: `evaluate`. overlap.py tells whether the model was trained on its rows.
comparison.py: `compare`. pairing.py scores two exports on the same rows, by the one target of
    common_target.py. decisions.py compares what they decide.
drift.py: `drift`.

A model of several targets begins the names of each target's outputs with a *prefix*, "TARGET/".
The prefix of a lone target is empty.
"""
