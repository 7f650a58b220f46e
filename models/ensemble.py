"""A weighted mean of members' estimates, as one predictor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from input_pipeline.graph_ops import GraphOps
from input_pipeline.ops import ARRAYS, Ops
from input_pipeline.values import Values
from models.heads import Supervised
from models.members.problem import Inputs, Member
from models.members.scales import Scale, probabilities

_ROWS_A_CALL = 8192


@dataclass(frozen=True)
class Part:
    member: Member
    scale: Scale
    gain: float
    weight: float


def sharpened(ops: Ops, chances: Any, gain: float) -> Any:
    """Temperature scaling. `gain` is the inverse of the temperature."""
    return chances if gain == 1 else probabilities(ops, ops.log(chances + 1e-30) * gain)


@dataclass(frozen=True)
class Ensemble:
    head: Supervised
    parts: Sequence[Part]
    gain: float = 1

    def predict(self, values: Values) -> Any:
        return np.concatenate(
            [self._estimates(ARRAYS, part) for part in values.in_parts(_ROWS_A_CALL)]
        )

    def graph(self, ops: GraphOps, values: Values) -> Any:
        return self._estimates(ops, values)

    def _estimates(self, ops: Ops, values: Values) -> Any:
        inputs = Inputs(ops, values)
        first, *rest = (
            part.scale.estimates(ops, part.member(inputs), part.gain) * part.weight
            for part in self.parts
        )
        return sharpened(ops, sum(rest, first), self.gain)
