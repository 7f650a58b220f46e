"""A job's scores: on validation and test rows, and beside the baselines."""

from models.backends.onnx.quick_trees import QuickTreeOps
from models.heads.evaluation import Report, target_report
from trainer.fitting.outcome import Outcome, points_of, report_of
from trainer.loading.data import Data
from utils.log import notice
from utils.metrics import HIGHER_IS_BETTER

_ESTIMATES_A_BATCH = 4_000_000


def scores_of(outcome: Outcome, data: Data) -> Report:
    model, head, plan = outcome.model, outcome.model.head, data.plan
    baselines = head.baselines(data.schema, plan.rows.take(plan.training), model.body)
    scores = {"eval": outcome.validation}
    beside = {
        name: {"eval": report_of(head, baseline(outcome.held_out), metric=outcome.metric)}
        for name, baseline in baselines.items()
    }
    if data.test_rows:
        own, others = head.evaluation(), {name: head.evaluation() for name in baselines}
        ops, most = QuickTreeOps(), max(1, _ESTIMATES_A_BATCH // head.answer_width)
        for rows in (batch for block in data.test for batch in block.batches(most)):
            own.add(
                model.scored(rows, model.estimates(rows.values, ops)), points_of(model.body, rows)
            )
            for name, baseline in baselines.items():
                others[name].add(baseline(rows))
        scores["test"] = own.report()
        for name, evaluation in others.items():
            beside[name]["test"] = evaluation.report()
    for whole in (report for reports in beside.values() for report in reports.values()):
        for report in whole.get("targets", {"": whole}).values():
            report.pop("per_class", None)
            report.pop("threshold", None)
    _warn_if_beaten(outcome, {name: reports["eval"] for name, reports in beside.items()})
    return scores | {"baselines": beside}


def _warn_if_beaten(outcome: Outcome, baselines: dict[str, Report]) -> None:
    """A notice for each baseline that validates better than the model."""
    for prefix, head in outcome.model.head.by_prefix.items():
        own, *others = (target_report(x, prefix) for x in (outcome.validation, *baselines.values()))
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
