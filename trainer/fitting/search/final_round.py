"""The end of a search on a sample of a large table: the winners train on all rows, from disk.

A *candidate* is a family of models with one choice of hyperparameters, and a *trial* is one
training of it. A trial runs in *slices* of time, and can pause between them.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

from trainer.fitting.search.families import Hyperparameters, ModelFamily
from trainer.fitting.search.scheduler import Slice
from trainer.fitting.search.trials import Trial, Trials

_MOST_SHARE = 0.75  # Of the search's time. The final round nears it as the sample's share shrinks.
_OPENING_SHARE = 0.25  # Of the round's time, for telling which winner deserves the rest.
# A winner's merit is its weight in the ensemble, plus this if its projected loss is the lowest.
_PROMISE = 0.5
_LEAST_MERIT_SHARE = 0.15  # A winner with less of all the merit gets no more time.

_Winner = tuple[ModelFamily, Hyperparameters]


def share_of_time(held_rows: int, rows: int) -> float:
    """Return the final round's share of a search's time, if the sample is `held_rows` of `rows`."""
    return _MOST_SHARE * (1 - held_rows / rows)


class FinalRound:
    """Schedules the candidates that train on all rows.

    A streaming learner is one that reads its rows from disk, and several families may share one.
    Each gets one *winner*: the best candidate of the families that use it. Every winner has a short
    first slice. The rest of the time follows their weights in the ensemble.
    """

    def __init__(self, families: Sequence[ModelFamily], trials: Trials) -> None:
        self._trials = trials
        self._winners: dict[str, _Winner] = {}  # By the family's name.
        self._had_turn: set[str] = set()
        for learner in dict.fromkeys(x.streaming for x in families if x.streaming):
            if winner := self._winner([x for x in families if x.streaming is learner]):
                self._winners[winner[0].name] = winner

    def next(
        self, weights: dict[int, float], left: float, paused: Collection[Trial]
    ) -> Slice | None:
        """Return the slice to run now, if any.

        Args:
            weights: The ensemble's weights, by trial number.
            left: The seconds to hand out.
            paused: The trials whose trainings are still in memory.
        """
        unfinished = {}
        for name, (family, candidate) in self._winners.items():
            trial = self._latest_trial(candidate)
            if not trial and left >= family.least_seconds:
                share = _OPENING_SHARE / len(self._winners) if len(self._winners) > 1 else 1
                return Slice(family, candidate, share * left)
            # A trial that is no longer in memory, as after the job was killed, starts anew. So it
            # needs as much time as it has had, whereas one in memory needs only a second.
            if trial and trial.paused and left > (1 if trial in paused else trial.seconds):
                unfinished[name] = trial
        merits = _merits(unfinished, weights, left)
        if not merits:
            return None
        if self._had_turn >= set(merits):
            self._had_turn.clear()
        # The winner of least merit goes first, so that the one of most gets all that is left.
        merits = {name: merit for name, merit in merits.items() if name not in self._had_turn}
        name = min(merits, key=merits.__getitem__)
        self._had_turn.add(name)
        seconds, trial = left * merits[name] / sum(merits.values()), unfinished[name]
        return Slice(*self._winners[name], seconds, trial if trial in paused else None)

    def _latest_trial(self, candidate: Hyperparameters) -> Trial | None:
        """Return a winner's newest trial on all rows, if it has one.

        A winner is known by `refines`, the number of the trial on the sample that it repeats.
        """
        newest_first = reversed(self._trials.of(candidate.name, all_rows=True))
        return next(
            (x for x in newest_first if x.hyperparameters.refines == candidate.refines), None
        )

    def _winner(self, families: list[ModelFamily]) -> _Winner | None:
        """Return the best candidate of these families, made ready for all rows.

        Some families need no trial on the sample, which may be too small for them.
        """
        tried = [
            (trial.projected_loss(math.inf), trial.number, family, trial)
            for family in families
            for trial in self._trials.of(family.name)
            if trial.loss is not None
        ]
        if tried:
            _, number, family, trial = min(tried)
            best = trial.hyperparameters
            settings = best.settings | {"sample": trial.settings | {"seconds": trial.seconds}}
            return family, replace(best, settings=settings, refines=number, all_rows=True)
        for family in families:
            if family.always_trains_on_all_rows and not self._trials.of(family.name):
                return family, Hyperparameters(family.name, family.settings, all_rows=True)
        return None


def _merits(trials: dict[str, Trial], weights: dict[int, float], left: float) -> dict[str, float]:
    """Return each trial's claim on the time that is left, without those whose claim is slight."""
    merits = {name: weights.get(trial.number, 0) for name, trial in trials.items()}
    if trials:
        merits[min(trials, key=lambda name: trials[name].projected_loss(left))] += _PROMISE
    least = _LEAST_MERIT_SHARE * sum(merits.values())
    return {name: merit for name, merit in merits.items() if merit >= least}
