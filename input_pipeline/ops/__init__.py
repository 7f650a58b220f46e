"""The operations that cell rules and models are written in, and their back end on NumPy.

Code that is written in them runs in training and in every export alike. `interface.py` lists them,
and `arrays.py` implements them. `trees.py` and `tree_walk.py` are for the operation `trees`.
"""

from input_pipeline.ops.arrays import ARRAYS
from input_pipeline.ops.interface import FINGERPRINTS, CellOps, Ops, Unsupported

__all__ = ["ARRAYS", "FINGERPRINTS", "CellOps", "Ops", "Unsupported"]
