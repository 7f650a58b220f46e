"""The pages of `evaluate`, `compare` and `drift`."""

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

_MOST_SHIFTS = 12


def write_evaluation(
    path: str, export: Export, report: Report, rows: Scored, by: str | None
) -> None:
    targets = []
    for prefix, head in export.head.by_prefix.items():
        segments = {name: target_report(own, prefix) for name, own in report.get("by", {}).items()}
        targets.append(
            {
                "name": prefix[:-1],
                "report": target_report(report, prefix),
                "charts": _charts(head, rows, prefix),
                "segments": segments,
                "keys": main_scores(
                    head.report_section.segment_metric, target_report(report, prefix)
                ),
                "worst": max(
                    (x.get(head.report_section.segment_metric) or 0 for x in segments.values()),
                    default=0,
                )
                or 1,
            }
        )
    write_page(path, "evaluation.html", export=export.path, report=report, targets=targets, by=by)


def write_comparison(path: str, paths: list[str], comparison: Comparison) -> None:
    result = comparison.result
    targets = [
        {
            "name": prefix[:-1],
            "reports": [target_report(report, prefix) for report in comparison.reports],
            "charts": [_charts(head, rows, prefix) for rows in comparison.samples],
        }
        for prefix, head in comparison.head.by_prefix.items()
    ]
    better = "right" if result["metric"] in HIGHER_IS_BETTER else "left"
    caption = f"With its 95% interval. To the {better} of the line, the new model is better."
    ends = result["interval"] or [result["difference"]] * 2
    chart = charts.interval("The difference", caption, "new less old", result["difference"], ends)
    write_page(path, "comparison.html", paths=paths, result=result, targets=targets, chart=chart)


def write_drift(path: str, export: Export, drift: Drift) -> None:
    ranked = sorted(drift.columns.items(), key=lambda pair: pair[1].rank, reverse=True)
    shown = [*filter(None, [drift.prediction]), *ranked[:_MOST_SHIFTS]]
    write_page(
        path,
        "drift.html",
        export=export.path,
        drift=drift,
        ranked=ranked,
        least=LEAST_DRIFT,
        shown=[(name, shift, _curves(shift)) for name, shift in shown if len(shift.bins)],
    )


def _charts(head: Head, rows: Scored, prefix: str) -> list[charts.Chart]:
    own = rows.parts.get(prefix[:-1], rows)
    return head.report_section.charts(own) if len(own.labels) else []


def _curves(shift: Shift) -> charts.Chart | None:
    """Of numbers, without the outermost, which would squeeze the rest."""
    if shift.bins.dtype == object:
        return None
    inner = np.abs(shift.training_shares - 0.5) <= 0.495
    curves = [
        (shift.bins[inner], shares[inner]) for shares in (shift.training_shares, shift.new_shares)
    ]
    return charts.lines("", "", "", "share of rows up to this value", curves)
