"""Gathering what a finished job's `report.html` shows, and writing it."""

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

_MIN_POINTS_FOR_A_LINE = 3  # A curve with fewer also gets a marker at each.


def write_report(
    folder: JobFolder,
    data: Data,
    outcome: Outcome,
    export: Export,
    metrics: dict[str, Any],
    notices: list[str],
) -> None:
    """Write `report.html` into the job's folder.

    Args:
        folder: The job's folder.
        data: Its options, target and rows.
        outcome: The trained model, and its answers for the validation rows.
        export: The model's export, which is run for the columns' partial dependence.
        metrics: The content of `metrics.json`.
        notices: The warnings and notices that the job gave.
    """
    schema, head = outcome.model.schema, outcome.model.head
    board = export.summary.leaderboard
    instance = export.framing.sample_instance()
    held_out = head.rows_by_prefix(outcome.held_out)
    sections = {
        prefix: _section(prefix, data, outcome, export, held_out[prefix], metrics)
        for prefix in held_out
    }
    curves = [_search_chart(board)] if board else _training_charts(outcome, metrics)
    write_page(
        folder.file("report.html"),
        "page.html",
        options=data.options,
        schema=schema,
        metrics=metrics,
        sections=sections,
        notices=list(dict.fromkeys(notices)),
        curves=curves,
        board=board,
        export=storage.absolute(storage.join(folder.exports, str(metrics["version"]))),
        request=json.dumps({"instances": [instance]}, ensure_ascii=False),
    )


def _section(
    prefix: str, data: Data, outcome: Outcome, export: Export, rows: Rows, metrics: dict[str, Any]
) -> object:
    """Return the Jinja macros that show one target: `target.html` around its head's `report.html`.

    `prefix` is "TARGET/" if the model has several, and otherwise empty. `rows` are the target's
    validation rows.
    """
    model, name = outcome.model, prefix[:-1]
    head = model.head.by_prefix[prefix]
    scored = outcome.scored.parts.get(name, outcome.scored)
    metrics = _of_target(name, metrics) if prefix else metrics
    metric = outcome.metric if outcome.metric in metrics["eval"] else head.metric
    importance = export.summary.importance[prefix]
    ranking = list(importance.effects)  # The columns by permutation importance, largest first.
    influential = [model.schema.named(column) for column in ranking if importance.effects[column]]
    target_count = len(model.head.by_prefix)
    dependence = effects(export.by_prefix()[prefix], influential, data.plan.rows, target_count)
    return template("target.html", head).make_module(
        {
            "schema": model.schema,
            "target": data.target.by_prefix[prefix],
            "suffix": f": {name}" if prefix else "",
            "baselines": head.baseline_titles,
            "metrics": metrics,
            "metric": metric,
            "loss": head.report_section.segment_metric,
            "lower_is_better": metric not in HIGHER_IS_BETTER,
            "importance": importance.effects,
            "importance_rows": importance.rows,
            "effects": dependence,
            "segments": worst_segments(head, model.schema, influential, rows, scored),
            "opening": head.report_section.opening(scored, rows, export.answers),
            "results": head.report_section.results(scored, rows, model.schema, ranking),
        }
    )


def _of_target(name: str, metrics: dict[str, Any]) -> dict[str, Any]:
    """Pick one of several targets' metrics, in the shape that a job of one target has."""

    def pick(reports: dict[str, Any]) -> dict[str, Any]:
        return {key: reports[key]["targets"][name] for key in ("eval", "test") if key in reports}

    baselines = {title: pick(reports) for title, reports in metrics["baselines"].items()}
    metrics = metrics | pick(metrics) | {"baselines": baselines}
    # "later" scores a quick model on the newest rows, and its "random" scores one on random rows.
    if later := metrics.get("later"):
        random = later["random"]["targets"][name]
        metrics["later"] = later | later["targets"][name] | {"random": random}
    return metrics


def _training_charts(outcome: Outcome, metrics: dict[str, Any]) -> list[charts.Chart]:
    """Draw a network's training loss and its validation score, by step."""
    steps, losses, scores = np.array(outcome.curve).T
    marker = "o" if len(steps) < _MIN_POINTS_FOR_A_LINE else None
    caption = "The mean between evaluations."
    training = charts.lines("Training", caption, "step", "loss", [(steps, losses)], marker=marker)
    exported = steps == metrics["training"]["exported_step"]
    curves, dots = [(steps, scores)], (steps[exported], scores[exported])
    caption = "The dot marks the weights that were exported."
    return [
        training,
        charts.lines("Validation", caption, "step", outcome.metric, curves, dots=dots),
    ]


def _search_chart(board: dict[str, Any]) -> charts.Chart:
    """Draw the score of each candidate on a leaderboard, and the best so far."""
    scored = [candidate for candidate in board["candidates"] if candidate["score"] is not None]
    trials = np.array([candidate["trial"] for candidate in scored])
    scores = np.array([candidate["score"] for candidate in scored])
    better = np.maximum if board["metric"] in HIGHER_IS_BETTER else np.minimum
    best_so_far = trials, better.accumulate(scores)
    caption = "A dot for each candidate, and the best so far."
    style = {"dots": (trials, scores), "whole": True}  # Ticks only at whole trial numbers.
    return charts.lines("The search", caption, "trial", board["metric"], [best_so_far], **style)
