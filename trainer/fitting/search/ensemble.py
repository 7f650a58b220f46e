"""Greedy ensemble selection (Caruana and others, 2004) on out-of-fold estimates.

A *trial* is one model that the search trained, and its *estimates* are its predictions before
calibration. The *head* is the task, which defines the error.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from input_pipeline.nodes import Node
from input_pipeline.rows import Rows
from models.heads.base import SelectionError, Supervised
from models.nodes.ensemble import Linked, WeightedSum
from trainer.fitting.search.trials import Trial
from utils.arrays import Array

Fits = Callable[[list[Trial]], bool]  # Tells whether these trials may be in one ensemble.

MOST_PICKS = 25  # A trial may be picked several times, which makes its weight.
_PATIENCE = 10  # Selection stops after so many picks without a new best.
# The price of serving. An ensemble's error is raised by the first share for each doubling of its
# time for a row in a batch, and by the second for each member, which slows a lone row down.
_PRICE_PER_DOUBLING, _PRICE_PER_MEMBER = 0.003, 0.0002
_MICROSECONDS_TO_READ = 20  # What a row costs to read and to answer, whatever the members.


@dataclass(frozen=True)
class Ensemble:
    """A weighted mean of some trials' models.

    Attributes:
        members: The trials.
        weights: Their weights by trial number, which add up to 1.
        error: The validation error that they were chosen by, with the price of serving them.
    """

    members: list[Trial]
    weights: dict[int, float]
    error: float

    @property
    def estimates(self) -> Array:
        """The weighted mean of the members' estimates for the validation rows."""
        by_number = {x.number: x.estimates for x in self.members if x.estimates is not None}
        return np.asarray(sum(self.weights[number] * by_number[number] for number in by_number))

    @property
    def largest_weights(self) -> list[float]:
        """For each member, the most weight that it has in any of the model's outputs."""
        return list(self.weights.values())

    def body(self, models: list[Linked], head: Supervised, rows: Rows) -> tuple[Node, Array]:
        """Return the model that averages the members, and its estimates for the validation `rows`.

        `models` are those of the `members`, in order. The head corrects the average's systematic
        error on these rows.
        """
        mean = WeightedSum([*models], list(self.weights.values()))
        return head.corrected_ensemble(mean, rows, self.estimates)


class Chooser:
    """Chooses an ensemble by the head's error on the validation rows.

    The `final` choice may use a slower and more exact error than the choices during the search.

    Attributes:
        errors: That error alone, in a list because a `PartChooser` has several.
    """

    def __init__(self, head: Supervised, metric: str, rows: Rows, *, final: bool) -> None:
        self.errors = [head.selection_error(metric, rows, final=final)]

    def __call__(self, trials: Sequence[Trial], fits: Fits) -> Ensemble:
        return choose(trials, self.errors[0], fits)


def choose(trials: Sequence[Trial], objective: SelectionError, fits: Fits = bool) -> Ensemble:
    """Pick trials greedily, with replacement, and return the best ensemble along the way.

    `fits` may refuse any set of two or more members. Its default, `bool`, refuses none.
    """
    reduced = {x.number: objective.reduced(x.estimates) for x in trials if x.estimates is not None}
    by_number = {trial.number: trial for trial in trials}

    def charged(total: Array, numbers: list[int]) -> float:
        """Return the error of these picks, whose estimates add up to `total`, plus their price."""
        members = [by_number[number] for number in set(numbers)]
        if len(members) > 1 and not fits(members):
            return np.inf
        error = objective.error(total / len(numbers)) + 1e-12
        return error + abs(error) * _price(members)

    picks: list[int] = []
    total = np.zeros(1, np.float32)
    best, least = picks, np.inf
    while len(picks) < MOST_PICKS and len(picks) - len(best) < _PATIENCE:
        error, pick = min((charged(total + reduced[n], [*picks, n]), n) for n in reduced)
        picks, total = [*picks, pick], total + reduced[pick]
        if error < least:
            best, least = picks, error
    # An early pick may have been made needless by later ones.
    for number in sorted(set(best), key=best.count):
        rest = [pick for pick in best if pick != number]
        error = charged(np.sum([reduced[pick] for pick in rest], 0), rest) if rest else np.inf
        if error < least:
            best, least = rest, error
    weights = {number: best.count(number) / len(best) for number in sorted(set(best))}
    return Ensemble([by_number[number] for number in weights], weights, float(least))


def _price(members: list[Trial]) -> float:
    """Return the share by which the cost of serving these members raises their error."""
    microseconds = sum(member.served_microseconds for member in members)
    doublings = math.log2(1 + microseconds / _MICROSECONDS_TO_READ)
    return _PRICE_PER_DOUBLING * doublings + _PRICE_PER_MEMBER * len(members)
