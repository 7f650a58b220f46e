"""A search from start to end: choose the folds, try candidates, select an ensemble, refit it.

A *trial* is one candidate model with its results, and `estimates` are a model's predictions for the
validation rows. A `head` is the task, with its loss and scores. If the table does not fit in
memory, the search runs on a sample of `held_rows`, and `folds.stream` has all rows on disk for a
final round of training.
"""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from models.heads.composite import heads_of
from models.heads.regression.medians import MeanAndMedian
from models.learners.all_rows.training_rows import TrainingRows
from models.learners.fold_data import FoldData
from trainer.fitting.outcome import Trained, report_of
from trainer.fitting.search.budget import Budget
from trainer.fitting.search.executors import Executor, TimedExecutor, UntimedExecutor
from trainer.fitting.search.final_round import share_of_time
from trainer.fitting.search.fold_count import fold_count
from trainer.fitting.search.fold_models import with_fewer_networks, with_folds_refitted
from trainer.fitting.search.refit import refitted
from trainer.fitting.search.runner import Runner
from trainer.fitting.search.search import Search
from trainer.fitting.search.selection import LARGEST_MEMBERS, Selector
from trainer.fitting.search.trial_files import TrialFiles
from trainer.fitting.search.trials import Trial, Trials
from trainer.job.run import Run
from trainer.loading.data import Data
from utils.background import TENSORFLOW
from utils.dask_cluster import DaskCluster, connected
from utils.errors import InputError
from utils.log import logger, notice, time_bar

if TYPE_CHECKING:
    from trainer.fitting.search.latency import Latency

# The time to serve a row that is allowed where the user sets no limit. It bounds the learners' own
# estimates, which are for a row in a batch. A lone row takes a few times as long.
_USUAL_LATENCY_MS = 0.5
# A prediction of more examples may take longer than that, or each would get too small a model.
_MOST_SHARING_EXAMPLES = 10


def train_candidates(data: Data, folds: FoldData, run: Run) -> Trained:
    """Search for the best ensemble within the job's limits, on its Dask cluster if it has one."""
    address = data.options.dask_scheduler
    with connected(address, as_default=True) if address else nullcontext() as cluster:
        return _search(data, folds, run, cluster)


def _search(data: Data, folds: FoldData, run: Run, cluster: DaskCluster | None) -> Trained:
    """Run the trials, select the ensemble, and refit or thin out its members for the export."""
    options, clock = data.options, run.clock
    budget = Budget(data, clock)
    files = TrialFiles(run.folder.checkpoints)
    # Folds run side by side, so NumPy's own threads would only get in their way.
    with clock.stage("search"), threadpool_limits(1, "blas"):
        folds = _affordable_folds(data, folds, files, budget)
        folds.stream = folds.stream and replace(folds.stream, cluster=cluster)
        final_share = share_of_time(data.held_rows, data.training_rows) if folds.stream else 0
        head, rows = folds.supervised, folds.plan.validation
        trials = Trials(folds, files)
        budget.spent_before = sum(trial.charged for trial in trials.all)
        selector = Selector(folds, _latency(folds, trials, options.max_latency_ms))
        runner = Runner(options, folds)
        earlier_members = data.warm_start.members if data.warm_start else []
        search = Search(runner, folds, trials, budget, selector, final_share, earlier_members)
        slices = search.run(_executor(runner, trials, budget, cluster))
        with time_bar(budget.limit, lambda: budget.limit - budget.left) as say:
            for trial, score in _while_tensorflow_loads(slices):
                say(f"{len(trials.all)} trials, best {folds.metric} {score:.5g}")
                if run.host.tuner and trial.estimates is not None:
                    report = report_of(head, head.scored(rows, trial.estimates))
                    run.host.tuner(trial.number, report | {folds.metric: trial.score})
    if not trials.finished:
        first = str(trials.all[0].error)
        kind, _, reason = first.partition(": ")
        if kind == InputError.__name__:
            raise InputError(reason)
        raise RuntimeError(f"Every candidate failed. The first: {first}")
    with clock.stage("select"):
        left = budget.left
        ensemble = selector.final(
            trials,
            lambda members: budget.for_fold_refits(members) + budget.for_finishing(members) <= left,
        )
        members = [trials.member(trial) for trial in ensemble.members]
    if ensemble.members == [trials.constant]:
        notice(
            f"no candidate beat the constant model, so that is exported. {head.constant_meaning}"
        )
    if folds.plan.refits:
        with clock.stage("refit"):
            members = refitted(members, ensemble, runner, folds, data.refit_schema, budget)
    elif len(folds.folds) > 1:
        with clock.stage("refit"):
            seconds = budget.left - budget.for_finishing(ensemble.members)
            members = with_folds_refitted(members, ensemble, runner, folds, seconds)
            members = [files.with_shared_parts(x) for x in with_fewer_networks(members, ensemble)]
    facts = {
        "rows": _rows_seen(data, folds, ensemble.members),
        "trials": len(trials.all),
        "folds": len(folds.folds),
        "refitted": folds.plan.refits,
    }
    with clock.stage("evaluate"):
        body, estimates = ensemble.body(members, head, rows)
    from trainer.fitting.search.leaderboard import leaderboard, log_scores  # It needs TensorFlow.

    log_scores(run.folder.logs, trials, folds.metric)
    board = leaderboard(trials, ensemble, folds.metric)
    return Trained(folds, body, rows, estimates, facts, leaderboard=board)


def _while_tensorflow_loads(slices: Iterator[tuple[Trial, float]]) -> Iterator[tuple[Trial, float]]:
    """Yield the results of a search's slices, and import TensorFlow beside all but the first.

    The import stalls every thread for a second or two. The first trial is the plain model that all
    others must beat, and would be judged by a slice in which it hardly trained.
    """
    yield from islice(slices, 1)
    with TENSORFLOW.loading():
        yield from slices


def _executor(
    runner: Runner, trials: Trials, budget: Budget, cluster: DaskCluster | None
) -> Executor:
    """Return what runs the trials: this process, or the cluster's workers."""
    if not cluster:
        return Executor(runner, trials)
    return (TimedExecutor if budget.limit < math.inf else UntimedExecutor)(runner, trials, cluster)


def _rows_seen(data: Data, folds: FoldData, members: list[Trial]) -> int:
    """Return the most rows that any member learned from, with a notice if that is not all.

    As for a table in memory, the rows that validated count too.
    """
    rows = data.held_rows
    is_whole = rows == data.training_rows
    if streamed := max(member.rows for member in members):
        # `offered` counts the rows on disk that may train, and `streamed` the most that did.
        offered = folds.shared(TrainingRows).count
        is_whole = streamed == offered
        held_out = data.training_rows - offered
        # A refit learns all held-out rows. Without one, only those in the sample are used.
        used = held_out if folds.plan.refits else min(held_out, len(folds.plan.validation))
        rows = max(rows, streamed + used)
    if not is_whole:
        notice(
            f"the model learned from {rows:,} of the {data.training_rows:,} rows, drawn evenly. "
            "More did not help, or did not fit --time_limit and --memory_limit."
        )
    return rows


def _affordable_folds(data: Data, folds: FoldData, files: TrialFiles, budget: Budget) -> FoldData:
    """Return the data with as many folds as time allows, and with a bound on each model's cost.

    A resumed search keeps the folds that it began with.
    """
    options = data.options
    # For quantiles, the search learns a median beside the mean. It does not when training from
    # disk, which would take twice the memory, or with monotone columns (`directions`), since
    # LightGBM's median cannot be monotone.
    if not (folds.stream or folds.directions):
        folds = replace(folds, head=MeanAndMedian.of(folds.head) or folds.head)
    files.folds = files.folds or fold_count(folds, budget.limit)
    plan = folds.plan.first_folds(files.folds)
    if len(plan.folds) < len(folds.folds):
        folds = replace(folds, metric=folds.head.selection_metric(options, plan.validation))
    in_folds = f" in {len(plan.folds)} folds" if files.folds > 1 else ""
    logger.info(
        f"searching on {data.held_rows:,} rows, validating on {len(plan.validation):,} of them"
        f"{in_folds}"
    )
    # The latency is shared by an ensemble's costliest members, by the examples that make up one
    # prediction, and by the targets if the user set the limit.
    microseconds = 1000 * (options.max_latency_ms or _USUAL_LATENCY_MS)
    models = LARGEST_MEMBERS * (len(heads_of(folds.supervised)) if options.max_latency_ms else 1)
    examples = data.schema.framing.examples_per_instance
    if not options.max_latency_ms:
        examples = min(examples, _MOST_SHARING_EXAMPLES)
    return replace(folds, plan=plan, most_microseconds=microseconds / models / examples)


def _latency(data: FoldData, trials: Trials, limit: float | None) -> "Latency | None":
    """Return what checks ensembles against `--max_latency_ms`, or None if that is not set."""
    if not limit:
        return None
    from trainer.fitting.search.latency import Latency  # It needs TensorFlow.

    return Latency(data, trials.member, limit)
