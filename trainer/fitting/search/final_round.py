"""The end of a search on a sample: its winners train on all rows."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

from trainer.fitting.search.families import Hyperparameters, ModelFamily
from trainer.fitting.search.scheduler import Slice
from trainer.fitting.search.trials import Trial, Trials

_MOST_SHARE = 0.75
_OPENINGS = 0.25  # Of the time, for telling which winner deserves the rest.
_PROMISE = 0.5  # Added to the weight of the one whose curve leads lowest.
_LEAST_WEIGHT = 0.15


def share_of_time(held_rows: int, rows: int) -> float:
    return _MOST_SHARE * (1 - held_rows / rows)


class FinalRound:
    """The scheduler of the candidates that train on all rows.

    Each way to stream gets the best candidate among its families, and a short slice.

    The rest of the time follows their weights in the ensemble.
    """

    def __init__(self, families: Sequence[ModelFamily], trials: Trials) -> None:
        self._trials, self._served = trials, set[str]()
        ways = dict.fromkeys(family.streaming for family in families if family.streaming)
        found = (self._winner([x for x in families if x.streaming is way]) for way in ways)
        self._winners = [winner for winner in found if winner]

    def next(
        self, weights: dict[int, float], left: float, paused: Collection[Trial]
    ) -> Slice | None:
        begun = {family.name: self._latest(candidate) for family, candidate in self._winners}
        for family, candidate in self._winners:
            if not begun[family.name] and left >= family.least_seconds:
                share = _OPENINGS / len(begun) if len(begun) > 1 else 1
                return Slice(family, candidate, share * left)
        return self._continued(begun, weights, left, paused)

    def _continued(
        self,
        begun: dict[str, Trial | None],
        weights: dict[int, float],
        left: float,
        paused: Collection[Trial],
    ) -> Slice | None:
        hopeful = {
            name: trial
            for name, trial in begun.items()
            # One that a kill cut short starts anew.
            if trial and trial.paused and left > (1 if trial in paused else trial.seconds)
        }
        leader = min(hopeful.values(), key=lambda trial: trial.outlook(left), default=None)
        merits = {
            x: weights.get(y.number, 0) + _PROMISE * (y is leader) for x, y in hopeful.items()
        }
        merits = {x: y for x, y in merits.items() if y >= _LEAST_WEIGHT * sum(merits.values())}
        if not merits:
            return None
        if self._served >= set(merits):
            self._served.clear()
        # The lesser goes first, so that the greater gets all that is left.
        merits = {name: merit for name, merit in merits.items() if name not in self._served}
        self._served.add(name := min(merits, key=merits.__getitem__))
        family, candidate = next(each for each in self._winners if each[0].name == name)
        seconds, trial = left * merits[name] / sum(merits.values()), begun[name]
        return Slice(family, candidate, seconds, trial if trial in paused else None)

    def _latest(self, candidate: Hyperparameters) -> Trial | None:
        own = self._trials.of(candidate.name, all_rows=True)
        return next((x for x in own[::-1] if x.hyperparameters.refines == candidate.refines), None)

    def _winner(self, families: list[ModelFamily]) -> tuple[ModelFamily, Hyperparameters] | None:
        """The best candidate of these families, made ready for all rows.

        A family that is `eager` needs no trial on the sample, which may be too small for it.
        """
        tried = [
            (trial.outlook(math.inf), trial.number, family, trial)
            for family in families
            for trial in self._trials.of(family.name)
            if trial.loss is not None
        ]
        if not tried:
            untried = [x for x in families if x.eager and not self._trials.of(x.name)]
            if not untried:
                return None
            return untried[0], Hyperparameters(untried[0].name, untried[0].settings, all_rows=True)
        _, number, family, trial = min(tried)
        own, sample = trial.hyperparameters, trial.settings | {"seconds": trial.seconds}
        settings = own.settings | {"sample": sample}
        return family, replace(own, settings=settings, refines=number, all_rows=True)
