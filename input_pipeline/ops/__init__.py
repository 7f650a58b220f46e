"""The operations that cell rules and models are written in, and their back end on NumPy."""

from input_pipeline.ops.arrays import ARRAYS
from input_pipeline.ops.interface import FINGERPRINTS, CellOps, Ops, Unsupported

__all__ = ["ARRAYS", "FINGERPRINTS", "CellOps", "Ops", "Unsupported"]
