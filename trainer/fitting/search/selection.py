"""Greedy ensemble selection (Caruana and others, 2004) on out-of-fold estimates."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from models.heads.base import SelectionError
from models.learners.fold_data import FoldData
from trainer.fitting.search.trials import Trial, Trials
from utils.arrays import Array
from utils.log import notice

if TYPE_CHECKING:
    from trainer.fitting.search.latency import Latency

Fits = Callable[[list[Trial]], bool]

LARGEST_MEMBERS = 2  # An ensemble may cost as much as so many of the costliest models.
_STEPS = 25
_TOLERANCE = 1.01  # A model of all rows with this much of the loss replaces one of the sample.
_MOST_SPLITS = 3_000_000  # Each takes about 100 bytes in an export.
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


class Selector:
    """Without a `latency`, the members' own estimates bound the ensemble's cost."""

    def __init__(self, data: FoldData, latency: "Latency | None") -> None:
        self._data, self._latency = data, latency
        head, rows = data.supervised, data.plan.validation
        self._final = head.selection_error(data.metric, rows, final=True)
        self._quick = head.selection_error(data.metric, rows, final=False)

    def ensemble(self, trials: Trials) -> Ensemble:
        """The best so far."""
        return choose(self._eligible(trials), self._quick, self._fits)

    def final(self, trials: Trials, exportable: Fits) -> Ensemble:
        """The one to export. Only if it has one member, it need not be `exportable`."""
        eligible, latency = self._eligible(trials), self._latency
        if latency and not latency.fits(eligible[-1:]):
            notice(
                f"no candidate answers within --max_latency_ms {latency.limit:g}, so the quickest "
                f"is exported. It takes {latency.alone(eligible[-1]):.2f} ms."
            )
        return choose(eligible, self._final, lambda x: self._fits(x) and exportable(x))

    def score(self, ensemble: Ensemble) -> float:
        data = self._data
        return data.head.score(data.metric, data.plan.validation, ensemble.estimates)

    def seconds(self, trials: Trials) -> float:
        """The most that the final selection would take with one more trial."""
        assert trials.constant.estimates is not None
        reduced, began = self._final.reduced(trials.constant.estimates), time.monotonic()
        self._final.error(reduced)
        return (time.monotonic() - began) * _STEPS * (len(trials.finished) + 2)

    def _eligible(self, trials: Trials) -> list[Trial]:
        """The constant, and the trials that are quick enough, or else the quickest."""
        latency, finished = self._latency, trials.finished
        if latency and finished:
            quick = [trial for trial in finished if latency.fits([trial])]
            finished = quick or [min(finished, key=latency.alone)]
        return [trials.constant, *(x for x in finished if not _is_outgrown(x, finished))]

    def _fits(self, members: list[Trial]) -> bool:
        if sum(member.splits for member in members) > _MOST_SPLITS:
            return False
        if self._latency:
            return self._latency.fits(members)
        most = LARGEST_MEMBERS * self._data.most_microseconds
        return sum(member.microseconds for member in members) <= most


def _is_outgrown(trial: Trial, others: Sequence[Trial]) -> bool:
    """Whether its family has about as good a model of all rows, which luck has favoured less."""
    return not trial.rows and any(
        other.rows
        and other.hyperparameters.name == trial.hyperparameters.name
        and other.outlook() <= _TOLERANCE * trial.outlook()
        for other in others
    )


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
    while len(picks) < _STEPS and len(picks) - len(best) < 10:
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
