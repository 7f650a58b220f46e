"""Deciding which of a search's candidates gets the next slice of time, and how long that is.

A family is a kind of model, and a candidate is a family with chosen hyperparameters. A trial is the
training of one candidate. It runs in one or more slices of time, and is paused between them. A
family's `share` is the part of the search's time that its first slice gets.

A family's *merit* is its claim on the time. The family that has had least for its merit goes next.
"""

import math
import statistics
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

from trainer.fitting.search.families import Hyperparameters, ModelFamily
from trainer.fitting.search.proposals import Proposals
from trainer.fitting.search.trials import Trial, Trials

_RECENT = 3  # So many of a family's last trials show what it still gains.
_IDLE = 0.7  # A merit is multiplied by this for each of those trials that gained nothing.
_LEAST_MERIT = 0.01  # So that every family gets another turn in the end.
_GAINS_MERIT = 0.5  # Shared out between the families by their recent gains.
_PROMISE = 0.4  # The merit of a family that has earned nothing, but whose loss may be the least.
# The promise halves where a family's loss exceeds the best by the sum of two margins.
_NEAR = 0.06  # One is this share of what the best model gains on predicting a constant.
_LEAST_NEAR = 0.004  # The other is this share of the best loss.
_LEAST_SHARES = 0.3  # Where the families' shares add up to less, each takes longer slices.
# A short search tries fewer candidates, not each for too little time to show its worth. So shares
# are of at least so many seconds, but never of more than this multiple of the search's time.
_USUAL_SECONDS, _MOST_STRETCH = 40, 3


@dataclass(frozen=True)
class Slice:
    """A plan to train a candidate for so many seconds, anew unless it `continues` a trial."""

    family: ModelFamily
    hyperparameters: Hyperparameters
    seconds: float
    continues: Trial | None = None


class Scheduler:
    """Gives every family one first slice, and from then on time in proportion to its merit.

    In the methods, `weights` are the ensemble's by trial number, `left` is the seconds to hand out,
    and `paused` are the trials that can go on.

    Args:
        requested: The families of `--candidates`.
        builtin: The other families.
        seconds: The time for the whole search. If it is infinite, trials count in place of seconds,
            and each runs to its end.
        inherited: The slices of a warm start, which come before the families' own.
    """

    def __init__(
        self,
        requested: Sequence[ModelFamily],
        builtin: Sequence[ModelFamily],
        trials: Trials,
        seed: int,
        seconds: float,
        inherited: Sequence[Slice] = (),
    ) -> None:
        self._inherited = inherited
        self._families, self._builtin, self._trials = [*requested, *builtin], builtin, trials
        self._timed = seconds < math.inf
        heads = len(trials.heads)
        self._proposals = Proposals(heads, seed, trials.most_microseconds, timed=self._timed)
        shares = sum(family.share for family in self._families)
        stretch = max(1, _LEAST_SHARES / shares, min(_MOST_STRETCH, _USUAL_SECONDS / seconds))
        self._seconds = seconds * stretch  # What the shares are shares of.

    def next(
        self, weights: dict[int, float], left: float, paused: Collection[Trial], *, may_start: bool
    ) -> Slice | None:
        """Return the slice to run now, if any. Without `may_start`, it is for no new candidate."""
        if may_start and (first := next(self._first_slices(left), None)):
            return first
        may_start = may_start and bool(self._trials.finished)  # Else every first slice has failed.
        for family in self._in_turn(weights, left, paused):
            planned = self._continuation(family, weights, left, paused)
            if may_start and not planned:
                planned = self._new_candidate(family, weights, left)
            if planned:
                return planned
        return None

    def likely(self, weights: dict[int, float]) -> Iterator[Slice]:
        """Yield the slices that an untimed search may ask for later, the likeliest first.

        Without a clock, a family's next candidates follow from its trials alone.
        """
        yield from self._first_slices(math.inf)

        def ahead(family: ModelFamily) -> Iterator[Slice]:
            trials = self._trials.of(family.name)
            for candidate in self._proposals.ahead(family, trials, self._best_head()):
                yield Slice(family, candidate, math.inf)

        by_family = map(ahead, self._in_turn(weights, math.inf, ()))
        yield from filter(None, chain(*zip_longest(*by_family)))  # The families take turns.

    def _in_turn(
        self, weights: dict[int, float], left: float, paused: Collection[Trial]
    ) -> list[ModelFamily]:
        """Return the families that have been tried, by how little they have had for their merit."""
        tried = [family for family in self._families if self._trials.of(family.name)]
        return sorted(tried, key=lambda x: self._spent(x) / self._merit(x, weights, left, paused))

    def _first_slices(self, left: float) -> Iterator[Slice]:
        """Yield the untried slices of a warm start, and then one for each untried family.

        The `free` families, which learn nothing, go first, then the user's, then the others. The
        first built-in family gets a slice for each variant of the head, to find the best. The head
        gives the targets and the loss, and a variant may put the label on another scale.

        A family is passed over if its `least_seconds` would take more than half of the time left.
        """
        trials = self._trials
        for planned in self._inherited:
            tried = (trial.hyperparameters.seed for trial in trials.of(planned.family.name))
            if planned.hyperparameters.seed not in tried and left >= planned.family.least_seconds:
                yield replace(planned, seconds=min(left, planned.seconds))
        for family in sorted(self._families, key=lambda family: not family.free):
            tries_heads = family is self._builtin[0]
            wanted = len(trials.heads) if tries_heads else 1
            for variant in range(len(trials.of(family.name)), wanted):
                if left >= 2 * family.least_seconds or not (trials.finished or trials.running):
                    head = variant if tries_heads else self._best_head()
                    candidate = self._proposals.initial(family, 0, head)
                    yield Slice(family, candidate, min(left, family.share * self._seconds))

    def _continuation(
        self, family: ModelFamily, weights: dict[int, float], left: float, paused: Collection[Trial]
    ) -> Slice | None:
        """Return a slice for the family's newest paused trial, as a rule twice as long as its last.

        The trial goes on only if it has no result yet, is in the ensemble, or may pass the family's
        other trials within a third of the time left. The time left must also exceed 0.7 of its last
        slice.
        """
        trials = self._trials.of(family.name)
        trial = next((trial for trial in reversed(trials) if trial in paused), None)
        if not trial:
            return None
        others = (x.loss for x in trials if x is not trial and x.loss is not None)
        may_lead = trial.projected_loss(left / 3) < min(others, default=math.inf)
        is_worth_it = trial.loss is None or trial.number in weights or may_lead
        if not is_worth_it or left <= 0.7 * trial.last_seconds:
            return None
        seconds = max(2 * trial.last_seconds, family.share * self._seconds)
        if left < 3 * seconds:  # There is no room for a longer one after it, so it may stretch.
            seconds = min(left, max(seconds, min(1.5 * seconds, 0.75 * left)))
        return Slice(family, trial.hyperparameters, seconds, trial)

    def _new_candidate(
        self, family: ModelFamily, weights: dict[int, float], left: float
    ) -> Slice | None:
        """Return the first slice of the family's next candidate, if it has one and there is time.

        A refined candidate is a good earlier one, trained again more slowly. It aims at 0.8 of the
        time of three first slices, and may overrun to 1.3 of that time. Any other candidate gets as
        long as the family's trials usually take, but between one first slice and two.
        """
        trials = self._trials.of(family.name)
        first_slice = family.share * self._seconds
        seconds = min(left, 3 * first_slice)
        if refined := self._proposals.refined(family, trials, weights, 0.8 * seconds):
            return Slice(family, refined, min(left, 1.3 * seconds))
        usual = statistics.median(x.seconds for x in trials if not x.hyperparameters.refines)
        if left < max(family.least_seconds, usual) or not self._proposals.has_more(family, trials):
            return None
        candidate = self._proposals.new(family, trials, self._best_head())
        return Slice(family, candidate, min(left, max(first_slice, min(usual, 2 * first_slice))))

    def _spent(self, family: ModelFamily) -> float:
        """Return the seconds that a family has had, plus a hundredth of the search's time.

        In an untimed search, return its number of trials.
        """
        trials = self._trials.of(family.name)
        seconds = sum(trial.seconds + self._trials.running.get(trial, 0) for trial in trials)
        return seconds + 0.01 * self._seconds if self._timed else len(trials)

    def _merit(
        self, family: ModelFamily, weights: dict[int, float], left: float, paused: Collection[Trial]
    ) -> float:
        """Return a family's claim on the time.

        It earns merit by its weight in the ensemble and by its share of recent gains. It gets more,
        its promise, if a trial's learning curve leads near the best loss. It loses some for each
        recent trial that gained nothing.
        """
        trials, constant = self._trials.of(family.name), self._trials.constant
        gains = {x.name: sum(self._recent_gains(x)) for x in self._builtin}
        earned = sum(weights.get(trial.number, 0) for trial in trials)
        earned += _GAINS_MERIT * gains.get(family.name, 0) / (sum(gains.values()) or 1)
        best = min(x.loss for x in (constant, *self._trials.all) if x.loss is not None)
        near = best * (_LEAST_NEAR + _NEAR * (1 - best / (constant.loss or 1))) + 1e-12
        behind = max(0, min(x.projected_loss(left if x in paused else 0) for x in trials) - best)
        promise = _PROMISE / (1 + (behind / near) ** 2)
        idle = self._recent_gains(family).count(0)
        return family.time_priority * (earned + promise) * _IDLE**idle + _LEAST_MERIT

    def _recent_gains(self, family: ModelFamily) -> list[float]:
        """Return what the family's last few trials gained the ensemble. Its first never counts."""
        return [trial.gain for trial in self._trials.of(family.name)[1:][-_RECENT:]]

    def _best_head(self) -> int:
        """Return the variant of the head that did best in the first built-in family's trials."""
        tried = self._trials.of(self._builtin[0].name)[: len(self._trials.heads)]
        return min(tried, key=Trial.projected_loss).hyperparameters.head if tried else 0
