"""Nodes: the frozen pieces of a model, from fitted features to the ensemble."""

from collections.abc import Callable
from typing import Any, Generic

from input_pipeline.ops import Ops
from input_pipeline.values import Values
from utils.arrays import T
from utils.frozen import Frozen


class Inputs(Generic[T]):
    """The batch that a tree of nodes runs on, with a cache of their results.

    `inputs[node]` computes a node once, however many other nodes use it.

    `values` holds the batch's decoded columns, and `ops` the array operations of a back end: NumPy,
    TensorFlow or ONNX. `T` is that back end's type of tensor.
    """

    def __init__(self, ops: Ops[T], values: Values[T]) -> None:
        self.ops = ops
        self.values = values
        self._computed: dict[object, Any] = {}

    def __getitem__(self, node: "Node") -> T:
        return self.shared(node)

    def shared(self, computation: Callable[["Inputs[T]"], Any]) -> Any:
        """Return the cached result of any function of these inputs, such as several tensors."""
        if computation not in self._computed:
            self._computed[computation] = computation(self)
        return self._computed[computation]


class Node(Frozen):
    """A function of a batch of values, written against `Ops` so that every back end runs it."""

    def __call__(self, inputs: Inputs[T]) -> T:
        raise NotImplementedError

    @property
    def embedding(self) -> "Node | None":
        """For a node that measures distances, as a clustering does, the node that gives its points.

        None for any other node.
        """
        return None
