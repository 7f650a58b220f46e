"""A job's scores on its validation and test rows, beside those of the baselines.

A baseline is a trivial model, such as the commonest class, that any useful one should beat.
A model's `head` is its task, which computes the scores, and its `body` is the part that makes
predictions. A `Report` is a JSON object of scores by name.
"""

from collections.abc import Iterable

import numpy as np

from input_pipeline.rows import Rows
from models.backends.onnx.quick_trees import QuickTreeOps
from models.heads.base import Scorer
from models.heads.evaluation import Report, target_report
from models.model import FittedModel
from trainer.fitting.outcome import Outcome, embedded_sample, report_of
from trainer.loading.data import Data
from utils.log import notice
from utils.metrics import HIGHER_IS_BETTER, UNDIRECTED

_ESTIMATES_PER_BATCH = 4_000_000  # Bounds the memory that scoring takes.
_TIE = 1e-6  # Scores that differ by less than this share count as equal.


def scores_of(outcome: Outcome, data: Data) -> Report:
    """Return the `eval`, `test` and `baselines` of `metrics.json`.

    `eval` is the report on the validation rows, and `test` that on the test rows, if there are any.
    `baselines` has the same reports for each baseline, by its name.
    """
    model, head, plan = outcome.model, outcome.model.head, data.plan
    baselines = head.baselines(data.schema, plan.rows.take(plan.training), model.body)
    validation_rows, report = _without_repeats(outcome, data)
    scores = {"eval": report}
    baseline_scores = {
        name: {"eval": report_of(head, baseline(validation_rows), metric=outcome.metric)}
        for name, baseline in baselines.items()
    }
    held_out: dict[str, Iterable[Rows]] = {"test": data.test} if data.test_rows else {}
    # Rows of classes that training lacks were left out of validation, but count in its scores.
    if data.validation_with_new_classes is not None:
        held_out["eval"] = [data.validation_with_new_classes]
    for part, blocks in held_out.items():
        report, baseline_reports = _reports_on(blocks, model, baselines)
        scores[part] = scores.get(part, {}) | report
        for name, report in baseline_reports.items():
            baseline_scores[name][part] = baseline_scores[name].get(part, {}) | report
    for by_part in baseline_scores.values():
        for report in by_part.values():
            _drop_details(report)
    on_validation = {name: by_part["eval"] for name, by_part in baseline_scores.items()}
    _warn_if_beaten(outcome, scores["eval"], on_validation)
    return scores | {"baselines": baseline_scores}


def _without_repeats(outcome: Outcome, data: Data) -> tuple[Rows, Report]:
    """Return the validation rows that no model can have learned by heart, and their report.

    That leaves out rows that equal another row, unless no row would remain or there is no target.
    """
    rows = outcome.held_out
    kept = np.flatnonzero(data.plan.counts_in_scores(rows))
    if len(kept) in (0, len(rows)) or not data.schema.targets:
        return rows, outcome.validation
    notice(
        f"{len(rows) - len(kept):,} of the {len(rows):,} validation rows equal another row. "
        "New rows may too, so they help to choose the model and count in the leaderboard. "
        "The validation scores leave them out."
    )
    scored = outcome.scored.take(kept)
    return rows.take(kept), report_of(outcome.model.head, scored, metric=outcome.metric)


def _reports_on(
    blocks: Iterable[Rows], model: FittedModel, baselines: dict[str, Scorer]
) -> tuple[Report, dict[str, Report]]:
    """Score the model, and each baseline, on batches of rows that need not fit in memory together.

    Returns the model's report, and the baselines' reports by name.
    """
    head, ops = model.head, QuickTreeOps()
    evaluation = head.evaluation()
    of_baselines = {name: head.evaluation() for name in baselines}
    batch_rows = max(1, _ESTIMATES_PER_BATCH // head.outputs.width)
    totals = head.total_scores(model.schema)
    for rows in (batch for block in blocks for batch in block.batches(batch_rows)):
        scored = model.scored(rows, model.estimates(rows.values, ops))
        evaluation.add(scored, embedded_sample(model.body, rows))
        if totals:
            totals.add_examples(rows, scored)
        for name, baseline in baselines.items():
            of_baselines[name].add(baseline(rows))
    report = evaluation.report()
    if totals:
        report = totals.added_to(report)
    return report, {name: of_baselines[name].report() for name in baselines}


def _drop_details(report: Report) -> None:
    """Remove the per-class scores, the intervals and the threshold from a baseline's report."""
    for of_target in report.get("targets", {"": report}).values():
        for key in ("per_class", "intervals", "threshold"):
            of_target.pop(key, None)


def _warn_if_beaten(outcome: Outcome, validation: Report, baselines: dict[str, Report]) -> None:
    """Give a notice for each baseline that validates better than the model, for any target."""
    # A prefix is a target's name with a slash after it, or empty if there is only one target.
    for prefix, head in outcome.model.head.by_prefix.items():
        model_scores = target_report(validation, prefix)
        metric = outcome.metric if outcome.metric in model_scores else head.metric
        sign = -1 if metric in HIGHER_IS_BETTER else 1
        whose = f" for {prefix[:-1]!r}" if prefix else ""
        for name, report in baselines.items():
            ours, theirs = model_scores.get(metric), target_report(report, prefix).get(metric)
            if ours is None or theirs is None or metric in UNDIRECTED:
                continue
            if sign * (ours - theirs) > _TIE * abs(theirs):
                notice(
                    f"the model validates worse{whose} than the {name.replace('_', ' ')} baseline "
                    f"({head.baseline_titles[name].lower()}): {metric} {ours:.5g} against "
                    f"{theirs:.5g}. The columns may say little, or it needs more training."
                )
