"""The operations of `Ops` as ONNX nodes. That interface documents each of them."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from input_pipeline.ops import Ops
from input_pipeline.ops.trees import Trees
from models.backends.onnx.graph import OnnxGraph, OnnxTensor, onnx_type
from models.backends.onnx.keras_graph import convert_graph
from models.backends.onnx.text import characters
from models.backends.onnx.trees import leaf_sums, search_trees
from utils.arrays import Array, Operand

_ACTIVATIONS = {
    "linear": "Identity", "relu": "Relu", "elu": "Elu", "selu": "Selu", "gelu": "Gelu",
    "tanh": "Tanh", "sigmoid": "Sigmoid", "softplus": "Softplus", "softsign": "Softsign",
    "softmax": "Softmax", "log_softmax": "LogSoftmax",
}  # fmt: skip

_MAX_GATHERED_COLUMNS = 16  # With more, it pays to transpose a matrix and gather rows.
_LEAKY_RELU_SLOPE = 0.2  # As in Keras and TensorFlow.


class OnnxOps(Ops[OnnxTensor]):
    """The ONNX back end, which adds nodes to a `graph`.

    Text is a tensor of trimmed strings, which `characters` normalises. A size that is known only at
    run time, such as `count` gives, is a tensor of the shape `[1]`.
    """

    def __init__(self, graph: OnnxGraph) -> None:
        self.graph = graph
        node = graph.node
        self.sin, self.cos = partial(node, "Sin"), partial(node, "Cos")
        self.exp, self.log = partial(node, "Exp"), partial(node, "Log")
        self.floor, self.rint = partial(node, "Floor"), partial(node, "Round")
        self.abs, self.sqrt = partial(node, "Abs"), partial(node, "Sqrt")
        self.is_nan = partial(node, "IsNaN", dtype=bool)
        self.count = partial(node, "Shape", end=1, dtype=np.int64, rank=1)

    def cumsum(self, values: OnnxTensor) -> OnnxTensor:
        return self.graph.node("CumSum", values, 0)

    def flatnonzero(self, marks: OnnxTensor) -> OnnxTensor:
        return self.reshape(self.graph.node("NonZero", marks, dtype=np.int64, rank=2), [-1])

    def unique(self, values: OnnxTensor) -> OnnxTensor:
        """Return the distinct values in falling order. No value may be negative.

        They are found by sorting, since ONNX Runtime's Unique is far slower. A value is kept if it
        exceeds the next one, and a -1 is appended so that the smallest is kept too.
        """
        padded = self.concatenate([values, np.array([-1])], 0)
        ordered = self.graph.node("TopK", padded, self.count(padded), outputs=2)
        return self.take(ordered, self.flatnonzero(ordered[:-1] > ordered[1:]))

    def arange(self, count: int | OnnxTensor) -> OnnxTensor:
        return self.graph.node("Range", 0, self.reshape(self.graph.tensor(count), []), 1, rank=1)

    def maximum(self, values: OnnxTensor, other: Operand) -> OnnxTensor:
        return values.binary_op("Max", other)

    def minimum(self, values: OnnxTensor, other: Operand) -> OnnxTensor:
        return values.binary_op("Min", other)

    def matmul(self, left: Operand, right: Operand) -> OnnxTensor:
        return self.graph.tensor(left).binary_op("MatMul", right)

    def where(self, condition: OnnxTensor, chosen: Operand, other: Operand) -> OnnxTensor:
        dtype = next((x.dtype for x in (chosen, other) if isinstance(x, OnnxTensor)), np.float64)
        sides = [self.graph.tensor(side, dtype) for side in (chosen, other)]
        rank = max(tensor.ndim for tensor in (condition, *sides))
        return self.graph.node("Where", condition, *sides, dtype=dtype, rank=rank)

    def cast(self, values: OnnxTensor, dtype: str) -> OnnxTensor:
        if values.dtype == dtype:
            return values
        return self.graph.node("Cast", values, to=onnx_type(dtype), dtype=dtype)

    def reshape(self, values: OnnxTensor, shape: Sequence[int | OnnxTensor]) -> OnnxTensor:
        sizes: Operand
        if any(isinstance(size, OnnxTensor) for size in shape):
            parts = [size if isinstance(size, OnnxTensor) else np.array([size]) for size in shape]
            sizes = self.concatenate(parts, 0)
        else:
            sizes = np.array(shape, np.int64)
        return self.graph.node("Reshape", values, sizes, allowzero=1, rank=len(shape))

    def transpose(self, values: OnnxTensor, order: Sequence[int]) -> OnnxTensor:
        return self.graph.node("Transpose", values, perm=list(order))

    def take(self, values: Operand, indices: Operand, axis: int = 0) -> OnnxTensor:
        values, indices = self.graph.tensor(values), self.graph.tensor(indices)
        rank = values.ndim + indices.ndim - 1
        return self.graph.node("Gather", values, indices, axis=axis, rank=rank)

    def columns(self, values: OnnxTensor, indices: Sequence[int] | Array) -> OnnxTensor:
        """Take many columns as rows of the transpose, since Gather copies a column cell by cell."""
        if values.ndim != 2 or np.ndim(indices) != 1 or len(indices) <= _MAX_GATHERED_COLUMNS:
            return super().columns(values, indices)
        rows = self.take(self.transpose(values, [1, 0]), np.asarray(indices, np.int32))
        return self.transpose(rows, [1, 0])

    def concatenate(self, parts: Sequence[Operand], axis: int = 1) -> OnnxTensor:
        if len(parts) == 1:
            return self.graph.tensor(parts[0])
        return self.graph.node("Concat", *parts, axis=axis)

    def sum(self, values: OnnxTensor, axis: int = 1) -> OnnxTensor:
        return self.graph.node("ReduceSum", values, [axis], keepdims=0, rank=values.ndim - 1)

    def max(self, values: OnnxTensor, axis: int = 1) -> OnnxTensor:
        return self.graph.node("ReduceMax", values, [axis], keepdims=0, rank=values.ndim - 1)

    def argmax(self, values: OnnxTensor) -> OnnxTensor:
        return self.graph.node("ArgMax", values, axis=1, keepdims=0, dtype=np.int64, rank=1)

    def activation(self, name: str, values: OnnxTensor) -> OnnxTensor:
        match name:
            case "relu6":
                return self.minimum(self.maximum(values, 0), 6)
            case "leaky_relu":
                return self.graph.node("LeakyRelu", values, alpha=_LEAKY_RELU_SLOPE)
            case "silu":
                return values * self.activation("sigmoid", values)
            case "mish":
                return values * self.activation("tanh", self.activation("softplus", values))
        return self.graph.node(_ACTIVATIONS[name], values)

    def segment_sum(
        self,
        values: OnnxTensor,
        segments: OnnxTensor,
        count: int | OnnxTensor,
        width: int | None = None,
    ) -> OnnxTensor:
        shape = self.graph.tensor(count if isinstance(count, OnnxTensor) else [count])
        if width:
            shape = self.concatenate([shape, np.array([width])], 0)
            segments = self.graph.node("Expand", segments[:, None], [1, width])
        zero = np.zeros(1, values.dtype)
        sums = self.graph.node(
            "ConstantOfShape", shape, value_=zero, dtype=zero.dtype, rank=values.ndim
        )
        return self.graph.node("ScatterElements", sums, segments, values, reduction="add")

    def lookup(self, keys: Array, values: Array, queries: OnnxTensor) -> OnnxTensor:
        return self.cast(queries.look_up(keys, values.astype(np.int64), 0), "int32")

    def rank_by_column(self, edges: Array, values: OnnxTensor) -> OnnxTensor:
        ranks = leaf_sums(self, search_trees(edges), values) if len(edges) else values
        return self.cast(ranks, "int32")

    def characters(self, text: OnnxTensor, alphabet: str) -> tuple[OnnxTensor, OnnxTensor]:
        return characters(self, text, alphabet)

    def trees(self, trees: Trees, matrix: OnnxTensor) -> OnnxTensor:
        return self.cast(leaf_sums(self, trees, matrix), "float32")

    def tensorflow_graph(
        self, graph: bytes, inputs: dict[str, OnnxTensor], width: int
    ) -> OnnxTensor:
        by_tensor_name = {f"{name}:0": tensor for name, tensor in inputs.items()}
        return self.graph.inline(convert_graph(graph, list(inputs)), by_tensor_name, rank=2)
