"""A searched job: search, selection, refit, calibration and leaderboard."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from models.heads.composite import heads_of
from models.heads.regression.medians import MeanAndMedian
from models.learners.all_rows.stream import Stream
from models.learners.all_rows.training_rows import TrainingRows
from models.learners.fold_data import FoldData
from trainer.fitting.outcome import Outcome, concluded, fold_data, report_of
from trainer.fitting.search.budget import Budget
from trainer.fitting.search.executors import Executor, TimedExecutor, UntimedExecutor
from trainer.fitting.search.final_round import share_of_time
from trainer.fitting.search.fold_count import fold_count
from trainer.fitting.search.refit import refitted
from trainer.fitting.search.runner import Runner
from trainer.fitting.search.search import Search
from trainer.fitting.search.selection import LARGEST_MEMBERS, Selector
from trainer.fitting.search.trial_files import TrialFiles
from trainer.fitting.search.trials import Trial, Trials
from trainer.job.run import Run
from trainer.loading.capacity import room_beside_sample
from trainer.loading.data import Data
from utils.background import TENSORFLOW
from utils.dask_cluster import DaskCluster, connected
from utils.errors import InputError
from utils.log import logger, notice, time_bar

if TYPE_CHECKING:
    from trainer.fitting.search.latency import Latency

# What a row may cost by the learners' estimates, where the user sets no limit. Those are for a row
# in a batch: a lone one takes a few times as long.
_USUAL_LATENCY_MS = 0.5
_GRACE = 0.02  # Of the limit. An ensemble whose export would end later than this gives way.


def search_models(data: Data, run: Run) -> Outcome:
    if not (address := data.options.dask_scheduler):
        return _searched(data, run, None)
    with connected(address, as_default=True) as cluster:
        return _searched(data, run, cluster)


def _searched(data: Data, run: Run, cluster: DaskCluster | None) -> Outcome:
    options, clock = data.options, run.clock
    budget, files = Budget(data, clock), TrialFiles(run.folder.checkpoints)
    # Folds run side by side, so NumPy's own threads would only get in their way.
    with clock.stage("search"), threadpool_limits(1, "blas"):
        folds, final_share = _affordable_folds(data, files, budget), 0.0
        if every := data.every_row:
            final_share = share_of_time(data.held_rows, data.training_rows)
            room = room_beside_sample(options)
            folds.stream = Stream(every.chunks, every.chunk_rows, room, cluster)
        head, rows, trials = folds.supervised, folds.plan.validation, Trials(folds, files)
        budget.spent_before = sum(trial.charged for trial in trials.all)
        selector = Selector(folds, _latency(folds, trials, options.max_latency_ms))
        runner = Runner(options, folds)
        search = Search(runner, folds, trials, budget, selector, final_share)
        with (
            time_bar(budget.limit, lambda: budget.limit - budget.left) as say,
            TENSORFLOW.loading(),
        ):
            for trial, score in search.run(_executor(runner, trials, budget, cluster)):
                say(f"{len(trials.all)} trials, best {folds.metric} {score:.5g}")
                if run.host.tuner and trial.estimates is not None:
                    report = report_of(head, head.scored(rows, trial.estimates))
                    run.host.tuner(trial.number, report | {folds.metric: trial.score})
    if not trials.finished:
        kind, _, reason = (first := str(trials.all[0].error)).partition(": ")
        if kind == InputError.__name__:
            raise InputError(reason)
        raise RuntimeError(f"Every candidate failed. The first: {first}")
    with clock.stage("select"):
        left = budget.left + _GRACE * budget.limit
        ensemble = selector.final(trials, lambda members: budget.for_finishing(members) <= left)
        members = [trials.member(trial) for trial in ensemble.members]
    if not max(ensemble.weights):
        notice(
            f"no candidate beat the constant model, so that is exported. {head.constant_meaning}"
        )
    if folds.plan.refits:
        with clock.stage("refit"):
            members = refitted(members, ensemble.members, runner, folds, data.refit_schema, budget)
    facts = {
        "rows": _rows_seen(data, folds, ensemble.members),
        "trials": len(trials.all),
        "folds": len(folds.folds),
        "refitted": folds.plan.refits,
    }
    with clock.stage("evaluate"):
        body, estimates = ensemble.body(members, head, rows)
        outcome = concluded(body, data, folds, rows, estimates, facts)
    from trainer.fitting.search.leaderboard import write_leaderboard  # It needs TensorFlow.

    write_leaderboard(run.folder, trials, ensemble, folds.metric, outcome.validation[folds.metric])
    return outcome


def _executor(
    runner: Runner, trials: Trials, budget: Budget, cluster: DaskCluster | None
) -> Executor:
    if not cluster:
        return Executor(runner, trials)
    return (TimedExecutor if budget.limit < math.inf else UntimedExecutor)(runner, trials, cluster)


def _rows_seen(data: Data, folds: FoldData, members: list[Trial]) -> int:
    """The most rows that any member learned from.

    As for a table in memory, those that validated count too. A notice says if some are left.
    """
    rows, is_whole = data.held_rows, data.held_rows == data.training_rows
    if streamed := max(member.rows for member in members):
        offered = folds.shared(TrainingRows).count
        held_out, is_whole = data.training_rows - offered, streamed == offered
        # Of the groups that are held out, only the sample's rows validate.
        used = held_out if folds.plan.refits else min(held_out, len(folds.plan.validation))
        rows = max(rows, streamed + used)
    if not is_whole:
        notice(
            f"the model learned from {rows:,} of the {data.training_rows:,} rows, drawn evenly. "
            "More did not help, or did not fit --time_limit and --memory_limit."
        )
    return rows


def _affordable_folds(data: Data, files: TrialFiles, budget: Budget) -> FoldData:
    """A search that goes on keeps the folds that it began with."""
    folds, latency = fold_data(data), data.options.max_latency_ms or _USUAL_LATENCY_MS
    # A median would take a stream's memory twice, and LightGBM's cannot be monotone.
    if not (data.every_row or folds.directions):
        folds = replace(folds, head=MeanAndMedian.of(folds.head) or folds.head)
    files.folds = files.folds or fold_count(folds, budget.limit)
    plan = folds.plan.first_folds(files.folds)
    if len(plan.folds) < len(folds.folds):
        folds = replace(folds, metric=folds.head.selection_metric(data.options, plan.validation))
    how = f"{len(plan.validation):,} of them" + f" in {len(plan.folds)} folds" * (files.folds > 1)
    logger.info(f"searching on {data.held_rows:,} rows, validating on {how}")
    models = LARGEST_MEMBERS * (
        len(heads_of(folds.supervised)) if data.options.max_latency_ms else 1
    )
    examples = data.schema.framing.examples_per_instance
    return replace(folds, plan=plan, most_microseconds=1000 * latency / models / examples)


def _latency(data: FoldData, trials: Trials, limit: float | None) -> "Latency | None":
    if not limit:
        return None
    from trainer.fitting.search.latency import Latency  # It needs TensorFlow.

    return Latency(data, trials.member, limit)
