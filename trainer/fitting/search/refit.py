"""Training an ensemble's members again on all rows, the validation rows included.

This is mainly for a split by time, which holds out the newest rows. A *trial* is one candidate of
the model search, with its results. A member's `head` is its task: its loss, its scaling of the
labels, and the link function that turns raw outputs into predictions.
"""

import time
from dataclasses import replace

import numpy as np

from input_pipeline.nodes import Inputs
from input_pipeline.ops import ARRAYS
from input_pipeline.schema import Schema
from models.heads.base import Supervised
from models.learners.contract import OutOfTime, TimeBudget
from models.learners.fold_data import FoldData
from models.nodes.ensemble import Linked
from trainer.fitting.search.budget import REFIT_COST, Budget
from trainer.fitting.search.ensemble import Ensemble
from trainer.fitting.search.runner import Runner
from utils.log import logger, notice

_ROWS_TO_CHECK = 16  # A refitted model must give finite outputs for so many of the last rows.


def refitted(
    members: list[Linked],
    ensemble: Ensemble,
    runner: Runner,
    data: FoldData,
    schema: Schema,
    budget: Budget,
) -> list[Linked]:
    """Return the models of the ensemble's trials, each trained again on all rows under `schema`.

    Each trains for as long as validation found best, in its share of the time left. If time is
    short, those of most weight get what they need first. One whose refit fails stays as it is in
    `members`.

    Args:
        members: The models as they were validated, in the order of the ensemble's trials.
        ensemble: The chosen trials and their weights.
        runner: Makes the learner for a trial's hyperparameters.
        data: The rows and folds that the search used.
        schema: The columns, with statistics that include the validation rows.
        budget: The job's time limit.
    """
    held_out = "the newest rows" if data.plan.by == "time" else "the validation rows"
    logger.info(f"refitting the ensemble on all rows, {held_out} included")
    whole = replace(data, source=schema, plan=data.plan.for_refit())
    members = list(members)
    chosen = ensemble.members
    # Trial 0 is the constant model.
    waiting = sorted((x for x in chosen if x.number), key=lambda x: -ensemble.weights[x.number])
    for place, trial in enumerate(waiting):
        index = chosen.index(trial)
        hyperparameters = trial.for_refit
        share = (trial.seconds + 1) / sum(later.seconds + 1 for later in waiting[place:])
        left = budget.left - budget.for_finishing(chosen)
        seconds = min(left, max(share * left, REFIT_COST * (trial.seconds + 1)))
        deadline = time.monotonic() + seconds
        validated = members[index].head
        assert isinstance(validated, Supervised)
        try:
            least = runner.families[hyperparameters.name].least_seconds
            if seconds < least < trial.seconds:  # Even setting it up would overrun the limit.
                raise OutOfTime
            head = validated.refitted(whole.labels)
            training = runner.learner(hyperparameters).start(whole, head, hyperparameters.seed)
            if training.advance(TimeBudget(deadline)).paused and seconds < trial.seconds:
                raise OutOfTime
            members[index] = checked_finite(Linked(training.model(), head), whole)
        except OutOfTime:
            notice(f"there was no time to refit trial {trial.number}, so it lacks {held_out}.")
        except Exception as error:
            logger.debug("the refit's traceback:", exc_info=True)
            notice(f"refitting trial {trial.number} failed, so it lacks {held_out}: {error!r}")
    return members


def checked_finite(member: Linked, data: FoldData) -> Linked:
    """Return the member, or raise if it diverged, which no validation rows are left to show."""
    values = data.plan.rows.values.take(data.plan.training[-_ROWS_TO_CHECK:]).whole()
    if not np.isfinite(member(Inputs(ARRAYS, values))).all():
        raise FloatingPointError("its outputs are not finite")
    return member
