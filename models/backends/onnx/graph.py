"""Building an ONNX graph node by node, from tensors that have NumPy's operators."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import AttributeProto, ModelProto, NodeProto, ValueInfoProto, helper, numpy_helper

from utils.arrays import Array, Operand
from utils.frozen import array_digest

# The onnx package's own defaults are newer than the runtime takes.
_IR_VERSION = 10
_OPSETS = {"": 21, "ai.onnx.ml": 5, "com.microsoft": 1}  # By domain.
_TO_THE_END = np.iinfo(np.int64).max  # As the end of a slice.

Shape = Sequence[int | str]  # A string names an axis of any size.


class OnnxGraph:
    """An ONNX graph that is being built. Equal constants and equal nodes are made only once.

    The names of its tensors begin with `:`, which no input's does.
    """

    def __init__(self) -> None:
        self._inputs: list[ValueInfoProto] = []
        self._constants: dict[str, Array] = {}
        self._nodes: list[NodeProto] = []
        # Each tensor so far, by its constant's content, its serialised node or its model's prefix.
        self._tensors: dict[object, OnnxTensor] = {}

    def input(self, name: str, dtype: type, shape: Shape) -> "OnnxTensor":
        """Declare an input of the graph."""
        self._inputs.append(helper.make_tensor_value_info(name, onnx_type(dtype), shape))
        return OnnxTensor(self, name, np.dtype(dtype), len(shape))

    def tensor(self, value: Operand, dtype: Any = None) -> "OnnxTensor":
        """Return a tensor as it is, and anything else as a constant of this type."""
        if isinstance(value, OnnxTensor):
            return value
        array = np.asarray(value, dtype)
        content = tuple(array.flat) if array.dtype == object else array_digest(array)
        key = array.dtype, array.shape, content
        if key not in self._tensors:
            name = f":{len(self._tensors)}"
            self._constants[name] = array
            self._tensors[key] = OnnxTensor(self, name, array.dtype, array.ndim)
        return self._tensors[key]

    def node(
        self,
        operator: str,
        *inputs: Operand,
        dtype: Any = None,
        rank: int | None = None,
        outputs: int = 1,
        **attributes: Any,
    ) -> "OnnxTensor":
        """Add a node, and return its first output.

        Args:
            operator: An ONNX operator, after `DOMAIN:` unless it is of the standard domain.
            inputs: Tensors, or values that become constants.
            dtype: The output's type. By default, the first input's.
            rank: The output's number of axes. By default, the first input's.
            outputs: How many outputs the operator has.
            attributes: The node's attributes. A name that ends in `_` makes its array a tensor
                attribute, and loses the underscore.
        """
        tensors = [self.tensor(value) for value in inputs]
        domain, _, op_type = operator.rpartition(":")
        node = NodeProto(op_type=op_type, domain=domain, input=[tensor.name for tensor in tensors])
        node.attribute.extend(_attribute(name, value) for name, value in attributes.items())
        key = node.SerializeToString()
        if key not in self._tensors:
            name = f":{len(self._tensors)}"
            node.output.extend([name, *(f"{name}.{index}" for index in range(1, outputs))])
            self._nodes.append(node)
            dtype = tensors[0].dtype if dtype is None else np.dtype(dtype)
            rank = tensors[0].ndim if rank is None else rank
            self._tensors[key] = OnnxTensor(self, name, dtype, rank)
        return self._tensors[key]

    def inline(self, model: ModelProto, inputs: dict[str, "OnnxTensor"], rank: int) -> "OnnxTensor":
        """Copy another model into this graph, on these inputs, and return its float32 output.

        `inputs` has a tensor for each of that model's input names, and `rank` is the output's
        number of axes.
        """
        from onnx.compose import add_prefix

        prefix = f":{len(self._tensors)}/"
        graph = add_prefix(model, prefix).graph
        for name, tensor in inputs.items():
            self._nodes.append(helper.make_node("Identity", [tensor.name], [prefix + name]))
        self._nodes += graph.node
        for constant in graph.initializer:
            self._constants[constant.name] = numpy_helper.to_array(constant)
        self._tensors[prefix] = OnnxTensor(self, graph.output[0].name, np.dtype(np.float32), rank)
        return self._tensors[prefix]

    def model(self, outputs: dict[str, tuple["OnnxTensor", Shape]]) -> ModelProto:
        """Finish the graph as a model with these named outputs, and only the nodes they need."""
        nodes = [
            helper.make_node("Identity", [tensor.name], [name])
            for name, (tensor, _) in outputs.items()
            if tensor.name != name
        ]
        needed = {tensor.name for tensor, _ in outputs.values()}
        for node in reversed(self._nodes):
            if not needed.isdisjoint(node.output):
                nodes.append(node)
                needed.update(_inputs_of(node))
        model = ModelProto(ir_version=_IR_VERSION, producer_name="tabkiln")
        domains = sorted({"", *(node.domain for node in nodes)} & _OPSETS.keys())
        model.opset_import.extend(helper.make_opsetid(name, _OPSETS[name]) for name in domains)
        graph = model.graph
        graph.name = "tabkiln"
        graph.node.extend(reversed(nodes))
        graph.input.extend(self._inputs)
        for name, (tensor, shape) in outputs.items():
            graph.output.append(helper.make_tensor_value_info(name, onnx_type(tensor.dtype), shape))
        graph.initializer.extend(
            numpy_helper.from_array(array, name)
            for name, array in self._constants.items()
            if name in needed
        )
        return model


@dataclass(frozen=True, eq=False)
class OnnxTensor:
    """A value in a graph, of which the type and the number of axes are known, but not the shape.

    Python's operators and indexing add nodes to its graph.
    """

    graph: OnnxGraph
    name: str
    dtype: np.dtype[Any]
    ndim: int

    __array_ufunc__ = None  # So that NumPy leaves `array * tensor` to the tensor.

    def binary_op(self, operator: str, other: Operand, dtype: Any = None) -> "OnnxTensor":
        """Apply a binary, broadcasting operator. `dtype` is the result's, if that differs."""
        if self.ndim and np.isscalar(other):  # The runtime is slow with a scalar and one row.
            other = [other]
        other = self.graph.tensor(other, self.dtype)
        return self.graph.node(operator, self, other, dtype=dtype, rank=max(self.ndim, other.ndim))

    def look_up(self, keys: Array, values: Array, default: object) -> "OnnxTensor":
        """Replace each element that is among the `keys` by its value, and others by the default."""
        return self.graph.node(
            "ai.onnx.ml:LabelEncoder",
            self,
            keys_tensor_=keys,
            values_tensor_=values,
            default_tensor_=np.array([default], values.dtype),
            dtype=values.dtype,
        )

    def look_up_texts(self, table: dict[str, int], default: object) -> "OnnxTensor":
        """Replace each string by its number in a table, or else by the default."""
        return self.look_up(np.array(list(table), object), np.array(list(table.values())), default)

    def __add__(self, other: Operand) -> "OnnxTensor":
        return self.binary_op("StringConcat" if self.dtype == object else "Add", other)

    def __radd__(self, other: Operand) -> "OnnxTensor":
        return self.graph.tensor(other, self.dtype) + self

    def __sub__(self, other: Operand) -> "OnnxTensor":
        return self.binary_op("Sub", other)

    def __rsub__(self, other: Operand) -> "OnnxTensor":
        return self.graph.tensor(other, self.dtype) - self

    def __mul__(self, other: Operand) -> "OnnxTensor":
        return self.binary_op("Mul", other)

    __rmul__ = __mul__

    def __truediv__(self, other: Operand) -> "OnnxTensor":
        return self.binary_op("Div", other)

    __floordiv__ = __truediv__  # Models divide only whole numbers that are not negative this way.

    def __mod__(self, other: Operand) -> "OnnxTensor":
        if self.dtype.kind == "i":
            return self.binary_op("Mod", other)
        return self - self.graph.node("Floor", self / other) * other

    def __neg__(self) -> "OnnxTensor":
        return self.graph.node("Neg", self)

    def __invert__(self) -> "OnnxTensor":
        return self.graph.node("Not", self)

    def __and__(self, other: Operand) -> "OnnxTensor":
        return self.binary_op("And", other)

    def __or__(self, other: Operand) -> "OnnxTensor":
        return self.binary_op("Or", other)

    def __lt__(self, other: Operand) -> "OnnxTensor":
        return self.binary_op("Less", other, bool)

    def __le__(self, other: Operand) -> "OnnxTensor":
        return self.binary_op("LessOrEqual", other, bool)

    def __gt__(self, other: Operand) -> "OnnxTensor":
        return self.binary_op("Greater", other, bool)

    def __ge__(self, other: Operand) -> "OnnxTensor":
        return self.binary_op("GreaterOrEqual", other, bool)

    def __eq__(self, other: Operand) -> Any:
        return self.binary_op("Equal", other, bool)

    def __ne__(self, other: Operand) -> Any:
        return ~(self == other)

    def __getitem__(self, key: Any) -> "OnnxTensor":
        """Index as NumPy does, by whole numbers, forward slices, None and an ellipsis."""
        keys = list(key) if isinstance(key, tuple) else [key]
        if ... in keys:
            at = keys.index(...)
            spanned_axes = self.ndim + 1 - sum(index is not None for index in keys)
            keys[at : at + 1] = [slice(None)] * spanned_axes
        by_axis = list(enumerate(index for index in keys if index is not None))
        result, slices = self, []
        for axis, index in by_axis:
            if isinstance(index, slice) and index != slice(None):
                stop = _TO_THE_END if index.stop is None else index.stop
                slices.append((index.start or 0, stop, axis, index.step or 1))
        if slices:
            result = self.graph.node("Slice", result, *np.array(slices, np.int64).T)
        for axis, index in reversed(by_axis):
            if not isinstance(index, slice):
                result = self.graph.node("Gather", result, index, axis=axis, rank=result.ndim - 1)
        result_axes = [index for index in keys if index is None or isinstance(index, slice)]
        if added := [axis for axis, index in enumerate(result_axes) if index is None]:
            result = self.graph.node("Unsqueeze", result, added, rank=result.ndim + len(added))
        return result


def onnx_type(dtype: Any) -> int:
    """Return ONNX's code for a NumPy type."""
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _attribute(name: str, value: Any) -> AttributeProto:
    """Make an attribute. An array is a tensor if the name ends in `_`, and otherwise integers."""
    if name.endswith("_"):
        return helper.make_attribute(name[:-1], numpy_helper.from_array(value))
    if isinstance(value, np.ndarray):  # The helper would check each of a million numbers.
        return AttributeProto(name=name, type=AttributeProto.INTS, ints=value.astype(int).tolist())
    return helper.make_attribute(name, value)


def _inputs_of(node: NodeProto) -> list[str]:
    """List a node's inputs, and those of the nodes in any branch or loop inside it."""
    children = (child for attribute in node.attribute for child in attribute.g.node)
    return [*node.input, *(name for child in children for name in _inputs_of(child))]
