"""Which candidate runs next, and for how long."""

from collections import Counter
from dataclasses import replace

from models.members.problem import Problem, Recipe
from trainer.search.budget import Budget
from trainer.search.latency import Latency
from trainer.search.portfolio import Line, lines, may_take_logarithm
from trainer.search.selection import choose, objective_for
from trainer.search.trials import Trial, Trials
from utils.log import logger

_REFIT_COST = 1.2  # Of a member's first run.
_PATIENCE = 12  # A timed search ends early after this many variants in a row go unused.


class Search:
    """Each choice follows from the trials so far, so a resumed search makes the same ones."""

    def __init__(
        self, name: str, problem: Problem, trials: Trials, budget: Budget, *, refits: bool
    ) -> None:
        self._problem, self._trials, self._budget, self._refits = problem, trials, budget, refits
        self._objective = objective_for(problem, problem.head.metric)
        self._lines = lines(name, problem)
        self._opening = [(line.recipe, line.share) for line in self._lines]
        if may_take_logarithm(problem):
            recipe, share = self._opening[0]
            self._opening[:1] = [(recipe, min(share, 0.5)), (replace(recipe, log=True), share)]
        self._boost = 1 if name == "auto" else 4

    def run(self, latency: Latency | None) -> None:
        trials = self._trials
        while True:
            weights = choose(trials.finished, self._objective) if trials.finished else {}
            seconds = self._seconds([trials.all[number - 1] for number in weights])
            opening = len(trials.all) < len(self._opening)
            needed = opening and not weights
            if not (needed or self._budget.allows(len(trials.all), seconds)):
                return
            planned = self._opener(seconds) if opening else self._variant(weights, seconds)
            if planned is None:
                return
            trial = trials.run(*planned)
            outcome = trial.error or f"{self._problem.head.metric} {trial.loss:.6g}"
            logger.info(f"trial {trial.number}, {trial.title}: {outcome} in {trial.seconds:.1f} s")
            if latency and trial.error is None:
                latency.alone(trial)

    def _seconds(self, members: list[Trial]) -> float:
        """What the next trial may take, leaving enough to finish."""
        seconds = self._budget.left - self._budget.for_finishing(members)
        if not self._refits:
            return seconds
        return (seconds - _REFIT_COST * sum(each.seconds for each in members)) / (1 + _REFIT_COST)

    def _opener(self, seconds: float) -> tuple[Recipe, float]:
        done = self._trials.all
        recipe, share = self._opening[len(done)]
        if len(done) > 1 and self._opening[1][0].log:
            recipe = replace(recipe, log=self._logarithm_is_better())
        return recipe, seconds * min(1, share * self._boost)

    def _logarithm_is_better(self) -> bool:
        plain, log = self._trials.all[:2]
        return log.loss is not None and (plain.loss is None or log.loss < plain.loss)

    def _variant(self, weights: dict[int, float], seconds: float) -> tuple[Recipe, float] | None:
        """From the line with the most weight in the ensemble for the trials it has had."""
        trials = self._trials.all
        if not weights or (
            self._budget.limit < float("inf") and len(trials) - max(weights) >= _PATIENCE
        ):
            return None
        tried, earned = Counter(trial.recipe.name for trial in trials), dict[str, float]()
        for number, weight in weights.items():
            name = trials[number - 1].recipe.name
            earned[name] = earned.get(name, 0) + weight
        quickest = {line.recipe.name: self._quickest(line) for line in self._lines}
        open_lines = [
            line
            for line in self._lines
            if line.variants and quickest[line.recipe.name] < 2 * seconds
        ]
        if not open_lines:
            return None
        line = max(
            open_lines,
            key=lambda line: (earned.get(line.recipe.name, 0) + 0.1) / tried[line.recipe.name],
        )
        number = tried[line.recipe.name]
        recipe = line.variant(number)
        if len(self._opening) > 1 and self._opening[1][0].log:  # Alternate, for diversity.
            recipe = replace(recipe, log=self._logarithm_is_better() != (number % 2 == 1))
        return recipe, min(seconds, max(seconds / 2, 1.5 * quickest[line.recipe.name]))

    def _quickest(self, line: Line) -> float:
        return min(
            each.seconds for each in self._trials.all if each.recipe.name == line.recipe.name
        )
