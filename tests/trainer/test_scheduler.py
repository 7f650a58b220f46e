"""Who gets the search's time. The learners here follow written curves, and time is counted."""

import math
import time
from dataclasses import replace

import numpy as np
import pytest

from tests.support import fold_data_of, line, signs
from trainer.fitting.search.families import Hyperparameters, ModelFamily, Range
from trainer.fitting.search.fold_count import fold_count
from trainer.fitting.search.proposals import Proposals
from trainer.fitting.search.scheduler import Scheduler
from trainer.fitting.search.trials import Trial, Trials

SPACE = {"depth": Range(1, 100), "rate": Range(0.001, 1.0), "deep": (False, True)}


class PaperTrials(Trials):
    def __init__(self):
        self.heads, self.all, self.running = [None], [], {}
        self.most_microseconds = math.inf
        self.constant = Trial(0, Hyperparameters("constant"), loss=1.0)


def seconds_by_family(curves, whole=60):
    """A curve gives the loss after so many seconds. The best trial has all the weight."""
    trials, left, weights, paused = PaperTrials(), whole, {0: 1}, {}
    families = [ModelFamily(name, None, share=0.05, space=SPACE) for name in curves]
    scheduler = Scheduler([], families, trials, 0, whole)
    while left > 0 and (planned := scheduler.next(weights, left, paused.values(), may_start=True)):
        if not (trial := planned.continues):
            trials.all.append(trial := Trial(len(trials.all) + 1, planned.hyperparameters))
        assert 0 < planned.seconds <= left
        curve, left = curves[planned.family.name], left - planned.seconds
        trial.seconds, trial.last_seconds = trial.seconds + planned.seconds, planned.seconds
        trial.loss, trial.estimates = curve(trial.seconds), np.zeros(1)
        trial.slope = 1 - trial.loss / curve(trial.seconds / 2)
        trial.paused = trial.slope > 0  # As a learner does, it stops once its curve is flat.
        paused[planned.family.name] = trial if trial.paused else None
        weights = {min(trials.all, key=lambda each: each.loss).number: 1}
    return {name: sum(each.seconds for each in trials.of(name)) for name in curves}


def test_a_family_that_earns_nothing_gets_little_more_than_its_opening():
    spent = seconds_by_family({"good": lambda s: 0.3 + 0.1 / s, "poor": lambda s: 0.6})
    assert spent["good"] > 35 and spent["poor"] < 25


def test_a_slow_starter_is_judged_by_its_curve():
    def spent(late):
        return seconds_by_family({"quick": lambda s: 0.4, "late": late, "other": lambda s: 0.7})

    steep, flat = spent(lambda s: 1.1 / s**0.4), spent(lambda s: 1.1 / 6**0.4)
    assert steep["late"] > 20 > flat["late"]


def test_with_no_time_left_only_a_search_without_a_model_goes_on():
    trials, families = PaperTrials(), [ModelFamily(name, None, share=0.1) for name in "ab"]
    scheduler = Scheduler([], families, trials, 0, 1)
    first = scheduler.next({0: 1}, 0, [], may_start=True)
    trial = Trial(1, first.hyperparameters, loss=0.5, paused=True, estimates=np.zeros(1))
    trials.all = [trial]
    assert scheduler.next({1: 1}, 0, [trial], may_start=True) is None


def proposed(seed, count):
    """The loss is least at depth 30 and rate 0.01."""
    opener = {"depth": 3, "rate": 0.3, "deep": False}
    family, own = ModelFamily("any", None, 0.1, initial_configs=(opener,), space=SPACE), []
    for number in range(count):
        candidate = Proposals(1, seed, math.inf, timed=False).new(family, own, 0)
        ratios = candidate.settings["depth"] / 30, candidate.settings["rate"] / 0.01
        own.append(Trial(number + 1, candidate, loss=math.hypot(*np.log(ratios))))
    return own


def test_proposals_stay_in_their_space_near_the_best_and_follow_from_the_seed():
    own = proposed(0, 30)
    assert all(x.hyperparameters.settings[name] in SPACE[name] for x in own for name in SPACE)
    assert min(each.loss for each in own) < 0.15 * own[0].loss
    again, other = ([x.hyperparameters for x in proposed(seed, 12)] for seed in (0, 1))
    assert again == [each.hyperparameters for each in own[:12]] != other


def test_without_a_clock_the_next_three_proposals_are_known_ahead():
    family, own = ModelFamily("any", None, 0.1, initial_configs=({},), space=SPACE), proposed(0, 14)
    ahead = Proposals(1, 0, math.inf, timed=False).ahead(family, own[:11], 0)
    assert list(ahead) == [each.hyperparameters for each in own[11:]]


def test_an_opener_that_a_worker_lost_is_proposed_again():
    family = ModelFamily("any", None, 0.1, initial_configs=({"n": 0}, {"n": 1}, {"n": 2}))
    proposals = Proposals(1, 0, math.inf, timed=True)
    own = [Trial(1, proposals.initial(family, number, 0)) for number in (0, 2)]
    own.append(Trial(3, proposals.new(family, own, 0)))
    assert own[-1].hyperparameters.settings == {"n": 1}
    assert not proposals.has_more(family, own)


def test_the_best_quick_candidate_is_refined_once_to_fill_its_time():
    def slower(settings, factor):
        return {"rate": settings["rate"] / factor}

    family = ModelFamily("any", None, 0.1, slower=slower)
    proposals = Proposals(1, 0, 100, timed=True)
    own = [
        Trial(n + 1, Hyperparameters("any", {"rate": 0.3}, seed=n), seconds=2, loss=loss)
        for n, loss in enumerate([0.5, 0.4, 0.6])
    ]
    refined = proposals.refined(family, own, {}, 6)
    assert (refined.refines, refined.settings) == (2, {"rate": pytest.approx(0.1)})
    assert proposals.refined(family, [*own, Trial(4, refined, seconds=6, loss=0.3)], {}, 6) is None
    own[1].microseconds = 50  # It has room for only twice its rounds.
    assert proposals.refined(family, own, {}, 6).settings == {"rate": pytest.approx(0.15)}


@pytest.mark.in_full("folds")
def test_folds_follow_the_limit_and_the_need_for_validation_rows():
    large = fold_data_of(line(17_000))
    assert [fold_count(large, limit) for limit in (0.01, 1e6, math.inf)] == [2, 8, 8]
    assert fold_count(fold_data_of(signs()), 0.01) == 8
    rare = fold_data_of(line(17_000).assign(y=lambda frame: frame.a > 2.5))
    assert fold_count(rare, 0.01) == 8


def test_shared_features_are_made_once_on_their_own_clock():
    data, made = replace(fold_data_of(line())), []

    def features(_):
        made.append(time.sleep(0.05))
        return len(made)

    assert (data.shared(features), data.shared(features)) == (1, 1)
    assert data.shared_seconds >= 0.05
