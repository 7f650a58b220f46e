"""The loop of a search: schedule a slice, run it, choose the ensemble again, store the trial."""

import math
import time
from collections.abc import Iterator

from models.learners.contract import Learner
from models.learners.fold_data import FoldData
from trainer.fitting.search.budget import SHORTEST_SEARCH, Budget
from trainer.fitting.search.families import Hyperparameters
from trainer.fitting.search.portfolio import own_families, requested_families
from trainer.fitting.search.scheduler import Scheduler
from trainer.fitting.search.selection import Selector
from trainer.fitting.search.trials import Trial, Trials
from trainer.job.options import TrainOptions
from utils.log import logger, notice

_REFIT_COST = 1.5  # Of a member's first run.
_PATIENCE = 200  # A timed search ends early after this many candidates in a row go unused.


class Search:
    def __init__(
        self, options: TrainOptions, data: FoldData, trials: Trials, budget: Budget
    ) -> None:
        self._data, self._trials, self._budget = data, trials, budget
        self._requested, own = requested_families(options), own_families(options, data)
        self._families = {family.name: family for family in self._requested + own}
        whole = budget.limit if budget.limit == math.inf else budget.spent_before + self._left([])
        whole = max(whole, SHORTEST_SEARCH)
        self._scheduler = Scheduler(self._requested, own, trials, options.seed, whole)

    def run(self, selector: Selector) -> Iterator[tuple[Trial, float]]:
        """Yields each slice's trial, and the ensemble's score with it.

        Goes past the budget only for its first second, and while there is no model at all.
        """
        trials, budget = self._trials, self._budget
        ensemble = selector.ensemble(trials)
        while True:
            owed = SHORTEST_SEARCH - sum(trial.seconds for trial in trials.all)
            left = max(0, owed, self._left(ensemble.members) - selector.seconds(trials))
            idle = budget.limit < math.inf and len(trials.all) - max(ensemble.weights) >= _PATIENCE
            may_start = not trials.finished or (len(trials.all) < budget.most_trials and not idle)
            if not (planned := self._scheduler.next(ensemble.weights, left, may_start=may_start)):
                break
            trial = planned.continues or trials.new(planned.hyperparameters)
            learner, deadline = self.learner(trial.hyperparameters), time.monotonic() + left
            trials.run(trial, learner, planned.seconds, deadline)
            before, ensemble = ensemble, selector.ensemble(trials)
            trial.gain += max(0, 1 - ensemble.error / before.error)
            if trials.store(trial, ensemble.weights):
                ensemble = selector.ensemble(trials)  # As a resumed search would find it.
            outcome = trial.error or f"{self._data.metric} {trial.score:.6g}"
            logger.info(f"trial {trial.number}, {trial.title}: {outcome} in {trial.seconds:.1f} s")
            yield trial, selector.score(ensemble)
        trials.close()
        for family in (family for family in self._requested if not trials.of(family.name)):
            notice(f"the search never reached {family.name}. Raise --time_limit or --max_trials.")

    def learner(self, hyperparameters: Hyperparameters) -> Learner:
        return self._families[hyperparameters.name].learner_for(hyperparameters.settings)

    def _left(self, members: list[Trial]) -> float:
        """What further slices may take, leaving enough to finish with these members."""
        seconds = self._budget.left - self._budget.for_finishing(members)
        if not self._data.plan.refits:
            return seconds
        return (seconds - _REFIT_COST * sum(each.seconds for each in members)) / (1 + _REFIT_COST)
