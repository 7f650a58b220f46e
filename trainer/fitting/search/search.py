"""Which candidate runs next, and for how long."""

import math
from collections.abc import Iterator
from dataclasses import replace

from models.learners.contract import Learner
from models.learners.fold_data import FoldData
from trainer.fitting.search.budget import Budget
from trainer.fitting.search.portfolio import (
    Hyperparameters,
    ModelFamily,
    own_families,
    requested_families,
)
from trainer.fitting.search.selection import Selector
from trainer.fitting.search.trials import Trial, Trials
from trainer.job.options import TrainOptions
from utils.log import logger, notice

Planned = tuple[Hyperparameters, float]  # A candidate, and the seconds that it may take.

_REFIT_COST = 1.5  # Of a member's first run.
_PATIENCE = 12  # A timed search ends early after this many candidates in a row go unused.
_OUTCLASSED = 1.12  # A learner whose best loss is this far above the best gets no more families.


class Search:
    """Each choice follows from the trials so far, so a resumed search makes the same ones."""

    def __init__(
        self, options: TrainOptions, data: FoldData, trials: Trials, budget: Budget
    ) -> None:
        self._data, self._trials, self._budget = data, trials, budget
        self._requested, self._own = requested_families(options), own_families(options, data)
        self._families = {family.name: family for family in self._requested + self._own}
        # With fewer families, each may take more of the time.
        self._stretch = max(1, 1 / sum(family.share for family in self._own))

    def run(self, selector: Selector) -> Iterator[Trial]:
        """Yields each trial. Goes past the budget only while there is no model at all."""
        trials = self._trials
        while True:
            weights = selector.weights(trials.finished) if trials.finished else {}
            selecting = selector.seconds(trials.finished) if weights else 0
            seconds = self._seconds([trials.all[number - 1] for number in weights]) - selecting
            if weights and not self._budget.allows(len(trials.all), seconds):
                break
            if not (planned := self._opener(seconds) or self._variant(weights, seconds)):
                break
            trial = trials.run(planned[0], self.learner(planned[0]), planned[1])
            outcome = trial.error or f"{self._data.metric} {trial.score:.6g}"
            logger.info(f"trial {trial.number}, {trial.title}: {outcome} in {trial.seconds:.1f} s")
            yield trial
        for family in (family for family in self._requested if not self._of(family)):
            notice(f"the search never reached {family.name}. Raise --time_limit or --max_trials.")

    def learner(self, hyperparameters: Hyperparameters) -> Learner:
        return self._families[hyperparameters.name].learner(
            hyperparameters.settings, hyperparameters.generated
        )

    def _seconds(self, members: list[Trial]) -> float:
        """What the next trial may take, leaving enough to finish."""
        seconds = self._budget.left - self._budget.for_finishing(members)
        if not self._data.plan.refits:
            return seconds
        return (seconds - _REFIT_COST * sum(each.seconds for each in members)) / (1 + _REFIT_COST)

    def _opener(self, seconds: float) -> Planned | None:
        """The user's candidates go first. Then our first family tries each variant of the head."""
        for family in self._requested:
            if not self._of(family):
                return family.candidate(0), seconds * family.share
        first, heads = self._own[0], len(self._trials.heads)
        if (done := len(self._of(first))) < heads:
            share = min(first.share * self._stretch, (done + 1) / heads)
            return replace(first.candidate(0), head=done), seconds * share
        for family in self._own:
            if not self._of(family) and not self._is_outclassed(family):
                hyperparameters = replace(family.candidate(0), head=self._best_head())
                return hyperparameters, seconds * min(1, family.share * self._stretch)
        return None

    def _variant(self, weights: dict[int, float], seconds: float) -> Planned | None:
        """From the family with the most weight in the ensemble for the trials it has had."""
        timed = self._budget.limit < math.inf
        if not weights or (timed and len(self._trials.all) - max(weights) >= _PATIENCE):
            return None

        def usual(family: ModelFamily) -> float:
            """The seconds of its first trial, or of a quicker one that ran its course."""
            first, *later = self._of(family)
            return min([first.seconds, *(trial.seconds for trial in later if not trial.cut_short)])

        def promise(family: ModelFamily) -> float:
            earned = sum(weights.get(trial.number, 0) for trial in self._of(family))
            return (earned + 0.1) / len(self._of(family))

        tried = [family for family in self._own if family.variants and self._of(family)]
        affordable = [family for family in tried if usual(family) < 4 * seconds]
        if not affordable:
            return None
        family = max(affordable, key=promise)
        number = len(self._of(family))
        head = (self._best_head() + number) % len(self._trials.heads)  # They take turns.
        hyperparameters = replace(family.candidate(number), head=head)
        return hyperparameters, min(seconds, max(seconds / 2, 1.5 * usual(family)))

    def _of(self, family: ModelFamily) -> list[Trial]:
        return [trial for trial in self._trials.all if trial.hyperparameters.name == family.name]

    def _is_outclassed(self, family: ModelFamily) -> bool:
        finished = self._trials.finished
        alike = (
            x for x in finished if self._families[x.hyperparameters.name].learner is family.learner
        )
        own = min((trial.loss or 0 for trial in alike), default=0)
        return own > _OUTCLASSED * min((trial.loss or 0 for trial in finished), default=0)

    def _best_head(self) -> int:
        tried = self._of(self._own[0])[: len(self._trials.heads)]
        return min(tried, key=lambda x: math.inf if x.loss is None else x.loss).hyperparameters.head
