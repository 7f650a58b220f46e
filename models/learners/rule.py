"""A model that learns nothing, since one of the examples' numbers is already a prediction."""

from dataclasses import dataclass

from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import ARRAYS
from models.heads.base import Supervised
from models.heads.regression.squared_error import LastAmount, Regression
from models.learners.contract import Progress, TimeBudget
from models.learners.fold_data import FoldData


@dataclass(frozen=True)
class RuleLearner:
    """Predicts the value of one numeric feature, whose index among those is `position`."""

    position: int

    def start(self, data: FoldData, head: Supervised, seed: int) -> "_RuleTraining":
        assert isinstance(head, Regression)
        return _RuleTraining(data, LastAmount(self.position, head, slope=1.0, bias=0.0))


@dataclass(frozen=True)
class _RuleTraining:
    """A training with nothing to do. `node` is the model, which standardises the feature."""

    data: FoldData
    node: Node

    def advance(self, budget: TimeBudget) -> Progress:
        """Return the outputs for the validation rows, with no settings and no cost of serving."""
        outputs = self.node(Inputs(ARRAYS, self.data.plan.validation.values.whole()))
        return Progress(outputs, {}, microseconds=0, export_seconds=0)

    def model(self) -> Node:
        return self.node
