"""Gathering what the report shows, and writing it."""

import json
from typing import Any

import numpy as np

from input_pipeline.rows import Rows
from trainer.export.export import Export
from trainer.fitting.outcome import Outcome
from trainer.job.folder import JobFolder
from trainer.loading.data import Data
from trainer.report.effects import effects
from trainer.report.segments import worst_segments
from trainer.report.templates import template, write_page
from utils import charts, storage
from utils.metrics import HIGHER_IS_BETTER


def write_report(
    folder: JobFolder,
    data: Data,
    outcome: Outcome,
    export: Export,
    metrics: dict[str, Any],
    notices: list[str],
) -> None:
    schema, head = outcome.model.schema, outcome.model.head
    board = export.summary.leaderboard
    instance = export.framing.sample_instance()
    held_out = head.rows_by_prefix(outcome.held_out)
    sections = {
        prefix: _section(prefix, data, outcome, export, held_out[prefix], metrics)
        for prefix in held_out
    }
    write_page(
        folder.file("report.html"),
        "page.html",
        options=data.options,
        schema=schema,
        metrics=metrics,
        sections=sections,
        notices=list(dict.fromkeys(notices)),
        curves=_search_curves(board)
        if board
        else _loop_curves(outcome.curve, outcome.metric, metrics),
        board=board,
        export=storage.absolute(storage.join(folder.exports, str(metrics["version"]))),
        request=json.dumps({"instances": [instance]}, ensure_ascii=False),
    )


def _section(
    prefix: str, data: Data, outcome: Outcome, export: Export, rows: Rows, metrics: dict[str, Any]
) -> object:
    """The macros that show one target: `target.html` around its head's `report.html`."""
    model, name = outcome.model, prefix[:-1]
    head, scored = model.head.by_prefix[prefix], outcome.scored.parts.get(name, outcome.scored)
    metrics = _of_target(name, metrics) if prefix else metrics
    metric = outcome.metric if outcome.metric in metrics["eval"] else head.metric
    importance = export.summary.importance[prefix]
    ranking, among = list(importance.effects), len(model.head.by_prefix)
    main = [model.schema.named(name) for name in ranking if importance.effects[name]]
    return template("target.html", head).make_module(
        {
            "schema": model.schema,
            "target": data.target.by_prefix[prefix],
            "suffix": prefix and f": {name}",
            "baselines": head.baseline_titles,
            "metrics": metrics,
            "metric": metric,
            "loss": head.report_section.segment_metric,
            "lower_is_better": metric not in HIGHER_IS_BETTER,
            "importance": importance.effects,
            "tried": importance.rows,
            "effects": effects(export.by_prefix()[prefix], main, data.plan.rows, among),
            "segments": worst_segments(head, model.schema, main, rows, scored),
            "results": head.report_section.results(scored, rows, model.schema, ranking),
        }
    )


def _of_target(name: str, metrics: dict[str, Any]) -> dict[str, Any]:
    """The metrics as a job of this one among several targets would have them."""

    def own(reports: dict[str, Any]) -> dict[str, Any]:
        return {x: reports[x]["targets"][name] for x in ("eval", "test") if x in reports}

    baselines = {title: own(reports) for title, reports in metrics["baselines"].items()}
    metrics = metrics | own(metrics) | {"baselines": baselines}
    if later := metrics.get("later"):
        random = later["random"]["targets"][name]
        metrics["later"] = later | later["targets"][name] | {"random": random}
    return metrics


def _loop_curves(
    curve: list[list[float]], metric: str, metrics: dict[str, Any]
) -> list[charts.Chart]:
    steps, losses, scores = np.array(curve).T
    kept = steps == metrics["training"]["exported_step"]
    caption = "The dot marks the weights that were exported."
    marker = "o" if len(steps) < 3 else None
    return [
        charts.lines(
            "Training",
            "The mean between evaluations.",
            "step",
            "loss",
            [(steps, losses)],
            marker=marker,
        ),
        charts.lines(
            "Validation",
            caption,
            "step",
            metric,
            [(steps, scores)],
            dots=(steps[kept], scores[kept]),
        ),
    ]


def _search_curves(board: dict[str, Any]) -> list[charts.Chart]:
    scored = [each for each in board["candidates"] if each["score"] is not None]
    trials, scores = (np.array([each[key] for each in scored]) for key in ("trial", "score"))
    better = np.maximum if board["metric"] in HIGHER_IS_BETTER else np.minimum
    caption, best = (
        "A dot for each candidate, and the best so far.",
        (trials, better.accumulate(scores)),
    )
    style = {"dots": (trials, scores), "whole": True}
    return [charts.lines("The search", caption, "trial", board["metric"], [best], **style)]
