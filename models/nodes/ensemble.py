"""Nodes that turn learners' raw outputs into estimates, and combine those into an ensemble.

A node is a function of a batch, and `inputs[node]` is its result. Estimates are probabilities or
predicted amounts. A head holds what depends on the task, such as the link function.
"""

from input_pipeline.nodes import Inputs, Node
from models.heads.base import Head
from utils.arrays import T


class Linked(Node):
    """A learner's raw `outputs`, such as logits, put through the `head`'s link function."""

    outputs: Node
    head: Head

    def __call__(self, inputs: Inputs[T]) -> T:
        return self.head.link(inputs.ops, inputs[self.outputs])

    @property
    def embedding(self) -> Node | None:
        return self.outputs.embedding


class WeightedSum(Node):
    """The weighted sum of nodes: an ensemble, the mean of folds' models, or one model's terms."""

    members: list[Node]
    weights: list[float]

    def __call__(self, inputs: Inputs[T]) -> T:
        first, *rest = (
            inputs[member] if weight == 1 else inputs[member] * weight
            for member, weight in zip(self.members, self.weights, strict=True)
        )
        return sum(rest, first)


def mean_of(members: list[Node]) -> Node:
    """Return a node for the plain mean of one or more nodes."""
    count = len(members)
    return WeightedSum(members, [1 / count] * count) if count > 1 else members[0]
