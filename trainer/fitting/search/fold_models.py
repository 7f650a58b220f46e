"""Serving fewer models than cross-validation trained.

A member of the ensemble has a model for each fold, and serving their mean costs as many times as
one model does. Two families can do with less:

- Boosted trees are *refitted*: they are trained once more, on the rows of all folds together.
  That one model is as accurate as the mean, since it has seen more rows than any fold's model.
- RealMLP would have to be compiled again for that. It keeps some of its folds' networks instead, in
  proportion to its weight. The other members then average away the noise of the few that are left.
"""

import math
import time
from dataclasses import replace

from input_pipeline.nodes import Node
from models.heads.base import Supervised
from models.learners.contract import TimeBudget, Training
from models.learners.fold_data import FoldData, in_parallel
from models.learners.plain_features import plain_matrix
from models.learners.texts import Texts
from models.nodes.ensemble import Linked
from models.nodes.features import Narrowed
from models.nodes.realmlp import RealMlp
from trainer.fitting.search.budget import fold_refit_seconds
from trainer.fitting.search.ensemble import Ensemble
from trainer.fitting.search.refit import checked_finite
from trainer.fitting.search.runner import Runner
from trainer.fitting.search.trials import Trial
from utils.log import logger, notice

_NETWORKS = 8  # A member with all of the ensemble's weight keeps so many networks.


def with_folds_refitted(
    members: list[Linked], ensemble: Ensemble, runner: Runner, data: FoldData, seconds: float
) -> list[Linked]:
    """Return the members, with one model of all training rows in place of each one's fold models.

    A member stays as it is if its family cannot do that, or if `seconds` do not suffice.

    Args:
        members: The models as they were validated, in the order of the ensemble's trials.
        ensemble: The chosen trials.
        runner: Makes the learner for a trial's hyperparameters.
        data: The rows and folds that the search used.
        seconds: The time for all members together.
    """
    budget = TimeBudget(time.monotonic() + seconds)
    chosen: list[Trial] = []
    for trial in sorted(ensemble.members, key=lambda trial: -trial.microseconds):
        if trial.fold_models > 1 and fold_refit_seconds([*chosen, trial]) <= seconds:
            chosen.append(trial)
    if not chosen:
        return members
    models = dict(zip(ensemble.members, members, strict=True))
    # The longest goes first, so that the shorter ones fill the other cores meanwhile.
    chosen.sort(key=lambda trial: -trial.seconds)
    try:
        models |= _refitted({trial: models[trial] for trial in chosen}, runner, data, budget)
    except Exception as error:
        logger.debug("the refit's traceback:", exc_info=True)
        notice(f"refitting failed, so the export has all the folds' models: {error!r}")
    return list(models.values())


def _refitted(
    models: dict[Trial, Linked], runner: Runner, data: FoldData, budget: TimeBudget
) -> dict[Trial, Linked]:
    """Train these trials side by side on all the folds' rows, and return those that finish."""
    whole = replace(data, plan=data.plan.merged_folds())
    # These features need no labels. Reusing them lets the export compute them once for all members.
    whole.borrow(data, plain_matrix)
    whole.borrow(data, Texts)
    trainings = {}
    for trial, model in models.items():
        assert isinstance(model.head, Supervised)
        candidate = trial.for_refit
        trainings[trial] = runner.learner(candidate).start(whole, model.head, candidate.seed)

    def finishes(training: Training) -> bool:
        # A model of several targets pauses as soon as one of them has used its share of the time.
        while training.advance(budget).paused:
            if budget.left <= 0:
                return False
        return True

    refits = {}
    for trial, finished in zip(trainings, in_parallel(finishes, trainings.values()), strict=True):
        if finished:
            model = Linked(trainings[trial].model(), models[trial].head)
            refits[trial] = checked_finite(model, whole)
    return refits


def with_fewer_networks(members: list[Linked], ensemble: Ensemble) -> list[Linked]:
    """Return the members, of which each RealMLP keeps only as many networks as its weight earns.

    Members keep those of different folds where they can, so that together they have seen all rows.
    """
    thinned, first = [], 0
    for member, weight in zip(members, ensemble.largest_weights, strict=True):
        count = math.ceil(weight * _NETWORKS)
        outputs = _thinned(member.outputs, first, count)
        if outputs is not member.outputs:
            first += count
        thinned.append(Linked(outputs, member.head))
    return thinned


def _thinned(node: Node, first: int, count: int) -> Node:
    """Cut a RealMLP down to `count` networks, from the index `first` on. Other nodes stay."""
    if isinstance(node, Narrowed):
        return replace(node, body=_thinned(node.body, first, count))
    if isinstance(node, RealMlp) and count < node.layers.folds:
        return node.subset([(first + step) % node.layers.folds for step in range(count)])
    return node
