"""Gathering what the report shows, and writing it."""

import inspect
import json
import shlex
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from input_pipeline.rows import Rows
from input_pipeline.schema import Column
from input_pipeline.values import iso_dates
from models.heads.base import Head
from trainer.export.description import sample_history, sample_instance
from trainer.export.export import Export
from trainer.fitting.outcome import Outcome
from trainer.job.folder import JobFolder
from trainer.loading.data import Data
from trainer.report.importance import importance
from utils import charts, storage
from utils.formats import read_stamped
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
    board = read_stamped(folder.file("leaderboard.json")) if data.options.searches else None
    instance = (
        sample_history(schema) if schema.forecasting else sample_instance(schema, by_alias=False)
    )
    held_out = head.rows_by_prefix(outcome.held_out)
    sections = {
        prefix: _section(prefix, data, outcome, own, held_out[prefix], metrics)
        for prefix, own in export.by_prefix().items()
    }
    page = _template("page.html").render(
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
    with storage.writing(folder.file("report.html")) as file:
        file.write(page.encode(errors="replace"))


def _section(
    prefix: str, data: Data, outcome: Outcome, export: Export, rows: Rows, metrics: dict[str, Any]
) -> object:
    """The macros that show one target: `target.html` around its head's `report.html`."""
    model, name = outcome.model, prefix[:-1]
    head, scored = model.head.by_prefix[prefix], outcome.scored.parts.get(name, outcome.scored)
    metrics = _of_target(name, metrics) if prefix else metrics
    metric = outcome.metric if outcome.metric in metrics["eval"] else head.metric
    sizes, tried = importance(export, data.plan.rows, len(model.head.by_prefix))
    return _template("target.html", head).make_module(
        {
            "schema": model.schema,
            "target": data.target.by_prefix[prefix],
            "suffix": prefix and f": {name}",
            "baselines": head.baseline_titles,
            "metrics": metrics,
            "metric": metric,
            "lower_is_better": metric not in HIGHER_IS_BETTER,
            "importance": sizes,
            "tried": tried,
            "results": head.results(scored, rows, model.schema, list(sizes)),
        }
    )


def _of_target(name: str, metrics: dict[str, Any]) -> dict[str, Any]:
    """The metrics as a job of this one among several targets would have them."""

    def own(reports: dict[str, Any]) -> dict[str, Any]:
        return {x: reports[x]["targets"][name] for x in ("eval", "test") if x in reports}

    baselines = {title: own(reports) for title, reports in metrics["baselines"].items()}
    return metrics | own(metrics) | {"baselines": baselines}


def _template(name: str, *heads: Head) -> jinja2.Template:
    files = __file__, *(inspect.getfile(type(head)) for head in heads)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([Path(file).parent for file in files]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": _number, "values": _values, "shell": shlex.quote}
    return environment.get_template(name)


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


def _number(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or "–"
    return f"{value:,.0f}" if isinstance(value, int) or 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def _values(column: Column) -> str:
    if column.kind == "categorical":
        common = zip(column.vocabulary[:3], column.counts, strict=False)
        return ", ".join(f"{value[:40]} ({count:,})" for value, count in common)
    if not column.quantiles:
        return f"{column.words:g} words a cell" if column.kind == "text" else ""
    if column.kind == "datetime":
        return " to ".join(iso_dates([column.quantiles[0], column.quantiles[-1]], "s"))
    low, high, mean = map(_number, (column.quantiles[0], column.quantiles[-1], column.mean))
    return f"{low} to {high}, mean {mean}"
