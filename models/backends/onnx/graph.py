"""An ONNX graph in the making, and its tensors, which have NumPy's operators."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import AttributeProto, ModelProto, NodeProto, ValueInfoProto, helper, numpy_helper

from utils.arrays import Array, Operand

# The onnx package's own defaults are newer than the runtime takes.
_IR_VERSION, _OPSETS = 10, {"": 21, "ai.onnx.ml": 5, "com.microsoft": 1}
_END = np.iinfo(np.int64).max

Shape = Sequence[int | str]


class OnnxGraph:
    """Equal constants and equal nodes are made once. Names begin with `:`, unlike any input's."""

    def __init__(self) -> None:
        self._inputs: list[ValueInfoProto] = []
        self._constants: dict[str, Array] = {}
        self._nodes: list[NodeProto] = []
        self._made: dict[object, OnnxTensor] = {}

    def input(self, name: str, dtype: type, shape: Shape) -> "OnnxTensor":
        self._inputs.append(helper.make_tensor_value_info(name, onnx_type(dtype), shape))
        return OnnxTensor(self, name, np.dtype(dtype), len(shape))

    def tensor(self, value: Operand, dtype: Any = None) -> "OnnxTensor":
        """The value itself if it is a tensor, else a constant of this type."""
        if isinstance(value, OnnxTensor):
            return value
        array = np.asarray(value, dtype)
        content = tuple(array.flat) if array.dtype == object else array.tobytes()
        if (key := (array.dtype, array.shape, content)) not in self._made:
            self._constants[name := f":{len(self._made)}"] = array
            self._made[key] = OnnxTensor(self, name, array.dtype, array.ndim)
        return self._made[key]

    def node(
        self,
        operator: str,
        *inputs: Operand,
        dtype: Any = None,
        rank: int | None = None,
        outputs: int = 1,
        **attributes: Any,
    ) -> "OnnxTensor":
        """The first output of `DOMAIN:OPERATOR`. Its type and rank default to the first input's.

        An attribute whose name ends in an underscore is a tensor.
        """
        tensors, (domain, _, kind) = [self.tensor(x) for x in inputs], operator.rpartition(":")
        node = NodeProto(op_type=kind, domain=domain, input=[each.name for each in tensors])
        node.attribute.extend(_attribute(*each) for each in attributes.items())
        if (key := node.SerializeToString()) not in self._made:
            name = f":{len(self._made)}"
            node.output.extend([name, *(f"{name}.{index}" for index in range(1, outputs))])
            self._nodes.append(node)
            own_type = tensors[0].dtype if dtype is None else np.dtype(dtype)
            self._made[key] = OnnxTensor(
                self, name, own_type, tensors[0].rank if rank is None else rank
            )
        return self._made[key]

    def inline(self, model: ModelProto, inputs: dict[str, "OnnxTensor"], rank: int) -> "OnnxTensor":
        """The one float32 output of another model on these inputs."""
        from onnx.compose import add_prefix

        graph = add_prefix(model, prefix := f":{len(self._made)}/").graph
        self._nodes += [
            helper.make_node("Identity", [x.name], [prefix + name]) for name, x in inputs.items()
        ]
        self._nodes += graph.node
        self._constants |= {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        self._made[prefix] = OnnxTensor(self, graph.output[0].name, np.dtype(np.float32), rank)
        return self._made[prefix]

    def model(self, outputs: dict[str, tuple["OnnxTensor", Shape]]) -> ModelProto:
        """The model with these outputs, without the nodes that they do not need."""
        nodes = [
            helper.make_node("Identity", [x.name], [y])
            for y, (x, _) in outputs.items()
            if x.name != y
        ]
        needed = {tensor.name for tensor, _ in outputs.values()}
        for node in reversed(self._nodes):
            if not needed.isdisjoint(node.output):
                nodes.append(node)
                needed.update(_used_by(node))
        model = ModelProto(ir_version=_IR_VERSION, producer_name="tabkiln")
        domains = sorted({"", *(node.domain for node in nodes)} & _OPSETS.keys())
        model.opset_import.extend(helper.make_opsetid(each, _OPSETS[each]) for each in domains)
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
    graph: OnnxGraph
    name: str
    dtype: np.dtype[Any]
    rank: int

    __array_ufunc__ = None  # So that NumPy leaves `array * tensor` to the tensor.

    @property
    def ndim(self) -> int:
        return self.rank

    def combined(self, operator: str, other: Operand, dtype: Any = None) -> "OnnxTensor":
        """A broadcasting operator of this tensor and another operand of its type."""
        if self.rank and np.isscalar(other):  # The runtime is slow with a scalar and one row.
            other = [other]
        other = self.graph.tensor(other, self.dtype)
        return self.graph.node(operator, self, other, dtype=dtype, rank=max(self.rank, other.rank))

    def mapped(self, keys: Array, values: Array, default: object) -> "OnnxTensor":
        """Each element's value in a table, or the default."""
        return self.graph.node(
            "ai.onnx.ml:LabelEncoder",
            self,
            keys_tensor_=keys,
            values_tensor_=values,
            default_tensor_=np.array([default], values.dtype),
            dtype=values.dtype,
        )

    def __add__(self, other: Operand) -> "OnnxTensor":
        return self.combined("StringConcat" if self.dtype == object else "Add", other)

    def __radd__(self, other: Operand) -> "OnnxTensor":
        return self.graph.tensor(other, self.dtype) + self

    def __sub__(self, other: Operand) -> "OnnxTensor":
        return self.combined("Sub", other)

    def __rsub__(self, other: Operand) -> "OnnxTensor":
        return self.graph.tensor(other, self.dtype) - self

    def __mul__(self, other: Operand) -> "OnnxTensor":
        return self.combined("Mul", other)

    __rmul__ = __mul__

    def __truediv__(self, other: Operand) -> "OnnxTensor":
        return self.combined("Div", other)

    __floordiv__ = __truediv__  # Models divide only whole numbers that are not negative this way.

    def __mod__(self, other: Operand) -> "OnnxTensor":
        if self.dtype.kind == "i":
            return self.combined("Mod", other)
        return self - self.graph.node("Floor", self / other) * other

    def __neg__(self) -> "OnnxTensor":
        return self.graph.node("Neg", self)

    def __invert__(self) -> "OnnxTensor":
        return self.graph.node("Not", self)

    def __and__(self, other: Operand) -> "OnnxTensor":
        return self.combined("And", other)

    def __or__(self, other: Operand) -> "OnnxTensor":
        return self.combined("Or", other)

    def __lt__(self, other: Operand) -> "OnnxTensor":
        return self.combined("Less", other, bool)

    def __le__(self, other: Operand) -> "OnnxTensor":
        return self.combined("LessOrEqual", other, bool)

    def __gt__(self, other: Operand) -> "OnnxTensor":
        return self.combined("Greater", other, bool)

    def __ge__(self, other: Operand) -> "OnnxTensor":
        return self.combined("GreaterOrEqual", other, bool)

    def __eq__(self, other: Operand) -> Any:
        return self.combined("Equal", other, bool)

    def __ne__(self, other: Operand) -> Any:
        return ~(self == other)

    def __getitem__(self, key: Any) -> "OnnxTensor":
        """By whole numbers, forward slices, None and an ellipsis."""
        keys, graph, found = list(key) if isinstance(key, tuple) else [key], self.graph, self
        if ... in keys:
            at, rest = keys.index(...), self.rank + 1 - sum(each is not None for each in keys)
            keys[at : at + 1] = [slice(None)] * rest
        along = list(enumerate(each for each in keys if each is not None))
        cuts = [
            (x.start or 0, _END if x.stop is None else x.stop, axis, x.step or 1)
            for axis, x in along
            if isinstance(x, slice) and x != slice(None)
        ]
        if cuts:
            found = graph.node("Slice", found, *np.array(cuts, np.int64).T)
        for axis, index in reversed(along):
            if not isinstance(index, slice):
                found = graph.node("Gather", found, index, axis=axis, rank=found.rank - 1)
        staying = [each for each in keys if each is None or isinstance(each, slice)]
        if new := [axis for axis, each in enumerate(staying) if each is None]:
            found = graph.node("Unsqueeze", found, new, rank=found.rank + len(new))
        return found


def onnx_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _attribute(name: str, value: Any) -> AttributeProto:
    if name.endswith("_"):
        return helper.make_attribute(name[:-1], numpy_helper.from_array(value))
    if isinstance(value, np.ndarray):  # The helper would check each of a million numbers.
        return AttributeProto(name=name, type=AttributeProto.INTS, ints=value.astype(int).tolist())
    return helper.make_attribute(name, value)


def _used_by(node: NodeProto) -> list[str]:
    """Its inputs, and those of any branch or loop inside it."""
    inner = (each for attribute in node.attribute for each in attribute.g.node)
    return [*node.input, *(name for each in inner for name in _used_by(each))]
