"""What an export says of itself, as pandas frames and as a summary to show."""

from html import escape

import pandas as pd

from trainer.export.export import Export
from trainer.export.summary import Importance
from trainer.scoring.importance import MOST_COLUMNS
from utils.errors import InputError

_MAIN_COLUMNS = 5


def importance_frame(by_prefix: dict[str, Importance]) -> pd.DataFrame:
    if not all(own.rows for own in by_prefix.values()):
        raise InputError(f"importance takes up to {MOST_COLUMNS:,} columns. Use explain instead.")
    frame = pd.DataFrame({f"{x}importance": own.effects for x, own in by_prefix.items()})
    order = frame.rank().sum(axis=1).sort_values(ascending=False, kind="stable").index
    return frame.loc[order].rename_axis("column")


def leaderboard_frame(export: Export) -> pd.DataFrame:
    """Without a search on record, its one row is the model's own."""
    name, metric = export.description.name, export.head.metric
    score = export.description.metrics.get("eval", {}).get(metric)
    alone = {"metric": metric, "candidates": [{"name": name, "score": score, "weight": 1.0}]}
    board = export.summary.leaderboard or alone
    keys = ["trial", "name", "metric", "score", "seconds", "weight", "settings", "error"]
    frame = pd.DataFrame(board["candidates"], columns=keys).assign(metric=board["metric"])
    return frame.sort_values("weight", ascending=False, kind="stable", ignore_index=True)


def facts_of(export: Export) -> dict[str, str]:
    """A few lines that say what the model is."""
    schema, board = export.schema, export.summary.leaderboard
    members = board and sum(bool(each["weight"]) for each in board["candidates"])
    facts = {
        "Model": export.description.name + f", an ensemble of {members}" * bool(members),
        "Data": f"{schema.rows:,} rows, {len(schema.features()):,} columns",
    }
    scores = export.description.metrics.get("eval", {})
    for prefix, head in export.head.by_prefix.items():
        name = prefix[:-1] or "".join(column.name for column in schema.targets)
        task = export.target.by_prefix[prefix].task
        score = scores.get("targets", {}).get(name, scores).get(head.metric)
        validation = "" if score is None else f", validation {head.metric} {score:.4g}"
        facts[f"Target {name}" if name else "Task"] = task + validation
        if found := export.summary.importance.get(prefix):
            main = [column for column, effect in found.effects.items() if effect][:_MAIN_COLUMNS]
            facts["Main columns" + f" for {name}" * bool(prefix)] = ", ".join(main) or "none"
    return facts


def as_html(facts: dict[str, str]) -> str:
    cell = '<{0} style="text-align: left">{1}</{0}>'.format
    rows = (f"<tr>{cell('th', escape(x))}{cell('td', escape(y))}</tr>" for x, y in facts.items())
    return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(rows)}</table>'
