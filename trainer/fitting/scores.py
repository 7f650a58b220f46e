"""A job's scores: on validation and test rows, and beside the baselines."""

from models.backends.onnx.quick_trees import QuickTreeOps
from models.heads.evaluation import Report
from trainer.fitting.outcome import Outcome, points_of, report_of
from trainer.loading.data import Data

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
    return scores | {"baselines": beside}
