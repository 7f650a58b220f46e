"""The loop of a search: schedule a slice, run it, choose the ensemble again, store the trial.

A *slice* is one stretch of training for one candidate, and a *trial* is that candidate's record.

A *family* is a kind of model, and a candidate is a family with hyperparameters. The ensemble's
*members* are trials, and its `weights` are keyed by trial number, counted from 1.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from models.learners.fold_data import FoldData
from trainer.fitting.search.budget import REFIT_COST, SHORTEST_SEARCH, Budget, fold_refit_seconds
from trainer.fitting.search.executors import Executor
from trainer.fitting.search.final_round import FinalRound
from trainer.fitting.search.inherited import inherited_slices
from trainer.fitting.search.runner import Runner
from trainer.fitting.search.scheduler import Scheduler, Slice
from trainer.fitting.search.selection import Selector
from trainer.fitting.search.trials import Trial, Trials
from utils.frozen import Description
from utils.log import logger, notice

_PATIENCE = 200  # A timed search ends early after this many candidates in a row go unused.
# Fold models that together serve a row so quickly are all kept. Boosting stops early on a noisy
# table, and there the folds' mean is a little more accurate than one model.
_CHEAP_MICROSECONDS = 10


class Search:
    """A search in progress. It is the `SlicePlan` that an executor follows.

    For a table that does not fit in memory, `final_share` of the time is kept for a final round, in
    which the best candidates train on all rows.

    Args:
        runner: Trains candidates, and knows the families that the user requested and the others.
        data: The rows in memory and their folds. Its `stream` has all rows, if they are on disk.
        trials: The trials so far, including those of an earlier run that is being resumed.
        budget: The limits on time and on trials.
        selector: Chooses an ensemble from the trials, and scores it.
        members: The leaderboard's entries of the ensemble that a warm start begins with.
    """

    def __init__(
        self,
        runner: Runner,
        data: FoldData,
        trials: Trials,
        budget: Budget,
        selector: Selector,
        final_share: float,
        members: Sequence[Description] = (),
    ) -> None:
        self._runner, self._data, self._trials, self._budget = runner, data, trials, budget
        self._selector = selector
        self._ensemble = selector.ensemble(trials)
        seconds = math.inf
        self._reserve = 0.0  # The final round's seconds.
        if budget.limit < math.inf:
            seconds = budget.spent_before + self._seconds_left([])
            self._reserve = max(0, final_share * seconds)
            if data.stream:
                available = max(0, min(self._reserve, self._seconds_left([])))
                data.stream = replace(data.stream, seconds=available)
        seconds = max(seconds - self._reserve, SHORTEST_SEARCH)
        inherited = inherited_slices(members, runner.families, trials.heads, seconds)
        self._scheduler = Scheduler(
            runner.requested, runner.builtin, trials, data.seed, seconds, inherited
        )
        self._final: FinalRound | None = None

    def run(self, executor: Executor) -> Iterator[tuple[Trial, float]]:
        """Search to the end. After each slice, yield its trial and the ensemble's new score."""
        yield from self._slices(executor)
        executor.close()
        if self._data.stream and self._trials.finished:
            logger.info("training the best candidates on all rows")
            self._final = FinalRound(list(self._runner.families.values()), self._trials)
            yield from self._slices(Executor(self._runner, self._trials))
        self._runner.close()
        for name in (family.name for family in self._runner.requested):
            if not self._trials.of(name):
                notice(f"the search never reached {name}. Raise --time_limit or --max_trials.")

    @property
    def left(self) -> float:
        """The seconds that further slices may take.

        Even past the budget, the trials get `SHORTEST_SEARCH` seconds in all.
        """
        trials = self._trials
        owed = SHORTEST_SEARCH - sum(trial.seconds for trial in trials.all)
        left = self._seconds_left(self._ensemble.members) - self._selector.final_seconds(trials)
        return max(0, owed, left - (0 if self._final else self._reserve))

    def next(self, paused: Collection[Trial]) -> Slice | None:
        """Return the slice to run now, if any. `paused` are the trials that could be continued."""
        trials, weights = self._trials, self._ensemble.weights
        if self._final:
            return self._final.next(weights, self.left, paused)
        # `max(weights)` is the number of the newest trial in the ensemble.
        idle = self._budget.limit < math.inf and len(trials.all) - max(weights) >= _PATIENCE
        has_nothing = not (trials.finished or trials.running)
        may_start = has_nothing or (self._trials_left > 0 and not idle)
        return self._scheduler.next(weights, self.left, paused, may_start=may_start)

    def likely(self) -> Iterator[Slice]:
        """Yield the slices that may be asked for later, for spare workers to run ahead."""
        most = int(max(0, self._trials_left))
        return islice(self._scheduler.likely(self._ensemble.weights), most)

    @property
    def _trials_left(self) -> float:
        """How many more trials `--max_trials` allows. A `free` family's trials do not count."""
        counted = (family for family in self._runner.families.values() if not family.free)
        tried = sum(len(self._trials.of(family.name)) for family in counted)
        return self._budget.most_trials - tried

    def _slices(self, executor: Executor) -> Iterator[tuple[Trial, float]]:
        """Run slices until none is left, and yield each one's trial and the ensemble's score."""
        trials, selector = self._trials, self._selector
        while trial := executor.advance(self):
            if not self._would_refit_folds(trial):
                trial.fold_models = 1
            before = self._ensemble
            self._ensemble = selector.ensemble(trials)
            trial.gain += max(0, 1 - self._ensemble.error / before.error)
            # Storing may bar the family's weaker trials from the ensemble, and returns those.
            if trials.store(trial, self._ensemble.weights):
                self._ensemble = selector.ensemble(trials)  # As a resumed search would find it.
            outcome = trial.error or f"{self._data.metric} {trial.score:.6g}"
            logger.info(f"trial {trial.number}, {trial.title}: {outcome} in {trial.seconds:.1f} s")
            yield trial, selector.score(self._ensemble)

    def _would_refit_folds(self, trial: Trial) -> bool:
        """Tell whether one model should replace the trial's fold models, if it is exported."""
        has_time = fold_refit_seconds([trial]) <= self._budget.most_for_fold_refits
        return has_time and trial.microseconds > _CHEAP_MICROSECONDS

    def _seconds_left(self, members: list[Trial]) -> float:
        """Return what further slices may take, leaving enough to refit and export these members."""
        seconds = self._budget.left - self._budget.margin - self._budget.for_finishing(members)
        if not self._data.plan.refits:
            return seconds - self._budget.for_fold_refits(members)
        of_members = sum(member.seconds for member in members)
        # New members will need refitting too. As much of the time to come is expected to go into
        # members as has so far, and at first all of it.
        of_trials = sum(trial.seconds for trial in self._trials.all)
        joining_share = of_members / of_trials if of_members else 1
        return (seconds - REFIT_COST * of_members) / (1 + REFIT_COST * joining_share)
