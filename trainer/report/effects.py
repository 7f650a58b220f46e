"""A column's partial dependence: the mean prediction if every row had each of its values."""

import time
from dataclasses import dataclass

import numpy as np

from input_pipeline.column import Column
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from input_pipeline.values import iso_dates
from trainer.export.export import Export, count_rows, rows_of
from trainer.scoring.importance import sample_from_rows
from utils import charts
from utils.arrays import Array, Arrays

_MOST_COLUMNS, _MOST_CATEGORIES, _POINTS = 6, 8, 10
_ROWS, _SOURCE_ROWS, _SECONDS = 60, 3000, 0.8


@dataclass(frozen=True)
class Effect:
    """`means` has, for each thing that the head watches, its mean at each of the `values`.

    A category's effect has no `chart`, since its names must stay in the page.
    """

    column: str
    values: list[str]
    means: dict[str, list[float]]
    chart: charts.Chart | None

    def bars(self, place: int) -> list[tuple[float, float]]:
        """The start and the length of each bar of a value, as shares of the width.

        A lone mean's goes from the middle of the values' means, since 0 may lie far from them all.
        """
        means = np.array(list(self.means.values()))
        if len(means) > 1:
            return [(0, share) for share in means[:, place] / (means.max() or 1)]
        gaps = means[0] - means[0].mean()
        gap = gaps[place] / (2 * np.abs(gaps).max() or 1)
        return [(0.5 + min(gap, 0), abs(gap))]


def effects(export: Export, main: list[Column], rows: Rows, among: int) -> list[Effect]:
    """Of the first `main` columns, as far as `_SECONDS` allow `among` so many targets."""
    schema, deadline, found = export.schema, time.monotonic() + _SECONDS / among, list[Effect]()
    count = int(np.clip(_SOURCE_ROWS // schema.framing.example_rows, 5, _ROWS))
    examples = sample_from_rows(schema, rows, count)
    for column in [each for each in main if _can_vary(schema, each)][:_MOST_COLUMNS]:
        if not found or time.monotonic() < deadline:
            found.append(_effect(export, column, examples))
    return found


def _can_vary(schema: Schema, column: Column) -> bool:
    has_values = column.kind != "text" and bool(column.vocabulary or column.quantiles)
    return has_values and schema.framing.is_choosable(column.name)


def _effect(export: Export, column: Column, examples: Arrays) -> Effect:
    if column.kind == "categorical":
        values = column.vocabulary[:_MOST_CATEGORIES]
        means = _means(export, column, examples, np.array(values, object))
        return Effect(column.name, values, means, None)
    levels = np.linspace(0.02, 0.98, _POINTS)
    grid = np.unique(np.quantile(column.quantiles, levels, method="nearest"))
    given = grid = grid if len(grid) > 1 else np.array(column.quantiles)[[0, -1]]
    if column.kind == "datetime":
        given, grid = iso_dates(grid, "us").astype(object), grid.astype("datetime64[s]")
    means = _means(export, column, examples, given)
    curves = [(grid, np.array(own)) for own in means.values()]
    return Effect(column.name, [], means, charts.lines(column.name, "", "", "", curves, marker="o"))


def _means(
    export: Export, column: Column, examples: Arrays, values: Array
) -> dict[str, list[float]]:
    """Of an instance with several rows, only the newest changes, or only the steps ahead."""
    schema, count = export.schema, count_rows(examples)
    inputs = rows_of(examples, np.tile(np.arange(count), len(values)))
    changed = schema.framing.examples_per_instance
    cells = inputs[str(column.alias)].reshape(count * len(values), -1)
    cells[:, -changed:] = values.repeat(count)[:, None]
    watched = list(export.head.outputs.drift_signals(export.answers(inputs)).items())[
        : len(charts.COLOURS)
    ]
    return {name: own.reshape(len(values), -1).mean(axis=1).tolist() for name, own in watched}
