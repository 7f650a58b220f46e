"""How far the export's answers move when a column takes other values, spread as in training."""

import math
import time
from collections.abc import Iterable

import numpy as np

from input_pipeline.options import ReadOptions
from input_pipeline.reading.table import Data
from input_pipeline.requests.json_inputs import inputs_of
from input_pipeline.requests.request import Query, Request
from input_pipeline.rows import Rows
from input_pipeline.schema import Schema
from trainer.export.export import Export, count_rows, rows_of
from trainer.export.summary import Importance
from trainer.scoring.references import reference_rows
from utils.arrays import Array, Arrays
from utils.errors import InputError

MOST_COLUMNS = 1000  # The work grows with their square.
_MOST_ROWS, _MOST_SOURCE_ROWS, _ANSWERS_A_ROUND = 1000, 100_000, 2000


def importance(
    export: Export, examples: Arrays, seconds: float = math.inf
) -> dict[str, Importance]:
    """Each target's, on as many of the examples as the `seconds` allow.

    A few examples are each tried with several other values.
    """
    targets = export.by_prefix()
    return {x: _importance(own, examples, len(targets), seconds) for x, own in targets.items()}


def max_examples(schema: Schema) -> int:
    return max(1, min(_MOST_ROWS, _MOST_SOURCE_ROWS // schema.framing.example_rows))


def sample_from_rows(schema: Schema, rows: Rows, most: int) -> Arrays:
    """A random few of the rows, as inputs of the `json` signature."""
    order = np.random.default_rng(0).permutation(len(rows))[:most]
    return inputs_of(schema, rows.values.take(order).source_rows())


def sample_from_table(export: Export, data: Data, options: ReadOptions) -> Arrays:
    """A random few of a table's instances, as inputs of the `json` signature."""
    batches = export.framing.map_requests(data, Query(options, export.head.outputs.width), _inputs)
    return _drawn(batches, max_examples(export.schema))


def _inputs(request: Request) -> Arrays:
    return request.inputs


def _drawn(batches: Iterable[Arrays], most: int) -> Arrays:
    """The rows with the smallest random keys, in the order of those."""
    random, kept, keys = np.random.default_rng(0), Arrays(), np.zeros(0)
    for batch in batches:
        keys = np.r_[keys, random.random(count_rows(batch))]
        keys = keys[order := np.argsort(keys)[:most]]
        kept = {x: np.concatenate([kept.get(x, own[:0]), own])[order] for x, own in batch.items()}
    if not kept:
        raise InputError("there are no rows to look at.")
    return kept


def _importance(export: Export, examples: Arrays, among: int, seconds: float) -> Importance:
    schema, columns, count = export.schema, export.schema.features(), count_rows(examples)
    if len(columns) > MOST_COLUMNS:
        return Importance(rows=0, effects=dict.fromkeys((column.name for column in columns), 0))
    most = max_examples(schema)
    both = rows_of(examples, np.arange(most) % count), reference_rows(schema, most)
    step = max(
        1, _ANSWERS_A_ROUND // (1 + schema.framing.example_rows // 10) // len(columns) // among
    )
    sums, done, deadline = np.zeros(len(columns)), 0, time.monotonic() + seconds / among
    while done < most and (not done or time.monotonic() < deadline):
        sums += _effects(export, *(rows_of(own, slice(done, done + step)) for own in both))
        done = min(done + step, most)
    effects = {columns[x].name: float(sums[x] / done) for x in np.argsort(-sums, kind="stable")}
    return Importance(rows=min(done, count), effects=effects)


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
    return export.head.outputs.effect_size(np.abs(estimates[1:] - estimates[0])).sum(axis=1)
