"""What the report shows of the clusters."""

import numpy as np

from input_pipeline.column import Column
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.clustering.distinctions import category_names, distinctions, shown_mean
from models.heads.evaluation import Report
from utils.arrays import Array
from utils.metrics import Scored

_MOST_CLUSTERS, _MOST_TRAITS = 50, 8


def results(scored: Scored, rows: Rows, schema: Schema, ranking: list[str]) -> Report:
    """What sets each cluster apart, and its profile in the first columns of the `ranking`."""
    assert scored.decisions is not None
    values = rows.values.newest()
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights.astype(np.float64)
    columns = schema.features("numeric", "datetime") + schema.features("categorical")
    cells = dict(
        zip((x.name for x in columns), [*values.numbers.T, *values.categories.T], strict=True)
    )
    traits = [schema.named(name) for name in ranking if name in cells][:_MOST_TRAITS]
    sizes = np.bincount(scored.decisions, minlength=scored.estimates.shape[1])
    largest = np.argsort(-sizes, kind="stable")[:_MOST_CLUSTERS].tolist()
    groups = [("all", np.ones(len(rows), bool))]
    groups += [(str(i), scored.decisions == i) for i in largest]
    found = distinctions([(x, cells[x.name]) for x in columns], scored.decisions, weights)
    return {
        "count": len(sizes),
        "distinctions": [(str(i), int(sizes[i]), found.get(i, [])) for i in largest],
        "traits": [column.name for column in traits],
        "clusters": [
            (
                name,
                int(own.sum()),
                own.mean(),
                [_trait(x, cells[x.name][own], weights[own]) for x in traits],
            )
            for name, own in groups
        ],
    }


def _trait(column: Column, cells: Array, weights: Array) -> float | str | None:
    if column.kind == "categorical" and weights.any():
        keys, ids = np.unique(cells, return_inverse=True)
        shares = np.bincount(ids, weights) / weights.sum()
        name = category_names(column).get(keys[shares.argmax()], "another") or "missing"
        return f"{name} ({shares.max():.0%})"
    if not weights[present := ~np.isnan(cells)].any():
        return None
    return shown_mean(column, np.average(cells[present], weights=weights[present]))
