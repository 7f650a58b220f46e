"""Greedy ensemble selection (Caruana and others, 2004) on out-of-fold estimates."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from models.heads.base import SelectionError
from models.learners.fold_data import FoldData
from trainer.fitting.search.latency import Latency
from trainer.fitting.search.trials import Trial
from utils.arrays import Array
from utils.log import notice

_STEPS = 25
_MOST_BYTES = 70_000_000
# The share of the error that an ensemble must save for each microsecond a row: little up to the
# usual cost, and more beyond it. A member also lengthens the graph, which counts as a few more.
_PRICE, _PRICE_BEYOND, _USUAL_MICROSECONDS = 4e-5, 3e-4, 28
_PRICE_OF_A_MEMBER = 5 * _PRICE


class Selector:
    def __init__(self, data: FoldData, latency: Latency | None) -> None:
        head, rows, self._latency = data.supervised, data.plan.validation, latency
        self._final = head.selection_error(data.metric, rows, final=True)
        self._quick = head.selection_error(data.metric, rows, final=False)

    def weights(self, trials: Sequence[Trial], *, final: bool = False) -> dict[int, float]:
        objective, latency = self._final if final else self._quick, self._latency
        if latency is None:
            return choose(trials, objective)
        if quick := [trial for trial in trials if latency.fits([trial])]:
            return choose(quick, objective, latency.fits)
        quickest = min(trials, key=latency.alone)
        if final:
            notice(
                f"no candidate answers within --max_latency_ms {latency.limit:g}, so the quickest "
                f"is exported. It takes {latency.alone(quickest):.2f} ms."
            )
        return {quickest.number: 1.0}

    def seconds(self, trials: Sequence[Trial]) -> float:
        """The most that the final selection would take with one more trial."""
        assert trials[0].estimates is not None
        reduced, began = self._final.reduced(trials[0].estimates), time.monotonic()
        self._final.error(reduced)
        return (time.monotonic() - began) * _STEPS * (len(trials) + 1)


def choose(
    trials: Sequence[Trial], objective: SelectionError, fits: Callable[[list[Trial]], bool] = bool
) -> dict[int, float]:
    """Each chosen trial's weight, by its number. `fits` may refuse a set of members."""
    reduced = {x.number: objective.reduced(x.estimates) for x in trials if x.estimates is not None}
    by_number = {trial.number: trial for trial in trials}

    def charged(total: Array, numbers: list[int]) -> float:
        """The error, raised by what its members cost to serve."""
        members = [by_number[number] for number in set(numbers)]
        heavy = len(members) > 1 and sum(member.size for member in members) > _MOST_BYTES
        if heavy or not fits(members):
            return np.inf
        cost = sum(member.microseconds for member in members)
        price = _PRICE * cost + _PRICE_BEYOND * max(0, cost - _USUAL_MICROSECONDS)
        price += _PRICE_OF_A_MEMBER * len(members)
        return (objective.error(total / len(numbers)) + 1e-12) * (1 + price)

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
    return {number: best.count(number) / len(best) for number in sorted(set(best))}
