"""The score `later`: how well a model of a table's earlier rows predicts its newest ones.

Validation on random rows says how well a model fills in rows from the same period. Most users of a
table with dates will predict what comes next, which may be far harder. A quick boosted model
measures both, so that the two scores differ only in their rows.

A head is the object that knows the task's loss and metrics, and calibrates a model's outputs.
"""

import numpy as np

from input_pipeline.framings.base import framing_of
from input_pipeline.rows import Rows
from input_pipeline.splits.plan import SplitPlan, SplitRules
from models.heads.base import Head
from models.heads.evaluation import Report
from models.heads.registry import head_for
from trainer.fitting.outcome import calibrate, report_of
from trainer.fitting.quick_trees import quick_trees
from trainer.loading.data import Data
from utils.arrays import Array
from utils.errors import InputError
from utils.log import logger, without_notices
from utils.metrics import Scored

_SCORED_SHARE = 0.2  # The share of the rows that is held out and scored.
_FEWEST_ROWS = 10  # To learn from, and to score.
_MOST_SCORED_ROWS = 50_000
# The quick model learns from a sample, so that it takes about a second on any table. Its work
# is counted as rows times columns times outputs. The samples' sizes are in rows.
_MOST_WORK, _SMALLEST_SAMPLE, _LARGEST_SAMPLE = 200_000, 500, 20_000
# The newest rows are clearly harder if their loss is higher by this factor, and by so many
# standard errors. Those come from the losses of a few disjoint sets of the rows.
_CLEARLY_WORSE, _STANDARD_ERRORS, _ERROR_SETS = 1.15, 2, 10


def later_score(data: Data) -> Report | None:
    """Return the scores on the newest fifth of the rows, or None if the job needs no such scores.

    Only a job with a target and a random validation split needs them. Beside the usual metrics, the
    report names the date `column`. It has the scores on a `random` fifth too, and says whether the
    newest rows are `clearly_worse` than those.
    """
    if data.plan.by != "chance" or not data.schema.targets:
        return None
    dated = _dates_that_end_latest(data)
    if not dated:
        return None
    column, dates = dated
    start = _start_of_newest_rows(dates)
    units = data.plan.units  # Rows that must stay together, such as copies, share a number here.
    at_random = np.random.default_rng(data.options.seed).permutation(units.max() + 1)[units]
    is_drawn = at_random < _SCORED_SHARE * (units.max() + 1)
    try:
        with without_notices():
            later = _scored_by_quick_model(data, dates < start, dates >= start)
            is_scored = is_drawn & data.plan.counts_in_scores(data.plan.rows)
            random = _scored_by_quick_model(data, ~is_drawn, is_scored)
    except InputError as error:
        logger.debug(f"the newest rows cannot be scored: {error}")
        return None
    head, metric = head_for(data.schema, data.target), data.options.metric
    return report_of(*later, metric=metric) | {
        "column": column,
        "random": report_of(*random, metric=metric),
        "clearly_worse": _is_clearly_worse(head, later[1], random[1]),
    }


def _dates_that_end_latest(data: Data) -> tuple[str, Array] | None:
    """Return the name and the values of the date column that ends latest, if there is any.

    The values are seconds since 1970, with NaN where a date is missing.
    """
    schema, values = framing_of(data.schema).example_schema, data.plan.rows.values.whole()
    columns = {x.name: values.column(schema, x.name) for x in schema.features("datetime")}
    ends = {name: np.nanmax(dates, initial=-np.inf) for name, dates in columns.items()}
    if not ends or not np.isfinite(max(ends.values())):
        return None
    name = max(ends, key=ends.__getitem__)
    return name, columns[name]


def _start_of_newest_rows(dates: Array) -> float:
    """Return the date at which about the newest fifth of the rows starts. No date is split."""
    distinct, counts = np.unique(dates[~np.isnan(dates)], return_counts=True)
    newer_shares = np.cumsum(counts[::-1])[::-1] / counts.sum()
    return float(distinct[np.abs(newer_shares - _SCORED_SHARE).argmin()])


def _scored_by_quick_model(data: Data, learns: Array, is_scored: Array) -> tuple[Head, Scored]:
    """Train a quick model on the rows that `learns` marks, and run it on those of `is_scored`.

    Returns the model's calibrated head, and its predictions paired with the labels.
    """
    if min(learns.sum(), is_scored.sum()) < _FEWEST_ROWS:
        raise InputError("there are too few rows.")
    work_per_row = len(data.schema.features()) * head_for(data.schema, data.target).outputs.width
    most = int(np.clip(_MOST_WORK // work_per_row, _SMALLEST_SAMPLE, _LARGEST_SAMPLE))
    plan = SplitPlan.of(_sample(data, learns, most), SplitRules(data.options.seed))
    model = calibrate(quick_trees(data, plan), data).model
    rows = _sample(data, is_scored, _MOST_SCORED_ROWS)
    return model.head, model.scored(rows, model.estimates(rows.values))


def _sample(data: Data, wanted: Array, most: int) -> Rows:
    """Return at most `most` of the job's rows where `wanted` is true, drawn evenly."""
    drawn = np.random.default_rng(data.options.seed).permutation(np.flatnonzero(wanted))[:most]
    return data.plan.rows.take(np.sort(drawn))


def _is_clearly_worse(head: Head, later: Scored, random: Scored) -> bool:
    """Tell whether the loss on the newest rows is both much and significantly higher."""
    later_loss, random_loss = (head.measure(head.metric, rows) for rows in (later, random))
    error = np.hypot(_standard_error(head, later), _standard_error(head, random))
    is_beyond_chance = later_loss - random_loss > _STANDARD_ERRORS * error
    return bool(is_beyond_chance and later_loss > _CLEARLY_WORSE * random_loss)


def _standard_error(head: Head, rows: Scored) -> float:
    """Estimate the standard error of the rows' loss, by the method of batch means."""
    places = np.arange(len(rows.labels))
    sets = (rows.take(places[first::_ERROR_SETS]) for first in range(_ERROR_SETS))
    losses = [head.measure(head.metric, subset) for subset in sets]
    return float(np.std(losses, ddof=1) / np.sqrt(_ERROR_SETS))
