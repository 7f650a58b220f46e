"""Nodes that join and cut columns."""

from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import Ops
from utils.arrays import T


class SideBySide(Node):
    """The columns of several nodes, as one `dtype`."""

    nodes: list[Node]
    dtype: str = "float32"

    def __call__(self, inputs: Inputs[T]) -> T:
        return side_by_side(inputs.ops, [inputs[node] for node in self.nodes], self.dtype)


class SomeColumns(Node):
    node: Node
    start: int
    stop: int

    def __call__(self, inputs: Inputs[T]) -> T:
        return inputs[self.node][:, self.start : self.stop]


def side_by_side(ops: Ops[T], tensors: list[T], dtype: str) -> T:
    """Each is `[rows]` or `[rows, width]`."""
    return ops.concatenate([ops.cast(x if x.ndim > 1 else x[:, None], dtype) for x in tensors])
