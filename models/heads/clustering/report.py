"""What the report shows of the clusters."""

import numpy as np

from input_pipeline.rows import Rows
from input_pipeline.schema import Column, Schema
from input_pipeline.values import category_keys, iso_dates
from models.heads.evaluation import Report
from utils.arrays import Array
from utils.metrics import Scored

_MOST_CLUSTERS, _MOST_TRAITS = 50, 8


def results(scored: Scored, rows: Rows, schema: Schema, ranking: list[str]) -> Report:
    """Each cluster's mean or commonest value, in the first columns of the `ranking`."""
    assert scored.decisions is not None
    values = rows.values.newest()
    columns = schema.features("numeric", "datetime") + schema.features("categorical")
    cells = dict(
        zip((x.name for x in columns), [*values.numbers.T, *values.categories.T], strict=True)
    )
    traits = [schema.named(name) for name in ranking if name in cells][:_MOST_TRAITS]
    sizes = np.bincount(scored.decisions, minlength=scored.estimates.shape[1])
    groups = [("all", np.ones(len(rows), bool))]
    groups += [
        (str(i), scored.decisions == i) for i in np.argsort(-sizes, kind="stable")[:_MOST_CLUSTERS]
    ]
    return {
        "traits": [column.name for column in traits],
        "clusters": [
            (name, int(own.sum()), own.mean(), [_trait(x, cells[x.name][own]) for x in traits])
            for name, own in groups
        ],
    }


def _trait(column: Column, cells: Array) -> float | str | None:
    if column.kind == "categorical" and len(cells):
        keys, counts = np.unique(cells, return_counts=True)
        known = category_keys(column, [*column.vocabulary, ""]).tolist()
        names = dict(zip(known, [*column.vocabulary, "missing"], strict=True))
        return f"{names.get(keys[counts.argmax()], 'another')} ({counts.max() / len(cells):.0%})"
    if np.isnan(cells).all():
        return None
    mean = float(np.nanmean(cells))
    return str(iso_dates([mean], "s")[0])[:10] if column.kind == "datetime" else mean
