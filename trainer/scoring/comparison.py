"""Whether a new export is better than an old one on the same rows, and how sure that is."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from input_pipeline.options import ReadOptions
from input_pipeline.reading.table import Data
from models.heads.base import Head
from models.heads.evaluation import Report
from models.heads.registry import TASKS, head_for
from trainer.export.export import Export
from trainer.scoring.overlap import TrainingOverlap
from trainer.scoring.pairing import Pairing
from trainer.scoring.sample import ScoredSample
from utils.arrays import Array
from utils.custom_metric import CustomMetric
from utils.errors import InputError, listing
from utils.log import notice
from utils.metrics import FOR_TWO_CLASSES, HIGHER_IS_BETTER, Scored

_MOST_GROUPS, _FEWEST_GROUPS, _ROWS_IN_ALL_GROUPS = 200, 40, 4_000_000
_RUNS_OF_EXAMPLES = 20
_WINNERS = {"better": "new", "worse": "old"}


@dataclass(frozen=True)
class Comparison:
    """`result` is what `compare --json` prints. `reports` and `samples` are the old and the new.

    An `objection` says why these rows can meet no `--require`, whatever the verdict.
    """

    result: Report
    reports: list[Report]
    samples: list[Scored]
    head: Head
    objection: str | None


def compare(
    old: Export, new: Export, data: Data, options: ReadOptions, metric: str | None = None
) -> Comparison:
    pairing = Pairing(old, new)
    head = head_for(new.schema, pairing.target)
    metric = _checked(metric or head.metric, head, pairing)
    evaluations, sample = [head.evaluation(), head.evaluation()], ScoredSample(head.outputs.width)
    overlaps = {"old": TrainingOverlap(old), "new": TrainingOverlap(new)}
    for both in pairing.scored(data, options):
        sample.add(*both)
        for evaluation, overlap, scored in zip(evaluations, overlaps.values(), both, strict=True):
            evaluation.add(scored)
            overlap.add(scored.row_facts["fingerprints"])
    reports, samples = [each.report() for each in evaluations], sample.rows()
    count, weight = len(samples[0].labels), evaluations[0].weight

    def scores(rows: Array) -> list[float]:
        with np.errstate(all="ignore"):
            return [
                head.measure(metric, each.take(rows).with_total_weight(weight)) for each in samples
            ]

    exact = all(metric in report for report in reports)
    before, after = [x[metric] for x in reports] if exact else scores(np.arange(count))
    if not all(score is not None and np.isfinite(score) for score in (before, after)):
        raise InputError(f"these rows leave {metric} undefined. Give more, or another --metric.")
    if not exact and count < sample.offered:
        notice(f"{metric} is of {count:,} of the {sample.offered:,} rows, drawn evenly.")
    span = max(export.schema.framing.span for export in (old, new))
    margin = _margin(lambda rows: np.diff(scores(rows))[0], _groups(samples[1], span))
    if exact and span == 1 and "units" not in samples[1].row_facts:
        margin *= (count / sample.offered) ** 0.5
    result: Report = {"metric": metric, "old": before, "new": after, "difference": after - before}
    result |= _verdict(metric, after - before, margin) | {"rows": sample.offered}
    result |= _learned_shares(overlaps)
    objection = _objection(result)
    if f"{_WINNERS.get(result['verdict'])}_learned_share" in result:
        result["verdict"] = "unclear"
    return Comparison(result, reports, samples, head, objection)


def _learned_shares(overlaps: dict[str, TrainingOverlap]) -> Report:
    """Return `old_learned_share` and `new_learned_share`, for each model that learned the rows."""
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
    """Say why a result proves nothing about the new model. None if it does."""
    if "new_learned_share" in result:
        return "the new model was trained on these rows"
    if "old_learned_share" in result and result["verdict"] == "worse":
        return "the old model wins on rows that it was trained on"
    return None if result["interval"] else "these rows are too few for an interval"


def _checked(metric: str, head: Head, pairing: Pairing) -> str:
    targets = pairing.target.by_prefix.values()
    known = list(dict.fromkeys([head.metric, *(x for y in targets for x in TASKS[y.task].metrics)]))
    if isinstance(metric, CustomMetric):
        metric.load()
    elif metric not in known:
        raise InputError(
            f"--metric {metric} does not score these models. Use {listing(known, 20)}."
        )
    if metric in FOR_TWO_CLASSES and all(len(target.classes) != 2 for target in targets):
        raise InputError(f"--metric {metric} needs two classes. Use log_loss or accuracy.")
    if metric == "inertia":
        notice("each model's inertia is in its own scaling, and more clusters always lower it.")
    return metric


def _groups(scored: Scored, span: int) -> Array:
    """A number for each row, which rows share if they are not independent.

    Examples that `span` several rows come in the order of time, and overlap within it.
    """
    count = len(scored.labels)
    most = int(np.clip(_ROWS_IN_ALL_GROUPS // count, _FEWEST_GROUPS, _MOST_GROUPS))
    if "units" in scored.row_facts:
        return np.unique(scored.row_facts["units"], return_inverse=True)[1] % most
    if span > 1:
        return np.arange(count) * min(_RUNS_OF_EXAMPLES, count // span) // count
    return np.random.default_rng(0).permutation(count) % most


def _margin(difference: Callable[[Array], float], groups: Array) -> float:
    """Half the width of a 95% interval, by the jackknife that leaves out a group at a time.

    It is NaN if there is one group, or if the score rests on one.
    """
    if (count := groups.max() + 1) < 2:
        return np.nan
    without = [difference(np.flatnonzero(groups != group)) for group in range(count)]
    return float(stdtrit(count - 1, 0.975) * np.sqrt((count - 1) * np.var(without)))


def _verdict(metric: str, difference: float, margin: float) -> Report:
    if not np.isfinite(margin):
        notice("these rows are too few for an interval.")
        return {"interval": None, "verdict": "unclear"}
    gain = difference if metric in HIGHER_IS_BETTER else -difference
    verdict = "better" if gain > margin else "worse" if gain < -margin else "unclear"
    return {"interval": [difference - margin, difference + margin], "verdict": verdict}
