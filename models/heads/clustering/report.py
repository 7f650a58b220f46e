"""What the reports show of a clustering: what sets each cluster apart, and its typical values."""

import numpy as np

from input_pipeline.column import Column
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from models.heads.clustering.distinctions import category_names, distinctions, shown_mean
from models.heads.evaluation import Report
from models.heads.report_section import ReportSection
from utils.arrays import Array
from utils.charts import Chart, histogram
from utils.metrics import Scored

# These bound the rows and the columns of the report's tables.
_MOST_CLUSTERS = 50
_MOST_PROFILED_COLUMNS = 8


class ClusterSection(ReportSection):
    """The reports' section for a clustering."""

    segment_metric = "mean_inertia"

    def charts(self, scored: Scored) -> list[Chart]:
        """Draw each row's least distance. `scored.estimates` are `[rows, clusters]` distances."""
        caption = "Rows far to the right fit no cluster."
        return [histogram("Distance to the centre", caption, "distance", scored.estimates.min(1))]

    def results(self, scored: Scored, rows: Rows, schema: Schema, names: list[str]) -> Report:
        """Return what sets the largest clusters apart, and their values in the main columns.

        `scored.decisions` has each row's cluster. `names` has those of the columns, the most
        important first.

        Returns:
            count: The number of clusters.
            distinctions: For each cluster its name, its size, and how it differs most from others.
            traits: The names of the main columns.
            clusters: The `profile` of all rows together, and then that of each cluster.
        """
        assert scored.decisions is not None
        clusters, values = scored.decisions, rows.values.newest()
        weights = scored.row_weights.astype(np.float64)
        columns = schema.features("numeric", "datetime") + schema.features("categorical")
        with_cells = list(zip(columns, [*values.numbers.T, *values.categories.T], strict=True))
        by_name = {column.name: (column, cells) for column, cells in with_cells}
        profiled = [by_name[name] for name in names if name in by_name][:_MOST_PROFILED_COLUMNS]

        def profile(title: str, inside: Array) -> tuple[object, ...]:
            """Return a table row: title, count, share and typical values of the mask `inside`."""
            typical = [
                _typical(column, cells[inside], weights[inside]) for column, cells in profiled
            ]
            return title, int(inside.sum()), inside.mean(), typical

        sizes = np.bincount(clusters, minlength=scored.estimates.shape[1])
        largest = np.argsort(-sizes, kind="stable")[:_MOST_CLUSTERS].tolist()
        by_cluster = distinctions(with_cells, clusters, weights)
        overall = profile("all", np.ones(len(rows), bool))
        return {
            "count": len(sizes),
            "distinctions": [(str(i), int(sizes[i]), by_cluster.get(i, [])) for i in largest],
            "traits": [column.name for column, _ in profiled],
            "clusters": [overall, *(profile(str(i), clusters == i) for i in largest)],
        }


def _typical(column: Column, cells: Array, weights: Array) -> float | str | None:
    """Return the cells' weighted mean, or their commonest category with its share.

    The result is None if no cell with a value has any weight.
    """
    if column.kind == "categorical" and weights.any():
        keys, ids = np.unique(cells, return_inverse=True)
        shares = np.bincount(ids, weights) / weights.sum()
        name = category_names(column).get(keys[shares.argmax()], "another") or "missing"
        return f"{name} ({shares.max():.0%})"
    present = ~np.isnan(cells)
    if not weights[present].any():
        return None
    return shown_mean(column, np.average(cells[present], weights=weights[present]))
