"""Greedy ensemble selection (Caruana and others, 2004) on out-of-fold estimates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from input_pipeline.nodes import Node
from input_pipeline.rows import Rows
from models.heads.base import SelectionError, Supervised
from models.nodes.ensemble import Linked, WeightedSum
from trainer.fitting.search.trials import Trial
from utils.arrays import Array

Fits = Callable[[list[Trial]], bool]

STEPS = 25
# The share of the error that an ensemble must save for each microsecond a row, and for each member.
_PRICE, _PRICE_OF_A_MEMBER = 1e-5, 5e-5


@dataclass(frozen=True)
class Ensemble:
    """`weights` are the `members`', by their numbers. `error` is what they were chosen by."""

    members: list[Trial]
    weights: dict[int, float]
    error: float

    @property
    def estimates(self) -> Array:
        own = (
            self.weights[x.number] * x.estimates for x in self.members if x.estimates is not None
        )
        return np.asarray(sum(own))

    def body(self, models: list[Linked], head: Supervised, rows: Rows) -> tuple[Node, Array]:
        """The node that combines the members' models, and its estimates for the validation rows."""
        mean = WeightedSum([*models], list(self.weights.values()))
        return head.corrected_ensemble(mean, rows, self.estimates)


class Chooser:
    """Chooses an ensemble by the head's error on these rows."""

    def __init__(self, head: Supervised, metric: str, rows: Rows, *, final: bool) -> None:
        self.errors = [head.selection_error(metric, rows, final=final)]

    def __call__(self, trials: Sequence[Trial], fits: Fits) -> Ensemble:
        return choose(trials, self.errors[0], fits)


def choose(trials: Sequence[Trial], objective: SelectionError, fits: Fits = bool) -> Ensemble:
    """`fits` may refuse a set of two or more members."""
    reduced = {x.number: objective.reduced(x.estimates) for x in trials if x.estimates is not None}
    by_number = {trial.number: trial for trial in trials}

    def charged(total: Array, numbers: list[int]) -> float:
        """The error, raised by what its members cost to serve."""
        members = [by_number[number] for number in set(numbers)]
        if members[1:] and not fits(members):
            return np.inf
        price = sum(_PRICE * member.microseconds + _PRICE_OF_A_MEMBER for member in members)
        error = objective.error(total / len(numbers)) + 1e-12
        return error + abs(error) * price

    picks: list[int] = []
    total, best, least = np.zeros(1, np.float32), picks, np.inf
    while len(picks) < STEPS and len(picks) - len(best) < 10:
        error, pick = min((charged(total + own, [*picks, n]), n) for n, own in reduced.items())
        picks, total = [*picks, pick], total + reduced[pick]
        if error < least:
            best, least = picks, error
    # An early pick may have been made needless by later ones.
    for number in sorted(set(best), key=best.count):
        rest = [pick for pick in best if pick != number]
        if rest and (error := charged(np.sum([reduced[pick] for pick in rest], 0), rest)) < least:
            best, least = rest, error
    weights = {number: best.count(number) / len(best) for number in sorted(set(best))}
    return Ensemble([by_number[number] for number in weights], weights, float(least))
