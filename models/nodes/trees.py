"""Boosted trees and forests."""

from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import Ops
from input_pipeline.ops.trees import Trees
from models.heads.base import Supervised
from utils.arrays import Array, T

VOTE_FLOOR = 0.003  # Spread over the classes, since no tree's vote proves a class impossible.


class BoostedTrees(Node):
    features: Node
    trees: Trees

    def __call__(self, inputs: Inputs[T]) -> T:
        return inputs.ops.trees(self.trees, inputs[self.features])


class Forest(Node):
    """Trees on float32 features, whose leaves add up to the expected targets."""

    features: Node
    medians: Array
    trees: Trees
    head: Supervised

    def __call__(self, inputs: Inputs[T]) -> T:
        ops = inputs.ops
        means = ops.trees(self.trees, narrowed(ops, inputs[self.features], self.medians))
        return self.head.outputs_from_means(ops, means, VOTE_FLOOR)


def narrowed(ops: Ops[T], matrix: T, medians: Array) -> T:
    """The matrix as float32, centred first, with the median for a missing value."""
    centred = ops.where(ops.is_nan(matrix), 0.0, matrix - medians)
    return ops.cast(ops.clip(centred, 1e30), "float32")
