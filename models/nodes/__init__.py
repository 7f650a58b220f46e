"""Nodes: what a model has learned, as frozen values that any back end can run.

A node is a function of a batch of `Inputs`, written against `Ops`, so that the same code runs in
NumPy, TensorFlow and ONNX. `inputs[node]` gives another node's result, computed once. A model is a
tree of nodes, which learners build:

- `features.py` makes a feature matrix, and `scaler.py` scales one.
- `trees.py`, `linear.py`, `kernel.py`, `realmlp.py` and `networks.py` give `[rows, units]` outputs.
- `ensemble.py` turns outputs into estimates and averages them.
- `columns.py` and `stacking.py` combine the nodes of several targets.
- `pretrained.py` blends in the model of `--pretrained`, made of `chronos.py` and `transformer.py`.
"""
