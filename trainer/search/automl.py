"""A searched job: folds, search, selection, calibration, refit and leaderboard."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from input_pipeline.ops import ARRAYS
from input_pipeline.splits import Fold, folds, holdout
from models.ensemble import Ensemble, Part, sharpened
from models.heads import Classification, Clustering, head_for
from models.members.problem import Allowance, OutOfTime, Problem
from models.members.scales import ClassScale, logits_of, scale_for
from trainer.data import Data
from trainer.job_folder import JobFolder
from trainer.options import TrainOptions
from trainer.search.budget import Budget
from trainer.search.calibration import best_leaning
from trainer.search.latency import Latency
from trainer.search.search import Search
from trainer.search.selection import choose, objective_for
from trainer.search.trials import Trial, Trials, member_module
from trainer.training.outcome import Outcome, selection_metric
from trainer.training.summaries import Summaries
from utils.evaluation import Evaluation
from utils.formats import write_stamped
from utils.log import logger, notice
from utils.metrics import METRICS
from utils.stopwatch import Stopwatch

_FOLDS_UP_TO = {3000: 8, 20_000: 6, 100_000: 4}  # Even numbers share out well between cores.


def search_models(options: TrainOptions, data: Data, job: JobFolder, clock: Stopwatch) -> Outcome:
    # Folds run side by side, so NumPy's own threads would only get in their way.
    with clock.stage("search"), threadpool_limits(1, "blas"):
        problem = _problem(options, data)
        metric = selection_metric(options, problem.head, problem.scored)
        trials = Trials(problem, job.file("checkpoints"))
        budget = Budget(options, data, clock, trials.all)
        limit = options.max_latency_ms
        latency = Latency(problem, trials.part, limit) if limit else None
        refits = data.validation is None and data.rows.times is not None
        Search(options.name, problem, trials, budget, refits=refits).run(latency)
    if not trials.finished:
        raise RuntimeError(f"Every candidate failed. The first: {trials.all[0].error}")
    with clock.stage("select"):
        weights = _weights(trials.finished, problem, metric, latency)
        chosen = [trials.all[number - 1] for number in weights]
        estimates = sum(trial.estimates * weights[trial.number] for trial in chosen)
        head, gain = problem.head, 1.0
        if isinstance(head, Classification):
            gain = ClassScale(problem).best_gain(logits_of(estimates))
            estimates = sharpened(ARRAYS, estimates, gain)
            head = replace(head, leaning=best_leaning(problem.scored, estimates, metric))
        parts = [trials.part(trial, weights[trial.number]) for trial in chosen]
        evaluation = Evaluation(head.task, data.target.classes)
        evaluation.add(head.scored(problem.scored, estimates))
    if refits:
        with clock.stage("refit"):
            parts = _refitted(problem, chosen, parts, budget)
    report = evaluation.report()
    board = _leaderboard(trials.all, weights, problem, metric) | {"ensemble": report[metric]}
    write_stamped(job.file("leaderboard.json"), board)
    _summarise(board, job)
    facts: dict[str, Any] = {
        "rows": len(data.rows),
        "trials": len(trials.all),
        "folds": len(problem.folds),
        "refitted": refits,
    }
    if isinstance(head, Classification) and head.leaning and head.units == 1:
        facts["threshold"] = head.leaning[0]
    return Outcome(Ensemble(head, parts, gain), report, facts)


def _problem(options: TrainOptions, data: Data) -> Problem:
    rows, head = data.rows, head_for(data.schema, data.target)
    assert not isinstance(head, Clustering)
    splitting: dict[str, Any] = {"stratify": head.task == "classification", "seed": options.seed}
    count = next((count for most, count in _FOLDS_UP_TO.items() if len(rows) <= most), None)
    if data.validation is not None:
        rows = rows.followed_by(data.validation)
        chosen = [Fold(*np.split(np.arange(len(rows)), [len(data.rows)]))]
    elif count and rows.times is None:
        chosen = folds(rows, count, **splitting)
    else:
        chosen = [holdout(rows, **splitting)]
    if len(data.rows) < data.training_rows:
        notice(
            f"the search uses {len(data.rows):,} of the {data.training_rows:,} rows, drawn evenly: "
            "as many as fit --memory_limit and --time_limit."
        )
    how = f"{len(chosen)} folds" if len(chosen) > 1 else f"{len(chosen[0].validation):,} of them"
    logger.info(f"searching on {len(rows):,} rows, validating on {how}")
    return Problem(data.schema, head, rows, chosen, options.seed, data.capacity.lean)


def _weights(
    trials: list[Trial], problem: Problem, metric: str, latency: Latency | None
) -> dict[int, float]:
    objective = objective_for(problem, metric)
    if latency is None:
        return choose(trials, objective)
    if quick := [trial for trial in trials if latency.fits([trial])]:
        return choose(quick, objective, latency.fits)
    quickest = min(trials, key=latency.alone)
    notice(
        f"no candidate answers within --max_latency_ms {latency.limit:g}, so the quickest is "
        f"exported. It takes {latency.alone(quickest):.2f} ms."
    )
    return {quickest.number: 1.0}


def _refitted(
    problem: Problem, chosen: list[Trial], parts: list[Part], budget: Budget
) -> list[Part]:
    """The chosen recipes again, on all rows, for as long as validation found best."""
    logger.info("refitting the ensemble on all rows, the newest included")
    everything = Fold(np.arange(len(problem.rows)), np.arange(0))
    whole = Problem(problem.schema, problem.head, problem.rows, [everything], problem.seed)
    refitted = []
    for index, (trial, part) in enumerate(zip(chosen, parts, strict=True)):
        recipe = replace(trial.recipe, settings=trial.recipe.settings | trial.settings)
        share = (trial.seconds + 0.1) / sum(later.seconds + 0.1 for later in chosen[index:])
        seconds = max(share * (budget.left - budget.for_finishing(chosen)), 1.5 * trial.seconds + 1)
        module = member_module(recipe)
        try:
            arrays = module.fit(recipe, whole, Allowance(time.monotonic() + seconds)).arrays
        except OutOfTime:
            notice(f"there was no time to refit trial {trial.number}, so it lacks the newest rows.")
        else:
            model = module.Model(recipe, whole, arrays)
            part = replace(part, member=model, scale=scale_for(whole, recipe.log))
        refitted.append(part)
    return refitted


def _leaderboard(
    trials: list[Trial], weights: dict[int, float], problem: Problem, metric: str
) -> dict[str, Any]:
    def entry(trial: Trial) -> dict[str, Any]:
        scored = None if trial.error else problem.head.scored(problem.scored, trial.estimates)
        return {
            "trial": trial.number,
            "name": trial.title,
            "score": scored and float(METRICS[metric](scored)),
            "seconds": trial.seconds,
            "weight": weights.get(trial.number, 0.0),
            "settings": trial.recipe.settings | trial.settings,
            "error": trial.error,
        }

    return {"metric": metric, "candidates": [entry(trial) for trial in trials]}


def _summarise(board: dict[str, Any], job: JobFolder) -> None:
    summaries = Summaries(job.file("logs"))
    for entry in board["candidates"]:
        if entry["error"] is None:
            summaries.add(entry["trial"], {f"trial/{board['metric']}": entry["score"]})
    summaries.write()
