"""How large a model's ONNX file would be, estimated without building it."""

from dataclasses import fields

import numpy as np

from input_pipeline.ops.trees import Trees
from utils.frozen import Frozen, parts

# A protocol buffer holds at most 2 GiB. The rest is left for the schema and its vocabularies.
LARGEST_MODEL_BYTES = 1_900_000_000
_BYTES_PER_SPLIT = 45  # A split's attributes in ONNX's `TreeEnsemble`, and those of one leaf.


def onnx_bytes(model: Frozen) -> int:
    """Estimate how many bytes a model, or a component of one, takes in an ONNX file."""
    arrays: dict[int, int] = {}  # By identity, since the file holds a shared array once.
    total = 0
    for part in set(parts(model)):
        if isinstance(part, Trees):
            total += _tree_bytes(part)
            continue
        for field in fields(part):
            arrays |= {id(array): array.nbytes for array in _arrays_in(getattr(part, field.name))}
    return total + sum(arrays.values())


def _tree_bytes(trees: Trees) -> int:
    """Estimate the bytes of trees. A split on categories also lists its set, and a separator."""
    set_sizes = trees.category_sets.sum(axis=1) + 1
    members = int(set_sizes[trees.category_set[trees.category_set > 0]].sum())
    wide_leaves = trees.values.nbytes if trees.values.shape[1] > 1 else 0
    return _BYTES_PER_SPLIT * len(trees.feature) + trees.threshold.itemsize * members + wide_leaves


def _arrays_in(value: object) -> list[np.ndarray]:
    """List the arrays in a field, which may be one, or lists and dicts of them."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [array for item in value for array in _arrays_in(item)]
    return [value] if isinstance(value, np.ndarray) else []
