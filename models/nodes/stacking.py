"""The node by which several two-class targets correct each other's probabilities.

A node is one step of a fitted model's computation. *Estimates* are a model's predictions as
`[rows, width]`, in which a two-class target has a column for each class's probability.
"""

import numpy as np

from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import Ops
from utils.arrays import Array, T

_SMALLEST_PROBABILITY = 1e-7  # Keeps logarithms finite.
_LARGEST_LOGIT = 30.0  # Keeps the odds finite.


class Stacked(Node):
    """Estimates in which each two-class target's logit is corrected by a linear model of all.

    Attributes:
        estimates: The node that gives every target's estimates, side by side.
        negatives: The column of each two-class target's negative class. Its positive one is next.
        width: The number of columns of the estimates.
        weights: `[2 * targets + 1, targets]`. Each two-class target has a column of weights on the
            `terms`, and the last row holds the biases.
    """

    estimates: Node
    negatives: list[int]
    width: int
    weights: Array

    def __call__(self, inputs: Inputs[T]) -> T:
        ops, estimates = inputs.ops, inputs[self.estimates]
        terms, count = self.terms(ops, estimates), len(self.negatives)
        logits = terms[:, :count] + ops.matmul(terms, self.weights[:-1]) + self.weights[-1]
        odds = ops.exp(ops.clip(logits, _LARGEST_LOGIT))
        positive = odds / (odds + 1)
        # The corrected columns are appended, and then picked in place of the old ones.
        order = np.arange(self.width)
        order[np.r_[self.negatives, np.add(self.negatives, 1)]] = self.width + np.arange(2 * count)
        return ops.columns(ops.concatenate([estimates, 1 - positive, positive]), order)

    def terms(self, ops: Ops[T], estimates: T) -> T:
        """Return the two-class targets' logits, followed by their positive probabilities."""
        no, yes = (ops.columns(estimates, np.add(self.negatives, side)) for side in (0, 1))
        logits = ops.log(yes + _SMALLEST_PROBABILITY) - ops.log(no + _SMALLEST_PROBABILITY)
        return ops.concatenate([logits, yes])
