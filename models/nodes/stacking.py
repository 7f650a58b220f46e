"""Two-class targets that correct each other."""

import numpy as np

from input_pipeline.nodes import Inputs, Node
from input_pipeline.ops import Ops
from utils.arrays import Array, T

_SMALLEST = 1e-7


class Stacked(Node):
    """Estimates in which each two-class target is corrected by a logistic model of all.

    Of the `width` columns of `estimates`, each of the `negatives` and the next are a target's.

    To its logit is added a column of the `weights`, times all their logits, all their
    probabilities, and 1.
    """

    estimates: Node
    negatives: list[int]
    width: int
    weights: Array

    def __call__(self, inputs: Inputs[T]) -> T:
        return self.corrected(inputs.ops, inputs[self.estimates])

    def terms(self, ops: Ops[T], estimates: T) -> T:
        no, yes = (ops.columns(estimates, np.add(self.negatives, side)) for side in (0, 1))
        return ops.concatenate([ops.log(yes + _SMALLEST) - ops.log(no + _SMALLEST), yes])

    def corrected(self, ops: Ops[T], estimates: T) -> T:
        terms, count = self.terms(ops, estimates), len(self.negatives)
        logits = terms[:, :count] + ops.matmul(terms, self.weights[:-1]) + self.weights[-1]
        odds = ops.exp(ops.clip(logits, 30.0))
        order = np.arange(self.width)
        order[np.r_[self.negatives, np.add(self.negatives, 1)]] = self.width + np.arange(2 * count)
        positive = odds / (odds + 1)
        return ops.columns(ops.concatenate([estimates, 1 - positive, positive]), order)
