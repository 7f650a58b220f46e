"""Nodes that combine others."""

from input_pipeline.nodes import Inputs, Node
from models.heads.base import Head
from utils.arrays import T


class Linked(Node):
    """The estimates that a head makes of a learner's outputs."""

    outputs: Node
    head: Head

    def __call__(self, inputs: Inputs[T]) -> T:
        return self.head.link(inputs.ops, inputs[self.outputs])

    @property
    def embedding(self) -> Node | None:
        return self.outputs.embedding


class WeightedSum(Node):
    """An ensemble, the mean of folds' models, or the parts of one model."""

    members: list[Node]
    weights: list[float]

    def __call__(self, inputs: Inputs[T]) -> T:
        pairs = zip(self.members, self.weights, strict=True)
        first, *rest = (inputs[x] if weight == 1 else inputs[x] * weight for x, weight in pairs)
        return sum(rest, first)


def mean_of(members: list[Node]) -> Node:
    return WeightedSum(members, [1 / len(members)] * len(members)) if members[1:] else members[0]
