"""A job's scores: on validation and test rows, and beside the baselines."""

from collections.abc import Iterable

from input_pipeline.rows import Rows
from models.backends.onnx.quick_trees import QuickTreeOps
from models.heads.base import Scorer
from models.heads.evaluation import Report, target_report
from models.model import FittedModel
from trainer.fitting.outcome import Outcome, points_of, report_of
from trainer.loading.data import Data
from utils.log import notice
from utils.metrics import HIGHER_IS_BETTER

_ESTIMATES_A_BATCH = 4_000_000


def scores_of(outcome: Outcome, data: Data) -> Report:
    """Return the `eval`, `test` and `baselines` of `metrics.json`."""
    model, head, plan = outcome.model, outcome.model.head, data.plan
    baselines = head.baselines(data.schema, plan.rows.take(plan.training), model.body)
    scores = {"eval": outcome.validation}
    beside = {
        name: {"eval": report_of(head, baseline(outcome.held_out), metric=outcome.metric)}
        for name, baseline in baselines.items()
    }
    held_out: dict[str, Iterable[Rows]] = {"test": data.test} if data.test_rows else {}
    if data.validation_with_new_classes is not None:
        held_out["eval"] = [data.validation_with_new_classes]
    for part, blocks in held_out.items():
        report, baseline_reports = _reports_on(blocks, model, baselines)
        scores[part] = scores.get(part, {}) | report
        for name, report in baseline_reports.items():
            beside[name][part] = beside[name].get(part, {}) | report
    for whole in (report for reports in beside.values() for report in reports.values()):
        for report in whole.get("targets", {"": whole}).values():
            report.pop("per_class", None)
            report.pop("threshold", None)
    _warn_if_beaten(
        outcome, scores["eval"], {name: reports["eval"] for name, reports in beside.items()}
    )
    return scores | {"baselines": beside}


def _reports_on(
    blocks: Iterable[Rows], model: FittedModel, baselines: dict[str, Scorer]
) -> tuple[Report, dict[str, Report]]:
    """Score the model, and each baseline, on rows that need not fit in memory."""
    head = model.head
    evaluation, of_baselines = head.evaluation(), {name: head.evaluation() for name in baselines}
    ops, most = QuickTreeOps(), max(1, _ESTIMATES_A_BATCH // head.outputs.width)
    for rows in (batch for block in blocks for batch in block.batches(most)):
        scored = model.scored(rows, model.estimates(rows.values, ops))
        evaluation.add(scored, points_of(model.body, rows))
        for name, baseline in baselines.items():
            of_baselines[name].add(baseline(rows))
    return evaluation.report(), {name: each.report() for name, each in of_baselines.items()}


def _warn_if_beaten(outcome: Outcome, validation: Report, baselines: dict[str, Report]) -> None:
    """A notice for each baseline that validates better than the model."""
    for prefix, head in outcome.model.head.by_prefix.items():
        own, *others = (target_report(x, prefix) for x in (validation, *baselines.values()))
        metric = outcome.metric if outcome.metric in own else head.metric
        sign, whose = (
            -1 if metric in HIGHER_IS_BETTER else 1,
            f" for {prefix[:-1]!r}" * bool(prefix),
        )
        for name, other in zip(baselines, others, strict=True):
            ours, theirs = own.get(metric), other.get(metric)
            if (
                ours is not None
                and theirs is not None
                and sign * (ours - theirs) > 1e-6 * abs(theirs)
            ):
                notice(
                    f"the model validates worse{whose} than the {name.replace('_', ' ')} baseline "
                    f"({head.baseline_titles[name].lower()}): {metric} {ours:.5g} against "
                    f"{theirs:.5g}. The columns may say little, or it needs more training."
                )
