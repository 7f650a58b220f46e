"""A searched job: search, selection, refit, calibration and leaderboard."""

import numpy as np
from threadpoolctl import threadpool_limits

from models.nodes.ensemble import WeightedSum
from trainer.fitting.outcome import Outcome, concluded, fold_data, report_of
from trainer.fitting.search.budget import Budget
from trainer.fitting.search.latency import Latency
from trainer.fitting.search.leaderboard import write_leaderboard
from trainer.fitting.search.refit import refitted
from trainer.fitting.search.search import Search
from trainer.fitting.search.selection import Selector
from trainer.fitting.search.trials import Trials
from trainer.job.run import Run
from trainer.loading.data import Data
from utils.log import logger, notice

_STARVED_SECONDS = 5


def search_models(data: Data, run: Run) -> Outcome:
    options, job, clock, plan = data.options, run.folder, run.clock, data.plan
    if data.held_rows < data.training_rows:
        notice(
            f"the search uses {data.held_rows:,} of the {data.training_rows:,} rows, drawn evenly: "
            "as many as fit --memory_limit and --time_limit."
        )
    how = f"{len(plan.folds)} folds" if plan.folds[1:] else f"{len(plan.validation):,} of them"
    logger.info(f"searching on {len(plan.rows):,} rows, validating on {how}")
    # Folds run side by side, so NumPy's own threads would only get in their way.
    with clock.stage("search"), threadpool_limits(1, "blas"):
        folds = fold_data(data)
        head, rows, trials = folds.supervised, folds.plan.validation, Trials(folds, job.checkpoints)
        budget, limit = Budget(data, clock, trials.all), options.max_latency_ms
        selector = Selector(folds, Latency(folds, trials.member, limit) if limit else None)
        search = Search(options, folds, trials, budget)
        for trial in search.run(selector):
            if run.host.tuner and trial.estimates is not None:
                run.host.tuner(trial.number, report_of(head, head.scored(rows, trial.estimates)))
    if not trials.finished:
        raise RuntimeError(f"Every candidate failed. The first: {trials.all[0].error}")
    brief = clock.seconds["search"] < _STARVED_SECONDS
    if brief and all(trial.cut_short for trial in trials.finished):
        notice("--time_limit left hardly any time to train, so the model is weak. Raise it.")
    with clock.stage("select"):
        weights = selector.weights(trials.finished, final=True)
        chosen = [trials.all[number - 1] for number in weights]
        members = [trials.member(trial) for trial in chosen]
    if plan.refits:
        with clock.stage("refit"):
            members = refitted(members, chosen, search, folds, data.refit_schema, budget)
    facts = {"rows": data.held_rows, "trials": len(trials.all), "folds": len(plan.folds)}
    with clock.stage("evaluate"):
        mean = sum(weights[x.number] * x.estimates for x in chosen if x.estimates is not None)
        ensemble = WeightedSum([*members], list(weights.values()))
        body, estimates = head.corrected_ensemble(ensemble, rows, np.asarray(mean))
        outcome = concluded(body, data, folds, rows, estimates, facts | {"refitted": plan.refits})
    write_leaderboard(job, trials.all, weights, folds.metric, outcome.validation[folds.metric])
    return outcome
