"""The HTML pages that `evaluate`, `compare` and `drift` write with `--output`.

A page has a section for each target. A target's *prefix* is "TARGET/" if the model has several, and
otherwise empty. Its *head* is the object for its task, such as regression, which chooses the
section's metrics and charts.
"""

import numpy as np

from input_pipeline.drift.distributions import LEAST_DRIFT, Shift
from models.heads.base import Head
from models.heads.evaluation import Report, main_scores, target_report
from trainer.export.export import Export
from trainer.report.templates import write_page
from trainer.scoring.comparison import Comparison
from trainer.scoring.drift import Drift
from utils import charts
from utils.metrics import HIGHER_IS_BETTER, Scored

_MAX_DRIFT_CHARTS = 12
_CHARTED_SHARE = 0.99  # The middle of a column's values. The outermost would squeeze the rest.


def write_evaluation(
    path: str, export: Export, report: Report, sample: Scored, by: str | None
) -> None:
    """Write the page of `evaluate`: the scores in `report`, and charts of a `sample` of the rows.

    If `by` names a column, the page also has the scores of its segments: its values or ranges.
    """
    targets = []
    for prefix, head in export.head.by_prefix.items():
        scores, metric = target_report(report, prefix), head.report_section.segment_metric
        segments = {name: target_report(x, prefix) for name, x in report.get("by", {}).items()}
        largest_error = max((segment.get(metric) or 0 for segment in segments.values()), default=0)
        targets.append(
            {
                "name": prefix[:-1],
                "report": scores,
                "charts": _charts(head, sample, prefix),
                "segments": segments,
                "segment_metrics": main_scores(metric, scores),
                "full_bar": largest_error or 1,
            }
        )
    write_page(path, "evaluation.html", export=export.path, report=report, targets=targets, by=by)


def write_comparison(path: str, paths: list[str], comparison: Comparison) -> None:
    """Write the verdict on the old and the new export, which lie at `paths`, and their scores."""
    result = comparison.result
    targets = [
        {
            "name": prefix[:-1],
            "reports": [target_report(report, prefix) for report in comparison.reports],
            "charts": [_charts(head, sample, prefix) for sample in comparison.samples],
        }
        for prefix, head in comparison.head.by_prefix.items()
    ]
    better = "right" if result["metric"] in HIGHER_IS_BETTER else "left"
    caption = f"With its 95% interval. To the {better} of the line, the new model is better."
    ends = result["interval"] or [result["difference"]] * 2
    chart = charts.interval("The difference", caption, "new less old", result["difference"], ends)
    write_page(path, "comparison.html", paths=paths, result=result, targets=targets, chart=chart)


def write_drift(path: str, export: Export, drift: Drift) -> None:
    """Write the page of `drift`: how far each column's distribution has shifted since training.

    The predictions get a chart, and so do the columns that shifted most.
    """
    ranked = sorted(drift.columns.items(), key=lambda pair: pair[1].rank, reverse=True)
    charted = ranked[:_MAX_DRIFT_CHARTS]
    if drift.prediction:
        charted.insert(0, drift.prediction)
    shown = [(name, shift, _shift_chart(shift)) for name, shift in charted if len(shift.bins)]
    values = {"drift": drift, "ranked": ranked, "shown": shown, "least": LEAST_DRIFT}
    write_page(path, "drift.html", export=export.path, **values)


def _charts(head: Head, sample: Scored, prefix: str) -> list[charts.Chart]:
    """Draw the charts of one target's head. A sample without rows has none."""
    scored = sample.parts.get(prefix[:-1], sample)
    return head.report_section.charts(scored) if len(scored.labels) else []


def _shift_chart(shift: Shift) -> charts.Chart | None:
    """Draw the cumulative distributions in training and now. Categories get a table instead."""
    if shift.bins.dtype == object:
        return None
    inner = np.abs(shift.training_shares - 0.5) <= _CHARTED_SHARE / 2
    both = shift.training_shares, shift.new_shares
    curves = [(shift.bins[inner], shares[inner]) for shares in both]
    return charts.lines("", "", "", "share of rows up to this value", curves)
