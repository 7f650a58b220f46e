"""How far the export's answers move when a column takes other values, spread as in training."""

import time

import numpy as np

from input_pipeline.rows import Rows
from trainer.export.export import Export, count_rows
from trainer.scoring.references import reference_rows, request_for
from utils.arrays import Array, Arrays

_MOST_COLUMNS = 1000  # The work grows with their square.
_MOST_SOURCE_ROWS = 100_000
_SECONDS, _MOST_ROWS, _ANSWERS_A_ROUND = 0.6, 1000, 2000


def importance(export: Export, rows: Rows, among: int = 1) -> tuple[dict[str, float], int]:
    """Each column's mean effect, largest first, and how many rows this rests on.

    They are drawn from all the `rows`, for as long as `_SECONDS` allow `among` so many
    targets. A few rows are each tried with several other values.
    """
    schema, columns = export.schema, export.schema.features()
    if len(columns) > _MOST_COLUMNS:
        return dict.fromkeys((column.name for column in columns), 0), 0
    most = max(1, min(_MOST_ROWS, _MOST_SOURCE_ROWS // schema.example_rows))
    order = np.resize(np.random.default_rng(0).permutation(len(rows)), most)
    both = request_for(schema, rows.values.take(order)), reference_rows(schema, len(order))
    step = max(1, _ANSWERS_A_ROUND // (1 + schema.example_rows // 10) // len(columns) // among)
    sums, done, deadline = np.zeros(len(columns)), 0, time.monotonic() + _SECONDS / among
    while done < len(order) and (not done or time.monotonic() < deadline):
        sums += _effects(export, *({x: own[x][done : done + step] for x in own} for own in both))
        done = min(done + step, len(order))
    ranking = np.argsort(-sums, kind="stable")
    return {columns[index].name: float(sums[index] / done) for index in ranking}, min(
        done, len(rows)
    )


def _effects(export: Export, own: Arrays, others: Arrays) -> Array:
    """Each column's effect, summed over the rows."""
    aliases = [column.alias for column in export.schema.features()]
    swapped = np.array([None, *aliases], object)[:, None]
    rows = np.arange(count := count_rows(own))
    mixed = {
        name: np.concatenate([array, others[name]])[(rows + count * (swapped == name)).ravel()]
        for name, array in own.items()
    }
    estimates = export.estimates(mixed).reshape(len(swapped), count, -1)
    return export.head.effect(np.abs(estimates[1:] - estimates[0])).sum(axis=1)
