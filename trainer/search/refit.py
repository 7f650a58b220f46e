"""Training the chosen members again on all rows, after validating on the newest."""

import time
from dataclasses import replace

import numpy as np

from input_pipeline.splits import Fold
from models.ensemble import Part
from models.members.problem import Allowance, OutOfTime, Problem
from models.members.scales import scale_for
from trainer.search.budget import Budget
from trainer.search.trials import Trial, member_module
from utils.log import logger, notice


def refitted(
    problem: Problem, chosen: list[Trial], parts: list[Part], budget: Budget
) -> list[Part]:
    """Each trains for as long as validation found best, in its share of the time left."""
    logger.info("refitting the ensemble on all rows, the newest included")
    whole = problem.with_folds([Fold(np.arange(len(problem.rows)), np.arange(0))])
    parts = list(parts)
    for index, trial in enumerate(chosen):
        recipe = replace(trial.recipe, settings=trial.recipe.settings | trial.settings)
        share = (trial.seconds + 1) / sum(later.seconds + 1 for later in chosen[index:])
        seconds = share * (budget.left - budget.for_finishing(chosen))
        module = member_module(recipe)
        try:
            trained = module.fit(recipe, whole, Allowance(time.monotonic() + seconds))
            if trained.cut_short and seconds < trial.seconds:
                raise OutOfTime
        except OutOfTime:
            notice(f"there was no time to refit trial {trial.number}, so it lacks the newest rows.")
        else:
            model, scale = module.Model(recipe, whole, trained.arrays), scale_for(whole, recipe.log)
            parts[index] = replace(parts[index], member=model, scale=scale)
    return parts
