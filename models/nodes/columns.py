"""Nodes that join and cut the columns of other nodes' results.

A *node* is one step of a model, which computes a tensor from a batch of rows. `inputs[node]` is its
result for the batch, and `ops` are the array operations of NumPy, TensorFlow or ONNX.
"""

from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import Ops
from utils.arrays import T


class SideBySide(Node):
    """The columns of several nodes' results, concatenated and cast to one `dtype`."""

    nodes: list[Node]
    dtype: str = "float32"

    def __call__(self, inputs: Inputs[T]) -> T:
        return side_by_side(inputs.ops, [inputs[node] for node in self.nodes], self.dtype)


class ColumnSlice(Node, stored_as="SomeColumns"):
    """The columns of a node's result from `start` up to, but not including, `stop`."""

    node: Node
    start: int
    stop: int

    def __call__(self, inputs: Inputs[T]) -> T:
        return inputs[self.node][:, self.start : self.stop]


def side_by_side(ops: Ops[T], tensors: list[T], dtype: str) -> T:
    """Concatenate tensors of shape `[rows]` or `[rows, width]` into one matrix of this type."""
    matrices = (tensor if tensor.ndim > 1 else tensor[:, None] for tensor in tensors)
    return ops.concatenate([ops.cast(matrix, dtype) for matrix in matrices])
