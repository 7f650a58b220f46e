"""Whether a new export is better than an old one on the same rows, and how sure that is.

The interval of the difference comes from the delete-a-group jackknife: the rows are put in groups,
and the difference is measured again without each group in turn.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from input_pipeline.options import ReadOptions
from input_pipeline.reading.table import Data
from models.heads.base import Head
from models.heads.evaluation import Report
from models.heads.registry import TASKS, head_for
from models.heads.sample import ScoredSample
from trainer.export.export import Export
from trainer.scoring.decisions import ChangedDecisions, scores_by_rule
from trainer.scoring.overlap import TrainingOverlap
from trainer.scoring.pairing import Pairing
from utils.arrays import Array
from utils.custom_metric import CustomMetric
from utils.errors import InputError, listing
from utils.log import notice
from utils.metrics import FOR_TWO_CLASSES, HIGHER_IS_BETTER, UNDIRECTED, Scored

# More groups give a steadier interval, but each costs one more scoring of nearly all rows.
_MIN_GROUPS, _MAX_GROUPS = 40, 200
_MAX_ROWS_TIMES_GROUPS = 4_000_000
_MAX_PERIODS = 20  # The most groups where examples overlap in time, and so are grouped by period.
_UPPER_QUANTILE = 0.975  # Of a two-sided 95% interval.
_WINNERS = {"better": "new", "worse": "old"}  # By the verdict.


@dataclass(frozen=True)
class Comparison:
    """The outcome of comparing two exports.

    Attributes:
        result: What `compare --json` prints.
        reports: All scores of the old export, and of the new one.
        samples: A sample of the old export's scored rows, and the same rows of the new one.
        head: The object for the models' task, such as regression, whose metrics scored both.
        objection: Why these rows prove nothing, so that `compare --require` fails whatever the
            verdict. Usually None.
    """

    result: Report
    reports: list[Report]
    samples: list[Scored]
    head: Head
    objection: str | None


def compare(
    old: Export, new: Export, data: Data, options: ReadOptions, metric: str | None = None
) -> Comparison:
    """Score two exports on a table, and judge them by `metric`, or by their task's usual one."""
    pairing = Pairing(old, new)
    head = head_for(new.schema, pairing.target)
    metric = metric or head.metric
    _check_metric(metric, head, pairing)
    evaluations = [head.evaluation(), head.evaluation()]
    overlaps = {"old": TrainingOverlap(old), "new": TrainingOverlap(new)}
    sample = ScoredSample(head.outputs.width)
    decisions = ChangedDecisions(head)
    for pair in pairing.scored(data, options):
        sample.add(*pair)
        decisions.add(*pair)
        for evaluation, overlap, scored in zip(evaluations, overlaps.values(), pair, strict=True):
            evaluation.add(scored)
            overlap.add(scored.row_facts["fingerprints"])
    reports = [evaluation.report() for evaluation in evaluations]
    samples = sample.rows()
    sampled, weight = len(samples[0].labels), evaluations[0].weight

    def scores_on(rows: Array) -> list[float]:
        """Return the old and the new score on these rows of the sample."""
        with np.errstate(all="ignore"):
            return [head.measure(metric, x.take(rows).with_total_weight(weight)) for x in samples]

    # The reports cover all rows. A metric that they lack can only be measured on the sample.
    of_all_rows = all(metric in report for report in reports)
    before, after = [x[metric] for x in reports] if of_all_rows else scores_on(np.arange(sampled))
    if not all(score is not None and np.isfinite(score) for score in (before, after)):
        raise InputError(f"these rows leave {metric} undefined. Give more, or another --metric.")
    if not of_all_rows and sampled < sample.offered:
        notice(f"{metric} is of {sampled:,} of the {sample.offered:,} rows, drawn evenly.")
    # How many consecutive rows of the table one example covers with its label.
    span = max(export.schema.framing.span for export in (old, new))
    margin = _margin(lambda rows: np.diff(scores_on(rows))[0], _jackknife_groups(samples[1], span))
    if of_all_rows and span == 1 and "units" not in samples[1].row_facts:
        margin *= (sampled / sample.offered) ** 0.5  # With independent rows, more give less error.
    result: Report = {"metric": metric, "old": before, "new": after, "difference": after - before}
    result |= _verdict(metric, after - before, margin) | {"rows": sample.offered}
    result |= _learned_shares(overlaps) | decisions.reported()
    result |= scores_by_rule(new.target, *reports)
    objection = _objection(result)
    winner = _WINNERS.get(result["verdict"])
    if f"{winner}_learned_share" in result:  # A win on a model's own training rows proves nothing.
        result["verdict"] = "unclear"
    return Comparison(result, reports, samples, head, objection)


def _check_metric(metric: str, head: Head, pairing: Pairing) -> None:
    """Refuse a metric that cannot score these models."""
    targets = pairing.target.by_prefix.values()
    of_tasks = (name for target in targets for name in TASKS[target.task].metrics)
    known = list(dict.fromkeys([head.metric, *of_tasks]))
    if isinstance(metric, CustomMetric):
        metric.load()
    elif metric not in known:
        names = listing(known, 20)
        raise InputError(f"--metric {metric} does not score these models. Use {names}.")
    class_counts = [len(target.classes) for target in targets if target.classes]
    if metric in FOR_TWO_CLASSES and class_counts and 2 not in class_counts:
        raise InputError(f"--metric {metric} needs two classes. Use log_loss or accuracy.")
    if metric == "inertia":
        notice("each model's inertia is in its own scaling, and more clusters always lower it.")


def _jackknife_groups(scored: Scored, span: int) -> Array:
    """Give each row a group's number, so that rows which are not independent share a group.

    If the rows have `units`, such as the customer of each, a unit's rows stay together. Otherwise,
    if each example covers a `span` of several rows of the table, neighbours overlap. They come in
    the order of time, and so are cut into periods. All other rows are grouped at random.
    """
    count = len(scored.labels)
    groups = int(np.clip(_MAX_ROWS_TIMES_GROUPS // count, _MIN_GROUPS, _MAX_GROUPS))
    if "units" in scored.row_facts:
        return np.unique(scored.row_facts["units"], return_inverse=True)[1] % groups
    if span > 1:
        return np.arange(count) * min(_MAX_PERIODS, count // span) // count
    return np.random.default_rng(0).permutation(count) % groups


def _margin(difference_on: Callable[[Array], float], groups: Array) -> float:
    """Return half the width of the difference's 95% interval, by the jackknife and Student's t.

    `difference_on` gives the new score less the old one, on the rows with the given indices. The
    result is NaN if there is only one group, or if the score is undefined without some group.
    """
    count = groups.max() + 1
    if count < 2:
        return np.nan
    differences = [difference_on(np.flatnonzero(groups != group)) for group in range(count)]
    return float(stdtrit(count - 1, _UPPER_QUANTILE) * np.sqrt((count - 1) * np.var(differences)))


def _verdict(metric: str, difference: float, margin: float) -> Report:
    """Return the `interval`, and the `verdict` on the new model: better, worse or unclear."""
    if not np.isfinite(margin):
        notice("these rows are too few for an interval.")
        return {"interval": None, "verdict": "unclear"}
    interval = [difference - margin, difference + margin]
    if metric in UNDIRECTED:
        notice(f"neither more nor less of {metric} is better, so a verdict needs labels.")
        return {"interval": interval, "verdict": "unclear"}
    gain = difference if metric in HIGHER_IS_BETTER else -difference
    verdict = "better" if gain > margin else "worse" if gain < -margin else "unclear"
    return {"interval": interval, "verdict": verdict}


def _learned_shares(overlaps: dict[str, TrainingOverlap]) -> Report:
    """Return `old_learned_share` and `new_learned_share`: how much of the table each trained on.

    A model has an entry only if far more rows match its training rows than would naturally recur.
    """
    shares = {}
    for age, overlap in overlaps.items():
        if not overlap.can_tell:
            notice(
                f"the {age} export keeps no sketch of its training rows, so compare cannot tell "
                "whether it has learned these."
            )
        for key, share in overlap.reported(f"the {age} model").items():
            shares[f"{age}_{key}"] = share
    return shares


def _objection(result: Report) -> str | None:
    """Say why a result proves nothing about the new model, or return None if it is sound."""
    if "new_learned_share" in result:
        return "the new model was trained on these rows"
    if "old_learned_share" in result and result["verdict"] == "worse":
        return "the old model wins on rows that it was trained on"
    if result["metric"] in UNDIRECTED:
        return f"{result['metric']} does not say which model is better"
    return None if result["interval"] else "these rows are too few for an interval"
