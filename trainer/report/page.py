"""Gathering what a finished job's `report.html` shows, and writing it."""

import json
from typing import Any

import numpy as np

from input_pipeline.requests.json_inputs import inputs_of
from input_pipeline.rows import Rows
from models.heads.report_section import Reason
from trainer.export.export import Export
from trainer.fitting.outcome import Outcome
from trainer.job.folder import JobFolder
from trainer.loading.column_choice import ColumnChoice
from trainer.loading.data import Data
from trainer.report.effects import effects
from trainer.report.segments import worst_segments
from trainer.report.templates import template, write_page
from trainer.scoring.reasons import reasons_of
from trainer.scoring.shapley import Explainer
from utils import charts, storage
from utils.arrays import Arrays
from utils.metrics import HIGHER_IS_BETTER, UNDIRECTED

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
    choice = data.column_choice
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
        choice=choice,
        choice_chart=choice and _choice_chart(choice),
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
    influential = [model.schema.named(x) for x in ranking if importance.effects[x] > 0]
    target_count = len(model.head.by_prefix)
    of_target = export.by_prefix()[prefix]
    dependence = effects(of_target, influential, data.plan.rows, data.report_effort / target_count)
    running = _RunningExport(of_target, data.report_effort)
    return template("target.html", head).make_module(
        {
            "schema": model.schema,
            "target": export.target.by_prefix[prefix],
            "target_name": name or "".join(column.name for column in model.schema.targets),
            "board": export.summary.leaderboard,
            "suffix": f": {name}" if prefix else "",
            "baselines": head.baseline_titles,
            "metrics": metrics,
            "metric": metric,
            "loss": head.report_section.segment_metric,
            "lower_is_better": metric not in HIGHER_IS_BETTER,
            "has_direction": metric not in UNDIRECTED,
            "importance": importance,
            "effects": dependence,
            "segments": worst_segments(head, model.schema, influential, rows, scored),
            "opening": head.report_section.opening(scored, rows, running),
            "results": head.report_section.results(scored, rows, model.schema, ranking),
        }
    )


class _RunningExport:
    """An export as the `RunningModel` that a task's part of the report may ask for."""

    def __init__(self, export: Export, effort: float) -> None:
        self._export, self.schema, self.effort = export, export.schema, effort

    def answers(self, inputs: Arrays) -> Arrays:
        return self._export.answers(inputs)

    def reasons(self, rows: Rows, count: int) -> list[list[Reason]]:
        inputs = inputs_of(self.schema, rows.values.source_rows())
        reasons = reasons_of(self.schema, inputs, Explainer(self._export)(inputs), count)
        by_row = zip(reasons.names, reasons.values, reasons.contributions, strict=True)
        return [[x for x in map(Reason, *of_row) if x.column] for of_row in by_row]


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
    """Draw a network's training loss and its validation score, by step. Other models have none."""
    if not outcome.curve:
        return []
    steps, losses, scores = np.array(outcome.curve).T
    marker = "o" if len(steps) < _MIN_POINTS_FOR_A_LINE else None
    caption = "The error on each batch of training rows. It is noisy, but should fall on the whole."
    training = charts.lines("Training", caption, "step", "loss", [(steps, losses)], marker=marker)
    exported = steps == metrics["training"]["exported_step"]
    curves, dots = [(steps, scores)], (steps[exported], scores[exported])
    caption = (
        "Where this gets worse again, the model is learning by heart. The dot is what was exported."
    )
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
    caption = (
        "A dot for each candidate, and a line for the best so far. Once that is level, more time "
        "adds little."
    )
    style = {"dots": (trials, scores), "whole": True}  # Ticks only at whole trial numbers.
    return charts.lines("The search", caption, "trial", board["metric"], [best_so_far], **style)


def _choice_chart(choice: ColumnChoice) -> charts.Chart:
    """Draw the score against the number of columns, with a dot at the number that was kept."""
    counts, scores = np.array([(step.columns, step.score) for step in choice.steps], float).T
    caption = (
        "Where the line is level, more columns add nothing. The orange dot is the exported choice."
    )
    style = {"marker": "o", "whole": True, "dots": ([choice.kept.columns], [choice.kept.score])}
    title = "Score by the number of columns"
    return charts.lines(title, caption, "columns", choice.metric, [(counts, scores)], **style)
