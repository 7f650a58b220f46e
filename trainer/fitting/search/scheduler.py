"""Which candidate gets the next slice of time, and how long that is."""

import math
import statistics
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from trainer.fitting.search.families import Hyperparameters, ModelFamily
from trainer.fitting.search.proposals import Proposals
from trainer.fitting.search.trials import Trial, Trials

_RECENT = 3  # So many of a family's last trials show what it still gains.
_IDLE = 0.7  # What is left of a merit after each of those that gained nothing.
_LEAST_MERIT = 0.01
_PROMISE = 0.4  # The merit of a family that has earned nothing, but whose loss may be the least.
_NEAR = 0.06  # Promise fades over this share of what the best model gains on the constant.


@dataclass(frozen=True)
class Slice:
    """So many seconds for a new candidate, or for the trial that it `continues`."""

    family: ModelFamily
    hyperparameters: Hyperparameters
    seconds: float
    continues: Trial | None = None


class Scheduler:
    """Every family opens once. From then on, each gets time in proportion to its merit.

    `whole` is the seconds of the whole search. If that is infinite, trials count in place of
    seconds, and each runs to its end.
    """

    def __init__(
        self,
        requested: Sequence[ModelFamily],
        own: Sequence[ModelFamily],
        trials: Trials,
        seed: int,
        whole: float,
    ) -> None:
        self._requested, self._own, self._trials = requested, own, trials
        self._timed = whole < math.inf
        self._proposals = Proposals(
            len(trials.heads), seed, trials.most_microseconds, timed=self._timed
        )
        # With few families, each takes longer slices.
        self._whole = whole * max(1, 0.3 / sum(family.share for family in [*requested, *own]))

    def next(
        self, weights: dict[int, float], left: float, paused: Collection[Trial], *, may_start: bool
    ) -> Slice | None:
        """The slice to run now, if any.

        `weights` are the ensemble's by trial number, and `left` is the seconds to hand out.

        Only the `paused` trials can go on.
        """
        if may_start and (opening := next(self._openings(left), None)):
            return opening
        may_start = may_start and bool(self._trials.finished)  # Else every opener has failed.
        for family in self._in_turn(weights, left, paused):
            planned = self._continued(family, weights, left, paused)
            if planned := planned or (self._started(family, weights, left) if may_start else None):
                return planned
        return None

    def likely(self, weights: dict[int, float]) -> Iterator[Slice]:
        """The slices that may be asked for later, the likeliest first.

        Without a clock, a family's next candidates follow from its own trials alone.
        """
        yield from self._openings(math.inf)

        def ahead(family: ModelFamily) -> Iterator[Slice]:
            own = self._trials.of(family.name)
            for candidate in self._proposals.ahead(family, own, self._best_head()):
                yield Slice(family, candidate, math.inf)

        by_family = map(ahead, self._in_turn(weights, math.inf, ()))
        yield from filter(None, chain(*zip_longest(*by_family)))

    def _in_turn(
        self, weights: dict[int, float], left: float, paused: Collection[Trial]
    ) -> list[ModelFamily]:
        tried = [x for x in (*self._requested, *self._own) if self._trials.of(x.name)]
        return sorted(tried, key=lambda x: self._spent(x) / self._merit(x, weights, left, paused))

    def _openings(self, left: float) -> Iterator[Slice]:
        """The user's candidates go first. Our first family tries each variant of the head."""
        trials = self._trials
        for family in sorted((*self._requested, *self._own), key=lambda each: not each.free):
            done, first = len(trials.of(family.name)), family is self._own[0]
            for variant in range(done, len(trials.heads) if first else 1):
                if left >= family.least_seconds or not (trials.finished or trials.running):
                    head = variant if first else self._best_head()
                    candidate = self._proposals.opening(family, 0, head)
                    yield Slice(family, candidate, min(left, family.share * self._whole))

    def _continued(
        self, family: ModelFamily, weights: dict[int, float], left: float, paused: Collection[Trial]
    ) -> Slice | None:
        """A paused trial goes on for twice as long, if its curve may take it past its siblings."""
        own = self._trials.of(family.name)
        if not (trial := next((x for x in reversed(own) if x in paused), None)):
            return None
        others = (x.loss for x in own if x is not trial and x.loss is not None)
        least = min(others, default=math.inf)
        hopeful = trial.loss is None or trial.outlook(left / 3) < least or trial.number in weights
        if not (hopeful and left > trial.last_seconds * 0.7):
            return None
        seconds = max(2 * trial.last_seconds, family.share * self._whole)
        if left < 3 * seconds:  # There is no room for a longer one after it.
            seconds = min(left, max(seconds, min(1.5 * seconds, 0.75 * left)))
        return Slice(family, trial.hyperparameters, seconds, trial)

    def _started(self, family: ModelFamily, weights: dict[int, float], left: float) -> Slice | None:
        own, share = self._trials.of(family.name), family.share * self._whole
        seconds = min(left, 3 * share)
        if refined := self._proposals.refined(family, own, weights, 0.8 * seconds):
            return Slice(family, refined, min(left, 1.3 * seconds))
        usual = statistics.median(x.seconds for x in own if not x.hyperparameters.refines)
        if left < max(family.least_seconds, usual) or not self._proposals.has_more(family, own):
            return None
        candidate = self._proposals.new(family, own, self._best_head())
        return Slice(family, candidate, min(left, max(share, min(usual, 2 * share))))

    def _spent(self, family: ModelFamily) -> float:
        own = self._trials.of(family.name)
        seconds = sum(x.seconds + self._trials.running.get(x, 0) for x in own)
        return seconds + 0.01 * self._whole if self._timed else len(own)

    def _merit(
        self, family: ModelFamily, weights: dict[int, float], left: float, paused: Collection[Trial]
    ) -> float:
        """Its weight in the ensemble, its share of recent gains, and what its curve promises."""
        trials, own = self._trials, self._trials.of(family.name)
        gains = {
            each.name: sum(x.gain for x in trials.of(each.name)[1:][-_RECENT:])
            for each in self._own
        }
        earned = sum(weights.get(x.number, 0) for x in own)
        earned += 0.5 * gains.get(family.name, 0) / (sum(gains.values()) or 1)
        best = min(x.loss for x in (trials.constant, *trials.all) if x.loss is not None)
        near = best * (0.004 + _NEAR * (1 - best / (trials.constant.loss or 1))) + 1e-12
        behind = max(0, min(x.outlook(left if x in paused else 0) for x in own) - best)
        idle = sum(not x.gain for x in own[1:][-_RECENT:])
        promise = _PROMISE / (1 + (behind / near) ** 2)
        return family.appetite * (earned + promise) * _IDLE**idle + _LEAST_MERIT

    def _best_head(self) -> int:
        tried = self._trials.of(self._own[0].name)[: len(self._trials.heads)]
        return min(tried, key=Trial.outlook).hyperparameters.head if tried else 0
