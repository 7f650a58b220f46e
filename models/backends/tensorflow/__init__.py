"""`Ops` in stock TensorFlow, for training networks and for the SavedModel.

ops.py has the operations, and tables.py stores their large arrays. Stock TensorFlow has no fast
operation for decision trees, so the other files build one:

    compiled.py: Chooses a method by the number of rows, and sums the leaves' values.
    layout.py, bins.py: Number each tree's leaves, and turn each feature's values into bins.
    masks.py: Finds the leaves of a few rows, with a bit for each leaf.
    slices.py: Finds the leaves of many rows, with a bit for each row.
"""
