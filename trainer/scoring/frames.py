"""An export's drift, importance, leaderboard and summary, as a loaded model shows them."""

from html import escape
from typing import Any

import pandas as pd

from trainer.export.export import Export
from trainer.export.summary import Importance
from trainer.scoring.importance import MAX_COLUMNS
from utils.errors import InputError, listing
from utils.log import notice

_MAIN_COLUMNS = 5  # So many of the most important columns are named in a summary.


def drift_frame(report: dict[str, Any]) -> pd.DataFrame:
    """Return the result of `drift --json` as a frame. Its `attrs` and a notice name new columns."""
    has_prediction = report["prediction"]["distance"] is not None
    frame = pd.DataFrame(
        [*report["columns"], report["prediction"]] if has_prediction else report["columns"]
    )
    frame.attrs["new_columns"] = report["new_columns"]
    if report["new_columns"]:
        notice(f"the model does not use the new column(s) {listing(report['new_columns'])}.")
    return frame


def importance_frame(by_prefix: dict[str, Importance]) -> pd.DataFrame:
    """Return a row for each input column, the most important first, and a column for each target.

    `by_prefix` has each target's permutation importance under `NAME/`, or a lone target's under "".
    Several targets' units differ, so rows are ordered by the sum of their ranks.
    """
    if not all(target.rows for target in by_prefix.values()):
        raise InputError(f"importance takes up to {MAX_COLUMNS:,} columns. Use explain instead.")
    effects = {f"{prefix}importance": target.effects for prefix, target in by_prefix.items()}
    frame = pd.DataFrame(effects)
    order = frame.rank().sum(axis=1).sort_values(ascending=False, kind="stable").index
    frame = frame.loc[order].rename_axis("column")
    measures = (target.metric or "movement" for target in by_prefix.values())
    frame.attrs["measure"] = ", ".join(dict.fromkeys(measures))
    return frame


def leaderboard_frame(export: Export) -> pd.DataFrame:
    """Return the search's candidates by their weight in the ensemble, or else the model alone."""
    name, metric = export.description.name, export.head.metric
    score = export.description.metrics.get("eval", {}).get(metric)
    alone = {"metric": metric, "candidates": [{"name": name, "score": score, "weight": 1.0}]}
    board = export.summary.leaderboard or alone
    keys = ["trial", "name", "metric", "score", "seconds", "weight", "settings", "error"]
    frame = pd.DataFrame(board["candidates"], columns=keys).assign(metric=board["metric"])
    return frame.sort_values("weight", ascending=False, kind="stable", ignore_index=True)


def facts_of(export: Export) -> dict[str, str]:
    """Summarise a model in a few lines, by their titles: its data, scores and main columns."""
    schema, board = export.schema, export.summary.leaderboard
    members = sum(bool(entry["weight"]) for entry in board["candidates"]) if board else 0
    facts = {
        "Model": export.description.name + (f", an ensemble of {members}" if members else ""),
        "Data": f"{schema.rows:,} rows, {len(schema.features()):,} columns",
    }
    scores = export.description.metrics.get("eval", {})
    for prefix, head in export.head.by_prefix.items():
        # A prefix is `NAME/` for one of several targets, and else empty.
        name = prefix[:-1] or "".join(column.name for column in schema.targets)
        task = export.target.by_prefix[prefix].task
        score = scores.get("targets", {}).get(name, scores).get(head.metric)
        validation = "" if score is None else f", validation {head.metric} {score:.4g}"
        facts[f"Target {name}" if name else "Task"] = task + validation
        if importance := export.summary.importance.get(prefix):
            main = [column for column, effect in importance.effects.items() if effect > 0]
            title = f"Main columns for {name}" if prefix else "Main columns"
            facts[title] = ", ".join(main[:_MAIN_COLUMNS]) or "none"
    return facts


def as_html(facts: dict[str, str]) -> str:
    """Show the facts as a table for a notebook, in which a `$` does not start a formula."""
    left = 'style="text-align: left"'
    rows = (
        f"<tr><th {left}>{escape(title)}</th><td {left}>{escape(fact)}</td></tr>"
        for title, fact in facts.items()
    )
    return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(rows)}</table>'
