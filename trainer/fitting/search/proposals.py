"""Proposing a family's next candidate in a search.

A *family* is a kind of model, such as boosted trees. A *candidate* is one choice of its settings,
and a *trial* is a candidate with its results. A candidate also learns one variant of the *head*,
the task's loss and outputs, such as the variant that learns the labels' logarithms.

The next candidate is one of the family's initial configurations, or else a draw from its space by
Optuna. Under a time limit it may also *refine* a good earlier candidate, by training it again more
slowly. A *quick* candidate is one that refines no other.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from models.learners.contract import Settings
from trainer.fitting.search.families import Hyperparameters, ModelFamily, Range, Space
from trainer.fitting.search.trials import Trial

# Without a time limit, no candidate is refined, so each trains so many times as long.
_UNTIMED_FACTOR = 2
_LEAST_FACTOR, _MOST_FACTOR = 1.8, 4  # How many times as long a refined candidate may train.
# Without a time limit, a proposal ignores so many of its family's last trials. A cluster can then
# run it beside them, and still get the same model as one machine would.
_LAG = 2
_COMPARED_FIRST = 3  # So many quick candidates come before any is refined, unless they are slow.
_REFINING = 1.5  # Refining may take so many times the seconds of the quick candidates.
# Draws are random until so many trials are known. With fewer, Optuna's sampler repeats the best
# settings or goes to a corner of the space.
_RANDOM_FIRST = 8
# Few trials say little of a wide space, so a draw stays near the best settings: on either side of
# them, within this share of each range on the logarithmic scale.
_REACH = 0.22
_WIDE_EVERY = 4  # But every fourth draw is from the whole space.


class Proposals:
    """Proposes candidates. Each follows from the trials so far, so a resume gets the same ones.

    In the methods, `trials` are one family's, and `best_head` is the index of the head's best
    variant so far.

    Args:
        heads: How many variants of the head a candidate can learn.
        most_microseconds: What a row may cost to serve, which bounds refining.
        timed: Whether the search has a time limit.
    """

    def __init__(self, heads: int, seed: int, most_microseconds: float, *, timed: bool) -> None:
        self._heads, self._seed, self._timed = heads, seed, timed
        self._most_microseconds = most_microseconds

    def has_more(self, family: ModelFamily, trials: Sequence[Trial]) -> bool:
        """Tell whether the family has a space to draw from, or an untried configuration."""
        return bool(family.space or _untried_configs(family, trials))

    def initial(self, family: ModelFamily, number: int, head: int) -> Hyperparameters:
        """Return the candidate of one of a family's initial configurations."""
        return self._candidate(family, family.initial_configs[number], head, seed=number)

    def new(self, family: ModelFamily, trials: Sequence[Trial], best_head: int) -> Hyperparameters:
        return next(self.ahead(family, trials, best_head))

    def ahead(
        self, family: ModelFamily, trials: Sequence[Trial], best_head: int
    ) -> Iterator[Hyperparameters]:
        """Yield the family's next candidates, as far as they are known without further results.

        Initial configurations take turns at the head's variants, two at a time.
        """
        untried = _untried_configs(family, trials)
        for number in untried:
            yield self.initial(family, number, (best_head + number // 2) % self._heads)
        if not family.space:
            return
        lag = 0 if self._timed else _LAG
        # `further` counts the candidates that come before this one and have not yet begun.
        for further in range(len(untried), lag + 1):
            known = trials[: max(0, len(trials) + further - lag)]
            number = len(_used_seeds(trials)) + further
            yield self._drawn(family, known, number, seed=len(trials) + further)

    def refined(
        self,
        family: ModelFamily,
        trials: Sequence[Trial],
        weights: dict[int, float],
        seconds: float,
    ) -> Hyperparameters | None:
        """Return a good quick candidate, slowed to fill these seconds, or None if none is due.

        A good one is in the best third, or is in the ensemble, whose `weights` are by trial number.
        Each is refined once.
        """
        quick, slow = _quick(trials), [x for x in trials if x.hyperparameters.refines]
        comparing, refining = sum(x.seconds for x in quick), sum(x.seconds for x in slow)
        if not (self._timed and family.slower) or refining > _REFINING * comparing:
            return None
        if len(quick) < _COMPARED_FIRST and comparing < seconds / 2:
            return None
        done = {trial.hyperparameters.refines for trial in slow}
        for rank, trial in enumerate(sorted(quick, key=lambda x: x.loss or 0)):
            is_good = rank < max(1, len(quick) // 3) or trial.number in weights
            # A longer training makes a larger model, so the cost of serving bounds the factor too.
            room = self._most_microseconds / max(trial.microseconds, 0.01)
            factor = min(_MOST_FACTOR, room, seconds / max(trial.seconds, 0.01))
            if is_good and factor >= _LEAST_FACTOR and not (trial.paused or trial.number in done):
                original = trial.hyperparameters
                settings = family.slower(original.settings, factor)
                return replace(
                    original,
                    settings=settings,
                    seed=len(trials),
                    refines=trial.number,
                    is_inherited=False,
                )
        return None

    def _drawn(
        self, family: ModelFamily, known: Sequence[Trial], number: int, seed: int
    ) -> Hyperparameters:
        """Return the family's candidate of this number, drawn in the light of the known trials."""
        space = {**family.space, "head": tuple(range(self._heads))}
        told = _quick(known)
        if told and number % _WIDE_EVERY:
            space = _around(space, min(told, key=lambda x: x.loss or 0).hyperparameters.settings)
        changes = _ask_optuna(space, told, seed=[self._seed, number])
        head = changes.pop("head")
        return self._candidate(family, changes, head, seed)

    def _candidate(
        self, family: ModelFamily, changes: Settings, head: int, seed: int
    ) -> Hyperparameters:
        """Return the candidate that has the family's settings with these `changes`."""
        settings = family.settings | changes
        if family.slower and not self._timed:
            settings = family.slower(settings, _UNTIMED_FACTOR)
        return Hyperparameters(family.name, settings, head, seed)


def _quick(trials: Sequence[Trial]) -> list[Trial]:
    """Return the trials that have a result, and that refine no other."""
    return [x for x in trials if x.loss is not None and not x.hyperparameters.refines]


def _used_seeds(trials: Sequence[Trial]) -> set[int]:
    """Return the unrefined trials' seeds. That of an initial configuration is its number."""
    return {x.hyperparameters.seed for x in trials if not x.hyperparameters.refines}


def _untried_configs(family: ModelFamily, trials: Sequence[Trial]) -> list[int]:
    """Return the numbers of the initial configurations that no trial has run."""
    return sorted(set(range(len(family.initial_configs))) - _used_seeds(trials))


def _around(space: Space, best: Settings) -> dict[str, Any]:
    """Return the space with each range narrowed to the neighbourhood of the best settings."""

    def near(values: Range, middle: float) -> Range:
        factor = (values.high / values.low) ** _REACH
        middle = np.clip(middle, values.low, values.high)
        ends = max(values.low, middle / factor), min(values.high, middle * factor)
        return Range(*(round(end) if isinstance(values.low, int) else float(end) for end in ends))

    return {
        name: near(values, best[name]) if isinstance(values, Range) and name in best else values
        for name, values in space.items()
    }


def _ask_optuna(space: Space, told: Sequence[Trial], seed: list[int]) -> Settings:
    """Return the settings that a tree-structured Parzen estimator would try after these trials."""
    import optuna  # Short searches never get this far.
    from optuna import distributions

    def distribution(values: Range | Sequence[float]) -> distributions.BaseDistribution:
        if not isinstance(values, Range):
            return distributions.CategoricalDistribution(values)
        if isinstance(values.low, int):
            return distributions.IntDistribution(values.low, int(values.high), log=True)
        return distributions.FloatDistribution(values.low, values.high, log=True)

    by_name = {name: distribution(values) for name, values in space.items()}
    sampler_seed = int(np.random.default_rng(seed).integers(2**31))
    sampler = optuna.samplers.TPESampler(
        n_startup_trials=_RANDOM_FIRST, seed=sampler_seed, multivariate=False
    )
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=sampler)
    optuna.logging.set_verbosity(verbosity)
    for trial in told:
        settings = trial.hyperparameters.settings | {"head": trial.hyperparameters.head}
        known = {name: x for name, x in settings.items() if name in space and x in space[name]}
        used = {name: by_name[name] for name in known}
        study.add_trial(optuna.create_trial(params=known, distributions=used, value=trial.loss))
    asked = study.ask(by_name).params
    return {name: float(f"{x:.3g}") if isinstance(x, float) else x for name, x in asked.items()}
