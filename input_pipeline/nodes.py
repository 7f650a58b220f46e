"""Nodes: the frozen pieces of a model, from fitted features to the ensemble."""

from collections.abc import Callable
from typing import Any, Generic

from input_pipeline.ops import Ops
from input_pipeline.values import Values
from utils.arrays import T
from utils.frozen import Frozen


class Inputs(Generic[T]):
    """One call's values. `inputs[node]` is computed once, however many other nodes use it."""

    def __init__(self, ops: Ops[T], values: Values[T]) -> None:
        self.ops, self.values = ops, values
        self._computed: dict[object, Any] = {}

    def __getitem__(self, node: "Node") -> T:
        return self.shared(node)

    def shared(self, computation: Callable[["Inputs[T]"], Any]) -> Any:
        """The same, for what gives several tensors."""
        if computation not in self._computed:
            self._computed[computation] = computation(self)
        return self._computed[computation]


class Node(Frozen):
    """A function of a batch of values, written against `Ops` so that every back end runs it."""

    def __call__(self, inputs: Inputs[T]) -> T:
        raise NotImplementedError

    @property
    def embedding(self) -> "Node | None":
        """The points whose distances this node measures, if it measures any."""
        return None
