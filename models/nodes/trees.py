"""Gradient-boosted trees and random forests, as nodes: frozen functions of a batch of rows.

Each gives `[rows, units]` raw outputs, such as logits. `ops` holds the array operations of the back
end that runs a node: NumPy, TensorFlow or ONNX.
"""

from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import Ops
from input_pipeline.ops.trees import Trees
from models.heads.base import Supervised
from utils.arrays import Array, T

# This much probability is spread over the classes, since no tree's vote proves a class impossible.
VOTE_FLOOR = 0.003
_LARGEST_VALUE = 1e30  # Well within the range of float32.


class BoostedTrees(Node):
    """Trees on a feature matrix, whose leaves add up to the outputs."""

    features: Node
    trees: Trees

    def __call__(self, inputs: Inputs[T]) -> T:
        return inputs.ops.trees(self.trees, inputs[self.features])


class Forest(Node):
    """A random forest, whose leaves add up to mean targets that the `head` turns into outputs.

    The head is the task. For classes, it turns mean votes into logits.
    The trees split the features as float32, after their `medians` are subtracted.
    """

    features: Node
    medians: Array
    trees: Trees
    head: Supervised

    def __call__(self, inputs: Inputs[T]) -> T:
        ops = inputs.ops
        means = ops.trees(self.trees, centred_float32(ops, inputs[self.features], self.medians))
        return self.head.outputs_from_means(ops, means, VOTE_FLOOR)


def centred_float32(ops: Ops[T], matrix: T, medians: Array) -> T:
    """Subtract each column's median and cast to float32. A missing value counts as the median."""
    centred = ops.where(ops.is_nan(matrix), 0.0, matrix - medians)
    return ops.cast(ops.clip(centred, _LARGEST_VALUE), "float32")
