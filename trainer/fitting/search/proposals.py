"""A family's next candidate: an opener, a slower run of a good one, or Optuna's choice."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from models.learners.contract import Settings
from trainer.fitting.search.families import Hyperparameters, ModelFamily, Range, Space
from trainer.fitting.search.trials import Trial

_UNTIMED_FACTOR = 2  # Without a clock, no candidate is refined, so each runs this much more slowly.
_LEAST_FACTOR, _MOST_FACTOR = 1.8, 4
# Without a clock, a proposal ignores so many of its family's last trials, so that a cluster can run
# it beside them and still get the model of one machine.
_LAG = 2
_COMPARED_FIRST = 3
_REFINING = 1.5  # Its time, over that of comparing quick candidates.
_RANDOM_FIRST = 8  # Told of fewer trials, the sampler repeats the best or flees to a corner.
# Few trials say little of a wide space, so most draws stay within this share of it of the best.
_REACH, _EVERY_WIDE = 0.22, 4


class Proposals:
    """Each follows from the trials so far, so a resumed search gets the same ones."""

    def __init__(self, heads: int, seed: int, most_microseconds: float, *, timed: bool) -> None:
        self._heads, self._seed, self._timed = heads, seed, timed
        self._most_microseconds = most_microseconds

    def has_more(self, family: ModelFamily, own: Sequence[Trial]) -> bool:
        return bool(family.space) or bool(_unopened(family, own))

    def opening(self, family: ModelFamily, number: int, head: int) -> Hyperparameters:
        return self._candidate(family, family.openers[number], head, seed=number)

    def new(self, family: ModelFamily, own: Sequence[Trial], best_head: int) -> Hyperparameters:
        return next(self.ahead(family, own, best_head))

    def ahead(
        self, family: ModelFamily, own: Sequence[Trial], best_head: int
    ) -> Iterator[Hyperparameters]:
        """The next candidates that are known. Openers take turns at the head's variants."""
        unopened, lag = _unopened(family, own), 0 if self._timed else _LAG
        for number in unopened:
            yield self.opening(family, number, (best_head + number // 2) % self._heads)
        for further in range(len(unopened), lag + 1) if family.space else ():
            known = own[: max(0, len(own) + further - lag)]
            yield self._proposed(family, known, len(_opened(own)) + further, len(own) + further)

    def _proposed(
        self, family: ModelFamily, known: Sequence[Trial], number: int, seed: int
    ) -> Hyperparameters:
        space = {**family.space, "head": tuple(range(self._heads))}
        told = [x for x in known if x.loss is not None and not x.hyperparameters.refines]
        if told and number % _EVERY_WIDE:
            space = _around(space, min(told, key=lambda x: x.loss or 0).hyperparameters.settings)
        chosen = _asked(space, told, seed=[self._seed, number])
        head = chosen.pop("head")
        return self._candidate(family, chosen, head, seed)

    def refined(
        self, family: ModelFamily, own: Sequence[Trial], weights: dict[int, float], seconds: float
    ) -> Hyperparameters | None:
        """The best quick candidate, slowed as far as time and its size allow, if it is its turn."""
        quick = [x for x in own if x.loss is not None and not x.hyperparameters.refines]
        slow = [x for x in own if x.hyperparameters.refines]
        comparing, refining = (sum(x.seconds for x in each) for each in (quick, slow))
        if not (self._timed and family.slower) or refining > _REFINING * comparing:
            return None
        if len(quick) < _COMPARED_FIRST and comparing < seconds / 2:
            return None
        best = sorted(quick, key=lambda x: x.loss or 0)[: max(1, len(quick) // 3)]
        done = {x.hyperparameters.refines for x in slow}
        worthy = [x for x in quick if (x in best or x.number in weights) and x.number not in done]
        for trial in sorted(worthy, key=lambda x: x.loss or 0):
            room = self._most_microseconds / max(trial.microseconds, 0.01)
            factor = min(_MOST_FACTOR, room, seconds / max(trial.seconds, 0.01))
            if factor >= _LEAST_FACTOR and not trial.paused:
                settings = family.slower(trial.hyperparameters.settings, factor)
                return replace(
                    trial.hyperparameters, settings=settings, seed=len(own), refines=trial.number
                )
        return None

    def _candidate(
        self, family: ModelFamily, changes: Settings, head: int, seed: int
    ) -> Hyperparameters:
        settings = family.settings | changes
        if family.slower and not self._timed:
            settings = family.slower(settings, _UNTIMED_FACTOR)
        return Hyperparameters(family.name, settings, head, seed)


def _opened(own: Sequence[Trial]) -> set[int]:
    """The seeds in use, which number the openers."""
    return {x.hyperparameters.seed for x in own if not x.hyperparameters.refines}


def _unopened(family: ModelFamily, own: Sequence[Trial]) -> list[int]:
    """The numbers of the openers that are still to run.

    One that a worker lost may leave a gap.
    """
    return sorted(set(range(len(family.openers))) - _opened(own))


def _around(space: Space, best: Settings) -> dict[str, Any]:
    def near(values: Range, middle: float) -> Range:
        factor, middle = (
            (values.high / values.low) ** _REACH,
            np.clip(middle, values.low, values.high),
        )
        ends = max(values.low, middle / factor), min(values.high, middle * factor)
        return Range(*(round(x) if isinstance(values.low, int) else float(x) for x in ends))

    return {
        x: near(y, best[x]) if isinstance(y, Range) and x in best else y for x, y in space.items()
    }


def _asked(space: Space, told: Sequence[Trial], seed: list[int]) -> Settings:
    """What a tree-structured Parzen estimator would try after these trials."""
    import optuna  # Short searches never get this far.
    from optuna import distributions

    def distribution(values: Range | Sequence[float]) -> distributions.BaseDistribution:
        if not isinstance(values, Range):
            return distributions.CategoricalDistribution(values)
        if isinstance(values.low, int):
            return distributions.IntDistribution(values.low, int(values.high), log=True)
        return distributions.FloatDistribution(values.low, values.high, log=True)

    every = {name: distribution(values) for name, values in space.items()}
    own_seed = int(np.random.default_rng(seed).integers(2**31))
    sampler = optuna.samplers.TPESampler(
        n_startup_trials=_RANDOM_FIRST, seed=own_seed, multivariate=False
    )
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=sampler)
    optuna.logging.set_verbosity(verbosity)
    for trial in told:
        settings = trial.hyperparameters.settings | {"head": trial.hyperparameters.head}
        known = {x: y for x, y in settings.items() if x in space and y in space[x]}
        used = {name: every[name] for name in known}
        study.add_trial(optuna.create_trial(params=known, distributions=used, value=trial.loss))
    asked = study.ask(every).params
    return {x: float(f"{y:.3g}") if isinstance(y, float) else y for x, y in asked.items()}
